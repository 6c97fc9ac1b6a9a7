"""A street with people, cyclists and vehicles at any heading, each with its true box, and a lidar's view of it."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import cast

import numpy as np

from deltarig.perception.sidewalk_classes import CAR, PERSON
from deltarig.sim.ouster_packets import ALTITUDE_DEG, COLUMNS
from deltarig.sim.raycast import World
from deltarig.sim.scene import rotation
from deltarig.sim.street import Street
from deltarig.sim.street_parts import BALL, BOX, CYLINDER, Builder, Solid

PEDESTRIAN, CYCLIST, VEHICLE = range(3)
LENGTH_M, POLE_M, NOISE_M = 84.0, 3.0, 0.015


def _limb(body: Builder, start: tuple[float, ...], end: tuple[float, ...], thick_m: float) -> None:
    axes = np.diag([thick_m / 2, thick_m / 2, 0])
    axes[:, 2] = np.subtract(end, start) / 2
    body.solids.append(Solid(CYLINDER, np.add(start, end) / 2, axes, body.paint(PERSON)))


def _walker(body: Builder) -> None:
    uniform = body.chance.uniform
    stride_m, girth = uniform(-0.36, 0.36), uniform(0.9, 1.3)
    for side in (-1, 1):
        _limb(body, (side * stride_m, side * 0.11, 0), (0, side * 0.09, 0.92), 0.15 * girth)
        _limb(body, (-side * stride_m * 0.7, side * 0.26, 0.8), (0, side * 0.2, 1.43), 0.1)
    body.put(CYLINDER, 0, 0, uniform(0.65, 0.9), (0.25 * girth, 0.33 * girth, 0.5), body.paint(PERSON))
    body.put(BALL, 0, 0, 0.95, (0.28 * girth, 0.42 * girth, 0.58), body.paint(PERSON))
    body.put(BALL, uniform(0, 0.07), 0, 1.49, (0.21, 0.18, 0.26), body.paint(PERSON))
    if body.chance.random() < 0.3:  # a rucksack
        body.put(BALL, -0.2, 0, uniform(0.8, 1), (0.25, 0.32, 0.45), body.paint(PERSON))


def _cyclist(body: Builder) -> None:
    body.bicycle(0, 0, 0)
    lean_m = body.chance.uniform(0, 0.35)
    for side in (-1, 1):
        _limb(body, (-0.05, side * 0.15, 0.3 + side * 0.12), (-0.2, side * 0.1, 0.98), 0.16)
        _limb(body, (0.32, side * 0.25, 1.02), (lean_m - 0.2, side * 0.2, 1.45), 0.1)
    _limb(body, (-0.25, 0, 0.92), (lean_m - 0.2, 0, 1.5), 0.35)
    body.put(BALL, lean_m - 0.15, 0, 1.5, (0.23, 0.2, 0.25), body.paint(PERSON))


def _vehicle(body: Builder) -> None:
    body.car(0, 0, 0)
    if body.chance.random() < 0.15:  # a van
        body.put(BOX, -0.5, 0, 0.4, (3.6, 1.85, body.chance.uniform(1.4, 1.8)), body.paint(CAR))


SHAPES: tuple[Callable[[Builder], None], ...] = (_walker, _cyclist, _vehicle)


class RoadUsers(Builder):
    """Solids with the truth: `boxes` (centre, length, width, height, yaw) fit each one's solids tightly."""

    def __init__(self, chance: random.Random) -> None:
        super().__init__(chance)
        self.length_m = 200.0
        self.kinds: list[int] = []
        self.boxes: list[np.ndarray] = []

    def add(
        self, kind: int, x: float, y: float, z: float, yaw: float, shape: Callable[[Builder], None] | None = None
    ) -> None:
        """Place one, unless it would touch another."""
        body, turn = Builder(self.chance), rotation(0, 0, yaw)
        (shape or SHAPES[kind])(body)
        scale = self.chance.uniform(0.86 if kind == PEDESTRIAN else 0.92, 1.08)
        centres = scale * np.array([solid.centre_m for solid in body.solids])
        axes = scale * np.array([solid.axes_m for solid in body.solids])
        low, high = (centres - np.abs(axes).sum(axis=2)).min(axis=0), (centres + np.abs(axes).sum(axis=2)).max(axis=0)
        box = np.array([*(turn @ (low + high) / 2 + (x, y, z)), *(high - low), yaw])
        if any(_touch(box, other) for other in self.boxes):
            return
        self.kinds.append(kind)
        self.boxes.append(box)
        for solid, centre, own in zip(body.solids, centres, axes, strict=True):
            self.solids.append(solid._replace(centre_m=turn @ centre + (x, y, z), axes_m=turn @ own))


def _touch(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether the rectangles along x and y around two boxes overlap."""
    if abs(a[0] - b[0]) > 6:
        return False
    reach = sum(np.abs(rotation(0, 0, box[6])[:2, :2]) @ box[3:5] / 2 for box in (a, b))
    return bool((np.abs(a[:2] - b[:2]) < reach).all())


class Traffic(Street):
    """The seed's street, with other road users for each `moment`."""

    def __init__(self, seed: int, moment: int = 0) -> None:
        self.users = RoadUsers(random.Random(f"{seed} traffic {moment}"))
        super().__init__(seed, LENGTH_M)
        chance, (south, north) = self.users.chance, self.kerbs_y_m
        for kind in [VEHICLE] * 5 + [CYCLIST] * 4 + [PEDESTRIAN] * 5:
            x, y = chance.uniform(5, LENGTH_M - 5), chance.uniform(south + 1, north - 1)
            any_way = kind == PEDESTRIAN or chance.random() < 0.25
            yaw = chance.uniform(0, math.tau) if any_way else chance.gauss(chance.choice((0, math.pi)), 0.08)
            self.users.add(kind, x, y, self.road_z_m(x, y), yaw)
        for _ in range(10):
            self.person(chance.uniform(0, LENGTH_M), chance.uniform(-0.4, 0.4), 0)
        self.solids += self.users.solids

    def person(self, x: float, y: float, z: float) -> None:
        self.users.add(PEDESTRIAN, x, y, z, self.users.chance.uniform(0, math.tau))

    def car(self, x: float, y: float, z: float) -> None:
        self.users.add(VEHICLE, x, y, z, self.users.chance.gauss(self.users.chance.choice((0, math.pi)), 0.04))


def beams() -> np.ndarray:
    """The simulated lidar's directions."""
    up, around = np.meshgrid(np.radians(ALTITUDE_DEG), np.arange(COLUMNS) * math.tau / COLUMNS, indexing="ij")
    return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1).reshape(-1, 3)


def view(seed: int, moment: int = 0, height_m: float = POLE_M) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A scan from the south kerb, and the kinds and boxes of all road users, in the sensor's frame."""
    street, chance = Traffic(seed, moment), np.random.default_rng([seed, moment])
    origin_m = np.array([LENGTH_M / 2, street.kerbs_y_m[0] + 0.05, height_m])
    yaw, rays = chance.uniform(0, math.tau), beams()
    range_m = World(street).cast(origin_m, rotation(0, 0, yaw), rays).range_m
    hit = np.isfinite(range_m)
    xyz_m = rays[hit] * (range_m[hit] + chance.normal(0, NOISE_M, hit.sum()))[:, None]
    boxes = np.array(street.users.boxes)
    boxes[:, :3] = (boxes[:, :3] - origin_m) @ rotation(0, 0, yaw)
    boxes[:, 6] -= yaw
    return xyz_m.astype(np.float32), np.array(street.users.kinds), boxes


def pasted(xyz_m: np.ndarray, users: RoadUsers, chance: np.random.Generator) -> np.ndarray:
    """A scan as it would be with these road users in it: its own rays end on them, and so they cast shadows."""
    stage = RoadUsers(users.chance)
    stage.solids = list(users.solids)
    for y in (-45, 45):  # the grid of solids must hold the sensor
        stage.put(BOX, 0, y, -50, (0.1, 0.1, 0.1), stage.paint(CAR))
    range_m = np.linalg.norm(xyz_m, axis=1).clip(1e-3)
    met_m = World(cast(Street, stage)).cast(np.zeros(3), np.eye(3), xyz_m / range_m[:, None]).range_m
    met = (met_m < range_m) & (chance.random(len(met_m)) < 0.92)
    return np.asarray(xyz_m * np.where(met, (met_m + chance.normal(0, 0.025, len(met_m))) / range_m, 1)[:, None])
