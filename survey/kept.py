"""A ride's measures, kept with it in the store of derived data."""

from __future__ import annotations

import json
import zlib
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.streams import STEPS
from deltarig.offline import derived, given
from deltarig.offline.geometry import Origin
from deltarig.offline.privacy import circle_names
from deltarig.offline.progress import Progress, quietly
from deltarig.offline.ride import Ride
from deltarig.perception.choice import desk_digest
from deltarig.survey import stereo
from deltarig.survey.measuring import measure_ride
from deltarig.survey.stations import Measures, Obstacle, Profile, Ramp, Side

NAME, FILE = "survey", "measures.npz"


class Kept(NamedTuple):
    measures: Measures
    damage: list[str]  # that was passed over while they were made


# A ride's folder may come from anybody, so its file can name only these, and is no pickle.
TYPES = {each.__name__: each for each in (Kept, Measures, Side, Profile, Obstacle, Ramp, Origin)}


def kept_measures(ride: Ride, progress: Progress = quietly) -> Kept:
    """Return a public ride's measures: the stored ones if they are current, or else new ones, which are stored."""
    recipe = _recipe(ride)
    if entry := derived.current(NAME, recipe):
        with suppress(OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile, zlib.error):
            return load(entry / FILE)
    measure = stereo.measure_ride if stereo.is_needed(ride) else measure_ride
    made = Kept(measure(ride, progress), list(ride.damage))
    # A ride that is read-only, one segment or still growing is measured each time.
    with suppress(OSError, InputError), derived.adding(NAME, recipe, replace=True) as draft:
        save(draft / FILE, made)
    return made


def _recipe(ride: Ride) -> derived.Recipe:
    return derived.Recipe.of(
        ride.path,
        "survey",
        *derived.HANDING_ON_CODE,
        results=derived.in_use(ride.path, STEPS),
        given=derived.fingerprint(file for name in given.NAMES for file in given.versions(ride.path, name)),
        models=desk_digest(),
        mounts=ride.calibration.as_json(),
        hidden=circle_names(ride),
        read=ride.size_bytes,  # a pull may have brought more since it was opened
        part=[ride.window_ns, sorted(ride.streams)],
    )


def save(file: Path, kept: Kept) -> None:
    arrays: dict[str, Any] = {}
    outline = json.dumps(_packed(kept, arrays))
    np.savez_compressed(file, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)


def load(file: Path) -> Kept:
    with np.load(file) as stored:
        return Kept(*_unpacked(json.loads(stored["outline"].tobytes()), stored))


def _packed(value: Any, arrays: dict[str, Any]) -> list[Any]:
    """Describe a value as JSON: the name of its type, and its parts. Its arrays are added to `arrays`."""
    name = type(value).__name__
    if isinstance(value, np.ndarray):
        key = str(len(arrays))
        arrays[key] = value
        return ["array", key]
    if is_dataclass(value):
        return [name, [_packed(each, arrays) for each in vars(value).values()]]
    if isinstance(value, dict):
        return ["dict", {key: _packed(each, arrays) for key, each in value.items()}]
    if isinstance(value, list):
        return ["list", [_packed(each, arrays) for each in value]]
    if isinstance(value, tuple):
        return [name if name in TYPES else "tuple", [_packed(each, arrays) for each in value]]
    return ["plain", value.item() if isinstance(value, np.generic) else value]


def _unpacked(packed: list[Any], arrays: Any) -> Any:
    name, parts = packed
    if name == "plain":
        return parts
    if name == "array":
        return arrays[parts]
    if name == "dict":
        return {key: _unpacked(each, arrays) for key, each in parts.items()}
    values = [_unpacked(each, arrays) for each in parts]
    if name == "list":
        return values
    return tuple(values) if name == "tuple" else TYPES[name](*values)
