"""Class the ground of a street's map: by the edges that the survey traces, and by the votes of all the scans."""

import math

import numpy as np

from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import BACKGROUND, ROAD, SIDEWALK
from deltarig.survey import grass, islands
from deltarig.survey.images import closed, grown, mean_of_known, shifted, summed
from deltarig.survey.ribbon import ACROSS_M
from deltarig.survey.sections import traced
from deltarig.survey.sides import Roadside, Run, roadsides
from deltarig.survey.sidewalk import Sidewalk
from deltarig.survey.stations import LEFT, RIGHT, STATION_M, Presence
from deltarig.survey.street_map import CELL_M, StreetMap

SURE_VOTES, LEAST_VOTES = 0.9, 5  # in half a metre by half a metre
KERB_M, ROAD_REACH_M = 0.04, 12.0  # the road is followed so far from its middle, and ends at such a rise
BEHIND_M = 1.5  # so much behind a sidewalk's back is no sidewalk
BARE_SHARE = 0.25
NO_OPINION = UNKNOWN - 1


def ground_classes(street: StreetMap) -> np.ndarray:
    """Return an image of the map: road, sidewalk, background, or `UNKNOWN` where the map is not sure."""
    walk, road, other = (summed(each, 5, 5) for each in (street.walk, street.road, street.other))
    sure = np.maximum(SURE_VOTES * (walk + road + other), LEAST_VOTES)
    classes, sides = np.full(street.shape, UNKNOWN, np.uint8), roadsides(street)
    classes[other > sure] = BACKGROUND
    classes[_roadway(street, sides, road >= walk + other) & (road > sure)] = ROAD
    places_m = (np.argwhere(np.ones(street.shape))[:, ::-1] + 0.5) * CELL_M
    for name, side in sides.items():
        for run in side.runs:
            sidewalk = traced(street, name, run, math.nan)
            own = _along(sidewalk, _may_be_island(side, run))
            row, column = np.floor(sidewalk.ribbon.row_and_column(places_m)).astype(int)
            inside = np.flatnonzero((row >= 0) & (row < own.shape[0]) & (column >= 0) & (column < own.shape[1]))
            found = own[row[inside], column[inside]]
            classes.ravel()[inside[found != NO_OPINION]] = found[found != NO_OPINION]
    classes[~closed(street.has_ground, 7, 7) | street.standing] = UNKNOWN
    return classes


def _roadway(street: StreetMap, sides: dict[str, Roadside], like_road: np.ndarray) -> np.ndarray:
    """Follow the road outwards from its middle. Paving that the model takes for road lies beyond a kerb."""
    left_m, right_m = sides[LEFT].edge_m, sides[RIGHT].edge_m
    across = (left_m - right_m) / np.linalg.norm(left_m - right_m, axis=1, keepdims=True).clip(CELL_M)
    roadway = np.zeros(street.shape, bool)
    for way in (across, -across):
        steps_m = np.arange(0, ROAD_REACH_M, CELL_M)[:, None] * way[:, None]
        cells = street.cell((left_m + right_m)[:, None] / 2 + steps_m)
        level_m = mean_of_known(np.where(street.bare[cells], street.ground_m[cells], np.nan), 3, 1)
        ends = (shifted(level_m, 3, 1) - level_m > KERB_M) | ~like_road[cells]
        reached = ~np.maximum.accumulate(ends, axis=1)
        roadway[cells[0][reached], cells[1][reached]] = True
    return closed(roadway, 5, 5)


def _may_be_island(side: Roadside, run: Run) -> bool:
    """On a side that plainly lacks a sidewalk elsewhere, a short one may be a bed of gravel or a lay-by."""
    is_short = (run.stations.stop - run.stations.start) * STATION_M < islands.LONGEST_M
    return is_short and bool(np.mean(side.presence == Presence.NO_SIDEWALK) > BARE_SHARE)


def _along(sidewalk: Sidewalk, in_doubt: bool) -> np.ndarray:
    """Class the cells of a sidewalk's ribbon. An edge counts where the survey saw it, and less its error."""
    front, back, paving = sidewalk.front, sidewalk.back, sidewalk.paving
    columns, presence = np.arange(sidewalk.ribbon.shape[1]), grass.presence(sidewalk)[:, None]
    is_sure = (presence == Presence.SIDEWALK) & front.is_seen[:, None] & (not in_doubt)
    has_back = is_sure & back.is_seen[:, None]
    inner, outer = sidewalk.between(-front.error_m, -back.error_m), sidewalk.between(front.error_m, back.error_m)
    before = columns < (sidewalk.kerb - front.error_m / ACROSS_M)[:, None]
    is_verge = ~grown(~closed(paving.is_verge, 5, 11), 3, 5)
    is_paved = inner & ~paving.is_verge & (has_back | (paving.evidence > 0))
    cases = {
        SIDEWALK: is_sure & is_paved,
        BACKGROUND: (presence == Presence.NO_SIDEWALK) & inner
        | is_sure & ~outer & ~before & is_verge
        | has_back & sidewalk.between(0, BEHIND_M) & ~outer & (columns > back.column[:, None]) & (paving.evidence < 0),
        ROAD: is_sure & before & (columns > sidewalk.kerb[:, None] - 1.0 / ACROSS_M) & ~paving.is_verge,
        UNKNOWN: ~before & sidewalk.between(math.inf, BEHIND_M) & ~is_verge,
    }
    return np.select(list(cases.values()), list(cases), NO_OPINION).astype(np.uint8)
