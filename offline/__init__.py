"""Tools for stored rides. Start with `open_ride`."""

from deltarig.offline.ride import Ride, open_ride

__all__ = ["Ride", "open_ride"]
