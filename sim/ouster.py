"""A simulated OS1-64 at 1024x10 with its IMU, sending real UDP over loopback."""

from __future__ import annotations

import json
import math
import secrets
import socket
import struct
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.errors import DeviceError
from deltarig.drivers.ouster.child import Child
from deltarig.sim import ouster_http
from deltarig.sim.device import Device
from deltarig.sim.ouster_packets import (
    COLUMNS,
    MOUNT,
    PACKETS_PER_SCAN,
    PROFILE,
    SCAN_HZ,
    SERIAL,
    Scanner,
    metadata,
    render,
)
from deltarig.sim.scene import Scene

LOOPBACK = "127.0.0.1"
SCAN_NS, IMU_NS = 1_000_000_000 // SCAN_HZ, 10_000_000
COLUMN_NS = (np.arange(COLUMNS) * SCAN_NS // COLUMNS).reshape(PACKETS_PER_SCAN, -1)  # after the scan's start
FIRST_INIT_ID = 1000
BOOT_NS = 20_000_000_000  # its clock counts from power-on, and shows this at the first packet
STANDARD_GRAVITY_M_S2 = 9.80665
IMU_PACKET = struct.Struct("<3Q6f")  # three times, acceleration in g, angular rate in degrees a second


class SimLidar(Device):
    """A reading is a lidar packet. With `http` it must be configured by host, which needs the right to port 80."""

    def __init__(self, scene: Scene, folder: Path, *, http: bool = False, **device: float) -> None:
        super().__init__(scene, folder, **device)
        self.imu_sent = 0
        self.cable_drops = 0  # so many of the next lidar packets are sent and never arrive
        self._powered = True
        self.address = f"127.{'.'.join(str(1 + secrets.randbelow(254)) for _ in range(3))}" if http else LOOPBACK
        self._scanner = Scanner(scene) if math.isinf(scene.period_s) else None  # what never repeats is cast when due
        self._packets = np.empty(0) if self._scanner else render(scene)
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((self.address, 0))
        self.udp_port, self.imu_port = free_ports(2)
        self._config = {
            "lidar_mode": f"{COLUMNS}x{SCAN_HZ}",
            "udp_profile_lidar": PROFILE,
            "udp_profile_imu": "LEGACY",
            "timestamp_mode": "TIME_FROM_INTERNAL_OSC",
            "azimuth_window": [0, 360_000],
            "signal_multiplier": 1,
            "operating_mode": "STANDBY" if http else "NORMAL",
            "udp_dest": LOOPBACK,
            "udp_port_lidar": 7502 if http else self.udp_port,
            "udp_port_imu": 7503 if http else self.imu_port,
        }
        self._init_id = FIRST_INIT_ID
        self._api = self._serve() if http else None
        folder.mkdir(parents=True, exist_ok=True)
        self.metadata = folder / "os1-64.json"
        self.metadata.write_text(json.dumps(metadata(self._config, self._init_id), indent=1), encoding="utf-8")

    def settings(self) -> dict[str, Any]:
        ports = {"listen": LOOPBACK, "udp_port": self.udp_port, "imu_port": self.imu_port}
        table: dict[str, Any] = {"driver": "ouster", **ports, "mount": MOUNT}
        return table | ({"host": self.address} if self._api else {"metadata": str(self.metadata)})

    def cut_power(self) -> None:
        """Until `restart`."""
        self._powered = False
        if self._api:
            self._api.close()

    def restart(self) -> None:
        """As after a loss of power: its counts begin again, and it forgets what it was told over HTTP."""
        self._init_id += 1000
        if self._api:
            self._api.close()
            self._api = self._serve()
        self._powered = True

    def stop(self) -> None:
        super().stop()
        self._socket.close()
        if self._api:
            self._api.close()

    def run(self) -> None:
        # Lidar packets go in bursts, with each of the IMU's: waking for every one would take three times the CPU.
        bursts = [np.flatnonzero(COLUMN_NS[:, -1] // IMU_NS == tick).tolist() for tick in range(SCAN_NS // IMU_NS)]
        running_id = first_scan = 0
        for scan in count():
            powered = self._powered
            config, init_id = self._api.latest if self._api else (self._config, self._init_id)
            if init_id != running_id:
                running_id, first_scan = init_id, scan
            clock_ns = BOOT_NS + (scan - first_scan) * SCAN_NS
            datagrams = self.scan(scan, scan - first_scan, init_id)
            for tick, burst in enumerate(bursts, 1):
                device_s = (scan * SCAN_NS + tick * IMU_NS) / 1e9
                if not self.deliver(device_s):
                    return
                if powered and config["operating_mode"] == "NORMAL" and (target := config["udp_dest"]):
                    packet = self.imu_packet(device_s, clock_ns + tick * IMU_NS)
                    self._socket.sendto(packet, (target, config["udp_port_imu"]))
                    self.imu_sent += 1
                    for index in burst:
                        if self.cable_drops:
                            self.cable_drops -= 1
                        else:
                            self._socket.sendto(datagrams[index].data, (target, config["udp_port_lidar"]))
                        self.sent += 1

    def scan(self, number: int, frame: int, init_id: int) -> np.ndarray:
        """The datagrams of the scene's scan of this number, which is `frame` scans after the lidar's start."""
        packets = self._scanner.scan(number) if self._scanner else self._packets[number % len(self._packets)]
        packets["frame_id"], packets["identity"] = frame % 65536, SERIAL << 24 | init_id
        packets["columns"]["time_ns"] = BOOT_NS + frame * SCAN_NS + COLUMN_NS
        return packets.view(np.uint8).reshape(PACKETS_PER_SCAN, -1)

    def imu_packet(self, device_s: float, clock_ns: int) -> bytes:
        state, gauss = self.scene.sensed("lidar", self.scene_s(device_s)), self._random.gauss
        acceleration_g = (gauss(each, 0.02) / STANDARD_GRAVITY_M_S2 for each in state.acceleration_m_s2)
        rate_deg_s = (gauss(math.degrees(each), 0.1) for each in state.angular_rate_rad_s)
        return IMU_PACKET.pack(clock_ns, clock_ns, clock_ns, *acceleration_g, *rate_deg_s)

    def _serve(self) -> Child:
        api = Child(ouster_http.serve, {"address": self.address, "config": self._config, "init_id": self._init_id})
        while not api.latest:
            if not api.running:
                raise DeviceError(f"the simulated lidar cannot serve HTTP on {self.address}; port 80 needs root")
            time.sleep(0.01)
        return api


def free_ports(number: int) -> list[int]:
    """UDP ports on which nothing listens just now."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(number)]
        for each in sockets:
            each.bind((LOOPBACK, 0))
        return [each.getsockname()[1] for each in sockets]
