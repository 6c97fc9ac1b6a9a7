"""A town's plan: an uneven grid of streets, and the map that bends it and lays it over hills.

Places on the plan are (u, v), in which every street is straight. The world is east, north, up from the town's middle.
"""

from __future__ import annotations

import math
import random
from itertools import pairwise, product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Node = tuple[int, int]  # a junction, by the numbers of its two lines
Bare = Literal["corridor", "field"]

BARE_M = 260.0  # the length of a stretch without features: over twice the lidar's range
LEVEL_M = 10.0  # on each side of a street's middle, the hills do not tilt it
WALK_M = 0.65  # from a sidewalk's strip to the line that is ridden, which has as much room on its other side


class Line(NamedTuple):
    """A street from one end of the town to the other."""

    at_m: float
    half_m: float  # from its middle to each kerb
    strip_m: float  # from the kerb to the walkway: for trees, poles and ramps

    @property
    def walk_m(self) -> float:
        return self.half_m + self.strip_m + WALK_M


class Plan:
    def __init__(self, seed: int, size: int, bare: Bare | None) -> None:
        """`size` is the number of blocks each way. With `bare`, the middle column of them is long and featureless."""
        chance = random.Random(f"{seed} plan")
        self.seed, self.size, self.bare = seed, size, bare
        self.bare_column = size // 2 if bare else -1
        self.lines = self._lines(chance, self.bare_column), self._lines(chance, -1)  # of constant u, and of constant v
        self.blocks = self._blocks(chance)
        self._heights_m = self._hills(chance)
        self._tilt = np.array([chance.uniform(-0.006, 0.006), chance.uniform(-0.006, 0.006)])
        # Each wave moves places at right angles to its own direction, which bends streets and keeps their widths.
        bearings = np.array([turn + chance.uniform(-0.35, 0.35) for turn in (0, math.pi / 2) * 2])
        lengths_m = np.array([chance.uniform(*span) for span in [(260, 420)] * 2 + [(110, 170)] * 2])
        self._waves = np.array([np.cos(bearings), np.sin(bearings)]) * math.tau / lengths_m
        self._swings_m = np.column_stack([-np.sin(bearings), np.cos(bearings)]) * lengths_m[:, None] * 0.023
        self._phases = np.array([chance.uniform(0, math.tau) for _ in bearings])
        north = chance.uniform(0, math.tau)
        self._turn = np.array([[math.cos(north), math.sin(north)], [-math.sin(north), math.cos(north)]])

    def _lines(self, chance: random.Random, bare_column: int) -> list[Line]:
        gaps_m = [BARE_M if column == bare_column else chance.uniform(62, 105) for column in range(self.size)]
        places_m = np.cumsum([0, *gaps_m]) - sum(gaps_m) / 2
        return [Line(at, chance.choice((3.0, 5.0, 5.0)) + chance.random(), chance.uniform(0.8, 1.5)) for at in places_m]

    def _blocks(self, chance: random.Random) -> list[tuple[Node, Node]]:
        """Each one's lowest and highest corner. Some take two cells, and so a street ends at each side of them."""
        blocks, taken = [], set()
        for i, j in product(range(self.size), repeat=2):
            if (i, j) in taken:
                continue
            other = chance.choice(((i + 1, j), (i, j + 1)))
            free = max(other) < self.size and other not in taken and self.bare_column not in (i, other[0])
            if not (free and self.size > 3 and chance.random() < 0.15):
                other = i, j
            taken.add(other)
            blocks.append(((i, j), (other[0] + 1, other[1] + 1)))
        return blocks

    def _hills(self, chance: random.Random) -> np.ndarray:
        """The height of each junction."""
        heights_m = np.array([[chance.uniform(-1.7, 1.7) for _ in self.lines[1]] for _ in self.lines[0]])
        if self.bare:
            heights_m[self.bare_column : self.bare_column + 2] = heights_m[self.bare_column].mean()
        return heights_m

    def streets(self) -> set[tuple[Node, Node]]:
        """The stretches between junctions that have a block on each side, the lower junction first."""
        sides: list[tuple[Node, Node]] = []
        for (i, j), (k, m) in self.blocks:
            sides += [((a, row), (b, row)) for a, b in pairwise(range(i, k + 1)) for row in (j, m)]
            sides += [((column, a), (column, b)) for a, b in pairwise(range(j, m + 1)) for column in (i, k)]
        return {side for side in sides if sides.count(side) == 2}

    def ridden_side(self, here: Node, there: Node) -> int:
        """Tell on which side the street between two junctions is ridden: 1 is towards the higher u or v, or else -1."""
        return random.Random(f"{self.seed} side {sorted((here, there))}").choice((-1, 1))

    def world_m(self, plan_m: ArrayLike, lift_m: ArrayLike = 0.0) -> np.ndarray:
        """Places [..., 2] of the plan as [..., 3] of the world, `lift_m` above the crown of the road."""
        plan_m = np.asarray(plan_m, float)
        squeezed_m = plan_m.copy()  # nothing bends or climbs along a bare stretch
        if self.bare:
            squeezed_m[..., 0] -= (plan_m[..., 0] - self.lines[0][self.bare_column].at_m).clip(0, BARE_M)
        east_north = (plan_m + np.sin(squeezed_m @ self._waves + self._phases) @ self._swings_m) @ self._turn
        (i, a), (j, b) = (self._between(lines, plan_m[..., axis]) for axis, lines in enumerate(self.lines))
        rows_m = [self._heights_m[i, row] * (1 - a) + self._heights_m[i + 1, row] * a for row in (j, j + 1)]
        up = rows_m[0] * (1 - b) + rows_m[1] * b + squeezed_m @ self._tilt + lift_m
        return np.concatenate([east_north, up[..., None]], axis=-1)

    def _between(self, lines: list[Line], at_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The line before each place, and the share of the climb to the next that is done there."""
        places_m = np.array([line.at_m for line in lines])
        index = np.searchsorted(places_m[1:-1], at_m)
        share = ((at_m - places_m[index] - LEVEL_M) / (np.diff(places_m)[index] - 2 * LEVEL_M)).clip(0, 1)
        return index, share * share * (3 - 2 * share)
