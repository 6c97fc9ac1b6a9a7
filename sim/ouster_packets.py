"""The simulated OS1-64's metadata, and what it makes of a scene: packets of the RNG19_RFL8_SIG16_NIR16 profile."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deltarig.sim.scene import Scene

BEAMS, COLUMNS, COLUMNS_PER_PACKET, SCAN_HZ = 64, 1024, 16, 10
PACKETS_PER_SCAN = COLUMNS // COLUMNS_PER_PACKET
PROFILE, SERIAL, FIRMWARE = "RNG19_RFL8_SIG16_NIR16", 990_000_000_001, "v3.0.1"
MOUNT_M = (0.0, 0.0, 1.3)  # of the beams' origin, in the body frame
MOUNT = {"xyz_m": [0.0, 0.0, MOUNT_M[2] - 0.03618]}  # of the sensor's frame, as a settings file gives it

ALTITUDE_DEG = np.linspace(21.2, -21.2, BEAMS).round(2)
AZIMUTH_DEG = np.tile([4.22, -1.41], BEAMS // 2)

PIXEL = np.dtype([("range_mm", "<u4"), ("reflectivity", "<u2"), ("signal", "<u2"), ("near_ir", "<u4")])
COLUMN = np.dtype([("time_ns", "<u8"), ("number", "<u2"), ("status", "<u2"), ("pixels", PIXEL, BEAMS)])
PACKET = np.dtype(
    [
        ("type", "<u2"),
        ("frame_id", "<u2"),
        ("identity", "<u8"),  # the initialization id in 24 bits, then the serial number
        ("alerts", "V20"),
        ("columns", COLUMN, COLUMNS_PER_PACKET),
        ("footer", "V32"),
    ]
)


def metadata(config: dict[str, Any], init_id: int) -> dict[str, Any]:
    def transform(turn: int = 1, x_mm: float = 0, z_mm: float = 0) -> list[float]:
        return [turn, 0, 0, x_mm, 0, turn, 0, 0, 0, 0, 1, z_mm, 0, 0, 0, 1]

    return {
        "sensor_info": {
            "prod_line": "OS-1-64",
            "prod_pn": "simulated",
            "prod_sn": str(SERIAL),
            "build_date": "2023-02-03T00:00:00Z",
            "build_rev": FIRMWARE,
            "image_rev": f"ousteros-image-simulated-{FIRMWARE}",
            "initialization_id": init_id,
            "status": "RUNNING",
        },
        "config_params": config,
        "beam_intrinsics": {
            "beam_altitude_angles": ALTITUDE_DEG.tolist(),
            "beam_azimuth_angles": AZIMUTH_DEG.tolist(),
            "beam_to_lidar_transform": transform(x_mm=15.806),
            "lidar_origin_to_beam_origin_mm": 15.806,
        },
        "lidar_intrinsics": {"lidar_to_sensor_transform": transform(turn=-1, z_mm=36.18)},
        "imu_intrinsics": {"imu_to_sensor_transform": transform()},
        "lidar_data_format": {
            "pixels_per_column": BEAMS,
            "columns_per_packet": COLUMNS_PER_PACKET,
            "columns_per_frame": COLUMNS,
            "column_window": [0, COLUMNS - 1],
            "pixel_shift_by_row": [round(degrees / 360 * COLUMNS) for degrees in AZIMUTH_DEG],
            "udp_profile_lidar": PROFILE,
            "udp_profile_imu": "LEGACY",
        },
        "calibration_status": {"reflectivity": {"valid": True, "timestamp": "2023-02-03T00:00:00"}},
    }


def beam_directions() -> NDArray[np.float64]:
    """[column, beam, 3] in the body frame. A scan begins facing backwards, and turns clockwise."""
    azimuth = np.pi - np.arange(COLUMNS)[:, None] * (2 * np.pi / COLUMNS) - np.radians(AZIMUTH_DEG)
    altitude = np.broadcast_to(np.radians(ALTITUDE_DEG), azimuth.shape)
    return np.stack([np.cos(azimuth) * np.cos(altitude), np.sin(azimuth) * np.cos(altitude), np.sin(altitude)], -1)


class Scanner:
    """Makes a scene's scans as [packet] of `PACKET`, complete but for times, frame ids and identity."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._directions = scene, beam_directions()
        # Fresh noise would cost as much as the rays; a random stretch of this serves as well.
        self._chance = np.random.default_rng(scene.seed)
        self._noise = self._chance.standard_normal(1 << 20, np.float32)

    def scan(self, number: int) -> NDArray[Any]:
        packets = np.zeros(PACKETS_PER_SCAN, PACKET)
        packets["type"] = packets["columns"]["status"] = 1
        packets["columns"]["number"] = np.arange(COLUMNS).reshape(PACKETS_PER_SCAN, -1)
        sectors = self._scene.sweep(number, SCAN_HZ, self._directions, MOUNT_M)
        for part, hits in zip(np.split(packets["columns"]["pixels"], len(sectors)), sectors, strict=True):
            start = self._chance.integers(len(self._noise) - 4 * part.size)
            noise = self._noise[start:][: 4 * part.size].reshape(4, *part.shape)
            range_m, reflectivity = hits.range_m.reshape(part.shape), hits.reflectivity.reshape(part.shape)
            measure(part, range_m, reflectivity, hits.rgb[..., 0].reshape(part.shape), noise)
        return packets


def render(scene: Scene) -> NDArray[Any]:
    """One period of the scene, as [scan, packet]."""
    scanner, packets = Scanner(scene), np.zeros((max(1, round(scene.period_s * SCAN_HZ)), PACKETS_PER_SCAN), PACKET)
    for number in range(len(packets)):
        packets[number] = scanner.scan(number)
    return packets


def measure(pixels: Any, range_m: Any, reflectivity: Any, daylight: Any, noise: Any) -> None:
    """Count photons. Fewer make a noisier range and reflectivity, and too few make no return."""
    range_m = np.clip(range_m, 0.1, 500)
    expected = 30_000 * reflectivity / (range_m * range_m + 4) + 1e-3
    signal = expected + np.sqrt(expected) * noise[0]
    returned = (signal > 3) & (range_m < 500)
    pixels["range_mm"] = (range_m * 1000 + (6 + 50 / np.sqrt(expected + 3)) * noise[1]).clip(1) * returned
    pixels["signal"] = signal.clip(0, 65_535) * returned
    percent = 100 * reflectivity * (signal / expected + 0.03 * noise[2])  # above 100 are retroreflectors
    pixels["reflectivity"] = (percent + 0.5).clip(1, 255) * returned
    ambient = 60 + 4 * daylight.astype(np.float32)
    pixels["near_ir"] = (ambient + np.sqrt(ambient) * noise[3]).clip(0)
