"""What passes between a driver and `deltarig import` or `export`, for the files of its device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from deltarig.core.records import Record
from deltarig.core.settings import Lens, Mount
from deltarig.core.source import Source

EARLIEST_UTC_NS = 946_684_800 * 10**9  # the year 2000
ToUtc = Callable[[int], int]  # for an export, from a stamp to nanoseconds since 1970


@dataclass(frozen=True)
class Timing:
    """What places a video or sound file, whose recorder shares no clock with the other sensors."""

    duration_ns: int
    starts_ns: tuple[int, ...] = ()  # when its date says that it began: as is usual, then if it is of the other end
    is_utc: bool = False  # else the date may be local time
    offset_s: float | None = None  # from the start of the other files, if the user gave one


@dataclass(frozen=True)
class Playback:
    """One sensor of a file that has been opened. Opening or playing it raises `InputError` where the file is bad."""

    utc_ns: int | None  # of its first reading, if the file says
    # Sends the readings, the first at the given monotonic time, and yields the time reached after each message.
    play: Callable[[Source, int], Iterator[int]]
    mount: Mount | None = None  # where the file says so
    lens: Lens | None = None
    # For one of several sensors that share a clock with no date: how long after the first of them it begins.
    after_ns: int | None = None
    duration_ns: int | None = None  # if opening it showed that
    timing: Timing | None = None  # of video and sound, in place of `utc_ns`


def time_columns(record: Record) -> dict[str, Any]:
    """What every table begins with."""
    return {"stamp_ns": record.stamps.stamp_ns, "arrival_ns": record.stamps.arrival_ns}


def part_name(sensor: str, part: int, suffix: str) -> str:
    """Name an exported file. A stream that changes its form goes on in the next part."""
    return f"{sensor}.{suffix}" if part == 1 else f"{sensor}.{part}.{suffix}"


def believable(utc_ns: int | None) -> int | None:
    """Return the date, or None if it is from a clock that was never set."""
    return utc_ns if utc_ns is not None and utc_ns >= EARLIEST_UTC_NS else None
