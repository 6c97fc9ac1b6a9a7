"""Reading a ride's calibration, and keeping corrections beside it.

A correction is a folder with `calibration.json`, which lists only what differs from the log, and a PNG for each mask.
"""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core import limits
from deltarig.core.errors import DamageError
from deltarig.core.settings import Lens, Mount
from deltarig.core.streams import DRIVERS, KINDS
from deltarig.offline import given
from deltarig.offline.calibration.model import DEFAULT, LOGGED, Calibration, Sensor
from deltarig.offline.geometry import CAMERA_FROM_OPTICAL
from deltarig.offline.recording import Recording
from deltarig.offline.storage import Stream

FILE = "calibration.json"
USUAL_HEIGHT_M = {"lidar": 1.2, "camera": 1.0}  # of a sensor with no mount, which is taken to be level and face forward


def stated(ride: Recording) -> Calibration:
    """Return the ride's calibration as it was logged, with the newest correction applied."""
    calibration = logged(ride)
    folder = given.newest(ride.path, given.CALIBRATION)
    if folder is None:
        return calibration
    sensors = dict(calibration.sensors)
    try:
        for name, table in _read(folder)["sensors"].items():
            if name in sensors:
                sensors[name] = _corrected(sensors[name], table, folder / f"{name}.png")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamageError(f"{folder} cannot be read; remove it, and calibrate again") from error
    return replace(calibration, sensors=sensors)


def logged(ride: Recording) -> Calibration:
    """Return the calibration that the logged settings give, and what the sensors said of themselves."""
    tables = ride.settings.get("sensors", {})
    streams = [stream for stream in ride.streams.values() if stream.is_data]
    kinds = {name: DRIVERS[table["driver"]].kind for name, table in tables.items() if table.get("driver") in DRIVERS}
    kinds |= {stream.sensor: KINDS[stream.kind].sensor for stream in streams}
    infos = {stream.sensor: _info(stream) for stream in streams if stream.kind == "camera"}
    tables = {stream.sensor: _stated(stream) for stream in streams if _stated(stream)} | tables
    sensors = {name: _sensor(kind, tables.get(name, {}), infos.get(name, {})) for name, kind in kinds.items()}
    return Calibration(sensors, {stream.name: (stream.sensor, _sensor_from_stream(stream)) for stream in streams})


def findings(ride: Recording) -> dict[str, Any]:
    """Return what `deltarig calibrate` measured for the newest correction; nothing if that was typed."""
    folder = given.newest(ride.path, given.CALIBRATION)
    return dict(_read(folder).get("findings") or {}) if folder else {}


def _read(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / FILE).read_text("utf-8")))


def save(ride: Recording, calibration: Calibration, findings: dict[str, Any]) -> Path:
    """Make this the ride's calibration. `findings` says what the ride showed, for comparing later rides with it."""
    from PIL import Image

    first, tables = logged(ride).sensors, {}
    with given.adding(ride.path, given.CALIBRATION) as draft:
        for name, sensor in calibration.sensors.items():
            table: dict[str, Any] = {}
            if (sensor.mount, sensor.source) != (first[name].mount, first[name].source):
                table |= {"mount": sensor.mount.model_dump(), "source": sensor.source}
            if sensor.lens and sensor.lens != first[name].lens:
                table["lens"] = sensor.lens.model_dump()
            if sensor.rider is not None:
                table["rider"] = True
                Image.fromarray(sensor.rider).save(draft / f"{name}.png")
            tables[name] = table
        (draft / FILE).write_text(json.dumps({"sensors": tables, "findings": findings}, indent=1), "utf-8")
    return given.versions(ride.path, given.CALIBRATION)[-1]


def _info(stream: Stream) -> dict[str, Any]:
    return dict(json.loads(next(iter(stream.runs)).info))


def _stated(stream: Stream) -> dict[str, Any]:
    """Return the mount and the lens that an imported file gave."""
    return {key: value for key, value in _info(stream).items() if key in ("mount", "lens")}


def _sensor(kind: str, table: dict[str, Any], info: dict[str, Any]) -> Sensor:
    """Describe a sensor by its table of settings, and by what a camera's stream says of itself."""
    if table.get("mount"):
        mount, source = Mount(**table["mount"]), LOGGED
    else:
        mount, source = Mount(xyz_m=(0, 0, USUAL_HEIGHT_M.get(kind, 0))), DEFAULT
    sdk = info.get("calibration")
    lens = {**sdk["left"], "baseline_m": sdk["baseline_m"]} if sdk else table.get("lens")
    eyes = 2 if table.get("driver") == "zed" or "input" in info else 1  # an imported video is one picture
    eye_px = (info["width"] // eyes, info["height"]) if "width" in info else None
    rectified = info.get("rectified", True)  # a lens does not describe pictures that are not
    return Sensor(kind, mount, source, Lens(**lens) if lens and rectified else None, eye_px, rectified)


def _sensor_from_stream(stream: Stream) -> np.ndarray:
    if stream.kind == "camera_imu":
        return CAMERA_FROM_OPTICAL @ _info(stream).get("calibration", {}).get("camera_imu_transform_m", np.eye(4))
    return np.eye(4)  # a lidar's IMU has the lidar's axes, and sits within 2 cm of its origin


def _corrected(sensor: Sensor, table: dict[str, Any], mask: Path) -> Sensor:
    if "mount" in table:
        sensor = replace(sensor, mount=Mount(**table["mount"]), source=table["source"])
    if "lens" in table:
        sensor = replace(sensor, lens=Lens(**table["lens"]))
    if "rider" in table:
        with limits.open_picture(mask) as image:
            sensor = replace(sensor, rider=np.asarray(image, bool))
    return sensor
