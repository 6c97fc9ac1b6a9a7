"""Synced frames: a scan or a picture, with the nearest reading of every other stream."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from deltarig.core.errors import InputError
from deltarig.core.records import Record
from deltarig.core.streams import KINDS
from deltarig.offline.readers.camera import Depth, Depths, Picture, Pictures
from deltarig.offline.readers.lidar import Scan, Scans
from deltarig.offline.readers.radar import RadarScan, RadarScans
from deltarig.offline.readers.readings import Reading, Readings
from deltarig.offline.readers.tables import rows_of
from deltarig.offline.readers.track import Track

if TYPE_CHECKING:
    from deltarig.offline.ride import Ride

REACH_NS = 2_000_000_000  # as on board: a reading further away than this is no match
READERS: dict[str, type[Readings[Any]]] = {reader.kind: reader for reader in (Scans, Pictures, Depths, RadarScans)}

Item = TypeVar("Item", bound=Reading)


@dataclass(frozen=True)
class Match:
    stamp_ns: int
    error_ns: int  # its stamp minus the frame's
    record: Record = field(repr=False)
    item: Reading | None  # a scan of a lidar or a radar, a picture or a depth image
    ride: Ride = field(repr=False)

    def row(self) -> dict[str, Any]:
        """Its row of the stream's table; empty if it has none."""
        return next(rows_of(self.ride.during(self.stamp_ns, self.stamp_ns + 1).table(self.record.channel.stream)), {})


@dataclass(frozen=True)
class Frame:
    stamp_ns: int
    matches: dict[str, Match]  # by stream; the first is the frame's own scan or picture

    def _first(self, kind: type[Item]) -> Item | None:
        return next((match.item for match in self.matches.values() if isinstance(match.item, kind)), None)

    @property
    def scan(self) -> Scan | None:
        return self._first(Scan)

    @property
    def picture(self) -> Picture | None:
        return self._first(Picture)

    @property
    def depth(self) -> Depth | None:
        return self._first(Depth)

    @property
    def radar(self) -> RadarScan | None:
        return self._first(RadarScan)


class Frames:
    """A match may lie outside the ride's window, so that a frame is the same however the ride is cut."""

    def __init__(self, ride: Ride) -> None:
        self._ride = always = ride.at_all_times()
        streams = [stream for stream in always.streams.values() if KINDS[stream.kind].synced]
        kinds = {stream.kind for stream in streams}
        if not kinds & {Scans.kind, Pictures.kind}:
            raise InputError(f"{ride.path}: frames need a lidar or a camera")
        self._anchors: Readings[Any] = ride.scans() if Scans.kind in kinds else ride.pictures()
        others = [stream for stream in streams if stream.name != self._anchors.stream]
        others.sort(key=lambda stream: stream.name != stream.kind)  # as `ride.pictures()` prefers the usual name
        self._readers = {each.name: READERS[each.kind](always, each.name) for each in others if each.kind in READERS}
        self._tracks = {each.name: Track(always, each.name) for each in others if each.kind not in READERS}

    def __iter__(self) -> Iterator[Frame]:
        return map(self._around, self._anchors)

    def at(self, stamp_ns: int) -> Frame:
        return self._around(self._anchors.at(stamp_ns))

    def _around(self, anchor: Reading) -> Frame:
        at_ns, ride = anchor.stamp_ns, self._ride
        matches = {self._anchors.stream: Match(at_ns, 0, anchor.record, anchor, ride)}
        for name, readings in self._readers.items():
            if item := readings.near(at_ns, REACH_NS):
                matches[name] = Match(item.stamp_ns, item.stamp_ns - at_ns, item.record, item, ride)
        for name, track in self._tracks.items():
            found = track.nearest(at_ns, range(len(track)), lambda _, record: record.stamps.stamp_ns)
            if found and abs(found.stamp_ns - at_ns) <= REACH_NS and ride.shows(found.stamp_ns):
                matches[name] = Match(found.stamp_ns, found.stamp_ns - at_ns, found.record, None, ride)
        return Frame(at_ns, matches)
