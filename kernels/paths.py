"""The best ways down the rows of an image."""

import numpy as np

from deltarig.kernels.jit import kernel


@kernel()
def best_path(gains: np.ndarray, sidestep: float, leaving: float) -> np.ndarray:
    """Return the column for each row that gains most, less `sidestep` for each column that the path moves by.

    For the cost of `leaving`, it may leave the image or come back. Rows that it skips gain nothing, and get -1.
    """
    rows, columns = gains.shape
    came_from = np.empty((rows, columns + 1), np.int32)
    best = np.zeros(columns + 1)  # the last stands for outside
    if leaving == np.inf:
        best[columns] = -np.inf
    for row in range(rows):
        source = came_from[row]
        source[:] = np.arange(columns + 1)
        for column in range(1, columns):
            if best[column - 1] - sidestep > best[column]:
                best[column], source[column] = best[column - 1] - sidestep, source[column - 1]
        for column in range(columns - 2, -1, -1):
            if best[column + 1] - sidestep > best[column]:
                best[column], source[column] = best[column + 1] - sidestep, source[column + 1]
        outside, leader = best[columns], np.argmax(best[:columns])
        if best[leader] - leaving > outside:
            best[columns], source[columns] = best[leader] - leaving, source[leader]
        for column in range(columns):
            if outside - leaving > best[column]:
                best[column], source[column] = outside - leaving, columns
            best[column] += gains[row, column]
    path, column = np.empty(rows, np.int64), int(np.argmax(best))
    for row in range(rows - 1, -1, -1):
        path[row] = column if column < columns else -1
        column = came_from[row, column]
    return path


@kernel()
def bottlenecks(room: np.ndarray, middles: np.ndarray, reach: int) -> np.ndarray:
    """For each of some rows, return the least room on the roomiest way from `reach` rows before it to as many after."""
    found = np.empty(len(middles), room.dtype)
    for number, middle in enumerate(middles):
        first = max(0, middle - reach)
        best = room[first].copy()
        for row in range(first + 1, min(len(room), middle + reach + 1)):
            best[0] = min(best[0], room[row, 0])
            for column in range(1, len(best)):
                best[column] = min(max(best[column], best[column - 1]), room[row, column])
            for column in range(len(best) - 2, -1, -1):
                best[column] = max(best[column], min(best[column + 1], room[row, column]))
        found[number] = best.max()
    return found
