"""Match moments with the readings nearest to them in time."""

import numpy as np
from numpy.typing import NDArray

from deltarig.kernels.jit import kernel


@kernel()
def nearest(moments_ns: NDArray[np.int64], readings_ns: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each moment, the index of the nearest reading; the earlier of two that are equally near.

    Both arrays rise, and there is at least one reading. One pass over each, where a search would take many.
    """
    indexes = np.empty(len(moments_ns), np.int64)
    after = 0
    for i, moment in enumerate(moments_ns):
        while after < len(readings_ns) - 1 and readings_ns[after] < moment:
            after += 1
        before = max(after - 1, 0)
        indexes[i] = before if moment - readings_ns[before] <= readings_ns[after] - moment else after
    return indexes
