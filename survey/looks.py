"""A ride's scans, each placed in the world and classified."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from deltarig.core.errors import InputError
from deltarig.kernels.rigid import moved_by_stamp
from deltarig.offline.readers.lidar import HALF_SCAN_NS, Scan
from deltarig.offline.ride import Ride
from deltarig.offline.trajectory.deskew import moments_of
from deltarig.offline.trajectory.track import Trajectory
from deltarig.perception.model import Model, load_model
from deltarig.perception.sidewalk import segment
from deltarig.survey.people import with_walkers
from deltarig.survey.stations import STATION_M

EVERY_M, SCAN_REACH_NS = 0.4, 100_000_000
NEAREST_M = 0.8  # what is nearer to the lidar is the rider


class Look(NamedTuple):
    """One scan, with the motion taken out."""

    stamp_ns: int
    distance_m: float  # along the route
    origin_m: np.ndarray  # where the lidar was, halfway through the scan
    offsets_m: np.ndarray  # N x 3 float32: the returns, from there and in the world's axes
    reflectivity: np.ndarray  # N uint8
    label: np.ndarray  # N uint8: the sidewalk model's classes, or `people.WALKER`

    def classified(self) -> Look:
        """Return the same with the model's classes afresh, for points that were changed."""
        return self._replace(label=segment(_model(), self.offsets_m, self.reflectivity))


def stamps_at(track: Trajectory, distance_m: np.ndarray) -> np.ndarray:
    rows = np.searchsorted(track.distance_m, np.asarray(distance_m, track.distance_m.dtype))
    return track.stamps_ns[rows.clip(0, len(track.stamps_ns) - 1)]


def station_distances_m(track: Trajectory) -> np.ndarray:
    """Tell how far along the route each station is. There is none where the route is not known."""
    distance_m = np.arange(STATION_M / 2, track.distance_m[-1], STATION_M)
    return distance_m[track.covers(stamps_at(track, distance_m))]


def require_placed(ride: Ride, stream: str) -> None:
    """Refuse a ride whose route does not tell where the readings of a stream were taken."""
    track = ride.trajectory
    if track.origin and not ride.is_aligned(stream):
        raise InputError(f"{ride.path}: its {stream} readings had no date, so they are not in step with its route")
    if not track.has_imu and not track.source.startswith(f"{stream} "):
        cause = f"a survey needs an IMU or scans that match to take out the lean, and the route is {track.source}"
        raise InputError(f"{ride.path}: {cause}")


def looks(ride: Ride, every_m: float = EVERY_M, model: Model | None = None) -> Iterator[Look]:
    """Yield a look every so far along the route, in order. A ride that is quicker gives every scan.

    The classes are those of `model`, or else the ride's own, or else ours.
    """
    track, scans, lidar = ride.trajectory, ride.scans(), ride.stream_of("lidar").sensor
    body_from_lidar, rider = ride.calibration.body_from(lidar), ride.calibration.rider_mask(lidar)
    marks_m, last_ns = np.arange(0, track.distance_m[-1], every_m), None
    for distance_m, stamp_ns in zip(marks_m.tolist(), stamps_at(track, marks_m).tolist(), strict=True):
        scan = scans.near(stamp_ns, SCAN_REACH_NS)
        if scan and scan.stamp_ns != last_ns and track.covers(scan.stamp_ns):
            last_ns = scan.stamp_ns
            yield _placed(scan, distance_m, track, body_from_lidar, rider, model)


def _placed(
    scan: Scan,
    distance_m: float,
    track: Trajectory,
    body_from_lidar: np.ndarray,
    rider: np.ndarray | None,
    model: Model | None,
) -> Look:
    usable = scan.range_mm > 1000 * NEAREST_M
    if rider is not None and rider.shape == usable.shape:
        usable &= ~rider
    classes = None if model else scan.mask
    if classes is None:
        classes = segment(model or _model(), scan.xyz_m, scan.reflectivity)
    own_ns, stamps_ns = moments_of(scan.pixel_stamp_ns().T[usable.T])
    origin_m = (track.pose(scan.stamp_ns + HALF_SCAN_NS) @ body_from_lidar)[:3, 3]
    poses = track.pose(stamps_ns) @ body_from_lidar
    poses[:, :3, 3] -= origin_m
    offsets_m = moved_by_stamp(scan.xyz_m.transpose(1, 0, 2)[usable.T], own_ns, stamps_ns, poses)
    label = with_walkers(classes, scan).T[usable.T]
    return Look(scan.stamp_ns, distance_m, origin_m, offsets_m, scan.reflectivity.T[usable.T], label)


@cache
def _model() -> Model:
    return load_model("sidewalk", None, lambda *_: None)
