"""A stored ride's trajectory: worked out once, then kept in the user's cache, since the ride may be read-only."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.streams import RECEIVER_KINDS, STEPS
from deltarig.core.withholding import PAUSED
from deltarig.offline import calibration, derived, given
from deltarig.offline.geometry import Origin
from deltarig.offline.recording import Recording
from deltarig.offline.storage import Stream
from deltarig.offline.trajectory import inputs, ppk, spool
from deltarig.offline.trajectory.track import Trajectory


def load(ride: Recording) -> Trajectory:
    """Return the body's trajectory over the whole ride. Raises `InputError` if the ride has no position at all."""
    mounts = _known_mounts(ride)
    recipe = derived.Recipe.of(
        ride.path,
        read=[ride.id, *(segment.size for segment in ride.segments)],
        ppk=derived.fingerprint(given.versions(ride.path, given.PPK)),
        mounts={name: mount.tolist() for name, mount in mounts.items()},
    )
    file = derived.cached("trajectories", recipe.parts)
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(file) as stored:
        origin, source, notes, delay_s = json.loads(str(stored["words"]))
        arrays = {name: stored[name] for name in stored if name != "words"}
        return Trajectory(**arrays, origin=Origin(*origin), source=source, notes=tuple(notes), gnss_delay_s=delay_s)
    made = work_out(ride, mounts)
    with suppress(OSError, InputError):  # the disk may be full, or the ride still growing
        _keep(made, recipe, file)
    return made


def work_out(ride: Recording, mounts: dict[str, np.ndarray]) -> Trajectory:
    """Estimate the trajectory from the fixes or a PPK solution, and the first IMU that can be fused with them."""
    fixes, notes = inputs.read_fixes_and_notes(ride)
    name = "GNSS"
    if solution := given.newest(ride.path, given.PPK):
        fixes, name = ppk.merged(ride, fixes, solution), "PPK"
    receiver = inputs.receiver(ride)
    if not len(fixes) or receiver is None:
        raise InputError(f"{ride.path}: no position: the ride has no GNSS fix")

    from deltarig.offline.trajectory.estimate import estimate
    from deltarig.offline.trajectory.fusion import Rig

    antenna = mounts.get(receiver.name)
    if antenna is None:
        notes.append(f"{receiver.sensor} has no mount, so this is the track of its antenna and not of the ground")
    unaligned = [each.name for each in ride.streams.values() if not each.is_aligned and each.kind in inputs.IMU_KINDS]
    notes += [f"{each} is not on the ride's clock, and is left out" for each in unaligned]
    sensed = {each.name for each in ride.streams.values() if each.kind not in STEPS}  # a result's gap is wider
    pauses = [(each.first_ns, each.last_ns) for each in ride.withheld if each.stage == PAUSED and each.stream in sensed]
    pauses += [(cut.tally.first_ns, cut.tally.last_ns) for cut in ride.cuts if cut.kind not in STEPS]
    choices: list[Stream | None] = [*inputs.imus(ride)]
    for imu in choices or [None]:
        made = estimate(
            fixes,
            inputs.read_motion(ride, imu) if imu else None,
            Rig(mounts.get(imu.name) if imu else None, None if antenna is None else antenna[:3, 3]),
            ride_ns=ride.span_ns,
            pauses_ns=np.array(pauses, np.int64).reshape(-1, 2),
            names=(name, imu.name if imu else ""),
        )
        notes += made.notes
        if made.source != f"{name} alone":
            break
    return replace(made, notes=tuple(dict.fromkeys(notes)))


def _known_mounts(ride: Recording) -> dict[str, np.ndarray]:
    found = calibration.load(ride)
    names = [each.name for each in ride.streams.values() if each.kind in (*RECEIVER_KINDS, *inputs.IMU_KINDS)]
    return {name: found.body_from(name) for name in names if found.is_known(name)}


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
