"""Measures of the ride itself. Each gives a value, or NaN, for every stamp."""

import numpy as np

from deltarig.offline.exports.route import roughness_at, sound_at
from deltarig.offline.ride import Ride


def roughness(ride: Ride, stamps_ns: np.ndarray) -> np.ndarray:
    return np.asarray(roughness_at(ride, stamps_ns).to_numpy(zero_copy_only=False))


def sound(ride: Ride, stamps_ns: np.ndarray) -> np.ndarray:
    return np.asarray(sound_at(ride, stamps_ns)["level_dbfs"].to_numpy(zero_copy_only=False))
