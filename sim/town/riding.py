"""How a scooter moves along a line: its speed, its stops, its lean and what the road shakes into it."""

from __future__ import annotations

import math
import random

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import butter, sosfilt

from deltarig.sim.poses import KNOT_HZ
from deltarig.sim.scene import GRAVITY_M_S2, SPEED_M_S
from deltarig.sim.town.route import STEP_M

MEAN_M_S = 3800 / (26 * 60)  # of a usual ride, with its stops
SPEEDING_M_S2, TURNING_M_S2 = 0.7, 1.0
WAIT_S = 3.0  # at each end
WHEELBASE_M = 0.9
# At the usual speed: a knot's axis, the band in hertz, and the rms in metres or radians.
SHAKES = [
    (2, (2, 5), 1.0e-3),
    (2, (6, 14), 2.5e-4),
    (2, (15, 28), 4e-5),
    (3, (0.5, 2), 4e-3),
    (3, (5, 14), 1.5e-4),
    (4, (1, 3), 2e-3),
    (4, (5, 12), 3e-4),
    (4, (14, 25), 4e-5),
    (5, (1, 4), 1.5e-3),
]


def knots(line_m: np.ndarray, vibration: float, chance: random.Random) -> np.ndarray:
    """The knots for `poses.poses_at` of a ride along a line [N, 3] of the ground, given every `STEP_M`."""
    noise = np.random.default_rng(chance.getrandbits(64))
    along_m = np.arange(len(line_m)) * STEP_M
    east, north = np.gradient(line_m[:, :2], axis=0).T
    yaw = _smooth(np.unwrap(np.arctan2(north, east)), 0.15 / STEP_M)
    bend = np.gradient(yaw, STEP_M)
    up = _smooth(line_m[:, 2], 0.25 / STEP_M)  # tyres and knees round off a kerb
    front, rear = (np.interp(along_m + side * WHEELBASE_M / 2, along_m, up) for side in (1, -1))
    columns = *line_m.T[:2], (front + rear) / 2, bend, np.arctan2(rear - front, WHEELBASE_M), yaw

    ridden_m = _progress_m(along_m, bend, chance)
    speed_m_s = np.gradient(ridden_m) * KNOT_HZ
    knots = np.column_stack([np.interp(ridden_m, along_m, column) for column in columns])
    knots[:, 3] = _smooth(-np.arctan(speed_m_s**2 * knots[:, 3] / GRAVITY_M_S2), 0.1 * KNOT_HZ)
    knots = _smooth(knots, 0.03 * KNOT_HZ)
    patches_m = np.arange(0, along_m[-1] + 30, 30)
    strength = (
        vibration * speed_m_s / SPEED_M_S * np.interp(ridden_m, patches_m, noise.uniform(0.5, 1.5, len(patches_m)))
    )
    for axis, band_hz, rms in SHAKES:
        shake = sosfilt(butter(4, band_hz, "bandpass", fs=KNOT_HZ, output="sos"), noise.standard_normal(len(knots)))
        knots[:, axis] += shake * strength * rms / shake.std()
    return knots


def _smooth(values: np.ndarray, sigma: float) -> np.ndarray:
    return np.asarray(gaussian_filter1d(values, sigma, axis=0, mode="nearest", truncate=6))


def _progress_m(along_m: np.ndarray, bend: np.ndarray, chance: random.Random) -> np.ndarray:
    """How far the ride has come at each knot. It slows for bends, and stops every few hundred metres."""
    waits_s = np.zeros(len(along_m))
    waits_s[[0, -1]], stop_m = WAIT_S, chance.uniform(80, 300)
    while stop_m < along_m[-1] - 30:
        waits_s[round(stop_m / STEP_M)] = chance.uniform(3, 20)
        stop_m += chance.uniform(150, 450)
    marks_m = np.arange(0, along_m[-1] + 40, 40)
    mood = np.interp(along_m, marks_m, [chance.uniform(0.8, 1.2) for _ in marks_m])
    most = np.where(waits_s > 0, 0, TURNING_M_S2 / (np.abs(bend) + 1e-6))  # of the speed's square
    gain = 2 * SPEEDING_M_S2 * along_m

    def steps_s(cruise_m_s: float) -> np.ndarray:
        square = np.minimum(most, (cruise_m_s * mood) ** 2)
        square = np.minimum.accumulate(square - gain) + gain
        speed_m_s = np.sqrt((np.minimum.accumulate((square + gain)[::-1])[::-1] - gain).clip(0))
        return np.asarray(2 * STEP_M / (speed_m_s[1:] + speed_m_s[:-1]))

    cruises_m_s = np.linspace(3.4, 2.2, 13)
    takes_s = [steps_s(each).sum() + waits_s.sum() for each in cruises_m_s]
    moving_s = steps_s(float(np.interp(along_m[-1] / MEAN_M_S, takes_s, cruises_m_s)))
    leaves_s = np.cumsum([0, *moving_s]) + np.cumsum(waits_s)
    times_s = np.column_stack([leaves_s - waits_s, leaves_s]).ravel()
    ridden_m = np.interp(np.arange(math.ceil(times_s[-1] * KNOT_HZ)) / KNOT_HZ, times_s, np.repeat(along_m, 2))
    return _smooth(ridden_m, 0.25 * KNOT_HZ)
