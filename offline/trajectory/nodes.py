"""The nodes of the pose graph: about one a second, with a first guess of each, and what odometry says between them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from deltarig.offline.geometry import transform, turn, unit
from deltarig.offline.trajectory.imu import Imu

NODE_S = 0.95  # at least, between nodes
UNKNOWN = np.repeat([0.05, 3.0], 3)  # a sweep's turn and shift, along ways that its surfaces tell nothing of
DRIFT = np.repeat([5e-5, 1.5e-3], 3)  # of odometry, in radians and metres per root metre of travel
NO_SWEEP = -1

NODE = np.dtype([("time_s", "f8"), ("sweep", "i8"), ("pose", "f8", (4, 4)), ("velocity_m_s", "f8", 3)])


class Link(NamedTuple):
    """The second node as seen from the first. The covariance is of a turn and a shift, in the second's frame."""

    first: int
    second: int
    step: np.ndarray
    covariance: np.ndarray


class Guide(NamedTuple):
    """The track by the fixes alone, about once a second."""

    time_s: np.ndarray
    pose: np.ndarray
    velocity_m_s: np.ndarray
    accuracy_m: np.ndarray


def sweep_runs(sweeps: np.ndarray) -> list[np.ndarray]:
    """List the numbers of the sweeps in each run of odometry."""
    return np.split(np.arange(len(sweeps)), np.flatnonzero(np.diff(sweeps["run"])) + 1)


def first_guess(sweeps: np.ndarray, imu: Imu | None, guide: Guide | None) -> np.ndarray:
    """Make the nodes, as rows of `NODE`. The guide places each run of odometry, and fills the time between them."""
    parts: list[np.ndarray] = []
    for run in sweep_runs(sweeps):
        time_s = sweeps["time_s"][run]
        spaced_s = np.linspace(time_s[0], time_s[-1], max(2, int(np.ptp(time_s) / NODE_S) + 1))
        coasting = run[sweeps["free"][run] > 0]  # here odometry cannot lead from node to node
        chosen = np.union1d(np.interp(spaced_s, time_s, run).round().astype(np.int64), coasting)
        nodes = np.zeros(len(chosen), NODE)
        nodes["time_s"], nodes["sweep"] = sweeps["time_s"][chosen], chosen
        nodes["pose"] = _level(time_s, sweeps["pose"][run], imu) @ sweeps["pose"][chosen]
        if guide:
            nodes["pose"] = _onto_guide(nodes, guide) @ nodes["pose"]
        elif parts:
            nodes["pose"] = _after(parts[-1][-1], nodes[0]) @ nodes["pose"]
        nodes["velocity_m_s"] = np.einsum("nij,nj->ni", nodes["pose"][:, :3, :3], sweeps["velocity_m_s"][chosen])
        parts.append(nodes)
    nodes = np.concatenate([*parts, _fillers(parts, guide)] if guide else parts)
    return nodes[np.argsort(nodes["time_s"])]


def _level(time_s: np.ndarray, poses: np.ndarray, imu: Imu | None) -> np.ndarray:
    """Return the turn that makes the mean force point up; without an IMU, the rig's mean z."""
    ups = np.tile([0.0, 0, 1], (len(time_s), 1))
    if imu:
        felt = imu.covers(time_s)
        ups[felt] = unit(imu.at(time_s[felt])[:, :3])
    up = np.einsum("nij,nj->i", poses[:, :3, :3], ups)
    return transform(Rotation.align_vectors([[0, 0, 1]], [up])[0].as_matrix(), [0, 0, 0])


def _onto_guide(nodes: np.ndarray, guide: Guide) -> np.ndarray:
    """Return the heading and shift that lay nodes over the guide. A rig that stands is turned as the guide faces."""
    nearest = np.interp(nodes["time_s"], guide.time_s, np.arange(len(guide.time_s))).round().astype(np.int64)
    apart_s = nodes["time_s"] - guide.time_s[nearest]
    weights = 1 / (guide.accuracy_m[nearest] ** 2 + apart_s**4)
    own_m, ahead = nodes["pose"][:, :3, 3], nodes["pose"][:, :2, 0] @ [1, 1j]
    to_m = guide.pose[nearest, :3, 3] + guide.velocity_m_s[nearest] * apart_s.clip(-NODE_S, NODE_S)[:, None]
    own_middle_m, to_middle_m = np.average(own_m, 0, weights), np.average(to_m, 0, weights)
    turns = ((to_m - to_middle_m)[:, :2] @ [1, 1j]) * ((own_m - own_middle_m)[:, :2] @ [1, -1j])
    turns += 0.01 * (guide.pose[nearest, :2, 0] @ [1, 1j]) * ahead.conj()
    heading = turn([0, 0, np.angle(weights @ turns)])
    return transform(heading, to_middle_m - heading @ own_middle_m)


def _after(last: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Return the heading and shift that put a run's first node where the run before was bound, a moment on."""
    heading = turn([0, 0, np.angle((last["pose"][:2, 0] @ [1, 1j]) * (first["pose"][:2, 0] @ [1, -1j]))])
    ahead_m = last["velocity_m_s"] * min(first["time_s"] - last["time_s"], 2 * NODE_S)
    return transform(heading, last["pose"][:3, 3] + ahead_m)


def _fillers(runs: list[np.ndarray], guide: Guide) -> np.ndarray:
    free = np.ones(len(guide.time_s), bool)
    for run in runs:
        free &= (guide.time_s < run["time_s"][0] - NODE_S / 4) | (guide.time_s > run["time_s"][-1] + NODE_S / 4)
    nodes = np.zeros(free.sum(), NODE)
    nodes["time_s"], nodes["sweep"] = guide.time_s[free], NO_SWEEP
    nodes["pose"], nodes["velocity_m_s"] = guide.pose[free], guide.velocity_m_s[free]
    return nodes


def odometry_links(sweeps: np.ndarray, nodes: np.ndarray) -> Iterator[Link]:
    """Link each node to the next of its run. A link is as unsure as the sweeps along it, and odometry drifts."""
    poses, runs = np.array(sweeps["pose"]), np.array(sweeps["run"])
    axes = np.zeros((len(sweeps), 6, 6))
    axes[:, :3, :3] = axes[:, 3:, 3:] = poses[:, :3, :3]
    unsure = axes @ np.linalg.inv(sweeps["information"] + np.diag(UNKNOWN**-2)) @ axes.swapaxes(1, 2)
    for node, (first, last) in enumerate(pairwise(nodes["sweep"])):
        if NO_SWEEP not in (first, last) and runs[first] == runs[last]:
            step = np.linalg.inv(poses[first]) @ poses[last]
            own = axes[last].T @ unsure[first : last + 1].mean(axis=0) @ axes[last]
            yield Link(node, node + 1, step, own + np.diag(DRIFT**2) * np.linalg.norm(step[:3, 3]))
