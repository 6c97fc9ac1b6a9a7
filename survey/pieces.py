"""Sum a ride's stations up in pieces of 5 m."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from deltarig.survey.measures import MEASURES, Measure
from deltarig.survey.stations import STATION_M, Measures, Presence, Profile, Reason

PIECE_M = 5.0
WHOLE = 0.85  # of a piece's stations: with fewer measured, its worst is not known
ENOUGH = 0.4  # the same, for its median


class Piece(NamedTuple):
    """One side of 5 m of the route."""

    side: str
    distance_m: float  # of its middle
    stations: slice
    presence: Presence
    measures: dict[str, Measure]
    reasons: dict[str, Reason]  # of the measures that have no best guess


def pieces(measures: Measures) -> Iterator[Piece]:
    """Yield the left and the right of each 5 m, if over half of it has stations."""
    numbers = measures.distance_m // PIECE_M
    borders = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1))
    for start, stop in pairwise(borders.tolist()):
        if (stop - start) * STATION_M <= PIECE_M / 2:
            continue
        own = slice(start, stop)
        for name, side in measures.sides.items():
            summed = {each: summed_up(each, profile.at(own)) for each, profile in side.profiles.items()}
            reasons = {each: _usual_reason(side.profiles[each].at(own)) for each in summed if np.isnan(summed[each][0])}
            yield Piece(name, (numbers[start] + 0.5) * PIECE_M, own, _presence(side.presence[own]), summed, reasons)


def summed_up(name: str, profile: Profile) -> Measure:
    """Return the worst of some stations, or their median, as the measure's definition says."""
    definition, values = MEASURES[name], profile.values
    if not definition.worst:
        known = np.isfinite(values[:, 0])
        return Measure(*np.median(values[known], axis=0).tolist()) if known.mean() >= ENOUGH else Measure()
    values = values[profile.reasons != Reason.NOTHING_THERE] if definition.is_rare else values
    if not len(values):
        return Measure()
    worst = np.fmin if definition.at_least else np.fmax
    guess, low, high = worst.reduce(values).tolist()
    # One station is enough to fail a piece, but to pass it takes them all.
    sure = values[:, 1 if definition.at_least else 2]
    if np.isnan(sure).any():
        low, high = (np.nan, high) if definition.at_least else (low, np.nan)
    if np.mean(np.isfinite(sure)) < WHOLE:
        guess = np.nan
    return Measure(guess, low, high)


def _presence(stations: np.ndarray) -> Presence:
    counts = np.bincount(stations, minlength=len(Presence))
    seen = 1 + int(np.argmax(counts[1:]))
    return Presence(seen) if counts[seen] >= ENOUGH * len(stations) else Presence.NOT_SEEN


def _usual_reason(profile: Profile) -> Reason:
    return Reason(1 + int(np.argmax(np.bincount(profile.reasons, minlength=len(Reason))[1:])))
