"""A camera against the lidar: the rotation at which what the lidar calls one material has one brightness.

This is the mutual information of reflectivity and grey level, after Pandey and others (AAAI 2012).
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import entr

from deltarig.core.settings import Lens
from deltarig.offline.calibration.estimate import LEAST_SAMPLES, CannotMeasure, Estimate, mount_by_lidar
from deltarig.offline.calibration.moments import Moment
from deltarig.offline.geometry import NEAREST_M, moved, pixels_of, transform, turn, turn_between_deg
from deltarig.offline.readers.camera import Picture

FLOOR_DEG = 0.3
GROUPS = 8  # of views, each searched alone, so that their agreement means something
GRID_DEG = tuple(product((-5.0, -2.5, 0.0, 2.5, 5.0), repeat=3))
STEPS_DEG = 1.2, 0.6, 0.3, 0.15, 0.07
SHIFT_M_PER_DEG, ZOOM_PER_DEG = 0.08, 0.02  # the sizes of steps in position and in focal length
MOST_MOVES = 8  # of each size
POINTS, COARSE_POINTS = 8000, 2000
LEAST_POINTS = 500
NEAREST_USED_M = 2.0  # nearer than this, a centimetre in either position matters
BINS = 16
HIDDEN_DEG, HIDDEN_SHARE = 0.6, 0.8
LEAST_BITS, MOST_SCATTER_DEG, MOST_ZOOM = 0.1, 1.5, 0.02


class PictureAndScan(NamedTuple):
    """A picture, and a scan as it lay when that was taken."""

    grey: np.ndarray
    xyz_m: np.ndarray  # N x 3, in the lidar's frame
    reflectivity: np.ndarray


class _Binned(NamedTuple):
    levels: np.ndarray  # the picture, from 0 to BINS - 1
    xyz_m: np.ndarray  # in the camera's frame as assumed
    materials: np.ndarray  # each point's bin of reflectivity


def picture_and_scan(moment: Moment, picture: Picture) -> PictureAndScan:
    grey = cv2.cvtColor(picture.left, cv2.COLOR_RGB2GRAY)
    return PictureAndScan(grey, moment.seen_at(picture.stamp_ns), moment.scan.points()[:, 3])


def fits_better(
    views: Sequence[PictureAndScan],
    lens: Lens,
    body_from_lidar: np.ndarray,
    mount: np.ndarray,
    other: np.ndarray,
    rider: np.ndarray | None,
) -> bool:
    """Whether nearly all pictures line up better with their scans by one of a camera's mounts than by another."""

    def bits(view: PictureAndScan, body_from_camera: np.ndarray) -> float:
        binned = _binned(view, lens, np.linalg.inv(body_from_camera) @ body_from_lidar, rider)
        return _shared_bits(binned, lens, binned.xyz_m[:COARSE_POINTS].T) if binned else 0.0

    better = [bits(view, mount) > bits(view, other) for view in views]
    return len(better) >= LEAST_SAMPLES and bool(np.mean(better) > 0.7)


def camera_mount(
    views: Sequence[PictureAndScan],
    lens: Lens,
    body_from_lidar: np.ndarray,
    body_from_camera: np.ndarray,
    rider: np.ndarray | None,
) -> Estimate:
    """Estimate a camera's rotation, or raise CannotMeasure. `rider` marks the pixels to leave out."""
    assumed = np.linalg.inv(body_from_camera) @ body_from_lidar
    groups = [_align_group(views[first::GROUPS], lens, assumed, rider) for first in range(GROUPS)]
    found = [each for each in groups if each]
    if len(found) < LEAST_SAMPLES:
        raise CannotMeasure("too few of its pictures show what the lidar saw")
    turns, zooms, scores = zip(*found, strict=True)
    off_deg = turn_between_deg(Rotation.from_matrix(turns).mean().as_matrix(), np.array(turns))
    bits, zoom = float(np.median(scores)), np.median(zooms) - 1
    if bits < LEAST_BITS or np.median(np.linalg.norm(off_deg, axis=1)) > MOST_SCATTER_DEG:
        raise CannotMeasure("its pictures do not line up with the scans: too dark, or its mount is over 5 degrees off")
    if abs(zoom) > MOST_ZOOM:
        raise CannotMeasure(f"its lens seems wrong: the pictures fit a focal length that differs by {zoom:+.0%}")
    mount, margin = mount_by_lidar(body_from_lidar, turns, body_from_camera, FLOOR_DEG)
    return Estimate(mount, margin, f"{len(views)} pictures share {bits:.2f} bits a point with the scans")


def _align_group(
    views: Sequence[PictureAndScan], lens: Lens, camera_from_lidar: np.ndarray, rider: np.ndarray | None
) -> tuple[np.ndarray, float, float] | None:
    """Find the rotation into the lidar's frame that fits these views, a factor on the focal length, and their score.

    There are two rounds, as the first changes which points are in the picture.
    """
    given_px = lens.fx_px
    for starts_deg in GRID_DEG, ((0.0, 0.0, 0.0),):
        binned = list(filter(None, (_binned(view, lens, camera_from_lidar, rider) for view in views)))
        if not binned:
            return None
        pose, bits = _best_pose(binned, lens, starts_deg)
        camera_from_lidar = transform(turn(np.radians(pose[:3])), pose[3:6]) @ camera_from_lidar
        lens = _zoomed(lens, pose[6])
    return camera_from_lidar[:3, :3].T, lens.fx_px / given_px, bits


def _zoomed(lens: Lens, share: float) -> Lens:
    return lens.model_copy(update={key: getattr(lens, key) * float(1 + share) for key in ("fx_px", "fy_px")})


def unhidden(xyz_m: np.ndarray, lens: Lens, shape: tuple[int, ...]) -> np.ndarray:
    """Return the indices of the points that the camera sees: in its picture, and not behind nearer points."""
    pixels = np.rint(pixels_of(lens, xyz_m)).astype(int)
    inside = np.flatnonzero((xyz_m[:, 0] > NEAREST_M) & ((pixels >= 0) & (pixels < shape[1::-1])).all(axis=1))
    (columns, rows), ahead_m = pixels[inside].T, xyz_m[inside, 0].astype(np.float32)
    nearest_m = np.full(shape[:2], np.inf, np.float32)
    np.minimum.at(nearest_m, (rows, columns), ahead_m)
    side = 2 * max(1, round(lens.fx_px * np.radians(HIDDEN_DEG))) + 1
    return inside[cv2.erode(nearest_m, np.ones((side, side), np.uint8))[rows, columns] > HIDDEN_SHARE * ahead_m]


def _binned(
    view: PictureAndScan, lens: Lens, camera_from_lidar: np.ndarray, rider: np.ndarray | None
) -> _Binned | None:
    """Pick the points to compare with a picture, and put both in bins. None if they are too few."""
    xyz_m = moved(camera_from_lidar, view.xyz_m)
    chosen = unhidden(xyz_m, lens, view.grey.shape)
    chosen = chosen[xyz_m[chosen, 0] > NEAREST_USED_M]
    if rider is not None:
        columns, rows = np.rint(pixels_of(lens, xyz_m[chosen])).astype(int).T
        chosen = chosen[~rider[rows, columns]]
    if len(chosen) < LEAST_POINTS:
        return None
    chosen = np.random.default_rng(0).permutation(chosen)[:POINTS]
    reflectivity = view.reflectivity[chosen]
    materials = np.searchsorted(np.quantile(reflectivity, np.arange(1, BINS) / BINS), reflectivity)
    levels = cv2.equalizeHist(view.grey).astype(np.float32) * ((BINS - 1) / 256)
    return _Binned(levels, xyz_m[chosen].astype(np.float32), materials)


def _best_pose(
    binned: Sequence[_Binned], lens: Lens, starts_deg: Sequence[Sequence[float]]
) -> tuple[np.ndarray, float]:
    """Climb from the best of the starts. Returns the turn in degrees, shift in metres and zoom, and their score.

    Shift and zoom are searched only so that a wrong position or lens is not mistaken for a rotation.
    """

    def score(pose: np.ndarray, points: int = POINTS) -> float:
        rotation, shift_m = turn(np.radians(pose[:3])).astype(np.float32), pose[3:6, None].astype(np.float32)
        zoomed = _zoomed(lens, pose[6])
        bits = [_shared_bits(view, zoomed, rotation @ view.xyz_m[:points].T + shift_m) for view in binned]
        return float(np.mean(bits))

    # A step to the side comes with the turn that keeps the middle distance in place, or it could only go downhill.
    moves = np.diag([1, 1, 1, *[SHIFT_M_PER_DEG] * 3, ZOOM_PER_DEG])
    moves[5, 1] = np.degrees(SHIFT_M_PER_DEG / np.median(binned[0].xyz_m[:, 0]))
    moves[4, 2] = -moves[5, 1]
    best = max(np.pad(starts_deg, ((0, 0), (0, 4))), key=lambda pose: score(pose, COARSE_POINTS))
    best_bits = score(best)
    for step_deg in STEPS_DEG:
        for _ in range(MOST_MOVES):
            start = best
            for move in step_deg * np.vstack([moves, -moves]):
                if (bits := score(best + move)) > best_bits:
                    best, best_bits = best + move, bits
            if best is start:
                break
            while (bits := score(2 * best - start)) > best_bits:  # along a ridge that no one move follows
                best, best_bits = 2 * best - start, bits
    return best, best_bits


def _shared_bits(view: _Binned, lens: Lens, xyz_m: np.ndarray) -> float:
    """Measure the mutual information of reflectivity and grey level, with the view's points at these 3 x N places."""
    columns, rows = pixels_of(lens, xyz_m.T).T.astype(np.float32)
    levels = cv2.remap(view.levels, columns[None], rows[None], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
    # Each point is shared between two bins, which makes the score smooth.
    lower = levels.astype(int)
    cells = view.materials[: len(levels)] * BINS + lower
    upper = np.bincount(cells, levels - lower, BINS**2)
    joint = (np.bincount(cells, minlength=BINS**2) - upper + np.roll(upper, 1)).reshape(BINS, BINS) / len(cells)
    return float((entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()) / np.log(2))
