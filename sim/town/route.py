"""The way that a ride takes through a town's plan."""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from deltarig.sim.town.plan import Node, Plan

Again = Literal["same", "opposite"]

STEP_M = 0.05
ROUNDING_M, WEAVE_M = 1.3, 0.07  # the smoothing of corners; the rms of the line about the walkway's
SHORTCUT_M = 10.0  # by which a junction may shorten the way
TRIES = 3000  # of walks, for a kilometre
STEERING_M = 2.0  # before a gap, the line is most of the way to its middle


class Gap(NamedTuple):
    """The way through something that narrows a sidewalk."""

    middle_m: np.ndarray  # east and north
    across: np.ndarray  # a unit vector


def junctions(plan: Plan, length_m: float, again: Again, chance: random.Random) -> list[Node]:
    """A walk of this length that takes a street twice where it is long enough for that, and few streets more often."""
    ways: dict[Node, list[Node]] = {}
    for street in sorted(plan.streets()):
        if all(0 < index < plan.size for node in street for index in node):
            for here, there in (street, street[::-1]):
                ways.setdefault(here, []).append(there)

    def flaws(nodes: list[Node]) -> tuple[bool, bool, int]:
        streets = list(pairwise(nodes))
        seconds = streets if again == "same" else [street[::-1] for street in streets]
        index = next((index for index, street in enumerate(seconds) if street in streets[:index]), None)
        repeats = index is not None and _along_m(_corners(plan, nodes[: index + 2]))[-1] < length_m
        bare = [min(a[0], b[0]) == plan.bare_column and a[1] == b[1] for a, b in pairwise(nodes)]
        misses_bare = bool(plan.bare) and bare[:2] != [False, True]
        return misses_bare, not repeats, len(nodes) - len(set(map(frozenset, pairwise(nodes))))

    tries = max(30, min(TRIES, round(TRIES * 1000 / length_m)))
    return min((_walk(plan, ways, length_m, chance) for _ in range(tries)), key=flaws)


def _walk(plan: Plan, ways: dict[Node, list[Node]], length_m: float, chance: random.Random) -> list[Node]:
    """From junction to junction, with no turning back but in a dead end, and to spare for what corners cut off."""
    nodes, left_m = [chance.choice(list(ways))], length_m + 60
    taken: Counter[frozenset[Node]] = Counter()
    while left_m > 0:
        here = nodes[-1]
        onward = [node for node in ways[here] if [node] != nodes[-2:-1]] or ways[here]
        (there,) = chance.choices(onward, [0.3 ** taken[frozenset((here, node))] + 1e-9 for node in onward])
        taken[frozenset((here, there))] += 1
        nodes.append(there)
        left_m -= sum(abs(lines[a].at_m - lines[b].at_m) for lines, a, b in zip(plan.lines, here, there, strict=True))
        left_m += SHORTCUT_M
    return nodes


def _corners(plan: Plan, nodes: list[Node], *, from_road: bool = False) -> np.ndarray:
    """The places on the plan where a walk turns. Each street has one side that is ridden, whichever the direction."""

    def corner(node: Node, signs: list[int]) -> list[float]:
        lines = (each[index] for each, index in zip(plan.lines, node, strict=True))
        return [line.at_m + (0 if from_road else sign * line.walk_m) for line, sign in zip(lines, signs, strict=True)]

    places: list[list[float]] = []
    signs = None  # at which of a junction's corners it arrived
    for here, there in pairwise(nodes):
        axis = 0 if here[1] == there[1] else 1
        leaving = [plan.ridden_side(here, there)] * 2
        leaving[axis] = there[axis] - here[axis]
        if signs:  # across one street at a time
            signs[1 - axis] = leaving[1 - axis]
            places.append(corner(here, signs))
        signs = leaving.copy()
        signs[axis] *= -1
        places += [corner(here, leaving), corner(there, signs)]
    return np.array(places)


def path(plan: Plan, nodes: list[Node], chance: random.Random, *, from_road: bool) -> np.ndarray:
    """The line of the wheels [N, 3] in the world, every `STEP_M` on the map and at the height of the road's crown."""
    line = gaussian_filter1d(
        _evenly(_corners(plan, nodes, from_road=from_road)), ROUNDING_M / STEP_M, axis=0, mode="nearest"
    )
    noise = np.random.default_rng(chance.getrandbits(64)).standard_normal(line.shape)
    sigma = 2.5 / STEP_M
    line += gaussian_filter1d(noise, sigma, axis=0) * WEAVE_M * math.sqrt(2 * sigma * math.sqrt(math.pi))
    return _evenly(plan.world_m(line))[round(chance.uniform(4, 12) / STEP_M) :]


def steered(line_m: np.ndarray, gaps: Iterable[Gap]) -> np.ndarray:
    """Return a line of the wheels that is drawn through the middle of each gap on its way."""
    line_m = line_m.copy()
    for middle_m, across in gaps:
        offsets_m = line_m[:, :2] - middle_m
        aside_m, along_m = offsets_m @ across, offsets_m @ (across[1], -across[0])
        pull = np.exp(-((along_m / STEERING_M) ** 2)) * (np.abs(aside_m) < 1)
        line_m[:, :2] -= np.outer(pull * aside_m, across)
    return line_m


def _along_m(line: np.ndarray) -> np.ndarray:
    return np.cumsum([0, *np.hypot(*np.diff(line[:, :2], axis=0).T)])


def _evenly(line: np.ndarray) -> np.ndarray:
    along_m = _along_m(line)
    return np.column_stack([np.interp(np.arange(0, along_m[-1], STEP_M), along_m, axis) for axis in line.T])
