"""One street on different days: other light and shadows, other cars and people, and landmarks that may be gone.

The plain street has the same windows and paving everywhere, so no picture of it tells where it was taken. Here each
house has its own bays, bricks, shop sign and posters.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.kernels.jit import kernel
from deltarig.sim import camera
from deltarig.sim.raycast import Array, World, _noise, _texture, _trace
from deltarig.sim.reception import RTK
from deltarig.sim.scene import NORTH_M_PER_DEG, SPEED_M_S, Scene, State, rotation
from deltarig.sim.stored import store_ride
from deltarig.sim.street import CLEAR_M, Street
from deltarig.sim.street_parts import BALL, BOX, CYLINDER, PAINTS, PLAIN, WINDOWS, Builder, Material

FIRST_LANDMARK, STAND_IN = 100, 99  # labels: landmark n has FIRST_LANDMARK + n
LANDMARK_EVERY_M, ASIDE_M = 7.0, 0.3
PRINTED = 5  # one more pattern

_pixel_rays = cache(camera.pixel_rays)


class Light(NamedTuple):
    sun: tuple[float, float, float]
    shade: float  # how bright a shadow is, beside sunlight
    gain: tuple[float, ...]  # exposure and white balance, for red, green and blue
    gamma: float

    @classmethod
    def of(cls, chance: random.Random) -> Light:
        bearing, height = chance.uniform(0, math.tau), math.radians(chance.uniform(15, 60))
        sun = math.cos(bearing) * math.cos(height), math.sin(bearing) * math.cos(height), math.sin(height)
        exposure, warmth = 2 ** chance.uniform(-1, 0.4), chance.uniform(-0.2, 0.2)
        gain = exposure * (1 + warmth), exposure, exposure * (1 - warmth)
        return cls(sun, chance.uniform(0.4, 0.8), gain, chance.uniform(0.75, 1.3))

    def exposed(self, rgb: Array) -> Array:
        """With sensor noise, which is the same for the same picture."""
        noise = np.random.default_rng(int(rgb.sum())).standard_normal(rgb.shape, np.float32)
        levels = (255 * (np.arange(256)[:, None] / 255) ** self.gamma * self.gain).astype(np.float32)
        return np.asarray((levels[rgb, np.arange(3)] + 2 * noise).clip(0, 255).astype(np.uint8))


class DayStreet(Street):
    """Landmarks stand along the kerb. After day 0, a fifth of them are gone, and a fifth give way to something else."""

    def __init__(self, seed: int, length_m: float, day: int) -> None:
        self._today = Builder(random.Random(f"{seed} {day} traffic"))
        super().__init__(seed, length_m)
        self.solids += self._today.solids
        self.landmarks_m: list[tuple[float, float]] = []
        for number, x in enumerate(np.arange(1.5 * LANDMARK_EVERY_M, length_m - 1, LANDMARK_EVERY_M).tolist()):
            self.landmarks_m.append(spot := (x, CLEAR_M + 0.45))
            in_the_way = [each.centre_m[2] > 0 and math.dist(each.centre_m[:2], spot) < 1.5 for each in self.solids]
            self.solids = [each for each, gone in zip(self.solids, in_the_way, strict=True) if not gone]
            if not (fate := day and {1: "gone", 3: "replaced"}.get((seed + number) % 5)):
                self._landmark(random.Random(f"{seed} landmark {number}"), *spot, FIRST_LANDMARK + number)
            elif fate == "replaced":
                self._landmark(random.Random(f"{seed} stand-in {number}"), *spot, STAND_IN)

    def _landmark(self, chance: random.Random, x: float, y: float, label: int) -> None:
        """A stack of shapes, plain or printed: a sculpture, a poster column or a ticket machine."""
        z = 0.0
        for _ in range(count := chance.randint(1, 3)):
            size_m = chance.uniform(0.4, 0.8), chance.uniform(0.4, 0.8), chance.uniform(1.2, 2.4) / count
            material = Material(label, 0.3, chance.choice(PAINTS), chance.choice((PLAIN, PRINTED)))
            self.put(chance.choice((BOX, CYLINDER, BALL)), x, y, z, size_m, material)
            z += 0.9 * size_m[2]

    def car(self, x: float, y: float, z: float) -> None:
        self._perhaps(self._today.car, x, y, z)

    def person(self, x: float, y: float, z: float) -> None:
        self._perhaps(self._today.person, x, y, z)

    def _perhaps(self, put: Callable[[float, float, float], None], x: float, y: float, z: float) -> None:
        if self._today.chance.random() < 0.7:
            put(x + self._today.chance.uniform(-1, 1), y, z)


@kernel(fastmath=True)
def _facade(house: float, along: float, z: float) -> float:
    """Brightness, around 1. `house` is any number that is its own."""
    bay, storey = along / (2.3 + 0.7 * _noise(house, 1.0, 0.0)), z / (3.1 + 0.3 * _noise(house, 2.0, 0.0))
    if 0.78 < storey < 0.98 and _noise(house, along / 4, 3.0) > -0.3:
        return 1.35 if _noise(along * 7, z * 7, house) > 0.2 else 0.4  # a shop's sign
    inset = min(0.24 + 0.08 * _noise(house, 4.0, 0.0) - abs(bay % 1 - 0.5), 0.23 - abs(storey % 1 - 0.5))
    if inset > 0:  # a window
        if inset < 0.025:
            return 1.35
        if storey < 1 and _noise(bay, house, 5.0) > 0.3:
            return 0.9 + 0.5 * _noise(along * 5, z * 4, house)  # posters
        return 0.8 if storey % 1 > 0.65 + 0.3 * _noise(bay, storey, house) else 0.3  # a blind, and glass
    return 1 + 0.1 * _noise(along * 4 + math.floor(z * 10) / 2, z * 10, house)


@kernel(fastmath=True)
def _paint(
    origin: Array, rays: Array, grid: tuple, looks: Array, salt: float, sun: Array, shade: float
) -> tuple[Array, Array]:
    """Each ray's colour, and its solid. `grid` holds the tables of `_trace`."""
    rgb = np.empty((len(rays), 3), np.uint8)
    cells, starts, members, solids = grid
    ranges, hit, length_m = np.empty(len(rays)), np.zeros((len(rays), 2), np.int32), cells[0] * cells[2]
    spot, to_sun, blocker = np.empty(3), np.empty(1), np.zeros((1, 2), np.int32)
    _trace(origin, rays, cells, starts, members, solids, ranges, hit)
    for ray in range(len(rays)):
        s = hit[ray, 0]
        if s < 0:
            rgb[ray, 0], rgb[ray, 1], rgb[ray, 2] = 200 - 100 * rays[ray, 2], 220 - 70 * rays[ray, 2], 235
            continue
        for axis in range(3):
            spot[axis] = origin[axis] + (ranges[ray] - 0.002) * rays[ray, axis]
        x, y, z = spot[0] - hit[ray, 1] * length_m, spot[1], spot[2]
        spot[0] %= length_m
        _trace(spot, sun, cells, starts, members, solids, to_sun, blocker)
        own = salt + 37 * solids[s, 9] + 91 * solids[s, 12]
        if solids[s, 15] == WINDOWS:
            brightness = _facade(own, x + y + own, z)
        elif solids[s, 15] == PRINTED:
            brightness = 1 + 0.5 * _noise(x * 6 + own, y * 6, z * 6)
        else:
            brightness = _texture(int(solids[s, 15]), x + salt, y + salt, z)[0]
        light, haze = brightness * (1.0 if blocker[0, 0] < 0 else shade), ranges[ray] / (ranges[ray] + 250)
        for channel in range(3):
            rgb[ray, channel] = min(255.0, looks[s, channel + 1] * light * (1 - haze) + 225 * haze)
    return rgb, hit[:, 0]


class LitWorld(World):
    street: DayStreet

    def __init__(self, street: DayStreet, seed: int, light: Light) -> None:
        super().__init__(street)
        self._salt, self._light = 13.7 * seed, light

    def photo(self, origin_m: Array, turn: Array, directions: Array) -> tuple[Array, Array]:
        """What `cast` would meet: in this day's colours, and as labels."""
        rays, light, shape = directions.reshape(-1, 3) @ turn.T, self._light, directions.shape
        origin = np.array([origin_m[0] % self.street.length_m, *origin_m[1:]])
        sun, labels = np.array([light.sun]), np.append(self.table.labels, np.uint8(0))  # -1 is the sky
        rgb, solids = _paint(origin, rays, self._index, self.table.looks, self._salt, sun, light.shade)
        return light.exposed(rgb.reshape(shape)), labels[solids].reshape(shape[:2])


class Visit(Scene):
    """A ride down street `seed` on one day, along a line and with a weave of its own.

    With `repeat_m`, the same houses and landmarks come again after so many metres, as on an estate.
    """

    def __init__(self, seed: int, day: int, length_m: float, repeat_m: float | None = None) -> None:
        super().__init__(1000 * day + seed, length_m / SPEED_M_S)
        self._repeat_m = repeat_m or SPEED_M_S * self.period_s
        chance = random.Random(f"{seed} {day} visit")
        self._street_seed, self._day, self.light = seed, day, Light.of(chance)
        self._aside_m = chance.uniform(-ASIDE_M, ASIDE_M)

    def state(self, time_s: float) -> State:
        state = super().state(time_s)
        east, north, up = state.position_m
        lat_deg = state.lat_deg + self._aside_m / NORTH_M_PER_DEG
        return state._replace(position_m=(east, north + self._aside_m, up), lat_deg=lat_deg)

    @cached_property
    def street(self) -> DayStreet:
        return DayStreet(self._street_seed, self._repeat_m, self._day)

    @cached_property
    def world(self) -> LitWorld:
        return LitWorld(self.street, self._street_seed, self.light)

    def eye(self, time_s: float, size_px: tuple[int, int] = camera.STORED, side: int = 1) -> tuple[Array, Array]:
        """The left eye's picture and labels; the right's for `side` -1."""
        state = self.state(time_s)
        turn, mount_m = rotation(*state.attitude_rad), camera.LEFT_EYE_M if side == 1 else camera.RIGHT_EYE_M
        return self.world.photo(state.position_m + turn @ mount_m, turn, _pixel_rays(*size_px))

    def snapshot(self, east_m: float, chance: random.Random) -> tuple[Array, tuple[float, float]]:
        """A phone's photo from the sidewalk, roughly along the street; and its place, east and north."""
        place_m = np.array([east_m, chance.uniform(-0.5, 0.5), chance.uniform(1.0, 1.7)])
        turn = rotation(*(math.radians(chance.uniform(-most, most)) for most in (4, 6, 25)))
        rays = camera.pixel_rays(640, 480, math.radians(chance.uniform(65, 100)), tilt_rad=0)
        return self.world.photo(place_m, turn, rays)[0], (*place_m[:2],)

    def store(self, log_dir: Path, seconds: float, *more: str, size_px: tuple[int, int] = camera.STORED) -> Path:
        """A ride with a position, two pictures a second, and `more` devices."""

        def render(time_s: float) -> Array:
            return camera.side_by_side(*(self.eye(time_s, size_px, side)[0] for side in (1, -1)))

        devices = ["camera", "gnss", "imu", *more]
        return store_ride(log_dir, seconds, devices, scene=self, fps=2, eye=size_px, render=render, reception=RTK)
