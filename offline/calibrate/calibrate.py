"""`deltarig calibrate` as a function: correct a ride's calibration, save it, and say what was found."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.errors import InputError
from deltarig.offline.calibrate.history import as_findings, since_last_ride
from deltarig.offline.calibrate.rider import with_camera_masks, with_lidar_masks
from deltarig.offline.calibration import store
from deltarig.offline.calibration.estimate import AXES, ROUNDING, WIDEST_MARGINS, Estimate, difference
from deltarig.offline.calibration.evidence import Evidence
from deltarig.offline.calibration.measurements import Measurements, refined
from deltarig.offline.calibration.model import Calibration
from deltarig.offline.calibration.typed import with_typed
from deltarig.offline.progress import Progress, quietly
from deltarig.offline.ride import Ride

CORRECTED, CONFIRMED, UNTOLD = "corrected", "confirmed", "not told"


def calibrate(ride: Ride, typed: Path | None = None, progress: Progress = quietly) -> dict[str, Any]:
    """Refine the mounts from the ride, or else take those of the file as they are. Returns what `--json` prints."""
    if not ride.path.is_dir():
        raise InputError(f"{ride.path}: this is one segment; name the ride's folder")
    before = store.stated(ride.recording)
    if typed:
        found, after = Measurements(), with_typed(before, typed)
    else:
        evidence = Evidence(ride.recording, progress)
        masked = with_camera_masks(before, evidence, ride.of_kind("camera"))
        found = evidence.measure(masked)
        after = with_lidar_masks(refined(masked, found), evidence, found)
    saved = store.save(ride.recording, after, as_findings(found.estimates)) if typed or found.estimates else None
    compared, moves = since_last_ride(ride, found.estimates, progress)
    sensors = after.as_json()
    for name, estimate in found.estimates.items():
        sensors[name] |= {"residual": estimate.residual, "axes": _axes(name, estimate, before, after)}
    for name, cause in found.untold.items():
        sensors[name]["untold"] = cause
    return {
        "sensors": sensors,
        "compared_with": compared,
        "moved": [{**move._asdict(), "by": round(move.by, 3)} for move in moves],
        "saved": saved and str(saved),
        "settings": settings_lines(store.logged(ride.recording), after),
    }


def settings_lines(logged: Calibration, now: Calibration) -> str:
    """Write as TOML what differs from the settings that the ride was recorded with."""
    tables = []
    for name, sensor in now.sensors.items():
        lines = ""
        for key in "mount", "lens":
            value = getattr(sensor, key)
            if value != getattr(logged.sensors[name], key):
                fields = ", ".join(f"{field} = {number}" for field, number in value.model_dump(mode="json").items())
                lines += f"{key} = {{ {fields} }}\n"
        if lines:
            tables.append(f"[sensors.{name}]\n{lines}")
    return "\n".join(tables)


def _axes(name: str, estimate: Estimate, before: Calibration, after: Calibration) -> dict[str, Any]:
    """Say for each axis how far off the mount was, within what margin, and what was done about it."""
    mount, axes = before.body_from(name), {}
    off, changed = estimate.off(mount), abs(difference(mount, after.body_from(name))) > ROUNDING
    for place, (axis, margin) in enumerate(zip(AXES, estimate.margin, strict=True)):
        verdict = CORRECTED if changed[place] else CONFIRMED if margin <= WIDEST_MARGINS[place] else UNTOLD
        figures = [round(float(each), 3) if np.isfinite(margin) else None for each in (off[place], margin)]
        axes[axis] = {"off": figures[0], "margin": figures[1], "verdict": verdict}
    return axes
