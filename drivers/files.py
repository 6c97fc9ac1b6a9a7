"""What a driver hands to `deltarig import` for a file that its device, or its maker's software, wrote."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from deltarig.core.source import Source


@dataclass(frozen=True)
class Playback:
    """A file that has been opened and looks right. Opening or playing it raises `InputError` where it is not."""

    utc_ns: int | None  # of its first reading, if the file says
    # Sends the readings, the first at the given monotonic time, and yields the time reached after each message.
    play: Callable[[Source, int], Iterator[int]]
