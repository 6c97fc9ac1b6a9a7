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


def load(ride: Recording, with_fixes: bool = True) -> Trajectory:
    """Return the body's trajectory over the whole ride. Raises `InputError` if nothing tells of one."""
    mounts = calibration.load(ride)
    recipe = derived.Recipe.of(
        ride.path,
        read=[ride.id, *(segment.size for segment in ride.segments)],
        with_fixes=with_fixes,
        ppk=derived.fingerprint(given.versions(ride.path, given.PPK)),
        mounts={name: [sensor.mount.model_dump(mode="json"), sensor.source] for name, sensor in mounts.sensors.items()},
    )
    file = derived.cached("trajectories", recipe.parts)
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(file) as stored:
        facts = json.loads(str(stored["facts"]))
        facts |= {"origin": facts["origin"] and Origin(*facts["origin"]), "notes": tuple(facts["notes"])}
        return Trajectory(**{name: stored[name] for name in stored if name != "facts"}, **facts)
    from deltarig.offline.trajectory.choosing import work_out

    made = work_out(ride, mounts, with_fixes)
    with suppress(OSError, InputError):  # the disk may be full, or the ride still growing
        _keep(made, recipe, file)
    return made


def _keep(made: Trajectory, recipe: derived.Recipe, file: Path) -> None:
    """Store a trajectory as `np.savez` would, but with one array in memory at a time."""
    arrays = {name: value for name, value in vars(made).items() if isinstance(value, np.ndarray)}
    arrays["facts"] = np.array(json.dumps({name: value for name, value in vars(made).items() if name not in arrays}))
    with derived.caching(file) as draft, ZipFile(draft, "w") as archive:
        recipe.check()
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
            spool.release_pages()
