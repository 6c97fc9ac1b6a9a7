"""One run of the Kalman filter over an unbroken stretch of IMU samples, and the Rauch-Tung-Striebel pass back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from deltarig.kernels.inertial import ATTITUDE, FORCE_BIAS, STATES, filter_forward
from deltarig.offline.trajectory.spline import Fixes

NODE_S = 0.2
BLOCK = 1000  # nodes whose covariances are in memory at once; the pass back works each block out again
FORCE_WALK, RATE_WALK = 1e-3, 5e-5  # of the biases, in m/s2 and rad/s per root second
TILT_RAD, FORCE_BIAS_M_S2, RATE_BIAS_RAD_S, TRAVEL_RAD = 0.1, 0.2, 0.01, 0.02
START_M, START_M_S = 30.0, 2.0


@dataclass(frozen=True)
class Model:
    force_noise: float = 0.06  # m/s per root second
    rate_noise: float = 0.002  # rad per root second
    delay_s: float = 0.0  # how much later the receiver stamps a motion than the IMU does
    slip_m_s: float = np.inf  # sideways and upwards; inf for a rig that is carried
    antenna_m: np.ndarray = field(default_factory=lambda: np.zeros(3))  # from the IMU
    ground_m: np.ndarray = field(default_factory=lambda: np.zeros(3))


class Start(NamedTuple):
    state: np.ndarray
    attitude: Rotation
    yaw_sigma_rad: float


class Smoothed(NamedTuple):
    """Of the IMU, a row per sample."""

    cost: float
    position_m: np.ndarray
    velocity_m_s: np.ndarray
    attitude: Rotation
    accuracy_m: np.ndarray
    yaw_sigma_rad: float  # where it is best known
    start: Start
    end: np.ndarray  # the last state


@dataclass(frozen=True)
class Stretch:
    time_s: np.ndarray
    imu: np.ndarray
    still: np.ndarray
    fixes: Fixes

    def rows(self, rows: slice) -> Stretch:
        return Stretch(
            self.time_s[rows], self.imu[rows], self.still[rows], self.fixes.during(*self.time_s[rows][[0, -1]])
        )

    def turned(self, new_from_old: Rotation) -> Stretch:
        return replace(self, imu=(self.imu.reshape(-1, 3) @ new_from_old.as_matrix().T).reshape(-1, 6))


class Filter:
    """Making one runs it forwards, which gives `cost`: the lower, the better the model foretold the fixes."""

    def __init__(self, stretch: Stretch, model: Model, start: Start) -> None:
        self._stretch, self._model, self._start = stretch, model, start
        time_s, fixes = stretch.time_s, stretch.fixes
        self._fixes = np.c_[fixes.time_s - model.delay_s, fixes.values, fixes.sigma]
        moments_s = np.r_[self._fixes[:, 0], np.arange(time_s[0], time_s[-1], NODE_S), time_s[-1]]
        samples = np.array(np.interp(moments_s, time_s, np.arange(len(time_s))).round(), np.int64)
        self._nodes = np.unique(samples)
        self._fix_nodes = np.maximum(np.searchsorted(self._nodes, samples[: len(self._fixes)]), 1)
        self._track = np.empty((len(time_s), 10))
        self._track[0] = np.r_[start.state[:6], start.attitude.as_quat()]
        sigma = np.repeat([START_M, START_M_S, TILT_RAD, FORCE_BIAS_M_S2, RATE_BIAS_RAD_S, TRAVEL_RAD], 3)[:STATES]
        sigma[ATTITUDE + 2] = start.yaw_sigma_rad
        self._saved = [(start.state, tuple(start.attitude.as_quat().tolist()), np.diag(sigma**2))]
        self.cost = 0.0
        for first in range(0, len(self._nodes) - 1, BLOCK):
            cost, _, _, after = self._run(first)
            self._saved.append(after)
            self.cost += cost if np.isfinite(cost) else np.inf

    def _run(
        self, first: int
    ) -> tuple[float, np.ndarray, np.ndarray, tuple[np.ndarray, tuple[float, ...], np.ndarray]]:
        stretch, model, nodes = self._stretch, self._model, self._nodes[first : first + BLOCK + 1]
        state, q, covariance = self._saved[first // BLOCK]
        state, covariance = state.copy(), covariance.copy()
        errors, covariances = np.zeros((len(nodes), STATES)), np.empty((len(nodes) - 1, 3, STATES, STATES))
        own = slice(*np.searchsorted(self._fix_nodes, [first, first + BLOCK], "right"))
        noise = np.repeat([1e-3, model.force_noise, model.rate_noise, FORCE_WALK, RATE_WALK, 1e-5], 3)
        cost, q = filter_forward(
            stretch.time_s,
            stretch.imu,
            nodes,
            stretch.still[nodes] & stretch.still[np.r_[nodes[0], nodes[:-1]]],
            self._fix_nodes[own] - first,
            self._fixes[own],
            (tuple(model.antenna_m.tolist()), tuple(model.ground_m.tolist())),
            noise,
            model.slip_m_s,
            state,
            q,
            covariance,
            self._track,
            errors,
            covariances,
        )
        return cost, errors, covariances, (state, q, covariance)

    def smoothed(self) -> Smoothed:
        nodes, time_s = self._nodes, self._stretch.time_s
        # What is wrong with the filtered state at each node, after its measurements and before them.
        after, before, variances = np.zeros((3, len(nodes), STATES))
        end, _, covariance = self._saved[-1]
        variances[-1] = covariance.diagonal()
        for first in reversed(range(0, len(nodes) - 1, BLOCK)):
            _, errors, covariances, _ = self._run(first)
            filtered, link, predicted = covariances.swapaxes(0, 1)
            gains = np.linalg.solve(predicted, link).swapaxes(1, 2)
            for step, gain in reversed(list(enumerate(gains))):
                node = first + step
                before[node + 1] = after[node + 1] + errors[step + 1]
                after[node] = gain @ before[node + 1]
                covariance = filtered[step] + gain @ (covariance - predicted[step]) @ gain.T
                variances[node] = covariance.diagonal()
        steps = np.minimum(np.searchsorted(nodes, np.arange(len(time_s)), "right") - 1, len(nodes) - 2)
        share = ((time_s - time_s[nodes][steps]) / np.diff(time_s[nodes])[steps])[:, None]
        error = (1 - share) * after[steps, :FORCE_BIAS] + share * before[steps + 1, :FORCE_BIAS]
        error[-1] = 0
        attitude = Rotation.from_rotvec(error[:, ATTITUDE:]) * Rotation.from_quat(self._track[:, 6:])
        moving = self._track[:, :6] + error[:, :6]
        accuracy_m = np.interp(time_s, time_s[nodes], np.sqrt(abs(variances[:, :2].sum(1))))
        start = Start(self._start.state + after[0], attitude[0], TILT_RAD)
        yaw_sigma_rad = float(np.sqrt(abs(variances[:, ATTITUDE + 2]).min()))
        return Smoothed(self.cost, moving[:, :3], moving[:, 3:], attitude, accuracy_m, yaw_sigma_rad, start, end)
