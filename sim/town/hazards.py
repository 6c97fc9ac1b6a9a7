"""What a survey should find in a town: narrow gaps, steps, low signs, and sides of streets that have no sidewalk."""

from __future__ import annotations

import math
import random

import numpy as np

from deltarig.perception.sidewalk_classes import OBSTACLE
from deltarig.sim.street_parts import BOX, CYLINDER, Builder, Material, Solid, Span
from deltarig.sim.town.block import FLARE_M, HEDGE, Block
from deltarig.sim.town.plan import WALK_M, Node, Plan
from deltarig.sim.town.route import Gap
from deltarig.sim.town.sections import SECTION_M, Sections
from deltarig.sim.town.sidewalks import Sidewalk, ground

UNPAVED = 0.4  # the share of the sides that could do without a sidewalk, and do
GAPS_M, STEPS_M, HEADROOMS_M = (0.5, 1.3), (0.005, 0.1), (1.7, 2.7)
APART_M, ENDS_M = (7.0, 16.0), 5.0  # from one hazard to the next; what stays free at each end of a side
LONGEST_M = 4.6  # of a hazard
EASING = 0.025  # the slope at which the paving comes down again behind a single step
FOOTING_M = 0.1  # by which things reach into the ground, which slopes


def unpaved_sides(plan: Plan, low: Node, high: Node) -> list[int]:
    """Choose a block's sides that have no sidewalk, among those along which no ride goes and at which none crosses."""
    chance, corners = random.Random(f"{plan.seed} unpaved {low}"), [low, (high[0], low[1]), high, (low[0], high[1])]
    sides = []
    for number, side_of_street in enumerate((1, -1, -1, 1)):
        here, there = corners[number], corners[(number + 1) % 4]
        is_free = math.dist(here, there) == 1 and plan.ridden_side(here, there) != side_of_street
        if is_free and chance.random() < UNPAVED:
            sides.append(number)
    return sides


class Hazards(Builder):
    """The solids to add to one block, and the gaps between them that a scooter must steer through."""

    def __init__(self, block: Block, chance: random.Random) -> None:
        super().__init__(chance)
        self.gaps: list[Gap] = []
        self._paving = block.paving
        for sidewalk in block.sidewalks:
            if sidewalk.is_corner:
                continue
            if sidewalk.is_paved:
                self._along(Sections.of(block, sidewalk), sidewalk)
            elif chance.random() < 0.5:
                self._hedge(Sections.of(block, sidewalk))

    def _along(self, sections: Sections, sidewalk: Sidewalk) -> None:
        """Put one hazard after another along a side, away from its lowered kerbs."""
        is_lowered = np.zeros(len(sections.back_m), bool)
        for ramp in sidewalk.ramps:
            is_lowered[sections.rows_of(ramp, FLARE_M + 1)] = True
        at_m, rows = ENDS_M + self.chance.uniform(0, APART_M[0]), round(LONGEST_M / SECTION_M) + 1
        while at_m + LONGEST_M + ENDS_M < len(is_lowered) * SECTION_M:
            own = round(at_m / SECTION_M) + np.arange(rows)
            if is_lowered[own].any():
                at_m += 1
                continue
            (hazard,) = self.chance.choices((self._narrowing, self._steps, self._sign), (4, 4, 2))
            hazard(sections.at(own), sections.walkway_m[own] if sidewalk.has_verge else np.zeros(rows))
            at_m += self.chance.uniform(*APART_M)

    def _narrowing(self, sections: Sections, front_m: np.ndarray) -> None:
        """Close the paving but for a gap on the line that is ridden. `front_m` are the offsets at which it begins."""
        gap_m, section = self.chance.uniform(*GAPS_M), sections.at([0])
        start_m = section.walkway_m[0] + WALK_M - gap_m / 2
        if start_m - front_m[0] < 0.25:  # the verge is one side of the gap
            start_m = front_m[0]
        kind = self.chance.choice(("fence", "cabinet", "posts", "bins", "hedge"))
        self._close(section, start_m, front_m[0], "cabinet" if kind == "hedge" else kind)
        self._close(section, start_m + gap_m, max(section.back_m[0], start_m + gap_m), kind)
        self.gaps.append(Gap(section.places_m(start_m + gap_m / 2)[0, :2], section.inward[0]))

    def _close(self, section: Sections, start_m: float, end_m: float, kind: str) -> None:
        """Stand things in a section from a gap's edge towards the paving's, so that they leave no wider gap."""
        uniform, way, room_m = self.chance.uniform, math.copysign(1, end_m - start_m), abs(end_m - start_m)
        paint, height_m = self.paint(OBSTACLE), uniform(0.5, 1.2)
        if room_m < 0.15:
            return
        if kind in ("posts", "bins"):
            size_m = uniform(0.08, 0.2) if kind == "posts" else uniform(0.4, 0.6)
            for out_m in np.arange(0, room_m - 0.1, size_m + uniform(0.3, GAPS_M[0])):
                across_m = start_m + way * out_m, start_m + way * (out_m + size_m)
                self._stand(CYLINDER, section, across_m, size_m, (-FOOTING_M, height_m), paint)
        elif kind == "hedge":
            self._stand(BOX, section, (start_m, end_m + 0.5), uniform(0.8, 1.6), (-FOOTING_M, uniform(1, 1.4)), HEDGE)
        else:
            length_m = 0.06 if kind == "fence" else uniform(0.4, 1.2)
            self._stand(BOX, section, (start_m, end_m - way * 0.05), length_m, (-FOOTING_M, height_m), paint)

    def _steps(self, sections: Sections, front_m: np.ndarray) -> None:
        """Raise the paving: with a step at each end, or with one step from which it eases down."""
        low_m, high_m = STEPS_M
        step_m = low_m + (high_m - low_m) * self.chance.random() ** 1.5  # most are low
        is_pair = self.chance.random() < 0.5
        length_m = self.chance.uniform(1, LONGEST_M) if is_pair else min(max(1.5, step_m / EASING), LONGEST_M)
        rows = np.linspace(0, length_m / SECTION_M, math.ceil(length_m) + 1).astype(int)
        lifts_m = np.full(len(rows), step_m)
        if not is_pair:
            lifts_m *= 1 - rows / rows[-1]
        own = sections.at(rows)
        # Halfway between two sections, each of which then has one level.
        shift_m = np.column_stack(
            [own.inward[:, ::-1] * (1, -1) * SECTION_M / 2, lifts_m[:: self.chance.choice((-1, 1))]]
        )
        front, walkway, back = (own.places_m(each) + shift_m for each in (front_m[rows], own.walkway_m, own.back_m))
        self.solids += ground(front, walkway, self._paving) + ground(walkway, back, self._paving)

    def _sign(self, sections: Sections, front_m: np.ndarray) -> None:
        """Hang a board over the walkway, from a post behind it."""
        section, paint, low_m = sections.at([0]), self.paint(OBSTACLE), self.chance.uniform(*HEADROOMS_M)
        back_m, high_m = section.back_m[0], low_m + self.chance.uniform(0.3, 0.6)
        reach_m = min(self.chance.uniform(0.9, 1.8), back_m - front_m[0])
        self._stand(BOX, section, (back_m - reach_m, back_m + 0.1), 0.05, (low_m, high_m), paint)
        self._stand(CYLINDER, section, (back_m + 0.05, back_m + 0.15), 0.1, (-FOOTING_M, high_m), paint)

    def _hedge(self, sections: Sections) -> None:
        """Plant a hedge all along a side, which leaves a narrow verge."""
        verge_m, height_m, length_m = self.chance.uniform(0.5, 1.2), self.chance.uniform(1.2, 2.2), 2.0
        rows = round(length_m / SECTION_M)
        for row in range(rows // 2, len(sections.back_m) - rows // 2, rows):
            near_m = verge_m + self.chance.uniform(-0.05, 0.05)
            self._stand(BOX, sections.at([row]), (near_m, near_m + 1), length_m + 0.1, (-0.3, height_m), HEDGE)

    def _stand(
        self, shape: int, section: Sections, across_m: Span, length_m: float, up_m: Span, material: Material
    ) -> None:
        """Add a plumb solid between two offsets of one section, and two heights over the ground."""
        east, north = section.inward[0]
        sizes_m = length_m, abs(across_m[1] - across_m[0]), up_m[1] - up_m[0]
        axes_m = np.array([[north, east, 0], [-east, north, 0], [0, 0, 1]]) * sizes_m / 2
        centre_m = section.places_m(sum(across_m) / 2)[0] + (0, 0, sum(up_m) / 2)
        self.solids.append(Solid(shape, centre_m, axes_m, material))
