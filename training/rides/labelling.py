"""Make model-labelled frames of a user's rides: a bounded sample of them, behind the privacy gate."""

import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from deltarig.core.drafts import whole_folder
from deltarig.core.errors import InputError
from deltarig.offline import derived, open_ride
from deltarig.offline.labels.folder import LabelledFrame, Sensor, labelled
from deltarig.offline.notes import damage_notes, mount_notes
from deltarig.offline.privacy import circle_names, hiding_notes, public, zones_of
from deltarig.offline.ride import Ride
from deltarig.perception.model import load_model
from deltarig.perception.sidewalk import warm_up
from deltarig.survey.looks import require_placed
from deltarig.survey.pictures import why_unfit
from deltarig.training.rides.frames import Teachers, sections_of, write_section

MOST_RIDES, MOST_SECTIONS, MOST_FRAMES = 10, 30, 600
CLOSEST_M = 1.0  # between two frames
Say = Callable[[str], None]


def teachers_for(sensor: Sensor, start: Path | None) -> Teachers:
    """The model that is to learn takes our place as its own sensor's teacher."""
    sidewalk = load_model("sidewalk", start if sensor == "lidar" else None)
    warm_up(sidewalk)
    return Teachers(sidewalk, load_model("street", start) if sensor == "camera" else None)


def usable_rides(paths: Sequence[Path], sensor: Sensor, say: Say) -> list[Ride]:
    """Draw up to `MOST_RIDES` that can teach a sensor's model. One that cannot is noted, or refused if none can."""
    stored = [open_ride(path) for path in paths]
    zones, usable, refusals = zones_of(*stored), {}, []
    for number in random.Random(0).sample(range(len(stored)), len(stored)):
        try:
            ride = public(stored[number], zones)
            notes = _checked(ride, sensor)
        except InputError as error:
            refusals.append(error)
            continue
        usable[number] = ride
        for note in notes:
            say(f"note: {ride.id}: {note}")
        if len(usable) == MOST_RIDES:
            break
    if not usable:
        raise refusals[0]
    for refusal in refusals:
        say(f"note: left out {refusal}")
    return [usable[number] for number in sorted(usable)]


def _checked(ride: Ride, sensor: Sensor) -> list[str]:
    """Refuse a ride that cannot teach, and return notes on one that can."""
    if not ride.of_kind("lidar"):
        raise InputError(f"{ride.path}: it has no lidar, and only scans make the map that teaches")
    streams = [ride.stream_of("lidar").name]
    if sensor == "camera":
        camera = ride.stream_of("camera").name
        if cause := why_unfit(ride, camera):
            raise InputError(f"{ride.path}: the map cannot be projected into {camera}: {cause}")
        if not ride.calibration.is_known(camera):
            raise InputError(f"{ride.path}: the mount of {camera} is not known; see `deltarig calibrate`")
        streams.append(camera)
    require_placed(ride, streams[0])
    notes = mount_notes(ride, streams) + hiding_notes(ride)
    if ride.trajectory.origin is None:
        notes.append("it has no GNSS fix, so it cannot be told whether another ride took the same streets")
    return notes


def recipe(rides: Sequence[Ride], teachers: Teachers) -> list[object]:
    """Describe all that the frames are made from, so that a run resumes only while none of it has changed."""
    return [[each and each.sha256 for each in teachers], *map(_recipe, rides)]


def _recipe(ride: Ride) -> object:
    mounts = ride.calibration.as_json()
    return derived.Recipe.of(ride.path, "survey", id=ride.id, mounts=mounts, hidden=circle_names(ride)).parts


def labelled_rides(
    rides: Sequence[Ride], sensor: Sensor, teachers: Teachers, work: Path, say: Say
) -> list[LabelledFrame]:
    """Label sections from all over the rides, each into a folder in `work`. Finished ones are not made again."""
    frames = [frame for folder in _folders(rides, sensor, teachers, work, say) for frame in labelled(folder, sensor)]
    for ride in rides:
        for note in damage_notes(ride):
            say(f"note: {ride.id}: {note}")
    if not any(frame.about["has_sidewalk"] for frame in frames):
        shutil.rmtree(work, ignore_errors=True)
        raise InputError(
            "the survey is sure of no sidewalk along these rides; try `deltarig survey`, and check the mounts"
        )
    return frames


def _folders(rides: Sequence[Ride], sensor: Sensor, teachers: Teachers, work: Path, say: Say) -> Iterator[Path]:
    every = [(ride, section) for ride in rides for section in sections_of(ride)]
    chosen = [every[int(number)] for number in np.linspace(0, len(every) - 1, min(len(every), MOST_SECTIONS))]
    every_m = max(CLOSEST_M, sum(section.last_m - section.first_m for _, section in chosen) / MOST_FRAMES)
    for number, (ride, section) in enumerate(chosen, 1):
        folder = work / f"section-{number}"
        if not folder.exists():
            say(f"mapping section {number} of {len(chosen)}")
            with whole_folder(folder) as draft:
                write_section(ride, section, draft, [sensor], every_m, teachers)
        yield folder
