"""Cut one person's points out of a levelled scan."""

import math

import numpy as np

from deltarig.kernels.jit import kernel

POINTS, MOST = 64, 256
FLOOR_M, CEILING_M = 0.15, 2.2


@kernel()
def cut_out(
    scan_m: np.ndarray, x: float, y: float, ground_m: float, radius_m: float, heading_rad: float, out: np.ndarray
) -> tuple[float, float, int]:
    """Fill `out` [POINTS, 3] with what stands near a place, lowest first, about its own middle and facing along x.

    Gives that middle, and how many points there were. With none, `out` is left as it is.
    """
    near, count = np.empty(len(scan_m), np.int32), 0
    sum_x = sum_y = weights = 0.0
    for point in range(len(scan_m)):
        square = ((scan_m[point, 0] - x) ** 2 + (scan_m[point, 1] - y) ** 2) / radius_m**2
        if square < 1 and FLOOR_M < scan_m[point, 2] - ground_m < CEILING_M:
            near[count], weight = point, (1 - square) ** 2 + 1e-6  # a wall at the rim must not pull the middle away
            count, weights = count + 1, weights + weight
            sum_x, sum_y = sum_x + weight * scan_m[point, 0], sum_y + weight * scan_m[point, 1]
    if not count:
        return x, y, 0
    x, y, kept = sum_x / weights, sum_y / weights, min(count, MOST)
    some = near[np.arange(kept) * count // kept]
    some = some[np.argsort(scan_m[:, 2][some])]
    cos, sin = math.cos(heading_rad), math.sin(heading_rad)
    for row in range(POINTS):
        point = some[(2 * row + 1) * kept // (2 * POINTS)]
        dx, dy = scan_m[point, 0] - x, scan_m[point, 1] - y
        out[row, 0], out[row, 1], out[row, 2] = dx * cos + dy * sin, dy * cos - dx * sin, scan_m[point, 2] - ground_m
    return x, y, count
