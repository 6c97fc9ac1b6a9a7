"""Measuring every mount from an ordinary ride."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from deltarig.core.errors import DamageError
from deltarig.core.spans import merged
from deltarig.offline.calibration.estimate import CannotMeasure, Estimate
from deltarig.offline.calibration.gyroscopes import mount_by_gyroscope
from deltarig.offline.calibration.imu import mount_by_scans
from deltarig.offline.calibration.lidar import lidar_mount
from deltarig.offline.calibration.measurements import Measurements, reconcile, refined
from deltarig.offline.calibration.model import Calibration
from deltarig.offline.calibration.moments import Moment, Moments
from deltarig.offline.calibration.samples import ImuSamples, read_grade, read_imu
from deltarig.offline.progress import Progress, quietly
from deltarig.offline.readers.camera import Picture, Pictures
from deltarig.offline.readers.plain import PlainSource
from deltarig.offline.recording import Recording

if TYPE_CHECKING:
    from deltarig.offline.calibration.camera import Overlap, PictureAndScan

MEASURED_KINDS = "lidar", "imu", "camera"  # the lidar first, since the others are measured against it
MOMENTS = 24
CLEARLY = 1.0  # a difference in misfit
MOST_APART_NS = 120_000_000  # a picture, from the middle of its scan
IMU_REACH_NS = 1_500_000_000  # on each side of a moment


class Evidence:
    """What calibration reads of a ride, which is the same amount for a ride of any length.

    `may_use` tells by a stamp whether the street around the scooter may be read then.
    """

    def __init__(
        self, ride: Recording, progress: Progress = quietly, may_use: Callable[[int], bool] = lambda _: True
    ) -> None:
        self._ride, self._progress = ride, progress
        self.lidars = [name for name, stream in ride.streams.items() if stream.role == "lidar"]
        self._moments = {name: Moments(ride, name, may_use) for name in self.lidars}
        self._views: dict[tuple[str, int], PictureAndScan] = {}
        self._pictures = cache(partial(Pictures, PlainSource(ride)))
        self._imu = cache(partial(read_imu, ride))

    def moments(self, lidar: str, count: int = MOMENTS) -> list[Moment]:
        return self._moments[lidar].spread(count, self._progress)

    def pictures(self, camera: str, moments: Iterable[Moment]) -> Iterator[tuple[Moment, Picture]]:
        """Pair moments with the pictures that were taken during their scans."""
        for moment in moments:
            with suppress(DamageError):
                if picture := self._pictures(camera).near((moment.scan.stamp_ns + moment.stamp_ns) // 2, MOST_APART_NS):
                    yield moment, picture.load()

    def overlap(self, camera: str, calibration: Calibration, moments: Sequence[Moment], *mounts: np.ndarray) -> Overlap:
        """Lay a camera's pictures over the scans of these moments, by the lidar's mount and the camera's."""
        lens = calibration.lens(camera)
        if not lens:
            raise CannotMeasure(calibration.sensors[camera].why_no_lens)
        if not find_spec("cv2"):
            raise CannotMeasure("that needs the `desk` extra")
        from deltarig.offline.calibration.camera import Overlap, picture_and_scan

        keys = [(camera, moment.stamp_ns) for moment in moments]
        unread = (moment for moment, key in zip(moments, keys, strict=True) if key not in self._views)
        for moment, picture in self.pictures(camera, unread):
            self._views[camera, moment.stamp_ns] = picture_and_scan(moment, picture)
        views = [self._views[key] for key in keys if key in self._views]
        return Overlap(views, lens, calibration.rider_mask(camera), *mounts)

    def measure(
        self, calibration: Calibration, count: int = MOMENTS, kinds: Sequence[str] = MEASURED_KINDS
    ) -> Measurements:
        """Estimate the mounts of these kinds of sensor at so many moments, starting from this calibration."""
        found, lidar = Measurements(), None
        names = [name for kind in kinds for name, sensor in calibration.sensors.items() if sensor.kind == kind]
        for done, name in enumerate(names):
            self._progress(f"measuring {name}", done / len(names))
            try:
                if name not in self._ride.streams:
                    raise CannotMeasure("the ride has nothing from it")
                if name in self._moments:
                    self._measure_lidar(name, calibration, count, found)
                    lidar = lidar or name
                elif lidar:
                    found.estimates[name] = self._against(lidar, name, calibration, count, found)
                else:
                    raise CannotMeasure("it is measured against a lidar, and the ride tells no lidar's mount")
            except CannotMeasure as cause:
                found.untold[name] = str(cause)
        if lidar:
            reconcile(lidar, calibration, found)
        return found

    def _measure_lidar(self, name: str, calibration: Calibration, count: int, found: Measurements) -> None:
        stated, of_a_unit = calibration.body_from(name), bool(self._ride.settings.get("unit"))
        found.estimates[name] = lidar_mount(self.moments(name, count), stated, of_a_unit)
        # Imported files tell well where sensors are among each other, and seldom where the ground is.
        if len(found.estimates) == 1 and calibration.is_known(name) and not of_a_unit:
            found.raised_m = found.estimates[name].corrections(stated, known=True)[3]

    def _against(self, lidar: str, name: str, calibration: Calibration, count: int, found: Measurements) -> Estimate:
        """Measure a sensor against the mount that a lidar will have, so that the two agree."""
        if not (self._ride.is_aligned(name) and self._ride.is_aligned(lidar)):
            raise CannotMeasure("it is not in step with the lidar")
        so_far, moments, carried = refined(calibration, found), self.moments(lidar, count), None
        stated, final, mount = calibration.body_from(lidar), so_far.body_from(lidar), so_far.body_from(name)
        if calibration.is_known(name) and calibration.is_known(lidar) and not np.array_equal(stated, final):
            carried = final @ np.linalg.inv(stated) @ calibration.body_from(name)
        if calibration.sensors[name].kind == "camera":
            overlap = self.overlap(name, calibration, moments, final, mount)
            if carried is not None and not overlap.lines_up():
                as_carried = self.overlap(name, calibration, moments, final, carried)
                if as_carried.lines_up():
                    found.carried[name], overlap = carried, as_carried
            return overlap.mount()
        estimate = self._imu_mount(name, lidar, moments, final, mount)
        if carried is not None and estimate.misfit(carried) + CLEARLY < estimate.misfit(mount):
            found.carried[name] = carried
        return estimate

    def _imu_mount(
        self, name: str, lidar: str, moments: Sequence[Moment], body_from_lidar: np.ndarray, mount: np.ndarray
    ) -> Estimate:
        own = self._moments[lidar].own_imu
        spans_ns = [(moment.stamp_ns - IMU_REACH_NS, moment.stamp_ns + IMU_REACH_NS) for moment in moments]
        with suppress(CannotMeasure):
            if own in self._ride.streams:
                spans = [(self._imu(own, span), self._imu(name, span)) for span in merged(spans_ns)]
                return mount_by_gyroscope(spans, body_from_lidar, mount)
        couples: list[tuple[Moment, Moment, ImuSamples]] = []
        for moment, span in zip(moments, spans_ns, strict=True):
            if later := self._moments[lidar].after(moment):
                couples.append((moment, later, self._imu(name, span)))
        return mount_by_scans(couples, partial(read_grade, self._ride), body_from_lidar, mount)
