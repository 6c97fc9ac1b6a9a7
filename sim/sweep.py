"""Cast a spinning lidar's rays, each column from its own pose.

Its rays are in order of direction, so each solid need meet only those within its outline. That is several times as
quick as `raycast.World`, which takes rays in any order, and solids can move from one scan to the next.
"""

from __future__ import annotations

import math

import numpy as np
from numba import uint64

from deltarig.kernels.jit import kernel
from deltarig.sim.raycast import MAX_RANGE_M, Array, Hits, Table, _has_leaf, _into_unit, _meet
from deltarig.sim.street_parts import BOX, LEAVES, WEDGE

SECTOR = 128  # columns that share one outline of each solid
STEEPEST = 0.6  # no ray of a sector has a greater y / x or z / x about its middle
RING_M = 0.015806  # from the axis to where the beams leave; a range counts from the axis

Outline = tuple[float, float, float, float]


@kernel(fastmath=True)
def _aim(poses: Array, directions: Array) -> tuple[Array, Array]:
    """The origins [3, column] and the rays [beam, 3, column] in the world."""
    columns, beams = directions.shape[:2]
    origins, rays = np.empty((3, columns)), np.empty((beams, 3, columns))
    turns = np.ascontiguousarray(poses.transpose(1, 2, 0))
    for column in range(columns):
        x, y = -RING_M * math.cos(column * math.tau / columns), RING_M * math.sin(column * math.tau / columns)
        for axis in range(3):
            origins[axis, column] = turns[axis, 3, column] + turns[axis, 0, column] * x + turns[axis, 1, column] * y
    for beam in range(beams):
        xs, ys, zs = directions[:, beam, 0].copy(), directions[:, beam, 1].copy(), directions[:, beam, 2].copy()
        for axis in range(3):
            for c in range(columns):
                rays[beam, axis, c] = turns[axis, 0, c] * xs[c] + turns[axis, 1, c] * ys[c] + turns[axis, 2, c] * zs[c]
    return origins, rays


@kernel(fastmath=True)
def _view(poses: Array, origins: Array, first: int) -> tuple[Array, float, float]:
    """A sector's middle as a pose [3, 4] with x along it, and by how many metres and radians its columns differ."""
    middle, view, slack_m, slack_rad = first + SECTOR // 2, np.empty((3, 4)), 0.0, 0.0
    cos, sin = -math.cos(middle * math.tau / len(poses)), math.sin(middle * math.tau / len(poses))
    for axis in range(3):
        a, b = poses[middle, axis, 0], poses[middle, axis, 1]
        view[axis, 0], view[axis, 1] = a * cos + b * sin, b * cos - a * sin
        view[axis, 2], view[axis, 3] = poses[middle, axis, 2], origins[axis, middle]
    for column in range(first, first + SECTOR):
        moved, turned = 0.0, 0.0
        for axis in range(3):
            moved += (origins[axis, column] - view[axis, 3]) ** 2
            for other in range(3):
                turned += (poses[column, axis, other] - poses[middle, axis, other]) ** 2
        slack_m, slack_rad = max(slack_m, 1.5 * math.sqrt(moved)), max(slack_rad, math.sqrt(turned))
    return view, slack_m, slack_rad


@kernel(fastmath=True, _nrt=False)
def _outline(solids: Array, axes: Array, s: int, view: Array, slack_m: float) -> Outline:
    """The least and greatest y / x and z / x of a solid, as seen from the pose `view`."""
    x, y, z = solids[s, 9] - view[0, 3], solids[s, 10] - view[1, 3], solids[s, 11] - view[2, 3]
    right, left, low, high = 1e9, -1e9, 1e9, -1e9
    for corner in range(6 if solids[s, 14] == WEDGE else 8):
        a, b, c = (corner & 4) / 2 - 1, (corner & 2) - 1.0, (corner & 1) * 2 - 1.0
        u = x + a * axes[s, 0, 0] + b * axes[s, 0, 1] + c * axes[s, 0, 2]
        v = y + a * axes[s, 1, 0] + b * axes[s, 1, 1] + c * axes[s, 1, 2]
        w = z + a * axes[s, 2, 0] + b * axes[s, 2, 1] + c * axes[s, 2, 2]
        ahead = view[0, 0] * u + view[1, 0] * v + view[2, 0] * w
        aside = view[0, 1] * u + view[1, 1] * v + view[2, 1] * w
        up = view[0, 2] * u + view[1, 2] * v + view[2, 2] * w
        scale = 1 / max(ahead, 1e-3)  # a corner behind stretches the outline to each edge that it may lie beyond
        margin_m = slack_m + STEEPEST * max(0.0, -ahead)
        right, left = min(right, (aside - margin_m) * scale), max(left, (aside + margin_m) * scale)
        low, high = min(low, (up - margin_m) * scale), max(high, (up + margin_m) * scale)
    return right, left, low, high


@kernel(fastmath=True, inline="always")
def _run(
    shape: int, leafy: bool, solids: Array, s: int, origins: Array, rays: Array, beam: int, span: range, met: tuple
) -> None:
    """Meet one solid with a span of one beam's columns. It has no branch, so several are done at once."""
    (ranges, hit), matrix, centre = met, _into_unit(solids, s), (solids[s, 9], solids[s, 10], solids[s, 11])
    for each in span:
        c = uint64(each)
        x, y, z = origins[0, c] - centre[0], origins[1, c] - centre[1], origins[2, c] - centre[2]
        dx, dy, dz = rays[beam, 0, c], rays[beam, 1, c], rays[beam, 2, c]
        t = _meet(shape, matrix, x, y, z, dx, dy, dz)
        if 0 < t < ranges[beam, c] and (not leafy or _has_leaf(x + t * dx, y + t * dy, z + t * dz)):
            ranges[beam, c], hit[beam, c] = t, s


@kernel(fastmath=True, _nrt=False)
def _cover(solids: Array, axes: Array, seen: Array, sector: tuple, beams: Array, aimed: tuple, met: tuple) -> None:
    """Meet the solids `seen` with a sector's rays. `beams` holds each lead in columns, and least and most z / x."""
    (first, view, slack_m, slack_rad), (origins, rays) = sector, aimed
    step = math.tau / origins.shape[1]
    for s in seen:
        right, left, low, high = _outline(solids, axes, s, view, slack_m)
        start = first + SECTOR // 2 - (math.atan(left) + slack_rad) / step
        end = first + SECTOR // 2 - (math.atan(right) - slack_rad) / step
        shape, leafy = int(solids[s, 14]), solids[s, 15] == LEAVES
        for beam in range(len(beams)):
            if beams[beam, 1] - slack_rad > high:
                continue
            if beams[beam, 2] + slack_rad < low:
                break
            lead = beams[beam, 0]
            span = range(max(first, math.ceil(start - lead)), min(first + SECTOR, math.floor(end - lead) + 1))
            if shape == WEDGE and not leafy:  # the usual shapes each get a loop of their own
                _run(WEDGE, False, solids, s, origins, rays, beam, span, met)
            elif shape == BOX and not leafy:
                _run(BOX, False, solids, s, origins, rays, beam, span, met)
            else:
                _run(shape, leafy, solids, s, origins, rays, beam, span, met)


@kernel(fastmath=True)
def _sweep(poses: Array, directions: Array, solids: Array, axes: Array) -> tuple[Array, Array, Array, Array]:
    """The origins [3, column], the rays [beam, 3, column], and their ranges and solids [beam, column]."""
    columns, count = directions.shape[:2]
    origins, rays = _aim(poses, directions)
    ranges, hit = np.full((count, columns), MAX_RANGE_M), np.full((count, columns), -1, np.int32)
    leads = np.arctan2(directions[0, :, 1], -directions[0, :, 0]) * columns / math.tau
    half_rad = (SECTOR / 2 + np.abs(leads).max()) * math.tau / columns
    rises = directions[0, :, 2] / np.hypot(directions[0, :, 0], directions[0, :, 1])
    at_edge = rises / math.cos(half_rad)
    beams = np.column_stack((leads, np.minimum(rises, at_edge), np.maximum(rises, at_edge)))
    radii, centres, is_seen = np.empty(len(solids)), solids[:, 9:12].T.copy(), np.empty(len(solids), np.bool_)
    for s in range(len(solids)):
        square = 0.0
        for axis in range(3):
            square += (abs(axes[s, axis, 0]) + abs(axes[s, axis, 1]) + abs(axes[s, axis, 2])) ** 2
        radii[s] = math.sqrt(square)
    for first in range(0, columns, SECTOR):
        view, slack_m, slack_rad = _view(poses, origins, first)
        cos, sin = math.cos(half_rad + slack_rad), math.sin(half_rad + slack_rad)
        for s in range(len(solids)):
            x, y, z = centres[0, s] - view[0, 3], centres[1, s] - view[1, 3], centres[2, s] - view[2, 3]
            ahead, aside = (
                view[0, 0] * x + view[1, 0] * y + view[2, 0] * z,
                view[0, 1] * x + view[1, 1] * y + view[2, 1] * z,
            )
            is_seen[s] = abs(aside) * cos - ahead * sin < radii[s] + slack_m
        sector = first, view, slack_m, slack_rad
        _cover(solids, axes, np.flatnonzero(is_seen), sector, beams, (origins, rays), (ranges, hit))
    return origins, rays, ranges, hit


@kernel()
def _by_column(origins: Array, rays: Array, ranges: Array, solids: Array) -> tuple[Array, Array, Array, Array]:
    """What `_sweep` gives, as `Table.hits` takes it."""
    beams, columns = ranges.shape
    aims, range_m, hit = np.empty((columns, beams, 3)), np.empty(ranges.size), np.zeros((ranges.size, 2), np.int32)
    for first in range(0, columns, 8):  # a cache line at a time
        for beam in range(beams):
            for c in range(first, first + 8):
                aims[c, beam, 0], aims[c, beam, 1], aims[c, beam, 2] = (
                    rays[beam, 0, c],
                    rays[beam, 1, c],
                    rays[beam, 2, c],
                )
                range_m[c * beams + beam], hit[c * beams + beam, 0] = ranges[beam, c], solids[beam, c]
    return origins.T.copy(), aims, range_m, hit


def sweep(table: Table, poses: Array, directions: Array) -> Hits:
    """What `directions` [column, beam, 3] meet from `poses` [column, 4, 4].

    The columns go evenly round, clockwise from behind, and the beams are in order from the highest.
    """
    hits = table.hits(*_by_column(*_sweep(poses, directions, table.solids, table.axes_m)))
    return hits._replace(range_m=hits.range_m + np.float32(RING_M))
