"""The lidar's mount: yaw from the direction of travel, pitch and height from the ground, roll from walls or ground."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.constants import g as gravity_m_s2

from deltarig.offline.calibration.estimate import LEAST_SAMPLES, CannotMeasure, Estimate, corrected, robust_mean
from deltarig.offline.calibration.moments import Moment
from deltarig.offline.calibration.surfaces import NEAREST_M, plumb
from deltarig.offline.geometry import fit_plane, heading_rad, transform, unit

FLOOR_DEG, FLOOR_M = 0.3, 0.02  # on two wheels
SPRUNG_DEG, SPRUNG_M = 0.75, 0.05  # a car sits on its springs as it is loaded
CAMBER_DEG, CROSSFALL_DEG = 1.5, 3.0  # the ground drains to the side: how well it tells a car's roll, and a scooter's
AXLE_M = 1.0  # how far the wheels that do not steer may be from the body's origin, as a sigma
PATH_M, GROUND_M = 0.6, 0.25  # the ground that counts: to each side, and above or below the lowest of it
CLEARLY = 3.0  # log of odds
LEAST_POINTS = 40
PASSES = 3


def lidar_mount(moments: Sequence[Moment], body_from_lidar: np.ndarray, of_a_unit: bool) -> Estimate:
    """Estimate the lidar's mount. The given one lends its position, and its up if the lidar's own IMU tells none.

    A ride `of_a_unit` is taken to be on two wheels until it shows otherwise.
    """
    if len(moments) < LEAST_SAMPLES:
        raise CannotMeasure("the ride has too little riding among things that the lidar can match")
    mount = _rough_mount(moments, body_from_lidar)
    for _ in range(PASSES):
        by_walls, by_ground, lean, pitch, yaw, bend, height_m = np.transpose([_errors(each, mount) for each in moments])
        leaning = _leaning(by_walls, lean) + _leaning(by_ground, lean) + (2 * CLEARLY if of_a_unit else 0)
        floor_deg, floor_m = (FLOOR_DEG, FLOOR_M) if leaning > CLEARLY else (SPRUNG_DEG, SPRUNG_M)
        off, margin = np.transpose(
            [
                _roll(by_walls, by_ground, lean, leaning),
                robust_mean(pitch, floor_deg),
                robust_mean(yaw, floor_deg, bend * AXLE_M),
                robust_mean(height_m, floor_m),
            ]
        )
        mount = corrected(mount, off)
    misfit_mm = 1000 * np.median([moment.misfit_m for moment in moments])
    return Estimate(mount, margin, f"{len(moments)} pairs of scans fit to {misfit_mm:.0f} mm")


def _rough_mount(moments: Sequence[Moment], body_from_lidar: np.ndarray) -> np.ndarray:
    """Guess the rotation from the direction of travel, and from the ground that faces about up, or else down."""
    forces_m_s2 = np.concatenate([moment.imu.values[:, 3:] for moment in moments])
    up = unit(forces_m_s2.mean(axis=0)) if len(forces_m_s2) else body_from_lidar[2, :3]
    normals = np.concatenate([moment.surfaces.normals for moment in moments])
    ground, ceiling = normals[normals @ up > 0.7], normals[normals @ up < -0.7]
    if len(ceiling) > 4 * len(ground):
        ground = ceiling
    if len(ground):
        up = np.median(ground, axis=0)
    ahead = unit(np.median([unit(moment.motion.velocity_m_s) for moment in moments], axis=0))
    left = unit(np.cross(up, ahead))
    if min(np.linalg.norm(ahead), np.linalg.norm(left)) < 0.5:
        raise CannotMeasure("the lidar does not travel along the ground in any one direction")
    return transform([ahead, left, np.cross(ahead, left)], body_from_lidar[:3, 3])


def _errors(moment: Moment, mount: np.ndarray) -> tuple[float, ...]:
    """Measure a moment's angles in degrees, and what it would add to the height. What it does not show is NaN.

    They are the roll against walls and against the ground, the lean that would balance the turn, what it would add to
    pitch and yaw, and the bend of the path in a metre.
    """
    rotation, position_m = mount[:3, :3], mount[:3, 3]
    rate_rad_s = rotation @ moment.motion.rate_rad_s
    # The wheels go where they point. The lidar, well above them, also swings as the scooter leans.
    velocity_m_s = rotation @ moment.motion.velocity_m_s - np.cross(rate_rad_s, position_m)
    lean = -np.arcsin(np.clip(velocity_m_s[0] * rate_rad_s[2] / gravity_m_s2, -1, 1))
    below_m, rise_ahead, rise_left = _ground(moment.near_m @ rotation.T)
    rolls = np.arctan([plumb(moment.surfaces, mount)[1], -rise_left])
    bend = rate_rad_s[2] / np.linalg.norm(velocity_m_s)
    angles = *rolls, lean, np.arctan(rise_ahead), -heading_rad(velocity_m_s), bend
    return *np.degrees(angles), below_m - position_m[2]


def _leaning(roll_deg: np.ndarray, lean_deg: np.ndarray) -> float:
    """Return the log of the odds that the ride leans into its turns, as on two wheels."""
    seen = np.isfinite(roll_deg)
    if seen.sum() < LEAST_SAMPLES:
        return 0.0
    level, leaning = (np.hypot(np.std(each[seen]), FLOOR_DEG) for each in (roll_deg, roll_deg - lean_deg))
    return float(seen.sum() * np.log(level / leaning))


def _roll(by_walls: np.ndarray, by_ground: np.ndarray, lean: np.ndarray, leaning: float) -> tuple[float, float]:
    """Choose the roll and its margin. A scooter stands plumb but for its lean, and a car stands on the ground."""
    on_ground, (off, margin) = robust_mean(by_ground, CAMBER_DEG), robust_mean(by_walls - lean, FLOOR_DEG)
    if leaning < -CLEARLY:
        return on_ground
    if not np.isfinite(margin):
        return robust_mean(by_ground - lean, CROSSFALL_DEG)
    if leaning < CLEARLY:  # it may be either
        margin = np.hypot(margin, SPRUNG_DEG) + abs(on_ground[0] - off)
    return off, margin


def _ground(xyz_m: np.ndarray) -> tuple[float, float, float]:
    """Measure how far below the lidar the plane of its path is, and how that rises ahead and to the left."""
    path = xyz_m[(abs(xyz_m[:, 1]) < PATH_M) & (abs(xyz_m[:, 0]) > NEAREST_M) & (xyz_m[:, 2] < 0)]
    if len(path):
        path = path[abs(path[:, 2] - np.quantile(path[:, 2], 0.2)) < GROUND_M]
    if len(path) < LEAST_POINTS:
        return np.nan, np.nan, np.nan
    ahead, left, up = fit_plane(path, np.linalg.norm(path, axis=1))
    return -1 / up, -ahead / up, -left / up
