"""Move each point of a scan by the rigid motion of its own moment."""

import numpy as np

from deltarig.kernels.jit import kernel


@kernel()
def moved_by_stamp(xyz_m: np.ndarray, own_ns: np.ndarray, stamps_ns: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """`xyz_m` is N x 3, and each of its N `own_ns` is among the rising `stamps_ns`, which have a 4 x 4 move each.

    A point that is all zero stays so.
    """
    moved, at = np.zeros(xyz_m.shape, xyz_m.dtype), 0
    for point in range(len(xyz_m)):
        x, y, z = xyz_m[point, 0], xyz_m[point, 1], xyz_m[point, 2]
        if x or y or z:
            if stamps_ns[at] != own_ns[point]:
                at = min(at + 1, len(stamps_ns) - 1)  # the next point is usually of the same moment or the next
            if stamps_ns[at] != own_ns[point]:
                at = np.searchsorted(stamps_ns, own_ns[point])
            for axis in range(3):
                moved[point, axis] = (
                    moves[at, axis, 0] * x + moves[at, axis, 1] * y + moves[at, axis, 2] * z + moves[at, axis, 3]
                )
    return moved
