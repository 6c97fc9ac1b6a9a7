"""An IMU against the one in the lidar: a rigid body turns at the same rate everywhere."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation

from deltarig.offline.calibration.estimate import CannotMeasure, Estimate, mount_by_lidar
from deltarig.offline.calibration.samples import ImuSamples

FLOOR_DEG = 0.6  # a MEMS gyroscope's axes are only about this true to its case
STEP_NS, MOST_DELAY = 5_000_000, 10  # the delay is in steps
SMOOTHING = np.hanning(21) / np.hanning(21).sum()  # road vibration differs from place to place on the frame
GROUPS, LEAST_STEPS = 8, 400
LEAST_SPREAD = 0.05  # of the turning, about its second axis against its first
MOST_MISFIT = 0.5  # as a share of the turning


def mount_by_gyroscope(
    spans: Sequence[tuple[ImuSamples, ImuSamples]], body_from_lidar: np.ndarray, body_from_imu: np.ndarray
) -> Estimate:
    """Estimate an IMU's rotation. Each span holds the samples of the lidar's IMU and of this one, over one time."""
    parts = list(filter(len, (_paired_rates(*span) for span in spans)))
    if sum(map(len, parts)) < LEAST_STEPS:
        raise CannotMeasure("it has too few samples in common with the lidar's IMU")
    trials = np.concatenate(parts).transpose(2, 0, 1)
    sizes_rad_s = np.linalg.svd(trials[0][:, :3], compute_uv=False) / np.sqrt(len(trials[0]))
    if sizes_rad_s[1] <= LEAST_SPREAD * sizes_rad_s[0]:
        raise CannotMeasure("the scooter turned about one axis only")
    rates = min(trials, key=lambda trial: _fit(trial)[1])
    _, misfit_rad_s = _fit(rates)
    if misfit_rad_s >= MOST_MISFIT * np.linalg.norm(sizes_rad_s):
        raise CannotMeasure("it does not turn as the lidar does: one is loose, or their clocks differ")
    turns = [_fit(group)[0] for group in np.array_split(rates, GROUPS)]
    mount, margin = mount_by_lidar(body_from_lidar, turns, body_from_imu, FLOOR_DEG)
    return Estimate(mount, margin, f"its rates fit the lidar's IMU to {np.degrees(misfit_rad_s):.2f} deg/s")


def _paired_rates(reference: ImuSamples, other: ImuSamples) -> np.ndarray:
    """Put both IMUs' rates on one grid, as N x 6 x delays: smoothed, and less their mean, which holds the biases."""
    grid_ns = np.arange(min(reference.stamp_ns, default=0), max(reference.stamp_ns, default=0), STEP_NS)
    if len(grid_ns) <= len(SMOOTHING) + 2 * MOST_DELAY:
        return np.empty(0)
    rates = np.hstack([reference.at(grid_ns)[:, :3], other.at(grid_ns)[:, :3]])
    smoothed = sliding_window_view(rates, len(SMOOTHING), axis=0) @ SMOOTHING
    delayed = sliding_window_view(smoothed, 2 * MOST_DELAY + 1, axis=0).copy()
    delayed[:, :3] = delayed[:, :3, MOST_DELAY, None]
    delayed = delayed[np.isfinite(delayed).all(axis=(1, 2))]
    return delayed - delayed.mean(axis=0) if len(delayed) else delayed


def _fit(rates: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit `lidar_from_imu` to paired rates, and return it with the rms of what it leaves."""
    rotation, misfit = Rotation.align_vectors(rates[:, :3], rates[:, 3:])[:2]
    return rotation.as_matrix(), float(misfit / np.sqrt(len(rates)))
