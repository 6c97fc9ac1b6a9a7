"""How far a mount is from what a ride shows, and whether that is enough to change it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import stdtrit

from deltarig.offline.geometry import transform, turn, turn_between_deg

AXES = ("roll", "pitch", "yaw", "height")  # turns about the body's x, y and z, in degrees; then metres
WIDEST_MARGINS = np.array([2.5, 2.5, 2.5, 0.1])  # that still count as a measurement
ROUNDING = np.array([0.003, 0.003, 0.003, 0.001])  # of a saved mount
LEAST_SAMPLES = 5
CONFIDENCE = 0.999
OUTLIER_SIGMAS = 4


class CannotMeasure(Exception):
    """The ride says nothing of a mount. The text says why."""


class Estimate(NamedTuple):
    body_from_sensor: np.ndarray
    margin: np.ndarray  # for each of AXES; infinite where nothing was measured
    residual: str  # how well it fits, in words

    def off(self, body_from_sensor: np.ndarray) -> np.ndarray:
        """Return what takes the given mount to this one, for each of AXES."""
        return difference(body_from_sensor, self.body_from_sensor)

    def misfit(self, body_from_sensor: np.ndarray) -> float:
        """Return the sum of the squares of how far off a mount is, in margins."""
        return float(np.sum((self.off(body_from_sensor) / self.margin) ** 2))

    def refutes(self, body_from_sensor: np.ndarray) -> bool:
        """Whether a mount lies outside the margins."""
        return bool((abs(self.off(body_from_sensor)) > self.margin).any())

    def corrections(self, body_from_sensor: np.ndarray, *, known: bool) -> np.ndarray:
        """Choose what to add to a mount: zero while it is within the margins, so that a right one gets no worse."""
        off = self.off(body_from_sensor)
        wrong = abs(off) > self.margin
        if not known:
            wrong |= self.margin <= WIDEST_MARGINS
        elif wrong[:3].any():  # a sensor that was knocked has turned a little about the other axes too
            wrong[:3] |= self.margin[:3] <= WIDEST_MARGINS[:3]
        return np.where(wrong, off, 0)


def difference(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return what takes one mount to another, for each of AXES."""
    return np.r_[turn_between_deg(before[:3, :3], after[:3, :3]), after[2, 3] - before[2, 3]]


def corrected(body_from_sensor: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    """Apply a correction for each of AXES to a mount."""
    rotation = turn(np.radians(corrections[:3])) @ body_from_sensor[:3, :3]
    return transform(rotation, body_from_sensor[:3, 3] + (0, 0, corrections[3]))


def in_words(axis: str, value: float, sign: str = "") -> str:
    return f"{value:{sign}.3f} m" if axis == "height" else f"{value:{sign}.2f} deg"


def robust_sigma(misfits: np.ndarray) -> float:
    """Estimate the sigma of values about zero, whatever their outliers."""
    return float(1.4826 * np.median(abs(misfits)))


def robust_mean(values: np.ndarray, floor: float, nuisance: np.ndarray | None = None) -> tuple[float, float]:
    """Average independent measurements, less outliers. Returns a margin too; `floor` is the error that they share.

    They may also hold an unknown multiple of `nuisance`, with a sigma of one. That is fitted, and taken out.
    """
    design = np.column_stack([np.ones(len(values)), np.zeros(len(values)) if nuisance is None else nuisance])
    design, values = design[np.isfinite(values)], values[np.isfinite(values)]
    if len(values) < LEAST_SAMPLES:
        return 0.0, np.inf
    misfits = values - np.median(values)
    for _ in range(3):
        kept = abs(misfits) <= max(OUTLIER_SIGMAS * robust_sigma(misfits), floor)
        variance = misfits[kept] @ misfits[kept] / (kept.sum() - 1) + 1e-12
        covariance = np.linalg.inv(design[kept].T @ design[kept] / variance + np.diag([0, 1]))
        fitted = covariance @ design[kept].T @ values[kept] / variance
        misfits = values - design @ fitted
    margin = stdtrit(kept.sum() - 1, (1 + CONFIDENCE) / 2) * np.sqrt(covariance[0, 0])
    return float(fitted[0]), float(np.hypot(margin, floor))


def mount_by_lidar(
    body_from_lidar: np.ndarray, lidar_from_sensor: Sequence[np.ndarray], body_from_sensor: np.ndarray, floor_deg: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find a sensor's mount and margins from independent measurements of its rotation against the lidar."""
    turns = body_from_lidar[:3, :3] @ np.array(lidar_from_sensor)
    middle = Rotation.from_matrix(turns).mean().as_matrix()
    off_deg, margin_deg = np.transpose([robust_mean(axis, floor_deg) for axis in turn_between_deg(middle, turns).T])
    mount = transform(turn(np.radians(off_deg)) @ middle, body_from_sensor[:3, 3])
    return mount, np.r_[margin_deg, np.inf]
