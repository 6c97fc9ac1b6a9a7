"""From rides to rows on a map: sidewalks and findings, merged by place and ranked."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from deltarig.core.streams import resolve
from deltarig.offline.exports.route import route_table
from deltarig.offline.geometry import Origin, moved
from deltarig.offline.progress import Progress
from deltarig.offline.ride import Ride
from deltarig.survey import stereo
from deltarig.survey.limits import FAIL, PASS, UNCERTAIN, Limits
from deltarig.survey.measures import MEASURES, Kind, Measure
from deltarig.survey.plan import Sidewalk, measure
from deltarig.survey.stretches import STRETCH_M, Stretch, clouds

OBSTACLE, RAMP = "obstacle", "ramp"
UNSEEN = Measure()
KINDS = {name: each.barrier for name, each in MEASURES.items()}  # of finding
KINDS |= {OBSTACLE: Kind("Obstacle", "Obstacle"), RAMP: Kind("Kerb ramp", "CurbRamp", is_spot=True)}
SAME_SPOT_M, SAME_STRETCH_M = 1.0, 0.6 * STRETCH_M
AGAIN_M = 3 * STRETCH_M  # a ride that is at a place again after this much has come back to it


@dataclass
class Row:
    """One side of one stretch."""

    ride: int  # its place among the rides, oldest first
    distance_m: float
    side: str
    line: np.ndarray  # start, middle and end: latitude, longitude, height
    measures: dict[str, Measure]

    @property
    def seen(self) -> bool:
        return not math.isnan(self.measures["cross_slope_percent"].value)


@dataclass
class Finding:
    row: Row
    kind: str
    verdict: str  # an obstacle or a ramp by itself has none
    measure: Measure
    world_m: np.ndarray  # in its ride's frame
    place: np.ndarray  # latitude, longitude, height
    reach_m: float  # the same kind of finding in another ride is the same one, if it is this near
    size_m: tuple[float, float, float] = (math.nan,) * 3  # along, across and up, of the obstacle there
    weight: float = 0.0
    rides: set[int] = field(default_factory=set)  # that found it
    looked: set[int] = field(default_factory=set)  # that found it, or that saw its place well enough to
    length_m: float = math.nan  # of a barrier that goes on for more than one stretch
    jpeg: bytes | None = None

    @property
    def is_spot(self) -> bool:
        return KINDS[self.kind].is_spot or not math.isnan(self.size_m[0])

    @property
    def status(self) -> str:
        if max(self.looked) > max(self.rides):
            return "passing"
        return "lasting" if len(self.rides) > 1 else "new" if len(self.looked) > 1 else "seen once"


def survey_ride(ride: Ride, number: int, limits: Limits, progress: Progress) -> tuple[list[Row], list[Finding]]:
    track, route, rows = ride.trajectory, route_table(ride, STRETCH_M / 2), []
    findings: list[Finding] = []
    route_ns = route["stamp_ns"].to_numpy()
    of_ride = {name: resolve(each.function)(ride, route) for name, each in MEASURES.items() if each.source != "ground"}
    by_lidar = ((stretch, measure(cloud, stretch.tilt)) for stretch, cloud in clouds(ride, progress))
    for stretch, sidewalks in stereo.sidewalks(ride, progress) if stereo.is_needed(ride) else by_lidar:
        during = slice(*np.searchsorted(route_ns, stretch.stamps_ns[[0, 2]]) + np.array([0, 1]))
        accuracy_m = float(np.nan_to_num(np.interp(stretch.distance_m, track.distance_m, track.accuracy_m)))
        for side in ("left", "right"):
            found, measures = sidewalks.get(side), dict.fromkeys(MEASURES, UNSEEN)
            if found:
                measures |= found.measures
            for name, values in of_ride.items():
                if MEASURES[name].source == "ride" or (found and found.band.ridden):
                    measures[name] = _spread(np.asarray(values[during], float))
            y_m = (found.band.right_m + found.band.left_m) / 2 if found else 0.0
            ends_m = moved(stretch.world_from_stretch, np.array([(x * STRETCH_M, y_m, 0) for x in (-0.5, 0, 0.5)]))
            rows.append(row := Row(number, stretch.distance_m, side, track.on_earth.to_geodetic(ends_m), measures))
            if found:
                findings += _findings(row, stretch, found, limits, track.on_earth, accuracy_m)
    return rows, findings


def _spread(values: np.ndarray) -> Measure:
    values = values[np.isfinite(values)]
    return Measure(float(np.median(values)), float(values.min()), float(values.max())) if len(values) else Measure()


def _findings(
    row: Row, stretch: Stretch, found: Sidewalk, limits: Limits, origin: Origin, doubt_m: float
) -> Iterator[Finding]:
    def at(place: tuple[float, float], kind: str, verdict: str = "", value: Measure = UNSEEN) -> Finding:
        world_m = moved(stretch.world_from_stretch, np.array([*place, found.z_m]))
        reach_m = SAME_SPOT_M if kind == OBSTACLE else SAME_STRETCH_M
        return Finding(row, kind, verdict, value, world_m, origin.to_geodetic(world_m[None])[0], reach_m + doubt_m)

    for name, value in row.measures.items():
        verdict, limit = limits.verdict(name, value), getattr(limits, name)
        # A range that reaches past the limit makes a barrier only if the best guess is past it too.
        guess = limits.verdict(name, Measure(*[value.value] * 3))
        if verdict == FAIL or (verdict == UNCERTAIN and guess == FAIL):
            place = found.places.get(name, (0.0, (found.band.right_m + found.band.left_m) / 2))
            finding, past = at(place, name, verdict, value), (value.high if math.isnan(value.value) else value.value)
            excess = min(1, abs(past / limit - 1)) if limit else 1
            finding.weight = KINDS[name].weight * (1 + excess)
            causes = [each for each in found.obstacles if abs(each.x_m - place[0]) < 1]
            if causes and MEASURES[name].at_least and MEASURES[name].unit == "m":  # a thing takes up room
                finding.size_m = max(causes, key=lambda each: each.width_m)[2:]
            yield finding
    for thing in found.obstacles:
        finding = at(thing[:2], OBSTACLE)
        finding.size_m, finding.weight = thing[2:], thing.width_m
        yield finding
    if found.ramp:
        yield at(found.ramp, RAMP)


def merged(rows: Sequence[Row], findings: Sequence[Finding], limits: Limits) -> tuple[list[Row], list[Finding]]:
    """Each place as the newest ride saw it, and the findings in order of rank."""
    origin = Origin(*rows[0].line[1])

    def flat_m(places: Sequence[np.ndarray]) -> np.ndarray:
        return origin.to_world(np.reshape(places, (-1, 3)))[:, :2]

    middles_m = flat_m([row.line[1] for row in rows])
    stretches, seen = KDTree(middles_m), [row.seen for row in rows]
    newest = [
        row
        for row, own, near in zip(rows, seen, stretches.query_ball_point(middles_m, SAME_STRETCH_M), strict=True)
        if not any(rows[other].ride > row.ride and (seen[other] or not own) for other in near)
    ]
    if not findings:
        return newest, []
    places_m = flat_m([finding.place for finding in findings])
    owners: dict[int, int] = {}
    spots = KDTree(places_m)
    for index in sorted(range(len(findings)), key=lambda at: (-findings[at].row.ride, findings[at].verdict != FAIL)):
        finding = findings[index]
        near = spots.query_ball_point(places_m[index], finding.reach_m)
        later = [owners[each] for each in near if each in owners and findings[each].kind == finding.kind]
        others = [each for each in later if _is_another_pass(findings[each].row, finding.row)]
        owners[index] = min(others, key=lambda each: math.dist(places_m[each], places_m[index]), default=index)
        findings[owners[index]].rides.add(finding.row.ride)
    kept = sorted(set(owners.values()))
    for index in kept:
        finding = findings[index]
        name = finding.kind if finding.verdict else "clear_width_m" if finding.kind == OBSTACLE else "kerb_m"
        views: dict[int, list[bool]] = {}
        for row in (rows[each] for each in stretches.query_ball_point(places_m[index], SAME_STRETCH_M) if seen[each]):
            value = row.measures[name]
            clear = limits.verdict(name, value) == PASS if finding.verdict else not math.isnan(value.value)
            views.setdefault(row.ride, []).append(clear)
        finding.looked = finding.rides | {ride for ride, clear in views.items() if all(clear)}

    def rank(finding: Finding) -> tuple[bool, bool, bool, float]:
        return finding.status == "passing", not finding.verdict, finding.verdict != FAIL, -finding.weight

    return newest, _joined(sorted((findings[index] for index in kept), key=rank))


def _is_another_pass(one: Row, other: Row) -> bool:
    return one.ride != other.ride or abs(one.distance_m - other.distance_m) > AGAIN_M


def _joined(ranked: Sequence[Finding]) -> list[Finding]:
    """Of a barrier that goes on from one stretch into the next, only the worst part, with the length of all."""
    by_place = {_place(each): each for each in ranked if each.kind != OBSTACLE}
    gone: set[int] = set()
    for worst in (each for each in ranked if each.kind != OBSTACLE and id(each) not in gone):
        for way in (1, -1):
            last = worst
            while (other := by_place.get(_place(last, way))) and _goes_on(last, other):
                gone.add(id(last := other))
                if not (worst.is_spot or other.is_spot):
                    worst.length_m = float(np.nan_to_num(worst.length_m, nan=STRETCH_M)) + STRETCH_M
    return [each for each in ranked if id(each) not in gone]


def _place(finding: Finding, stretches_on: int = 0) -> tuple[int, str, str, int]:
    return finding.row.ride, finding.row.side, finding.kind, int(finding.row.distance_m // STRETCH_M) + stretches_on


def _goes_on(one: Finding, other: Finding) -> bool:
    reach_m = 2 * SAME_SPOT_M if one.is_spot or other.is_spot else 2 * STRETCH_M
    return one.status == other.status and math.dist(one.world_m, other.world_m) < reach_m
