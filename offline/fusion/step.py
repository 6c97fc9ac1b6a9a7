"""The objects step with a camera's help, on a stored ride."""

from __future__ import annotations

import hashlib
import heapq
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import numpy as np

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import DamageError, InputError
from deltarig.core.records import Record
from deltarig.core.source import Sink, Source
from deltarig.offline import given
from deltarig.offline.fusion import weights
from deltarig.offline.fusion.evidence import Camera, chances, evidence
from deltarig.offline.progress import Progress
from deltarig.offline.readers.lidar import Scan
from deltarig.offline.ride import Ride
from deltarig.perception.model import load_model
from deltarig.perception.objects import Follower
from deltarig.perception.objects_detect import LEAST_SCORE, Found, detect, find_seeds
from deltarig.perception.street import segment_picture

PICTURE_REACH_NS = 60_000_000


def _camera(ride: Ride, lidar: str, camera: str) -> Camera:
    calibration, sensor = ride.calibration, ride.calibration.sensors[camera]
    if not (sensor.lens and sensor.eye_px):
        raise InputError(f"{ride.path}: cannot fuse {camera}: {sensor.why_no_lens}")
    for name in (lidar, camera):
        if not calibration.is_known(name):
            raise InputError(f"{ride.path}: cannot fuse {name}: its mount is not known; see `deltarig calibrate`")
        if not ride.streams[name].is_aligned:
            raise InputError(f"{ride.path}: cannot fuse {name}: it is not on the ride's clock")
    from_lidar = np.linalg.inv(calibration.body_from(camera)) @ calibration.body_from(lidar)
    return Camera(from_lidar, sensor.lens, sensor.eye_px, sensor.rider)


def _sure(found: Found) -> Found:
    """Keep the boxes that the objects step would give, best first."""
    kept = np.argsort(-found.score, kind="stable")[: np.count_nonzero(found.score >= LEAST_SCORE)]
    return Found(*(column[kept] for column in found))


class Fusion:
    """The fused step for one ride. A ride that cannot be fused is refused at once, before any work."""

    def __init__(self, ride: Ride, models: Mapping[str, Path]) -> None:
        self._ride, self._pictures, self._weights = ride, ride.pictures(), weights.Weights.load()
        ride.stream_of("lidar")
        lidars = ride.of_kind("lidar")
        self._cameras = {lidar: _camera(ride, lidar, self._pictures.stream) for lidar in lidars}
        self._objects, self._street = (load_model(name, models.get(name)) for name in ("objects", "street"))
        segment_picture(self._street, np.zeros((1, 1, 3), np.uint8))  # refuses an unfit model

    @property
    def sha256(self) -> str:
        """A hash of the models, the weights and the calibration that the results depend on."""
        calibrations = [path.name for path in given.versions(self._ride.path, given.CALIBRATION)]
        parts = [self._objects.sha256, self._street.sha256, calibrations, self._ride.calibration.as_json()]
        return hashlib.sha256(json.dumps(parts).encode() + weights.FILE.read_bytes()).hexdigest()

    def results(self, progress: Progress) -> Iterator[Record]:
        """Yield the records of the objects step."""
        now_ns = self._ride.span_ns[0]
        source = Source("objects", Sink(), lambda: now_ns)
        info = self._objects.card | {"fusion": {"camera": self._pictures.stream, "sha256": self.sha256}}
        outlets = {lidar: source.open("objects", info, sensor=lidar) for lidar in self._cameras}
        followers = {lidar: Follower(self._objects) for lidar in self._cameras}
        scans = [self._ride.scans(lidar) for lidar in self._cameras]
        for done, scan in enumerate(heapq.merge(*scans, key=attrgetter("record.arrival_ns")), 1):
            record, lidar, now_ns = scan.record, scan.record.channel.sensor, scan.record.arrival_ns
            try:
                seeds = find_seeds(scan.xyz_m.reshape(-1, 3))
            except DamageError:
                outlets[lidar].lose(1, scan.stamp_ns, scan.stamp_ns, "perception")
                continue
            found = detect(self._objects, seeds, weights.CANDIDATE_SCORE)
            with suppress(DamageError):  # without its picture, a scan keeps the lidar's word
                found = self._refined(scan, found)
            message = followers[lidar].track(scan.stamp_ns / SECOND_NS, seeds, _sure(found))
            stamps = record.stamps.of_result(now_ns)
            outlets[lidar].send(message, stamps, inputs=[record.identity], model=self._objects.sha256)
            progress("objects", done / sum(map(len, scans)))
            yield from source.sink.take()
        source.close()
        yield from source.sink.take()

    def _refined(self, scan: Scan, found: Found) -> Found:
        """Score the boxes again by the picture that was taken as the sweep crossed the camera's view."""
        camera, returned = self._cameras[scan.record.channel.sensor], scan.range_mm > 0
        xyz_m = scan.xyz_m[returned]
        shown = camera.look(xyz_m)[1] > 0
        if not (len(found.box) and shown.any()):
            return found
        picture = self._pictures.near(int(np.median(scan.pixel_stamp_ns()[returned][shown])), PICTURE_REACH_NS)
        if not picture or picture.left.shape[1::-1] != camera.eye_px:
            return found
        seen = evidence(camera, picture.left, chances(self._street, picture.left), xyz_m[shown], found)
        return weights.refine(found, seen, self._weights)
