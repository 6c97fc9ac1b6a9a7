"""The scans that a map is made of, each laid into the world along the trajectory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from deltarig.offline.geometry import moved
from deltarig.offline.prefetch import prefetch
from deltarig.offline.progress import Progress
from deltarig.offline.readers.lidar import Scan
from deltarig.offline.ride import Ride
from deltarig.offline.trajectory import Trajectory
from deltarig.offline.trajectory.deskew import deskew

NEAREST_M = 1.0  # nearer returns are the rider and the scooter
STEP_M = 0.4  # between the scans that are used


class Cloud(NamedTuple):
    scan: Scan
    lidar_m: np.ndarray  # where the lidar was
    world_m: np.ndarray  # N x 3: the street's returns
    chosen: np.ndarray  # H x W: their pixels


def clouds(ride: Ride, track: Trajectory, furthest_m: float, progress: Progress) -> Iterator[Cloud]:
    """Yield the scans of the ride's first lidar that show something new."""
    return prefetch(partial(_cloud, ride, track, furthest_m), _spaced_scans(ride, track, progress))


def _spaced_scans(ride: Ride, track: Trajectory, progress: Progress) -> Iterator[Scan]:
    last_m, (first_ns, last_ns) = np.full(3, np.inf), ride.span_ns
    for scan in ride.scans():
        progress("mapping", (scan.stamp_ns - first_ns) / max(1, last_ns - first_ns))
        at_m = track.pose(scan.stamp_ns)[:3, 3]
        if track.covers(scan.stamp_ns) and np.linalg.norm(at_m - last_m) >= STEP_M:
            last_m = at_m
            yield scan


def _cloud(ride: Ride, track: Trajectory, furthest_m: float, scan: Scan) -> Cloud:
    sensor = scan.record.channel.sensor
    chosen = (scan.range_mm > NEAREST_M * 1000) & (scan.range_mm < furthest_m * 1000)
    rider, mount = ride.calibration.rider_mask(sensor), ride.calibration.body_from(sensor)
    if rider is not None and rider.shape == chosen.shape:
        chosen &= ~rider
    kept = chosen[scan.range_mm > 0]
    xyz_m = deskew(
        scan.points().compress(kept, axis=0)[:, :3], scan.point_stamps_ns()[kept], scan.stamp_ns, track, mount
    )
    world_from_lidar = track.pose(scan.stamp_ns) @ mount
    return Cloud(scan, world_from_lidar[:3, 3], moved(world_from_lidar, xyz_m), chosen)
