"""The points around a finding, gathered again from the scans or depth images that were taken near it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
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
        return Points(*(column.compress(chosen, axis=0) for column in self))


class Surroundings:
    """Ask in the order of the route: neighbours share their scans."""

    def __init__(self, ride: Ride) -> None:
        self._ride, self._by_stereo = ride, stereo.is_needed(ride)
        self._readings = ride.pictures() if self._by_stereo else ride.scans()
        self._in_world = lru_cache(round(3 * REACH_M / EVERY_M))(self._read)

    def around(self, distance_m: float, spot_from_world: np.ndarray, half_m: tuple[float, float]) -> Points:
        """Return the points within so much of a spot's x and y, in its frame. The spot is on the ground."""
        back_m, ahead_m = (stereo.DEPTH_M, -1.0) if self._by_stereo else (REACH_M, REACH_M)
        marks = range(math.ceil((distance_m - back_m) / EVERY_M), math.ceil((distance_m + ahead_m) / EVERY_M))
        readings = dict(filter(None, map(self._in_world, marks)))
        middle_m, parts = np.linalg.inv(spot_from_world)[:2, 3], [np.zeros((0, 3))]
        for world_m in readings.values():
            east_m, north_m = world_m[0] - middle_m[0], world_m[1] - middle_m[1]
            close = np.flatnonzero(east_m**2 + north_m**2 < half_m[0] ** 2 + half_m[1] ** 2)
            xyz_m = moved(spot_from_world, world_m.take(close, axis=1).T)
            parts.append(xyz_m.compress((np.abs(xyz_m[:, 0]) < half_m[0]) & (np.abs(xyz_m[:, 1]) < half_m[1]), axis=0))
        xyz_m, counts = np.concatenate(parts), [len(each) for each in parts[1:]]
        xyz_m[:, 2] -= _lifts_m(xyz_m, counts)
        time_s = [(stamp_ns - min(readings)) / 1e9 for stamp_ns in readings]
        return Points(xyz_m, _staying(xyz_m, np.repeat(time_s, counts)))

    def _read(self, mark: int) -> tuple[int, np.ndarray] | None:
        """Return the stamp of the reading at one of the route's marks, and its points in the world as 3 x N."""
        track, reach_ns = self._ride.trajectory, stereo.VIEW_REACH_NS if self._by_stereo else SCAN_REACH_NS
        reading = self._readings.near(int(stamps_at(track, np.array(mark * EVERY_M))), reach_ns)
        if reading is None or not track.covers(reading.stamp_ns):
            return None
        stamp_ns = reading.stamp_ns
        try:
            xyz_m = self._depth_m(stamp_ns) if self._by_stereo else self._scan_m(stamp_ns)
        except DamageError:
            return None
        world_from_sensor = self._ride.pose(stamp_ns) @ self._ride.calibration.body_from(self._readings.stream)
        return stamp_ns, np.ascontiguousarray(moved(world_from_sensor, xyz_m).T)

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


def cells_of(*coordinates_m: np.ndarray) -> tuple[np.ndarray, int]:
    """Number each point by its cell, in the least grid that holds them all. Also returns how many cells that has."""
    numbers, count = np.zeros(len(coordinates_m[0]), int), 1
    for each_m in coordinates_m:
        steps = np.floor(each_m / CELL_M).astype(int)
        steps -= steps.min(initial=0)
        size = int(steps.max(initial=0)) + 1
        numbers, count = numbers * size + steps, count * size
    return numbers, count


def _lifts_m(xyz_m: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """Tell for each point how much higher its scan has the ground than all do. `counts` are the scans' points."""
    east_m, north_m, up_m = xyz_m.T
    cells, is_low = cells_of(east_m, north_m)[0], np.abs(up_m) < GROUND_M
    off_m = up_m - (np.bincount(cells, up_m * is_low) / np.bincount(cells, is_low).clip(1))[cells]
    lifts_m = np.zeros(len(xyz_m))
    for start, stop in pairwise([0, *accumulate(counts)]):
        own_m = off_m[start:stop][is_low[start:stop] & (np.abs(off_m[start:stop]) < ON_GROUND_M)]
        if len(own_m) >= 20:
            lifts_m[start:stop] = np.median(own_m)
    return lifts_m


def _staying(xyz_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    cells, count = cells_of(xyz_m[:, 0], xyz_m[:, 1], xyz_m[:, 2] / 3)
    first_s, last_s = np.full(count, np.inf), np.zeros(count)
    np.minimum.at(first_s, cells, time_s)
    np.maximum.at(last_s, cells, time_s)
    return np.asarray((last_s - first_s)[cells] >= min(STAYS_S, time_s.max(initial=0) / 2))
