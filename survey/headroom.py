"""The room over a sidewalk: up to what hangs there, or as far up as rays were seen to go through."""

from __future__ import annotations

import numpy as np

from deltarig.survey.images import grown, quantile
from deltarig.survey.ribbon import ACROSS_M, ALONG_M, IN_THE_WAY_M, SKY_M, SQUARES
from deltarig.survey.sidewalk import Sidewalk
from deltarig.survey.stations import Profile, Reason
from deltarig.survey.things import State

MARGIN_M = 0.3  # what hangs nearer than this to an edge, or to what stands, is in nobody's way
LEAST_POINTS, LEAST_LOOKS = 12, 3  # of a thing that hangs
UNDER_M, OVER_M = 0.1, 0.04  # its range: its lowest part may lie between two beams
HEIGHTS_M = np.arange(IN_THE_WAY_M, SKY_M + 0.01, 0.15)  # at which the rays are asked
EVERY_ROWS, LANES, LEAST_SEEN_M = 3, 5, 1.9


def headroom(walk: Sidewalk) -> Profile:
    ribbon, margin = walk.ribbon, round(MARGIN_M / ACROSS_M)
    near_things = grown(walk.solid | walk.doubtful, 2 * margin + 1, 2 * margin + 1)[SQUARES // 2 :: SQUARES]
    way = walk.between(-MARGIN_M, -MARGIN_M) & ~near_things & walk.seen
    hangs = np.flatnonzero((ribbon.above_m >= IN_THE_WAY_M) & (ribbon.state == State.FIXED) & way.ravel()[ribbon.cells])
    hangs = hangs[np.argsort(ribbon.row[hangs])]
    borders = np.searchsorted(ribbon.row[hangs], np.arange(-1, len(way) + 2))

    lowest_m, ends_m = np.full(len(way), np.nan), np.full((len(way), 2, 3), np.nan)
    for row in np.flatnonzero(borders[3:] - borders[:-3] >= LEAST_POINTS):
        own = hangs[borders[row] : borders[row + 3]]
        own = own[np.argsort(ribbon.above_m[own])]
        # The lowest place that is no stray return, and that was seen from several positions.
        third_look = np.sort(np.unique(ribbon.look[own], return_index=True)[1])[LEAST_LOOKS - 1 : LEAST_LOOKS]
        if len(third_look):
            lowest = own[max(third_look[0], len(own) // 100)]
            lowest_m[row] = ribbon.above_m[lowest]
            ends_m[row] = ribbon.place_m(ribbon.row[lowest], ribbon.column[lowest])
            ends_m[row, 1, 2] += lowest_m[row]

    free_m = _seen_free_m(walk, way)
    low_m = np.where(np.isfinite(lowest_m), lowest_m - UNDER_M, free_m)
    reasons = np.where(np.isfinite(free_m), Reason.NOTHING_THERE, Reason.NOT_SEEN_OVERHEAD)
    return walk.profile(np.column_stack([lowest_m, low_m, lowest_m + OVER_M]), reasons, ends_m)


def _seen_free_m(walk: Sidewalk, way: np.ndarray) -> np.ndarray:
    """Return for each row the height up to which the way was seen to be empty. NaN if that is under a tall head's."""
    ribbon, rows = walk.ribbon, np.arange(0, len(way), EVERY_ROWS)
    # Lanes are spread over the way's own cells. A row that has none is asked in the sidewalk's middle.
    wanted = way[rows].sum(axis=1, keepdims=True) * (np.arange(LANES) + 0.5) / LANES
    columns = (way[rows].cumsum(axis=1)[:, None, :] > wanted[:, :, None]).argmax(axis=2)
    columns = np.where(wanted > 0, columns, walk.middle[rows, None])
    ground_m = ribbon.place_m(rows[:, None] + 0.5, columns + 0.5) - ribbon.street.corner_m
    places_m = ground_m[:, :, None, :] + HEIGHTS_M[:, None] * (0, 0, 1)
    ended, through = (each.reshape(places_m.shape[:3]) for each in ribbon.street.sight.counts(places_m.reshape(-1, 3)))
    is_free = (through >= 2) & (through > 2 * ended)
    is_free[:, :, 0] = True  # people fill the lowest layer
    free_m = HEIGHTS_M[np.minimum.accumulate(is_free, axis=2).sum(axis=2) - 1]
    along = round(0.3 / ALONG_M / EVERY_ROWS)
    beside_m = np.hstack([np.roll(free_m, each, axis=0) for each in (-along, 0, along)])
    found_m = quantile(beside_m, 0.3).repeat(EVERY_ROWS)[: len(way)]
    return np.where(found_m >= LEAST_SEEN_M, found_m, np.nan)
