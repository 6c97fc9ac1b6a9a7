"""Compare each ground point with its neighbours along its own beam.

A lidar's beams disagree by centimetres in height and by a third in reflectivity, which hides a surface's texture in any
cell that several of them cross. One beam agrees with itself. Beams are found from the points' directions alone.
"""

import math

import numpy as np

from deltarig.kernels.jit import kernel

COLUMNS = 1024
ROW_SINE = 0.003  # a row's height, as a sine of the elevation: 0.17 degrees, which parts the beams of any lidar
ROWS = int(2 / ROW_SINE) + 3  # with a spare row above and below
FARTHEST_COLUMNS = 3  # to a neighbour
USUAL_SCATTER_M = 0.02  # between that of paving and that of grass


@kernel(fastmath=True)
def _project(xyz: np.ndarray, shine: np.ndarray, places: np.ndarray, image: np.ndarray, kept: np.ndarray) -> int:
    """Keep the nearest floor point of each pixel, and return how many there are.

    A row of `kept` is range, sine of the elevation, reflectivity, the pixel's row and column, and the cell's.
    `image` (ROWS x COLUMNS, zero at first) gets each pixel's row of `kept`. Row 0 stands for no point.
    """
    count = 0
    for point in range(len(xyz)):
        if places[point, 0] < 0 or places[point, 2] >= 1:
            continue
        x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        range_m = math.sqrt(x * x + y * y + z * z)
        across = y / (abs(x) + abs(y) + 1e-9)
        quarters = 1 + across if x > 0 else 3 - across  # grows with the azimuth, and is cheaper
        row, column = int((z / range_m + 1) / ROW_SINE) + 1, int(quarters * (COLUMNS / 4)) % COLUMNS
        own = image[row, column]
        if not own:
            count += 1
            image[row, column] = own = count
        elif kept[own, 0] <= range_m:
            continue
        kept[own, 0], kept[own, 1], kept[own, 2] = range_m, z / range_m, shine[point]
        kept[own, 3], kept[own, 4], kept[own, 5], kept[own, 6] = row, column, places[point, 0], places[point, 1]
    return count


@kernel(fastmath=True, inline="always")
def _neighbour(image: np.ndarray, kept: np.ndarray, own: int, side: int) -> int:
    """The next point at the same elevation, to the left (1) or right (-1); 0 if there is none."""
    row, column = int(kept[own, 3]), int(kept[own, 4])
    for step in range(1, FARTHEST_COLUMNS + 1):
        for rise in (0, -1, 1):
            other = image[row + rise, (column + side * step) % COLUMNS]
            if other and abs(kept[other, 1] - kept[own, 1]) < ROW_SINE:
                return int(other)
    return 0


@kernel(fastmath=True)
def _compare(image: np.ndarray, kept: np.ndarray, sums: np.ndarray) -> None:
    """Add each point that has both neighbours to its cell's `sums`: the count, and the values of `along_beams`."""
    counts, totals = np.zeros(ROWS), np.zeros(ROWS)
    for own in range(1, len(kept)):
        counts[int(kept[own, 3])] += 1
        totals[int(kept[own, 3])] += kept[own, 2]
    for own in range(1, len(kept)):
        left, right = _neighbour(image, kept, own, 1), _neighbour(image, kept, own, -1)
        if not left or not right:
            continue
        scatter_m = abs(kept[own, 0] - (kept[left, 0] + kept[right, 0]) / 2)
        beam, row, column = int(kept[own, 3]), int(kept[own, 5]), int(kept[own, 6])
        sums[0, row, column] += 1
        sums[1, row, column] += scatter_m / (scatter_m + USUAL_SCATTER_M)
        sums[2, row, column] += kept[own, 2] - totals[beam] / counts[beam]
        sums[3, row, column] += abs(kept[own, 2] - kept[left, 2]) + abs(kept[own, 2] - kept[right, 2])


def along_beams(xyz_m: np.ndarray, shine: np.ndarray, places: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Tell which cells of a grid a beam runs through, and give three means for each of them, as 3 x size x size.

    They are the scatter of ranges (0 to 1), reflectivity over the beam's mean, and its change between points.
    `places` has each point's row, column and layer. The floor is the layers under 1.
    """
    image, kept = np.zeros((ROWS, COLUMNS), np.int32), np.empty((len(xyz_m) + 1, 7), np.float32)
    count = _project(xyz_m, shine, places, image, kept)
    sums = np.zeros((4, size, size), np.float32)
    _compare(image, kept[: count + 1], sums)
    return sums[0] > 0, sums[1:] / np.maximum(sums[0], 1)
