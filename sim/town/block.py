"""One block of a town, out to the middle of the streets around it: its ground, and all that stands on it for good."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deltarig.perception.sidewalk_classes import BACKGROUND, ROAD, SIDEWALK
from deltarig.sim.scene import rotation
from deltarig.sim.street import WALLS
from deltarig.sim.street_parts import BOX, GRASS, LEAVES, SLABS, WINDOWS, Builder, Material, Solid, Span
from deltarig.sim.town.plan import WALK_M, Line, Node, Plan
from deltarig.sim.town.sidewalks import SECTION, Rails, Sidewalk, ground

CORNER_M, CORNER_CUTS = 4.6, 8  # the kerb's radius there
KERBS_M = 0.08, 0.14  # the usual height of a side's kerb lies between these
YARD_M = 18.0  # from the kerb to the block's middle part
CUT_M, FLARE_M = 3.0, 0.8  # the most between two cuts; the length over which a kerb comes down
PARKING_M, BAY_M = 5.0, 6.2  # the half width from which cars park along a street, and the room that each takes
LEAN_RAD = math.radians(0.6)  # the standard deviation of a wall from plumb
HEDGE, STONE = Material(BACKGROUND, 0.45, (56, 104, 52), LEAVES), Material(SIDEWALK, 0.33, (200, 198, 192))
ASPHALT = 78, 80, 85
CONCRETE = Material(BACKGROUND, 0.35, (188, 186, 180))


class Lowered(NamedTuple):
    kind: str
    start_m: float
    end_m: float


class Lot(NamedTuple):
    start_m: np.ndarray  # the ends of its front, in the world
    end_m: np.ndarray
    drive_m: float  # so much of its start is a driveway
    built_up: float  # the chance that its house stands on the sidewalk


class Block(Builder):
    """`bays` are the poses [4, 4] in which cars may park. The sides whose numbers are `unpaved` have no sidewalk."""

    def __init__(
        self, plan: Plan, low: Node, high: Node, unpaved: Collection[int] = (), kerbs_m: Span = KERBS_M
    ) -> None:
        super().__init__(random.Random(f"{plan.seed} block {low}"))
        uniform, self._plan, self._unpaved, self._kerbs_m = self.chance.uniform, plan, unpaved, kerbs_m
        self.sidewalks: list[Sidewalk] = []
        self.bays: list[np.ndarray] = []
        self.rails: list[Rails] = []  # of each side and the corner after it, anticlockwise
        self._lots: list[Lot] = []
        self.bare = plan.bare if low[0] == plan.bare_column else None
        self._asphalt = Material(ROAD, uniform(0.1, 0.2), ASPHALT)
        self.paving = Material(SIDEWALK, uniform(0.15, 0.4), (176, 170, 160), SLABS)
        self._grass = Material(BACKGROUND, uniform(0.3, 0.55), (96, 140, 66), GRASS)
        across, along = plan.lines
        lines = along[low[1]], across[high[0]], along[high[1]], across[low[0]]
        corners = np.array([(lines[u].at_m, lines[v].at_m) for u, v in ((3, 0), (1, 0), (1, 2), (3, 2))])
        ending = across[low[0] + 1 : high[0]], along[low[1] + 1 : high[1]]  # the streets that end at its sides
        sides = [
            self._side(corners[k], corners[(k + 1) % 4], (lines[k - 1], lines[k], lines[(k + 1) % 4]), ending[k % 2])
            for k in range(4)
        ]
        for k in range(4):
            self._corner(sides[k][-1], sides[(k + 1) % 4][0], corners[(k + 1) % 4])
        self.rails = [self.rails[index] for index in (0, 4, 1, 5, 2, 6, 3, 7)]
        self._middle(sides[0]["yard"][0], sides[2]["yard"][0])
        self._border = np.concatenate([rails.back for rails in self.rails]) @ (1, 1j, 0)
        for lot in self._lots:
            self._lot(*lot)

    def _holds(self, places_m: ArrayLike) -> bool:
        """Whether all these places are behind the sidewalks, which wind once round each such place."""
        sights = self._border - (np.asarray(places_m) @ (1, 1j, 0))[:, None]
        return bool((np.angle(np.roll(sights, -1, axis=1) / sights).sum(axis=1) > math.pi).all())

    def _side(self, start: np.ndarray, end: np.ndarray, lines: tuple[Line, ...], ending: list[Line]) -> np.ndarray:
        """Build the side between two junctions, along the second of three lines, and return its cuts."""
        chance, (before, line, after), length_m = self.chance, lines, math.dist(start, end)
        forward = (end - start) / length_m
        first_m, last_m = before.half_m + CORNER_M, length_m - after.half_m - CORNER_M
        lots_m = first_m + (last_m - first_m) * self._shares(round((last_m - first_m) / chance.uniform(9, 15)))
        crossings_m = [abs(each.at_m - start @ abs(forward)) + way * each.walk_m for each in ending for way in (-1, 1)]
        has_sidewalk = len(self.sidewalks) not in self._unpaved
        lowered = [] if self.bare or not has_sidewalk else self._lowered(lots_m, crossings_m)
        edges_m = np.ravel([(a - FLARE_M, a, b, b + FLARE_M) for _, a, b in lowered])
        marks_m = np.unique([*lots_m, *edges_m])
        steps = (np.linspace(a, b, math.ceil((b - a) / CUT_M) + 1)[1:] for a, b in pairwise(marks_m))
        at_m = np.concatenate([[first_m], *steps])

        def varying(low: float, high: float) -> np.ndarray:
            """A value for each cut, which changes from lot to lot."""
            values = [(low + high) / 2 if self.bare else chance.uniform(low, high) for _ in lots_m]
            return np.interp(at_m, lots_m, values)

        cuts = np.zeros(len(at_m), SECTION)
        cuts["inward"], cuts["strip_m"] = (-forward[1], forward[0]), line.strip_m
        cuts["crown"] = start + at_m[:, None] * forward
        cuts["kerb"] = cuts["crown"] + line.half_m * cuts["inward"]
        inner_m = at_m.clip(before.half_m + YARD_M, length_m - after.half_m - YARD_M)
        cuts["yard"] = start + inner_m[:, None] * forward + (line.half_m + YARD_M) * cuts["inward"]
        spare_m, lean = chance.uniform(0.25, 1.2), chance.uniform(0.0, 0.035)
        cuts["back_m"] = line.strip_m + 2 * WALK_M + varying(spare_m, spare_m + 0.4)
        if self.bare != "field":
            cuts["gutter_m"] = -line.half_m * chance.uniform(0.01, 0.025)
            cuts["kerb_m"] = cuts["full_m"] = chance.uniform(*self._kerbs_m) * varying(0.85, 1.15)
            cuts["cross_slope"] = varying(lean, lean + 0.015)
        for _, a, b in lowered:
            down = np.interp(at_m, (a - FLARE_M, a, b, b + FLARE_M), (0, 1, 1, 0))
            cuts["kerb_m"] += down * (chance.uniform(0.0, 0.035) - cuts["kerb_m"])

        rails, bounds = Rails.of(self._plan, cuts), np.searchsorted(at_m, lots_m - 1e-6)
        for axis in range(2):  # a lot's front is straight, however the street bends
            rails.back[:, axis] = np.interp(at_m, lots_m, rails.back[bounds, axis])
        verge, middles_m = not self.bare and chance.random() < 0.3, (at_m[1:] + at_m[:-1]) / 2
        paving = self.paving if has_sidewalk else self._grass
        is_paved = [not verge or _within(lowered, at, FLARE_M) for at in middles_m]
        drives = [each for each in lowered if each.kind == "driveway"]
        yards = [self._asphalt._replace(label=BACKGROUND) if _within(drives, at) else self._grass for at in middles_m]
        self._ground(rails, [paving if paved else self._grass for paved in is_paved], paving, yards)
        ramps = [rails.ramp(kind, *np.searchsorted(at_m, (a - 1e-6, b - 1e-6))) for kind, a, b in lowered]
        self.sidewalks.append(rails.sidewalk(ramps, has_verge=verge, is_paved=has_sidewalk))
        if self.bare == "corridor":
            self._box(rails.back[0], rails.back[-1], 0.0, 1.0, 7.0, CONCRETE, lean_rad=0.0)
        if not self.bare:
            self._furnish(rails, at_m, lowered, has_parking=line.half_m >= PARKING_M)
            built_up = chance.random() if has_sidewalk else 0.0
            for (a, b), (start_m, end_m) in zip(pairwise(lots_m), pairwise(rails.back[bounds]), strict=True):
                drive_m = next((each.end_m - a for each in drives if a < each.start_m < b), 0.0)
                self._lots.append(Lot(start_m, end_m, drive_m, built_up))
        return cuts

    def _shares(self, count: int) -> np.ndarray:
        """From 0 to 1 in so many uneven steps."""
        ends = np.cumsum([0, *(self.chance.uniform(0.7, 1.3) for _ in range(count))])
        return np.asarray(ends / ends[-1])

    def _lowered(self, lots_m: np.ndarray, crossings_m: list[float]) -> list[Lowered]:
        """Ramps where people cross, and a driveway at the start of some lots."""
        lowered = [Lowered("crossing", at - 1.2, at + 1.2) for at in crossings_m]
        for at_m in lots_m[1:-2]:
            if self.chance.random() < 0.3 and not _within(lowered, at_m + 2.5, 4.5):
                lowered.append(Lowered("driveway", at_m + 1, at_m + self.chance.uniform(3.4, 4.0)))
        return lowered

    def _corner(self, before: np.void, after: np.void, junction: np.ndarray) -> None:
        """Join two sides' cuts by a quarter circle. At most corners the kerb is lowered."""
        share = np.linspace(0, 1, CORNER_CUTS + 1)
        cuts = np.zeros(len(share), SECTION)
        for name in SECTION.names or ():
            cuts[name] = np.linspace(before[name], after[name], len(share))
        angle = share[:, None] * math.pi / 2
        cuts["inward"] = np.cos(angle) * before["inward"] + np.sin(angle) * after["inward"]
        cuts["kerb"] = before["kerb"] + CORNER_M * (before["inward"] - cuts["inward"])
        for axis in range(2):
            crown = before["crown"][axis], junction[axis], after["crown"][axis]
            cuts["crown"][:, axis] = np.interp(share, (0, 0.5, 1), crown)
        has_ramp = self.bare != "field" and self.chance.random() < 0.9
        if has_ramp:
            cuts["kerb_m"][1:-1] = self.chance.uniform(0.0, 0.025)
        rails = Rails.of(self._plan, cuts)
        self._ground(rails, self.paving, self.paving, self._grass)
        ramps = [rails.ramp("corner", 1, CORNER_CUTS - 1)] if has_ramp else []
        self.sidewalks.append(rails.sidewalk(ramps, is_corner=True))

    def _ground(
        self, rails: Rails, strip: Material | list[Material], walkway: Material, yard: Material | list[Material]
    ) -> None:
        self.rails.append(rails)
        self.solids += ground(rails.crown, rails.gutter, self._asphalt)
        self.solids += ground(rails.kerb, rails.stone, STONE)
        self.solids += ground(rails.stone, rails.walkway, strip)
        self.solids += ground(rails.walkway, rails.back, walkway)
        self.solids += ground(rails.back, rails.yard, yard)

    def _middle(self, low: np.ndarray, high: np.ndarray) -> None:
        """The grass behind the yards, with a few trees."""
        us, vs = (np.linspace(a - 0.5, b + 0.5, math.ceil((b - a) / 12) + 1) for a, b in zip(low, high, strict=True))
        for rows in pairwise(self._plan.world_m(np.stack(np.meshgrid(us, vs), axis=-1))):
            self.solids += ground(*rows, self._grass)
        for _ in range(0 if self.bare else 4):
            self.tree(*self._plan.world_m([self.chance.uniform(a, b) for a, b in zip(low, high, strict=True)], -0.3))

    def _furnish(self, rails: Rails, at_m: np.ndarray, lowered: list[Lowered], *, has_parking: bool) -> None:
        """Stand things on the strip along the kerb, and find the bays in front of it."""

        def on(rail: np.ndarray, place_m: float) -> np.ndarray:
            return np.array([np.interp(place_m, at_m, axis) for axis in rail.T])

        chance, strip = self.chance, 0.55 * rails.kerb + 0.45 * rails.walkway
        usual = chance.choice((Builder.tree, Builder.pole, Builder.obstacle))
        things = [usual, usual, Builder.tree, Builder.pole, Builder.obstacle, Builder.bicycle]
        place_m = at_m[0] + chance.uniform(1, 4)
        while place_m < at_m[-1] - 1:
            if not _within(lowered, place_m, FLARE_M + 1):
                thing = Builder.traffic_light if place_m > at_m[-1] - 4 else chance.choice(things)
                east, north, _ = on(strip, place_m + 0.5) - on(strip, place_m - 0.5)
                self._stand(thing, on(strip, place_m) - (0, 0, 0.03), math.atan2(north, east))
            place_m += chance.uniform(3, 14)
        if not has_parking:
            return
        lane = rails.gutter + (rails.crown - rails.gutter) * 1.15 / math.dist(rails.crown[0], rails.gutter[0])
        for place_m in np.arange(at_m[0] + BAY_M, at_m[-1] - BAY_M, BAY_M):
            if not _within(lowered, place_m, BAY_M / 2):
                (east, north, up), bay = on(lane, place_m - 1.5) - on(lane, place_m + 1.5), np.eye(4)
                bay[:3, :3], bay[:3, 3] = rotation(0, -up / 3, math.atan2(north, east)), on(lane, place_m)
                self.bays.append(bay)

    def _stand(self, thing: Callable[[Builder, float, float, float], None], at_m: np.ndarray, yaw: float) -> None:
        alone = Builder(self.chance)
        thing(alone, 0, 0, 0)
        self.place(alone.solids, rotation(self.chance.gauss(0, 0.01), self.chance.gauss(0, 0.01), yaw), at_m)

    def _lot(self, start: np.ndarray, end: np.ndarray, drive_m: float, built_up: float) -> None:
        """A house on the sidewalk or behind a garden, or a garden alone. The first `drive_m` stay free."""
        chance, length_m = self.chance, math.dist(start, end)
        forward = (end - start) / length_m
        start = start + forward * drive_m
        wall = Material(BACKGROUND, chance.uniform(0.15, 0.6), chance.choice(WALLS), WINDOWS)
        setback_m = 0.0 if chance.random() < built_up else chance.uniform(2, 7)
        gap_m = min(chance.choice((0.0, chance.uniform(0.8, 3.5))), (length_m - drive_m) / 3)
        inward = np.array([-forward[1], forward[0], 0])
        if chance.random() < 0.9:
            depth_m, height_m = chance.uniform(7, 11), chance.uniform(4, 15)
            flank = np.linspace(setback_m + 0.3, setback_m + depth_m, 6)[:, None] * inward
            fronts = np.linspace(start, end - forward * gap_m, 6)
            fits = [front for front in fronts if self._holds(front + flank)]  # at a sharp corner, not all of it does
            if len(fits) > 1:
                self._box(fits[0], fits[-1], setback_m, depth_m, height_m, wall, chance.gauss(0, LEAN_RAD))
        if not setback_m:
            return
        if border := chance.choice([None, (0.7, HEDGE), (0.7, HEDGE), (0.2, wall._replace(pattern=SLABS))]):
            self._box(start, end, 0.0, border[0], chance.uniform(0.5, 1.7), border[1], chance.gauss(0, LEAN_RAD))
        for _ in range(chance.randrange(3)):
            place_m = start + (end - start) * chance.random() + inward * chance.uniform(1.5, setback_m) - (0, 0, 0.15)
            if self._holds([place_m - 1.2 * forward, place_m + 1.2 * forward]):
                chance.choice((self.bush, self.tree))(*place_m)

    def _box(
        self,
        start: np.ndarray,
        end: np.ndarray,
        setback_m: float,
        depth_m: float,
        height_m: float,
        material: Material,
        lean_rad: float,
    ) -> None:
        """A box behind the line between two places of the ground. It leans about that line, and reaches below it."""
        along, footing_m = (end - start) * (1, 1, 0), 1.5
        inward = np.array([-along[1], along[0], 0]) / np.linalg.norm(along)
        up = inward * lean_rad + (0, 0, 1)
        centre_m = (start + end) / 2 + inward * (setback_m + depth_m / 2) + up * (height_m - footing_m) / 2
        axes_m = np.column_stack([along, inward * depth_m, up * (height_m + footing_m)]) / 2
        self.solids.append(Solid(BOX, centre_m, axes_m, material))


def _within(lowered: list[Lowered], at_m: float, margin_m: float = 0.0) -> bool:
    return any(each.start_m - margin_m < at_m < each.end_m + margin_m for each in lowered)
