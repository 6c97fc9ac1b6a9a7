"""How hard the ground shakes the scooter."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from deltarig.offline.trajectory.inputs import imus, read_motion

if TYPE_CHECKING:
    from deltarig.offline.ride import Ride

SECOND_NS = 10**9
LEAST_SAMPLES = 10


def roughness(ride: Ride) -> tuple[np.ndarray, np.ndarray]:
    """A stamp in each second, and the rms of vertical acceleration over it in m/s2. Empty for a ride with no IMU."""
    for stream in imus(ride):
        stamps_ns, values = read_motion(ride, stream)
        if len((found := shaking(stamps_ns, values[:, :3]))[0]):
            return found
    return np.empty(0, np.int64), np.empty(0)


def shaking(stamps_ns: np.ndarray, force_m_s2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertical is the direction of each second's mean force, so neither the IMU's mount nor its bias matters."""
    sound = np.isfinite(force_m_s2).all(axis=1) & force_m_s2.any(axis=1)
    stamps_ns, force_m_s2 = stamps_ns[sound], force_m_s2[sound]
    _, firsts, second, counts = np.unique(stamps_ns // SECOND_NS, True, True, True)
    mean = np.add.reduceat(force_m_s2, firsts) / counts[:, None]
    up = mean / np.linalg.norm(mean, axis=1, keepdims=True)
    vertical = ((force_m_s2 - mean[second]) * up[second]).sum(axis=1)
    rms = np.sqrt(np.add.reduceat(vertical**2, firsts) / counts)
    return stamps_ns[firsts + counts // 2][counts >= LEAST_SAMPLES], rms[counts >= LEAST_SAMPLES]
