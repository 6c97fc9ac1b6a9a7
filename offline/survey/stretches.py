"""Cut a route into stretches, and lay together the classified points that the lidar saw of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from deltarig.offline.progress import Progress
from deltarig.offline.ride import Ride
from deltarig.offline.trajectory.track import Trajectory
from deltarig.perception.model import load_model
from deltarig.perception.sidewalk import segment

STRETCH_M = 5.0
MARGIN_M = 1.5  # seen beyond each end, so that a thing on the border is whole
SCAN_EVERY_M, SCAN_REACH_M = 0.6, 11.0  # along the route
ACROSS_M, NEAREST_M, TOP_M = 14.0, 0.8, 4.5  # what is nearer to the lidar is the rider
SCAN_REACH_NS, COLUMN_NS = 100_000_000, 10_000_000


class Stretch(NamedTuple):
    """Its frame has x along the route, y to the left and z up, from the ground at its middle."""

    distance_m: float
    stamps_ns: np.ndarray  # when the scooter passed its start, middle and end
    world_from_stretch: np.ndarray


class Cloud(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    label: np.ndarray
    time_s: np.ndarray  # of each point's scan, from when the scooter passed the middle

    def where(self, chosen: np.ndarray) -> Cloud:
        index = np.flatnonzero(chosen)
        return Cloud(*(column.take(index) for column in self))


def stamps_at(track: Trajectory, distance_m: np.ndarray) -> np.ndarray:
    rows = np.searchsorted(track.distance_m, np.asarray(distance_m, track.distance_m.dtype))
    return track.stamps_ns[rows.clip(0, len(track.stamps_ns) - 1)]


def cut(track: Trajectory) -> list[Stretch]:
    stretches = []
    for middle_m in np.arange(STRETCH_M / 2, track.distance_m[-1] - STRETCH_M / 2, STRETCH_M):
        # The heading is that of four stretches together, or it would follow the rider's weaving.
        stamps_ns = stamps_at(track, middle_m + STRETCH_M * np.array([-0.5, 0, 0.5, -2, 2]))
        covered, places_m = track.covers(stamps_ns), track.pose(stamps_ns)[:, :3, 3]
        near_m, far_m = places_m[2, :2] - places_m[0, :2], places_m[4, :2] - places_m[3, :2]
        if not covered[:3].all() or not 0.7 < np.hypot(*near_m) / STRETCH_M < 1.3:
            continue
        turn = np.angle(complex(*far_m) / complex(*near_m))
        heading = np.angle(complex(*(far_m if covered.all() and abs(turn) < 0.15 else near_m)))
        frame = np.eye(4)
        frame[:2, :2] = [[np.cos(heading), -np.sin(heading)], [np.sin(heading), np.cos(heading)]]
        frame[:3, 3] = places_m[1]
        stretches.append(Stretch(float(middle_m), stamps_ns[:3], frame))
    return stretches


def clouds(ride: Ride, progress: Progress) -> Iterator[tuple[Stretch, Cloud]]:
    """In the order of the route. Only the stretches within the lidar's reach are in memory."""
    track, waiting = ride.trajectory, cut(ride.trajectory)
    parts: dict[float, list[Cloud]] = defaultdict(list)

    def done(before_m: float) -> Iterator[tuple[Stretch, Cloud]]:
        while waiting and waiting[0].distance_m < before_m:
            stretch = waiting.pop(0)
            if seen := parts.pop(stretch.distance_m, None):
                yield stretch, Cloud(*map(np.concatenate, zip(*seen, strict=True)))

    for distance_m, stamp_ns, origin_m, xyz_m, label in _scans(ride):
        progress("surveying", distance_m / float(track.distance_m[-1]))
        yield from done(distance_m - SCAN_REACH_M)
        for stretch in waiting:
            if stretch.distance_m > distance_m + SCAN_REACH_M:
                break
            turn, middle_m = stretch.world_from_stretch[:3, :3], stretch.world_from_stretch[:3, 3]
            x, y, z = turn.T.astype(np.float32) @ xyz_m + (turn.T @ (origin_m - middle_m)).astype(np.float32)[:, None]
            time_s = np.full(len(x), (stamp_ns - int(stretch.stamps_ns[1])) / 1e9, np.float32)
            inside = (np.abs(x) < STRETCH_M / 2 + MARGIN_M) & (np.abs(y) < ACROSS_M) & (z < TOP_M)
            parts[stretch.distance_m].append(Cloud(x, y, z, label, time_s).where(inside))
    yield from done(np.inf)


def _scans(ride: Ride) -> Iterator[tuple[float, int, np.ndarray, np.ndarray, np.ndarray]]:
    """Each scan's distance and stamp, where the scooter was, its 3 x N points from there in world axes, and labels."""
    track, scans, lidar = ride.trajectory, ride.scans(), ride.stream_of("lidar").sensor
    body_from_lidar, rider = ride.calibration.body_from(lidar), ride.calibration.rider_mask(lidar)
    model, last_ns = cache(lambda: load_model("sidewalk", None, lambda *_: None)), None
    marks_m = np.arange(0, track.distance_m[-1], SCAN_EVERY_M)
    for distance_m, stamp_ns in zip(marks_m.tolist(), stamps_at(track, marks_m).tolist(), strict=True):
        scan = scans.near(stamp_ns, SCAN_REACH_NS)
        if not scan or scan.stamp_ns == last_ns or not track.covers(scan.stamp_ns):
            continue
        last_ns = scan.stamp_ns
        classes = scan.mask if scan.mask is not None else segment(model(), scan.xyz_m, scan.reflectivity)
        usable = (scan.range_mm > 1000 * NEAREST_M) & (scan.range_mm < 1000 * np.hypot(ACROSS_M, SCAN_REACH_M))
        if rider is not None and rider.shape == usable.shape:
            usable &= ~rider
        # The pixels of a column share a pose, but for those at the seam that are of the scan's other end.
        pixels_ns = scan.pixel_stamp_ns()
        columns_ns = pixels_ns.max(axis=0).clip(scan.stamp_ns)
        usable &= columns_ns - pixels_ns < COLUMN_NS
        poses = track.pose(columns_ns) @ body_from_lidar
        origin_m = poses[0, :3, 3].copy()
        poses[:, :3, 3] -= origin_m
        moves = poses[:, :3].astype(np.float32)
        xyz_m = (moves[:, :, :3] @ scan.xyz_m.transpose(1, 2, 0) + moves[:, :, 3:]).transpose(1, 0, 2)
        yield distance_m, scan.stamp_ns, origin_m, xyz_m[:, usable.T], classes.T[usable.T]
