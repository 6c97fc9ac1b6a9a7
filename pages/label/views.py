"""A ride as frames to label: a picture and a scan at each moment, and where their pixels are in the world."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.settings import Lens
from deltarig.offline.geometry import depth_to_points, moved
from deltarig.offline.labels.folder import MOMENT_NS, LabelledFrame, Sensor
from deltarig.offline.readers.lidar import HALF_SCAN_NS
from deltarig.offline.ride import Ride
from deltarig.offline.trajectory import Trajectory


@dataclass(frozen=True, eq=False)
class LabelView:
    """One picture or scan of a ride, as the page shows it, and the frame under which its labels are kept."""

    ride: Ride
    frame: LabelledFrame
    moment: int
    reading: Any  # a Picture or a Scan

    @property
    def stream(self) -> str:
        return str(self.reading.record.channel.stream)

    @cached_property
    def image(self) -> np.ndarray:
        """What is clicked on: the left eye, or reflectivity by rank, which is zero only for no return."""
        if self.frame.sensor == "camera":
            return np.asarray(self.reading.left)
        reflectivity = self.reading.reflectivity
        returns = self.reading.range_mm > 0
        rank = np.cumsum(np.bincount(reflectivity[returns], minlength=256)) / max(1, returns.sum())
        return ((40 + 215 * rank)[reflectivity] * returns).astype(np.uint8)

    @property
    def data(self) -> np.ndarray:
        return self.image if self.frame.sensor == "camera" else np.asarray(self.reading.points())

    @cached_property
    def seen(self) -> np.ndarray:
        """The pixels whose labels are stored: all of a picture's, and those of a scan that have a return."""
        return self.image > 0 if self.frame.sensor == "lidar" else np.ones(self.image.shape[:2], bool)

    @cached_property
    def usable(self) -> np.ndarray:
        """The pixels that labels may be carried from and to: not the rider's, and not those without a return."""
        rider = self.ride.calibration.rider_mask(self.stream)
        return self.seen if rider is None or rider.shape != self.seen.shape else self.seen & ~rider

    @property
    def lens(self) -> Lens:
        calibration = self.ride.calibration
        if lens := calibration.lens(self.stream):
            return lens
        raise InputError(f"{self.stream}: {calibration.sensors[self.reading.record.channel.sensor].why_no_lens}")

    def points_m(self, track: Trajectory | None, reach_m: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """Return which pixels have a place, and those places: in the world, or with no track in the body's frame."""
        if self.frame.sensor == "camera":
            xyz_m = depth_to_points(self.reading.depth_mm(), self.lens)
        else:
            xyz_m = self.reading.xyz_m.copy()
            if track:
                xyz_m[self.image > 0] = self.reading.corrected()[:, :3]
        placed = self.usable & (np.linalg.norm(xyz_m, axis=-1) < reach_m)
        return placed, moved(self.pose(track), xyz_m[placed])

    def pose(self, track: Trajectory | None) -> np.ndarray:
        """Return `world_from_sensor`, or with no track `body_from_sensor`."""
        if not self.ride.calibration.is_known(self.stream):
            raise InputError(f"the mount of {self.stream} is not known; see `deltarig calibrate`")
        body_from_sensor = self.ride.calibration.body_from(self.stream)
        return track.pose(self.reading.stamp_ns) @ body_from_sensor if track else body_from_sensor


class RideViews:
    """Finds the view of each sensor at each moment of a ride."""

    def __init__(self, ride: Ride, folder: Path) -> None:
        self.ride, self.folder = ride, folder
        kinds = {stream.role for stream in ride.streams.values()}
        readers: dict[Sensor, Any] = {"camera": ride.pictures, "lidar": ride.scans}
        self.readings = {sensor: reader() for sensor, reader in readers.items() if sensor in kinds}
        if not self.readings:
            raise InputError(f"{ride.path}: it has no camera and no lidar, so there is nothing to label")
        first_ns, last_ns = ride.span_ns
        self.moments = range(round(first_ns / MOMENT_NS), last_ns // MOMENT_NS + 1)
        self.near = lru_cache(32)(self._near)

    def frame(self, sensor: Sensor, moment: int) -> LabelledFrame:
        if sensor not in self.readings or moment not in self.moments:
            raise InputError(f"the ride has no {sensor} frame at moment {moment}")
        return LabelledFrame(self.folder, sensor, f"{self.ride.id}-{self.readings[sensor].stream}-{moment:08d}")

    def at(self, sensor: Sensor, moment: int) -> LabelView:
        self.frame(sensor, moment)  # refuses a sensor or a moment that the ride lacks
        if not (view := self.near(sensor, moment)):
            raise InputError(f"the {sensor} recorded nothing at {self.ride.seconds(moment * MOMENT_NS):.1f} s")
        return view

    def all_at(self, moment: int) -> list[LabelView]:
        """List the views of the sensors that recorded something at this moment."""
        return [view for sensor in self.readings if (view := self.near(sensor, moment))]

    def _near(self, sensor: Sensor, moment: int) -> LabelView | None:
        if sensor not in self.readings or moment not in self.moments:
            return None
        frame = self.frame(sensor, moment)
        usual_ns = moment * MOMENT_NS
        if sensor == "lidar":
            usual_ns -= HALF_SCAN_NS  # a scan is stamped at its start
        reading = self.readings[sensor].near(frame.about.get("stamp_ns", usual_ns), MOMENT_NS // 2 - 1)
        return LabelView(self.ride, frame, moment, reading) if reading else None

    def track_at(self, *views: LabelView) -> Trajectory | None:
        """Return the trajectory, if it can be believed at all these views."""
        if all(self.ride.is_aligned(view.stream) for view in views):
            track = self._track
        elif all(view.frame.sensor == "lidar" for view in views):
            track = self._lidar_track
        else:
            return None
        return track if track and track.covers([view.reading.stamp_ns for view in views]).all() else None

    @cached_property
    def _lidar_track(self) -> Trajectory | None:
        """Scans with no date are not in step with the receiver, so they go by their own odometry."""
        try:
            return self.ride.lidar_trajectory
        except InputError:
            return None

    @cached_property
    def _track(self) -> Trajectory | None:
        try:
            return self.ride.trajectory
        except InputError:  # no receiver, or no fix
            return None
