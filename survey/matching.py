"""Find where rides pass the same place, and match them there by their maps.

Fixes wander by metres along a ride, so each section is matched by itself. A ride that comes back is matched to itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from deltarig.offline.geometry import facing, transform
from deltarig.survey.overlay import MOST_SHIFT_M, flat_moved, overlay
from deltarig.survey.sidelines import JUMP_M, headings, middles_m
from deltarig.survey.stations import LEFT, RIGHT, STATION_M, Measures

SECTION_M, MARGIN_M = 15.0, 10.0  # along the route: a section's map goes on beyond its ends
NEAR_M = 25.0  # from a section's middle to the stations of another pass
AGAIN_M = 60.0  # a ride that is near a place again after so much has come back to it
LEAST_PASS_M = 2.0
# How far off a match may be: by the maps, by those of a section nearby, and at least by the fixes alone.
SURE_M, BORROWED_M, FIXES_M = 0.3, 1.5, 4.0
BORROW_WITHIN_M = 50.0
LEAST_SEARCH_M = 7.0  # receivers understate their error
ABREAST_M, SAME_STREET_M = 0.5, 8.0  # along and across, between stations that stand for each other
PARALLEL = 0.7  # the cosine between two headings


class Route:
    """A ride's measures, with what matching looks up in them."""

    def __init__(self, number: int, measures: Measures) -> None:
        self.number, self.measures = number, measures
        self.middles_m, self.headings = middles_m(measures), headings(measures)
        self.radius_m = float(np.hypot(*self.middles_m.T).max(initial=0))

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.middles_m)

    def sections(self) -> Iterator[np.ndarray]:
        """Yield the numbers of each section's stations."""
        jumps = np.hypot(*np.diff(self.middles_m, axis=0).T) > JUMP_M
        for part in np.split(np.arange(len(self.middles_m)), np.flatnonzero(jumps) + 1):
            yield from np.array_split(part, max(1, round(len(part) * STATION_M / SECTION_M)))

    def standing_m(self, stations: np.ndarray) -> np.ndarray:
        """Return N x 2 of what stands along these stations, and a little beyond them."""
        first_m, last_m = self.measures.distance_m[stations[[0, -1]]]
        along_m = self.measures.standing_m[:, 2]
        return self.measures.standing_m[(along_m > first_m - MARGIN_M) & (along_m < last_m + MARGIN_M), :2]


class Counterparts(NamedTuple):
    """What stands for some stations of one side, in another pass."""

    side: str
    own: np.ndarray  # those of the stations that have a counterpart
    other: np.ndarray  # the counterpart of each
    apart_m: np.ndarray  # across the street


@dataclass(frozen=True, eq=False)
class Match:
    """A section of one ride, and one pass that comes near it."""

    own: Route
    stations: np.ndarray
    other: Route
    other_stations: np.ndarray
    is_opposite: bool  # in direction
    other_from_own: np.ndarray  # 4 x 4, between the rides' worlds. Heights are not matched
    doubt_m: float

    @property
    def is_sure(self) -> bool:
        return self.doubt_m <= SURE_M

    def other_side(self, side: str) -> str:
        """Name a side of the street as the other pass does."""
        return {LEFT: RIGHT, RIGHT: LEFT}[side] if self.is_opposite else side

    def offsets_m(self, stations: np.ndarray, own_m: np.ndarray, other_m: np.ndarray) -> np.ndarray:
        """Measure from a place at each of N stations to M places of the other ride: N x M x 2, along and across."""
        east, north = (flat_moved(np.linalg.inv(self.other_from_own), other_m) - own_m[:, None, :2]).transpose(2, 0, 1)
        cos, sin = self.own.headings[stations].T[..., None]
        return np.abs(np.stack([east * cos + north * sin, north * cos - east * sin], axis=-1))

    @cached_property
    def counterparts(self) -> dict[str, Counterparts]:
        """For each side, the other pass's stations that are abreast of this section's, in the same street."""
        turned = self.own.headings[self.stations] @ self.other_from_own[:2, :2].T
        parallel = np.abs(turned @ self.other.headings[self.other_stations].T) > PARALLEL
        nearest = {}
        for name, side in self.own.measures.sides.items():
            other_m = self.other.measures.sides[self.other_side(name)].place_m[self.other_stations]
            offsets_m = self.offsets_m(self.stations, side.place_m[self.stations], other_m)
            along_m = np.where(parallel, offsets_m[..., 0], np.inf)
            best = np.argmin(along_m + 0.05 * offsets_m[..., 1], axis=1)
            each = np.arange(len(best))
            nearest[name] = best, np.where(along_m[each, best] < ABREAST_M, offsets_m[each, best, 1], np.inf)
        # One side will do to tell the street, since the place of a side that was not seen is a guess.
        same_street = np.min([apart_m for _, apart_m in nearest.values()], axis=0) < SAME_STREET_M
        found = {}
        for name, (best, apart_m) in nearest.items():
            has = same_street & np.isfinite(apart_m)
            other = self.other_stations[best[has]]
            found[name] = Counterparts(self.other_side(name), self.stations[has], other, apart_m[has])
        return found


def matches(rides: Sequence[Measures]) -> list[Match]:
    """Match each section of each ride to every other pass near it."""
    routes = [Route(number, measures) for number, measures in enumerate(rides) if len(measures.distance_m)]
    found: list[Match] = []
    for own, other in product(routes, routes):
        by_fixes = _by_fixes(own, other)
        if by_fixes is not None:
            pair = [_by_maps(each) for section in own.sections() for each in _passes(own, section, other, by_fixes)]
            found += [_borrowing(each, pair) for each in pair]
    return found


def _by_fixes(own: Route, other: Route) -> np.ndarray | None:
    """Return `other_from_own` as the rides' origins give it. None if they cannot meet."""
    if own is other:
        return np.eye(4)
    origin, other_origin = own.measures.origin, other.measures.origin
    if origin is None or other_origin is None:
        return None
    shift_m = other_origin.to_world(np.array([origin._replace(height_m=other_origin.height_m)]))[0]
    if np.linalg.norm(shift_m) > own.radius_m + other.radius_m + NEAR_M:
        return None
    return transform(other_origin.axes().T @ origin.axes(), shift_m)


def _passes(own: Route, section: np.ndarray, other: Route, by_fixes: np.ndarray) -> Iterator[Match]:
    """Yield a match by the fixes alone for each time that the other ride comes near a section."""
    middle = section[len(section) // 2]
    near = np.array(sorted(other.tree.query_ball_point(flat_moved(by_fixes, own.middles_m[middle]), NEAR_M)), int)
    opposite = other.headings[near] @ (by_fixes[:2, :2] @ own.headings[middle]) < -PARALLEL
    if own is other:
        has_turned = opposite & ((near < section[0]) | (near > section[-1]))
        came_back = has_turned | (np.abs(own.measures.distance_m[near] - own.measures.distance_m[middle]) > AGAIN_M)
        near, opposite = near[came_back], opposite[came_back]
    breaks = np.flatnonzero((np.diff(near) * STATION_M > JUMP_M) | np.diff(opposite)) + 1
    for stations, ways in zip(np.split(near, breaks), np.split(opposite, breaks), strict=True):
        if len(stations) * STATION_M >= LEAST_PASS_M:
            stated_m = np.nansum([own.measures.accuracy_m[middle], other.measures.accuracy_m[stations[0]]])
            doubt_m = float(np.clip(stated_m, FIXES_M, MOST_SHIFT_M))
            yield Match(own, section, other, stations, bool(ways[0]), by_fixes, doubt_m)


def _by_maps(match: Match) -> Match:
    """Return the match as the maps give it, if they leave no doubt."""
    middle = match.stations[len(match.stations) // 2]
    own_from_section = transform(facing(match.own.headings[middle]), [*match.own.middles_m[middle], 0])
    other_from_section = match.other_from_own @ own_from_section
    own_m = flat_moved(np.linalg.inv(own_from_section), match.own.standing_m(match.stations))
    other_m = flat_moved(np.linalg.inv(other_from_section), match.other.standing_m(match.other_stations))
    correction = overlay(own_m, other_m, max(match.doubt_m, LEAST_SEARCH_M))
    if correction is None:
        return match
    other_from_own = other_from_section @ correction @ np.linalg.inv(own_from_section)
    return replace(match, other_from_own=other_from_own, doubt_m=SURE_M)


def _borrowing(match: Match, pair: Sequence[Match]) -> Match:
    """Give an unsure match the fit of the nearest sure one of the same two passes. It stays unsure."""
    if match.is_sure:
        return match

    def apart_m(each: Match) -> float:
        own, other = each.stations[0] - match.stations[0], each.other_stations[0] - match.other_stations[0]
        return float(max(abs(own), abs(other)) * STATION_M)

    sure = (each for each in pair if each.is_sure and each.is_opposite == match.is_opposite)
    nearest = min(sure, key=apart_m, default=None)
    if nearest is None or apart_m(nearest) > BORROW_WITHIN_M:
        return match
    return replace(match, other_from_own=nearest.other_from_own, doubt_m=BORROWED_M)
