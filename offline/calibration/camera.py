"""A camera against the lidar: the rotation at which fine detail in reflectivity meets the same detail in the picture.

Only detail of about a degree counts. Broad areas agree at many wrong rotations, such as dark road with dark shade.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from deltarig.core.settings import Lens
from deltarig.offline.calibration.estimate import LEAST_SAMPLES, CannotMeasure, Estimate, mount_by_lidar
from deltarig.offline.calibration.moments import Moment
from deltarig.offline.calibration.surfaces import FARTHEST_M
from deltarig.offline.geometry import NEAREST_M, moved, pixels_of, turn
from deltarig.offline.readers.camera import Picture

FLOOR_DEG = 0.6
PIXEL_DEG, FINEST_DEG, WIDEST_DEG = 0.25, 0.15, 1.0  # pictures are shrunk to the first; the others bound the detail
GROUPS = 8  # of views, each searched alone, so that their agreement means something
GRID_DEG = np.array(list(product(np.arange(-3, 4) * 2.0, *[np.arange(-9, 10) * 0.8] * 2)))
AROUND_DEG = np.vstack([np.diag([1.5, 0.7, 0.7]) * times for times in (-2, -1, 1, 2)])
LIKELY, CLIMBED = 100, 3  # places of the grid that are scored again by all points, and then climbed from
STEPS_DEG, MOST_MOVES = (0.8, 0.4, 0.2, 0.1), 8
SHIFT_M_PER_DEG, ZOOM_PER_DEG = 0.08, 0.02  # the sizes of steps in position and in focal length
POINTS, COARSE_POINTS, LEAST_POINTS = 2000, 300, 500
NEAREST_USED_M = 2.0  # nearer than this, a centimetre in either position matters
HIDDEN_DEG, HIDDEN_SHARE = 0.6, 0.8
LEAST_AGREEMENT, AMONG_VIEWS = 0.08, 16  # on real streets, the right mount has 0.1 to 0.15, and chance up to 0.06
MOST_TURN_DEG, MOST_ZOOM = 8.0, 0.02


class PictureAndScan(NamedTuple):
    """A picture, and a scan as it lay when that was taken."""

    grey: np.ndarray
    xyz_m: np.ndarray  # N x 3, in the lidar's frame
    reflectivity: np.ndarray


def picture_and_scan(moment: Moment, picture: Picture) -> PictureAndScan:
    grey = cv2.cvtColor(picture.left, cv2.COLOR_RGB2GRAY)
    return PictureAndScan(grey, moment.seen_at(picture.stamp_ns), moment.scan.points()[:, 3])


class _Detail(NamedTuple):
    lens: Lens
    picture: np.ndarray
    xyz_m: np.ndarray  # 3 x N, in the camera's frame as assumed; those with the most detail first
    points: np.ndarray


class Overlap:
    """What pictures and their scans both show, under an assumed mount. `rider` marks the pixels to leave out.

    A pose is a turn in degrees, a shift in metres and a share of zoom, away from what is assumed.
    """

    def __init__(
        self,
        views: Sequence[PictureAndScan],
        lens: Lens,
        rider: np.ndarray | None,
        body_from_lidar: np.ndarray,
        body_from_camera: np.ndarray,
    ) -> None:
        self._body_from_lidar, self._body_from_camera = body_from_lidar, body_from_camera
        self._assumed = np.linalg.inv(body_from_camera) @ body_from_lidar
        self._details = list(filter(None, (_detail(view, lens, self._assumed, rider) for view in views)))

    def lines_up(self) -> bool:
        """Whether the assumed mount fits well, and better than any that is a degree or two away."""
        if len(self._details) < LEAST_SAMPLES - 1:
            return False
        own, *others = _scores(self._details, np.pad(AROUND_DEG, ((1, 0), (0, 4))))
        return bool(own > max(LEAST_AGREEMENT, *others))

    def mount(self) -> Estimate:
        """Estimate the camera's rotation, or raise CannotMeasure."""
        details = self._details
        if len(details) < LEAST_SAMPLES:
            raise CannotMeasure("too few of its pictures show what the lidar saw")
        grid = np.pad(GRID_DEG, ((0, 0), (0, 4)))
        likely = grid[np.argsort(_scores(details, grid, COARSE_POINTS))[-LIKELY:]]
        tops = np.array([_climb(details, start) for start in likely[np.argsort(_scores(details, likely))[-CLIMBED:]]])
        best = tops[_scores(details, tops).argmax()]
        agreement, by_chance = _scores(details, best[None])[0], max(1, (AMONG_VIEWS / len(details)) ** 0.5)
        if agreement < LEAST_AGREEMENT * by_chance or abs(best[:3]).max() > MOST_TURN_DEG:
            causes = "too dark, a wrong lens, or a mount that is over 7 degrees off"
            raise CannotMeasure(f"its pictures do not line up with the scans: {causes}")
        if abs(best[6]) > MOST_ZOOM:
            raise CannotMeasure(f"its lens seems wrong: the pictures fit a focal length that differs by {best[6]:+.0%}")
        poses = np.array([_climb(details[first::GROUPS], best) for first in range(min(GROUPS, len(details)))])
        turns = [self._assumed[:3, :3].T @ each.T for each in turn(np.radians(poses[:, :3]))]
        mount, margin = mount_by_lidar(self._body_from_lidar, turns, self._body_from_camera, FLOOR_DEG)
        return Estimate(
            mount, margin, f"the detail of {len(details)} pictures agrees with the scans by {agreement:.2f}"
        )


def unhidden(xyz_m: np.ndarray, lens: Lens, shape: tuple[int, ...]) -> np.ndarray:
    """Return the indices of the points that the camera sees: in its picture, and not behind nearer points."""
    pixels = np.rint(pixels_of(lens, xyz_m)).astype(int)
    inside = np.flatnonzero((xyz_m[:, 0] > NEAREST_M) & ((pixels >= 0) & (pixels < shape[1::-1])).all(axis=1))
    (columns, rows), ahead_m = pixels[inside].T, xyz_m[inside, 0].astype(np.float32)
    nearest_m = np.full(shape[:2], np.inf, np.float32)
    np.minimum.at(nearest_m, (rows, columns), ahead_m)
    side = 2 * max(1, round(lens.fx_px * np.radians(HIDDEN_DEG))) + 1
    return inside[cv2.erode(nearest_m, np.ones((side, side), np.uint8))[rows, columns] > HIDDEN_SHARE * ahead_m]


def _detail(
    view: PictureAndScan, lens: Lens, camera_from_lidar: np.ndarray, rider: np.ndarray | None
) -> _Detail | None:
    """Find the detail of a picture, and of the points that it shows. None if they are too few."""
    scale = min(1.0, 1 / np.radians(PIXEL_DEG) / lens.fx_px)
    grey = cv2.resize(view.grey, None, None, scale, scale, cv2.INTER_AREA)
    cx_px, cy_px = (np.array([lens.cx_px, lens.cy_px]) + 0.5) * scale - 0.5
    lens = Lens(fx_px=lens.fx_px * scale, fy_px=lens.fy_px * scale, cx_px=cx_px, cy_px=cy_px)
    shown = np.ones(grey.shape, np.float32)
    if rider is not None:
        shown -= cv2.resize(rider.astype(np.uint8), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    xyz_m = moved(camera_from_lidar, view.xyz_m)
    chosen = np.flatnonzero(xyz_m[:, 0] > NEAREST_USED_M)
    chosen = chosen[unhidden(xyz_m[chosen], lens, grey.shape)]
    chosen = chosen[np.linalg.norm(view.xyz_m[chosen], axis=1) < FARTHEST_M]
    if len(chosen) < LEAST_POINTS:
        return None
    columns, rows = np.rint(pixels_of(lens, xyz_m[chosen])).astype(int).T
    counts, sums = (
        np.bincount(rows * grey.shape[1] + columns, weights, grey.size).reshape(grey.shape).astype(np.float32)
        for weights in (None, view.reflectivity[chosen])
    )
    points = (_contrast(sums / counts.clip(1), counts * shown, lens) * shown)[rows, columns]
    order = np.argsort(-abs(points))[:POINTS]
    picture = _contrast(np.log(grey.astype(np.float32) + 10), shown, lens) * shown
    return _Detail(lens, picture, xyz_m[chosen[order]].T.astype(np.float32), points[order])


def _contrast(values: np.ndarray, weights: np.ndarray, lens: Lens) -> np.ndarray:
    """Measure how far each pixel stands out from those around it, in about their own sigma."""

    def around(image: np.ndarray, sigma_deg: float) -> np.ndarray:
        sigma_px = lens.fx_px * np.radians(sigma_deg)
        above, below = (cv2.GaussianBlur(each, (0, 0), sigma_px) for each in (image * weights, weights))
        return np.asarray(above / (below + 1e-6))

    detail = around(values, FINEST_DEG) - around(values, WIDEST_DEG)
    usual = float(np.sqrt((detail**2 * weights).sum() / (weights.sum() + 1)))
    return np.asarray(detail / (np.sqrt(around(detail**2, WIDEST_DEG)) + 0.3 * usual + 1e-6))


def _scores(details: Sequence[_Detail], poses: np.ndarray, points: int = POINTS) -> np.ndarray:
    """Measure how well the detail of points and pictures agrees at each of K x 7 poses: by 0 at chance, up to 1."""
    zooms = 1 + poses[:, 6, None, None] * np.array([[0], [1], [1]])
    rotations, shifts_m = (
        (zooms * each).astype(np.float32) for each in (turn(np.radians(poses[:, :3])), poses[:, 3:6, None])
    )
    total = np.zeros(len(poses))
    for lens, picture, xyz_m, detail in details:
        ahead_m, left_m, up_m = (rotations @ xyz_m[:, :points] + shifts_m).transpose(1, 0, 2)
        columns, rows = lens.cx_px - left_m / ahead_m * lens.fx_px, lens.cy_px - up_m / ahead_m * lens.fy_px
        total += cv2.remap(picture, columns, rows, cv2.INTER_LINEAR) @ detail[:points]
    return total / (sum(abs(each.points[:points]).sum() for each in details) + 1e-9)


def _climb(details: Sequence[_Detail], pose: np.ndarray) -> np.ndarray:
    """Climb to the best pose nearby. Shift and zoom are searched so that their errors do not pass for a rotation."""
    # A step to the side comes with the turn that keeps the middle distance in place, or it could only go downhill.
    moves = np.diag([1, 1, 1, *[SHIFT_M_PER_DEG] * 3, ZOOM_PER_DEG])
    moves[5, 1] = np.degrees(SHIFT_M_PER_DEG / np.median(details[0].xyz_m[0]))
    moves[4, 2] = -moves[5, 1]
    for step_deg in STEPS_DEG:
        for _ in range(MOST_MOVES):
            poses = pose + step_deg * np.vstack([np.zeros(7), moves, -moves])
            best = _scores(details, poses).argmax()
            pose = poses[best]
            if not best:
                break
    return pose
