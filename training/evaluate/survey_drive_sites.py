"""Find where a barrier can stand on the reference sidewalks of a real drive, so that its truth is known.

A site's own frame has x along the sidewalk, y from the road's edge towards the back edge, and z up from the ground.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from deltarig.offline.geometry import moved, transform, unit
from deltarig.survey.looks import Look
from deltarig.survey.pieces import PIECE_M
from deltarig.survey.stations import STATION_M
from deltarig.training.evaluate.survey_drive_edges import Strip

SITE_M = 1.0  # before and behind a barrier, over which its ground is fitted and its gap must be free
POINTS_REACH_M, THINNED = 14.0, 3
STANDING_M, EDGE_SLACK_M, STRAY_POINTS = (0.07, 1.5), 0.08, 5
PLINTH_M, BEHIND_M, FLAT_M = 0.5, 0.3, 0.03
VEHICLE_M, VEHICLE_POINTS = 1.8, 50
CROWDED = 0.25  # of the width: where real things take more, as a parked car does, no barrier is put
FEWEST_GROUND_POINTS = 100


class Site(NamedTuple):
    """A line across a sidewalk, on which a barrier may stand."""

    side: str
    distance_m: float
    width_m: float
    world_from_own: np.ndarray
    standing_y_m: np.ndarray  # of the real points that are in the way within `SITE_M`
    free_from_m: float  # nearer to the road's edge may be the inside of a vehicle, of which only the far side shows
    is_walled: bool  # whether a flat wall stands on the back edge, and so no doorway, grass or ragged hedge


def sites_of(strips: Sequence[Strip], looks: Sequence[Look]) -> list[Site]:
    """List the sites of all strips, one every `STATION_M`."""
    thinned = [(look.origin_m, look.offsets_m[::THINNED]) for look in looks]
    points_m = np.concatenate([origin_m + offsets_m[_in_reach(offsets_m)] for origin_m, offsets_m in thinned])
    return [site for strip in strips for site in _sites(strip, points_m)]


def _sites(strip: Strip, points_m: np.ndarray) -> Iterator[Site]:
    """Yield the lines across a strip whose ground was seen, and is not crowded with real things."""
    if strip.back_edge_m is None or np.ptp(strip.distance_m) < PIECE_M:  # a short wall can be walked round
        return
    margin = round(SITE_M / STATION_M)
    tree = KDTree(points_m[:, :2], leafsize=256, balanced_tree=False)
    for row in range(margin, len(strip.distance_m) - margin):
        road_m, back_m = strip.road_edge_m[row], strip.back_edge_m[row]
        width_m, across = math.dist(road_m[:2], back_m[:2]), unit((back_m - road_m)[:2])
        rise = (back_m[2] - road_m[2]) / width_m
        world_from_own = transform([[across[1], across[0], 0], [-across[0], across[1], 0], [0, rise, 1]], road_m)
        around = tree.query_ball_point((road_m + back_m)[:2] / 2, math.hypot(width_m / 2 + VEHICLE_M, SITE_M))
        own_m = moved(np.linalg.inv(world_from_own), points_m[around])
        own_m = own_m[abs(own_m[:, 0]) < SITE_M]
        inside = abs(own_m[:, 1] - width_m / 2) < width_m / 2 - EDGE_SLACK_M
        plane = _ground(own_m[inside])
        if plane is None:
            continue
        world_from_own[2] += (plane[0], plane[1], 0, plane[2])
        above_m = own_m[:, 2] - own_m[:, :2] @ plane[:2] - plane[2]
        stands = (above_m > STANDING_M[0]) & (above_m < STANDING_M[1])
        standing_y_m = own_m[stands & inside, 1]
        counts = np.histogram(standing_y_m, math.ceil(width_m / 0.1), (0, width_m))[0]
        if np.mean(counts > STRAY_POINTS) <= CROWDED:
            is_walled = _is_wall(own_m[stands & (above_m < PLINTH_M), :2] - (0, width_m))
            free_from_m = _free_from_m(own_m[stands & (above_m > PLINTH_M), 1])
            yield Site(strip.side, strip.distance_m[row], width_m, world_from_own, standing_y_m, free_from_m, is_walled)


def _free_from_m(standing_y_m: np.ndarray) -> float:
    """Return how far onto the sidewalk a vehicle may reach whose side stands on the road."""
    on_road_m = standing_y_m[(standing_y_m > -VEHICLE_M) & (standing_y_m < EDGE_SLACK_M)]
    return float(np.median(on_road_m)) + VEHICLE_M if len(on_road_m) > VEHICLE_POINTS else 0.0


def _is_wall(standing_m: np.ndarray) -> bool:
    """Tell whether N x 2 points, from the spot where a site meets the back edge, show a flat wall all along there."""
    for x_m in (-0.3, 0, 0.3):
        off_m = standing_m[(abs(standing_m[:, 0] - x_m) < 0.15) & (abs(standing_m[:, 1]) < BEHIND_M), 1]
        if len(off_m) <= STRAY_POINTS or np.median(abs(off_m)) > FLAT_M:
            return False
    return True


def _in_reach(offsets_m: np.ndarray) -> np.ndarray:
    return np.asarray(np.hypot(offsets_m[:, 0], offsets_m[:, 1]) < POINTS_REACH_M)


def _ground(own_m: np.ndarray) -> np.ndarray | None:
    """Fit z = a x + b y + c to the points near the labels' own level, ever more tightly."""
    rows, plane = np.column_stack([own_m[:, :2], np.ones(len(own_m))]), np.zeros(3)
    for within_m in (0.15, 0.06, 0.04):
        used = abs(own_m[:, 2] - rows @ plane) < within_m
        if used.sum() < FEWEST_GROUND_POINTS:
            return None
        plane = np.linalg.lstsq(rows[used], own_m[used, 2], rcond=None)[0]
    return plane
