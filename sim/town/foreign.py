"""A town that looks unlike the others, ridden with other sensors. No shipped model may learn from it.

Its roads are of pale setts and its sidewalks of dark red asphalt, so to the eye and to a lidar the two have changed
places. Its kerbs are half as high, its grass is dry and its walls are blue.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from deltarig.perception.sidewalk_classes import SIDEWALK
from deltarig.sim.raycast import Hits
from deltarig.sim.street_parts import GRASS, LEAVES, PLAIN, SLABS, WINDOWS, Material
from deltarig.sim.town.block import ASPHALT, STONE
from deltarig.sim.town.ride import Town, TownRide

RANGE_NOISE_M, FADING_M = 0.015, 25.0  # the lidar's reflectivity is not calibrated, and has halved at this range
GAMMA, TINT = 1.3, (0.9, 1.0, 1.12)  # of the camera


class ForeignTown(Town):
    kerbs_m = 0.04, 0.07

    def __init__(self, seed: int, *, size: int = 5) -> None:
        super().__init__(seed, size=size)
        self.solids = [solid._replace(material=_foreign(solid.material)) for solid in self.solids]


def _foreign(material: Material) -> Material:
    label, reflectivity, colour, pattern = material
    if colour == ASPHALT:
        return Material(label, reflectivity + 0.15, (172, 160, 142), SLABS)
    if material == STONE:
        return Material(label, 0.1, (70, 70, 76), PLAIN)
    if label == SIDEWALK:
        return Material(label, 0.08 + reflectivity / 4, (112, 58, 52), PLAIN)
    if pattern == GRASS:
        return Material(label, 0.6 * reflectivity, (170, 146, 72), GRASS)
    if pattern == LEAVES:
        return material._replace(colour=(colour[1] + 30, colour[0] + 20, colour[2]))
    if pattern in (WINDOWS, SLABS):
        return material._replace(colour=colour[::-1])
    return material


class ForeignRide(TownRide):
    """Its lidar has half the beams and more noise, and its camera makes darker and bluer pictures."""

    def cast(self, time_s: float, directions: ArrayLike, offset_m: ArrayLike) -> Hits:
        hits = super().cast(time_s, directions, offset_m)
        return hits._replace(rgb=(255 * (hits.rgb / 255) ** GAMMA * TINT).clip(0, 255).astype(np.uint8))

    def sweep(self, scan: int, scan_hz: float, directions: np.ndarray, offset_m: ArrayLike) -> list[Hits]:
        (hits,) = super().sweep(scan, scan_hz, directions, offset_m)
        noise = np.random.default_rng([self.seed, scan]).standard_normal(hits.range_m.shape, np.float32)
        range_m = hits.range_m + RANGE_NOISE_M * noise
        range_m[:, ::2] = np.inf
        reflectivity = hits.reflectivity / (1 + hits.range_m / FADING_M)
        return [hits._replace(range_m=range_m, reflectivity=reflectivity.astype(np.float32))]
