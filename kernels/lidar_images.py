"""Range and reflectivity images straight from the codec's `words`, which `lidar_lines` describes."""

import numpy as np
from numba import uint32, uint64

from deltarig.kernels.jit import kernel
from deltarig.kernels.lidar_layout import Span

_TILE = 32  # columns at a time, so that the lines which they come from stay in the cache


def images(
    words: np.ndarray, shifts: np.ndarray, source: np.ndarray, distance: Span, step_mm: int, reflectivity: Span
) -> tuple[np.ndarray, np.ndarray]:
    """Destaggered uint32 and uint8 images. `source` is each column's place among those stored, or -1 for zeros."""
    _, lines, beams = words.shape
    range_mm, shades = np.zeros((beams, len(source)), np.uint32), np.zeros((beams, len(source)), np.uint8)
    if lines:
        shift = shifts.astype(np.int64)
        ranges, values = words[distance.at // 32], words[reflectivity.at // 32]
        bits = np.array([distance.at % 32, (1 << distance.bits) - 1, step_mm, reflectivity.at % 32], np.uint32)
        lags = (shift + 2 * np.arange(beams)) % lines
        _fill(ranges, values, bits, np.tile(source, 2), -shift % len(source), lags, range_mm, shades)
    return range_mm, shades


@kernel(_nrt=False)
def _fill(
    ranges: np.ndarray,
    values: np.ndarray,
    bits: np.ndarray,
    source_twice: np.ndarray,
    first_columns: np.ndarray,
    lags: np.ndarray,
    range_mm: np.ndarray,
    shades: np.ndarray,
) -> None:
    """A beam's row begins at one of `first_columns`, and its pixel of a stored column lies `lags` lines further."""
    (lines, beams), width = ranges.shape, range_mm.shape[1]
    range_at, range_mask, step_mm, value_at = bits[0] & 31, bits[1], bits[2], bits[3] & 31
    for left in range(0, width, _TILE):
        for beam in range(beams):
            first, lag = first_columns[beam] + left, lags[beam]
            for column in range(min(_TILE, width - left)):
                stored = source_twice[uint64(first + column)]
                if stored >= 0:
                    line = uint64(stored + lag - lines * (stored + lag >= lines))
                    steps = uint32(ranges[line, uint64(beam)] >> range_at & range_mask)
                    shade = (values[line, uint64(beam)] >> value_at) * uint32(steps != 0)
                    range_mm[uint64(beam), uint64(left + column)] = steps * step_mm
                    shades[uint64(beam), uint64(left + column)] = shade
