"""The loops over points that lay scans into a map of the street."""

import math

import numpy as np

from deltarig.kernels.jit import kernel

AZIMUTHS, ELEVATIONS = 1024, 256  # of an image of ranges; its pixels are square, and it reaches 45 degrees up and down
PIXEL_RAD = 2 * math.pi / AZIMUTHS
NEAR_RAY_M, BEYOND_M = 0.05, 0.2  # a ray tells of a place that it passes so near, and has passed it after so much more
SKY_PIXELS = 3  # no lidar of 32 beams or more has a wider gap on each side of a pixel
VOXEL_COLUMNS = X, Y, Z, POINTS, LOOKS, FIRST_LOOK, LAST_LOOK = 0, 1, 2, 3, 4, 5, 6


@kernel(fastmath=True, inline="always")
def _pixel(x: float, y: float, z: float) -> tuple[int, int]:
    row = math.floor(math.atan2(z, math.sqrt(x * x + y * y)) / PIXEL_RAD) + ELEVATIONS // 2
    return row, math.floor(math.atan2(y, x) / PIXEL_RAD) % AZIMUTHS


@kernel(fastmath=True)
def range_image(offsets_m: np.ndarray) -> np.ndarray:
    """Return the nearest of N x 3 returns in each direction, in centimetres. It is 0 where there is none."""
    image = np.zeros((ELEVATIONS, AZIMUTHS), np.uint16)
    for point in range(len(offsets_m)):
        x, y, z = offsets_m[point, 0], offsets_m[point, 1], offsets_m[point, 2]
        row, column = _pixel(x, y, z)
        range_cm = min(int(100 * math.sqrt(x * x + y * y + z * z)), 60_000)
        if 0 <= row < ELEVATIONS and (image[row, column] == 0 or range_cm < image[row, column]):
            image[row, column] = range_cm
    return image


@kernel(inline="always")
def _nearest_cm(image: np.ndarray, row: int, column: int, reach: int) -> int:
    nearest_cm = 0
    for each_row in range(max(0, row - reach), min(ELEVATIONS, row + reach + 1)):
        for each_column in range(column - reach, column + reach + 1):
            range_cm = int(image[each_row, each_column % AZIMUTHS])
            if range_cm and (nearest_cm == 0 or range_cm < nearest_cm):
                nearest_cm = range_cm
    return nearest_cm


@kernel(fastmath=True)
def add_sightings(
    image: np.ndarray, origin_m: np.ndarray, top_row: int, places_m: np.ndarray, reach_m: float, counts: np.ndarray
) -> None:
    """Add one to `counts` (N x 2) for each place where a scan's rays ended, or else went through.

    Rays that point upwards and gave no return went into the sky, as far up as the lidar's `top_row`.
    """
    for place in range(len(places_m)):
        x, y, z = places_m[place, 0] - origin_m[0], places_m[place, 1] - origin_m[1], places_m[place, 2] - origin_m[2]
        range_m = math.sqrt(x * x + y * y + z * z)
        if range_m > reach_m:
            continue
        row, column = _pixel(x, y, z)
        if not 0 <= row <= top_row:
            continue
        nearest_cm = _nearest_cm(image, row, column, min(max(1, round(NEAR_RAY_M / PIXEL_RAD / range_m)), SKY_PIXELS))
        if nearest_cm == 0:
            if z > 0 and _nearest_cm(image, row, column, SKY_PIXELS) == 0:
                counts[place, 1] += 1
        elif nearest_cm > 100 * (range_m + BEYOND_M):
            counts[place, 1] += 1
        elif nearest_cm > 100 * (range_m - BEYOND_M):
            counts[place, 0] += 1


@kernel()
def lowest_in(cells: np.ndarray, z_m: np.ndarray, count: int) -> np.ndarray:
    """Return the height of each cell's lowest point, or infinity."""
    lowest_m = np.full(count, np.inf, np.float32)
    for point in range(len(cells)):
        lowest_m[cells[point]] = min(lowest_m[cells[point]], z_m[point])
    return lowest_m


@kernel()
def level_in(cells: np.ndarray, z_m: np.ndarray, about_m: np.ndarray, within_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean height of each cell's points that lie near the height given for it, and their number."""
    sums_m, counts = np.zeros(len(about_m), np.float32), np.zeros(len(about_m), np.float32)
    for point in range(len(cells)):
        off_m = z_m[point] - about_m[cells[point]]
        if abs(off_m) < within_m:
            sums_m[cells[point]] += off_m
            counts[cells[point]] += 1
    return about_m + sums_m / np.maximum(counts, np.float32(1)), counts


@kernel()
def under_cones(heights_m: np.ndarray, rise_m: float) -> np.ndarray:
    """Return the highest surface under an image of heights that climbs by at most `rise_m` from cell to cell."""
    surface_m = heights_m.copy()
    for _ in range(2):
        for row in range(1, surface_m.shape[0]):
            for column in range(1, surface_m.shape[1] - 1):
                straight_m = min(surface_m[row - 1, column], surface_m[row, column - 1]) + rise_m
                slanted_m = min(surface_m[row - 1, column - 1], surface_m[row - 1, column + 1]) + 1.41 * rise_m
                surface_m[row, column] = min(surface_m[row, column], straight_m, slanted_m)
        surface_m = surface_m[::-1, ::-1].copy()
    return surface_m


@kernel()
def voxels_of(keys: np.ndarray, count: int, xyz_m: np.ndarray, look: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group points by keys under `count`. Returns each point's voxel, and a row of `VOXEL_COLUMNS` for each voxel.

    `xyz_m` is 3 x N, and the points are in the order of their looks.
    """
    numbers, voxel, made = np.zeros(count, np.int32), np.empty(len(keys), np.int32), 0
    for point in range(len(keys)):
        if numbers[keys[point]] == 0:
            made += 1
            numbers[keys[point]] = made
        voxel[point] = numbers[keys[point]] - 1
    table = np.zeros((made, len(VOXEL_COLUMNS)), np.float32)
    for point in range(len(keys)):
        row = table[voxel[point]]
        if row[POINTS] == 0:
            row[FIRST_LOOK] = look[point]
        if row[POINTS] == 0 or row[LAST_LOOK] != look[point]:
            row[LOOKS] += 1
        row[POINTS] += 1
        row[LAST_LOOK] = look[point]
        for axis in range(3):
            row[axis] += (xyz_m[axis, point] - row[axis]) / row[POINTS]
    return voxel, table


@kernel(fastmath=True)
def along_line(xyz_m: np.ndarray, guesses: np.ndarray, line: np.ndarray, step_m: float) -> np.ndarray:
    """Return 2 x N: how far along a line each of 3 x N points is, and how far to its left.

    The line has a row every `step_m`: x, y, the direction's x and y, and the curvature. `guesses` are rows near
    each point.
    """
    found_m = np.empty((2, len(guesses)), np.float32)
    for point in range(len(guesses)):
        row, along_m, left_m = guesses[point], 0.0, 0.0
        for _ in range(3):
            row = min(max(row + round(along_m / step_m), 0), len(line) - 1)
            x, y = xyz_m[0, point] - line[row, 0], xyz_m[1, point] - line[row, 1]
            left_m = y * line[row, 2] - x * line[row, 3]
            along_m = (x * line[row, 2] + y * line[row, 3]) / max(0.3, 1 - line[row, 4] * left_m)
            if abs(along_m) < step_m:
                break
        found_m[0, point], found_m[1, point] = row * step_m + along_m, left_m
    return found_m
