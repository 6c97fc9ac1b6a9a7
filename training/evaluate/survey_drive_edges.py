"""The reference edges of the real drives. They are model-labelled, from the laid-over scans and the photos.

Each vertex is stored in the lidar's frame of a nearby scan, so a better trajectory needs no new labels.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from deltarig.offline import Ride
from deltarig.offline.geometry import moved, unit
from deltarig.offline.readers.lidar import HALF_SCAN_NS
from deltarig.survey.stations import LEFT, STATION_M

LABELS = Path(__file__).with_suffix(".json")
ROUTE_STEP_M = 0.02
HEADING_M = 2.0  # of the road's edge, over which its direction is taken


class Strip(NamedTuple):
    """A labelled run of one side of the street, with a row every `STATION_M` along the road's edge."""

    side: str
    distance_m: np.ndarray  # along the route; it never falls
    road_edge_m: np.ndarray  # N x 3, in the ride's world
    back_edge_m: np.ndarray | None  # N x 3, straight across from the road's edge. None where there is no sidewalk

    def holds(self, distance_m: np.ndarray | float) -> np.ndarray:
        """Tell which distances along the route lie beside this strip."""
        return np.asarray((distance_m >= self.distance_m[0]) & (distance_m <= self.distance_m[-1]))

    def width_m(self, distance_m: np.ndarray) -> np.ndarray:
        """Return the sidewalk's width at these distances along the route. NaN where the strip tells of none."""
        if self.back_edge_m is None:
            return np.full(len(distance_m), np.nan)
        widths_m = np.linalg.norm((self.back_edge_m - self.road_edge_m)[:, :2], axis=1)
        return np.interp(distance_m, self.distance_m, widths_m, np.nan, np.nan)


def reference(name: str, ride: Ride) -> list[Strip]:
    """Place the labels of a drive in the world of a ride that was imported from it."""
    poses, track, strips = lidar_poses(ride), ride.trajectory, []
    scanned = track.stamps_ns <= ride.scans()[-1].stamp_ns + 2 * HALF_SCAN_NS  # the trajectory runs on a little
    route_m = np.column_stack([track.position_m[scanned, :2], track.distance_m[scanned]])
    for label in json.loads(LABELS.read_text("utf-8"))["drives"][name]:
        back_edge_m = _in_world(label["back_edge"], poses) if label["sidewalk"] else None
        strips.append(strip(label["side"], _in_world(label["road_edge"], poses), back_edge_m, route_m))
    return strips


def lidar_poses(ride: Ride) -> np.ndarray:
    """Return world_from_lidar halfway through each scan."""
    stamps_ns = np.array([scan.stamp_ns for scan in ride.scans()])
    return np.asarray(ride.pose(stamps_ns + HALF_SCAN_NS) @ ride.calibration.body_from("lidar"))


def _in_world(vertices: list[list[float]], poses: np.ndarray) -> np.ndarray:
    return np.array([moved(poses[int(scan)], np.array(xyz_m)) for scan, *xyz_m in vertices])


def strip(side: str, road_line_m: np.ndarray, back_line_m: np.ndarray | None, route_m: np.ndarray) -> Strip:
    """Sample two polylines that run with the route. What has no back edge across from it, or no route, is left out.

    `route_m` is N x 3: east, north and the distance along the route.
    """
    road_m = _resampled(road_line_m, STATION_M)
    back_m = None
    middle_m = road_m
    if back_line_m is not None:
        along = unit(uniform_filter1d(np.gradient(road_m[:, :2], axis=0), round(HEADING_M / STATION_M) + 1, axis=0))
        outwards = along[:, ::-1] * ((-1, 1) if side == LEFT else (1, -1))
        back_m = np.array([_met(start_m, way, back_line_m) for start_m, way in zip(road_m, outwards, strict=True)])
        is_met = np.isfinite(back_m[:, 0])
        road_m, back_m = road_m[is_met], back_m[is_met]
        middle_m = (road_m + back_m) / 2
    route_m = _resampled(route_m, ROUTE_STEP_M)
    nearest = KDTree(route_m[:, :2]).query(middle_m[:, :2])[1]
    beside = (nearest > 0) & (nearest < len(route_m) - 1)
    rising_m = np.maximum.accumulate(route_m[nearest[beside], 2])
    return Strip(side, rising_m, road_m[beside], None if back_m is None else back_m[beside])


def _resampled(line_m: np.ndarray, step_m: float) -> np.ndarray:
    along_m = np.r_[0, np.linalg.norm(np.diff(line_m[:, :2], axis=0), axis=1).cumsum()]
    wanted_m = np.arange(0, along_m[-1], step_m)
    return np.column_stack([np.interp(wanted_m, along_m, axis) for axis in line_m.T])


def _met(start_m: np.ndarray, way: np.ndarray, line_m: np.ndarray) -> np.ndarray:
    """Return where a level ray first meets a polyline, seen from above, or NaN."""
    aside_m = (line_m[:, :2] - start_m[:2]) @ (-way[1], way[0])
    before = np.flatnonzero((aside_m[:-1] > 0) != (aside_m[1:] > 0))
    share = aside_m[before] / (aside_m[before] - aside_m[before + 1])
    met_m = line_m[before] + share[:, None] * (line_m[before + 1] - line_m[before])
    ahead_m = (met_m[:, :2] - start_m[:2]) @ way
    if not (ahead_m > 0).any():
        return np.full(3, np.nan)
    return met_m[np.argmin(np.where(ahead_m > 0, ahead_m, np.inf))]
