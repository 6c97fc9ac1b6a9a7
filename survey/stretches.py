"""Cut a route into stretches, and lay together the classified points that the lidar saw of each."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from deltarig.kernels.rigid import moved_by_stamp
from deltarig.offline.geometry import facing, heading_rad, transform, turn
from deltarig.offline.progress import Progress
from deltarig.offline.readers.lidar import Scan
from deltarig.offline.ride import Ride
from deltarig.offline.trajectory.deskew import moments_of
from deltarig.offline.trajectory.track import Trajectory
from deltarig.perception.model import load_model
from deltarig.perception.sidewalk import segment
from deltarig.survey.people import with_walkers
from deltarig.survey.plumb import Tilt, tilt_of, wall_normals

STRETCH_M = 5.0
MARGIN_M = 1.5  # seen beyond each end, so that a thing on the border is whole
SCAN_EVERY_M, SCAN_REACH_M = 0.6, 11.0  # along the route
ACROSS_M, NEAREST_M, TOP_M = 14.0, 0.8, 4.5  # what is nearer to the lidar is the rider
SCAN_REACH_NS = 100_000_000
WALLS_EVERY_M, WALLS_REACH_M = 3.0, 100.0  # along the route; an IMU's bias drifts, so only the nearer walls count


class Stretch(NamedTuple):
    """Its frame has x along the route, y to the left and z up, from the ground at its middle."""

    distance_m: float
    stamps_ns: np.ndarray  # when the scooter passed its start, middle and end
    world_from_stretch: np.ndarray
    tilt: Tilt = Tilt()  # that was taken out of its points


class Cloud(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    label: np.ndarray
    time_s: np.ndarray  # of each point's scan, from when the scooter passed the middle
    reflectivity: np.ndarray  # on any scale

    def where(self, chosen: np.ndarray) -> Cloud:
        index = np.flatnonzero(chosen)
        return Cloud(*(column.take(index) for column in self))

    def of_stretch(self) -> Cloud:
        return self.where((np.abs(self.x) < STRETCH_M / 2 + MARGIN_M) & (np.abs(self.y) < ACROSS_M) & (self.z < TOP_M))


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
        bend_rad = math.remainder(heading_rad(far_m) - heading_rad(near_m), math.tau)
        along_m = far_m if covered.all() and abs(bend_rad) < 0.15 else near_m
        frame = transform(facing(along_m), places_m[1])
        stretches.append(Stretch(float(middle_m), stamps_ns[:3], frame))
    return stretches


def clouds(ride: Ride, progress: Progress) -> Iterator[tuple[Stretch, Cloud]]:
    """In the order of the route. Only the stretches within the lidar's reach are in memory."""
    track, placer = ride.trajectory, _Placer(ride)
    tilt_at, model = _tilts(placer, progress), cache(lambda: load_model("sidewalk", None, lambda *_: None))
    waiting = deque(cut(track))
    parts: dict[float, list[Cloud]] = defaultdict(list)

    def done(before_m: float) -> Iterator[tuple[Stretch, Cloud]]:
        while waiting and waiting[0].distance_m < before_m:
            stretch = waiting.popleft()
            if seen := parts.pop(stretch.distance_m, None):
                whole = Cloud(*map(np.concatenate, zip(*seen, strict=True)))
                yield stretch._replace(tilt=tilt_at(stretch.distance_m)), whole

    for distance_m, scan in placer.scans(SCAN_EVERY_M):
        progress("surveying", distance_m / float(track.distance_m[-1]))
        yield from done(distance_m - SCAN_REACH_M)
        classes = scan.mask if scan.mask is not None else segment(model(), scan.xyz_m, scan.reflectivity)
        origin_m, xyz_m, usable = placer.place(scan, tilt_at(distance_m))
        label, reflectivity = with_walkers(classes, scan).T[usable], scan.reflectivity.T[usable]
        for stretch in waiting:
            if stretch.distance_m > distance_m + SCAN_REACH_M:
                break
            axes, middle_m = stretch.world_from_stretch[:3, :3], stretch.world_from_stretch[:3, 3]
            x, y, z = axes.T.astype(np.float32) @ xyz_m + (axes.T @ (origin_m - middle_m)).astype(np.float32)[:, None]
            time_s = np.full(len(x), (scan.stamp_ns - int(stretch.stamps_ns[1])) / 1e9, np.float32)
            parts[stretch.distance_m].append(Cloud(x, y, z, label, time_s, reflectivity).of_stretch())
    yield from done(np.inf)


class _Placer:
    def __init__(self, ride: Ride) -> None:
        self.track, self._scans, lidar = ride.trajectory, ride.scans(), ride.stream_of("lidar").sensor
        self._body_from_lidar, self._rider = ride.calibration.body_from(lidar), ride.calibration.rider_mask(lidar)

    def scans(self, every_m: float) -> Iterator[tuple[float, Scan]]:
        marks_m, last_ns = np.arange(0, self.track.distance_m[-1], every_m), None
        for distance_m, stamp_ns in zip(marks_m.tolist(), stamps_at(self.track, marks_m).tolist(), strict=True):
            scan = self._scans.near(stamp_ns, SCAN_REACH_NS)
            if scan and scan.stamp_ns != last_ns and self.track.covers(scan.stamp_ns):
                last_ns = scan.stamp_ns
                yield distance_m, scan

    def place(self, scan: Scan, tilt: Tilt) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where the lidar was, its 3 x N points from there in the world's axes, and which pixels (W x H) they are."""
        usable = (scan.range_mm > 1000 * NEAREST_M) & (scan.range_mm < 1000 * np.hypot(ACROSS_M, SCAN_REACH_M))
        if self._rider is not None and self._rider.shape == usable.shape:
            usable &= ~self._rider
        own_ns, stamps_ns = moments_of(scan.pixel_stamp_ns().T[usable.T])
        body_from_lidar = self._body_from_lidar
        mount = transform(turn([tilt.roll_rad, tilt.pitch_rad, 0]) @ body_from_lidar[:3, :3], body_from_lidar[:3, 3])
        origin_m = (self.track.pose(scan.stamp_ns) @ mount)[:3, 3]
        poses = self.track.pose(stamps_ns) @ mount
        poses[:, :3, 3] -= origin_m
        return origin_m, moved_by_stamp(scan.xyz_m.transpose(1, 0, 2)[usable.T], own_ns, stamps_ns, poses).T, usable.T


def _tilts(placer: _Placer, progress: Progress) -> Callable[[float], Tilt]:
    """By distance along the route."""
    places_m, normals = [], []
    for distance_m, scan in placer.scans(WALLS_EVERY_M):
        progress("levelling", distance_m / float(placer.track.distance_m[-1]))
        places_m.append(distance_m)
        normals.append(wall_normals(placer.place(scan, Tilt())[1]) @ facing(placer.track.pose(scan.stamp_ns)[:3, 0]))

    @cache
    def around(middle_m: float) -> Tilt:
        near = slice(*np.searchsorted(places_m, [middle_m - WALLS_REACH_M, middle_m + WALLS_REACH_M]))
        return tilt_of(np.concatenate([np.zeros((0, 3)), *normals[near]]))

    return lambda distance_m: around(round(distance_m, -1))
