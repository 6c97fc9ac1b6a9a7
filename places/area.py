"""Where a picture is known to have been taken, before any frame is looked at."""

from typing import NamedTuple


class Area(NamedTuple):
    """A position, and the distance from it within which the truth lies 95% of the time."""

    lat_deg: float
    lon_deg: float
    accuracy_m: float
