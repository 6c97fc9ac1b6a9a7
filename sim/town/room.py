"""The room that a town's fixed things leave on a sidewalk: beside them, and under them."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from deltarig.sim.street_parts import BALL, BOX, CYLINDER, WEDGE, Solid
from deltarig.sim.town.sections import SECTION_M, WIDEST_M, Sections

LOW_M, HIGH_M, SKY_M = 0.07, 1.5, 3.0  # what is between the first two is in the way, and up to the third it hangs
ACROSS_M = 0.01  # between the places of a section at which the room is worked out
OFFSETS_M = np.arange(0, WIDEST_M, ACROSS_M)


def _wires() -> dict[int, np.ndarray]:
    """Points [N, 3] on each unit shape: along a box's edges, and up the sides of a cylinder and a ball."""
    line = np.linspace(-1, 1, 101)
    upright = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in line])
    angle, up = (each.ravel() for each in np.meshgrid(np.arange(24) * math.tau / 24, line))
    rim, rise = np.column_stack([np.cos(angle), np.sin(angle)]), up * math.pi / 2
    return {
        BOX: np.concatenate([np.roll(upright, turns, axis=1) for turns in range(3)]),
        CYLINDER: np.column_stack([rim, up]),
        BALL: np.column_stack([rim * np.cos(rise)[:, None], np.sin(rise)]),
    }


WIRES = _wires()


class Room:
    """Of one sidewalk. Its ground, which is made of wedges, is in nobody's way."""

    def __init__(self, sections: Sections, solids: Iterable[Solid]) -> None:
        self._sections, self._kerb = sections, KDTree(sections.kerb_m[:, :2])
        # For each section and each of `OFFSETS_M`: how far it is to the nearest thing that stands.
        self._free_m = np.full((len(sections.back_m), len(OFFSETS_M)), np.inf, np.float32)
        hanging = [np.zeros((0, 3))]
        for solid in solids:
            if solid.shape == WEDGE:
                continue
            radius_m = np.hypot(*np.abs(solid.axes_m[:2]).sum(axis=1))
            if self._kerb.query(solid.centre_m[:2])[0] > radius_m + WIDEST_M:
                continue
            points_m = WIRES[solid.shape] @ solid.axes_m.T + solid.centre_m
            rows, offsets_m, above_m = self._located(points_m)
            self._stand(points_m[(above_m > LOW_M) & (above_m < HIGH_M), :2])
            hanging.append(np.column_stack([rows, offsets_m, above_m])[(above_m >= HIGH_M) & (above_m < SKY_M)])
        self._hanging = np.concatenate(hanging)

    def clear_width_m(self, front_m: np.ndarray) -> np.ndarray:
        """Find the widest free disc about a place of each section, where the paving begins at these offsets."""
        return np.asarray(2 * self._room_m(front_m).max(axis=1).clip(0), float)

    def headroom_m(self, front_m: np.ndarray, margin_m: float) -> np.ndarray:
        """Find the lowest thing over each section, or `SKY_M`, where edges and standing things are a margin away."""
        rows, offsets_m, above_m = self._hanging.T
        rows, columns = rows.astype(int), np.rint(offsets_m / ACROSS_M).astype(int).clip(0, len(OFFSETS_M) - 1)
        is_over = self._room_m(front_m)[rows, columns] > margin_m
        lowest_m = np.full(len(front_m), SKY_M)
        np.minimum.at(lowest_m, rows[is_over], above_m[is_over])
        return lowest_m

    def _room_m(self, front_m: np.ndarray) -> np.ndarray:
        to_edge_m = np.minimum(OFFSETS_M - front_m[:, None], self._sections.back_m[:, None] - OFFSETS_M)
        return np.asarray(np.minimum(self._free_m, to_edge_m))

    def _located(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find each point's section, its offset (-1 beyond the sidewalk's ends), and its height over the paving."""
        rows = self._kerb.query(points_m[:, :2])[1]
        own = self._sections.at(rows)
        from_kerb_m = points_m[:, :2] - own.kerb_m[:, :2]
        offsets_m = (from_kerb_m * own.inward).sum(axis=1)
        above_m = points_m[:, 2] - own.places_m(offsets_m.clip(0, own.back_m))[:, 2]
        is_beyond = np.linalg.norm(from_kerb_m - own.inward * offsets_m[:, None], axis=1) > 2 * SECTION_M
        return rows, np.where(is_beyond, -1.0, offsets_m), above_m

    def _stand(self, points_m: np.ndarray) -> None:
        """Take the room of one convex thing, given as points [N, 2] of the map."""
        if len(points_m) < 3:
            return
        corners = points_m[ConvexHull(points_m, qhull_options="QJ").vertices] @ (1, 1j)  # anticlockwise
        corners = corners[np.abs(corners - np.roll(corners, 1)) > 1e-3]
        if len(corners) < 2:
            return
        kerb, inward = self._sections.kerb_m[:, :2] @ (1, 1j), self._sections.inward @ (1, 1j)
        seen = (corners - kerb[:, None]) / inward[:, None]  # from each section: the offset, and how far aside
        aside_m = np.maximum(seen.imag.min(axis=1), -seen.imag.max(axis=1))
        rows = np.flatnonzero((aside_m < WIDEST_M / 2) & (seen.real.min(axis=1) < self._sections.back_m + 1))
        corners = seen[rows].astype(np.complex64)
        nearest_m, is_inside = self._free_m[rows], np.ones((len(rows), len(OFFSETS_M)), bool)
        for start, edge in zip(corners.T, (np.roll(corners, -1, axis=1) - corners).T, strict=True):
            shares = (OFFSETS_M.astype(np.float32) - start[:, None]) * (1 / edge[:, None])  # along it, and to its left
            nearest_m = np.minimum(nearest_m, np.abs(shares - shares.real.clip(0, 1)) * np.abs(edge[:, None]))
            is_inside &= shares.imag > 0
        self._free_m[rows] = np.where(is_inside, 0, nearest_m)
