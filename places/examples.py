"""The examples of each landmark, and the frames in which they were clicked."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.core.errors import DamageError, InputError
from deltarig.core.spans import overlaps
from deltarig.offline.labels.folder import MOMENT_NS
from deltarig.offline.labels.landmarks import examples
from deltarig.offline.privacy import public, zones_of
from deltarig.offline.ride import Ride
from deltarig.places.index import Frame


class Example(NamedTuple):
    """A picture, a landmark's mask in it, and the frame that it is of, if that is at hand and has a position."""

    rgb: np.ndarray
    mask: np.ndarray
    frame: Frame | None = None


class _HiddenError(Exception):
    """The moment lies in a privacy zone."""


def read_examples(labels: Path, rides: Sequence[Ride]) -> tuple[dict[str, list[Example]], list[str]]:
    """Read each landmark's examples, and place those that were clicked on these rides. Also returns notes."""
    stored = [(example, *example.read(labels)) for example in examples(labels)]
    if not stored:
        raise InputError(f"{labels}: it has no landmarks; name one in `deltarig label RIDE --out {labels}`")
    named: dict[str, list[Example]] = {example.name: [] for example, _, _ in stored}
    stored = [(example, rgb, mask) for example, rgb, mask in stored if mask.any()]
    if empty := sorted(named.keys() - {example.name for example, _, _ in stored}):
        raise InputError(f"{labels}: the landmark {empty[0]!r} has an empty mask; click it again in `deltarig label`")

    by_id = {ride.id: ride for ride in rides}

    @cache
    def public_ride(ride_id: str) -> Ride | None:
        return _public_ride(by_id[ride_id], rides) if ride_id in by_id else None

    notes = []
    for example, rgb, mask in stored:
        try:
            ride = public_ride(example.ride)
            frame = _frame_at(ride, example.moment * MOMENT_NS) if ride else None
        except _HiddenError:
            notes.append(f"{example.name!r}: an example from a privacy zone is left out; click it from outside")
            continue
        if not frame:
            why = "has no position at that moment" if ride else "is not at hand, or has no position"
            notes.append(
                f"{example.name!r}: its example's ride {example.ride!r} {why}, so a look-alike may be taken for it"
            )
        named[example.name].append(Example(rgb, mask, frame))
    return named, list(dict.fromkeys(notes))


def _public_ride(ride: Ride, rides: Sequence[Ride]) -> Ride | None:
    """Put a ride behind the zones of all the rides. Gives None if its pictures have no position."""
    try:
        if not (ride.has_position and ride.is_aligned(ride.pictures().stream)):
            return None
    except (InputError, DamageError):
        return None
    zones = zones_of(*rides)
    try:
        return public(ride, zones)
    except InputError as error:  # nothing of it is left
        raise _HiddenError from error


def _frame_at(ride: Ride, stamp_ns: int) -> Frame | None:
    if overlaps(ride.hidden_ns, stamp_ns - MOMENT_NS // 2, stamp_ns + MOMENT_NS // 2):
        raise _HiddenError
    picture = ride.pictures().near(stamp_ns, MOMENT_NS // 2)
    if picture and ride.trajectory.covers(picture.stamp_ns):
        return Frame(ride, picture.stamp_ns)
    return None
