"""The track from GNSS alone: the smoothest curve through the fixes, which also shows the bad ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.linalg import solveh_banded

WANDER_M2_S3 = np.array([1.0, 1.0, 0.1])  # the density of acceleration: east, north, up
# Trusting a fix's own sigma from the start would bend the curve to a confident bad one, so trust grows by steps.
SLACK_M = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.0, 0.0)
OUTLIER_SIGMAS = 4.0
KNOT_S, VAGUE = 0.01, 1e-6
REACH_S = 1.0  # how far beyond its fixes the curve goes on


class Fixes(NamedTuple):
    time_s: np.ndarray
    values: np.ndarray  # N x 6: position and velocity, in the world
    sigma: np.ndarray  # N x 6; inf for what was not measured

    def during(self, start_s: float, end_s: float) -> Fixes:
        return Fixes(*(each[(self.time_s >= start_s) & (self.time_s <= end_s)] for each in self))


def smooth(fixes: Fixes) -> tuple[CubicHermiteSpline, Fixes]:
    """The curve, and the fixes with their sigmas raised as far as they disagree with it."""
    ticks, knot = np.unique(np.round(fixes.time_s / KNOT_S), return_inverse=True)  # fixes of one moment share a knot
    knot_s, values = ticks * KNOT_S, fixes.values.copy()
    values[:, :3] += values[:, 3:] * (knot_s[knot] - fixes.time_s)[:, None]
    doubt = np.ones_like(fixes.sigma)
    for slack_m in SLACK_M:
        sigma = np.hypot(fixes.sigma, np.repeat([slack_m, slack_m / 10], 3))
        solved = _solve(knot_s, knot, values, (sigma * doubt) ** -2.0)
        sigmas = np.linalg.norm(((solved[knot] - values) / sigma).reshape(-1, 2, 3), axis=2)
        doubt = np.repeat(np.maximum(1, sigmas / OUTLIER_SIGMAS) ** 2, 3, axis=1)
    first, last = solved[0].copy(), solved[-1].copy()
    first[:3] -= REACH_S * first[3:]
    last[:3] += REACH_S * last[3:]
    solved = np.vstack([first, solved, last])
    curve = CubicHermiteSpline(np.r_[knot_s[0] - REACH_S, knot_s, knot_s[-1] + REACH_S], solved[:, :3], solved[:, 3:])
    return curve, fixes._replace(sigma=fixes.sigma * doubt)


def _solve(knot_s: np.ndarray, knot: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Least squares for position and velocity at each knot. An axis is one banded system, with the two interleaved."""
    step = np.diff(knot_s)
    cubic, square, plain = 12 / step**3, 6 / step**2, 2 / step
    prior = np.zeros((4, len(knot_s), 2))  # the diagonal, and the three below it
    prior[0, :-1] += np.c_[cubic, 2 * plain]
    prior[0, 1:] += np.c_[cubic, 2 * plain]
    prior[1, :-1] += np.c_[square, -square]
    prior[1, 1:, 0] -= square
    prior[2, :-1] = np.c_[-cubic, plain]
    prior[3, :-1, 0] = square
    total, pulled = np.full((len(knot_s), 6), VAGUE), np.zeros((len(knot_s), 6))
    total[:, :3] = VAGUE**2
    np.add.at(total, knot, weights)
    np.add.at(pulled, knot, weights * values)
    solved = np.empty_like(total)
    for axis, wander in enumerate(WANDER_M2_S3):
        bands = prior.reshape(4, -1) / wander
        bands[0] += total[:, axis::3].ravel()
        solved[:, axis::3] = solveh_banded(bands[: bands.shape[1]], pulled[:, axis::3].ravel(), lower=True).reshape(
            -1, 2
        )
    return solved


def accuracy_m(fixes: Fixes, time_s: np.ndarray) -> np.ndarray:
    """That of the fixes around, and what the scooter may have done between them."""
    placed = np.isfinite(fixes.sigma[:, 0])
    fix_s, sigma_m = fixes.time_s[placed], np.hypot(*fixes.sigma[placed, :2].T)
    edges_s = np.r_[fix_s[0] - 1e6, fix_s, fix_s[-1] + 1e6]
    after = np.searchsorted(edges_s, time_s)
    since_s, until_s = time_s - edges_s[after - 1], edges_s[after] - time_s
    free_m2 = 2 * WANDER_M2_S3[0] / 3 * (since_s * until_s / (since_s + until_s)) ** 3
    return np.asarray(np.sqrt(np.interp(time_s, fix_s, sigma_m) ** 2 + free_m2))
