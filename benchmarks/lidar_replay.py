"""Loop a short capture over UDP as a live sensor would send it, without showing a compressor the same data twice.

Each pass turns the scene by another angle and adds another small constant to every range, signal and near-infrared
value that is not zero. Differences between neighbours, which is what an image codec works on, stay as they were,
while hardly a pixel has the bytes that it had before. A pass recurs only after more data than any peer's window holds.
"""

import math
import socket
import time
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from ouster.sdk import core

from deltarig.drivers.ouster.packets import Sensor
from deltarig.drivers.ouster.pcap import read_datagrams

CYCLE_BYTES = 16 << 20
VARIED = {"RANGE", "SIGNAL", "NEAR_IR"}
TURN_PACKETS = 23  # a pass; coprime with the packets in a scan
IMU_PERIOD_NS = 10_000_000


class Replay:
    def __init__(self, pcap: Path, sensor: Sensor) -> None:
        self._sensor = sensor
        payloads = [datagram.payload for datagram in read_datagrams(pcap)]
        self._imu = [payload for payload in payloads if len(payload) == sensor.imu_packet_size]
        lidar = [np.frombuffer(payload, np.uint8) for payload in payloads if len(payload) == sensor.lidar_packet_size]
        count = sensor.packets_per_scan
        self._real = [lidar[start : start + count] for start in range(0, len(lidar), count)]
        passes = math.ceil(CYCLE_BYTES / (len(lidar) * sensor.lidar_packet_size))
        self._scans = [self._varied(scan, number) for number in range(passes) for scan in self._real]
        self._column_ns = np.array([self._times_ns(packet) for packet in self._real[0]])

    def repeat_gain(self) -> float:
        """How much better zstd does on the replay, seen as one stream, than on each real scan alone. 1 is none."""
        alone = np.mean([len(zstandard.compress(b"".join(scan), 3)) for scan in self._real])
        together = len(zstandard.compress(b"".join(packet.buf for scan in self._scans for packet in scan), 3))
        return float(alone * len(self._scans) / together)

    def send(self, ports: list[int], scans: range, epoch_ns: int) -> int:
        """Send these scans, packet by packet and on time, scan 0 being due at the epoch. Returns the lidar packets."""
        period_ns, count = self._sensor.scan_period_ns, self._sensor.packets_per_scan
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for scan in scans:
                for index, packet in enumerate(self._scans[scan % len(self._scans)]):
                    self._sensor.packet_format.set_frame_id(packet, scan % self._sensor.frame_ids)
                    self._times_ns(packet.buf)[:] = self._column_ns[index] + scan * period_ns
                    due_ns = (scan * count + index) * period_ns // count
                    time.sleep(max(0, epoch_ns + due_ns - time.monotonic_ns()) / 1e9)
                    sender.sendto(packet.buf, ("127.0.0.1", ports[0]))
                    if self._imu and due_ns % IMU_PERIOD_NS < period_ns // count:
                        sender.sendto(self._imu_packet(due_ns // IMU_PERIOD_NS), ("127.0.0.1", ports[1]))
        return len(scans) * count

    def _imu_packet(self, number: int) -> bytes:
        times = np.full(3, int(self._column_ns[0, 0]) + number * IMU_PERIOD_NS, "<u8").tobytes()
        return times + self._imu[number % len(self._imu)][len(times) :]

    def _times_ns(self, packet: np.ndarray) -> np.ndarray:
        """A view of its columns' stamps."""
        layout = self._sensor.packet_format
        return np.ndarray(layout.columns_per_packet, "<u8", packet, layout.packet_header_size, (layout.col_size,))

    def _varied(self, scan: list[np.ndarray], number: int) -> list[Any]:
        layout, packets = self._sensor.packet_format, []
        for index, real in enumerate(scan):
            packet = core.LidarPacket(layout)
            packet.buf[:] = real
            for field in (field for field in layout.fields if not field.startswith("RAW")):
                values = layout.packet_field(field, scan[(index + number * TURN_PACKETS) % len(scan)])
                if field in VARIED:
                    mask = layout.field_value_mask(field)
                    raised = np.minimum(values.astype(np.int64) + number * (mask & -mask), mask)
                    values = (raised * (values > 0)).astype(values.dtype)
                layout.set_field(packet, field, values)
            packets.append(packet)
        return packets
