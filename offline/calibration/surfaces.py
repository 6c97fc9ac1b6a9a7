"""The flat patches of a scan, and the steady motion that brings those of two scans together."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

NEAREST_M, FARTHEST_M = 1.5, 40.0  # nearer than this may be the rider, who moves with the lidar
CUBE_M, LEAST_POINTS = 1.0, 8
LEAST_WIDTH_M, MOST_ROUGHNESS = 0.08, 0.25
MOST_SEEN_S = 0.01  # as a sigma; a cube that is seen for longer lies where a scan's end meets its start
SCALES_M = (2.0, 1.0, 1.0, 0.5, 0.3, 0.15, 0.08, 0.04, 0.02, 0.02)  # of the misfit that counts, at each step
FACING_M = 3.0  # a patch that is turned by a radian counts as this far away
LEAST_FACING = 2.0  # patches' worth of surface that faces each way; a bare field or tunnel has none along it
LEAST_PATCHES = 40
MOST_LEAN, LEAN_SCALES = 0.35, (0.2, 0.1, 0.05, 0.03, 0.02, 0.02, 0.02)  # radians, of a wall in the body frame
WALL_ROUGHNESS, LEAST_WALL = 0.05, 1.0  # a rougher patch counts less; and how many must face a way


class Motion(NamedTuple):
    """A lidar's steady motion, in its own frame."""

    rate_rad_s: np.ndarray
    velocity_m_s: np.ndarray

    def turned(self, vectors: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        """Take N x 3 vectors, each in the axes of its own time, into those of time 0. The turn must be small."""
        spin, time_s = np.cross(self.rate_rad_s, np.eye(3)), time_s[:, None]
        return np.asarray(vectors + time_s * (vectors + time_s / 2 * vectors @ spin) @ spin)

    def moved(self, xyz_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        """Take N x 3 points, each seen at its own time, into the frame of time 0."""
        return self.turned(xyz_m, time_s) + self.turned(np.outer(time_s, self.velocity_m_s), time_s / 2)


class Surfaces(NamedTuple):
    xyz_m: np.ndarray
    normals: np.ndarray  # unit, towards the lidar
    time_s: np.ndarray  # at which each was seen
    roughness: np.ndarray  # its points' sigma through it, as a share of that across it

    def at_time_zero(self, motion: Motion) -> Surfaces:
        xyz_m, normals = motion.moved(self.xyz_m, self.time_s), motion.turned(self.normals, self.time_s)
        return self._replace(xyz_m=xyz_m, normals=normals)


def surfaces(xyz_m: np.ndarray, time_s: np.ndarray) -> Surfaces:
    """Find the cubes whose points lie on a plane, among N x 3 points that were each seen at their own time."""
    range_m = np.sqrt(np.einsum("ij,ij->i", xyz_m, xyz_m))
    values = np.vstack([xyz_m.T, time_s]).compress((range_m > NEAREST_M) & (range_m < FARTHEST_M), axis=1)
    side = int(2 * FARTHEST_M / CUBE_M) + 1
    cube = np.unique(side ** np.arange(3) @ ((values[:3] + FARTHEST_M) / CUBE_M).astype(int), return_inverse=True)[1]
    count = np.bincount(cube)
    means = np.array([np.bincount(cube, each) / count for each in values])
    values -= means.take(cube, axis=1)
    full = (count >= LEAST_POINTS) & (np.bincount(cube, values[3] ** 2) < count * MOST_SEEN_S**2)
    scatter = np.zeros((full.sum(), 3, 3))
    for row, column in zip(*np.tril_indices(3), strict=True):
        scatter[:, row, column] = np.bincount(cube, values[row] * values[column])[full] / count[full]
    variances, axes = np.linalg.eigh(scatter)
    depth_m, width_m, _ = np.sqrt(abs(variances)).T
    flat = (width_m > LEAST_WIDTH_M) & (depth_m < MOST_ROUGHNESS * width_m)
    centres, normals = means.T[full][flat], axes[flat, :, 0]
    normals *= -np.sign(np.einsum("ij,ij->i", normals, centres[:, :3]))[:, None]
    return Surfaces(centres[:, :3], normals, centres[:, 3], depth_m[flat] / width_m[flat])


def motion_between(earlier: Surfaces, later: Surfaces) -> tuple[Motion, float] | None:
    """Match two scans by point-to-plane ICP, and give the median misfit too. None if they do not pin it down."""
    if min(len(earlier.xyz_m), len(later.xyz_m)) < LEAST_PATCHES:
        return None
    motion = Motion(np.zeros(3), np.zeros(3))
    for scale_m in SCALES_M:
        fixed, moving = earlier.at_time_zero(motion), later.at_time_zero(motion)
        tree = KDTree(np.hstack([fixed.xyz_m, FACING_M * fixed.normals]), balanced_tree=False)
        apart_m, nearest = tree.query(np.hstack([moving.xyz_m, FACING_M * moving.normals]))
        normals = (fixed.normals[nearest] + moving.normals) / 2
        misfit_m = np.einsum("ij,ij->i", moving.xyz_m - fixed.xyz_m[nearest], normals)
        weights = (apart_m < CUBE_M + 2 * scale_m) / (1 + (misfit_m / scale_m) ** 2) ** 2
        apart_s = moving.time_s - fixed.time_s[nearest]
        jacobian = np.hstack([np.cross(moving.xyz_m, normals), normals]) * apart_s[:, None]
        step = np.linalg.solve(jacobian.T * weights @ jacobian + 1e-6 * np.eye(6), jacobian.T @ (weights * misfit_m))
        motion = Motion(motion.rate_rad_s - step[:3], motion.velocity_m_s - step[3:])
    if np.linalg.eigvalsh(normals.T * weights @ normals)[0] < LEAST_FACING:
        return None
    return motion, float(np.median(abs(misfit_m)))


def plumb(around: Surfaces, body_from_lidar: np.ndarray) -> np.ndarray:
    """Measure by walls how far the vertical leans to the body's x and y, in radians; NaN where too few tell."""
    normals = around.normals @ body_from_lidar[:3, :3].T
    upright = abs(normals[:, 2]) < MOST_LEAN
    facing, rise, lean = normals[upright, :2], normals[upright, 2], np.zeros(2)
    smoothness = 1 / (1 + (around.roughness[upright] / WALL_ROUGHNESS) ** 2)
    for scale in LEAN_SCALES:
        weights = smoothness / (1 + ((facing @ lean + rise) / scale) ** 2) ** 2
        information = facing.T * weights @ facing + 0.01 * np.eye(2)
        lean -= np.linalg.solve(information, facing.T @ (weights * (facing @ lean + rise)))
    return np.where(1 / np.diag(np.linalg.inv(information)) > LEAST_WALL, lean, np.nan)
