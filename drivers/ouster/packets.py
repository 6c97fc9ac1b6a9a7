"""An Ouster's datagrams as a `Packets` message, and what such messages say. Pure functions, no I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import zstandard
from zlib_ng.zlib_ng import crc32  # as zlib's, in a tenth of the time

from deltarig.core.errors import DamageError, InputError
from deltarig.core.messages_pb2 import Packets
from deltarig.core.records import Channel, Record
from deltarig.drivers.ouster.sensor import Bytes, Sensor, sensor_of

__all__ = ["LIDAR", "RAW", "ZSTD", "Scan", "Sensor", "pack", "read_scan", "sensor_of", "unpack", "warm_up"]

RAW, ZSTD, LIDAR = "raw", "zstd", "lidar1"
MAX_MESSAGE_BYTES = 64 << 20  # of datagrams; the largest scan has 11 MB


class Scan(NamedTuple):
    """Destaggered images, a row per beam. All three are zero where nothing returned or no packet came.

    The beams of one firing point in different directions, so destaggering rolls each row to the right by its shift.
    `column_stamp_ns` is in firing order, before that; `pixel_stamp_ns` matches the images.
    """

    range_mm: np.ndarray  # H x W uint32
    reflectivity: np.ndarray  # H x W uint8
    xyz_m: np.ndarray  # H x W x 3 float32, in the sensor's frame
    column_stamp_ns: np.ndarray  # W int64, on the monotonic clock; zero for a column that did not come
    shifts: Sequence[int]  # H, in columns

    def pixel_stamp_ns(self) -> np.ndarray:
        """H x W int64: when each pixel of the images was measured; zero where no packet came."""
        return np.stack([np.roll(self.column_stamp_ns, shift) for shift in self.shifts])


def warm_up(sensor: Sensor) -> None:
    """Compile or load the encoder, so that no later `pack` waits for it."""
    pack(sensor, bytearray(b"\xff" * sensor.lidar_packet_size), [sensor.lidar_packet_size], LIDAR)


def pack(sensor: Sensor, data: Bytes, sizes: Sequence[int], codec: str) -> Packets:
    """Store datagrams, given end to end. What LIDAR cannot take goes as ZSTD: the message names the codec used."""
    if not sum(sizes) == len(data) <= MAX_MESSAGE_BYTES:
        raise InputError(f"{len(data)} bytes cannot be stored as one message of {sum(sizes)} bytes of datagrams")
    if codec == RAW:
        stored = bytes(data)
    elif codec == LIDAR and sensor.layout.usable and sensor.lidar_packet_size in sizes:
        from deltarig.kernels.lidar_codec import encode

        stored = encode(data, sizes, sensor.layout, sensor.shifts, sensor.fields)
    else:
        codec, stored = ZSTD, zstandard.compress(data, 1)
    return Packets(codec=codec, data=stored, sizes=sizes, crc32=crc32(data))


def unpack(source: Channel | Sensor, message: Packets) -> list[bytes]:
    """The datagrams, bit for bit, or a DamageError. No codec so far needs anything from `source`."""
    return [bytes(datagram) for datagram in _datagrams(message)]


def _datagrams(message: Packets) -> list[memoryview]:
    size = sum(message.sizes)
    if size > MAX_MESSAGE_BYTES:
        raise DamageError(f"a lidar message claims {size} bytes")
    data = memoryview(_expand(message, size))
    if len(data) != size or crc32(data) != message.crc32:
        raise DamageError("lidar packets do not match their checksum")
    return [data[end - size : end] for end, size in zip(accumulate(message.sizes), message.sizes, strict=True)]


def _expand(message: Packets, size: int) -> Bytes:
    try:
        if message.codec == RAW:
            return message.data
        if message.codec == ZSTD:
            return zstandard.ZstdDecompressor().stream_reader(message.data).read(size + 1)
        if message.codec == LIDAR:
            from deltarig.kernels.lidar_codec import decode

            return decode(message.data, list(message.sizes))
    except (ValueError, zstandard.ZstdError) as error:
        raise DamageError(f"lidar packets do not decode: {error}") from None
    raise DamageError(f"lidar packets are stored as {message.codec!r}, which this version does not know")


def _packets(record: Record, size: int) -> Iterator[tuple[int, memoryview]]:
    """The record's datagrams of this size, each with its place among the readings."""
    datagrams = _datagrams(record.message)
    return ((reading, datagram) for reading, datagram in enumerate(datagrams) if len(datagram) == size)


def _staggered(sensor: Sensor, packets: Sequence[memoryview], *fields: str) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each column's place among all those of the packets, or -1 if it did not come; an H x W image of each field."""
    from ouster.sdk.core import ColHeader

    layout, width = sensor.packet_format, sensor.info.w
    arrays = [np.frombuffer(packet, np.uint8) for packet in packets] or [np.zeros(sensor.lidar_packet_size, np.uint8)]
    numbers, status = (
        np.concatenate([layout.packet_header(header, array) for array in arrays])
        for header in (ColHeader.MEASUREMENT_ID, ColHeader.STATUS)
    )
    valid = np.flatnonzero((status & 1 == 1) & (numbers < width))
    source = np.full(width, -1)
    source[numbers[valid]] = valid
    images = []
    for field in fields:
        parts = [layout.packet_field(field, array) for array in arrays]
        images.append(np.hstack([*parts, np.zeros_like(parts[0])]).take(source, axis=1))  # -1 takes zeros
    return source, images


def _column_stamps(sensor: Sensor, packets: Sequence[memoryview], stamps_ns: list[int], source: np.ndarray) -> Any:
    """A packet's stamp is that of its last valid column, and the device's clock places the others before it.

    Each packet is taken alone, so a new fit within the scan moves only the columns that follow it.
    """
    from ouster.sdk.core import ColHeader

    columns = np.flatnonzero(source >= 0)
    column_ns = np.zeros(len(source), np.int64)
    if len(columns):
        times = [sensor.packet_format.packet_header(ColHeader.TIMESTAMP, np.frombuffer(p, np.uint8)) for p in packets]
        last = np.array([sensor.lidar_time_ns(packet) or 0 for packet in packets], np.uint64)
        packet, place = np.divmod(source[columns], sensor.columns_per_packet)
        before_ns = last[packet] - np.concatenate(times)[source[columns]]  # unsigned: a step back is huge too
        # Where the device's clock was set within a packet, go by the rate at which it turns.
        nominal_ns = (sensor.columns_per_packet - 1 - place) * sensor.scan_period_ns // len(source)
        before_ns = np.where(before_ns < sensor.scan_period_ns, before_ns.astype(np.int64), nominal_ns)
        column_ns[columns] = np.array(stamps_ns, np.int64)[packet] - before_ns
    return column_ns


def read_scan(record: Record) -> Scan:
    """The first returns of a whole or partial scan."""
    from ouster.sdk.core import destagger

    sensor = sensor_of(record.channel)
    readings = dict(_packets(record, sensor.lidar_packet_size))
    packets, stamps_ns = list(readings.values()), [record.stamps.stamp_ns[reading] for reading in readings]
    source, (range_mm, reflectivity) = _staggered(sensor, packets, "RANGE", "REFLECTIVITY")
    images = range_mm, reflectivity.astype(np.uint8) * (range_mm > 0), sensor.to_xyz_m(range_mm)
    range_mm, reflectivity, xyz_m = (destagger(sensor.info, image) for image in images)
    return Scan(range_mm, reflectivity, xyz_m, _column_stamps(sensor, packets, stamps_ns, source), sensor.shifts)


def scan_table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row per scan, with the times of its first packet."""
    for record in records:
        sensor, stamps = sensor_of(record.channel), record.stamps
        packets = [packet for _, packet in _packets(record, sensor.lidar_packet_size)]
        if not packets:
            continue
        source, (range_mm,) = _staggered(sensor, packets, "RANGE")
        yield {
            "stamp_ns": stamps.stamp_ns[:1],
            "arrival_ns": stamps.arrival_ns[:1],
            "device_ns": stamps.device_ns[:1],
            "frame_id": [sensor.frame_id(packets[0])],
            "packets": [len(packets)],
            "columns": [np.count_nonzero(source >= 0)],
            "returns": [np.count_nonzero(range_mm)],
        }


def imu_table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row per sample, in m/s2 and rad/s along the IMU's axes.

    A packet has one stamp, that of its last sample. Any others are placed before it by the device's clock.
    """
    from ouster.sdk.core import ImuPacket

    names = "stamp_ns", "arrival_ns", "device_ns", "ax", "ay", "az", "gx", "gy", "gz"
    for record in records:
        sensor, stamps = sensor_of(record.channel), record.stamps
        packet, rows = ImuPacket(sensor.packet_format), []
        for reading, datagram in _packets(record, sensor.imu_packet_size):
            packet.buf[:] = np.frombuffer(datagram, np.uint8)
            values = np.hstack([packet.accel(), packet.gyro()]).tolist()
            times_ns = sensor.imu_sample_times_ns(datagram)
            for sample, device_ns in times_ns.items():
                stamp_ns = stamps.stamp_ns[reading] + device_ns - times_ns[max(times_ns)]
                rows.append((stamp_ns, stamps.arrival_ns[reading], device_ns, *values[sample]))
        if rows:
            yield dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
