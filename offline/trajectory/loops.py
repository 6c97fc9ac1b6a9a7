"""Closing loops: where a ride passes a place again, what it sees is fitted to what it saw before."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
from scipy.spatial import KDTree

from deltarig.offline.geometry import moved, transform
from deltarig.offline.registration import PlaneMap
from deltarig.offline.trajectory.nodes import NO_SWEEP, Link
from deltarig.offline.trajectory.odometry import MEMORY_M, SHARED_ERROR

EVERY_M, REACH_M = 5.0, 18.0  # between the places that are tried, and from one pass to the other
MAP_M, CLOUD_M = 12.0, 1.0  # of travel on each side of a node, whose sweeps make the map and the cloud
MAP_SWEEPS, CLOUD_SWEEPS = 40, 3
SEARCH_M = -4, -2, 0, 2, 4  # east and north of the guess, until a place has been found
SEARCH_EVERY = 4  # of the places in a row that were not found
LEAST_FITTING = 0.1  # of the cloud, on upright surfaces
AGREE_M = 0.1  # two places in a row must tell the same, so one that only looks alike is not believed
FLOOR = np.repeat([3e-4, 5e-3], 3)  # radians and metres: no link is surer


def close_loops(sweeps: np.ndarray, nodes: np.ndarray) -> list[Link]:
    """Link the nodes of later passes to those of earlier ones."""
    places = _Places(sweeps, nodes)
    found: list[Link | None] = []
    misses = 0
    for earlier, later in places.pairs():
        last = found[-1] if found else None
        link = places.link(earlier, later, last, search=last is None and misses % SEARCH_EVERY == 0)
        misses = 0 if link else misses + 1
        found.append(link)
    believed: dict[int, Link] = {}
    for one, other in pairwise(found):
        if one and other and np.linalg.norm((places.guess(*other[:2], one) - other.step)[:3, 3]) < AGREE_M:
            believed |= {one.second: one, other.second: other}
    return list(believed.values())


class _Places:
    def __init__(self, sweeps: np.ndarray, nodes: np.ndarray) -> None:
        self._sweeps, self._nodes = sweeps, nodes
        self._poses, self._runs = np.array(sweeps["pose"]), np.array(sweeps["run"])
        steps_m = np.linalg.norm(np.diff(self._poses[:, :3, 3], axis=0), axis=1)
        # Odometry remembers nothing of the run before, which is thus as good as far behind.
        self._travelled_m = np.r_[0, np.where(np.diff(self._runs) == 0, steps_m, MEMORY_M).cumsum()]

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Yield a node every few metres with the nearest one that odometry had forgotten by then, that one first."""
        seen = np.flatnonzero(self._nodes["sweep"] != NO_SWEEP)
        at_m, travelled_m = self._nodes["pose"][seen, :2, 3], self._travelled_m[self._nodes["sweep"][seen]]
        tree = KDTree(at_m)
        for later in np.unique(travelled_m // EVERY_M, return_index=True)[1]:
            near = np.array(tree.query_ball_point(at_m[later], REACH_M))
            near = near[travelled_m[near] <= travelled_m[later] - MEMORY_M]
            if len(near):
                yield int(seen[near[np.linalg.norm(at_m[near] - at_m[later], axis=1).argmin()]]), int(seen[later])

    def guess(self, earlier: int, later: int, last: Link | None) -> np.ndarray:
        """Return the later node as seen from the earlier, moved as the last link moved its own."""
        poses, moved_by = self._nodes["pose"], np.eye(4)
        if last:
            moved_by = poses[last.first] @ last.step @ np.linalg.inv(poses[last.second])
        return np.asarray(np.linalg.inv(poses[earlier]) @ moved_by @ poses[later])

    def link(self, earlier: int, later: int, last: Link | None, search: bool) -> Link | None:
        planes, cloud = PlaneMap(), self._points(later, CLOUD_M, CLOUD_SWEEPS)
        planes.add(self._points(earlier, MAP_M, MAP_SWEEPS))
        guess = self.guess(earlier, later, last)
        if search:
            guesses = [transform(np.eye(3), [x, y, 0]) @ guess for x, y in product(SEARCH_M, SEARCH_M)]
            guess = planes.match(cloud[::CLOUD_SWEEPS], guesses).map_from_cloud
        match = planes.match(cloud, [guess])
        if match.rows.free or match.rows.fitting < LEAST_FITTING * len(cloud):
            return None
        covariance = np.linalg.inv(match.rows.information / SHARED_ERROR) + np.diag(FLOOR**2)
        return Link(earlier, later, match.map_from_cloud, covariance)

    def _points(self, node: int, reach_m: float, count: int) -> np.ndarray:
        """Gather the points of some sweeps around a node, in its frame."""
        own = self._nodes["sweep"][node]
        wanted_m = self._travelled_m[own] + np.linspace(-reach_m, reach_m, count)
        chosen = np.unique(np.searchsorted(self._travelled_m, wanted_m).clip(max=len(self._poses) - 1))
        node_from_run, clouds = np.linalg.inv(self._poses[own]), []
        for sweep in {own, *chosen[self._runs[chosen] == self._runs[own]]}:
            cloud = self._sweeps["cloud"][sweep].astype(float)
            clouds.append(moved(node_from_run @ self._poses[sweep], cloud[cloud.any(axis=1)]))
        return np.concatenate(clouds)
