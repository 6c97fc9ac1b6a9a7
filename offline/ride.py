"""A stored ride: what it holds, and its records, streamed and sought by time."""

from __future__ import annotations

import heapq
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

from deltarig.core.errors import InputError
from deltarig.core.log import folder
from deltarig.core.log.read import Segment
from deltarig.core.log.segment import FORMAT_VERSION, Tally
from deltarig.core.messages_pb2 import Event, Loss
from deltarig.core.records import Channel, Record
from deltarig.core.streams import CLOCK, EVENTS, KINDS
from deltarig.core.withholding import PARKED, PAUSED
from deltarig.offline.losses import account
from deltarig.offline.refit import Refit
from deltarig.offline.utc import UtcMap

MAX_SEGMENTS = 10**6
KEY_FRAME_REACH_NS = 5_000_000_000


@dataclass(frozen=True)
class Stream:
    name: str
    kind: str
    sensor: str
    runs: dict[Channel, Tally]

    @property
    def is_data(self) -> bool:
        """As against book-keeping."""
        return bool(KINDS[self.kind].sensor)

    @property
    def total(self) -> Tally:
        return reduce(Tally.then, self.runs.values())

    @property
    def interruptions_ns(self) -> list[tuple[int, int]]:
        """The spans between its runs: the device was away, or its driver was."""
        runs = sorted(self.runs.values(), key=attrgetter("first_ns"))
        return [(one.last_ns, after.first_ns) for one, after in pairwise(runs) if after.first_ns > one.last_ns]


class Ride:
    """Nothing here writes to the ride. Damaged chunks are passed over, and listed in `damage` as they are met."""

    def __init__(self, path: Path, files: dict[int, Path]) -> None:
        self.path = path
        self.files = files
        stored = [Segment(file) for file in files.values() if file.suffix != folder.EVICTED]
        self.about: dict[str, Any] = folder.read_json(path / folder.RIDE_FILE)
        ids = Counter([self.about.get("id"), *(segment.header.get("id") for segment in stored)])
        own = next((str(name) for name, _ in ids.most_common() if name), None)
        self.segments = [segment for segment in stored if segment.header.get("id", own) == own]
        self._foreign = [segment.path.name for segment in stored if segment not in self.segments]
        self.about |= next(filter(None, (segment.header for segment in self.segments)), {})  # which has a checksum

    @property
    def id(self) -> str:
        return str(self.about.get("id", self.path.name))

    @property
    def ended(self) -> str:
        """`clean`, `interrupted` (the supervisor died), `cut` (the power went) or `recording`."""
        ride = self.path if self.path.is_dir() else self.path.parent
        how = folder.read_json(ride / folder.END_FILE).get("ended")
        return str(how or ("recording" if folder.is_locked(ride) else "cut"))

    @property
    def kept(self) -> bool:
        return (self.path / folder.KEEP_FILE).exists()

    @property
    def damage(self) -> list[str]:
        found = [f"{name} is missing or unreadable" for name in self.missing]
        found += [f"{name} is of another ride, and is left out" for name in self._foreign]
        for segment in self.segments:
            for offset, text in segment.damage.items():
                span = " to ".join(f"{self.seconds(ns):.1f}" for ns in segment.damage_ns.get(offset, ()))
                found.append(f"{segment.path.name}: {text}{span and f', from {span} s'}")
        return found

    @cached_property
    def missing(self) -> list[str]:
        """Files that the ride had, and that the ring did not take: it was copied in part, or somebody removed them."""
        if not self.path.is_dir():
            return []
        recording, end = folder.is_locked(self.path), folder.read_json(self.path / folder.END_FILE)
        counted = end.get("segments")
        count = max(min(counted, MAX_SEGMENTS) if isinstance(counted, int) else 0, max(self.files, default=0))
        numbers = [number for number in range(count) if number not in self.files]
        # A ride ends either with its end file or, until it is repaired, with an open segment.
        torn = [number for number, file in self.files.items() if file.suffix == folder.OPEN and file.exists()]
        names = [f"{number:06d}{folder.CLOSED}" for number in numbers + torn * bool(end)]
        names += [folder.END_FILE] * (not (end or torn or recording))
        return names + [folder.RIDE_FILE] * (not folder.read_json(self.path / folder.RIDE_FILE))

    @property
    def evicted(self) -> int:
        """How many of its segments the ring took."""
        return sum(file.suffix == folder.EVICTED for file in self.files.values())

    @property
    def settings(self) -> dict[str, Any]:
        """Those that it was recorded with; empty for an import."""
        return dict(self.about.get("settings", {}))

    @property
    def absent(self) -> list[str]:
        """Sensors that were in the settings and of which the ride has nothing."""
        return [name for name in self.settings.get("sensors", {}) if name not in self.streams]

    @cached_property
    def streams(self) -> dict[str, Stream]:
        found: dict[str, Stream] = {}
        for segment in self.segments:
            for channel, tally in segment.tallies.items():
                runs = found.setdefault(channel.stream, Stream(channel.stream, channel.kind, channel.sensor, {})).runs
                runs[channel] = tally.after(runs.get(channel))
        return dict(sorted(found.items()))

    @cached_property
    def span_ns(self) -> tuple[int, int]:
        """From the first reading to the last, on the monotonic clock."""
        data = [stream for stream in self.streams.values() if stream.is_data]
        totals = [stream.total for stream in data or self.streams.values()]
        ends = (max(total.last_ns, total.last_arrival_ns) for total in totals)
        return min((total.first_ns for total in totals), default=0), max(ends, default=0)

    @property
    def duration_s(self) -> float:
        return (self.span_ns[1] - self.span_ns[0]) / 1e9

    def seconds(self, time_ns: int) -> float:
        """How far into the ride a stamp is."""
        return max(0, time_ns - self.span_ns[0]) / 1e9

    @cached_property
    def event_records(self) -> list[Record]:
        return sorted(self._stored(EVENTS, 0, 2**63), key=attrgetter("stamp_ns"))

    @cached_property
    def events(self) -> list[tuple[int, Event]]:
        """Problems, notes and book-keeping, each with its stamp."""
        return [(record.stamp_ns, record.message) for record in self.event_records]

    @property
    def marks(self) -> list[tuple[int, str]]:
        """The moments that the rider marked, each with its note."""
        return [(stamp_ns, event.mark) for stamp_ns, event in self.events if event.HasField("mark")]

    @cached_property
    def _absences(self) -> list[Loss]:
        return account(self)

    @property
    def losses(self) -> list[Loss]:
        """Every reading that was produced and is not here, other than by eviction or on purpose."""
        return [loss for loss in self._absences if loss.stage not in (PAUSED, PARKED)]

    @property
    def withheld(self) -> list[Loss]:
        """The readings that were left out while the ride was paused, or the scooter parked."""
        return [loss for loss in self._absences if loss.stage in (PAUSED, PARKED)]

    def rate_hz(self, stream: str) -> float | None:
        """Readings a second, while the stream ran. Those that were withheld count too."""
        runs = {channel.run: tally for channel, tally in self.streams[stream].runs.items()}
        span_ns = sum(tally.last_ns - tally.first_ns for tally in runs.values())
        steps = sum(tally.readings - 1 for tally in runs.values() if tally.readings)
        between = [
            each
            for each in self.withheld
            if each.run in runs and runs[each.run].first_ns < each.first_ns < runs[each.run].last_ns
        ]
        return round((steps + sum(each.readings for each in between)) / span_ns * 1e9, 2) if span_ns else None

    @cached_property
    def utc(self) -> UtcMap | None:
        """The map from stamps to UTC; None for a ride that never learnt the date."""
        return UtcMap.of(self)

    @cached_property
    def refit(self) -> Refit:
        """Each device's clock, fitted to the whole ride."""
        return Refit(self._stored(CLOCK, 0, 2**63))

    def records(self, *streams: str, start_ns: int = 0, end_ns: int = 2**63) -> Iterator[Record]:
        """The records of these streams, or of all, that arrived in [start, end), in order of arrival.

        Video begins at the key frame before `start_ns`, so that it decodes. Stamps are from the fit of the whole ride.
        """
        if unknown := [name for name in streams if name not in self.streams]:
            raise InputError(f"{self.path}: no stream {unknown[0]!r}; there are {', '.join(self.streams) or 'none'}")
        each = [self._from_key(name, start_ns, end_ns) for name in streams or self.streams]
        merged = heapq.merge(*each, key=attrgetter("arrival_ns"))
        return (self.refit(record) if any(record.trailer.fit) else record for record in merged)

    def _from_key(self, stream: str, start_ns: int, end_ns: int) -> Iterator[Record]:
        first = next(self._stored(stream, start_ns, end_ns), None) if start_ns else None
        if first and not first.key:
            before = self._stored(stream, start_ns - KEY_FRAME_REACH_NS, start_ns)
            start_ns = max((record.arrival_ns for record in before if record.key), default=start_ns)
        return self._stored(stream, start_ns, end_ns)

    def _stored(self, stream: str, start_ns: int, end_ns: int) -> Iterator[Record]:
        for segment in self.segments:
            yield from segment.records([stream], start_ns, end_ns)


def open_ride(path: str | os.PathLike[str]) -> Ride:
    """Open a ride's folder, or one segment of it alone. It may be cut, damaged or still being recorded."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such ride")
    ride = Ride(path, folder.segment_files(path) if path.is_dir() else {0: path})
    if "format_version" not in ride.about and not (path.is_dir() and ride.streams):
        inside = folder.ride_folders(path) if path.is_dir() else []
        hint = f"; it is a log folder, so name a ride in it, such as {inside[-1]}" if inside else ""
        raise InputError(f"{path}: not a ride{hint}")
    if (version := ride.about.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path}: stored in format {version}, which needs a newer deltarig")
    return ride
