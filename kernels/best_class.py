"""From a network's coarse scores to a class for every pixel, with no full-size array of scores in between."""

import numpy as np

from deltarig.kernels.jit import kernel


@kernel()
def _between(index: int, size: int, coarse: int) -> tuple[int, int, float]:
    """The two coarse cells around the centre of a pixel, and the weight of the second."""
    place = min(max((index + 0.5) * coarse / size - 0.5, 0.0), coarse - 1.0)
    return int(place), min(int(place) + 1, coarse - 1), place - int(place)


@kernel()
def best_class(scores: np.ndarray, height: int, width: int) -> np.ndarray:
    """`scores` [class, row, column], interpolated bilinearly to height x width: the number of the highest."""
    count, rows, columns = scores.shape
    classes = np.empty((height, width), np.uint8)
    line, winners = np.empty((count, columns), np.float32), np.empty(columns, np.uint8)
    across = [_between(x, width, columns) for x in range(width)]
    for y in range(height):
        above, below, down = _between(y, height, rows)
        for number in range(count):
            for column in range(columns):
                line[number, column] = scores[number, above, column] * (1 - down) + scores[number, below, column] * down
        for column in range(columns):
            winners[column] = line[:, column].argmax()
        for x, (left, right, weight) in enumerate(across):
            best = winners[left]
            if best != winners[right]:  # else it wins all the way between them
                highest = -np.inf
                for number in range(count):
                    score = line[number, left] * (1 - weight) + line[number, right] * weight
                    if score > highest:
                        best, highest = number, score
            classes[y, x] = best
    return classes
