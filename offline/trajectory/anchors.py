"""Tying the fixes to the graph's nodes, with as much trust as the shape of the ride shows them to deserve."""

from __future__ import annotations

import numpy as np

from deltarig.offline.trajectory.fusion import CLEARLY
from deltarig.offline.trajectory.graph import OUTLIER_SIGMAS, Anchors
from deltarig.offline.trajectory.nodes import NODE_S
from deltarig.offline.trajectory.path import Path
from deltarig.offline.trajectory.spline import Fixes

# How long an error of the receiver lasts: of a plain fix, of one with corrections, and of a velocity.
WANDER_S, CORRECTED_WANDER_S, VELOCITY_WANDER_S = 90.0, 2.0, 3.0
CORRECTED_M = 0.1
DELAYS_S = np.arange(-0.3, 0.301, 0.01)
MEDIAN_SIGMAS = 1.18  # the median size of an error in two dimensions


def anchors(fixes: Fixes, nodes: np.ndarray, path: Path, antenna_m: np.ndarray) -> Anchors:
    """Give each node its nearest fix. `path` says how the antenna moved between the two."""
    nearest = np.interp(nodes["time_s"], fixes.time_s, np.arange(len(fixes.time_s))).round().astype(np.int64)
    apart_s = abs(fixes.time_s[nearest] - nodes["time_s"])
    order = np.argsort(apart_s, kind="stable")
    order = order[apart_s[order] <= NODE_S]
    used, first = np.unique(nearest[order], return_index=True)
    node, (time_s, values, sigma) = order[first], (each[used] for each in fixes)
    poses, moving = nodes["pose"][node], path.point(time_s, antenna_m)
    from_node_m = np.einsum("nji,nj->ni", poses[:, :3, :3], moving[:, :3] - poses[:, :3, 3])
    values[:, 3:] += nodes["velocity_m_s"][node] - moving[:, 3:]
    return Anchors(node, from_node_m, values, sigma, _alike(time_s, sigma))


def _alike(time_s: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Count the fixes that share each one's errors of position and of velocity, as N x 6."""
    lasts_s = np.where(sigma[:, 0] < CORRECTED_M, CORRECTED_WANDER_S, WANDER_S)
    lasts_s = np.column_stack([lasts_s, np.full(len(time_s), VELOCITY_WANDER_S)])
    alike = np.searchsorted(time_s, time_s[:, None] + lasts_s) - np.searchsorted(time_s, time_s[:, None] - lasts_s)
    return np.repeat(alike, 3, axis=1).astype(float)


def delay_s(fixes: Fixes, path: Path, antenna_m: np.ndarray) -> float:
    """Find how much later the receiver stamps a motion than the lidar does; zero unless the ride clearly shows it."""
    alike = _alike(fixes.time_s, fixes.sigma)

    def cost(late_s: float) -> float:
        sigmas = (path.point(fixes.time_s - late_s, antenna_m) - fixes.values) / fixes.sigma
        return float((OUTLIER_SIGMAS**2 * np.log1p((sigmas / OUTLIER_SIGMAS) ** 2) / alike).sum())

    best_s = min(DELAYS_S, key=cost)
    return round(float(best_s), 2) if cost(best_s) < cost(0) - CLEARLY else 0.0


def honest(fixes: Fixes, path: Path, antenna_m: np.ndarray) -> Fixes:
    """Widen the sigmas of a receiver whose fixes stray further from the ride's shape than it claims."""
    sigmas = (path.point(fixes.time_s, antenna_m) - fixes.values) / fixes.sigma
    wider = np.ones(6)
    for first in 0, 3:
        measured = np.isfinite(fixes.sigma[:, first])
        if measured.any():
            usual = np.median(np.linalg.norm(sigmas[measured, first : first + 2], axis=1))
            wider[first : first + 3] = max(1, usual / MEDIAN_SIGMAS)
    return fixes._replace(sigma=fixes.sigma * wider)
