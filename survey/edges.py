"""Trace a sidewalk's front, its back and its kerb through a ribbon.

The model's classes say roughly where the paving ends. A kerb, a wall or a change of brightness says exactly.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from deltarig.kernels.paths import best_path
from deltarig.perception.sidewalk_classes import BACKGROUND
from deltarig.survey.images import averaged, closed, filled_low, grown, rise_across, shifted, summed
from deltarig.survey.ribbon import ACROSS_M, Ribbon
from deltarig.survey.sides import paving
from deltarig.survey.things import State

# Gains are in metres of plain paving, for each row. So a kerb draws an edge to itself from half a metre off.
KERB_GAIN, FACE_GAIN, LEDGE_GAIN, SHINE_GAIN = 0.6, 0.5, 0.35, 0.2
SIDESTEP = 6 * ACROSS_M  # an edge runs straight past what is shorter than twice so many rows
UNSEEN, BEHIND_WALL, LIKE_ROAD = -0.01, -0.4, 0.03  # the evidence of paving in such cells
PLAIN_RISE_M, PLAIN_SHINE = 0.04, 0.3  # a change of height, or of reflectivity's logarithm, that counts in full
SEARCH_M, NEAR_ROWS = 0.8, 61  # the front is sought so far from where it roughly lies in these rows
NARROWEST_M = 0.3
SHARP_M, SHINE_M, CLASS_M = 0.02, 0.05, 0.3  # the error of an edge, by what shows it


class Edge(NamedTuple):
    """A row for each of the ribbon's."""

    column: np.ndarray  # it lies just before this one
    error_m: np.ndarray
    is_seen: np.ndarray  # if not, the sidewalk may reach any distance further


class Edges(NamedTuple):
    front: Edge
    back: Edge
    kerb: np.ndarray  # the column where the road ends: the front's, or that of a verge before it
    paving: np.ndarray  # an image of the evidence for it, from -1 to 1


class _Signs(NamedTuple):
    """Images of what marks an edge, each from 0 to 1."""

    rise: np.ndarray  # the ground steps up, away from the road
    fall: np.ndarray
    face: np.ndarray  # something stands
    shine: np.ndarray  # the ground's brightness changes


def trace(ribbon: Ribbon, front_m: np.ndarray) -> Edges:
    """`front_m` are N x 2 places of the street's map, in order, that lie roughly on the front."""
    walk, road, other = (summed(each, 5, 3) for each in ribbon.votes)
    paved, signs = paving(walk, road, other), _signs(ribbon)
    is_verge = (paved < 0) & (other > road)
    columns, (rough_rows, rough) = np.arange(ribbon.shape[1]), ribbon.row_and_column(front_m)
    rough = np.interp(np.arange(ribbon.shape[0]), np.maximum.accumulate(rough_rows), rough).clip(0, columns[-1])
    first, last = (each(rough, NEAR_ROWS)[:, None] for each in (ndimage.minimum_filter1d, ndimage.maximum_filter1d))

    # Road and sidewalk look alike to the model, but it knows grass better.
    gains = KERB_GAIN * signs.rise + SHINE_GAIN * signs.shine - _before(np.where(is_verge, 2 * paved, paved))
    front = _best(gains, (columns > first - SEARCH_M / ACROSS_M) & (columns < last + SEARCH_M / ACROSS_M))

    behind = columns >= front[:, None] + NARROWEST_M / ACROSS_M
    walled = shifted(np.maximum.accumulate(_long_walls(ribbon) & behind, axis=1), -5, 1, False)
    evidence = np.select([walled, paved == 0, is_verge], [BEHIND_WALL, UNSEEN, paved], paved.clip(LIKE_ROAD))
    ledge = np.maximum(signs.rise, signs.fall)
    gains = np.maximum(FACE_GAIN * signs.face, LEDGE_GAIN * ledge + SHINE_GAIN * signs.shine)
    back = _best(gains + _before(evidence * (columns >= front[:, None])), behind)

    gains = KERB_GAIN * signs.rise + _before(np.where(is_verge, -1.0, 0.2)) + 0.1 * (columns == front[:, None])
    kerb = _best(gains, columns <= front[:, None])

    shown = grown((ribbon.counts > 0) | ribbon.blocked, 7, 1)
    return Edges(
        _edge(front, -1, signs.rise, signs.shine, shown, np.zeros_like(shown)),
        _edge(back, 1, np.maximum(signs.face, ledge), signs.shine, shown, ribbon.blocked),
        kerb,
        paved,
    )


def _before(evidence: np.ndarray) -> np.ndarray:
    """Add up the evidence that lies before each cell of a row, in metres."""
    return np.asarray((np.cumsum(evidence, axis=1) - evidence) * ACROSS_M)


def _best(gains: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    return best_path(np.where(allowed, gains, -1e3).astype(float), SIDESTEP, np.inf)


def _signs(ribbon: Ribbon) -> _Signs:
    has_ground = ribbon.counts > 0
    # Behind a ledge lies a shadow, which hides the lower side.
    rise_m = rise_across(filled_low(averaged(ribbon.height_m, has_ground, 5, 1), 30), 5)
    brightness = ribbon.mean(ribbon.ground, np.log(ribbon.reflectivity[ribbon.ground] + np.float32(4)))
    shine = np.abs(rise_across(averaged(brightness, has_ground, 15, 3), 6))
    low = np.flatnonzero(ribbon.stands & (ribbon.state == State.FIXED) & (ribbon.above_m < 0.9))
    counts = ndimage.gaussian_filter1d(ribbon.count(low), 1.0, axis=1)
    face = summed(_peaks(counts, 1.0), 5, 1) / 5
    return _Signs(_peaks(rise_m, PLAIN_RISE_M), _peaks(-rise_m, PLAIN_RISE_M), face, _peaks(shine, PLAIN_SHINE))


def _peaks(image: np.ndarray, plain: float) -> np.ndarray:
    """Scale each peak of a row to 1, if it is plain. What is under a third of a peak, or of plain, becomes 0."""
    share = image / ndimage.maximum_filter1d(image, 21, axis=1).clip(plain)
    return np.asarray((1.5 * share - 0.5).clip(0))


def _long_walls(ribbon: Ribbon) -> np.ndarray:
    """Return where a wall, fence or hedge runs along the ribbon."""
    is_wall = ribbon.count(ribbon.stands & (ribbon.label == BACKGROUND)) * 2 > ribbon.count(ribbon.stands)
    return np.asarray((summed(grown(ribbon.blocked & is_wall, 1, 9), 41, 1) > 30) & grown(ribbon.blocked, 5, 1))


def _edge(
    column: np.ndarray, way: int, sharp: np.ndarray, shine: np.ndarray, shown: np.ndarray, blocked: np.ndarray
) -> Edge:
    """Judge an edge by what lies along it. `way` is the direction, in columns, in which the sidewalk ends there."""

    def around(image: np.ndarray, from_m: float, to_m: float) -> np.ndarray:
        columns = column[:, None] + way * np.arange(round(from_m / ACROSS_M), round(to_m / ACROSS_M))
        return np.asarray(np.take_along_axis(image, columns.clip(0, image.shape[1] - 1), axis=1).max(axis=1))

    def lasts(sign: np.ndarray) -> np.ndarray:
        """What stands on an edge hides it for a little."""
        return closed(summed(around(sign, -0.04, 0.06)[:, None], 7, 1) > 3, 15, 1)[:, 0]

    error_m = np.select([lasts(sharp), lasts(shine)], [SHARP_M, SHINE_M], CLASS_M)
    is_seen = around(shown, -0.3, 0) & (around(shown, 0.1, 0.6) | around(grown(blocked, 5, 1), -0.1, 0.2))
    is_seen &= (column + way * 10 < shown.shape[1]) & (column + way * 10 >= 0)
    return Edge(column, error_m, closed(is_seen[:, None], 15, 1)[:, 0])
