"""A catalogue of a log folder's rides, to search by unit, date and area. It is a cache, and may be deleted."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from deltarig.core.errors import DeltarigError, InputError
from deltarig.core.log import folder
from deltarig.offline.ride import Ride, open_ride

CATALOGUE_FILE = ".catalogue.json"
STEP_M = 10.0  # between the points that are kept of a route
M_PER_DEG = 111_200.0

Point = tuple[float, float]  # latitude and longitude, in degrees


class Entry(BaseModel):
    id: str
    changed_ns: int  # of its folder
    unit: str = ""
    start_utc: datetime | None = None
    duration_s: float = 0.0
    streams: list[str] = []
    route: list[Point] = []
    error: str = ""


@dataclass(frozen=True)
class Area:
    south_deg: float
    west_deg: float
    north_deg: float
    east_deg: float

    def __contains__(self, point: Point) -> bool:
        span_deg = (self.east_deg - self.west_deg) % 360 or 360 * (self.east_deg != self.west_deg)
        return self.south_deg <= point[0] <= self.north_deg and (point[1] - self.west_deg) % 360 <= span_deg


@dataclass(frozen=True)
class Search:
    units: Collection[str] = ()
    since: date | None = None  # both days count, in UTC
    until: date | None = None
    area: Area | None = None
    near: tuple[Point, float] | None = None  # and a radius in metres

    def finds(self, entry: Entry) -> bool:
        day = entry.start_utc and entry.start_utc.date()
        if self.units and entry.unit.casefold() not in {unit.casefold() for unit in self.units}:
            return False
        if (self.since or self.until) and not (day and (self.since or day) <= day <= (self.until or day)):
            return False
        if self.area and not any(point in self.area for point in entry.route):
            return False
        return not self.near or any(apart_m(point, self.near[0]) <= self.near[1] + STEP_M / 2 for point in entry.route)


def apart_m(one: Point, other: Point) -> float:
    east_deg = math.remainder(one[1] - other[1], 360) * math.cos(math.radians(one[0]))
    return M_PER_DEG * math.hypot(one[0] - other[0], east_deg)


def catalogue(log_dir: Path) -> list[Entry]:
    """Oldest first. Only rides that are new, or have changed, are read."""
    if not log_dir.is_dir():
        raise InputError(f"{log_dir}: no such log folder")
    entries, known = TypeAdapter(list[Entry]), []
    with suppress(OSError, ValidationError):
        known = entries.validate_json((log_dir / CATALOGUE_FILE).read_bytes())
    by_state = {(entry.id, entry.changed_ns): entry for entry in known}
    found = [
        by_state.get((path.name, path.stat().st_mtime_ns)) or _entry(path) for path in folder.ride_folders(log_dir)
    ]
    if found != known:
        with suppress(OSError):  # the folder may be read-only
            folder.write_json(log_dir / CATALOGUE_FILE, entries.dump_python(found, mode="json"))
    return found


def _entry(path: Path) -> Entry:
    entry = Entry(id=path.name, changed_ns=path.stat().st_mtime_ns)
    try:
        ride = open_ride(path)
        entry.unit, entry.duration_s, entry.route = ride.about.get("unit", ""), ride.duration_s, list(_route(ride))
        entry.streams = [name for name, stream in ride.streams.items() if stream.is_data]
        if ride.utc:
            entry.start_utc = datetime.strptime(ride.utc.text(ride.span_ns[0]), "%Y-%m-%dT%H:%M:%S%z")
        entry.changed_ns *= ride.ended != "recording"  # so that it is read again
    except (DeltarigError, OSError) as error:
        entry.error, entry.changed_ns = str(error), 0
    return entry


def _route(ride: Ride) -> Iterator[Point]:
    last = None
    for name in (name for name, stream in ride.streams.items() if stream.kind == "gnss_fix"):
        for fix in (record.message for record in ride.records(name)):
            if last is None or apart_m((fix.latitude, fix.longitude), last) >= STEP_M:
                yield (last := (round(fix.latitude, 6), round(fix.longitude, 6)))
