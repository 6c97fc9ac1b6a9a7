"""A street with traffic, and with things of the size and outline of a person, a cyclist or a car."""

from __future__ import annotations

import math
import random
from collections.abc import Callable

from deltarig.perception.sidewalk_classes import BACKGROUND, OBSTACLE
from deltarig.sim.street_parts import BALL, BOX, CYLINDER, LEAVES, Builder, Material
from deltarig.sim.traffic import CYCLIST, LENGTH_M, PEDESTRIAN, VEHICLE, RoadUsers, Traffic

FOLIAGE = Material(BACKGROUND, 0.45, (62, 112, 54), LEAVES)


def _post(body: Builder, height_m: float) -> None:
    thick_m = body.chance.uniform(0.08, 0.2)
    body.put(CYLINDER, 0, 0, 0, (thick_m, thick_m, height_m), body.paint(OBSTACLE))


def _post_with_bin(body: Builder) -> None:
    uniform = body.chance.uniform
    _post(body, uniform(1.6, 1.9))
    body.put(CYLINDER, 0.08, 0, uniform(0.6, 0.85), (0.35, 0.42, uniform(0.55, 0.7)), body.paint(OBSTACLE))


def _low_sign(body: Builder) -> None:
    uniform, paint = body.chance.uniform, body.paint(OBSTACLE)
    for y in (-0.13, 0.13):
        body.put(CYLINDER, 0, y, 0, (0.09, 0.09, 1.0), paint)
    body.put(BOX, 0, 0, uniform(0.75, 0.95), (0.12, uniform(0.38, 0.55), 0.65), body.paint(OBSTACLE))
    body.put(BALL, 0, 0, 1.5, (0.2, 0.2, 0.24), paint)  # a warning lamp


def _pillar(body: Builder) -> None:
    """A ticket machine or a gatepost, with a round top."""
    uniform, paint = body.chance.uniform, body.paint(OBSTACLE)
    height_m = uniform(1.3, 1.6)
    body.put(body.chance.choice((BOX, CYLINDER)), 0, 0, 0, (uniform(0.22, 0.35), uniform(0.3, 0.45), height_m), paint)
    body.put(BALL, 0, 0, height_m - 0.03, (0.22, 0.22, 0.26), paint)


def _shrub(body: Builder) -> None:
    uniform = body.chance.uniform
    _post(body, 0.8)
    body.put(BALL, 0, 0, uniform(0.2, 0.5), (uniform(0.4, 0.6), uniform(0.4, 0.6), uniform(1.2, 1.5)), FOLIAGE)


def _parked_bicycle(body: Builder) -> None:
    body.bicycle(0, 0.2, 0)
    body.chance.choice((_post_with_bin, _pillar, _shrub))(body)


def _skip(body: Builder) -> None:
    uniform, paint = body.chance.uniform, body.paint(OBSTACLE)
    length_m = uniform(3.2, 4.6)
    body.put(BOX, 0, 0, 0.1, (length_m, 1.7, uniform(0.8, 1.1)), paint)
    body.put(body.chance.choice((BOX, BALL)), 0, 0, 0.7, (0.6 * length_m, 1.5, uniform(0.6, 1.0)), body.paint(OBSTACLE))


def _hedge(body: Builder) -> None:
    uniform = body.chance.uniform
    body.put(BOX, 0, 0, 0, (uniform(3.2, 4.6), uniform(1.3, 1.8), uniform(1.1, 1.6)), FOLIAGE)


def _litter(body: Builder) -> None:
    """A sack, a box or a drum, which hides legs and wheels."""
    uniform, shape = body.chance.uniform, body.chance.choice((BOX, CYLINDER, BALL))
    body.put(shape, 0, 0, 0, (uniform(0.3, 0.9), uniform(0.3, 0.7), uniform(0.4, 1.2)), body.paint(OBSTACLE))


# How many are tried on a street, what they stand in for, and their shapes.
DECOYS: list[tuple[int, int, list[Callable[[Builder], None]]]] = [
    (4, VEHICLE, [_skip, _hedge]),
    (6, CYCLIST, [_parked_bicycle]),
    (24, PEDESTRIAN, [_post_with_bin, _low_sign, _pillar, _shrub]),
    (16, PEDESTRIAN, [_litter]),
]


class DecoyStreet(Traffic):
    """`users` has the true road users. `taken` has their boxes and those of the decoys."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        chance = random.Random(f"{seed} decoys")
        decoys = RoadUsers(chance)
        decoys.boxes = list(self.users.boxes)
        for count, kind, shapes in DECOYS:
            for _ in range(count):
                side = chance.randrange(2)
                into_road_m = 1.1 if kind == VEHICLE else -chance.uniform(0.3, 1.8)
                x, y = chance.uniform(3, LENGTH_M - 3), self.kerbs_y_m[side] + (1, -1)[side] * into_road_m
                yaw = chance.uniform(0, math.tau) if kind == PEDESTRIAN else chance.gauss(0, 0.1)
                decoys.add(kind, x, y, self.road_z_m(x, y) if kind == VEHICLE else 0, yaw, chance.choice(shapes))
        self.solids += decoys.solids
        self.taken = decoys.boxes
