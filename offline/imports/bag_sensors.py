"""Send the messages of one topic as a sensor's stream. Each function is a `Playback.play` once its topic is given."""

import heapq
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage

from deltarig.core.clock import SECOND_NS
from deltarig.core.messages_pb2 import Fix, ImuSamples
from deltarig.core.records import Stamps
from deltarig.core.source import Sink, Source
from deltarig.drivers.gnss import fixes
from deltarig.drivers.imu.files import SAMPLES_PER_MESSAGE
from deltarig.drivers.imu.units import acceleration_unit
from deltarig.drivers.ouster.files import play_packets
from deltarig.drivers.ouster.packets import Sensor
from deltarig.drivers.ouster.scans import ImuBatches, Scans
from deltarig.drivers.points import timing
from deltarig.drivers.points.log import PointLog
from deltarig.drivers.rosbag import images
from deltarig.drivers.rosbag.clouds import columns_of, joined
from deltarig.drivers.rosbag.times import Series
from deltarig.drivers.video.stills import StillLog
from deltarig.drivers.zed.depth import depth_png

UNIT_SAMPLES = 500
SPLIT_TIMES = [("time_sec", "time_nsec"), ("sec", "nsec"), ("timestamp_s", "timestamp_ns")]


def header_ns(message: Any) -> int:
    return int(message.header.stamp.sec * SECOND_NS + message.header.stamp.nanosec)


def points_of(cloud: Any) -> np.ndarray:
    """Return a cloud's points with all their fields, and with `t` for a time that they split into two."""
    columns = dict(columns_of(cloud))
    if not set("xyz") <= set(columns):
        if cloud.width * cloud.height:
            raise ValueError("its points have no x, y and z")
        columns = dict.fromkeys("xyz", np.empty(0, np.float32))
    for seconds, nanoseconds in SPLIT_TIMES:
        if seconds in columns and nanoseconds in columns and "t" not in columns:
            times_ns = columns[seconds].astype(np.int64) * SECOND_NS + columns[nanoseconds].astype(np.int64)
            since_ns = times_ns - header_ns(cloud)  # a float holds this to the nanosecond, and a date it does not
            columns["t"] = since_ns if abs(np.median(since_ns if len(since_ns) else 0)) < SECOND_NS else times_ns
    return joined(list(columns.items()))


def _returns_of(cloud: Any) -> np.ndarray:
    points = points_of(cloud)
    return np.asarray(points[np.isfinite(points["x"]) & (points["x"] != 0)])


def lasting_ns(cloud: Any) -> int:
    """Tell how long after its header's stamp a cloud's last point was measured, if its points say."""
    returns = _returns_of(cloud)
    if not (timed := timing.time_field(returns, header_ns(cloud))):
        return 0
    field, after_ns = timed
    return after_ns + int(timing.by_field(field, returns[field.name]).max())


def play_clouds(series: Series, example: Any, source: Source, start_ns: int) -> Iterator[int]:
    """Points without times that go once around are a turn that ends at the stamp, as older drivers send them."""
    log, returns, sweep_ns = PointLog(source, source.name, {"topic": series.topic.name}), _returns_of(example), 0
    if not timing.time_field(returns, None):
        azimuth_rad = np.arctan2(returns["y"], returns["x"])
        if timing.way_round(azimuth_rad) and series.period_ns < SECOND_NS // 4:
            sweep_ns = series.period_ns
        outcome = (
            "timed by their azimuth, over a turn that ends at the stamp" if sweep_ns else "not corrected for motion"
        )
        source.note(f"the points of {series.topic.name} have no times, so they are {outcome}")
    for stamp_ns, (points, clock_ns) in series.read(
        lambda cloud: (points_of(cloud), header_ns(cloud)), source, start_ns
    ):
        yield log.send(points, stamp_ns - sweep_ns, sweep_ns, clock_ns)


def play_ouster(scans: Series, samples: Series | None, sensor: Sensor, source: Source, start_ns: int) -> Iterator[int]:
    def packets(series: Series, kind: str, size: int) -> Iterator[tuple[int, str, bytes]]:
        for arrival_ns, data in series.read(
            lambda packet: packet.buf, source, start_ns + series.first_ns - scans.first_ns
        ):
            yield (
                arrival_ns,
                kind,
                (data[:size] if len(data) == size + 1 else data).tobytes(),
            )  # older drivers add a byte

    streams = [packets(scans, Scans.kind, sensor.lidar_packet_size)]
    if samples:
        streams.append(packets(samples, ImuBatches.kind, sensor.imu_packet_size))
    yield from play_packets(heapq.merge(*streams, key=lambda packet: packet[0]), source, sensor, source.name)


def play_pictures(series: Series, optics: images.Optics | None, source: Source, start_ns: int) -> Iterator[int]:
    log = StillLog(source, series.topic.name, SECOND_NS / series.period_ns, source.name)
    for stamp_ns, picture in series.read(images.picture_of, source, start_ns):
        log.send(optics.straighten(picture) if optics and optics.straighten else picture, stamp_ns)
        yield stamp_ns
    log.close()


def play_depths(series: Series, camera: str, source: Source, start_ns: int) -> Iterator[int]:
    outlet = source.open("depth", sensor=camera)
    for stamp_ns, depth_mm in series.read(images.depth_mm_of, source, start_ns):
        image = CompressedImage(frame_id=camera, data=depth_png(depth_mm), format="png")
        image.timestamp.FromNanoseconds(stamp_ns)
        outlet.send(image, Stamps.unfitted([stamp_ns]))
        yield stamp_ns


def _measured(vector: Any, covariance: np.ndarray) -> tuple[float, float, float]:
    return (math.nan,) * 3 if covariance[0] == -1 else (vector.x, vector.y, vector.z)


def _motion_of(imu: Any) -> tuple[float, ...]:
    acceleration = _measured(imu.linear_acceleration, imu.linear_acceleration_covariance)
    return *acceleration, *_measured(imu.angular_velocity, imu.angular_velocity_covariance)


def play_motion(series: Series, source: Source, start_ns: int) -> Iterator[int]:
    """Livox's driver, against ROS's rule, gives acceleration in g."""
    outlet = source.open("imu_samples", {"topic": series.topic.name}, sensor=source.name, stream=source.name)
    felt = [values[:3] for _, values in islice(series.read(_motion_of, Source("", Sink()), 0), UNIT_SAMPLES)]
    try:
        unit_m_s2 = acceleration_unit(np.reshape(felt, (-1, 3)), None)
    except ValueError:
        unit_m_s2 = 1.0
    if unit_m_s2 != 1:
        source.note(f"{series.topic.name} feels a gravity of about 1, so its acceleration is taken to be in g")
    samples = series.read(_motion_of, source, start_ns)
    while batch := list(islice(samples, SAMPLES_PER_MESSAGE)):
        stamps_ns = [stamp_ns for stamp_ns, _ in batch]
        message = ImuSamples(
            acceleration_m_s2=[value * unit_m_s2 for _, values in batch for value in values[:3]],
            angular_rate_rad_s=[value for _, values in batch for value in values[3:]],
        )
        outlet.send(message, Stamps.unfitted(stamps_ns))
        yield stamps_ns[-1]


def _fix_of(message: Any) -> Fix:
    fix = Fix(lat_deg=message.latitude, lon_deg=message.longitude, height_m=message.altitude)
    if message.status.status == message.status.STATUS_NO_FIX:
        fix.fix_type = fixes.NO_FIX
    if message.position_covariance_type != message.COVARIANCE_TYPE_UNKNOWN:
        east_m2, north_m2, up_m2 = message.position_covariance[::4].clip(0)
        fix.horizontal_accuracy_m, fix.vertical_accuracy_m = math.sqrt(east_m2 + north_m2), math.sqrt(up_m2)
    return fix


def play_fixes(series: Series, source: Source, start_ns: int) -> Iterator[int]:
    log, to_utc_ns = fixes.FixLog(source, source.name, {"topic": series.topic.name}), series.first_ns - start_ns
    for stamp_ns, fix in series.read(_fix_of, source, start_ns):
        log.send(stamp_ns, fix, stamp_ns + to_utc_ns)
        yield stamp_ns
