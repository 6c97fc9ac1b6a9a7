"""The attitude that a gyroscope's rates add up to. It drifts, but has every shake between two scans."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from deltarig.kernels.inertial import attitudes
from deltarig.offline.trajectory.track import runs

LONGEST_STEP_S = 0.06  # between samples; a slower gyroscope misses the shaking
SETTLED_S = 0.3


class Gyro:
    def __init__(self, time_s: np.ndarray, rate_rad_s: np.ndarray, longest_step_s: float = LONGEST_STEP_S) -> None:
        self._time_s, self._runs_s = time_s, runs(time_s, longest_step_s)
        self._quaternions = attitudes(time_s, np.ascontiguousarray(rate_rad_s), longest_step_s)

    def covers(self, time_s: float) -> bool:
        """Whether it has run without a hole for a while before and after this time."""
        run = np.searchsorted(self._runs_s[:, 0], time_s - SETTLED_S) - 1
        return bool(run >= 0 and self._runs_s[run, 1] >= time_s + SETTLED_S)

    def attitude(self, time_s: np.ndarray) -> Rotation:
        """Return the attitude at each time. It stands wherever samples are missing."""
        first, last = np.searchsorted(self._time_s, [time_s.min(), time_s.max()])
        near = slice(max(first - 1, 0), last + 1)
        axes = [np.interp(time_s, self._time_s[near], axis) for axis in self._quaternions[near].T]
        return Rotation.from_quat(np.column_stack(axes))

    def turned(self, from_s: float, to_s: np.ndarray) -> np.ndarray:
        """Return N x 3 x 3: the rig at each time, as seen from the rig at `from_s`."""
        matrices = self.attitude(np.r_[from_s, to_s]).as_matrix()
        return np.asarray(matrices[0].T @ matrices[1:])
