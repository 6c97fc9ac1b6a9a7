"""How the sensor moved between two scans, from what stands still in both, seen from above."""

import math

import numpy as np

from deltarig.kernels.jit import kernel
from deltarig.kernels.objects import CELL_M, REACH_M, SIDE


@kernel()
def _shapes(points: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The inverse spread (xx, xy, yy) of each point's neighbours: a wall fixes one direction, and a pole both."""
    shapes = np.empty((len(points), 3))
    for point in range(len(points)):
        i, j = int(points[point, 0] / CELL_M + SIDE / 2), int(points[point, 1] / CELL_M + SIDE / 2)
        xx = xy = yy = count = 0.0
        for a in range(i - 4, i + 5):
            for b in range(j - 4, j + 5):
                if grid[a, b] >= 0:
                    dx, dy = points[grid[a, b], 0] - points[point, 0], points[grid[a, b], 1] - points[point, 1]
                    xx, xy, yy, count = xx + dx * dx, xy + dx * dy, yy + dy * dy, count + 1
        xx, xy, yy = xx / count + 0.003, xy / count, yy / count + 0.003
        determinant = xx * yy - xy * xy
        shapes[point, 0], shapes[point, 1], shapes[point, 2] = yy / determinant, -xy / determinant, xx / determinant
    return shapes


@kernel()
def normal_equations(
    now: np.ndarray, pose: np.ndarray, before: np.ndarray, grid: np.ndarray, shapes: np.ndarray, cells: int
) -> tuple[np.ndarray, float]:
    """The 3 x 4 system for a better `pose` (x, y, yaw), and how many points fit. Partners are sought `cells` away."""
    system, fitting = np.zeros((3, 4)), 0.0
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    for point in range(len(now)):
        u, v = cos * now[point, 0] - sin * now[point, 1], sin * now[point, 0] + cos * now[point, 1]
        x, y = u + pose[0], v + pose[1]
        if not x * x + y * y < REACH_M**2:
            continue
        i, j, best, dx, dy = int(x / CELL_M + SIDE / 2), int(y / CELL_M + SIDE / 2), -1, 9.0, 9.0
        for a in range(i - cells, i + cells + 1):
            for b in range(j - cells, j + cells + 1):
                other = grid[a, b]
                if other >= 0 and (before[other, 0] - x) ** 2 + (before[other, 1] - y) ** 2 < dx * dx + dy * dy:
                    best, dx, dy = other, before[other, 0] - x, before[other, 1] - y
        if best < 0:
            continue
        xx, xy, yy = shapes[best, 0], shapes[best, 1], shapes[best, 2]
        misfit = xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy
        fitting += misfit < 3
        weight, columns = 1 / (1 + misfit / cells**2), ((1.0, 0.0), (0.0, 1.0), (-v, u), (dx, dy))
        for row in range(3):
            p, q = columns[row]
            for column in range(4):
                r, s = columns[column]
                system[row, column] += weight * (p * (xx * r + xy * s) + q * (xy * r + yy * s))
    return system, fitting


def motion(now: np.ndarray, before: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
    """The pose (x, y, yaw) of the scan `now` in the frame of `before`, or None if they do not match."""
    grid = np.full((SIDE, SIDE), -1, np.int32)
    grid[tuple((before / CELL_M + SIDE / 2).astype(int).T)] = np.arange(len(before))
    shapes, pose, now = _shapes(before, grid), guess.astype(float), np.ascontiguousarray(now[:: 1 + len(now) // 1200])
    for cells in (6, 6, 4, 4, 3, 2, 2, 2, 1, 1, 1, 1):
        system, fitting = normal_equations(now, pose, before, grid, shapes, cells)
        pose += np.linalg.solve(system[:, :3] + np.eye(3), system[:, 3])
    return pose if fitting >= max(30, 0.4 * len(now)) else None
