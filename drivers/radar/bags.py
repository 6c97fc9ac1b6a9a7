"""Scans from a PointCloud2 topic of a ROS bag."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.records import Stamps
from deltarig.core.source import Source
from deltarig.drivers.radar.bins import fields_text
from deltarig.drivers.radar.points import LARGEST_BYTES, layout_of, pack
from deltarig.drivers.rosbag.bag import CLOUD, Bag, Topic
from deltarig.drivers.rosbag.clouds import columns_of, joined
from deltarig.drivers.rosbag.times import Series


def points_of(cloud: Any) -> np.ndarray | None:
    """Return a cloud's points in a `layout_of`, or None if it is empty and names no fields. May raise ValueError."""
    if not cloud.fields and not cloud.width * cloud.height:
        return None
    if len(cloud.data) > LARGEST_BYTES:
        raise ValueError(f"a scan has at most {LARGEST_BYTES // 10**6} MB")
    columns = []
    for name, values in columns_of(cloud):
        if values.dtype.name in ("int64", "uint64"):  # Foxglove has no such types
            high = (values >> 32).astype(values.dtype.name.replace("64", "32"))
            columns += [(f"{name}_low", values.astype(np.uint32)), (f"{name}_high", high)]
        else:
            columns.append((name, values))
    return joined(columns, layout_of((name, values.dtype.name) for name, values in columns))


def choose_topic(bag: Bag, wanted: str) -> Topic:
    if not (topics := bag.of_type(CLOUD)):
        raise InputError(f"{bag.path}: has no topic of the type {CLOUD}")
    fitting = [topic for topic in topics if not wanted or topic.name[1:] == wanted.strip().lstrip("/")]
    if len(fitting) != 1:
        cause = f"has no point clouds in {wanted!r}" if wanted else "has several topics of point clouds"
        raise InputError(f"{bag.path}: {cause}; choose with --radar-topic from {', '.join(t.name for t in topics)}")
    return fitting[0]


def play_radar(bag: Bag, series: Series, sensor: str, source: Source, start_ns: int) -> Iterator[int]:
    """Send a topic's scans, which must all have the same fields."""
    outlet, name = source.open("radar", {"file": bag.path.name}, sensor=sensor), f"{bag.path}: {series.topic.name}"
    layout, empty_ns = None, []  # empty scans wait for the first that tells the fields
    for stamp_ns, points in series.read(points_of, source, start_ns):
        if points is None or not len(points):
            empty_ns.append(stamp_ns)
            scans = []
        elif layout is None or points.dtype == layout:
            layout, scans = points.dtype, [(stamp_ns, points)]
        else:
            before, after = (fields_text(each).strip() for each in (layout, points.dtype))
            raise InputError(f"{name} changes its fields, from {before} to {after}")
        if layout is not None:
            for scan_ns, scan in [(each_ns, np.empty(0, layout)) for each_ns in empty_ns] + scans:
                outlet.send(pack(scan, scan_ns), Stamps.unfitted([scan_ns]))
                yield scan_ns
            empty_ns.clear()
    if layout is None:
        raise InputError(f"{name} has no points")
