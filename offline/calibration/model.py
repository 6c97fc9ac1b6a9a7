"""A ride's calibration, and the arithmetic of mounts and lenses."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.settings import Lens, Mount

DEFAULT, LOGGED, TYPED, REFINED = "default", "logged", "typed", "refined"  # where a mount comes from
NEAREST_M = 0.1  # that a camera sees


def matrix(mount: Mount) -> np.ndarray:
    """The 4 x 4 `body_from_sensor`."""
    (sr, sp, sy), (cr, cp, cy) = np.sin(np.radians(mount.rpy_deg)), np.cos(np.radians(mount.rpy_deg))
    x, y, z = mount.xyz_m
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr, x],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr, y],
            [-sp, cp * sr, cp * cr, z],
            [0, 0, 0, 1],
        ]
    )


def mount_of(body_from_sensor: np.ndarray) -> Mount:
    """To a millimetre and a thousandth of a degree."""
    turn = body_from_sensor[:3, :3]
    yaw = math.atan2(turn[1, 0], turn[0, 0])
    # Roll is what is left after this yaw, which holds also for a sensor that points straight up or down.
    left = np.array([-math.sin(yaw), math.cos(yaw), 0]) @ turn
    angles = math.atan2(-left[2], left[1]), math.atan2(-turn[2, 0], math.hypot(turn[0, 0], turn[1, 0])), yaw
    xyz_m, rpy_deg = np.round([body_from_sensor[:3, 3], np.degrees(angles)], 3) + 0.0
    return Mount(xyz_m=xyz_m.tolist(), rpy_deg=rpy_deg.tolist())


def moved(a_from_b: np.ndarray, xyz_m: np.ndarray) -> np.ndarray:
    return xyz_m @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def pixels_of(lens: Lens, xyz_m: np.ndarray) -> np.ndarray:
    """Column and row in the left eye, where whole numbers are the pixels' centres."""
    ahead_m = np.maximum(xyz_m[..., :1], NEAREST_M)
    return (lens.cx_px, lens.cy_px) - xyz_m[..., 1:3] / ahead_m * (lens.fx_px, lens.fy_px)


@dataclass(frozen=True)
class Sensor:
    kind: str  # lidar, camera, imu, gnss, ...
    mount: Mount
    source: str
    lens: Lens | None = None
    eye_px: tuple[int, int] | None = None  # width and height
    rectified: bool = True
    rider: np.ndarray | None = field(default=None, compare=False)

    @property
    def why_no_lens(self) -> str:
        if not self.rectified:
            return "its pictures are not rectified, as it was read without the ZED SDK"
        return "its lens is not known; give one with `deltarig calibrate RIDE --set FILE`"


@dataclass(frozen=True)
class Calibration:
    """Each method takes the name of a sensor, or of any of its streams."""

    sensors: Mapping[str, Sensor]
    streams: Mapping[str, tuple[str, np.ndarray]]  # each one's sensor, and `sensor_from_stream`

    def body_from(self, sensor: str) -> np.ndarray:
        """4 x 4. The IMU in a lidar or a camera has a frame of its own, under its stream's name."""
        inner = self.streams[sensor][1] if sensor in self.streams else np.eye(4)
        return matrix(self._sensor(sensor).mount) @ inner

    def is_known(self, sensor: str) -> bool:
        """False where `body_from` gives a default."""
        return self._sensor(sensor).source != DEFAULT

    def lens(self, sensor: str) -> Lens | None:
        return self._sensor(sensor).lens

    def rider_mask(self, sensor: str) -> np.ndarray | None:
        """True where a scan, or a camera's left eye, shows the rider or the scooter; None until it is learnt."""
        return self._sensor(sensor).rider

    def project(self, camera: str, xyz_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points of the camera's frame as (column, row) of its left eye, and whether each is in the picture."""
        sensor, xyz_m = self._sensor(camera), np.asarray(xyz_m, float)
        if not sensor.lens or not sensor.eye_px:
            raise InputError(f"{camera}: {sensor.why_no_lens}")
        pixels = pixels_of(sensor.lens, xyz_m)
        inside = ((pixels > -0.5) & (pixels < np.subtract(sensor.eye_px, 0.5))).all(axis=-1)
        return pixels, inside & (xyz_m[..., 0] > NEAREST_M)

    def as_json(self) -> dict[str, Any]:
        """By sensor."""
        return {
            name: {
                "kind": sensor.kind,
                "source": sensor.source,
                "mount": sensor.mount.model_dump(mode="json"),
                "body_from_sensor": matrix(sensor.mount).round(9).tolist(),
                "lens": sensor.lens and sensor.lens.model_dump(),
                "eye_px": sensor.eye_px and list(sensor.eye_px),
                "rider_share": None if sensor.rider is None else round(float(sensor.rider.mean()), 4),
            }
            for name, sensor in self.sensors.items()
        }

    def _sensor(self, name: str) -> Sensor:
        owner = self.streams[name][0] if name in self.streams else name
        if owner not in self.sensors:
            raise InputError(f"no sensor {name!r}; there are {', '.join(self.sensors) or 'none'}")
        return self.sensors[owner]
