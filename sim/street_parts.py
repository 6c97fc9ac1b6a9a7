"""What a street is made of: materials, solids, and the things that stand on it."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deltarig.perception.sidewalk_classes import BACKGROUND, BICYCLE, CAR, OBSTACLE, PERSON, TRAFFIC_LIGHT

BOX, CYLINDER, BALL, WEDGE = range(4)
PLAIN, SLABS, WINDOWS, GRASS, LEAVES = range(5)

Span = tuple[float, float]
Colour = tuple[int, int, int]

PAINTS = [(176, 42, 40), (36, 72, 140), (222, 222, 216), (40, 44, 50), (120, 128, 134), (214, 164, 52), (48, 110, 92)]


class Material(NamedTuple):
    label: int
    reflectivity: float
    colour: Colour
    pattern: int = PLAIN


class Solid(NamedTuple):
    """A box, upright cylinder or ball that fills [-1, 1] on each axis, then stretched, sheared and moved.

    A wedge is the half of a box where x + y < 0, so its top can be any triangle.
    """

    shape: int
    centre_m: NDArray[np.float64]
    axes_m: NDArray[np.float64]  # 3 x 3; each column is where one of its axes ends
    material: Material


class Builder:
    """Collects solids. Things are placed by the point of the ground that they stand on."""

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.solids: list[Solid] = []

    def block(self, x: Span, y: Span, z: Span, material: Material, rise: Span = (0, 0), skew_m: float = 0) -> None:
        """A box that climbs by `rise` along its x and y spans and drifts by `skew_m` in y along x."""
        axes = np.diag([x[1] - x[0], y[1] - y[0], z[1] - z[0]]).astype(float)
        axes[2, :2] = rise
        axes[1, 0] = skew_m
        self.solids.append(Solid(BOX, np.array([x[0], y[0], z[0]]) + axes.sum(axis=1) / 2, axes / 2, material))

    def put(self, shape: int, x: float, y: float, z: float, size_m: tuple[float, ...], material: Material) -> None:
        self.solids.append(Solid(shape, np.array([x, y, z + size_m[2] / 2]), np.diag(size_m) / 2, material))

    def place(self, solids: Iterable[Solid], turn: NDArray[np.float64], at_m: NDArray[np.float64]) -> None:
        """Add solids that were built about the origin, turned by a matrix and then moved."""
        self.solids += [Solid(shape, turn @ at + at_m, turn @ axes, material) for shape, at, axes, material in solids]

    def paint(self, label: int) -> Material:
        colour = self.chance.choice(PAINTS)
        return Material(label, 0.05 + sum(colour) / 765 * self.chance.uniform(0.2, 0.7), colour)

    def person(self, x: float, y: float, z: float) -> None:
        tall, heading = self.chance.uniform(0.85, 1.08), self.chance.uniform(0, math.tau)
        trousers, coat = self.paint(PERSON), self.paint(PERSON)
        for side in (-1, 1):
            dx, dy = side * math.cos(heading), side * math.sin(heading)
            self.put(CYLINDER, x + 0.1 * dx, y + 0.1 * dy, z, (0.16, 0.16, 0.9 * tall), trousers)
            self.put(BALL, x + 0.23 * dx, y + 0.23 * dy, z + 0.75 * tall, (0.12, 0.12, 0.7 * tall), coat)
        self.put(BALL, x, y, z + 0.7 * tall, (0.42, 0.42, 0.85 * tall), coat)
        self.put(BALL, x, y, z + 1.52 * tall, (0.19, 0.19, 0.24), Material(PERSON, 0.4, (198, 150, 120)))

    def car(self, x: float, y: float, z: float) -> None:
        body, roof_m = self.paint(CAR), self.chance.uniform(1.35, 1.8)
        length_m = self.chance.uniform(3.8, 4.8)
        self.put(BOX, x, y, z + 0.22, (length_m, 1.75, 0.65), body)
        self.put(BOX, x - 0.3, y, z + 0.87, (length_m * 0.55, 1.55, roof_m - 0.92), Material(CAR, 0.04, (40, 54, 66)))
        self.put(BOX, x - 0.3, y, z + roof_m - 0.05, (length_m * 0.55, 1.55, 0.05), body)
        for dx in (-0.31 * length_m, 0.31 * length_m):
            for dy in (-0.8, 0.8):
                self.put(BALL, x + dx, y + dy, z, (0.66, 0.3, 0.66), Material(CAR, 0.04, (24, 24, 26)))

    def bicycle(self, x: float, y: float, z: float) -> None:
        frame = self.paint(BICYCLE)
        for dx in (-0.53, 0.53):
            self.put(BALL, x + dx, y, z, (0.68, 0.06, 0.68), Material(BICYCLE, 0.08, (52, 52, 56), LEAVES))
            self.put(CYLINDER, x + 0.6 * dx, y, z + 0.35, (0.05, 0.05, 0.65), frame)
        self.put(BOX, x, y, z + 0.72, (0.7, 0.05, 0.06), frame)
        self.put(BOX, x + 0.32, y, z + 1.0, (0.04, 0.55, 0.04), frame)

    def tree(self, x: float, y: float, z: float) -> None:
        trunk_m, crown_m = self.chance.uniform(0.2, 0.5), self.chance.uniform(2.2, 4.0)
        self.put(CYLINDER, x, y, z, (trunk_m, trunk_m, 3.6), Material(BACKGROUND, 0.3, (92, 70, 52)))
        self.put(BALL, x, y, z + 2.6, (crown_m, crown_m, crown_m), Material(BACKGROUND, 0.45, (70, 124, 56), LEAVES))

    def bush(self, x: float, y: float, z: float) -> None:
        size_m = tuple(self.chance.uniform(0.7, 1.8) for _ in range(3))
        self.put(BALL, x, y, z - 0.2, size_m, Material(BACKGROUND, 0.45, (62, 112, 54), LEAVES))

    def pole(self, x: float, y: float, z: float) -> None:
        self.put(CYLINDER, x, y, z, (0.13, 0.13, self.chance.uniform(3, 7)), Material(OBSTACLE, 0.3, (110, 116, 120)))
        if self.chance.random() < 0.5:
            self.put(BOX, x - 0.08, y, z + 2.2, (0.03, 0.55, 0.55), Material(OBSTACLE, 1.0, (30, 90, 190)))

    def traffic_light(self, x: float, y: float, z: float) -> None:
        self.put(CYLINDER, x, y, z, (0.12, 0.12, 2.4), Material(OBSTACLE, 0.3, (110, 116, 120)))
        self.put(BOX, x, y, z + 2.4, (0.25, 0.32, 0.95), Material(TRAFFIC_LIGHT, 0.1, (30, 32, 34)))
        self.put(BALL, x - 0.12, y, z + 2.5, (0.1, 0.2, 0.2), Material(TRAFFIC_LIGHT, 0.8, (60, 240, 130)))

    def obstacle(self, x: float, y: float, z: float) -> None:
        """A bollard, a bin, a cabinet or a bench."""
        shape, size_m = self.chance.choice(
            [(CYLINDER, (0.16, 0.16, 0.9)), (CYLINDER, (0.5, 0.5, 1)), (BOX, (0.8, 0.4, 1.2)), (BOX, (1.6, 0.45, 0.5))]
        )
        self.put(shape, x, y, z, size_m, self.paint(OBSTACLE))
