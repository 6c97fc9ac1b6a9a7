"""Import a u-blox log. The file has no arrival times, so the receiver's own time paces it."""

import mmap
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from deltarig.core.errors import InputError
from deltarig.core.source import Source
from deltarig.drivers.files import Playback, believable
from deltarig.drivers.gnss.epochs import Track, stray_times
from deltarig.drivers.gnss.fixes import SENSOR, FixLog
from deltarig.drivers.serial.files import PIECE_BYTES, mapped, pieces
from deltarig.drivers.serial.port import Chunk
from deltarig.drivers.ublox import ubx
from deltarig.drivers.ublox.log import MS_NS, GnssLog

NMEA_STREAM = "gnss_solutions"
SHORT_GAP_MS = 60_000


class Epoch(NamedTuple):
    end: int  # its place in the file
    time_ms: int
    utc_ns: int | None


def open_ubx(path: Path) -> Playback:
    with mapped(path) as data:
        if not _has_ubx(data):
            raise InputError(f"{path}: holds no whole UBX frame; give the receiver's raw log, or NMEA with --nmea")
        solutions = _from_start(_solutions(data))
        if not solutions and (track := _nmea(path, data)):
            return _with_nmea(path, track)
        epochs = solutions or _from_start(_raw_epochs(data))

    def play(source: Source, start_ns: int) -> Iterator[int]:
        log = GnssLog(source, SENSOR, {"file": path.name})
        if not epochs:
            source.note(f"{path.name} has neither NAV-PVT nor RXM-RAWX: its bytes are kept, with no time")
        for epoch in _play_bytes(path, log, epochs, start_ns):
            if epoch.utc_ns is not None and not solutions:
                log.date(start_ns + epoch.time_ms * MS_NS, epoch.utc_ns)
            yield start_ns + epoch.time_ms * MS_NS

    return Playback(_start_utc_ns(epochs), play)


def _nmea(path: Path, data: mmap.mmap) -> Track | None:
    from deltarig.drivers.gnss.nmea import read_nmea  # its library takes longer to load than most logs do

    return read_nmea(path, data)


def _with_nmea(path: Path, track: Track) -> Playback:
    """Play a log whose only positions are NMEA sentences. Its bytes are kept for their raw measurements."""
    first_ns = track.epochs[0].time_ns
    epochs = [Epoch(end, (time_ns - first_ns) // MS_NS, time_ns) for time_ns, _, end in track.epochs]
    fixes = {time_ns: fix for time_ns, fix, _ in track.epochs}

    def play(source: Source, start_ns: int) -> Iterator[int]:
        log, fix_log = GnssLog(source, SENSOR, {"file": path.name}), FixLog(source, stream=NMEA_STREAM)
        for note in (f"{path.name} has no NAV-PVT: its NMEA fixes are the stream {NMEA_STREAM}", *track.notes):
            source.note(note)
        for epoch in _play_bytes(path, log, epochs, start_ns):
            if epoch.utc_ns is not None:
                fix_log.send(start_ns + epoch.time_ms * MS_NS, fixes[epoch.utc_ns], epoch.utc_ns)
            yield start_ns + epoch.time_ms * MS_NS

    return Playback(believable(first_ns), play)


def _play_bytes(path: Path, log: GnssLog, epochs: list[Epoch], start_ns: int) -> Iterator[Epoch]:
    """Log a file's bytes. Yields each epoch once they have reached its end, and after each piece one with no date."""
    with mapped(path) as data:
        at = 0
        for epoch in [*epochs, Epoch(len(data), epochs[-1].time_ms if epochs else 0, None)]:
            for piece in pieces(data, at, epoch.end):
                log.take([Chunk(start_ns + epoch.time_ms * MS_NS, piece)])
                yield epoch._replace(utc_ns=None)
            yield epoch
            at = max(at, epoch.end)
    log.finish()


def _has_ubx(data: mmap.mmap) -> bool:
    framer = ubx.Framer()
    return any(frame.data.startswith(ubx.SYNC) for piece in pieces(data) for frame in framer.feed(piece))


def _solutions(data: mmap.mmap) -> Iterator[Epoch]:
    finder = ubx.SolutionFinder()
    for index, piece in enumerate(pieces(data)):
        for end, pvt in finder.feed(piece):
            yield Epoch(index * PIECE_BYTES + end, pvt.itow_ms, pvt.utc_ns if pvt.time_is_valid else None)


def _raw_epochs(data: mmap.mmap) -> Iterator[Epoch]:
    framer = ubx.Framer()
    at = 0
    for piece in pieces(data):
        for name, frame in framer.feed(piece):
            epoch = ubx.raw_epoch(frame) if name == ubx.RXM_RAWX else None
            if epoch:
                at = data.find(frame, at) + len(frame)
                yield Epoch(at, *epoch)


def _from_start(epochs: Iterable[Epoch]) -> list[Epoch]:
    """Times of week become times since the first. Where the receiver set its clock, they keep their pace."""
    timed: list[Epoch] = []
    before = None
    time_ms, pace_ms = 0, 1000
    for epoch in _without_stray_dates(list(epochs)):
        if before:
            step_ms = ubx.week_step_ms(before.time_ms, epoch.time_ms)
            if 0 <= step_ms <= SHORT_GAP_MS:
                pace_ms = step_ms
            elif step_ms < 0 or before.utc_ns is None or epoch.utc_ns is None:
                step_ms = pace_ms
            time_ms += step_ms
        timed.append(epoch._replace(time_ms=time_ms))
        before = epoch
    return timed


def _without_stray_dates(epochs: list[Epoch]) -> list[Epoch]:
    dates_ns = [epoch.utc_ns for epoch in epochs if epoch.utc_ns is not None]
    stray_ns = set(compress(dates_ns, stray_times(dates_ns)))
    return [epoch._replace(utc_ns=None) if epoch.utc_ns in stray_ns else epoch for epoch in epochs]


def _start_utc_ns(epochs: list[Epoch]) -> int | None:
    """What most epochs agree on, to the millisecond: a receiver's first dates can be a week out."""
    votes = Counter(round(utc_ns / MS_NS) - time_ms for _, time_ms, utc_ns in epochs if utc_ns is not None)
    return votes.most_common(1)[0][0] * MS_NS if votes else None
