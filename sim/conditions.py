"""What the scooter's lidar and camera get of a street with decoys, by day or night, on rough ground and in rain."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deltarig.perception.light import BASE_ISO, F_NUMBER, GAMMA, METER_LUX_S
from deltarig.sim import camera
from deltarig.sim.decoys import DecoyStreet
from deltarig.sim.ouster_packets import COLUMNS, MOUNT_M, PIXEL, SCAN_HZ, beam_directions, measure
from deltarig.sim.raycast import World
from deltarig.sim.scene import rotation

LIDAR_M = np.array(MOUNT_M)
DAY_LUX, NIGHT_LUX = (1000, 50_000), (1, 15)
SMOOTH_M_S2, ROUGH_M_S2 = (0.5, 2.0), (4.0, 10.0)
LONGEST_S, MOST_GAIN = 1 / camera.FPS, 16
# These are assumptions: no scooter's mast, no ZED and no lidar in rain has been measured.
SHAKE_RAD = np.radians([0.1, 0.15, 0.05])  # rms of roll, pitch and yaw, for each m/s2 of roughness
SHAKE_HZ = 5, 12
MOUNT_ERROR_RAD = math.radians(0.15)
WHITE_ELECTRONS, READ_ELECTRONS = 6000, 3
LAMP_SPACING_M = 28
RAIN_PER_M = 0.003, 0.012  # the share of light that each metre of rain scatters
WET_REFLECTIVITY = 0.6  # of a dry surface's
RAY_ON_DROP, RAY_LOST = 0.005, 0.15  # shares of the lidar's rays: ended by a drop in the air, and by its wet window
LENS_DROPS = 12


class Condition(NamedTuple):
    night: bool
    rough: bool
    rain: bool


CONDITIONS = [Condition(*each) for each in itertools.product((False, True), repeat=3)]


class Shot(NamedTuple):
    """A picture and a scan of one place, with the true road users."""

    condition: Condition
    rgb: np.ndarray
    xyz_m: np.ndarray
    true_m: np.ndarray  # where each return came from. This and the boxes are in the frame that the lidar shakes about
    kinds: np.ndarray
    boxes: np.ndarray


class Shake(NamedTuple):
    """The mast's roll, pitch and yaw, as three sine waves."""

    peak_rad: np.ndarray
    rad_s: np.ndarray
    phase_rad: np.ndarray

    @classmethod
    def of(cls, rough: bool, chance: np.random.Generator) -> Shake:
        peak_rad = math.sqrt(2) * chance.uniform(*(ROUGH_M_S2 if rough else SMOOTH_M_S2)) * SHAKE_RAD
        return cls(peak_rad, math.tau * chance.uniform(*SHAKE_HZ, 3), chance.uniform(0, math.tau, 3))

    def angles_rad(self, time_s: float | np.ndarray) -> np.ndarray:
        return np.asarray(self.peak_rad * np.sin(self.rad_s * time_s + self.phase_rad))

    def rates_rad_s(self, time_s: float) -> np.ndarray:
        return np.asarray(self.peak_rad * self.rad_s * np.cos(self.rad_s * time_s + self.phase_rad))


class Place(NamedTuple):
    world: World
    ground_m: np.ndarray
    turn: np.ndarray
    shake: Shake
    rain_per_m: float


def _exposed(light: np.ndarray, lux: float, turning_px_s: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    """Take a picture of linear `light`. The time grows first, then the gain; after that it is dark."""
    import cv2

    wanted_s = METER_LUX_S * F_NUMBER**2 / (BASE_ISO * lux)
    time_s = min(wanted_s, LONGEST_S)
    gain = min(wanted_s / time_s, MOST_GAIN)
    streak_px = np.linspace(-0.5, 0.5, 32)[:, None] * turning_px_s * time_s
    reach = math.ceil(np.abs(streak_px).max())
    blur = np.histogramdd(streak_px, [np.arange(-reach - 0.5, reach + 1)] * 2)[0] / len(streak_px)
    electrons = cv2.filter2D(light, -1, blur) * np.float32(WHITE_ELECTRONS * time_s / wanted_s)
    electrons += np.sqrt(electrons.clip(0) + READ_ELECTRONS**2) * chance.standard_normal(light.shape, np.float32)
    return (255 * (electrons * gain / WHITE_ELECTRONS).clip(0, 1) ** (1 / GAMMA)).astype(np.uint8)


def _lamplit(light: np.ndarray, along_m: np.ndarray, sky: np.ndarray) -> np.ndarray:
    """Pools of warm light under a black sky. The lamps themselves, and their glare, are not drawn."""
    pools = np.where(sky, 0.01, 1 + 0.8 * np.cos(math.tau * along_m / LAMP_SPACING_M))
    return np.asarray(light * pools[..., None] * (1.15, 1, 0.7), np.float32)


def _rained_on(light: np.ndarray, clear: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    """Fade each pixel to grey but for its `clear` share, and smear the picture under the drops on the lens."""
    import cv2

    light = light * clear[..., None] + np.float32(0.45) * (1 - clear[..., None])
    drops = np.zeros(clear.shape, np.uint8)
    for across, down, radius in chance.uniform((0, 0, 8), (*camera.STORED, 30), (LENS_DROPS, 3)).astype(int).tolist():
        cv2.circle(drops, (across, down), radius, (1,), cv2.FILLED)
    return np.where(drops[..., None], cv2.blur(light, (15, 15)), light)


def _picture(place: Place, night: bool, rays: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    time_s = chance.uniform(-0.5, 0.5) / camera.FPS
    pointing = place.turn @ rotation(*place.shake.angles_rad(time_s) + chance.normal(0, MOUNT_ERROR_RAD, 3))
    seen = place.world.cast(place.ground_m + place.turn @ camera.LEFT_EYE_M, pointing, rays)
    light, sky = (seen.rgb / np.float32(255)) ** GAMMA, np.isinf(seen.range_m)
    if place.rain_per_m:
        light = _rained_on(light, np.exp(-place.rain_per_m * seen.range_m), chance)
    if night:
        light = _lamplit(light, place.ground_m[0] + np.where(sky, 0, seen.range_m) * (rays @ pointing[0]), sky)
    lux = math.exp(chance.uniform(*np.log(NIGHT_LUX if night else DAY_LUX)))
    focal_px = camera.calibration(*camera.STORED)["lens"]["fx_px"]
    return _exposed(light, lux, place.shake.rates_rad_s(time_s)[1:] * focal_px, chance)


def _scan(place: Place, chance: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The returns of the rig's lidar, and where they truly are. Dark, far and wet things return too few photons."""
    beams = beam_directions()
    # The middle of a sweep looks ahead, and that is when the picture is taken.
    column_s = (np.arange(COLUMNS)[:, None, None] / COLUMNS - 0.5) / SCAN_HZ
    shaken = beams + np.cross(place.shake.angles_rad(column_s), beams)
    shaken /= np.linalg.norm(shaken, axis=-1, keepdims=True)
    range_m, _, reflectivity, _ = place.world.cast(place.ground_m + LIDAR_M, place.turn, shaken)
    if place.rain_per_m:
        fate, drop_m = chance.random(range_m.shape), chance.uniform(1, 8, range_m.shape)
        reflectivity = reflectivity * WET_REFLECTIVITY * np.exp(-2 * place.rain_per_m * range_m)
        on_drop = (fate < RAY_ON_DROP) & (drop_m < range_m)
        range_m, reflectivity = np.where(on_drop, drop_m, range_m), np.where(on_drop, 0.02, reflectivity)
        range_m[fate > 1 - RAY_LOST] = np.inf
    pixels = np.zeros(range_m.shape, PIXEL)
    measure(pixels, range_m, reflectivity, np.zeros(range_m.shape), chance.standard_normal((4, *range_m.shape)))
    hit = pixels["range_mm"] > 0
    return (beams[hit] * pixels["range_mm"][hit, None] / 1000).astype(np.float32), shaken[hit] * range_m[hit, None]


def _stand(street: DecoyStreet, in_road: bool, chance: np.random.Generator) -> tuple[np.ndarray, float]:
    """Choose a free spot and a heading. The street repeats and its true boxes do not, so most of it lies ahead."""
    way, taken = chance.choice((-1, 1)), np.array(street.taken)
    while True:
        x = street.length_m / 2 - way * chance.uniform(0, 38)
        y = chance.uniform(*np.add(street.kerbs_y_m, (1, -1))) if in_road else chance.uniform(-0.3, 0.3)
        if (np.hypot(*(taken[:, :2] - (x, y)).T) > taken[:, 3] / 2 + 1).all():
            return np.array([x, y, street.road_z_m(x, y) if in_road else 0]), chance.normal(math.pi * (way < 0), 0.1)


def shots(seed: int) -> Iterator[Shot]:
    """One shot of the seed's street in each condition, each from a place of its own. Half are from the sidewalk."""
    street, chance = DecoyStreet(seed), np.random.default_rng([seed, 7])
    world, rays, users = World(street), camera.pixel_rays(*camera.STORED), np.array(street.users.boxes)
    for condition in CONDITIONS:
        ground_m, yaw = _stand(street, (seed + sum(condition)) % 2 == 1, chance)
        turn, boxes = rotation(0, 0, yaw), users.copy()
        boxes[:, :3], boxes[:, 6] = (users[:, :3] - ground_m - LIDAR_M) @ turn, users[:, 6] - yaw
        rain_per_m = chance.uniform(*RAIN_PER_M) if condition.rain else 0.0
        place = Place(world, ground_m, turn, Shake.of(condition.rough, chance), rain_per_m)
        rgb = _picture(place, condition.night, rays, chance)
        yield Shot(condition, rgb, *_scan(place, chance), np.array(street.users.kinds), boxes)
