"""Synced frames: a scan or a picture, with the nearest reading of every other stream."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from deltarig.core.errors import InputError
from deltarig.core.records import Record
from deltarig.core.spans import Span
from deltarig.core.streams import KINDS
from deltarig.offline.readers.camera import Depth, Depths, Picture, Pictures
from deltarig.offline.readers.lidar import Scan, Scans
from deltarig.offline.readers.radar import RadarScan, RadarScans
from deltarig.offline.readers.readings import Reading, Readings, Source
from deltarig.offline.readers.tables import rows_of
from deltarig.offline.storage import Stream

if TYPE_CHECKING:
    import pyarrow

REACH_NS = 2_000_000_000  # as on board: a reading further away than this is no match
READERS: dict[str, type[Readings[Any]]] = {reader.kind: reader for reader in (Scans, Pictures, Depths, RadarScans)}

Item = TypeVar("Item", bound=Reading)


@dataclass(frozen=True)
class Match:
    stamp_ns: int
    error_ns: int  # its stamp minus the frame's
    record: Record = field(repr=False)
    item: Reading | None  # a scan of a lidar or a radar, a picture or a depth image
    _table: Callable[[], pyarrow.Table] = field(repr=False)

    def row(self) -> dict[str, Any]:
        """Its row of the stream's table; empty if it has none."""
        return next(rows_of(self._table()), {})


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

    def __init__(
        self,
        source: Source,
        offered: Mapping[str, Stream],
        window_ns: Span,
        table_at: Callable[[str, int], pyarrow.Table],
    ) -> None:
        self._source, self._table_at = source, table_at
        streams = [stream for stream in offered.values() if KINDS[stream.kind].synced]
        streams.sort(key=lambda stream: stream.name != stream.role)  # as `ride.pictures()` prefers the usual name
        anchors = [stream for kind in (Scans.kind, Pictures.kind) for stream in streams if stream.role == kind]
        if not anchors:
            raise InputError("frames need a lidar or a camera")
        self._anchors = READERS[anchors[0].role](source, anchors[0].name, window_ns)
        others = [stream for stream in streams if stream is not anchors[0]]
        self._readers = {each.name: READERS[each.role](source, each.name) for each in others if each.role in READERS}
        self._tracks = {each.name: source.track(each.name) for each in others if each.role not in READERS}

    def __iter__(self) -> Iterator[Frame]:
        return map(self._around, self._anchors)

    def at(self, stamp_ns: int) -> Frame:
        return self._around(self._anchors.at(stamp_ns))

    def _around(self, anchor: Reading) -> Frame:
        at_ns, matches = anchor.stamp_ns, {}

        def add(name: str, stamp_ns: int, record: Record, item: Reading | None) -> None:
            matches[name] = Match(stamp_ns, stamp_ns - at_ns, record, item, partial(self._table_at, name, stamp_ns))

        add(self._anchors.stream, at_ns, anchor.record, anchor)
        for name, readings in self._readers.items():
            if item := readings.near(at_ns, REACH_NS):
                add(name, item.stamp_ns, item.record, item)
        for name, track in self._tracks.items():
            found = track.nearest(at_ns, range(len(track)), lambda _, record: record.stamps.stamp_ns)
            if found is None or abs(found.stamp_ns - at_ns) > REACH_NS:
                continue
            if record := self._source.shown(found.record):
                add(name, found.stamp_ns, record, None)
        return Frame(at_ns, matches)
