"""Open an OSF file, which is what Ouster's tools save. Its scans become the packets that they were made from."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ouster.sdk import core, osf

from deltarig.core.errors import InputError
from deltarig.core.source import Source
from deltarig.drivers.files import Playback, believable
from deltarig.drivers.ouster.files import play_packets
from deltarig.drivers.ouster.packets import Sensor
from deltarig.drivers.ouster.scans import ImuBatches, Scans
from deltarig.offline.geometry import mount_of

MEASURED = "REFLECTIVITY", "SIGNAL", "NEAR_IR", "RANGE2"
SDK_ERRORS = RuntimeError, ValueError, IndexError, MemoryError
Packet = tuple[int, str, bytes]  # with its arrival and its kind of stream


def open_osf(path: Path) -> dict[str, Playback]:
    """Open each lidar that has scans in the file, as `lidar`, `lidar2` and so on."""
    with path.open("rb") as file:
        if b"OSF$" not in file.read(16):
            raise InputError(f"{path}: not an OSF file")
    core.init_logger("off")  # it would print what our notes say
    try:
        lidars = [_Lidar(path, number) for number in range(len(osf.OsfFrameSetSource(str(path)).sensor_info))]
    except SDK_ERRORS:
        lidars = []
    if not (lidars := [lidar for lidar in lidars if lidar.first_ns]):
        raise InputError(f"{path}: has no scan that can be read; it may have been cut short")
    start_ns = min(lidar.first_ns for lidar in lidars)
    return {
        f"lidar{count}" if count > 1 else "lidar": Playback(
            believable(lidar.first_ns), lidar.play, lidar.mount, after_ns=lidar.first_ns - start_ns
        )
        for count, lidar in enumerate(lidars, 1)
    }


class _Lidar:
    def __init__(self, path: Path, number: int) -> None:
        scans = osf.OsfFrameSetSource(str(path))
        info, header = scans.sensor_info[number], json.loads(osf.dump_metadata(str(path), False))["header"]
        self._name, self._scans, self._sensor = path.name, scans.single(number), Sensor(info.to_json_string())
        self._listed = scans.frames_num[number]
        self._is_closed = header["status"] == "VALID" and bool(header["metadata_offset"])
        self.mount = None if np.array_equal(info.sensor_to_body, np.eye(4)) else mount_of(info.sensor_to_body)
        self.first_ns, self._lacking = 0, []
        for frame in self._frames():
            if not frame.has_field("RANGE"):
                raise InputError(f"{path}: its scans were saved without their ranges")
            if packets := self._packets(frame):
                self.first_ns, fields = packets[0][0], self._sensor.packet_format.fields
                self._lacking = [name for name in MEASURED if name in fields and not frame.has_field(name)]
                break

    def play(self, source: Source, start_ns: int) -> Iterator[int]:
        def packets() -> Iterator[Packet]:
            count = 0
            with suppress(*SDK_ERRORS):
                for frame in self._frames():
                    for time_ns, kind, data in self._packets(frame):
                        yield time_ns - self.first_ns + start_ns, kind, data
                    count += 1
            if not self._is_closed or count < self._listed:
                source.note(f"{self._name} was cut short or is damaged: it has {count} sound scans")

        if self._lacking:
            source.note(f"{self._name} was saved without {', '.join(self._lacking)}, so the ride has zeros there")
        yield from play_packets(packets(), source, self._sensor, source.name)

    def _frames(self) -> Iterator[Any]:
        return (frame for frames in self._scans for frame in frames if frame is not None)

    def _packets(self, frame: Any) -> list[Packet]:
        """Return a scan's packets. One whose arrival was not saved has the sensor's own stamp."""
        sensor, packets = self._sensor, []
        for packet in core.frame_to_packets(frame, sensor.packet_format, sensor.info.init_id, sensor.info.sn):
            data = packet.buf.tobytes()
            if isinstance(packet, core.LidarPacket):
                packets.append((packet.host_timestamp or sensor.lidar_time_ns(data) or 0, Scans.kind, data))
            elif isinstance(packet, core.ImuPacket):
                packets.append((packet.host_timestamp or sensor.imu_time_ns(data) or 0, ImuBatches.kind, data))
        return sorted((packet for packet in packets if packet[0]), key=lambda packet: packet[0])
