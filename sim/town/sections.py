"""Sections across a sidewalk, evenly spaced and square to its kerb. The cuts that it is built from are neither."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from deltarig.sim.town.block import Block
from deltarig.sim.town.sidewalks import Ramp, Sidewalk

SECTION_M = 0.1
WIDEST_M = 5.5  # over any sidewalk's width


class Sections(NamedTuple):
    """A row for each section. Offsets are from the kerb, away from the road."""

    kerb_m: np.ndarray  # [N, 3], the top of its face
    inward: np.ndarray  # [N, 2], unit vectors
    walkway_m: np.ndarray  # the offset at which the strip along the kerb ends
    back_m: np.ndarray
    heights_m: np.ndarray  # [N, 2], of the ground at those two offsets

    @classmethod
    def of(cls, block: Block, sidewalk: Sidewalk) -> Sections:
        cuts_m = np.cumsum([0, *np.hypot(*np.diff(sidewalk.kerb_m[:, :2], axis=0).T)])
        along_m = np.arange(SECTION_M / 2, cuts_m[-1], SECTION_M)
        kerb_m = np.column_stack([np.interp(along_m, cuts_m, axis) for axis in sidewalk.kerb_m.T])
        east, north = gaussian_filter1d(np.gradient(kerb_m[:, :2], axis=0), 3, axis=0, mode="nearest").T
        inward = np.column_stack([-north, east]) / np.hypot(east, north)[:, None]
        walkway_m, walkway_up_m = _meeting(kerb_m, inward, np.concatenate([each.walkway[:-1] for each in block.rails]))
        back_m, back_up_m = _meeting(kerb_m, inward, np.concatenate([each.back[:-1] for each in block.rails]))
        return cls(kerb_m, inward, walkway_m, back_m, np.column_stack([walkway_up_m, back_up_m]))

    def at(self, rows: ArrayLike | slice) -> Sections:
        return Sections(*(column[rows] for column in self))  # type: ignore[index]

    def places_m(self, offsets_m: ArrayLike) -> np.ndarray:
        """Return the ground [N, 3] at an offset in each section, to within a few millimetres and without steps."""
        offsets_m = np.broadcast_to(offsets_m, self.back_m.shape)
        walkway_up_m, back_up_m = self.heights_m.T
        on_strip_m = self.kerb_m[:, 2] + (walkway_up_m - self.kerb_m[:, 2]) * offsets_m / self.walkway_m
        share = (offsets_m - self.walkway_m) / (self.back_m - self.walkway_m)
        up_m = np.where(share < 0, on_strip_m, walkway_up_m + (back_up_m - walkway_up_m) * share)
        return np.column_stack([self.kerb_m[:, :2] + self.inward * offsets_m[:, None], up_m])

    def rows_of(self, ramp: Ramp, margin_m: float = 0.0) -> slice:
        """Find the sections in which a ramp's kerb is down, and those within a margin of them."""
        first, last = (int(np.argmin(np.linalg.norm(self.kerb_m - end_m, axis=1))) for end_m in ramp.ends_m)
        margin = round(margin_m / SECTION_M)
        return slice(max(0, first - margin), last + margin + 1)


def _meeting(starts_m: np.ndarray, directions: np.ndarray, ring_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find how far each ray goes on the map until it meets a closed line [M, 3], and the line's height there.

    At a sharp corner a ray may miss the line, and then gets what its neighbours do.
    """
    edges_m = np.roll(ring_m, -1, axis=0) - ring_m
    east_m, north_m = (ring_m[:, axis] - starts_m[:, axis, None] for axis in range(2))
    facing = np.outer(directions[:, 0], edges_m[:, 1]) - np.outer(directions[:, 1], edges_m[:, 0]) + 1e-12
    ranges_m = (east_m * edges_m[:, 1] - north_m * edges_m[:, 0]) / facing
    shares = (east_m * directions[:, 1:] - north_m * directions[:, :1]) / facing
    ranges_m[(ranges_m < 0) | (shares < 0) | (shares > 1)] = np.inf
    rays, met = np.arange(len(starts_m)), ranges_m.argmin(axis=1)
    heights_m = ring_m[met, 2] + shares[rays, met] * edges_m[met, 2]
    is_near = ranges_m[rays, met] < WIDEST_M
    found_m, up_m = (np.interp(rays, rays[is_near], each[is_near]) for each in (ranges_m[rays, met], heights_m))
    return found_m, up_m
