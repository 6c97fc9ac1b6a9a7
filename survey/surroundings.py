"""The points around a finding, gathered again from the scans or depth images that were taken near it."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from deltarig.core.errors import DamageError
from deltarig.offline.geometry import depth_to_points, moved
from deltarig.offline.ride import Ride
from deltarig.survey import stereo
from deltarig.survey.looks import NEAREST_M, SCAN_REACH_NS, stamps_at

EVERY_M, REACH_M = 0.8, 8.0  # along the route
FARTHEST_M, MOST_OF_A_PICTURE = 25.0, 30_000
CELL_M, GROUND_M, ON_GROUND_M = 0.15, 0.5, 0.06
STAYS_S = 0.5  # a walker has left a cell by then


class Points(NamedTuple):
    xyz_m: np.ndarray  # N x 3
    stays: np.ndarray  # whether its place was taken for long enough to be no passer-by

    def where(self, chosen: np.ndarray) -> Points:
        return Points(*(column[chosen] for column in self))


class Surroundings:
    """Ask in the order of the route: neighbours share their scans."""

    def __init__(self, ride: Ride) -> None:
        self._ride, self._by_stereo = ride, stereo.is_needed(ride)
        self._readings = ride.pictures() if self._by_stereo else ride.scans()
        self._in_world = lru_cache(round(3 * REACH_M / EVERY_M))(self._read)

    def around(self, distance_m: float, spot_from_world: np.ndarray, half_m: tuple[float, float]) -> Points:
        """Return the points within so much of a spot's x and y, in its frame. The spot is on the ground."""
        back_m, ahead_m = (stereo.DEPTH_M, -1.0) if self._by_stereo else (REACH_M, REACH_M)
        track = self._ride.trajectory
        marks = np.arange(math.ceil((distance_m - back_m) / EVERY_M), (distance_m + ahead_m) / EVERY_M)
        reach_ns = stereo.VIEW_REACH_NS if self._by_stereo else SCAN_REACH_NS
        near = (self._readings.near(stamp_ns, reach_ns) for stamp_ns in stamps_at(track, marks * EVERY_M).tolist())
        stamps_ns = sorted({each.stamp_ns for each in near if each and track.covers(each.stamp_ns)})
        middle_m, parts = np.linalg.inv(spot_from_world)[:2, 3], [np.zeros((0, 4))]
        for stamp_ns in stamps_ns:
            world_m = self._in_world(stamp_ns)
            east_m, north_m = world_m[0] - middle_m[0], world_m[1] - middle_m[1]
            close = np.flatnonzero(east_m**2 + north_m**2 < half_m[0] ** 2 + half_m[1] ** 2)
            xyz_m = moved(spot_from_world, world_m.take(close, axis=1).T)
            xyz_m = xyz_m[(np.abs(xyz_m[:, 0]) < half_m[0]) & (np.abs(xyz_m[:, 1]) < half_m[1])]
            parts.append(np.column_stack([xyz_m, np.full(len(xyz_m), (stamp_ns - stamps_ns[0]) / 1e9)]))
        table = np.concatenate(parts)
        xyz_m, time_s = table[:, :3], table[:, 3]
        xyz_m[:, 2] -= _lifts_m(xyz_m, time_s)
        return Points(xyz_m, _staying(xyz_m, time_s))

    def _read(self, stamp_ns: int) -> np.ndarray:
        """Return one reading's points in the world, as 3 x N."""
        try:
            xyz_m = self._depth_m(stamp_ns) if self._by_stereo else self._scan_m(stamp_ns)
        except DamageError:
            return np.zeros((3, 0))
        world_from_sensor = self._ride.pose(stamp_ns) @ self._ride.calibration.body_from(self._readings.stream)
        return np.ascontiguousarray(moved(world_from_sensor, xyz_m).T)

    def _scan_m(self, stamp_ns: int) -> np.ndarray:
        scan = self._ride.scans().at(stamp_ns)
        usable = self._without_rider((scan.range_mm > 1000 * NEAREST_M) & (scan.range_mm < 1000 * FARTHEST_M))
        return np.asarray(scan.corrected()[usable[scan.range_mm > 0], :3])

    def _depth_m(self, stamp_ns: int) -> np.ndarray:
        xyz_m = depth_to_points(self._ride.pictures().at(stamp_ns).depth_mm(), stereo.lens_of(self._ride))
        xyz_m = xyz_m[self._without_rider(xyz_m[..., 0] < stereo.DEPTH_M)]
        return xyz_m[:: 1 + len(xyz_m) // MOST_OF_A_PICTURE]

    def _without_rider(self, usable: np.ndarray) -> np.ndarray:
        rider = self._ride.calibration.rider_mask(self._readings.stream)
        return usable & ~rider if rider is not None and rider.shape == usable.shape else usable


def _numbered(places_m: np.ndarray) -> np.ndarray:
    """Give the same number, from 0 up, to the points of one cell."""
    cells = np.floor(places_m / CELL_M).astype(np.int64)
    return np.unique(cells @ 1024 ** np.arange(cells.shape[1]), return_inverse=True)[1]


def _lifts_m(xyz_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Tell for each point how much higher its scan has the ground than all of them together have it."""
    lifts_m, low = np.zeros(len(xyz_m)), np.flatnonzero(np.abs(xyz_m[:, 2]) < GROUND_M)
    cells = _numbered(xyz_m[low, :2])
    off_m = xyz_m[low, 2] - (np.bincount(cells, xyz_m[low, 2]) / np.bincount(cells))[cells]
    for each_s in np.unique(time_s):
        own_m = off_m[(time_s[low] == each_s) & (np.abs(off_m) < ON_GROUND_M)]
        if len(own_m) >= 20:
            lifts_m[time_s == each_s] = np.median(own_m)
    return lifts_m


def _staying(xyz_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    cells = _numbered(xyz_m / (1, 1, 3))
    first_s, last_s = np.full(len(cells), np.inf), np.zeros(len(cells))
    np.minimum.at(first_s, cells, time_s)
    np.maximum.at(last_s, cells, time_s)
    return np.asarray((last_s - first_s)[cells] >= min(STAYS_S, time_s.max(initial=0) / 2))
