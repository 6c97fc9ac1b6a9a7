"""Cast rays into a street. Each walks a grid on the ground, and tests only the solids of the cells that it crosses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deltarig.kernels.jit import kernel
from deltarig.sim.street import Street
from deltarig.sim.street_parts import BALL, BOX, GRASS, LEAVES, SLABS, WEDGE, WINDOWS, Solid

MAX_RANGE_M = 100.0
CELL_M = 2.0
SUN = (-0.42, -0.32, 0.85)
SKY, HAZE = (96, 150, 222), (116, 76, 18)  # overhead, and what the horizon adds

Array = NDArray[Any]


class Hits(NamedTuple):
    range_m: NDArray[np.float32]  # infinite where the ray meets nothing
    label: NDArray[np.uint8]  # one of the sidewalk model's nine classes; background for the sky
    reflectivity: NDArray[np.float32]  # 0 to 1
    rgb: NDArray[np.uint8]  # [..., 3], lit by the sun


@kernel(fastmath=True)
def _noise(a: float, b: float, c: float) -> float:
    """From -1 to 1, and constant within each unit cube."""
    mixed = (math.floor(a) * 73856093 ^ math.floor(b) * 19349663 ^ math.floor(c) * 83492791) & 0xFFFFFFF
    return (((mixed ^ mixed >> 13) * 1274126177 >> 16) & 0xFFFF) / 32768 - 1


@kernel(fastmath=True, inline="always")
def _enter(shape: int, x: float, y: float, z: float, u: float, v: float, w: float) -> float:
    """How far along (u, v, w) a ray from (x, y, z) enters the unit shape; negative if it does not."""
    near, far = -1e30, 1e30
    if shape != BALL:
        step = 1 / (w + 1e-20)
        near, far = -z * step - abs(step), -z * step + abs(step)
        z = w = 0.0
    if shape in (BOX, WEDGE):
        step_x, step_y = 1 / (u + 1e-20), 1 / (v + 1e-20)
        near = max(near, -x * step_x - abs(step_x), -y * step_y - abs(step_y))
        far = min(far, -x * step_x + abs(step_x), -y * step_y + abs(step_y))
        if shape == WEDGE:
            diagonal = -(x + y) / (u + v + 1e-20)
            near, far = (max(near, diagonal), far) if u + v < 0 else (near, min(far, diagonal))
    else:
        a, b = u * u + v * v + w * w + 1e-20, x * u + y * v + z * w
        square = b * b - a * (x * x + y * y + z * z - 1)
        if square < 0:
            return -1.0
        near, far = max(near, (-b - math.sqrt(square)) / a), min(far, (-b + math.sqrt(square)) / a)
    return near if near <= far else -1.0


@kernel(fastmath=True, inline="always")
def _into_unit(solids: Array, s: int) -> tuple[float, ...]:
    m = solids
    return m[s, 0], m[s, 1], m[s, 2], m[s, 3], m[s, 4], m[s, 5], m[s, 6], m[s, 7], m[s, 8]


@kernel(fastmath=True, inline="always")
def _meet(shape: int, m: tuple[float, ...], x: float, y: float, z: float, dx: float, dy: float, dz: float) -> float:
    """As `_enter`, for a solid whose matrix into its unit shape is `m`. (x, y, z) is about its centre."""
    return _enter(
        shape,
        m[0] * x + m[1] * y + m[2] * z,
        m[3] * x + m[4] * y + m[5] * z,
        m[6] * x + m[7] * y + m[8] * z,
        m[0] * dx + m[1] * dy + m[2] * dz,
        m[3] * dx + m[4] * dy + m[5] * dz,
        m[6] * dx + m[7] * dy + m[8] * dz,
    )


@kernel(fastmath=True)
def _has_leaf(x: float, y: float, z: float) -> bool:
    """Whether a ray that meets foliage here, about its centre, ends there."""
    return _noise(x * 11, y * 11, z * 11) > -0.6


@kernel(fastmath=True)
def _trace(
    origin: Array, rays: Array, grid: Array, starts: Array, members: Array, solids: Array, out: Array, hit: Array
) -> None:
    """Write each ray's range and solid (-1 for none) into `out` and `hit`.

    `grid` is the cell's length, the southern edge and the number of columns. A cell's solids are
    `members[starts[cell]:starts[cell + 1]]`, tallest first, each as (solid, blocks by which it is shifted).
    A row of `solids` is the matrix into its unit shape (9), centre (3), top, underside, shape and pattern.
    """
    cell_x, south, columns = grid[0], grid[1], int(grid[2])
    rows = (len(starts) - 1) // columns
    ox, oy, oz = origin[0], origin[1], origin[2]
    for ray in range(len(rays)):
        dx, dy, dz = rays[ray, 0], rays[ray, 1], rays[ray, 2]
        column, row = int(ox / cell_x), math.floor((oy - south) / CELL_M)
        stride_x, stride_y = cell_x / (abs(dx) + 1e-12), CELL_M / (abs(dy) + 1e-12)
        next_x = abs(column + (dx > 0) - ox / cell_x) * stride_x
        next_y = abs(row + (dy > 0) - (oy - south) / CELL_M) * stride_y
        entered, best, found, block = 0.0, MAX_RANGE_M, -1, 0
        while entered < best and 0 <= row < rows:
            left = min(next_x, next_y)
            low, high = oz + min(entered * dz, left * dz), oz + max(entered * dz, left * dz)
            for member in range(starts[row * columns + column], starts[row * columns + column + 1]):
                s = members[member, 0]
                if solids[s, 12] < low:
                    break
                if solids[s, 13] > high:
                    continue
                x = ox - solids[s, 9] - (block + members[member, 1]) * columns * cell_x
                y, z = oy - solids[s, 10], oz - solids[s, 11]
                t = _meet(int(solids[s, 14]), _into_unit(solids, s), x, y, z, dx, dy, dz)
                if 0 < t < best and (solids[s, 15] != LEAVES or _has_leaf(x + t * dx, y + t * dy, z + t * dz)):
                    best, found = t, s
                    hit[ray, 1] = block + members[member, 1]
            entered = left
            if next_x < next_y:
                next_x += stride_x
                column += 1 if dx > 0 else -1
                if not 0 <= column < columns:
                    block += 1 if dx > 0 else -1
                    column %= columns
            else:
                next_y += stride_y
                row += 1 if dy > 0 else -1
        out[ray], hit[ray, 0] = best, found


@kernel(fastmath=True)
def _texture(pattern: int, x: float, y: float, z: float) -> tuple[float, float]:
    """A surface's brightness at a point, around 1, and how far behind its smooth shape a ray ends."""
    grain = _noise(x * 25 + 0.37, y * 25 + 0.37, z * 25 + 0.37)
    if pattern == SLABS:
        joint = (x * 2 + 0.3) % 1 < 0.04 or (y * 2 + 0.3) % 1 < 0.04
        return (0.75 if joint else 1 + 0.07 * _noise(x * 2 + 0.3, y * 2 + 0.3, 0.0)) + 0.03 * grain, 0.0
    if pattern == WINDOWS and 0.3 < ((x + y) * 0.45) % 1 < 0.75 and 0.33 < (z / 3) % 1 < 0.8:
        return 0.3, 0.1
    if pattern == GRASS:
        return 1 + 0.2 * grain + 0.08 * _noise(x * 1.5, y * 1.5, 0.0), 0.05 * grain
    if pattern == LEAVES:
        leaf = _noise(y * 9, z * 9, x * 9)
        return 1 + 0.35 * leaf, 0.12 * (1 - leaf)
    return 1 + 0.05 * grain, 0.0


@kernel(fastmath={"nsz", "arcp", "contract", "afn", "reassoc"})  # all but the promise of no infinity
def _shade(origins: Array, rays: Array, length_m: float, table: tuple, hit: Array, ranges: Array) -> tuple[Array, ...]:
    """The arrays of `Hits`, flat. The rays are shared out evenly among the `origins`, in order."""
    (solids, looks, labels), count = table, len(rays)
    range_m, label = np.full(count, np.inf, np.float32), np.zeros(count, np.uint8)
    reflectivity, rgb = np.zeros(count, np.float32), np.empty((count, 3), np.uint8)
    share = len(origins) / max(1, count)
    for ray in range(count):
        s, t = hit[ray, 0], ranges[ray]
        if s < 0:
            haze = (1 - abs(rays[ray, 2])) ** 3
            for channel in range(3):
                rgb[ray, channel] = np.float32(SKY[channel] + HAZE[channel] * haze)
            continue
        own = int((ray + 0.5) * share)
        x = origins[own, 0] + t * rays[ray, 0] - hit[ray, 1] * length_m
        y, z = origins[own, 1] + t * rays[ray, 1], origins[own, 2] + t * rays[ray, 2]
        brightness, depth_m = _texture(int(solids[s, 15]), x, y, z)
        x, y, z = x - solids[s, 9], y - solids[s, 10], z - solids[s, 11]
        u = solids[s, 0] * x + solids[s, 1] * y + solids[s, 2] * z
        v = solids[s, 3] * x + solids[s, 4] * y + solids[s, 5] * z
        w = solids[s, 6] * x + solids[s, 7] * y + solids[s, 8] * z
        if solids[s, 14] != BALL:  # on a flat face, the normal has one component
            w *= abs(w) > 0.99999
        if solids[s, 14] in (BOX, WEDGE):
            u, v = u * (abs(u) > 0.99999), v * (abs(v) > 0.99999)
        nx = solids[s, 0] * u + solids[s, 3] * v + solids[s, 6] * w
        ny = solids[s, 1] * u + solids[s, 4] * v + solids[s, 7] * w
        nz = solids[s, 2] * u + solids[s, 5] * v + solids[s, 8] * w
        sun = (nx * SUN[0] + ny * SUN[1] + nz * SUN[2]) / math.sqrt(nx * nx + ny * ny + nz * nz + 1e-20)
        light, haze = brightness * (0.74 + 0.32 * sun), t / (t + 250)
        range_m[ray], label[ray], reflectivity[ray] = t + depth_m, labels[s], min(1.0, looks[s, 0] * brightness)
        for channel in range(3):
            rgb[ray, channel] = np.float32(min(255.0, looks[s, channel + 1] * light * (1 - haze) + 225 * haze))
    return range_m, label, reflectivity, rgb


@kernel(fastmath=True)
def _drop(origins: Array, grid: Array, starts: Array, members: Array, solids: Array) -> Array:
    """How far each point lies above the first solid under it."""
    down, hit, out = np.array([[0.0, 0.0, -1.0]]), np.zeros((1, 2), np.int32), np.empty(len(origins))
    for index in range(len(origins)):
        _trace(origins[index], down, grid, starts, members, solids, out[index : index + 1], hit)
    return out


class Table(NamedTuple):
    """Solids as the kernels take them, a row for each."""

    solids: Array  # as `_trace` describes them
    axes_m: Array
    looks: Array  # reflectivity, red, green and blue
    labels: Array

    @classmethod
    def of(cls, solids: Sequence[Solid]) -> Table:
        centres = np.array([solid.centre_m for solid in solids]).reshape(-1, 3)
        axes = np.array([solid.axes_m for solid in solids]).reshape(-1, 3, 3) * (1 + 1e-9)  # no ray slips between two
        reach = np.abs(axes[:, 2]).sum(axis=1)
        kinds = np.reshape([(solid.shape, solid.material.pattern) for solid in solids], (-1, 2))
        heights = centres[:, 2] + reach, centres[:, 2] - reach
        return cls(
            np.column_stack([np.linalg.inv(axes).reshape(-1, 9), centres, *heights, kinds]),
            axes,
            np.reshape([(solid.material.reflectivity, *solid.material.colour) for solid in solids], (-1, 4)),
            np.array([solid.material.label for solid in solids], np.uint8),
        )

    def rows(self, index: Array) -> Table:
        return Table(*(column[index] for column in self))

    def joined(self, other: Table) -> Table:
        return Table(*map(np.concatenate, zip(self, other, strict=True)))

    def moved(self, turns: Array, shifts_m: Array) -> Table:
        """Each solid turned about the origin by its own matrix, and then shifted."""
        solids, axes = self.solids.copy(), turns @ self.axes_m
        solids[:, :9] = (self.solids[:, :9].reshape(-1, 3, 3) @ turns.transpose(0, 2, 1)).reshape(-1, 9)
        solids[:, 9:12] = (turns @ self.solids[:, 9:12, None])[..., 0] + shifts_m
        solids[:, 12:14] = solids[:, 11:12] + np.abs(axes[:, 2]).sum(axis=1, keepdims=True) * (1, -1)
        return self._replace(solids=solids, axes_m=axes)

    def hits(self, origins_m: Array, rays: Array, ranges: Array, hit: Array, length_m: float = 0.0) -> Hits:
        """Shade what `rays` [..., 3] have met, given as `_trace` writes it."""
        shape, table = rays.shape[:-1], (self.solids, self.looks, self.labels)
        *flat, rgb = _shade(origins_m, rays.reshape(-1, 3), length_m, table, hit, ranges)
        return Hits._make([*(each.reshape(shape) for each in flat), rgb.reshape(*shape, 3)])


class World:
    """A street, indexed for casting."""

    def __init__(self, street: Street, table: Table | None = None) -> None:
        """A `table` takes the place of the street's own solids."""
        self.street = street
        self.table = table or Table.of(street.solids)
        centres, reach = self.table.solids[:, 9:12], np.abs(self.table.axes_m).sum(axis=2)
        low, high = centres - reach, centres + reach
        columns, south = math.ceil(street.length_m / CELL_M), low[:, 1].min()
        grid = np.array([street.length_m / columns, south, columns])
        first, last = (np.floor((each[:, :2] - (0, south)) / (grid[0], CELL_M)).astype(int) for each in (low, high))

        tallest, spans = np.argsort(-high[:, 2], kind="stable"), last - first + 1
        counts = spans.prod(axis=1)[tallest]
        solid = np.repeat(tallest, counts)  # once for each cell that it reaches
        row, column = np.divmod(np.arange(len(solid)) - np.repeat(np.cumsum(counts) - counts, counts), spans[solid, 0])
        shift, column = np.divmod(first[solid, 0] + column, columns)
        cell = (first[solid, 1] + row) * columns + column
        starts = np.cumsum(np.bincount(cell + 1, minlength=columns * (last[:, 1].max() + 1) + 1))
        members = np.column_stack([solid, -shift])[np.argsort(cell, kind="stable")].astype(np.int32)
        self._index = grid, starts, members, self.table.solids

    def cast(self, origin_m: Array, turn: Array, directions: ArrayLike) -> Hits:
        """Cast unit `directions` [..., 3], turned by the matrix `turn`, from a point of the street."""
        rays = np.asarray(directions, float).reshape(-1, 3) @ turn.T
        origin = np.array([origin_m[0] % self.street.length_m % self.street.length_m, *origin_m[1:]])  # -0 wraps twice
        ranges, hit = np.empty(len(rays)), np.zeros((len(rays), 2), np.int32)
        _trace(origin, rays, *self._index, ranges, hit)
        return self.table.hits(origin[None], rays.reshape(np.shape(directions)), ranges, hit, self.street.length_m)

    def heights_m(self, above_m: Array) -> Array:
        """The height of the first surface under each of these points [N, 3]."""
        origins = np.column_stack([above_m[:, 0] % self.street.length_m % self.street.length_m, above_m[:, 1:]])
        return np.asarray(above_m[:, 2] - _drop(origins, *self._index))
