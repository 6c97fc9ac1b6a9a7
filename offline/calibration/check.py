"""The calibration that readers get: the stated one, checked against the ride, with what is clearly wrong corrected.

The outcome is derived data. It is kept in the user's cache, since the ride may be read-only.
"""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from deltarig.core.errors import InputError
from deltarig.core.settings import Mount, PrivacySettings
from deltarig.core.zones import desk_zones
from deltarig.offline import derived
from deltarig.offline.calibration import store
from deltarig.offline.calibration.model import MEASURED, Calibration
from deltarig.offline.recording import Recording

LEAST_SCANS, LEAST_TO_DOUBT = 10, 30  # to measure a lidar that has no mount, and to doubt one that has


def load(ride: Recording) -> Calibration:
    """Return the ride's calibration, with each mount that it clearly shows to be wrong corrected and noted."""
    stated = store.stated(ride)
    if not _needs_check(ride, stated):
        return stated
    zones = desk_zones() + PrivacySettings.model_validate(ride.settings.get("privacy", {})).zones
    recipe = derived.Recipe.of(
        ride.path,
        read=[ride.id, *(segment.size for segment in ride.segments)],
        stated=stated.as_json(),
        zones=sorted({(zone.lat_deg, zone.lon_deg, zone.radius_m) for zone in zones}),
    )
    file = derived.cached("mounts", recipe.parts)
    with suppress(OSError, ValueError, KeyError, TypeError):
        return _with_outcome(stated, json.loads(file.read_bytes()))

    from deltarig.offline.calibration.unasked import wrong_mounts

    mounts, notes = wrong_mounts(ride, stated, zones)
    outcome = {"mounts": {name: mount.model_dump() for name, mount in mounts.items()}, "notes": notes}
    with suppress(OSError, InputError), derived.caching(file) as draft:  # the disk may be full, or the ride growing
        recipe.check()
        draft.write_text(json.dumps(outcome), "utf-8")
    return _with_outcome(stated, outcome)


def _needs_check(ride: Recording, stated: Calibration) -> bool:
    """Whether a lidar has scans enough to tell, and `deltarig calibrate` has not measured the mounts already."""
    lidars = [stream for stream in ride.streams.values() if stream.role == "lidar"]
    least = [LEAST_TO_DOUBT if stated.is_known(stream.name) else LEAST_SCANS for stream in lidars]
    has_scans = any(stream.total.messages >= scans for stream, scans in zip(lidars, least, strict=True))
    return has_scans and not store.findings(ride)


def _with_outcome(stated: Calibration, outcome: dict[str, Any]) -> Calibration:
    sensors = dict(stated.sensors)
    for name, mount in outcome["mounts"].items():
        sensors[name] = replace(sensors[name], mount=Mount(**mount), source=MEASURED)
    return replace(stated, sensors=sensors, notes=tuple(outcome["notes"]))
