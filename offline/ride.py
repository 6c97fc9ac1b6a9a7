"""The Python API: a ride, or a part of one, and its readers. docs/api.md is the manual."""

from __future__ import annotations

import heapq
import math
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from deltarig.core.errors import InputError
from deltarig.core.log import folder
from deltarig.core.log.segment import Tally
from deltarig.core.messages_pb2 import Loss
from deltarig.core.records import Channel, Record
from deltarig.core.streams import KINDS
from deltarig.core.withholding import ON_PURPOSE
from deltarig.offline.readers.camera import Depths, Pictures
from deltarig.offline.readers.frames import Frame, Frames
from deltarig.offline.readers.lidar import Masks, Scans
from deltarig.offline.readers.objects import Objects
from deltarig.offline.readers.radar import RadarScans
from deltarig.offline.readers.readings import Readings
from deltarig.offline.readers.sound import Clip, read_clip
from deltarig.offline.readers.tables import read_batches, read_table
from deltarig.offline.storage import Storage, Stream, streams_of
from deltarig.offline.utc import UtcMap

if TYPE_CHECKING:
    import numpy as np
    import pyarrow

    from deltarig.offline.align import AlignedVideo
    from deltarig.offline.calibration import Calibration
    from deltarig.offline.trajectory import Trajectory

__all__ = ["Ride", "Stream", "open_ride"]

ALWAYS = -(2**63), 2**63
SLACK_NS = 1_000_000_000  # no stamp is this far after its arrival, or this far out of order

Reader = TypeVar("Reader", bound=Readings[Any])


class Ride(Storage):
    """A whole ride, as `open_ride` gives it, or the part that `between` and `only` leave."""

    hidden_ns: Sequence[tuple[int, int]] = ()  # what `privacy.public` took out: each from, and up to

    def __init__(self, path: Path, files: dict[int, Path]) -> None:
        super().__init__(path, files)
        self.whole = self
        self.window_ns = ALWAYS  # the stamps of this part: from, and up to
        self._chosen: tuple[str, ...] | None = None
        self._readers: dict[tuple[type, str], Any] = {}

    def __repr__(self) -> str:
        start_s, end_s = map(self.seconds, self.span_ns)
        return f"<Ride {self.id}, {start_s:.1f} to {end_s:.1f} s: {', '.join(self.streams)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the files for itself."""
        return _reopen, (self.path.absolute(), self.window_ns, self._chosen)

    def between(self, start_s: float | None = None, end_s: float | None = None) -> Ride:
        """The part with stamps in [start, end), in seconds from the start of the whole ride."""
        if not all(math.isfinite(each) for each in (start_s, end_s) if each is not None):
            raise InputError(f"a time range takes seconds, not {start_s} to {end_s}")
        if start_s is not None and end_s is not None and end_s < start_s:
            raise InputError(f"the time range ends at {end_s:g} s, before it starts at {start_s:g} s")
        ends = zip((start_s, end_s), ALWAYS, strict=True)
        return self.during(
            *(limit if s is None else self._whole_span_ns[0] + round(max(-1e9, min(s, 1e9)) * 1e9) for s, limit in ends)
        )

    def during(self, start_ns: int, end_ns: int) -> Ride:
        """The same, by stamps."""
        start_ns, end_ns = max(int(start_ns), self.window_ns[0]), min(int(end_ns), self.window_ns[1])
        return self._part((start_ns, max(start_ns, end_ns)), self._chosen)

    def only(self, *streams: str) -> Ride:
        """The part that has these streams alone."""
        self._check(*streams)
        return self._part(self.window_ns, streams)

    def at_all_times(self) -> Ride:
        """The same choice of streams, over the whole ride."""
        return self if self.window_ns == ALWAYS else self._part(ALWAYS, self._chosen)

    def _part(self, window_ns: tuple[int, int], chosen: tuple[str, ...] | None) -> Ride:
        part = object.__new__(type(self))
        shared = {name: value for name, value in vars(self.whole).items() if name not in ("streams", "_frames")}
        vars(part).update(shared, window_ns=window_ns, _chosen=chosen, _readers={})
        return part

    @property
    def shown_ns(self) -> list[tuple[int, int]]:
        """The spans of this part's window that are not hidden."""
        return [self.window_ns]

    def shows(self, first_ns: int, last_ns: int | None = None) -> bool:
        """Whether nothing is hidden at this stamp, or from it to another."""
        return not any(start <= (last_ns or first_ns) and first_ns < end for start, end in self.hidden_ns)

    @property
    def _offered(self) -> dict[str, Stream]:
        """The chosen streams, with their tallies of the whole ride."""
        return {name: each for name, each in self._all_streams.items() if self._chosen is None or name in self._chosen}

    def _check(self, *streams: str) -> None:
        if unknown := [name for name in streams if name not in self._offered]:
            raise InputError(f"{self.path}: no stream {unknown[0]!r}; there are {', '.join(self._offered) or 'none'}")

    def stream_of(self, kind: str, stream: str | None = None) -> Stream:
        """The stream of this kind that has this name; without one, the usual or else the first."""
        self._check(*filter(None, [stream]))
        fitting = {name: each for name, each in self._offered.items() if each.kind == kind and stream in (None, name)}
        if not fitting:
            raise InputError(f"{self.path}: {f'{stream!r} is no' if stream else 'it has no'} {kind} stream")
        return fitting.get(kind) or next(iter(fitting.values()))

    @cached_property
    def streams(self) -> dict[str, Stream]:
        """Those with any record in this part, by name."""
        if self.window_ns == ALWAYS:
            return self._offered
        return streams_of(item for name in self._offered for item in self._tallies(name))

    def _tallies(self, stream: str) -> Iterator[tuple[Channel, Tally]]:
        """Only the segments at the window's edges are read."""
        start_ns, end_ns = self.window_ns
        for segment, held in self.holding(stream):
            first_ns = min(tally.first_ns for tally in held.values()) - SLACK_NS
            last_ns = max(tally.last_ns for tally in held.values()) + SLACK_NS
            if start_ns <= first_ns and last_ns < end_ns:
                yield from held.items()
            elif start_ns <= last_ns and first_ns < end_ns:
                records = self._until_the_end(stream, segment.records([stream], start_ns - SLACK_NS))
                yield from ((each.channel, Tally.of(each)) for each in records if start_ns <= each.stamp_ns < end_ns)

    @property
    def span_ns(self) -> tuple[int, int]:
        """From the first reading to the last, on the monotonic clock; no further than this part's window."""
        first_ns, last_ns = (min(max(each, self.window_ns[0]), self.window_ns[1]) for each in self._whole_span_ns)
        return first_ns, last_ns

    @property
    def duration_s(self) -> float:
        return (self.span_ns[1] - self.span_ns[0]) / 1e9

    def records(self, *streams: str, start_ns: int = 0, end_ns: int = 2**63) -> Iterator[Record]:
        """The records of these streams, or of all, that arrived in [start, end), in order of arrival.

        Video begins at the key frame before the start, so that it decodes. Stamps are from the fit of the whole ride.
        """
        self._check(*streams)
        each = [self._records(name, start_ns, end_ns) for name in streams or self._offered]
        return heapq.merge(*each, key=attrgetter("arrival_ns"))

    def _records(self, stream: str, start_ns: int, end_ns: int) -> Iterator[Record]:
        first_ns, last_ns = self.window_ns
        from_ns = max(start_ns, first_ns - SLACK_NS)
        begun = from_ns <= 0
        for record in self._until_the_end(stream, self._stored(stream, from_ns, end_ns)):
            if first_ns <= record.stamp_ns < last_ns:
                if not (begun or record.key):
                    yield from map(self.whole.refit, self._lead_in(record))
                begun = True
                yield record

    def _until_the_end(self, stream: str, stored: Iterator[Record]) -> Iterator[Record]:
        """Refitted, and no further than records may still be in the window. Book-keeping comes in any order."""
        refitted = (self.whole.refit(record) if any(record.trailer.fit) else record for record in stored)
        end_ns = self.window_ns[1] + SLACK_NS if self._all_streams[stream].is_data else ALWAYS[1]
        return takewhile(lambda record: record.stamp_ns < end_ns, refitted)

    def table(self, stream: str) -> pyarrow.Table:
        """A row per reading, with the CSV export's columns."""
        return read_table(self.batches(stream))

    def batches(self, stream: str) -> Iterator[pyarrow.RecordBatch]:
        """The same rows, some thousands at a time."""
        self._check(stream)
        if not KINDS[kind := self._all_streams[stream].kind].table:
            raise InputError(f"{self.path}: {stream!r} has no table; read its records")
        return read_batches(self, stream, KINDS[kind])

    def readings(self, reader: type[Reader], stream: str | None) -> Reader:
        key = reader, self.stream_of(reader.kind, stream).name
        if key not in self._readers:
            self._readers[key] = reader(self, key[1])
        return self._readers[key]

    def scans(self, stream: str | None = None) -> Scans:
        return self.readings(Scans, stream)

    def pictures(self, stream: str | None = None) -> Pictures:
        return self.readings(Pictures, stream)

    def depths(self, stream: str | None = None) -> Depths:
        return self.readings(Depths, stream)

    def masks(self, stream: str | None = None) -> Masks:
        return self.readings(Masks, stream)

    def objects(self, stream: str | None = None) -> Objects:
        return self.readings(Objects, stream)

    def radar(self, stream: str | None = None) -> RadarScans:
        return self.readings(RadarScans, stream)

    def sound(self, start_ns: int, end_ns: int, stream: str | None = None) -> Clip:
        """The sound of [start, end). Holes are silence."""
        return read_clip(self, self.stream_of("audio", stream), int(start_ns), int(end_ns))

    @cached_property
    def _frames(self) -> Frames:
        return Frames(self)

    def frames(self) -> Iterator[Frame]:
        """Each scan, or else each picture, with the nearest reading of every other stream."""
        return iter(self._frames)

    def frame_at(self, stamp_ns: int) -> Frame:
        return self._frames.at(stamp_ns)

    # What follows is of the whole ride, whichever part is asked.

    @cached_property
    def utc(self) -> UtcMap | None:
        """The map from stamps to UTC; None for a ride that never learnt the date."""
        return UtcMap.of(self) if self is self.whole else self.whole.utc

    @cached_property
    def calibration(self) -> Calibration:
        from deltarig.offline.calibration import load

        return load(self) if self is self.whole else self.whole.calibration

    @cached_property
    def trajectory(self) -> Trajectory:
        from deltarig.offline.trajectory import load

        return load(self) if self is self.whole else self.whole.trajectory

    def pose(self, stamp_ns: int | np.ndarray) -> np.ndarray:
        """world_from_body: 4 x 4, or [..., 4, 4] for an array of stamps."""
        return self.trajectory.pose(stamp_ns)

    @cached_property
    def videos(self) -> list[AlignedVideo]:
        """The action camera's files that `deltarig align` has put on the ride's clock."""
        from deltarig.offline.align import load

        return load(self) if self is self.whole else self.whole.videos

    @cached_property
    def _absences(self) -> list[Loss]:
        from deltarig.offline.losses import account

        return account(self) if self is self.whole else self.whole._absences

    @property
    def losses(self) -> list[Loss]:
        """Every reading that was produced and is not here, other than by eviction or on purpose."""
        return [loss for loss in self._absences if loss.stage not in ON_PURPOSE]

    @property
    def withheld(self) -> list[Loss]:
        """The readings that were left out while the ride was paused, or the scooter parked."""
        return [loss for loss in self._absences if loss.stage in ON_PURPOSE]

    def rate_hz(self, stream: str) -> float | None:
        """Readings a second, while the stream ran. Those that were withheld count too."""
        return self._all_streams[stream].rate_hz(self.withheld)


def open_ride(path: str | os.PathLike[str]) -> Ride:
    """Open a ride's folder, or one segment of it alone. It may be cut, damaged or still being recorded."""
    ride = open_index(Path(path))
    _ = ride.refit  # every stamp needs it, so that even the first seek is quick
    return ride


def open_index(path: Path) -> Ride:
    """The same, for those who may read no record: the clocks wait until they are needed."""
    if not path.exists():
        raise InputError(f"{path}: no such ride")
    ride = Ride(path, folder.segment_files(path) if path.is_dir() else {0: path})
    ride.check_format()
    return ride


def _reopen(path: Path, window_ns: tuple[int, int], chosen: tuple[str, ...] | None) -> Ride:
    ride = open_ride(path)
    return ride if (window_ns, chosen) == (ALWAYS, None) else ride._part(window_ns, chosen)
