"""A stored ride's trajectory: worked out once, then kept in the user's cache, since the ride may be read-only."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from deltarig.core.errors import InputError
from deltarig.offline import calibration, derived, given
from deltarig.offline.geometry import Origin
from deltarig.offline.recording import Recording
from deltarig.offline.trajectory import spool
from deltarig.offline.trajectory.track import Trajectory


def load(ride: Recording) -> Trajectory:
    """Return the body's trajectory over the whole ride. Raises `InputError` if the ride has no position at all."""
    mounts = calibration.load(ride)
    recipe = derived.Recipe.of(
        ride.path,
        read=[ride.id, *(segment.size for segment in ride.segments)],
        ppk=derived.fingerprint(given.versions(ride.path, given.PPK)),
        mounts={name: [sensor.mount.model_dump(mode="json"), sensor.source] for name, sensor in mounts.sensors.items()},
    )
    file = derived.cached("trajectories", recipe.parts)
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(file) as stored:
        origin, source, notes, delay_s = json.loads(str(stored["words"]))
        arrays = {name: stored[name] for name in stored if name != "words"}
        return Trajectory(
            **arrays, origin=origin and Origin(*origin), source=source, notes=tuple(notes), gnss_delay_s=delay_s
        )
    from deltarig.offline.trajectory.choosing import work_out

    made = work_out(ride, mounts)
    with suppress(OSError, InputError):  # the disk may be full, or the ride still growing
        _keep(made, recipe, file)
    return made


def _keep(made: Trajectory, recipe: derived.Recipe, file: Path) -> None:
    """Store a trajectory as `np.savez` would, but with one array in memory at a time."""
    arrays = {name: value for name, value in vars(made).items() if isinstance(value, np.ndarray)}
    arrays["words"] = np.array(json.dumps([made.origin, made.source, made.notes, made.gnss_delay_s]))
    with derived.caching(file) as draft, ZipFile(draft, "w") as archive:
        recipe.check()
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
            spool.release_pages()
