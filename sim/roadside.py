"""One side of a road, drawn at random: kerb, parking bays, verge, sidewalk, driveways and what lies behind them.

It is laid out straight, as a map by distance along the road and distance out from the kerb.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from deltarig.perception.sidewalk_classes import BACKGROUND, ROAD, SIDEWALK
from deltarig.sim.relief import CELL_M
from deltarig.sim.street_parts import Span

LENGTH_M, DEPTH_M = 100.0, 32.0


class Surface(NamedTuple):
    label: int
    reflectivity: float
    speckle: float  # the spread of reflectivity from one return to the next
    scatter_m: float = 0.0  # the spread of ranges, at a grazing angle
    lumps_m: float = 0.0  # the spread of heights


class Thing(NamedTuple):
    kind: str  # a method of `Furniture`
    along_m: float
    out_m: float
    yaw_rad: float = 0.0


class Palette:
    """The surfaces of one district. Each method adds one, and returns its number."""

    def __init__(self, chance: Generator) -> None:
        self.chance, self.surfaces = chance, list[Surface]()
        self._asphalt, self._speckle = chance.uniform(0.18, 0.27), chance.uniform(0.015, 0.04)

    def _add(self, surface: Surface) -> int:
        self.surfaces.append(surface)
        return len(self.surfaces) - 1

    def asphalt(self, label: int = ROAD) -> int:
        reflectivity = self._asphalt + self.chance.normal(0, 0.015)
        return self._add(Surface(label, reflectivity, self._speckle * self.chance.uniform(0.9, 1.3), 0, 0.001))

    def paving(self, label: int = SIDEWALK) -> int:
        chance = self.chance
        if chance.random() < 0.2:
            return self.asphalt(label)
        reflectivity = self._asphalt + chance.normal(0.07, 0.035)
        cobbles_m = chance.choice([0.003, 0.008, 0.018], p=[0.5, 0.35, 0.15]) * chance.random()
        speckle = self._speckle * chance.uniform(0.6, 1.2)
        return self._add(Surface(label, reflectivity, speckle, cobbles_m, chance.uniform(0.001, 0.004)))

    def paint(self) -> int:
        return self._add(Surface(ROAD, self.chance.uniform(0.33, 0.8), 0.05))

    def grass(self) -> int:
        chance = self.chance
        scatter_m = np.exp(chance.uniform(np.log(0.015), np.log(0.13)))
        speckle = self._speckle + scatter_m * chance.uniform(0.1, 0.7)
        lumps_m = 0.003 + scatter_m * chance.uniform(0.05, 0.35)
        return self._add(Surface(BACKGROUND, chance.normal(0.36, 0.035), speckle, scatter_m, lumps_m))

    def leaves(self) -> int:
        uniform = self.chance.uniform
        return self._add(Surface(BACKGROUND, uniform(0.28, 0.42), 0.1, uniform(0.05, 0.2), uniform(0.04, 0.2)))

    def wall(self) -> int:
        scatter_m = self.chance.choice([0, 0, 0.05])  # railings scatter
        return self._add(Surface(BACKGROUND, self.chance.uniform(0.1, 0.55), 0.04 + scatter_m, scatter_m))


def _cells(span: Span) -> slice:
    return slice(max(round(span[0] / CELL_M), 0), max(round(span[1] / CELL_M), 0))


class Roadside:
    def __init__(self, palette: Palette) -> None:
        self.palette, self.chance = palette, palette.chance
        shape = round(LENGTH_M / CELL_M), round(DEPTH_M / CELL_M)
        self.heights_m, self.surfaces = np.zeros(shape, np.float32), np.zeros(shape, np.int16)
        self.things: list[Thing] = []
        for along in self._lots((0, LENGTH_M), self.chance.choice([30, 100, 100])):
            self._stretch(along)

    def _lots(self, along: Span, usual_m: float) -> list[Span]:
        ends = np.cumsum(self.chance.uniform(0.4, 1.6, max(1, round((along[1] - along[0]) / usual_m))))
        return list(pairwise([along[0], *(along[0] + ends / ends[-1] * (along[1] - along[0]))]))

    def _lay(self, along: Span, out: Span, surface: int, height_m: float, slope: float = 0.0) -> None:
        """Cover a rectangle with a surface that starts at `height_m` and climbs outwards."""
        patch = _cells(along), _cells(out)
        heights_m = self.heights_m[patch]
        heights_m[:] = height_m + np.clip(slope * CELL_M * np.arange(heights_m.shape[1]), -2.5, 3)
        self.surfaces[patch] = surface

    def _scatter(self, kinds: list[str], along: Span, out: Span, every_m: float) -> None:
        chance = self.chance
        for _ in range(chance.poisson((along[1] - along[0]) / every_m)):
            kind = kinds[chance.integers(len(kinds))]
            self.things.append(Thing(kind, chance.uniform(*along), chance.uniform(*out), chance.uniform(0, 7)))

    def _park(self, along: Span, out_m: float, share: float, *, nose_in: bool = False) -> None:
        for start_m, end_m in pairwise(np.arange(*along, 2.6 if nose_in else 5.4)):
            if self.chance.random() < share:
                yaw_rad = (np.pi / 2 if nose_in else 0) + self.chance.normal(0, 0.04)
                self.things.append(
                    Thing("vehicle", (start_m + end_m) / 2, out_m + self.chance.normal(0, 0.12), yaw_rad)
                )

    def _stretch(self, along: Span) -> None:
        """A length of one design."""
        chance, palette, uniform = self.chance, self.palette, self.chance.uniform
        kerb_m = uniform(0.015, 0.05) if chance.random() < 0.22 else uniform(0.05, 0.15)
        paving, grass = palette.paving(), palette.grass()
        start_m = self._carriageway(along, kerb_m, grass) if chance.random() < 0.1 else 0.0
        walk_m = chance.choice([0, uniform(0.9, 2.6), uniform(2.2, 4), uniform(4, 7)], p=[0.16, 0.5, 0.27, 0.07])
        self._lay(along, (start_m, DEPTH_M), paving, kerb_m)
        inner_m = start_m + self._strip(along, start_m, kerb_m, grass)
        if chance.random() < 0.6 and inner_m == start_m and walk_m:
            self._lay(along, (start_m, start_m + 0.17), palette.paving(), kerb_m)
        if walk_m > 2.5 and chance.random() < 0.35:  # in two materials, as with a cycle path
            self._lay(along, (inner_m, inner_m + walk_m * uniform(0.25, 0.6)), palette.paving(), kerb_m)
        if inner_m == start_m and chance.random() < 0.45:
            self._park(along, start_m + chance.choice([-1.05, -1.05, uniform(-0.6, 0.6)]), uniform(0.15, 0.95))
        if walk_m:
            self._scatter(["person"], along, (inner_m + 0.3, inner_m + walk_m - 0.3), uniform(8, 60))
            self._scatter(["obstacle", "bicycle", "post"], along, (inner_m, inner_m + walk_m), uniform(8, 50))
        furniture = ["post", "post", "pole", "traffic_light", "sapling"]
        self._scatter(furniture, along, (start_m + 0.3, start_m + 0.8), uniform(6, 30))

        shares = chance.dirichlet([0.5, 0.8, 0.45, 0.15] if walk_m else [0.03, 0.3, 1.5, 0.1])
        driveways = uniform(0, 0.7 if walk_m else 0.2)
        for lot in self._lots(along, chance.choice([10, 16, 35])):
            front_m = inner_m + walk_m * (1 if chance.random() < 0.7 else uniform(0.8, 1.5))
            behind = [self._house, self._garden, self._field, self._yard][chance.choice(4, p=shares)]
            behind(lot, front_m, kerb_m, grass if chance.random() < 0.5 else palette.grass())
            if chance.random() < driveways:
                self._driveway(lot[0], start_m, front_m, kerb_m, paving)
        fall = uniform(-0.005, 0.035) * np.clip(np.arange(0, DEPTH_M, CELL_M) - start_m, 0, 5)
        self.heights_m[_cells(along)] += fall.astype(np.float32)

    def _carriageway(self, along: Span, kerb_m: float, grass: int) -> float:
        """Lay a green median and a second road, and return where the kerb behind them is."""
        median_m = self.chance.uniform(1.5, 10)
        far_m = median_m + self.chance.uniform(3.5, 7)
        self._lay(along, (0, median_m), grass, kerb_m)
        self._lay(along, (median_m, far_m), self.palette.asphalt(), 0)
        self._scatter(["tree", "pole", "bush"], along, (0.5, median_m - 0.5), 12)
        if self.chance.random() < 0.5:
            path_m = self.chance.uniform(*along)
            self._lay((path_m, path_m + self.chance.uniform(1.2, 4)), (0, median_m), self.palette.paving(), kerb_m)
        return far_m

    def _strip(self, along: Span, start_m: float, kerb_m: float, grass: int) -> float:
        """Lay a verge or parking bays between kerb and sidewalk, or neither, and return their width."""
        chance, uniform = self.chance, self.chance.uniform
        # The width, and the shares of its length that are bays, grass and paving.
        designs: list[tuple[float, list[float]]] = [
            (0.0, [0, 0, 1]),
            (uniform(0.5, 3), [0, 0.85, 0.15]),
            (uniform(3, 9), [0, 0.95, 0.05]),
            (uniform(1.8, 2.5), [0.65, 0.15, 0.2]),
            (uniform(4.2, 5.2), [0.6, 0.2, 0.2]),
        ]
        width_m, shares = designs[chance.choice(5, p=[0.5, 0.19, 0.06, 0.18, 0.07])]
        if not width_m:
            return 0.0
        out, bay, parked = (start_m, start_m + width_m), self.palette.paving(ROAD), uniform(0.2, 1)
        lip_m, back_m = sorted(uniform(0, 0.7 * kerb_m, 2))
        edging_m, turf_m = chance.choice([0, 0.15]), kerb_m + uniform(-0.02, 0.05)
        for lot in self._lots(along, 12):
            kind = chance.choice(3, p=shares)
            if kind == 0:
                self._lay(lot, out, bay, lip_m, (back_m - lip_m) / width_m)
                self._park(lot, start_m + width_m / 2, parked, nose_in=width_m > 4)
            elif kind == 1:
                bed, is_planted = (lot[0], lot[1] - chance.choice([0, uniform(0, 4)])), chance.random() < 0.12
                surface, height_m = (self.palette.leaves(), uniform(0.3, 0.9)) if is_planted else (grass, turf_m)
                self._lay(bed, (start_m + edging_m, out[1]), surface, height_m)
                self._scatter(["tree", "tree", "sapling", "post"], lot, (start_m + 0.3, out[1] - 0.2), 9)
        return width_m

    def _house(self, along: Span, front_m: float, level_m: float, _grass: int) -> None:
        self._lay(along, (front_m, DEPTH_M), self.palette.wall(), level_m + self.chance.uniform(3, 10))

    def _garden(self, along: Span, front_m: float, level_m: float, grass: int) -> None:
        chance, uniform = self.chance, self.chance.uniform
        house_m = front_m + uniform(2, 12)
        lawn_m = level_m + chance.choice([uniform(-0.02, 0.06), uniform(0, 0.5)], p=[0.75, 0.25])
        self._lay(along, (front_m, DEPTH_M), grass, lawn_m, chance.normal(0.01, 0.04))
        self._house((along[0] + uniform(0, 4), along[1] - uniform(0, 4)), house_m, level_m, grass)
        self._scatter(["bush", "bush", "tree"], along, (front_m + 0.7, house_m), 4)
        if chance.random() < 0.4:
            self._lay(along, (front_m, front_m + 0.25), self.palette.wall(), level_m + uniform(0.15, 1.6))
        if chance.random() < 0.45:
            hedge_m = front_m + uniform(0, 0.5)
            self._lay(along, (hedge_m, hedge_m + uniform(0.6, 2)), self.palette.leaves(), level_m + uniform(0.4, 2.4))
        if chance.random() < 0.3:
            path_m = uniform(*along)
            self._lay((path_m, path_m + uniform(1, 2)), (front_m, house_m), self.palette.paving(), level_m)

    def _field(self, along: Span, front_m: float, level_m: float, grass: int) -> None:
        chance, uniform = self.chance, self.chance.uniform
        slope = chance.normal(0, chance.choice([0.02, 0.06, 0.25]))
        self._lay(along, (front_m, DEPTH_M), grass, level_m + uniform(-0.03, 0.06), slope)
        self._scatter(["tree", "bush", "sapling"], along, (front_m + 0.7, front_m + 15), uniform(2, 15))
        if chance.random() < 0.4:
            self._lay(along, (front_m + uniform(1, 8), DEPTH_M), self.palette.leaves(), uniform(0.6, 4))

    def _yard(self, along: Span, front_m: float, level_m: float, grass: int) -> None:
        """A car park, perhaps behind a strip of grass."""
        chance, uniform = self.chance, self.chance.uniform
        start_m = front_m + chance.choice([0, uniform(0.7, 5)], p=[0.3, 0.7])
        self._lay(along, (front_m, start_m), grass, level_m + 0.02)
        self._lay(along, (start_m, DEPTH_M), self.palette.paving(ROAD), level_m - uniform(0, 0.1))
        self._park(along, start_m + chance.choice([2.6, uniform(3, 9)]), uniform(0.2, 0.9), nose_in=True)
        self._house(along, start_m + uniform(11, 25), level_m, grass)

    def _driveway(self, along_m: float, start_m: float, front_m: float, kerb_m: float, paving: int) -> None:
        """It lowers the kerb, crosses the sidewalk and goes on between the lots. All of it counts as sidewalk."""
        chance, uniform = self.chance, self.chance.uniform
        along, end_m = (along_m, along_m + uniform(2.5, 6)), front_m + uniform(3, 16)
        lip_m, ramp_m = min(kerb_m, uniform(0.01, 0.04)), uniform(0.5, 1.5)
        self.things = [
            thing
            for thing in self.things
            if not (along[0] - 1 < thing.along_m < along[1] + 1 and start_m - 2 < thing.out_m < end_m)
        ]
        self._lay(along, (start_m, front_m), paving, kerb_m)
        self._lay(along, (start_m, start_m + ramp_m), paving, lip_m, (kerb_m - lip_m) / ramp_m)
        own = paving if chance.random() < 0.4 else self.palette.paving()
        self._lay(along, (front_m, end_m), own, kerb_m, chance.normal(0, 0.04))
        if chance.random() < 0.3:
            self.things.append(Thing("vehicle", sum(along) / 2, front_m + 2.6, np.pi / 2))
