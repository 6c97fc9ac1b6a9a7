"""Export a ride: the table of formats, and the one way in which their files reach the user's folder."""

from dataclasses import dataclass
from pathlib import Path

from deltarig.core.drafts import UNFINISHED, whole_folder
from deltarig.core.errors import InputError
from deltarig.core.extras import naming_extras
from deltarig.core.streams import resolve
from deltarig.offline.notes import damage_notes
from deltarig.offline.outputs import check_room
from deltarig.offline.privacy import ANONYMOUS, hiding_notes, public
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
LEAST_SPACING_M = 0.1


@dataclass(frozen=True)
class Options:
    progress: Progress = quietly
    spacing_m: float = 4.0  # between a data set's samples
    anonymize: bool = False
    author: str = ""  # of a data set, for its datasheet
    licence: str = ""

    def __post_init__(self) -> None:
        if not self.spacing_m >= LEAST_SPACING_M:
            raise InputError(f"samples are at least {LEAST_SPACING_M} m apart, not {self.spacing_m:g} m")


def export(ride: Ride, form: str, out: Path, options: Options = Options()) -> tuple[list[Path], list[str]]:
    """Export a ride, and return what was made in `out` and notes for the user. Nothing appears until all is whole.

    For a part of a ride, pass `ride.between(start_s, end_s).only(*streams)`. Privacy zones are left out.
    """
    if form not in FORMATS:
        raise InputError(f"no format {form!r}; there are {', '.join(FORMATS)}")
    check_room(out)
    if out.resolve() == ride.path.resolve():
        raise InputError(f"{out}: this is the ride's own folder; export to another")
    try:
        ride = public(ride, hide=ANONYMOUS if options.anonymize else ())
        with naming_extras(), whole_folder(out) as draft:
            notes = resolve(FORMATS[form])(ride, draft, options)
            options.progress("saving", 1.0)
            notes = hiding_notes(ride) + notes + damage_notes(ride)  # which fails if an erasure has landed meanwhile
            made = [out / entry.name for entry in sorted(draft.iterdir())]
    except OSError as error:
        where = error.filename if error.filename and UNFINISHED not in str(error.filename) else out
        raise InputError(f"{where}: {error.strerror or error}") from error
    return made, notes
