"""When a ride was in or near the hidden circles, and which of its points and pixels show their inside."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from deltarig.core.spans import Spans
from deltarig.core.streams import POINTS
from deltarig.offline.contents import Contents
from deltarig.offline.geometry import moved, rays_of
from deltarig.offline.privacy.zones import MARGIN_NS, clearance_m, spans_inside
from deltarig.offline.visits import TOP_SPEED_M_S, Circle

SLACK_M = 1.5  # for a mount's place, and for the way that is ridden during one reading
SLACK_RAD = np.radians(5)  # for the heading and a mount's angles
STEERING_M_S = 1.0  # without an IMU, a slower scooter may face any way
LEAST_RIDE_M = 10.0  # after which an IMU has found north


class Sight:
    """Where a sensor's direction is in doubt, all that it can see at that distance counts as inside."""

    def __init__(self, contents: Contents, circles: Sequence[Circle]) -> None:
        self._contents, self._track = contents, contents.trajectory
        lat_deg, lon_deg, _ = self._track.geodetic(self._track.stamps_ns)
        clear_m = np.array([clearance_m([circle], lat_deg, lon_deg) for circle in circles]) - self._track.accuracy_m
        self._clear_m = np.nan_to_num(clear_m.min(axis=0), nan=-1.0)
        fixes = contents.recording.named_places()
        self._named_ns: list[int] = []  # when a receiver named a place in a circle
        wrong = fixes[fixes["is_wrong"]]  # the track has left them out, but the scooter may have been there after all
        self._wrong_ns, self._wrong_clear_m = (
            wrong["stamp_ns"],
            clearance_m(circles, wrong["lat_deg"], wrong["lon_deg"]),
        )
        self.circles = []  # those that any sensor may have seen
        for circle, own_m in zip(circles, clear_m, strict=True):
            named_m = clearance_m([circle], fixes["lat_deg"], fixes["lon_deg"])
            self._named_ns += fixes["stamp_ns"][named_m <= 0].tolist()
            near_ns = fixes["stamp_ns"][named_m <= np.where(fixes["is_wrong"], POINTS.sees_m, 0)].tolist()
            if spans_inside(self._track, own_m - POINTS.sees_m, contents.recording.span_ns, near_ns):
                self.circles.append(circle)
        origin = self._track.on_earth
        centres = [np.array([[circle.lat_deg, circle.lon_deg, origin.height_m]]) for circle in self.circles]
        self._discs = [
            (origin.to_world(at)[0, :2], each.radius_m) for at, each in zip(centres, self.circles, strict=True)
        ]
        self.within_ns = cache(self._within_ns)

    def _within_ns(self, reach_m: float) -> Spans:
        """Find when the scooter was, or may have been, in a circle or this near to one."""
        named_ns = self._named_ns + self._wrong_ns[self._wrong_clear_m <= reach_m].tolist()
        return spans_inside(self._track, self._clear_m - reach_m, self._contents.recording.span_ns, named_ns)

    def can_aim(self, sensor: str) -> bool:
        """Whether it is known which way each pixel of a camera looks."""
        return self._contents.calibration.is_known(sensor) and self._contents.calibration.lens(sensor) is not None

    def may_reach(self, range_m: float, stamp_ns: int) -> bool:
        """Whether anything at this distance from the scooter may lie in a circle."""
        return range_m + SLACK_M >= self._least_clearance_m(stamp_ns)

    def points_inside(
        self, sensor: str, xyz_m: np.ndarray, stamp_ns: int, size_m: np.ndarray | float = 0
    ) -> np.ndarray:
        """Tell which points [..., 3] of a sensor's frame may lie in a circle, or reach into one by their size."""
        range_m = np.linalg.norm(xyz_m, axis=-1)
        inside = range_m + size_m + SLACK_M >= self._least_clearance_m(stamp_ns)
        world_from_sensor = self._pose(sensor, stamp_ns)
        if world_from_sensor is None or not inside.any():
            return np.asarray(inside)
        at_m = moved(world_from_sensor, xyz_m)[..., :2]
        doubt_m = size_m + self._doubt_m(stamp_ns) + self._doubt_rad(stamp_ns) * range_m
        touching = np.zeros_like(inside)
        for centre_m, radius_m in self._discs:
            touching |= np.linalg.norm(at_m - centre_m, axis=-1) <= radius_m + doubt_m
        return np.asarray(inside & touching)

    def pixels_facing(self, sensor: str, shape: tuple[int, ...], stamp_ns: int, reach_m: float) -> np.ndarray:
        """Tell which pixels of an eye look towards a circle that is within reach, whatever may stand in between."""
        lens, world_from_camera = self._contents.calibration.lens(sensor), self._pose(sensor, stamp_ns)
        if lens is None or world_from_camera is None:
            return np.ones(shape[:2], bool)
        rays = rays_of(lens, shape) @ world_from_camera[:2, :3].T.astype(np.float32)  # as seen from above
        facing, doubt_m = np.zeros(shape[:2], bool), self._doubt_m(stamp_ns)
        for centre_m, radius_m in self._discs:
            way_m = centre_m - world_from_camera[:2, 3]
            away_m = float(np.linalg.norm(way_m))
            if away_m <= radius_m + doubt_m:
                return np.ones(shape[:2], bool)
            if away_m - radius_m - doubt_m <= reach_m:
                half_rad = min(np.arcsin((radius_m + doubt_m) / away_m) + self._doubt_rad(stamp_ns), np.pi)
                facing |= rays @ (way_m / away_m) >= np.cos(half_rad) * np.hypot(rays[..., 0], rays[..., 1])
        return facing

    def _row(self, stamp_ns: int) -> int:
        return min(int(np.searchsorted(self._track.stamps_ns, stamp_ns)), len(self._track.stamps_ns) - 1)

    def _doubt_m(self, stamp_ns: int) -> float:
        return SLACK_M + float(self._track.accuracy_m[self._row(stamp_ns)])

    def _doubt_rad(self, stamp_ns: int) -> float:
        """A lidar's trajectory knows north only as well as the fixes show it, however far it went without them."""
        accuracy_deg = self._track.heading_accuracy_deg
        if accuracy_deg is None:
            return float(SLACK_RAD)
        return float(max(SLACK_RAD, np.radians(accuracy_deg[self._row(stamp_ns)])))

    def _least_clearance_m(self, stamp_ns: int) -> float:
        """Without a position, the scooter is taken to have gone straight at the circle from where it last had one."""
        ends_ns = np.array([stamp_ns]) if self._track.covers(stamp_ns) else self._track.spans_ns.ravel()
        clear_m = self._clear_m[[self._row(each) for each in ends_ns.tolist()]]
        least_m = clear_m - TOP_SPEED_M_S * np.abs(ends_ns - stamp_ns) / 1e9
        by_track_m = float(least_m.max(initial=-1) - self._track.accuracy_m[self._row(stamp_ns)])
        return min(by_track_m, self._clearance_of_wrong_fixes_m(stamp_ns))

    def _clearance_of_wrong_fixes_m(self, stamp_ns: int) -> float:
        near = abs(self._wrong_ns - stamp_ns) <= MARGIN_NS
        return float(self._wrong_clear_m[near].min(initial=np.inf)) - TOP_SPEED_M_S * MARGIN_NS / 1e9

    def _pose(self, sensor: str, stamp_ns: int) -> np.ndarray | None:
        """Return world_from_sensor, or None if the sensor may face any way. So may one whose mount nobody stated."""
        track, calibration = self._track, self._contents.calibration
        if not (track.covers(stamp_ns) and self._contents.stated_calibration.is_known(sensor)):
            return None
        if self._clearance_of_wrong_fixes_m(stamp_ns) <= POINTS.sees_m:
            return None
        is_rolling = np.hypot(*track.velocity_m_s[self._row(stamp_ns), :2]) > STEERING_M_S
        has_compass = track.has_imu and track.distance_m[-1] > LEAST_RIDE_M
        if not (is_rolling or has_compass):
            return None
        return np.asarray(track.pose(stamp_ns) @ calibration.body_from(sensor))
