"""Sum a ride's stations up in pieces of 5 m."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from deltarig.survey.measures import MEASURES, Measure
from deltarig.survey.stations import STATION_M, Measures, Presence, Profile, Reason

PIECE_M = 5.0
WHOLE = 0.85  # of a piece's stations: with fewer measured, its worst is not known
ENOUGH = 0.4  # the same, for its median


@dataclass(eq=False)
class Piece:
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
            presence = _presence(side.presence[own])
            summed = {each: summed_up(each, profile.at(own)) for each, profile in side.profiles.items()}
            unknown = [each for each, measure in summed.items() if np.isnan(measure.value)]
            reasons = {each: _reason(each, side.profiles[each].reasons[own], presence) for each in unknown}
            yield Piece(name, float(numbers[start] + 0.5) * PIECE_M, own, presence, summed, reasons)


def summed_up(name: str, profile: Profile) -> Measure:
    """Return the worst of some stations, or their median, as the measure's definition says."""
    definition, values = MEASURES[name], profile.values
    if not definition.worst:
        known = np.isfinite(values[:, 0])
        return Measure(*np.median(values[known], axis=0).tolist()) if known.mean() >= ENOUGH else Measure()
    if definition.is_rare:
        values = values[~np.isin(profile.reasons, [Reason.NOTHING_THERE, Reason.NO_SIDEWALK])]
    if not len(values):
        return Measure()
    worst = np.fmin if definition.at_least else np.fmax
    guess, low, high = worst.reduce(values).tolist()
    # One station is enough to fail a piece, but to pass it takes them all.
    sure = values[:, 1 if definition.at_least else 2]
    if np.isnan(sure).any():
        low, high = (np.nan, high) if definition.at_least else (low, np.nan)
    # A station with no best guess may yet be known to be worse than all that have one.
    if np.mean(np.isfinite(sure)) < WHOLE or guess > high or guess < low:
        guess = np.nan
    return Measure(guess, low, high)


def _presence(stations: np.ndarray) -> Presence:
    counts = np.bincount(stations, minlength=len(Presence))
    seen = 1 + int(np.argmax(counts[1:]))
    return Presence(seen) if counts[seen] >= ENOUGH * len(stations) else Presence.NOT_SEEN


def _reason(name: str, stations: np.ndarray, presence: Presence) -> Reason:
    """Tell why a piece has no best guess: the commonest cause that its stations were not measured."""
    if presence in (Presence.NO_SIDEWALK, Presence.CROSSING):
        return Reason.NO_SIDEWALK
    counts = np.bincount(stations, minlength=len(Reason))
    counts[[Reason.NONE, Reason.NOTHING_THERE, Reason.NO_SIDEWALK]] = 0
    if counts.any():
        return Reason(int(np.argmax(counts)))
    if Reason.NO_SIDEWALK in stations and not MEASURES[name].is_rare:
        return Reason.SIDEWALK_ENDS
    return Reason.NOTHING_THERE
