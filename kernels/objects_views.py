"""A close view of one place in a scan: a small grid of voxels, for the second look at a box."""

import math

import numpy as np

from deltarig.kernels.jit import kernel
from deltarig.kernels.objects import CELL_M, FLOOR_M, SIDE

CELLS, LAYERS = 24, 16


@kernel()
def points_around(points: np.ndarray, starts: np.ndarray, x: float, y: float, reach_m: float) -> np.ndarray:
    """Of points sorted by cell, those in the square of cells about a place."""
    first, last = int((y - reach_m) / CELL_M + SIDE / 2), int((y + reach_m) / CELL_M + SIDE / 2) + 1
    first, last = min(max(first, 0), SIDE), min(max(last, 0), SIDE)
    rows = range(max(int((x - reach_m) / CELL_M + SIDE / 2), 0), min(int((x + reach_m) / CELL_M + SIDE / 2) + 1, SIDE))
    count = 0
    for row in rows:
        count += starts[row * SIDE + last] - starts[row * SIDE + first]
    out, count = np.empty((count, 3), np.float32), 0
    for row in rows:
        for point in range(starts[row * SIDE + first], starts[row * SIDE + last]):
            out[count, 0], out[count, 1], out[count, 2] = points[point, 0], points[point, 1], points[point, 2]
            count += 1
    return out


@kernel()
def points_in(points: np.ndarray, starts: np.ndarray, box: np.ndarray) -> int:
    """How many of them lie within 10 cm of a box (centre, length, width, height, yaw), the ground's left out."""
    near, count = points_around(points, starts, box[0], box[1], math.hypot(box[3], box[4]) / 2 + 0.2), 0
    cos, sin = math.cos(box[6]), math.sin(box[6])
    for point in range(len(near)):
        x, y, over_m = near[point, 0] - box[0], near[point, 1] - box[1], near[point, 2] - box[2] + box[5] / 2
        within = abs(x * cos + y * sin) <= box[3] / 2 + 0.1 and abs(y * cos - x * sin) <= box[4] / 2 + 0.1
        count += within and FLOOR_M < over_m < box[5] + 0.1
    return count


@kernel()
def draw(points: np.ndarray, to_grid: np.ndarray, grid: np.ndarray) -> None:
    """Mark points, taken through the 3 x 4 matrix `to_grid`, in a zeroed grid of `CELLS` x `CELLS` x `LAYERS`.

    A voxel holds how near its nearest point is, from 0 to 1: finer than a voxel, and the same however dense the scan.
    """
    for point in range(len(points)):
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        u = to_grid[0, 0] * x + to_grid[0, 1] * y + to_grid[0, 2] * z + to_grid[0, 3]
        v = to_grid[1, 0] * x + to_grid[1, 1] * y + to_grid[1, 2] * z + to_grid[1, 3]
        w = to_grid[2, 0] * x + to_grid[2, 1] * y + to_grid[2, 2] * z + to_grid[2, 3]
        if not (0 <= u < CELLS - 1 and 0 <= v < CELLS - 1 and 0 <= w < LAYERS - 1):
            continue
        for i in range(int(u), int(u) + 2):
            for j in range(int(v), int(v) + 2):
                across = (1 - abs(u - i)) * (1 - abs(v - j))
                for k in range(int(w), int(w) + 2):
                    grid[i, j, k] = max(grid[i, j, k], across * (1 - abs(w - k)))
