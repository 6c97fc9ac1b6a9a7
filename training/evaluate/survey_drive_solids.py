"""Put solids into real scans, by shortening the rays that meet them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deltarig.offline.geometry import moved
from deltarig.survey.looks import Look

RANGE_NOISE_M = 0.02  # one sigma: the maker's figure for the HDL-64E
REFLECTIVITY_NOISE = 8.0
REACH_M = 40.0  # a solid that is further from the lidar is left out of its scan


class Solid(NamedTuple):
    """Boxes that stand on one plane of ground."""

    world_from_own: np.ndarray  # 4 x 4. It is sheared: z is the height over the ground, and upright even on a slope
    boxes_m: np.ndarray  # K x 2 x 3: the low and the high corner of each, in its own frame
    reflectivity: float


def hits(solid: Solid, look: Look) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the rays that meet a solid before their return, and at what share of their length."""
    own_from_world = np.linalg.inv(solid.world_from_own)
    start_m = moved(own_from_world, look.origin_m).astype(np.float32)
    rays_m = own_from_world[:3, :3].astype(np.float32) @ look.offsets_m.T
    around_m = np.array([solid.boxes_m[:, 0].min(axis=0), solid.boxes_m[:, 1].max(axis=0)])
    near = np.flatnonzero(_entry(start_m, rays_m, around_m) < 1)
    shares = np.min([_entry(start_m, rays_m[:, near], box_m) for box_m in solid.boxes_m], axis=0)
    return near[shares < 1], shares[shares < 1]


def _entry(start_m: np.ndarray, rays_m: np.ndarray, box_m: np.ndarray) -> np.ndarray:
    """Return the share of its length at which each of 3 x N rays enters a box, or infinity."""
    with np.errstate(divide="ignore", invalid="ignore"):
        at_low, at_high = ((corner_m - start_m)[:, None] / rays_m for corner_m in box_m.astype(np.float32))
    enters, leaves = np.fmin(at_low, at_high).max(axis=0), np.fmax(at_low, at_high).min(axis=0)
    return np.where((enters > 0) & (enters <= leaves), enters, np.inf)


def with_solids(looks: Iterable[Look], solids: Sequence[Solid], seed: int = 0) -> Iterator[Look]:
    """Yield the looks as they would be with the solids there. A ray that had no return gets none from a solid."""
    chance = np.random.default_rng(seed)
    for look in looks:
        shares, reflectivity = np.ones(len(look.offsets_m), np.float32), look.reflectivity.astype(float)
        for solid in solids:
            if np.linalg.norm(solid.world_from_own[:3, 3] - look.origin_m) < REACH_M:
                rays, at = hits(solid, look)
                is_first = at < shares[rays]
                shares[rays[is_first]], reflectivity[rays[is_first]] = at[is_first], solid.reflectivity
        changed = np.flatnonzero(shares < 1)
        if not len(changed):
            yield look
            continue
        ranges_m = np.linalg.norm(look.offsets_m[changed], axis=1)
        shares[changed] += chance.normal(0, RANGE_NOISE_M, len(changed)) / ranges_m
        reflectivity[changed] += chance.normal(0, REFLECTIVITY_NOISE, len(changed))
        offsets_m = look.offsets_m * shares[:, None]
        yield look._replace(offsets_m=offsets_m, reflectivity=reflectivity.clip(0, 255).astype(np.uint8)).classified()
