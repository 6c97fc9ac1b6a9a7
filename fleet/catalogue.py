"""A catalogue of a log folder's rides, to search by unit, date and area."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from deltarig.offline.geometry import distance_m
from deltarig.offline.listing import Facts, remembered
from deltarig.offline.progress import Progress, quietly
from deltarig.offline.recording import Recording
from deltarig.offline.wrong_fixes import possible_fixes

STEP_M = 10.0  # between the points that are kept of a route

Point = tuple[float, float]  # latitude and longitude, in degrees


class Entry(BaseModel):
    id: str
    unit: str = ""
    start_utc: datetime | None = None
    duration_s: float = 0.0
    streams: list[str] = []
    packed_route: str = Field("", exclude=True)  # a sixth of the memory that a list of points takes
    error: str = ""

    @property
    def route(self) -> np.ndarray:
        """N x 2: latitude and longitude."""
        return np.frombuffer(b64decode(self.packed_route)).reshape(-1, 2)


@dataclass(frozen=True)
class Area:
    south_deg: float
    west_deg: float
    north_deg: float
    east_deg: float

    def holds_any(self, route: np.ndarray) -> bool:
        """Whether any point of a route is inside. The area may lie across the date line."""
        width_deg = (self.east_deg - self.west_deg) % 360
        if width_deg == 0 and self.east_deg != self.west_deg:
            width_deg = 360
        lat_deg, lon_deg = route.T
        between = (self.south_deg <= lat_deg) & (lat_deg <= self.north_deg)
        return bool((between & ((lon_deg - self.west_deg) % 360 <= width_deg)).any())


@dataclass(frozen=True)
class Search:
    units: Collection[str] = ()
    since: date | None = None  # both days count, in UTC
    until: date | None = None
    area: Area | None = None
    near: tuple[Point, float] | None = None  # and a radius in metres

    def finds(self, entry: Entry) -> bool:
        if self.units and entry.unit.casefold() not in {unit.casefold() for unit in self.units}:
            return False
        if self.since or self.until:
            first, last = self.since or date.min, self.until or date.max
            if entry.start_utc is None or not first <= entry.start_utc.date() <= last:
                return False
        if self.area and not self.area.holds_any(entry.route):
            return False
        if self.near:
            place, radius_m = self.near
            return bool((distance_m(entry.route[:, 0], entry.route[:, 1], *place) <= radius_m + STEP_M / 2).any())
        return True


def catalogue(log_dir: Path, progress: Progress = quietly) -> Iterator[Entry]:
    """Yield each ride's entry, oldest first. Only rides that are new, or have changed, are read."""
    found = remembered("catalogues", log_dir, _facts, progress)
    return (Entry(id=name, **facts) for name, facts in found.items())


def _facts(ride: Recording) -> Facts:
    return {
        "unit": ride.about.get("unit", ""),
        "start_utc": ride.start_utc,
        "duration_s": ride.duration_s,
        "streams": [name for name, stream in ride.streams.items() if stream.is_data],
        "packed_route": b64encode(_route(ride).tobytes()).decode(),
    }


def _route(ride: Recording) -> np.ndarray:
    """Return the first fix in each `STEP_M` of the way."""
    receivers = [name for name, stream in ride.streams.items() if stream.kind == "gnss_fix"]
    route = np.concatenate([np.zeros((0, 2)), *(_possible_places(ride, name) for name in receivers)])
    if len(route) < 2:
        return route
    along_m = np.r_[0, np.cumsum(distance_m(*route[:-1].T, *route[1:].T))]
    return route[np.unique(along_m // STEP_M, return_index=True)[1]]


def _possible_places(ride: Recording, stream: str) -> np.ndarray:
    fixes = ((record.stamp_ns, record.message) for record in ride.records(stream))
    rows = np.array([(stamp_ns, fix.latitude, fix.longitude) for stamp_ns, fix in fixes]).reshape(-1, 3)
    return np.asarray(rows[possible_fixes(*rows.T), 1:])
