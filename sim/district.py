"""A seeded piece of town for the lidar alone: a curved road, its side streets, and what stands beside them.

Nobody can ride through it, but no two are alike in layout or materials, which is what the sidewalk model needs.
"""

from __future__ import annotations

import random
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from deltarig.perception.sidewalk_classes import BACKGROUND, CAR, OBSTACLE, ROAD
from deltarig.sim import relief
from deltarig.sim.raycast import Table, World
from deltarig.sim.relief import CELL_M, REACH_M, SIDE
from deltarig.sim.roadside import LENGTH_M, Palette, Roadside, Thing
from deltarig.sim.scene import rotation
from deltarig.sim.street import Street
from deltarig.sim.street_parts import BALL, BOX, CYLINDER, LEAVES, Builder, Material

_X = (np.arange(SIDE, dtype=np.float32) * CELL_M - REACH_M)[:, None]
_Y = _X.T
SPOTS_WITHIN_M = 8.0  # of the middle: where a sensor may stand


class Returns(NamedTuple):
    range_m: np.ndarray  # infinite where a ray meets nothing
    reflectivity: np.ndarray  # about 0 to 1
    label: np.ndarray


class Furniture(Builder):
    """Adds upright things that are easily taken for people, and vans."""

    def post(self, x: float, y: float, z: float) -> None:
        uniform, metal = self.chance.uniform, self.paint(OBSTACLE)
        thick_m, tall_m = uniform(0.05, 0.28), self.chance.choice((uniform(0.7, 2), uniform(2, 6)))
        self.put(CYLINDER, x, y, z, (thick_m, thick_m, tall_m), metal)
        if self.chance.random() < 0.4:  # a sign, a bin or a meter
            size_m = uniform(0.03, 0.35), uniform(0.25, 0.6), uniform(0.3, 0.7)
            self.put(BOX, x + size_m[0] / 2, y, z + uniform(0.4, min(tall_m, 2.4)), size_m, self.paint(OBSTACLE))

    def sapling(self, x: float, y: float, z: float) -> None:
        uniform = self.chance.uniform
        trunk_m, crown_m, under_m = uniform(0.08, 0.45), uniform(0.8, 3), uniform(1.5, 3)
        self.put(CYLINDER, x, y, z, (trunk_m, trunk_m, under_m + 0.4), Material(BACKGROUND, 0.3, (92, 70, 52)))
        self.put(BALL, x, y, z + under_m, (crown_m,) * 3, Material(BACKGROUND, 0.38, (70, 124, 56), LEAVES))

    def vehicle(self, x: float, y: float, z: float) -> None:
        uniform, body = self.chance.uniform, self.paint(CAR)
        self.car(x, y, z)
        if self.chance.random() < 0.15:
            self.put(BOX, x - 0.6, y, z + 0.3, (uniform(3, 4), 1.9, uniform(1.4, 2.3)), body)
        elif self.chance.random() < 0.6:
            self.put(BALL, x, y, z + 0.15, (uniform(4, 5), 1.9, uniform(1.1, 1.4)), body)


class Road(NamedTuple):
    start_x_m: float
    yaw_rad: float
    curve_per_m: float
    half_width_m: float
    is_branch: bool  # it begins at its start, where any other passes through

    def own_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's distance along the road, and to the left of its middle."""
        cos, sin = float(np.cos(self.yaw_rad)), float(np.sin(self.yaw_rad))
        along_m = cos * (_X - self.start_x_m) + sin * _Y
        return along_m, cos * _Y - sin * (_X - self.start_x_m) - self.curve_per_m / 2 * along_m**2

    def pose(self, along_m: float, left_m: float) -> tuple[np.ndarray, float]:
        """The place of a point that is given in the road's axes, and the road's heading there."""
        bent_m = along_m, left_m + self.curve_per_m / 2 * along_m**2, 0
        at_m = rotation(0, 0, self.yaw_rad) @ bent_m + (self.start_x_m, 0, 0)
        return at_m, self.yaw_rad + np.arctan(self.curve_per_m * along_m)


@cache
def _noise(grain_m: float) -> np.ndarray:
    """A map of smooth noise of unit spread, which joins up at its edges."""
    waves = np.fft.fftfreq(SIDE, CELL_M) * 2 * np.pi * grain_m
    white = np.fft.fft2(np.random.default_rng(0).normal(size=(SIDE, SIDE)))
    smooth = np.fft.ifft2(white * np.exp(-(waves[:, None] ** 2 + waves**2) / 2)).real
    return np.asarray(smooth / smooth.std(), np.float32)


@cache
def _block() -> Street:
    """A world repeats with its street's length, which must be more than any ray's."""
    return Street(0, 4 * REACH_M)


def _roads(chance: Generator) -> list[Road]:
    uniform = chance.uniform
    half_width_m = chance.choice([uniform(2, 3.6), uniform(3.4, 7.5)], p=[0.65, 0.35])
    roads = [Road(0.0, 0.0, chance.normal(0, float(chance.choice([0.001, 0.012]))), float(half_width_m), False)]
    for _ in range(chance.choice(3, p=[0.4, 0.42, 0.18])):
        yaw_rad = chance.choice([-1, 1]) * np.pi / 2 + chance.normal(0, 0.3)
        roads.append(Road(uniform(-20, 20), yaw_rad, chance.normal(0, 0.005), uniform(2, 4.5), chance.random() < 0.7))
    return roads


class District:
    def __init__(self, seed: int) -> None:
        self.chance = chance = np.random.default_rng(seed)
        self._palette, roads = Palette(chance), _roads(chance)
        axes = [road.own_axes() for road in roads]
        self._out_m, self._owner = self._kerbs(roads, axes)
        self._heights_m = chance.uniform(0, 0.03) * np.clip(-self._out_m, 0, roads[0].half_width_m)
        self._surfaces = self._marked(roads[0], *axes[0])
        things = []
        for number, (road, (along_m, left_m)) in enumerate(zip(roads, axes, strict=True)):
            beside = (self._owner == number) & (self._out_m > 0)
            for side in (-1, 1):
                laid = self._lay(beside & (side * left_m > 0), along_m)
                things += [(number, road, side, thing) for thing in (*laid, *self._traffic(road))]
        self._table = np.array(self._palette.surfaces, np.float32)
        self._heights_m += self._table[self._surfaces, 4] * self._field(0.2)
        self._heights_m += self._field(2.5) * chance.uniform(0, 0.02)
        self._mottle = self._field(float(chance.choice([0.2, 0.8]))) * chance.uniform(0.003, 0.02)
        self._free = np.maximum(np.abs(_X), np.abs(_Y)) < SPOTS_WITHIN_M
        self._furniture = Furniture(random.Random(seed))
        self._furniture.post(REACH_M, REACH_M, 0)  # a world cannot be empty
        for placed in things:
            self._put(*placed)
        self._world = World(_block(), Table.of(self._furniture.solids))

    def _field(self, grain_m: float) -> np.ndarray:
        return np.roll(_noise(grain_m), self.chance.integers(SIDE, size=2), (0, 1))

    def _kerbs(self, roads: list[Road], axes: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's distance out from the kerb, negative in a road, and its nearest road. Corners are rounded."""
        out_m, owner = np.abs(axes[0][1]) - roads[0].half_width_m, np.zeros((SIDE, SIDE), np.int8)
        for number, (road, (along_m, left_m)) in enumerate(zip(roads[1:], axes[1:], strict=True), 1):
            own_m = np.abs(left_m) - road.half_width_m
            if road.is_branch:
                own_m += 8 * np.maximum(-along_m, 0)
            owner[own_m < out_m] = number
            radius_m = self.chance.uniform(2, 10)
            corner_m = radius_m - np.sqrt((radius_m - out_m) ** 2 + (radius_m - own_m) ** 2)
            out_m = np.where(np.maximum(out_m, own_m) < radius_m, corner_m, np.minimum(out_m, own_m))
        return out_m + self._field(2.5) * self.chance.uniform(0, 0.12), owner

    def _marked(self, road: Road, along_m: np.ndarray, left_m: np.ndarray) -> np.ndarray:
        """Asphalt everywhere, perhaps with repairs, a gutter and lines."""
        chance, palette = self.chance, self._palette
        surfaces = np.full((SIDE, SIDE), palette.asphalt() if chance.random() < 0.9 else palette.paving(ROAD), np.int16)
        if chance.random() < 0.5:
            surfaces[left_m > chance.uniform(-1, 1) * road.half_width_m] = palette.asphalt()
        if chance.random() < 0.4:
            surfaces[np.abs(along_m - chance.normal(0, 12)) < chance.uniform(0.5, 6)] = palette.paving(ROAD)
        if chance.random() < 0.5:
            surfaces[self._out_m > -chance.uniform(0.2, 0.5)] = palette.paving(ROAD)
        if chance.random() < 0.45:
            surfaces[(np.abs(left_m) < 0.08) & (np.sin(along_m * chance.uniform(0.6, 2)) > 0)] = palette.paint()
        if chance.random() < 0.3:
            surfaces[np.abs(self._out_m + chance.uniform(0.2, 2)) < 0.09] = palette.paint()
        return surfaces

    def _lay(self, where: np.ndarray, along_m: np.ndarray) -> list[Thing]:
        """Bend a new roadside over these cells, and return the things on it."""
        side = Roadside(self._palette)
        rows = ((along_m[where] + LENGTH_M / 2) / CELL_M).astype(np.int32).clip(0, side.surfaces.shape[0] - 1)
        columns = (self._out_m[where] / CELL_M).astype(np.int32).clip(0, side.surfaces.shape[1] - 1)
        cells = rows * side.surfaces.shape[1] + columns
        self._heights_m[where], self._surfaces[where] = side.heights_m.take(cells), side.surfaces.take(cells)
        return side.things

    def _traffic(self, road: Road) -> list[Thing]:
        kinds = self.chance.choice(["vehicle", "person"], self.chance.poisson(1), p=[0.8, 0.2])
        return [Thing(kind, self.chance.uniform(0, LENGTH_M), -road.half_width_m / 2) for kind in kinds]

    def _put(self, number: int, road: Road, side: int, thing: Thing) -> None:
        """Stand a thing beside its road, unless another road has taken its place."""
        at_m, heading_rad = road.pose(thing.along_m - LENGTH_M / 2, side * (road.half_width_m + thing.out_m))
        if np.abs(at_m).max() > REACH_M - 3:
            return
        row, column = np.rint((at_m[:2] + REACH_M) / CELL_M).astype(int)
        if self._owner[row, column] != number or abs(self._out_m[row, column] - thing.out_m) > 0.5:
            return
        at_m[2] = self._heights_m[row, column]
        made = Furniture(self._furniture.chance)
        getattr(made, thing.kind)(0, 0, 0)
        self._furniture.place(made.solids, rotation(0, 0, heading_rad + thing.yaw_rad), at_m)
        clear = round((2.6 if thing.kind == "vehicle" else 0.9) / CELL_M)
        self._free[row - clear : row + clear, column - clear : column + clear] = False

    def spot_m(self, over: int, chance: Generator) -> np.ndarray:
        """A free point of the ground near the middle that has this class, or else one in the road."""
        free = np.flatnonzero(self._free)
        labels, out_m = self._table[self._surfaces.take(free), 0], self._out_m.take(free)
        cells = free[labels == over] if over != ROAD else free[:0]
        if not len(cells):
            cells = free[out_m <= max(-1.2, out_m.min())]
        row, column = divmod(chance.choice(cells), SIDE)
        return np.array([_X[row, 0], _Y[0, column], self._heights_m[row, column]], float)

    def cast(self, origin_m: np.ndarray, rays: np.ndarray, chance: Generator) -> Returns:
        """What a perfect sensor gets back along `rays`, given as `relief.cast` takes them."""
        range_m, cells = relief.cast(self._heights_m, origin_m, rays)
        table = self._table.copy()
        table[:, 1] += chance.normal(0, 0.012, len(table))
        label, reflectivity, speckle, scatter_m = table.T[:4, self._surfaces.take(cells)]
        reflectivity += self._mottle.take(cells)
        noise = chance.standard_normal((2, *range_m.shape), np.float32)
        range_m += noise[0] * scatter_m / np.maximum(6 * np.abs(rays[..., 2]), 1)
        things = self._world.cast(origin_m, np.eye(3), rays)
        nearer = things.range_m < range_m
        return Returns(
            np.where(nearer, things.range_m, range_m),
            np.where(nearer, things.reflectivity + 0.06 * noise[1], reflectivity + speckle * noise[1]),
            np.where(nearer, things.label, label).astype(np.uint8),
        )
