"""From a scan to the places where a road user may stand, and the points around each.

All but `lowest_points` take a levelled scan: z is the height over the ground's plane.
"""

import math

import numpy as np

from deltarig.kernels.jit import kernel

REACH_M, OWN_M = 40.0, 0.8  # nearer than `OWN_M` is the rider, or the pole
CELL_M, SIDE = 0.2, 448  # the grid has a margin, so that no window leaves it
TILES = 88  # of 1 m, for the ground
FLOOR_M, HEAD_M, CLUSTER_M, CEILING_M = 0.22, 2.25, 2.4, 3.2
NEAR, CLUSTER, AROUND = 32, 40, 24  # points that describe a seed: within 0.6 m, of its cluster, and of others
ROWS = NEAR + CLUSTER + AROUND + 2


@kernel()
def _in_reach(x: float, y: float, z: float) -> bool:
    return OWN_M**2 < x * x + y * y < REACH_M**2 and abs(z) < REACH_M


@kernel()
def lowest_points(xyz_m: np.ndarray) -> np.ndarray:
    """The index of the lowest point of each tile, or -1."""
    lowest = np.full((TILES, TILES), -1, np.int32)
    for point in range(len(xyz_m)):
        x, y, z = xyz_m[point, 0], xyz_m[point, 1], xyz_m[point, 2]
        if _in_reach(x, y, z):
            i, j = int(x + TILES / 2), int(y + TILES / 2)
            if lowest[i, j] < 0 or z < xyz_m[lowest[i, j], 2]:
                lowest[i, j] = point
    return lowest


@kernel()
def ground_heights(xyz_m: np.ndarray) -> np.ndarray:
    """Each tile's ground: the lower quartile of the lowest points within 3 m, which ignores reflections and cars."""
    lowest, ground_m, ranked = lowest_points(xyz_m), np.zeros((TILES, TILES)), np.empty(49)
    for i in range(3, TILES - 3):
        for j in range(3, TILES - 3):
            if lowest[i, j] < 0:
                continue
            count, limit_m = 0, 0.2 + 0.03 * math.hypot(i - TILES / 2, j - TILES / 2)
            for a in range(i - 3, i + 4):
                for b in range(j - 3, j + 4):
                    if lowest[a, b] >= 0 and abs(xyz_m[lowest[a, b], 2]) < limit_m:
                        z, at = xyz_m[lowest[a, b], 2], count
                        while at and ranked[at - 1] > z:
                            ranked[at] = ranked[at - 1]
                            at -= 1
                        ranked[at] = z
                        count += 1
            if count > 2:
                ground_m[i, j] = ranked[count // 4]
    return ground_m


@kernel()
def _cell(x: float, y: float) -> int:
    return int(x / CELL_M + SIDE / 2) * SIDE + int(y / CELL_M + SIDE / 2)


@kernel()
def standing_points(
    xyz_m: np.ndarray, ground_m: np.ndarray, floor_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """What is higher than `floor_m` over the ground, one point per 10 cm cube, sorted by cell.

    Gives the points, where each cell's begin, and each cell's highest point under `CLUSTER_M` with its height.
    """
    taken, starts = np.zeros((2 * SIDE, 2 * SIDE), np.uint32), np.zeros(SIDE * SIDE + 2, np.int32)
    top, top_m = np.zeros(SIDE * SIDE, np.int32), np.zeros(SIDE * SIDE, np.float32)
    kept, count = np.empty((len(xyz_m), 2), np.int32), 0
    for point in range(len(xyz_m)):
        x, y, z = xyz_m[point, 0], xyz_m[point, 1], xyz_m[point, 2]
        if not _in_reach(x, y, z):
            continue
        height_m = z - ground_m[int(x + TILES / 2), int(y + TILES / 2)]
        if not floor_m < height_m < CEILING_M:
            continue
        cell = _cell(x, y)
        if top_m[cell] < height_m < CLUSTER_M:
            top[cell], top_m[cell] = point, height_m
        i, j = int(2 * x / CELL_M + SIDE), int(2 * y / CELL_M + SIDE)
        layer = 1 << min(31, int((height_m - floor_m) * 10))
        if not taken[i, j] & layer:
            taken[i, j] |= layer
            kept[count, 0], kept[count, 1] = point, cell
            starts[cell + 2] += 1
            count += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    points = np.empty((count, 3), np.float32)
    for at in range(count):
        for axis in range(3):
            points[starts[kept[at, 1] + 1], axis] = xyz_m[kept[at, 0], axis]
        starts[kept[at, 1] + 1] += 1
    return points, starts, top, top_m


@kernel()
def clusters_of(cells: np.ndarray, top_m: np.ndarray) -> np.ndarray:
    """Number the groups of touching cells from 1. Beyond 12 m, where points are sparse, they may skip a cell."""
    cluster, stack = np.zeros(SIDE * SIDE, np.int32), np.empty(len(cells) + 1, np.int64)
    for number in range(len(cells)):
        if cluster[cells[number]]:
            continue
        cluster[cells[number]], stack[0], depth = number + 1, cells[number], 1
        while depth:
            depth -= 1
            cell = stack[depth]
            gap = 1 if math.hypot(cell // SIDE - SIDE / 2, cell % SIDE - SIDE / 2) * CELL_M < 12 else 2
            for i in range(-gap, gap + 1):
                for other in range(cell + i * SIDE - gap, cell + i * SIDE + gap + 1):
                    if top_m[other] and not cluster[other]:
                        cluster[other], stack[depth] = number + 1, other
                        depth += 1
    return cluster


@kernel()
def seeds_of(highest_first: np.ndarray, top_m: np.ndarray, cluster: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Cells to look at: every peak that could be a head, and one in 1.4 m of the rest of each cluster."""
    closed, seeds, count = np.zeros(SIDE * SIDE, np.uint8), np.empty(len(highest_first), np.int64), 0
    for cell in highest_first:
        if not 0.6 < top_m[cell] < HEAD_M or closed[cell] == 2:
            continue
        points, peak = 0, top_m[cell] > 1.1
        for i in range(-2, 3):
            points += starts[cell + i * SIDE + 3] - starts[cell + i * SIDE - 2]
        for i in range(-1, 2):
            for other in range(cell + i * SIDE - 1, cell + i * SIDE + 2):
                peak &= not top_m[cell] < top_m[other] < top_m[cell] + 0.3
        if points < 4 or (closed[cell] and not peak):
            continue
        seeds[count] = cell
        count += 1
        for i in range(-7, 8):
            for j in range(-7, 8):
                other = cell + i * SIDE + j
                if cluster[other] == cluster[cell] and i * i + j * j <= 49:
                    closed[other] = max(closed[other], 2 if i * i + j * j <= 5 else 1)
    return seeds[:count]


@kernel()
def describe(
    seeds_m: np.ndarray, points: np.ndarray, starts: np.ndarray, cluster: np.ndarray, sensor_m: float
) -> np.ndarray:
    """`ROWS` x 3 values for each seed (x, y, its ground's z): points about its foot, x pointing away from the sensor.

    The last two rows hold its range, the sensor's height, its ground's, and how much there was of each group.
    """
    out, found = np.zeros((len(seeds_m), ROWS, 3), np.float32), np.empty((3, 8192), np.int32)
    for seed in range(len(seeds_m)):
        x, y, z = seeds_m[seed, 0], seeds_m[seed, 1], seeds_m[seed, 2]
        cell, range_m, counts = _cell(x, y), math.hypot(x, y), np.zeros(3, np.int64)
        for i in range(-20, 21):
            if starts[cell + i * SIDE - 20] == starts[cell + i * SIDE + 21]:
                continue
            for j in range(-20, 21):
                other, square = cell + i * SIDE + j, i * i + j * j
                first, size = starts[other], starts[other + 1] - starts[other]
                if not size or square > 400:
                    continue
                if square <= 8:
                    for point in range(first, first + size):
                        found[0, counts[0]] = point
                        counts[0] += 1
                group = 1 if cluster[other] == cluster[cell] else 2
                if group == 1 or square <= 170:
                    found[group, counts[group]] = other
                    counts[group] += 1
        row = 0
        for group, wanted in enumerate((NEAR, CLUSTER, AROUND)):
            for slot in range(wanted if counts[group] else 0):
                point = found[group, (2 * slot + 1) * counts[group] // (2 * wanted)]
                if group:
                    point = starts[point] + int(slot * 0.618034 % 1 * (starts[point + 1] - starts[point]))
                dx, dy = points[point, 0] - x, points[point, 1] - y
                out[seed, row + slot, 0] = (dx * x + dy * y) / range_m
                out[seed, row + slot, 1] = (dy * x - dx * y) / range_m
                out[seed, row + slot, 2] = points[point, 2] - z
            row += wanted
            out[seed, -1, group] = math.log1p(counts[group]) / 3
        out[seed, -2, 0], out[seed, -2, 1], out[seed, -2, 2] = range_m / 20, sensor_m / 2, z / 4
    return out
