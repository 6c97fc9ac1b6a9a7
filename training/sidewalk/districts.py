"""Scans of simulated districts, by sensors with the faults of real ones."""

from functools import lru_cache

import numpy as np
from numpy.random import Generator

from deltarig.perception.sidewalk_classes import BIKE_LANE, CAR, ROAD
from deltarig.sim.district import District
from deltarig.training.sidewalk.data import Cloud
from deltarig.training.sidewalk.scans import Rig, any_rig

CAR_ROOF_SHARE, UNCALIBRATED_SHARE = 0.35, 0.6  # of the sensors
_district = lru_cache(maxsize=1)(District)


def _rig(chance: Generator) -> Rig:
    if chance.random() < CAR_ROOF_SHARE:
        return Rig(np.radians(np.linspace(-24.5, 2.5, 64)), chance.uniform(1.55, 2.0), ROAD)
    rig = any_rig(chance)
    return rig._replace(over=ROAD) if rig.over == BIKE_LANE else rig


def _rays(rig: Rig, chance: Generator) -> np.ndarray:
    """Columns x beams x 3, of a sensor that leans a little."""
    columns = chance.choice([512, 1024, 2048], p=[0.1, 0.6, 0.3] if len(rig.beams_rad) <= 64 else [0.2, 0.8, 0])
    around = np.linspace(0, 2 * np.pi, columns, endpoint=False, dtype=np.float32)[:, None]
    up = rig.beams_rad.astype(np.float32) + chance.normal(0, 0.025) * np.sin(around + chance.uniform(0, 7))
    return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1)


def _uncalibrated(shine: np.ndarray, range_m: np.ndarray, chance: Generator) -> np.ndarray:
    """Each beam reads dark surfaces in its own way, and all read them darker from afar."""
    darkness = np.clip((0.5 - shine) / 0.25, 0.3, 1.3)
    offsets = (1 - chance.standard_exponential(size=shine.shape[1:], dtype=np.float32)) * chance.uniform(0.01, 0.07)
    return np.maximum(shine + darkness * (offsets - np.clip(range_m - 10, 0, 25) * chance.uniform(0, 0.012)), 0)


def district_scan(seed: int, chance: Generator) -> Cloud:
    district, rig = _district(seed), _rig(chance)
    rays = _rays(rig, chance)
    origin_m = district.spot_m(rig.over, chance) + np.array([0, 0, rig.height_m])
    range_m, shine, label = district.cast(origin_m, rays, chance)
    if chance.random() < UNCALIBRATED_SHARE:
        range_m += chance.normal(0, chance.uniform(0, 0.03), len(rig.beams_rad))
        shine = _uncalibrated(shine, range_m, chance)
    lost = chance.random(label.shape, np.float32) < np.where(
        label == CAR, chance.uniform(0, 0.5), chance.uniform(0, 0.06)
    )
    met = np.flatnonzero((range_m < 48) & ~lost)
    noise_m = chance.standard_normal(len(met), np.float32) * float(np.exp(chance.uniform(np.log(0.004), np.log(0.02))))
    xyz_m = rays.reshape(-1, 3).take(met, axis=0) * (range_m.take(met) + noise_m)[:, None]
    return Cloud(xyz_m, shine.take(met).clip(0), label.take(met), (met % len(rig.beams_rad)).astype(np.uint8))
