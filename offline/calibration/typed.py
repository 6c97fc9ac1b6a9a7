"""A correction that the user typed: `mount` and `lens` by sensor, as in the settings."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import tomli
from pydantic import Field, ValidationError

from deltarig.core.errors import InputError
from deltarig.core.settings import MAX_FILE_BYTES, Lens, Mount, Table, load_settings
from deltarig.offline.calibration.model import TYPED, Calibration, Sensor

MOST_MOUNT_M, MOST_BASELINE_M = 30.0, 2.0  # more than these were meant as centimetres or millimetres


class _Typed(Table):
    mount: Mount | None = None
    lens: Lens | None = None


class _Correction(Table):
    sensors: dict[str, _Typed] = Field(default_factory=dict)


def with_typed(calibration: Calibration, path: Path) -> Calibration:
    """What the file leaves out stays as it is. The file may be a unit's whole settings."""
    sensors = dict(calibration.sensors)
    tables = {name: table for name, table in _read(path).items() if table.mount or table.lens}
    if not tables:
        raise InputError(f"{path}: gives no `mount` and no `lens`")
    for name, table in tables.items():
        if name not in sensors:
            raise InputError(f"{path}: the ride has no sensor {name!r}; there are {', '.join(sensors)}")
        if cause := _fault(sensors[name], table):
            raise InputError(f"{path}: sensors.{name}.{cause}")
        if table.mount:
            mount = sensors[name].mount.model_copy(update=table.mount.model_dump(exclude_unset=True))
            sensors[name] = replace(sensors[name], mount=mount, source=TYPED)
        sensors[name] = replace(sensors[name], lens=table.lens or sensors[name].lens)
    return replace(calibration, sensors=sensors)


def _read(path: Path) -> dict[str, _Typed]:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path}: over 1 MB, too large for a correction")
    try:
        tables = tomli.loads(data.decode("utf-8-sig"))
        sensors = tables.get("sensors")
        if not (isinstance(sensors, dict) and any(isinstance(t, dict) and "driver" in t for t in sensors.values())):
            return _Correction.model_validate(tables).sensors
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except tomli.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        place, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, [str(path), place, cause]))) from error
    whole = load_settings(path).sensors
    return {name: _Typed(mount=each.mount, lens=getattr(each, "lens", None)) for name, each in whole.items()}


def _fault(sensor: Sensor, table: _Typed) -> str | None:
    if table.mount and max(map(abs, table.mount.xyz_m)) > MOST_MOUNT_M:
        return f"mount: xyz_m is in metres, and {list(table.mount.xyz_m)} is over {MOST_MOUNT_M:.0f} m from the scooter"
    if not (lens := table.lens):
        return None
    if not sensor.eye_px:
        return "lens: the ride has no pictures from this sensor"
    if not sensor.rectified:
        return f"lens: {sensor.why_no_lens}"
    if lens.baseline_m > MOST_BASELINE_M:
        return f"lens: baseline_m is in metres, and {lens.baseline_m:g} is over {MOST_BASELINE_M:.0f} m"
    width, height = sensor.eye_px
    if max(abs(lens.cx_px / width - 0.5), abs(lens.cy_px / height - 0.5)) > 0.25:
        return f"lens: its centre is far from that of the stored {width}x{height} pictures; scale it to their size"
    return None
