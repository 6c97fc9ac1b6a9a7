"""Training scans: a few real places and many simulated ones, each bent, tilted and seen by some other sensor."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import BACKGROUND, BIKE_LANE, CLASSES, PERSON, ROAD, SIDEWALK
from deltarig.sim.raycast import World
from deltarig.sim.scene import rotation
from deltarig.sim.street import Street
from deltarig.training.public_scans import SINGLES
from deltarig.training.sidewalk.data import Cloud, joined, overlaid, pedestrians, sectors, semantic_kitti
from deltarig.training.sidewalk.paving import repave

FIRST_TRAINING_STREET = 1_000_000  # lower seeds stay unseen, for the demo and the tests
STREET_M = 90.0
MOVED_SHARE, REPAVED_SHARE = 0.2, 0.35  # of the real scans, and of their sides
FIELDS_OF_VIEW_DEG = [(-22.5, 22.5), (-22.5, 22.5), (-16.6, 16.6), (-45, 45), (-11.2, 11.2), (-24.5, 2.5), (-31, 11)]


class Rig(NamedTuple):
    beams_rad: np.ndarray  # evenly spaced, upwards
    height_m: float
    over: int  # SIDEWALK, BIKE_LANE or ROAD


def any_rig(chance: Generator) -> Rig:
    low, high = FIELDS_OF_VIEW_DEG[chance.integers(len(FIELDS_OF_VIEW_DEG))]
    beams = chance.choice([16, 32, 64, 128], p=[0.1, 0.2, 0.4, 0.3])
    return Rig(
        np.radians(np.linspace(low, high, beams) + chance.uniform(-1, 1)),
        chance.uniform(0.7, 2.1) if chance.random() < 0.92 else chance.uniform(2.1, 4.5),
        chance.choice([SIDEWALK, BIKE_LANE, ROAD], p=[0.6, 0.15, 0.25]),
    )


@lru_cache(maxsize=1)
def _world(seed: int) -> World:
    return World(Street(seed, STREET_M))


def simulated_scan(street_seed: int, rig: Rig, chance: Generator) -> Cloud:
    world = _world(street_seed)
    south, north = world.street.kerbs_y_m
    y = {SIDEWALK: chance.uniform(-0.4, 0.6), BIKE_LANE: south + 0.5, ROAD: chance.uniform(south + 2.3, north - 2.2)}
    origin = np.array([chance.uniform(0, STREET_M), y[rig.over], rig.height_m])
    up, around = np.meshgrid(rig.beams_rad, np.linspace(0, 2 * np.pi, 1024, endpoint=False), indexing="ij")
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1)
    rays = rays @ rotation(*chance.normal(0, 0.04, 3)).T
    hits = world.cast(origin, np.eye(3), rays)
    ring = np.indices(up.shape, np.uint8)[0]
    cloud = Cloud(
        *(a.reshape(up.size, *a.shape[2:]) for a in (rays.astype(np.float32), hits.reflectivity, hits.label, ring))
    )
    met = hits.range_m < 48
    cloud = cloud.pick(met)
    xyz = cloud.xyz_m
    xyz *= (hits.range_m[met] + chance.normal(0, chance.uniform(0.003, 0.025), len(xyz)))[:, None]
    # Real kerbs are often lower than the simulator's, and real lawns rougher.
    xyz[:, 2] += np.minimum(xyz[:, 2] + origin[2], 0) * chance.uniform(-0.75, 0.2)
    xyz[:, 2] += (cloud.label == BACKGROUND) * chance.normal(0, chance.uniform(0, 0.02), len(xyz))
    shine = cloud.reflectivity ** chance.uniform(0.3, 1) * chance.lognormal(0, chance.uniform(0.05, 0.3), len(xyz))
    return cloud._replace(reflectivity=shine.astype(np.float32))


def _thinned(cloud: Cloud, chance: Generator) -> Cloud:
    beams, columns = chance.choice([1, 1, 1, 1, 2, 2, 3, 4]), chance.choice([1, 1, 2])
    cloud = cloud.pick((cloud.ring % beams == chance.integers(beams)) & (np.arange(len(cloud.ring)) % columns == 0))
    cloud.xyz_m[:, :2] += chance.normal(0, 0.7, 2)
    return cloud


def unlabelled_scan(data: Path, chance: Generator) -> Cloud:
    """One place ahead and another behind."""
    ahead, behind = (sectors(data)[k] for k in chance.integers(len(sectors(data)), size=2))
    return _thinned(joined([ahead, behind._replace(xyz_m=behind.xyz_m * np.array([-1, 1, 1], np.float32))]), chance)


def real_scan(data: Path, folder: str, chance: Generator) -> Cloud:
    """A scan as it was taken or with fewer beams; or its place as a sensor elsewhere, often on a sidewalk, sees it."""
    scans = semantic_kitti(data, folder)
    cloud = scans[chance.integers(len(scans))]
    if chance.random() < MOVED_SHARE:
        if folder != SINGLES:
            cloud = joined([overlaid(data, folder)[other] for other in chance.choice(len(scans), 5, replace=False)])
        cloud = seen_from(cloud, any_rig(chance), chance, thin=folder != SINGLES)
    else:
        cloud = _thinned(cloud, chance)
    for side in (-1, 1):
        if chance.random() < REPAVED_SHARE:
            repave(cloud, side, chance)
    if chance.random() < 0.4:
        cloud.xyz_m[:, 2] -= (cloud.label == ROAD) * chance.uniform(-0.01, 0.07)  # another height of kerb
    return _with_people(cloud, pedestrians(data), chance)


def seen_from(cloud: Cloud, rig: Rig, chance: Generator, *, thin: bool) -> Cloud:
    """Move the sensor, and if the cloud is dense enough to `thin`, keep the nearest point along each of its rays."""
    near = np.abs(cloud.xyz_m[:, :2]).max(axis=1) < 9
    spots = np.flatnonzero(near & (cloud.label == SIDEWALK))
    if len(spots) < 500 or rig.over != SIDEWALK:
        spots = np.flatnonzero(near & (cloud.label == ROAD))
    xyz = cloud.xyz_m - cloud.xyz_m[chance.choice(spots)] - np.array([0, 0, rig.height_m], np.float32)
    beams, flat = rig.beams_rad, np.hypot(xyz[:, 0], xyz[:, 1])
    beam = (np.arctan2(xyz[:, 2], flat) - float(beams[0])) / float(beams[1] - beams[0])
    ring = np.rint(beam)
    seen = (ring >= 0) & (ring < len(beams))
    if not thin:
        return cloud._replace(xyz_m=xyz).pick(seen)
    seen &= np.abs(beam - ring) < np.clip(1.2 / (flat + 0.1), 0.15, 0.5)
    cloud, flat = cloud._replace(xyz_m=xyz, ring=ring.clip(0, 255).astype(np.uint8)).pick(seen), flat[seen]
    column = (np.arctan2(cloud.xyz_m[:, 1], cloud.xyz_m[:, 0]) * (512 / np.pi) + 1024).astype(int) % 1024
    ray, nearest = cloud.ring.astype(int) * 1024 + column, np.full(len(beams) * 1024, np.inf, np.float32)
    np.minimum.at(nearest, ray, flat)
    return cloud.pick(flat == nearest[ray])


def _with_people(cloud: Cloud, people: list[Cloud], chance: Generator) -> Cloud:
    """The training folders have next to nobody in them."""
    clouds = [cloud]
    for spot in chance.integers(len(cloud.label), size=5):
        if cloud.label[spot] == SIDEWALK or (cloud.label[spot] == ROAD and chance.random() < 0.25):
            person, feet = people[chance.integers(len(people))], cloud.xyz_m[spot]
            xyz = person.xyz_m @ rotation(0, 0, np.arctan2(feet[1], feet[0])).T + feet
            clouds.append(person._replace(xyz_m=xyz.astype(np.float32)))
    return joined(clouds)


def _ripple(x: np.ndarray, y: np.ndarray, wavelength_m: float, chance: Generator) -> np.ndarray:
    """A smooth random field of about unit size."""
    waves = chance.normal(0, 2 * np.pi / wavelength_m, (3, 2)).tolist()
    return np.add.reduce([np.sin(a * x + b * y + chance.uniform(0, 7)) for a, b in waves]) * 0.8


def _painted(x: np.ndarray, y: np.ndarray, chance: Generator) -> np.ndarray:
    """Where a zebra crossing would lie, in some scans."""
    along, across = (x, y) if chance.random() < 0.7 else (y, x)
    stripes = np.sin(across * chance.uniform(4, 7)) > chance.uniform(-0.2, 0.7)
    crossing = stripes & (np.abs(along - chance.normal(0, 7)) < chance.uniform(1, 2.5))
    return crossing if chance.random() < 0.3 else np.zeros_like(crossing)


def varied(cloud: Cloud, chance: Generator) -> Cloud:
    """The same scan in a street of another shape, with other materials and a sensor with other faults."""
    x, y, z = np.ascontiguousarray(cloud.xyz_m.T)
    flat, size = np.hypot(x, y), len(x)

    gains = chance.lognormal(0, chance.uniform(0, 0.15), UNKNOWN + 1).astype(np.float32)
    gains[len(CLASSES) :] = 1
    shine = cloud.reflectivity * gains[cloud.label] * chance.lognormal(0, chance.uniform(0, 0.12), 256)[cloud.ring]
    shine *= (flat + 1) ** chance.normal(0, 0.15) * np.exp(_ripple(x, y, 8, chance) * chance.uniform(0, 0.12))
    shine[_painted(x, y, chance) & (cloud.label == ROAD)] *= chance.uniform(1.5, 4)
    if chance.random() <= 0.06:  # some sensors give none
        shine[:] = 0

    # The rider, a parked van or lost packets hide a sector; dark and wet ground returns little from afar.
    away = np.abs((np.arctan2(y, x) + chance.uniform(0, 2 * np.pi)) % (2 * np.pi) - np.pi)
    kept = away > chance.choice([0, chance.uniform(0, 0.7), chance.uniform(0, 1.6)], p=[0.55, 0.35, 0.1])
    if chance.random() < 0.3:
        kept &= (cloud.label != ROAD) | (flat * chance.random(size, np.float32) < chance.uniform(4, 20))

    z = z * chance.uniform(0.85, 1.2) + chance.normal(0, chance.uniform(0, 0.008), 256).astype(np.float32)[cloud.ring]
    z += _ripple(x, y, 60, chance) * chance.uniform(0, 0.12) + _ripple(x, y, 7, chance) * chance.uniform(0, 0.012)
    y = y * chance.lognormal(0, 0.17) + _ripple(x, y, 25, chance) * chance.uniform(0, 0.35)
    x = x * chance.lognormal(0, 0.17)
    y += x * x * chance.normal(0, 0.005) + x * chance.normal(0, 0.05)
    yaw = chance.uniform(0, 2 * np.pi) if chance.random() < 0.35 else chance.normal(0, 0.12)
    tilt = rotation(chance.normal(0, 0.03), chance.normal(0, 0.03), yaw)
    xyz = np.column_stack([x, y, z]) @ tilt.T.astype(np.float32)
    if chance.random() < 0.2:  # noisier ranges
        xyz *= (1 + chance.standard_normal(size, np.float32) * chance.uniform(0, 0.015) / (flat + 1))[:, None]
    cloud = Cloud(xyz, shine.astype(np.float32), cloud.label, cloud.ring).pick(kept)
    return with_rider(cloud, chance) if chance.random() < 0.25 else cloud


def with_rider(cloud: Cloud, chance: Generator) -> Cloud:
    """A body behind the sensor, and nothing behind the body."""
    size, behind_m = int(chance.integers(200, 2500)), chance.uniform(0.4, 0.9)
    body = chance.uniform((-0.1, -0.28, -0.5), (0.1, 0.28, 0.5), (size, 3)) - (behind_m, 0, 0)
    shine = np.full(size, cloud.reflectivity.sum() / (len(cloud.label) + 1), np.float32)
    rider = Cloud(body.astype(np.float32), shine, np.full(size, PERSON, np.uint8), np.zeros(size, np.uint8))
    return joined([cloud.pick(np.abs(cloud.xyz_m[:, 1]) * behind_m > -0.28 * cloud.xyz_m[:, 0]), rider])
