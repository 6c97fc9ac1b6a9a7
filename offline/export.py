"""Export a ride: the table of formats, and the one way in which their files reach the user's folder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from deltarig.core.drafts import UNFINISHED, whole_folder
from deltarig.core.errors import InputError
from deltarig.core.extras import naming_extras
from deltarig.core.streams import resolve
from deltarig.offline.notes import damage_notes
from deltarig.offline.outputs import check_room
from deltarig.offline.privacy import ANONYMOUS, hiding_notes, public, zones_of
from deltarig.offline.progress import Progress, quietly
from deltarig.offline.ride import Ride

# Each is `write(ride, out, options) -> notes`: it gets a public ride, and fills an empty draft folder.
FORMATS = {
    "raw": "deltarig.offline.exports.raw:write",
    "csv": "deltarig.offline.exports.tables:write",
    "dataset": "deltarig.offline.exports.dataset.write:write",
    "ros2": "deltarig.offline.exports.ros2:write",
    "kitti": "deltarig.offline.exports.kitti:write",
    "geojson": "deltarig.offline.exports.geojson:write",
    "laz": "deltarig.offline.exports.mapping.laz:write",
}
MANY_AS_DATASET = "deltarig.offline.exports.dataset.write:write_many"
LEAST_SPACING_M = 0.1


@dataclass(frozen=True)
class Options:
    progress: Progress = quietly
    spacing_m: float = 4.0  # between a data set's samples
    anonymize: bool | None = None  # None: only a data set is
    author: str = ""  # of a data set, for its datasheet
    licence: str = ""

    def __post_init__(self) -> None:
        if not self.spacing_m >= LEAST_SPACING_M:
            raise InputError(f"samples are at least {LEAST_SPACING_M} m apart, not {self.spacing_m:g} m")


def anonymizes(form: str, wish: bool | None) -> bool:
    """A data set exists to be published, so it is anonymous unless the user says no. Others are if the user says so."""
    return form == "dataset" if wish is None else wish


def export(
    ride: Ride | Sequence[Ride], form: str, out: Path, options: Options = Options()
) -> tuple[list[Path], list[str]]:
    """Export a ride, and return what was made in `out` and notes for the user. Nothing appears until all is whole.

    For a part of a ride, pass `ride.between(start_s, end_s).only(*streams)`. Privacy zones are left out.
    A data set may be of many rides.
    """
    rides = [ride] if isinstance(ride, Ride) else list(ride)
    _check(rides, form, out)
    options = replace(options, anonymize=anonymizes(form, options.anonymize))
    try:
        with naming_extras(), whole_folder(out) as draft:
            notes = (
                _write_one(rides[0], form, draft, options) if len(rides) == 1 else _write_many(rides, draft, options)
            )
            made = [out / entry.name for entry in sorted(draft.iterdir())]
    except OSError as error:
        where = error.filename if error.filename and UNFINISHED not in str(error.filename) else out
        raise InputError(f"{where}: {error.strerror or error}") from error
    return made, notes


def _check(rides: Sequence[Ride], form: str, out: Path) -> None:
    if form not in FORMATS:
        raise InputError(f"no format {form!r}; there are {', '.join(FORMATS)}")
    if not rides:
        raise InputError("there is no ride to export")
    if len(rides) > 1 and form != "dataset":
        raise InputError(f"only a dataset holds many rides; for a {form} of each, use `deltarig fleet process`")
    for names in [ride.id for ride in rides], [ride.path.name for ride in rides]:
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{twice[0]}: two of the rides have this name")
    check_room(out)
    if any(out.resolve() == ride.path.resolve() for ride in rides):
        raise InputError(f"{out}: this is the ride's own folder; export to another")


def _write_one(ride: Ride, form: str, draft: Path, options: Options) -> list[str]:
    ride = public(ride, hide=ANONYMOUS if options.anonymize else ())
    notes: list[str] = resolve(FORMATS[form])(ride, draft, options)
    options.progress("saving", 1.0)
    return hiding_notes(ride) + notes + damage_notes(ride)  # which fails if an erasure has landed meanwhile


def _write_many(rides: Sequence[Ride], draft: Path, options: Options) -> list[str]:
    zones, shown, notes = zones_of(*rides), [], []
    for ride in rides:
        try:
            shown.append(public(ride, zones, ANONYMOUS if options.anonymize else ()))
        except InputError as error:
            notes.append(f"left out: {error}")
    if not shown:
        raise InputError("all of these rides lie in privacy zones, or may do")
    notes += resolve(MANY_AS_DATASET)(shown, draft, options)
    options.progress("saving", 1.0)
    return notes + [f"{ride.id}: {note}" for ride in shown for note in hiding_notes(ride) + damage_notes(ride)]
