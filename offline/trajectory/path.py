"""The rig's pose at any time: odometry leads from node to node, and the gyroscope from sweep to sweep."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

from deltarig.offline.trajectory.graph import BRIDGED_S
from deltarig.offline.trajectory.gyro import Gyro
from deltarig.offline.trajectory.nodes import NO_SWEEP

MOMENT_S = 0.02  # on each side, over which a velocity is taken
REACH_S = 1.0  # how far it goes on beyond its ends


class Path:
    def __init__(self, sweeps: np.ndarray, nodes: np.ndarray, gyro: Gyro | None) -> None:
        fillers, self._gyro = nodes[nodes["sweep"] == NO_SWEEP], gyro
        time_s = np.r_[sweeps["time_s"], fillers["time_s"]]
        poses = np.concatenate([_sweep_poses(sweeps, nodes[nodes["sweep"] != NO_SWEEP]), fillers["pose"]])
        time_s, order = np.unique(time_s, return_index=True)
        attitudes = Rotation.from_matrix(poses[order, :3, :3])
        if gyro:
            attitudes = attitudes * gyro.attitude(time_s).inv()  # what is left changes slowly
        self._attitude = Slerp(*_with_ends(time_s, attitudes))
        self._position = _curve(time_s, poses[order, :3, 3])
        self._ends_s = time_s[0] - REACH_S, time_s[-1] + REACH_S

    def attitude(self, time_s: np.ndarray) -> Rotation:
        attitude = self._attitude(np.clip(time_s, *self._ends_s))
        return attitude * self._gyro.attitude(time_s) if self._gyro else attitude

    def point(self, time_s: np.ndarray, at_m: np.ndarray) -> np.ndarray:
        """Return N x 6: the position and velocity of a point of the rig."""
        before_m, now_m, after_m = (self.attitude(time_s + apart_s).apply(at_m) for apart_s in (-MOMENT_S, 0, MOMENT_S))
        time_s, swing_m_s = np.clip(time_s, *self._ends_s), (after_m - before_m) / (2 * MOMENT_S)
        return np.hstack([self._position(time_s) + now_m, self._position(time_s, 1) + swing_m_s])


def _sweep_poses(sweeps: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Lead odometry from the node before each sweep and from the node after it, and blend the two."""
    time_s, poses = np.array(sweeps["time_s"]), np.array(sweeps["pose"])
    world_from_run = nodes["pose"] @ np.linalg.inv(poses[nodes["sweep"]])
    place = np.interp(time_s, nodes["time_s"], np.arange(len(nodes)))
    before, after, share = np.floor(place).astype(np.int64), np.ceil(place).astype(np.int64), place[:, None, None] % 1
    return np.asarray(((1 - share) * world_from_run[before] + share * world_from_run[after]) @ poses)


def _with_ends(time_s: np.ndarray, attitudes: Rotation) -> tuple[np.ndarray, Rotation]:
    """Go on turning for a while before the first attitude and after the last."""
    ends = []
    for end, inner in (0, 1), (-1, -2):
        rate = (attitudes[end] * attitudes[inner].inv()).as_rotvec() / abs(time_s[end] - time_s[inner])
        ends.append(Rotation.from_rotvec(rate * REACH_S) * attitudes[end])
    padded_s = np.r_[time_s[0] - REACH_S, time_s, time_s[-1] + REACH_S]
    return padded_s, Rotation.concatenate([ends[0], attitudes, ends[1]])


def _curve(time_s: np.ndarray, position_m: np.ndarray) -> CubicHermiteSpline:
    """Lay a smooth curve through positions. What lies beyond a hole does not bend it."""
    velocity_m_s = np.zeros_like(position_m)
    for part in np.split(np.arange(len(time_s)), np.flatnonzero(np.diff(time_s) > BRIDGED_S) + 1):
        if len(part) > 1:
            velocity_m_s[part] = np.gradient(position_m[part], time_s[part], axis=0)
    first_m, last_m = position_m[0] - REACH_S * velocity_m_s[0], position_m[-1] + REACH_S * velocity_m_s[-1]
    return CubicHermiteSpline(
        np.r_[time_s[0] - REACH_S, time_s, time_s[-1] + REACH_S],
        np.vstack([first_m, position_m, last_m]),
        np.vstack([velocity_m_s[0], velocity_m_s, velocity_m_s[-1]]),
    )
