"""People who walk round their block, either way, and cars that drive round it."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deltarig.sim.raycast import MAX_RANGE_M, Table
from deltarig.sim.street_parts import Builder, Solid
from deltarig.sim.town.block import Block
from deltarig.sim.traffic import PEDESTRIAN, SHAPES, VEHICLE

PEOPLE_APART_M, CARS_APART_M = 55.0, 250.0
LANE_M = 1.7  # from the road's middle
MARKS = 512  # of each round


class Kind(NamedTuple):
    shape: int
    speeds_m_s: tuple[float, float]
    room_m: tuple[float, float]  # that it leaves to the scooter: ahead and behind, and to each side


PERSON, CAR = Kind(PEDESTRIAN, (0.9, 1.6), (2.0, 0.75)), Kind(VEHICLE, (5.0, 9.0), (7.0, 1.7))


class Mover(NamedTuple):
    solids: list[Solid]  # about the origin, facing along x
    round_m: np.ndarray  # [MARKS, 3], evenly spaced
    start: float  # the mark at time 0
    marks_per_s: float
    room_m: tuple[float, float]

    @classmethod
    def on(cls, round_m: np.ndarray, kind: Kind, chance: random.Random) -> Mover:
        body, closed = Builder(chance), np.concatenate([round_m, round_m[:1]])
        SHAPES[kind.shape](body)
        along_m = np.cumsum([0, *np.linalg.norm(np.diff(closed, axis=0), axis=1)])
        marks = np.column_stack([np.interp(np.arange(MARKS) * along_m[-1] / MARKS, along_m, axis) for axis in closed.T])
        marks_per_s = chance.uniform(*kind.speeds_m_s) / along_m[-1] * MARKS
        return cls(body.solids, marks, chance.uniform(0, MARKS), marks_per_s, kind.room_m)


def _movers(block: Block, crowd: float, chance: random.Random) -> Iterator[Mover]:
    crown, gutter, walkway, back = (
        np.concatenate([getattr(rails, name)[:-1] for rails in block.rails])
        for name in ("crown", "gutter", "walkway", "back")
    )
    length_m = np.linalg.norm(np.diff(walkway, axis=0), axis=1).sum()
    for _ in range(round(crowd * length_m / PEOPLE_APART_M * chance.uniform(0.3, 1.7))):
        round_m = walkway + (back - walkway) * chance.uniform(0.2, 0.75)
        yield Mover.on(round_m[:: chance.choice((-1, 1))], PERSON, chance)
    lane = crown + (gutter - crown) * LANE_M / np.linalg.norm(gutter - crown, axis=1, keepdims=True)
    for _ in range(round(crowd * length_m / CARS_APART_M * chance.uniform(0.3, 1.7))):
        yield Mover.on(lane[::-1], CAR, chance)


class Movers:
    """Each is rigid, and keeps its speed. They swerve for the scooter, and for nothing else."""

    def __init__(self, blocks: list[Block], crowd: float, chance: random.Random) -> None:
        movers = [mover for block in blocks if not block.bare for mover in _movers(block, crowd, chance)]
        self._table = Table.of([solid for mover in movers for solid in mover.solids])
        self._owners = np.repeat(np.arange(len(movers)), [len(mover.solids) for mover in movers])
        self._rounds_m = np.reshape([mover.round_m for mover in movers], (-1, MARKS, 3))
        self._starts = np.array([mover.start for mover in movers])
        self._rates = np.array([mover.marks_per_s for mover in movers])
        self._rooms_m = np.reshape([mover.room_m for mover in movers], (-1, 2))

    def _places_m(self, who: np.ndarray, time_s: np.ndarray | float, marks_on: float = 0.0) -> np.ndarray:
        mark, share = np.divmod(self._starts[who] + self._rates[who] * time_s + marks_on, 1)
        before, after = (self._rounds_m[who, (mark.astype(int) + step) % MARKS] for step in (0, 1))
        return np.asarray(before + (after - before) * share[:, None])

    def table(self, time_s: float, scooter: np.ndarray, scan_s: float = 0.0) -> Table:
        """The solids of those near the pose `scooter`: at this time, or when a scan that then begins reaches each."""
        offsets_m = (self._places_m(np.arange(len(self._rates)), time_s) - scooter[:3, 3]) @ scooter[:3, :3]
        is_near = np.hypot(*offsets_m.T[:2]) < MAX_RANGE_M
        who = np.flatnonzero(is_near)
        times_s = time_s + scan_s * (0.5 - np.arctan2(offsets_m[who, 1], offsets_m[who, 0]) / math.tau)
        places_m = self._places_m(who, times_s)
        ahead = self._places_m(who, times_s, 2) - self._places_m(who, times_s, -2)
        ahead /= np.linalg.norm(ahead, axis=1, keepdims=True)
        left = np.column_stack([-ahead[:, 1], ahead[:, 0], np.zeros(len(who))]) / np.hypot(*ahead.T[:2])[:, None]
        along_m, aside_m = (((places_m - scooter[:3, 3]) * axis).sum(axis=1) for axis in (ahead, left))
        room_m = self._rooms_m[who, 1] * np.sqrt((1 - (along_m / self._rooms_m[who, 0]) ** 2).clip(0))
        places_m += left * np.copysign((room_m - np.abs(aside_m)).clip(0), aside_m)[:, None]

        rows = np.flatnonzero(is_near[self._owners])
        owner = np.searchsorted(who, self._owners[rows])
        turns = np.stack([ahead, left, np.cross(ahead, left)], axis=2)
        return self._table.rows(rows).moved(turns[owner], places_m[owner])
