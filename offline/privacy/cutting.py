"""Cut what shows the inside of a hidden circle out of a record. A kind that is not in `CUTS` stays out whole."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from deltarig.core.errors import DamageError
from deltarig.core.records import Record
from deltarig.core.streams import PICTURE
from deltarig.offline.contents import Contents
from deltarig.offline.privacy.sight import Sight
from deltarig.offline.readers.lidar import RESULT_REACH_NS, Scan, Scans

PERSON_M = 1.0


class Cutter:
    def __init__(self, contents: Contents, sight: Sight) -> None:
        self._contents, self._sight = contents, sight
        self._scans = cache(partial(Scans, contents))

    def cut(self, record: Record) -> Record | None:
        """Return the record without what it shows of the circles; None if that cannot be taken out."""
        cut = CUTS.get(record.channel.kind)
        if cut is None:
            return None
        try:
            return cut(self, record)
        except DamageError:
            return None

    def returns_inside(self, scan: Scan) -> np.ndarray:
        """Tell which pixels of a scan are returns from inside a circle."""
        sensor, returned = scan.record.channel.sensor, scan.range_mm > 0
        inside = np.zeros_like(returned)
        if self._sight.may_reach(scan.range_mm.max() / 1000, scan.stamp_ns):
            inside[returned] = self._sight.points_inside(sensor, scan.corrected()[:, :3], scan.stamp_ns)
        return inside

    def pixels_facing(self, record: Record, shape: tuple[int, ...]) -> np.ndarray:
        """Tell which pixels of an eye look towards a circle."""
        return self._sight.pixels_facing(record.channel.sensor, shape, record.stamp_ns, PICTURE.sees_m)

    def _packets(self, record: Record) -> Record | None:
        """Packets also hold second returns, which no reader of scans gives."""
        first, second = (Scan(self._scans(record.channel.stream), 0, record) for _ in range(2))
        second._decoded = first._images.second_returns()
        if self.returns_inside(first).any() or (second._decoded and self.returns_inside(second).any()):
            return None
        return record

    def _frame(self, record: Record) -> Record | None:
        info = json.loads(record.channel.info)
        eye_px = self._contents.calibration.sensors[record.channel.sensor].eye_px or (info["width"], info["height"])
        return None if self.pixels_facing(record, eye_px[::-1]).any() else record

    def _depth(self, record: Record) -> Record:
        from deltarig.drivers.zed.depth import depth_png, read_depth

        depth_mm, message = read_depth(record), record.message
        message.data = depth_png(np.where(self.pixels_facing(record, depth_mm.shape), 0, depth_mm))
        return _with(record, message)

    def _picture_mask(self, record: Record) -> Record:
        return _masked(record, lambda shape: self.pixels_facing(record, shape))

    def _scan_mask(self, record: Record) -> Record:
        made_of = record.trailer.inputs[0]
        scan = None
        if made_of.stream in self._contents.streams:
            scan = self._scans(made_of.stream).near(record.stamp_ns, RESULT_REACH_NS)
        if scan is None or scan.record.identity != made_of:
            return _masked(record, lambda shape: np.ones(shape, bool))
        return _masked(record, lambda _: self.returns_inside(scan))

    def _radar(self, record: Record) -> Record:
        from deltarig.drivers.radar.points import unpack

        message = record.message
        points = unpack(message)
        z_m = points["z"] if "z" in (points.dtype.names or ()) else np.zeros(len(points))
        xyz_m = np.column_stack([points["x"], points["y"], z_m]).astype(float)
        message.data = points[~self._sight.points_inside(record.channel.sensor, xyz_m, record.stamp_ns)].tobytes()
        return _with(record, message)

    def _objects(self, record: Record) -> Record:
        message = record.message
        places = [(box.x_m, box.y_m, box.z_m, np.hypot(box.length_m, box.width_m) / 2) for box in message.objects]
        self._drop_inside(record, message.objects, places)
        return _with(record, message)

    def _activity(self, record: Record) -> Record:
        message = record.message
        self._drop_inside(record, message.people, [(each.x_m, each.y_m, 0, PERSON_M) for each in message.people])
        return _with(record, message)

    def _drop_inside(self, record: Record, things: Any, places: list[Any]) -> None:
        """Each place is x, y, z and a radius."""
        rows = np.array(places, float).reshape(-1, 4)
        inside = self._sight.points_inside(record.channel.sensor, rows[:, :3], record.stamp_ns, rows[:, 3])
        for index in reversed(np.flatnonzero(inside).tolist()):
            del things[index]


CUTS: dict[str, Callable[[Cutter, Record], Record | None]] = {
    "lidar": Cutter._packets,
    "points": Cutter._packets,
    "camera": Cutter._frame,
    "depth": Cutter._depth,
    "street": Cutter._picture_mask,
    "sidewalk": Cutter._scan_mask,
    "radar": Cutter._radar,
    "objects": Cutter._objects,
    "activity": Cutter._activity,
}


def _masked(record: Record, hidden: Callable[[tuple[int, ...]], np.ndarray]) -> Record:
    """Turn the hidden pixels of a mask into background."""
    from deltarig.perception.masks import mask_png, read_mask

    classes, message = read_mask(record), record.message
    message.data = mask_png(np.where(hidden(classes.shape), 0, classes).astype(np.uint8))
    return _with(record, message)


def _with(record: Record, message: Any) -> Record:
    """The message still has the record's trailer, among its unknown fields."""
    return replace(record, payload=message.SerializeToString())
