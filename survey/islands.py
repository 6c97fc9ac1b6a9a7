"""Paving that leads nowhere is no sidewalk: a bed of gravel, a lay-by or a driveway, on a side that has none."""

from __future__ import annotations

from itertools import pairwise
from typing import TypeVar

import numpy as np

from deltarig.survey.images import runs
from deltarig.survey.stations import STATION_M, Measures, Obstacle, Presence, Ramp

Thing = TypeVar("Thing", Obstacle, Ramp)
LONGEST_M, LEAST_BARE_M = 40.0, 4.0  # of an island, and of the stretch with no sidewalk at each of its ends


def drop_islands(measures: Measures) -> None:
    """Join stretches with no sidewalk across what lies between them, if that is short and was not ridden on."""
    for name, side in measures.sides.items():
        is_bare = side.presence == Presence.NO_SIDEWALK
        bare = [run for run in runs(is_bare) if (run.stop - run.start) * STATION_M >= LEAST_BARE_M]
        for before, after in pairwise(bare):
            between = slice(before.stop, after.start)
            first_m, last_m = measures.distance_m[[before.stop - 1, after.start]]
            around = np.abs(measures.distance_m - (first_m + last_m) / 2) < 1.5 * (last_m - first_m)
            is_usual = is_bare[around].sum() * STATION_M > (last_m - first_m) / 2
            if last_m - first_m < LONGEST_M and is_usual and not side.ridden[between].any():
                side.presence[between][side.presence[between] != Presence.CROSSING] = Presence.NO_SIDEWALK
                side.place_m[between] = np.where(
                    np.isnan(side.edges_m[between, 0]), side.place_m[between], side.edges_m[between, 0]
                )
                measures.obstacles = _outside(measures.obstacles, name, first_m, last_m)
                measures.ramps = _outside(measures.ramps, name, first_m, last_m)
        side.clear()


def _outside(things: list[Thing], side: str, first_m: float, last_m: float) -> list[Thing]:
    return [each for each in things if each.side != side or not first_m < each.distance_m < last_m]
