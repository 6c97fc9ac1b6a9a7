"""What all readers share: a sequence of readings that can also be asked by time."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from deltarig.core.errors import DamageError, InputError
from deltarig.core.records import Record
from deltarig.offline.readers.track import Track

if TYPE_CHECKING:
    from deltarig.offline.ride import Ride


class Reading:
    """One record of a stream. It is decoded when its contents are first asked for."""

    def __init__(self, readings: Readings[Any], number: int, record: Record) -> None:
        self.record = record
        self.stamp_ns = record.stamp_ns
        self._readings, self._number, self._ride = readings, number, readings.ride.whole

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.record.channel.stream} at {self._ride.seconds(self.stamp_ns):.3f} s>"


Item = TypeVar("Item", bound=Reading)


class Readings(Generic[Item]):
    """A stream's readings in order of time. It can be pickled, and shared between threads."""

    kind: ClassVar[str]
    _item: type[Item]

    def __init__(self, ride: Ride, stream: str) -> None:
        self.ride, self.stream = ride, stream
        self._track = track = Track(ride, stream)
        self._ranges = [
            range(track.before(start_ns) if start_ns > 0 else 0, track.before(end_ns) if end_ns < 2**63 else len(track))
            for start_ns, end_ns in ride.shown_ns
        ]
        self._numbers: Sequence[int] = self._ranges[0] if len(self._ranges) == 1 else list(chain(*self._ranges))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ride, self.stream)

    def __repr__(self) -> str:
        return f"<{len(self)} {type(self).__name__} of {self.stream}>"

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> Item:
        """A DamageError for a reading that the ride has lost since it was stored."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{self.stream} has {len(self)} readings, and no number {index}")
        number = self._numbers[index]
        if not ((record := self._track[number]) and self._stamps_of(number, record)):
            raise DamageError(f"{self.ride.path}: reading {index} of {self.stream} is damaged")
        return self._item(self, number, record)

    def __iter__(self) -> Iterator[Item]:
        """Damage is passed over, and listed in `ride.damage`."""
        for number in self._numbers:
            if (record := self._track[number]) and self._stamps_of(number, record):
                yield self._item(self, number, record)

    def at(self, stamp_ns: int) -> Item:
        """The nearest, however far that is. Of two that are equally near, the earlier."""
        if not (found := self.near(stamp_ns)):
            raise InputError(f"{self.ride.path}: {self.stream} has no reading in this part of the ride")
        return found

    def near(self, stamp_ns: int, reach_ns: int = 2**64) -> Item | None:
        """The nearest, if it is within reach."""
        each = (self._track.nearest(int(stamp_ns), numbers, self._stamps_of) for numbers in self._ranges)
        found = min(filter(None, each), key=lambda near: abs(near.stamp_ns - int(stamp_ns)), default=None)
        within = found and abs(found.stamp_ns - int(stamp_ns)) <= reach_ns
        return self._item(self, found.number, found.record) if found and within else None

    def _stamps_of(self, number: int, record: Record) -> Sequence[int]:
        """The record's one stamp, or none if it is of no use."""
        return [record.stamp_ns]
