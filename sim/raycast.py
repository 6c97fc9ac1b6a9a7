"""Cast rays into a street. Each walks a grid on the ground, and tests only the solids of the cells that it crosses."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deltarig.kernels.jit import kernel
from deltarig.sim.street import Street
from deltarig.sim.street_parts import BALL, BOX, GRASS, LEAVES, SLABS, WINDOWS

MAX_RANGE_M = 100.0
CELL_M = 2.0
SUN = (-0.42, -0.32, 0.85)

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


@kernel(fastmath=True)
def _enter(shape: int, x: float, y: float, z: float, u: float, v: float, w: float) -> float:
    """How far along (u, v, w) a ray from (x, y, z) enters the unit shape; negative if it does not."""
    near, far = -1e30, 1e30
    if shape != BALL:
        step = 1 / (w + 1e-20)
        near, far = -z * step - abs(step), -z * step + abs(step)
        z = w = 0.0
    if shape == BOX:
        step_x, step_y = 1 / (u + 1e-20), 1 / (v + 1e-20)
        near = max(near, -x * step_x - abs(step_x), -y * step_y - abs(step_y))
        far = min(far, -x * step_x + abs(step_x), -y * step_y + abs(step_y))
    else:
        a, b = u * u + v * v + w * w + 1e-20, x * u + y * v + z * w
        square = b * b - a * (x * x + y * y + z * z - 1)
        if square < 0:
            return -1.0
        near, far = max(near, (-b - math.sqrt(square)) / a), min(far, (-b + math.sqrt(square)) / a)
    return near if near <= far else -1.0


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
                t = _enter(
                    int(solids[s, 14]),
                    solids[s, 0] * x + solids[s, 1] * y + solids[s, 2] * z,
                    solids[s, 3] * x + solids[s, 4] * y + solids[s, 5] * z,
                    solids[s, 6] * x + solids[s, 7] * y + solids[s, 8] * z,
                    solids[s, 0] * dx + solids[s, 1] * dy + solids[s, 2] * dz,
                    solids[s, 3] * dx + solids[s, 4] * dy + solids[s, 5] * dz,
                    solids[s, 6] * dx + solids[s, 7] * dy + solids[s, 8] * dz,
                )
                if 0 < t < best and (
                    solids[s, 15] != LEAVES or _noise((x + t * dx) * 11, (y + t * dy) * 11, (z + t * dz) * 11) > -0.6
                ):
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


@kernel(fastmath=True)
def _shade(
    origin: Array, rays: Array, length_m: float, solids: Array, looks: Array, hit: Array, ranges: Array, out: Array
) -> None:
    """Write reflectivity, red, green and blue into `out`, from `looks`, which holds the same for each solid."""
    for ray in range(len(rays)):
        s, t = hit[ray, 0], ranges[ray]
        if s < 0:
            haze = (1 - abs(rays[ray, 2])) ** 3
            out[ray, 0], out[ray, 1], out[ray, 2], out[ray, 3] = 0, 96 + 116 * haze, 150 + 76 * haze, 222 + 18 * haze
            continue
        x = origin[0] + t * rays[ray, 0] - hit[ray, 1] * length_m
        y, z = origin[1] + t * rays[ray, 1], origin[2] + t * rays[ray, 2]
        brightness, depth_m = _texture(int(solids[s, 15]), x, y, z)
        x, y, z = x - solids[s, 9], y - solids[s, 10], z - solids[s, 11]
        u = solids[s, 0] * x + solids[s, 1] * y + solids[s, 2] * z
        v = solids[s, 3] * x + solids[s, 4] * y + solids[s, 5] * z
        w = solids[s, 6] * x + solids[s, 7] * y + solids[s, 8] * z
        if solids[s, 14] != BALL:  # on a flat face, the normal has one component
            w *= abs(w) > 0.99999
        if solids[s, 14] == BOX:
            u, v = u * (abs(u) > 0.99999), v * (abs(v) > 0.99999)
        nx = solids[s, 0] * u + solids[s, 3] * v + solids[s, 6] * w
        ny = solids[s, 1] * u + solids[s, 4] * v + solids[s, 7] * w
        nz = solids[s, 2] * u + solids[s, 5] * v + solids[s, 8] * w
        sun = (nx * SUN[0] + ny * SUN[1] + nz * SUN[2]) / math.sqrt(nx * nx + ny * ny + nz * nz + 1e-20)
        light, haze = brightness * (0.74 + 0.32 * sun), t / (t + 250)
        ranges[ray] = t + depth_m
        out[ray, 0] = min(1.0, looks[s, 0] * brightness)
        for channel in range(1, 4):
            out[ray, channel] = min(255.0, looks[s, channel] * light * (1 - haze) + 225 * haze)


class World:
    """A street, indexed for casting."""

    def __init__(self, street: Street) -> None:
        self.street = street
        centres = np.array([solid.centre_m for solid in street.solids])
        axes = np.array([solid.axes_m for solid in street.solids]) * (1 + 1e-9)  # no ray slips between neighbours
        reach = np.abs(axes).sum(axis=2)
        low, high = centres - reach, centres + reach
        kinds = [(solid.shape, solid.material.pattern) for solid in street.solids]
        self._solids = np.column_stack([np.linalg.inv(axes).reshape(-1, 9), centres, high[:, 2], low[:, 2], kinds])
        self._looks = np.array([(solid.material.reflectivity, *solid.material.colour) for solid in street.solids])
        self._labels = np.array([*(solid.material.label for solid in street.solids), 0], np.uint8)  # -1: the sky

        columns, south = math.ceil(street.length_m / CELL_M), low[:, 1].min()
        self._grid = np.array([street.length_m / columns, south, columns])
        first, last = (
            np.floor((corner[:, :2] - (0, south)) / (self._grid[0], CELL_M)).astype(int) for corner in (low, high)
        )
        cells: list[list[tuple[int, int]]] = [[] for _ in range(columns * (last[:, 1].max() + 1))]
        for solid in np.argsort(-high[:, 2], kind="stable"):
            for row in range(first[solid, 1], last[solid, 1] + 1):
                for column in range(first[solid, 0], last[solid, 0] + 1):
                    cells[row * columns + column % columns].append((solid, -(column // columns)))
        self._starts = np.cumsum([0, *map(len, cells)])
        self._members = np.array([member for cell in cells for member in cell], np.int32)

    def cast(self, origin_m: Array, turn: Array, directions: ArrayLike) -> Hits:
        """Cast unit `directions` [..., 3], turned by the matrix `turn`, from a point of the street."""
        shape = np.shape(directions)[:-1]
        rays = np.asarray(directions, float).reshape(-1, 3) @ turn.T
        origin = np.array([origin_m[0] % self.street.length_m % self.street.length_m, *origin_m[1:]])  # -0 wraps twice
        ranges, hit = np.empty(len(rays)), np.zeros((len(rays), 2), np.int32)
        looks = np.empty((len(rays), 4), np.float32)
        _trace(origin, rays, self._grid, self._starts, self._members, self._solids, ranges, hit)
        _shade(origin, rays, self.street.length_m, self._solids, self._looks, hit, ranges, looks)
        return Hits(
            np.where(hit[:, 0] < 0, np.inf, ranges).astype(np.float32).reshape(shape),
            self._labels[hit[:, 0]].reshape(shape),
            looks[:, 0].reshape(shape),
            looks[:, 1:].astype(np.uint8).reshape(*shape, 3),
        )
