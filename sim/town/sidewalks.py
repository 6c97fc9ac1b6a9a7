"""A sidewalk as it truly is, and the ground from the road's middle to the yards, laid out along it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deltarig.sim.street import KERB_M
from deltarig.sim.street_parts import WEDGE, Material, Solid
from deltarig.sim.town.plan import Plan

THICK_M = 0.4  # of the ground
OVERLAP_M = 0.05  # of two blocks' roads, whose edges are cut at other places

# A cut across a sidewalk. Places are on the plan, and heights are above the road's crown.
SECTION = np.dtype(
    [
        ("crown", float, 2),  # in the road's middle
        ("kerb", float, 2),
        ("inward", float, 2),  # away from the road
        ("yard", float, 2),  # where the yard meets the block's middle
        ("gutter_m", float),
        ("full_m", float),  # the kerb's height, were it not lowered
        ("kerb_m", float),
        ("strip_m", float),
        ("back_m", float),  # from the kerb
        ("cross_slope", float),
    ]
)


class Ramp(NamedTuple):
    """A place where the kerb is lowered."""

    kind: str  # "corner", "crossing" or "driveway"
    ends_m: np.ndarray  # [2, 3], of the lowered kerb
    lip_m: float
    slope: float  # up from the kerb, in its middle


class Sidewalk(NamedTuple):
    """The truth of one side of a block, or of one corner: a row for each cut across it, and straight between them.

    It runs anticlockwise round its block, with the road on its right. Places are in the world.
    """

    kerb_m: np.ndarray  # [N, 3], the top of the kerb's face
    kerb_height_m: np.ndarray
    front_m: np.ndarray  # [N, 3], the paving's edge towards the road: the kerb, or the back of a grass verge
    walkway_m: np.ndarray  # [N, 3], where the strip for trees, poles and ramps ends
    back_m: np.ndarray  # [N, 3], the paving's other edge
    ramps: list[Ramp]
    is_corner: bool = False
    has_verge: bool = False
    is_paved: bool = True  # if not, the street has no sidewalk here, and all behind the kerb stone is grass

    def _across_m(self, start_m: np.ndarray) -> np.ndarray:
        along, across = np.gradient(self.kerb_m[:, :2], axis=0), self.back_m - start_m
        return np.asarray((along[:, 0] * across[:, 1] - along[:, 1] * across[:, 0]) / np.hypot(*along.T))

    @property
    def width_m(self) -> np.ndarray:
        """Of the paving, square to the kerb, whatever stands on it."""
        return self._across_m(self.front_m)

    @property
    def slope(self) -> np.ndarray:
        """Of the walkway, the way that it runs."""
        along = np.gradient(self.walkway_m, axis=0)
        return np.asarray(along[:, 2] / np.hypot(*along.T[:2]))

    @property
    def cross_slope(self) -> np.ndarray:
        """Of the walkway, square to the kerb; positive where it falls towards the road."""
        along, across = np.gradient(self.walkway_m, axis=0), self.back_m - self.walkway_m
        askew = (along[:, :2] * across[:, :2]).sum(axis=1) / (along[:, :2] ** 2).sum(axis=1)
        return np.asarray((across[:, 2] - askew * along[:, 2]) / self._across_m(self.walkway_m))


class Rails(NamedTuple):
    """The lines [N, 3] of the world between which the ground is stretched."""

    crown: np.ndarray
    gutter: np.ndarray
    kerb: np.ndarray
    stone: np.ndarray  # the kerb stone's back
    walkway: np.ndarray
    back: np.ndarray
    yard: np.ndarray

    @classmethod
    def of(cls, plan: Plan, cuts: np.ndarray) -> Rails:
        def rail(inward_m: np.ndarray | float, lift_m: np.ndarray) -> np.ndarray:
            return plan.world_m(cuts["kerb"] + cuts["inward"] * np.reshape(inward_m, (-1, 1)), lift_m)

        top_m, full_m = cuts["gutter_m"] + cuts["kerb_m"], cuts["gutter_m"] + cuts["full_m"]
        walkway_m, back_m = (full_m + cuts["cross_slope"] * cuts[name] for name in ("strip_m", "back_m"))
        return cls(
            plan.world_m(cuts["crown"] - OVERLAP_M * cuts["inward"]),
            rail(0.0, cuts["gutter_m"]),
            rail(0.0, top_m),
            rail(KERB_M, top_m + (walkway_m - top_m) * KERB_M / cuts["strip_m"]),
            rail(cuts["strip_m"], walkway_m),
            rail(cuts["back_m"], back_m),
            plan.world_m(cuts["yard"]),
        )

    def ramp(self, kind: str, first: int, last: int) -> Ramp:
        middle = (first + last) // 2
        rise = self.walkway[middle] - self.kerb[middle]
        lip_m = self.kerb[middle, 2] - self.gutter[middle, 2]
        return Ramp(kind, self.kerb[[first, last]], float(lip_m), float(rise[2] / np.hypot(*rise[:2])))

    def sidewalk(
        self, ramps: list[Ramp], *, is_corner: bool = False, has_verge: bool = False, is_paved: bool = True
    ) -> Sidewalk:
        front, height_m = self.walkway if has_verge else self.kerb, self.kerb[:, 2] - self.gutter[:, 2]
        if not is_paved:
            front = self.back
        return Sidewalk(self.kerb, height_m, front, self.walkway, self.back, ramps, is_corner, has_verge, is_paved)


def ground(one: np.ndarray, other: np.ndarray, materials: Material | list[Material]) -> list[Solid]:
    """The ground between two rails, as two wedges from each cut to the next; of one material, or of one for each."""
    each = materials if isinstance(materials, list) else [materials] * (len(one) - 1)
    corner, ends = np.concatenate([one[:-1], other[1:]]), np.tile(np.stack([one[1:], other[:-1]], axis=2), (2, 1, 1))
    axes = np.zeros((len(corner), 3, 3))
    axes[:, :, :2], axes[:, 2, 2] = (ends - corner[..., None]) / 2, THICK_M / 2
    centres, has_area = ends.mean(axis=2) - (0, 0, THICK_M / 2), np.abs(np.linalg.det(axes)) > 1e-7
    return [Solid(WEDGE, centres[index], axes[index], each[index % len(each)]) for index in np.flatnonzero(has_area)]
