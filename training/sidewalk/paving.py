"""Rebuild one side of a real street, so that a network has to read kerbs and surfaces, and cannot recall layouts."""

import numpy as np
from numpy.random import Generator

from deltarig.perception.sidewalk_classes import BACKGROUND, ROAD, SIDEWALK
from deltarig.training.chance import sometimes
from deltarig.training.sidewalk.data import Cloud


def repave(cloud: Cloud, side: int, chance: Generator) -> None:
    """Lay a new kerb on the left (1) or right (-1); behind it perhaps a verge, mostly a sidewalk, and then a lawn.

    Only road and sidewalk points change. They move along their rays, so that rings bend as they do at a real kerb.
    """
    xyz = cloud.xyz_m
    out_m = side * xyz[:, 1] + xyz[:, 0] * chance.normal(0, 0.015)
    near = (cloud.label == ROAD) & (np.abs(xyz[:, 0]) < 10) & (np.abs(out_m) < 8)
    if near.sum() < 100:
        return
    sensor_m, kerb_m = -np.median(xyz[near, 2]), np.percentile(out_m[near], chance.uniform(70, 99))
    if min(sensor_m, kerb_m) < 0.6:
        return

    raised = np.flatnonzero((cloud.label == ROAD) & (out_m > kerb_m))
    xyz[raised] *= np.maximum(1 - chance.uniform(0.04, 0.13) / sensor_m, kerb_m / out_m[raised])[:, None]
    cloud.reflectivity[raised] *= chance.uniform(0.95, 1.35)
    cloud.label[raised] = SIDEWALK

    verge_m = sometimes(chance.uniform(0.6, 2.5), 0.35, chance)
    width_m = sometimes(chance.uniform(1.2, 4), 0.85, chance)
    behind_m = side * xyz[:, 1] - kerb_m - 0.15
    green = ((behind_m > 0) & (behind_m < verge_m)) | (behind_m > verge_m + width_m)
    driveways = np.sin(xyz[:, 0] * chance.uniform(0.2, 0.6) + chance.uniform(0, 7)) > chance.uniform(0.7, 1.3)
    lawn = np.flatnonzero((cloud.label == SIDEWALK) & green & ~driveways)
    blades_m = chance.gamma(2, chance.uniform(0.002, 0.012), len(lawn)) + chance.uniform(-0.02, 0.02)
    xyz[lawn] *= (1 - blades_m / sensor_m)[:, None]
    cloud.reflectivity[lawn] *= chance.uniform(1.05, 1.35) * chance.lognormal(0, chance.uniform(0.05, 0.15), len(lawn))
    cloud.label[lawn] = BACKGROUND
