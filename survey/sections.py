"""Measure one section of a route: map it, find its sidewalks, and carry their measures to the route's stations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pkgutil import resolve_name

import numpy as np

from deltarig.survey import grass, kerbs, room
from deltarig.survey.corners import corner
from deltarig.survey.line import Line
from deltarig.survey.measures import MEASURES
from deltarig.survey.ribbon import ALONG_M, Ribbon
from deltarig.survey.sides import OUTWARDS, Roadside, Run, roadsides
from deltarig.survey.sidewalk import Sidewalk
from deltarig.survey.stations import STATION_M, Measures, Obstacle, Presence, Profile, Ramp, Side
from deltarig.survey.street_map import CELL_M, StreetMap

GUIDE_SMOOTH_M, DEPTH_M, CORNER_DEPTH_M, SAME_RAMP_M = 2.5, 7.5, 4.5, 1.5
NARROWEST_ROAD_M = 2.5
STANDING_CELLS, STANDING_REACH_M = 2, 12.0
CROSSING_KERB = "crossing_kerb_m"


def measure_section(street: StreetMap, distance_m: np.ndarray, tilt_sigma: float) -> Measures:
    """Measure at each place of a map's route. The result has no origin, and no accuracy."""
    measures = Measures(None, distance_m, np.full(len(distance_m), np.nan), {})
    for name, roadside in roadsides(street).items():
        side = measures.sides[name] = _unmeasured(street, roadside)
        for run in roadside.runs:
            _add_sidewalk(measures, name, run, traced(street, name, run, tilt_sigma))
            for station, walk in _corners(street, roadside, run, OUTWARDS[name], tilt_sigma):
                _add_corner(measures, name, station, walk)
        side.clear()
    measures.standing_m = _standing_m(street, distance_m)
    return measures


def traced(street: StreetMap, side: str, run: Run, tilt_sigma: float) -> Sidewalk:
    """Find the edges of the sidewalk that runs along one side."""
    return Sidewalk(Ribbon(street, Line(run.guide_m, GUIDE_SMOOTH_M), OUTWARDS[side], DEPTH_M), run.front_m, tilt_sigma)


def _unmeasured(street: StreetMap, roadside: Roadside) -> Side:
    side = Side.unseen(len(roadside.presence))
    side.presence[:] = roadside.presence
    side.place_m[:] = (
        np.column_stack([roadside.edge_m, street.ground_m[street.cell(roadside.edge_m)]]) + street.corner_m
    )
    return side


def _add_sidewalk(measures: Measures, name: str, run: Run, walk: Sidewalk) -> None:
    side, ribbon, distance_m = measures.sides[name], walk.ribbon, measures.distance_m[run.stations]
    # Each station stands for the ribbon's rows that are nearer to it than to the next.
    numbers, last = np.arange(len(distance_m)), ribbon.shape[0] - 1
    borders = (ribbon.line.along_m(np.arange(len(numbers) + 1) - 0.5) / ALONG_M).round().astype(int)
    first = borders[:-1].clip(0, last)
    rows = np.minimum(first[:, None] + np.arange(np.diff(borders).max()), np.maximum(first, borders[1:] - 1)[:, None])
    middle = (rows[:, 0] + rows[:, -1]) // 2

    side.place_m[run.stations] = ribbon.place_m(walk.rows, walk.middle)[middle]
    side.edges_m[run.stations] = walk.across_m(walk.front.column, walk.back.column)[middle]
    route_row, route_column = ribbon.row_and_column(ribbon.street.route_m[run.stations])
    at = route_row.astype(int).clip(0, last)
    side.ridden[run.stations] = (route_column > walk.front.column[at]) & (route_column < walk.back.column[at])
    presence = grass.presence(walk)[middle]
    is_doubted = (presence != Presence.SIDEWALK) & ~side.ridden[run.stations]
    side.presence[run.stations][is_doubted] = presence[is_doubted]
    for each, definition in MEASURES.items():
        if definition.source == "ground":
            function: Callable[[Sidewalk], Profile] = resolve_name(definition.function)
            by_row = function(walk)
            found = _worst(by_row, rows, definition.at_least) if definition.worst else by_row.at(middle)
            for whole, own in zip(side.profiles[each], found, strict=True):
                whole[run.stations] = own

    def has_sidewalk(row: float) -> bool:
        return bool(side.presence[run.stations][min(np.searchsorted(middle, row), numbers[-1])] == Presence.SIDEWALK)

    def along_m(row: float) -> float:
        return float(ribbon.line.carried(distance_m, row * ALONG_M))

    for row, place_m, size_m in room.obstacles(walk):
        if has_sidewalk(row):
            measures.obstacles.append(Obstacle(name, along_m(row), place_m, size_m))
    for lowered in kerbs.ramps(walk):
        if has_sidewalk(lowered.row):
            _add_ramp(measures, name, along_m(lowered.row), lowered)


def _worst(profile: Profile, rows: np.ndarray, at_least: bool) -> Profile:
    """Take each station's worst row. It is as sure to pass as the least sure of them."""
    values, sign = profile.values[rows], (-1 if at_least else 1)
    sure, unsure = (1, 2) if at_least else (2, 1)
    badness = np.nan_to_num(sign * np.where(np.isnan(values[..., 0]), values[..., unsure], values[..., 0]), nan=-np.inf)
    found = profile.at(np.take_along_axis(rows, badness.argmax(axis=1)[:, None], 1)[:, 0])
    found.values[:, sure] = sign * np.max(sign * values[..., sure], axis=1)
    return found


def _corners(
    street: StreetMap, roadside: Roadside, run: Run, outwards: int, tilt_sigma: float
) -> Iterator[tuple[int, Sidewalk]]:
    """Yield the kerb round each end of a sidewalk that is a corner, with the station at that end."""
    ends = (run.stations.start, run.front_m[::-1], -outwards), (run.stations.stop - 1, run.front_m, outwards)
    for station, front_m, way in ends:
        beyond = station + way * outwards * np.arange(1, round(NARROWEST_ROAD_M / STATION_M))
        has_road = (roadside.presence[beyond.clip(0, len(street.route_m) - 1)] != Presence.SIDEWALK).all()
        if has_road and 0 < station < len(street.route_m) - 1 and (found := corner(street, front_m, way)):
            yield station, Sidewalk(Ribbon(street, found, way, CORNER_DEPTH_M), found.places_m, tilt_sigma)


def _add_corner(measures: Measures, name: str, end: int, walk: Sidewalk) -> None:
    side = measures.sides[name]
    paved = np.flatnonzero(side.presence == Presence.SIDEWALK)
    if not len(paved):
        return
    station = paved[np.argmin(np.abs(paved - end))]
    lip = kerbs.lowest_lip(walk)
    for lowered in kerbs.ramps(walk):
        _add_ramp(measures, name, float(measures.distance_m[station]), lowered)
    for ramp in measures.ramps:  # one that lies just before the corner serves it too
        is_near = np.linalg.norm(ramp.place_m - lip.ends_m[0, 0]) < SAME_RAMP_M + ramp.measures["width_m"][0] / 2
        if is_near and ramp.measures["lip_m"][0] < lip.values[0, 0]:
            lip.values[0], lip.ends_m[0] = ramp.measures["lip_m"], ramp.place_m
            lip.ends_m[0, 1, 2] += lip.values[0, 0]
    for whole, own in zip(side.profiles[CROSSING_KERB], lip, strict=True):
        whole[station] = own[0]


def _add_ramp(measures: Measures, name: str, distance_m: float, lowered: kerbs.Lowered) -> None:
    """Of two that are in one place, the later stays: a corner's ribbon follows its kerb better than the sidewalk's."""
    ramp = Ramp(name, distance_m, lowered.ends_m.mean(axis=0), lowered.ends_m, lowered.measures)
    same_m = max(SAME_RAMP_M, ramp.measures["width_m"][0] / 2)
    measures.ramps = [each for each in measures.ramps if np.linalg.norm(each.place_m - ramp.place_m) > same_m]
    measures.ramps.append(ramp)


def _standing_m(street: StreetMap, distance_m: np.ndarray) -> np.ndarray:
    nearest, away_m = street.nearest_on_route
    rows, columns = np.nonzero(street.standing & (away_m < STANDING_REACH_M))
    _, kept = np.unique(rows // STANDING_CELLS * street.shape[1] + columns // STANDING_CELLS, return_index=True)
    rows, columns = rows[kept], columns[kept]
    places_m = (np.column_stack([columns, rows]) + 0.5) * CELL_M + street.corner_m[:2]
    return np.column_stack([places_m, distance_m[nearest[rows, columns]]])
