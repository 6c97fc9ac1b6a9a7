"""A file's fixes in order of time, and their import."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.core.clock import DAY_NS, SECOND_NS
from deltarig.core.errors import InputError
from deltarig.core.messages_pb2 import Fix
from deltarig.core.source import Source
from deltarig.drivers.files import Playback, believable
from deltarig.drivers.gnss.fixes import FixLog

STRAY_APART_NS, STRAY_NS = 3600 * SECOND_NS, 30 * SECOND_NS
LONGEST_DAYS = 7


class Epoch(NamedTuple):
    time_ns: int  # UTC; before the year 2000 it only paces the file
    fix: Fix
    end: int = 0  # its place in the file, where that matters


class Track(NamedTuple):
    epochs: list[Epoch]  # their times rise
    notes: list[str]


def stray_times(times_ns: Sequence[int]) -> np.ndarray:
    """Tell which times are a few seconds far from all the rest, as a receiver that recalls its last ride gives."""
    if not times_ns:
        return np.zeros(0, bool)
    rising_ns = np.sort(times_ns)
    groups = np.split(rising_ns, np.flatnonzero(np.diff(rising_ns) > STRAY_APART_NS) + 1)
    most = max(map(len, groups))
    is_stray = np.array([np.ptp(group) <= STRAY_NS and len(group) < most for group in groups])
    return np.asarray(is_stray[np.searchsorted([group[-1] for group in groups], times_ns)])


def in_order(path: Path, epochs: Sequence[Epoch], notes: list[str]) -> Track:
    """Sort a file's epochs, of which there must be one, and leave out those whose time is stray or taken."""
    times_ns, firsts = np.unique([epoch.time_ns for epoch in epochs], return_index=True)
    kept = [epochs[index] for index in firsts[~stray_times(times_ns.tolist())]]
    left_out = {
        "repeat the time of another": len(epochs) - len(firsts),
        "are dated far from the rest": len(firsts) - len(kept),
    }
    notes = notes + [
        f"{path.name}: {count:,} fixes {why}, and are left out" for why, count in left_out.items() if count
    ]
    if (days := (kept[-1].time_ns - kept[0].time_ns) / DAY_NS) > LONGEST_DAYS:
        raise InputError(f"{path}: spans {days:,.0f} days, and a ride {LONGEST_DAYS} at most; give one ride's fixes")
    return Track(kept, notes)


def playback(path: Path, track: Track) -> Playback:
    first_ns = track.epochs[0].time_ns

    def play(source: Source, start_ns: int) -> Iterator[int]:
        log = FixLog(source, info={"file": path.name})
        for note in track.notes:
            source.note(note)
        for time_ns, fix, _ in track.epochs:
            log.send(start_ns + time_ns - first_ns, fix, time_ns)
            yield start_ns + time_ns - first_ns

    return Playback(believable(first_ns), play)
