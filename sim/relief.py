"""Cast a lidar's rays at ground that is given as a map of heights."""

import math

import numpy as np

from deltarig.kernels.jit import kernel

CELL_M = 0.1
REACH_M = 40.0  # of the map, from its middle
SIDE = round(2 * REACH_M / CELL_M)
EDGE_M = 0.03  # a ray that meets a higher step than this meets the upper cell's face


@kernel(fastmath=True)
def _march(heights: np.ndarray, origin: np.ndarray, rays: np.ndarray, ranges: np.ndarray, cells: np.ndarray) -> None:
    """Walk outwards under each column of `rays`, and end its beams, lowest first, where the ground rises over them."""
    for column in range(len(rays)):
        level = np.sqrt(1 - rays[column, :, 2] ** 2)
        slopes, east, north = rays[column, :, 2] / level, rays[column, 0, 0] / level[0], rays[column, 0, 1] / level[0]
        beam, out_m, ground_m = 0, 0.0, -1.0
        while beam < len(slopes):
            last_out_m, last_ground_m = out_m, ground_m
            out_m += 0.06 + 0.004 * out_m
            x, y = (origin[0] + east * out_m + REACH_M) / CELL_M, (origin[1] + north * out_m + REACH_M) / CELL_M
            if min(x, y) < 0 or max(x, y) >= SIDE - 1:
                break
            i, j = math.floor(x), math.floor(y)
            near = heights[i, j] + (y - j) * (heights[i, j + 1] - heights[i, j])
            far = heights[i + 1, j] + (y - j) * (heights[i + 1, j + 1] - heights[i + 1, j])
            ground_m = near + (x - i) * (far - near) - origin[2]
            while beam < len(slopes) and slopes[beam] * out_m <= ground_m:
                over_m, under_m = slopes[beam] * last_out_m - last_ground_m, ground_m - slopes[beam] * out_m
                met_m = last_out_m + (out_m - last_out_m) * over_m / (over_m + under_m + 1e-9)
                ranges[column, beam] = met_m / level[beam]
                row, place = round(x), round(y)
                for corner in range(4):
                    if heights[i + corner // 2, j + corner % 2] > heights[row, place] + EDGE_M:
                        row, place = i + corner // 2, j + corner % 2
                cells[column, beam] = row * SIDE + place
                beam += 1


def cast(heights_m: np.ndarray, origin_m: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each ray's range, infinite if it leaves the map, and the flat index of the cell that it meets.

    `heights_m` is SIDE x SIDE, by x and then y. The unit `rays` are columns x beams x 3: a column has one azimuth, and
    its beams go upwards.
    """
    ranges_m, cells = np.full(rays.shape[:2], np.inf, np.float32), np.zeros(rays.shape[:2], np.int32)
    _march(heights_m, origin_m, rays, ranges_m, cells)
    return ranges_m, cells
