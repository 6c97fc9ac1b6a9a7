"""Where the scooter was: GNSS fused with an IMU, and smoothed over the whole ride."""

from __future__ import annotations

from typing import TYPE_CHECKING

from deltarig.offline.trajectory.track import Trajectory

if TYPE_CHECKING:
    from deltarig.offline.ride import Ride

__all__ = ["Trajectory", "load"]


def load(ride: Ride) -> Trajectory:
    """The body's trajectory over the whole ride. Raises `InputError` if the ride has no position at all."""
    from deltarig.offline.trajectory.stored import cached

    return ride.whole.trajectory if ride.hidden_ns else cached(ride.whole)
