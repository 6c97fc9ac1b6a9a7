"""Rides as a data set: their files, one index that is split by place, a datasheet and checksums."""

import json
from collections.abc import Sequence
from pathlib import Path

from deltarig.core.errors import InputError
from deltarig.offline.export import Options
from deltarig.offline.exports.dataset.contents import Written, write_contents
from deltarig.offline.exports.dataset.datasheet import cards_used, datasheet
from deltarig.offline.exports.dataset.index import write_checksums, write_index
from deltarig.offline.exports.dataset.splits import add_splits
from deltarig.offline.labels.data_set import CARDS
from deltarig.offline.ride import Ride


def write(ride: Ride, out: Path, options: Options) -> list[str]:
    written = write_contents(ride, out, Path(), options)
    return written.notes + _finish([(ride, written)], out, options)


def write_many(rides: Sequence[Ride], out: Path, options: Options) -> list[str]:
    """Give each ride a folder of its own. One with no route is left out."""
    parts, notes = [], []
    for ride in rides:
        if ride.has_trajectory:
            written = write_contents(ride, out, Path(ride.path.name), options)
            parts.append((ride, written))
            notes += [f"{ride.id}: {note}" for note in written.notes]
        else:
            notes.append(f"{ride.id} is left out: it has no route")
    if not parts:
        raise InputError("none of these rides has a route, which needs fixes or a lidar")
    return notes + _finish(parts, out, options)


def _finish(parts: Sequence[tuple[Ride, Written]], out: Path, options: Options) -> list[str]:
    options.progress("index", 1)
    samples = [sample for _, written in parts for sample in written.samples]
    clips = [clip for _, written in parts for clip in written.clips]
    notes = add_splits(samples, clips)
    write_index(samples, out / "index")
    if clips:
        write_index(clips, out / "sounds")
    cards = cards_used(parts, options)
    (out / "DATASHEET.md").write_text(datasheet(parts, cards, options), "utf-8")
    (out / CARDS).write_text(json.dumps(cards, indent=1), "utf-8")
    write_checksums(out)
    return notes if len(parts) > 1 else []
