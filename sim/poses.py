"""A motion as a smooth curve through poses, and what an IMU or an antenna that rides on it would sense."""

from __future__ import annotations

import math

import numpy as np

from deltarig.kernels.jit import kernel
from deltarig.sim.scene import GRAVITY_M_S2

KNOT_HZ = 200
STEP_S = 2e-4  # of the differences that give rates


@kernel()
def poses_at(knots: np.ndarray, times_s: np.ndarray, lever_m: tuple[float, float, float]) -> np.ndarray:
    """The pose [N, 4, 4] of the point `lever_m` of the body, which rests before the first knot and after the last.

    `knots` are those of a cubic B-spline from time 0: east, north, up, roll, pitch and yaw.
    """
    poses, value = np.zeros((len(times_s), 4, 4)), np.empty(6)
    for index in range(len(times_s)):
        knot = math.floor(times_s[index] * KNOT_HZ)
        t = times_s[index] * KNOT_HZ - knot
        weights = (1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, -3 * t**3 + 3 * t**2 + 3 * t + 1, t**3
        value[:] = 0
        for offset in range(4):
            for axis in range(6):
                value[axis] += weights[offset] / 6 * knots[min(max(knot + offset - 1, 0), len(knots) - 1), axis]
        sr, sp, sy = math.sin(value[3]), math.sin(value[4]), math.sin(value[5])
        cr, cp, cy = math.cos(value[3]), math.cos(value[4]), math.cos(value[5])
        rows = (
            (cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr),
            (sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr),
            (-sp, cp * sr, cp * cr),
        )
        for axis in range(3):
            a, b, c = rows[axis]
            poses[index, axis, 0], poses[index, axis, 1], poses[index, axis, 2] = a, b, c
            poses[index, axis, 3] = value[axis] + a * lever_m[0] + b * lever_m[1] + c * lever_m[2]
        poses[index, 3, 3] = 1
    return poses


@kernel()
def motion_at(knots: np.ndarray, time_s: float, lever_m: tuple[float, float, float]) -> np.ndarray:
    """The five vectors with which a `scene.State` begins, for the point `lever_m` of the body."""
    poses = poses_at(knots, np.array([time_s - STEP_S, time_s, time_s + STEP_S]), lever_m)
    before, now, after, rows = poses[0], poses[1], poses[2], np.zeros((5, 3))
    rows[2, 0], rows[2, 1] = math.atan2(now[2, 1], now[2, 2]), -math.asin(now[2, 0])
    rows[2, 2] = math.atan2(now[1, 0], now[0, 0])
    for axis in range(3):
        rows[0, axis], rows[1, axis] = now[axis, 3], (after[axis, 3] - before[axis, 3]) / (2 * STEP_S)
        force = (after[axis, 3] - 2 * now[axis, 3] + before[axis, 3]) / STEP_S**2 + (GRAVITY_M_S2 if axis == 2 else 0)
        for own in range(3):
            rows[3, own] += now[axis, own] * force
            turning = (after[axis, (own + 1) % 3] - before[axis, (own + 1) % 3]) / (2 * STEP_S)
            rows[4, own] += now[axis, (own + 2) % 3] * turning
    return rows
