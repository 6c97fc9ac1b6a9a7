"""The ring: which segments make way for new data, and when recording must stop instead."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from deltarig.core.log import folder
from deltarig.core.log.folder import CLOSED, EVICTED, PULLED
from deltarig.core.settings import LogSettings

EVICTIONS_FILE = "evictions.jsonl"
CLOSING_BYTES = 200_000  # room for a header, a summary and the ride's small files
NOISE_BYTES = 1_000_000  # what a file system's own book-keeping does to its free space


@dataclass(frozen=True)
class Stored:
    path: Path
    size: int
    pulled: bool
    kept: bool


def next_to_go(segments: list[Stored], unpulled_too: bool) -> Stored | None:
    """Of segments in order of age: the oldest that is pulled, else the oldest that nobody wants kept."""
    pulled = [segment for segment in segments if segment.pulled]
    spare = [segment for segment in segments if unpulled_too and not segment.kept]
    return next(iter(pulled + spare), None)


def segment_bytes(settings: LogSettings) -> int:
    """Small beside the ring and the disk, so that one eviction takes little."""
    return min(256 * 10**6, settings.max_size // 10, shutil.disk_usage(settings.dir).total // 20)


class Ring:
    """Keeps this unit's own recorded rides within their size limit, and the disk above its floor of free space."""

    def __init__(self, settings: LogSettings, unit: str, current: Path) -> None:
        self._settings = settings
        self._current = current
        total = shutil.disk_usage(settings.dir).total
        self._floor = min(10**9, total // 20) if settings.min_free is None else settings.min_free
        self._margin = segment_bytes(settings)
        self.rides = [ride for ride in folder.ride_folders(settings.dir) if ride != current and _is_own(ride, unit)]
        self._sizes = {ride: _size(ride) for ride in self.rides}
        self._expected_free = 0
        self._owed = 0  # unpulled bytes given up for free space that our own new data has not filled yet

    def make_room(self, size: int) -> str:
        """Evict until `size` more bytes fit. Returns "", or why they do not."""
        needed = size + CLOSING_BYTES
        overwrite = self._settings.when_full == "overwrite"
        self._sizes[self._current] = _size(self._current)
        if sum(self._sizes.values()) + needed > self._settings.max_size:
            self._sizes = {ride: _size(ride) for ride in self._sizes}  # rides may have been moved away by hand
        while sum(self._sizes.values()) + needed > self._settings.max_size:
            if not self._evict(overwrite, "max_size"):
                return "the log is full of rides that have not been pulled"
        # Unpulled data makes way for ours byte for byte, and not while another program takes the space.
        ours = self._free() >= max(self._floor // 2, self._expected_free - NOISE_BYTES)
        while (free := self._free()) - needed < self._floor + self._margin:
            if not (gone := self._evict(overwrite and ours and self._owed < max(size, 1), "min_free")):
                break
            self._owed += 0 if gone.pulled else gone.size
        # Where others have nibbled at the floor, we may still fill what we ourselves have freed.
        if free - needed < (self._floor // 2 if self._owed >= max(size, 1) else self._floor):
            self._expected_free = free
            return "the disk is full"
        self._expected_free = free - size
        self._owed = max(0, self._owed - size)
        return ""

    def _free(self) -> int:
        return shutil.disk_usage(self._settings.dir).free

    def _evict(self, unpulled_too: bool, reason: str) -> Stored | None:
        """The marks are read now: `keep` and a pull may have set them at any time."""
        stored = [segment for ride in [*self.rides, self._current] for segment in _closed_segments(ride)]
        gone = next_to_go(stored, unpulled_too)
        if gone is None:
            return None
        ride = gone.path.parent
        os.truncate(gone.path.rename(gone.path.with_suffix(EVICTED)), 0)  # an empty marker: not lost, evicted
        self._sizes[ride] = _size(ride)
        if ride != self._current and all(path.suffix == EVICTED for path in folder.segment_files(ride).values()):
            shutil.rmtree(ride)
            self.rides.remove(ride)
            del self._sizes[ride]
        entry = {"ride": ride.name, "segment": gone.path.name, "bytes": gone.size, "pulled": gone.pulled}
        with suppress(OSError), (self._settings.dir / EVICTIONS_FILE).open("a", encoding="utf-8") as log:
            print(json.dumps({**entry, "limit": reason, "during": self._current.name}), file=log)
        return gone


def _is_own(ride: Path, unit: str) -> bool:
    about = folder.read_json(ride / folder.RIDE_FILE)
    return (about.get("unit"), about.get("origin")) == (unit, "record")


def _size(ride: Path) -> int:
    size = 0
    with suppress(FileNotFoundError), os.scandir(ride) as entries:  # somebody may delete a ride by hand
        for entry in entries:
            with suppress(FileNotFoundError):
                size += entry.stat().st_size
    return size


def _closed_segments(ride: Path) -> list[Stored]:
    try:
        kept = (ride / folder.KEEP_FILE).exists()
        closed = [path for path in folder.segment_files(ride).values() if path.suffix == CLOSED]
        return [Stored(path, path.stat().st_size, path.with_suffix(PULLED).exists(), kept) for path in closed]
    except FileNotFoundError:
        return []
