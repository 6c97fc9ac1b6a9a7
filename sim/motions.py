"""Play a looped motion, and make of it what no recording has: a phone call, dizziness, a limp, a fall or a gesture.

Each maker is `(loop, times_s, chance) -> motion`, with a frame for each of the evenly spaced times.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from deltarig.sim.people import ANKLES, ELBOWS, HEAD, KNEES, MIRRORED, NECK, RATE_HZ, WRISTS, pose_m, unit

TRUNK, BODY = slice(1, 9), slice(1, 15)
UPRIGHT = np.array([(0, 0, 0), (0, 0, 1), (0.1, 0, 1), *[(0, 0, -1)] * 12], float)
UPRIGHT[[3, 9]], UPRIGHT[[6, 12]] = (0, 1, 0), (0, -1, 0)
UPRIGHT[ELBOWS, 1], UPRIGHT[WRISTS, 0] = (0.15, -0.15), 0.25


def play(loop: np.ndarray, times_s: np.ndarray, _: Generator | None = None) -> np.ndarray:
    """The loop at these times of its own."""
    whole, part = np.divmod(times_s * RATE_HZ, 1)
    before, after = (loop[(whole.astype(int) + step) % len(loop)] for step in (0, 1))
    return np.asarray(before + part[:, None, None] * (after - before))


def paced(loop: np.ndarray, times_s: np.ndarray, pace: np.ndarray) -> np.ndarray:
    """Played faster or slower from frame to frame."""
    motion = play(loop, times_s[0] + np.cumsum(pace) * (times_s[1] - times_s[0]))
    motion[:, 0] *= pace[:, None]
    return motion


def mirrored(motion: np.ndarray) -> np.ndarray:
    other = motion[:, MIRRORED] * (1, -1, 1)
    other[:, 0, 2] *= -1
    return np.asarray(other)


def tilt(motion: np.ndarray, rows: slice | list[int], angle_rad: np.ndarray, towards_rad: float) -> None:
    """Lean these bones, ahead if `towards_rad` is 0, and to the left if it is a quarter turn."""
    way, bones = np.array([math.cos(towards_rad), math.sin(towards_rad), 0]), motion[:, rows]
    cos, sin, ahead, up = np.cos(angle_rad)[:, None], np.sin(angle_rad)[:, None], bones @ way, bones[..., 2]
    leant = bones + (ahead * (cos - 1) + up * sin)[..., None] * way
    leant[..., 2] = up * cos - ahead * sin
    motion[:, rows] = leant


def plant(motion: np.ndarray, step_s: float, share: ArrayLike = 1.0) -> None:
    """Replace this share of the travel with that which keeps the feet in their place."""
    travel = -np.gradient(pose_m(motion)[:, ANKLES].mean(axis=1), step_s, axis=0) * (1, 1, 0)
    motion[:, 0] += np.reshape(share, (-1, 1)) * (travel - motion[:, 0])


def _point(motion: np.ndarray, row: int, direction: ArrayLike, share: ArrayLike = 1.0) -> None:
    motion[:, row] += np.reshape(share, (-1, 1)) * (unit(np.asarray(direction, float)) - motion[:, row])


def _ramp(times_s: np.ndarray, start_s: float, length_s: float) -> np.ndarray:
    return np.asarray((1 - np.cos(np.pi * np.clip((times_s - times_s[0] - start_s) / length_s, 0, 1))) / 2)


def _wander(times_s: np.ndarray, chance: Generator) -> np.ndarray:
    """A slow, uneven swing of about 1."""
    hertz, phase = chance.uniform((0.25, 0.45), (0.45, 0.8)), chance.uniform(0, math.tau, 2)
    return np.asarray(np.sin(math.tau * times_s[:, None] * hertz + phase) @ (0.85, 0.4))


def _fold(motion: np.ndarray, depth: np.ndarray) -> None:
    """Bend hips and knees; a `depth` of 1 is a full squat."""
    tilt(motion, KNEES, -1.6 * depth, 0)
    tilt(motion, ANKLES, 0.75 * depth, 0)


def phone(loop: np.ndarray, times_s: np.ndarray, chance: Generator) -> np.ndarray:
    """Held to the ear, or read with the head down."""
    motion, at_ear = play(loop, times_s), chance.random() < 0.6
    for arm, side in enumerate((1, -1)[: 1 if at_ear else chance.integers(1, 3)]):
        upper, lower = ((0.7, 0.35, -0.6), (-0.4, -0.45, 1)) if at_ear else ((0.2, 0.1, -1), (1, -0.5, 0.5))
        for row, direction in ((ELBOWS[arm], upper), (WRISTS[arm], lower)):
            _point(motion, row, np.multiply(direction, (1, side, 1)) + chance.normal(0, 0.1, 3))
    tilt(motion, [HEAD], np.full(len(motion), chance.uniform(0, 0.2) if at_ear else chance.uniform(0.3, 0.7)), 0)
    return motion


def dizzy(loop: np.ndarray, times_s: np.ndarray, chance: Generator) -> np.ndarray:
    """The body sways, the path follows the sway, and the pace falters."""
    motion = paced(loop, times_s, chance.uniform(0.7, 1) + 0.3 * _wander(times_s, chance))
    sway, size = _wander(times_s, chance), chance.uniform(0.7, 1.4)
    tilt(motion, BODY, 0.08 * size * sway, math.pi / 2)
    tilt(motion, TRUNK, 0.13 * size * sway, math.pi / 2)
    tilt(motion, TRUNK, 0.08 + 0.12 * size * _wander(times_s, chance), 0)
    motion[:, 0, 1] += size * sway * (0.1 + 0.25 * min(1.0, abs(motion[:, 0, 0].mean())))
    _point(motion, ELBOWS[0], (0.2, 0.8, -0.6), chance.uniform(-0.5, 0.8, 1).clip(0))
    return motion


def limp(loop: np.ndarray, times_s: np.ndarray, chance: Generator) -> np.ndarray:
    """The left leg is stiff, and is stood on briefly, with the trunk thrown over it."""
    ankles_m = pose_m(loop)[:, ANKLES, 0]
    closing = np.gradient(ankles_m[:, 1] - ankles_m[:, 0])
    stance = np.clip(closing / (np.percentile(closing, 90) + 1e-6), -1, 1)
    stance = np.mean([np.roll(stance, shift) for shift in range(-3, 4)], axis=0)
    loop, hurry = loop.copy(), chance.uniform(0.7, 0.95) * (1 + chance.uniform(0.25, 0.5) * stance)
    tilt(loop, TRUNK, chance.uniform(0.07, 0.15) * (stance + 0.6), chance.uniform(0.2, 2.2))
    _point(loop, ANKLES[0], loop[:, KNEES[0]], chance.uniform(0.3, 1))
    tilt(loop, [KNEES[0], ANKLES[0]], chance.uniform(0, 0.25) * stance.clip(max=0), math.pi / 2)
    loop[:, 0] *= hurry[:, None]
    ends_s = np.append(0, np.cumsum(1 / hurry)) / RATE_HZ
    return play(loop, np.interp(times_s % ends_s[-1], ends_s, np.arange(len(ends_s)) / RATE_HZ))


def fall(loop: np.ndarray, times_s: np.ndarray, chance: Generator, after_s: float) -> np.ndarray:
    """Topple in any direction, stiffly or with the knees giving way, and stay down."""
    gone = np.clip((times_s - times_s[0] - after_s) / chance.uniform(0.6, 1.2), 0, 1)
    motion, towards_rad = paced(loop, times_s, 1 - gone), chance.uniform(-2.4, 2.4) * chance.choice((0.3, 1.3))
    motion[:, 1:] += gone[:, None, None] * (UPRIGHT + chance.normal(0, 0.15, (15, 3)) - motion)[:, 1:]
    _fold(motion, chance.uniform(0, 0.9) * np.sin(np.pi * 0.95 * gone))
    for row in ELBOWS + WRISTS:
        _point(motion, row, chance.normal((0.3, 0, 0), 0.6), np.sin(np.pi * 0.85 * gone))
    tilt(motion, BODY, math.pi / 2 * gone**2, towards_rad)
    motion[:, 1:, 2] *= 1 - chance.uniform(0.4, 0.9) * gone[:, None] ** 4  # the limbs come to rest
    plant(motion, times_s[1] - times_s[0], np.sqrt(gone))
    return motion


def gesture(loop: np.ndarray, times_s: np.ndarray, chance: Generator) -> np.ndarray:
    """Come to a stop, and then stand, wave, bend over or squat, by turns."""
    stopped = _ramp(times_s, chance.uniform(-2, 1.2), 0.8)
    motion = paced(loop, times_s, 1 - stopped)
    motion += stopped[:, None, None] * (loop.mean(axis=0) * (np.arange(15) > 0)[:, None] - motion)
    motion[:, KNEES + ANKLES] += stopped[:, None, None] * (UPRIGHT - motion)[:, KNEES + ANKLES]
    cycle_s, length_s = chance.uniform(4, 8), chance.uniform(0.8, 1.6)
    since_s = (times_s - times_s[0] - chance.uniform(-1, 2.2)) % cycle_s
    doing = stopped * (1 - np.cos(np.pi * np.clip(np.minimum(since_s, 0.7 * cycle_s - since_s) / length_s, 0, 1))) / 2
    match chance.integers(5):
        case 0:
            wave = np.sin(math.tau * chance.uniform(1, 2) * times_s)
            _point(motion, ELBOWS[0], (0.3, 0.8, chance.uniform(0, 1)), doing)
            _point(motion, WRISTS[0], np.column_stack([0 * wave, 0.6 * wave, 1 + 0 * wave]), doing)
        case 1 | 2:
            tilt(motion, [NECK, HEAD], chance.uniform(0.6, 1.7) * doing, chance.normal(0, 0.2))
            _fold(motion, chance.uniform(0, 0.4) * doing)
        case 3:
            tilt(motion, [NECK, HEAD], chance.uniform(0.1, 0.8) * doing, 0)
            _fold(motion, chance.uniform(0.6, 1.1) * doing)
    plant(motion, times_s[1] - times_s[0], stopped)
    return motion


def stroll() -> np.ndarray:
    """A made-up stride, for where there is no recording. No model has learnt it."""
    phase = np.arange(32) / 32 * math.tau
    loop = np.tile(unit(UPRIGHT), (len(phase), 1, 1))
    for leg, own in enumerate((phase, phase + math.pi)):
        thigh_rad, knee_rad = 0.1 + 0.36 * np.sin(own), 0.12 + 0.9 * np.cos(own + 0.4).clip(0) ** 2
        tilt(loop, [KNEES[leg]], -thigh_rad, 0)
        tilt(loop, [ANKLES[leg]], knee_rad - thigh_rad, 0)
        tilt(loop, [ELBOWS[leg], WRISTS[leg]], 0.3 * np.sin(own), 0)
    loop[:, 0, 0] = 1.25
    return loop
