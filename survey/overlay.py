"""Lay one map of what stands still onto another, seen from above."""

from __future__ import annotations

import numpy as np
from scipy import fft, ndimage
from scipy.spatial import KDTree

from deltarig.offline.geometry import transform, turn

CELL_M, CELLS = 0.25, 256  # the grid holds a map of `RADIUS_M`, however far it is shifted
RADIUS_M, MOST_SHIFT_M = 20.0, 12.0
TURNS_DEG = (0, 1.5, -1.5, 3, -3, 5, -5)
WALL_M = 1.0  # what runs on for so long tells nothing of the place along the street
THING_M = 0.6  # points that are this near each other count as one thing together
# The best shift must fit more things than any that is `RIVAL_M` from it: so many more, and so many times more.
# One bin or one car that was moved then cannot carry the match with it.
RIVAL_M, LEAD_THINGS, LEAD_TIMES = 1.0, 2.5, 1.5
FIT_M, LEAST_FITTING = 0.25, 0.3  # of all points, walls included


def overlay(own_m: np.ndarray, other_m: np.ndarray, reach_m: float) -> np.ndarray | None:
    """Find the 4 x 4 `other_from_own` that lays N x 2 points onto others. None unless the fit is unmistakable.

    Both are given around the place that matters, with x along the street. They are at most `reach_m` apart, which may
    be up to `MOST_SHIFT_M`.
    """
    own_m = own_m[np.hypot(*own_m.T) < RADIUS_M]
    own, others = KDTree(own_m), KDTree(other_m)
    things_m, other_things_m = _without_walls(own), _without_walls(others)
    if min(len(things_m), len(other_things_m)) < LEAD_THINGS:
        return None
    weights = 1 / KDTree(things_m).query_ball_point(things_m, THING_M, return_length=True)
    spectrum = fft.rfft2(ndimage.maximum_filter(_image(other_things_m, np.ones(len(other_things_m))) > 0, 3))
    steps = np.arange(-round(reach_m / CELL_M), round(reach_m / CELL_M) + 1)
    shifts_m = CELL_M * np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1).reshape(-1, 2)

    def things_fitting(rotation: np.ndarray) -> np.ndarray:
        """Count for all the shifts at once, by correlation."""
        turned = fft.rfft2(_image(things_m @ rotation[:2, :2].T, weights))
        return np.asarray(fft.irfft2(spectrum * turned.conj())[np.ix_(steps, steps)].ravel())

    rotations = [turn(np.radians([0, 0, turn_deg])) for turn_deg in TURNS_DEG]
    best_turn, best_shift = divmod(int(np.argmax([things_fitting(each) for each in rotations])), len(shifts_m))
    other_from_own = _refined(own_m, others, transform(rotations[best_turn], [*shifts_m[best_shift], 0]))
    other_from_own = _refined(things_m, KDTree(other_things_m), other_from_own)  # walls would hold it where it is

    counts, is_rival = things_fitting(other_from_own), np.hypot(*(shifts_m - other_from_own[:2, 3]).T) > RIVAL_M
    best, rival = np.array([counts.max(), counts[is_rival].max()]) - np.median(counts)  # the median fit by chance
    is_alone = best >= max(rival + LEAD_THINGS, rival * LEAD_TIMES)
    fitting = _fits(flat_moved(other_from_own, own_m), others).mean()
    return other_from_own if is_alone and fitting >= LEAST_FITTING else None


def flat_moved(a_from_b: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Take points [..., 2 or 3] from frame b into frame a, seen from above. Returns [..., 2]."""
    return points_m[..., :2] @ a_from_b[:2, :2].T + a_from_b[:2, 3]


def _fits(points_m: np.ndarray, others: KDTree) -> np.ndarray:
    return np.isfinite(others.query(points_m, distance_upper_bound=FIT_M)[0])


def _without_walls(points: KDTree) -> np.ndarray:
    """Return the points from which nothing runs on along the street, either way."""
    slides_m = WALL_M * np.array([[(-0.5, 0), (-1, 0)], [(0.5, 0), (1, 0)]])
    runs_on = np.all(_fits(points.data[:, None, None] + slides_m, points), axis=2)
    return np.asarray(points.data[~np.any(runs_on, axis=1)])


def _image(points_m: np.ndarray, weights: np.ndarray) -> np.ndarray:
    edges_m = CELL_M * (np.arange(CELLS + 1) - CELLS // 2)
    return np.histogram2d(points_m[:, 0], points_m[:, 1], (edges_m, edges_m), weights=weights)[0].astype(np.float32)


def _refined(own_m: np.ndarray, others: KDTree, other_from_own: np.ndarray) -> np.ndarray:
    """Pull each point towards its nearest neighbour, a few times over."""
    for reach_m in (0.6, 0.5, 0.4, 0.3, 0.3, 0.3):
        apart_m, nearest = others.query(flat_moved(other_from_own, own_m), distance_upper_bound=reach_m)
        paired = np.isfinite(apart_m)
        if not paired.any():
            break
        from_m, to_m = own_m[paired], others.data[nearest[paired]]
        products = (from_m - from_m.mean(axis=0)).T @ (to_m - to_m.mean(axis=0))
        rotation = turn([0, 0, np.arctan2(products[0, 1] - products[1, 0], np.trace(products))])
        other_from_own = transform(rotation, [*(to_m.mean(axis=0) - rotation[:2, :2] @ from_m.mean(axis=0)), 0])
    return other_from_own
