"""What a WAV file's chunks say beyond its samples: when it began, and whether its header is up to date."""

import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

from deltarig.core.clock import DAY_NS, SECOND_NS

UNKNOWN_SIZE = 0xFFFFFFFF  # in a header: see the ds64 chunk, or read to the end
FIRST_CHUNK_AT, CHUNK_HEADER = 12, struct.Struct("<4sI")
MOST_CHUNKS = 1000
CHUNK_NAME = re.compile(rb"[\w ]{4}")
APPENDED_TAG = re.compile(rb"ID3[\x02-\x04]\0|APETAGEX|TAG.{125}\Z", re.DOTALL)
NOT_PADDING = re.compile(rb"[^\0]")
BROADCAST = struct.Struct("<320x10s8sQ")  # of the bext chunk: date, time of day, and samples since midnight
CLOCKS_AGREE_NS = 60 * SECOND_NS


class Chunk(NamedTuple):
    name: bytes
    start: int  # of its body
    end: int


def _chunks(data: mmap.mmap, at: int) -> Iterator[Chunk]:
    """Yield the chunks from this byte on, as long as they look like chunks."""
    for _ in range(MOST_CHUNKS):
        if at + CHUNK_HEADER.size > len(data) or not CHUNK_NAME.match(data, at):
            return
        name, size = CHUNK_HEADER.unpack_from(data, at)
        start = at + CHUNK_HEADER.size
        yield Chunk(name, start, start + size)
        at = start + size + size % 2


def _by_name(data: mmap.mmap) -> dict[bytes, Chunk]:
    """Find the first chunk of each name."""
    return {chunk.name: chunk for chunk in reversed([*_chunks(data, FIRST_CHUNK_AT)])}


def _mapped(path: Path) -> mmap.mmap:
    """Map a WAV file into memory. Any other raises ValueError."""
    with path.open("rb") as file:
        if not re.fullmatch(rb"(RIFF|RF64)....WAVE", file.read(FIRST_CHUNK_AT), re.DOTALL):
            raise ValueError("not a WAV file")
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _is_metadata(data: mmap.mmap, at: int, riff_end: int) -> bool:
    """Whether chunks or a tag begin here. Sound may look like a chunk's name, but then its size fits nothing."""
    ends = [chunk.end for chunk in _chunks(data, at)]
    fits = bool(ends) and (ends[0] <= riff_end or len(data) in ends or len(data) - 1 in ends)
    return fits or bool(APPENDED_TAG.match(data, at))


def unfinished_length_s(path: Path) -> float | None:
    """Return the true length of a WAV whose sound goes on past the size in its header; None for any other file.

    A recorder that loses power leaves the size that it wrote last, or none, and past 4 GB the size may have wrapped.
    """
    with suppress(OSError, ValueError, KeyError, ZeroDivisionError, struct.error), _mapped(path) as data:
        chunks = _by_name(data)
        start = chunks[b"data"].start
        (_, riff_size), size = CHUNK_HEADER.unpack_from(data), chunks[b"data"].end - start
        if b"ds64" in chunks:
            riff_size, size = struct.unpack_from("<QQ", data, chunks[b"ds64"].start)
        riff_end = 0 if riff_size == UNKNOWN_SIZE else CHUNK_HEADER.size + riff_size
        ends = start + size, start + size + size % 2  # some writers forget to pad an odd size
        if NOT_PADDING.search(data, ends[1]) and not any(_is_metadata(data, end, riff_end) for end in ends):
            (bytes_per_s,) = struct.unpack_from("<8xI", data, chunks[b"fmt "].start)
            return float((len(data) - start) / bytes_per_s)
    return None


def broadcast_start_ns(path: Path, rate_hz: int, duration_ns: int) -> int | None:
    """Return when a Broadcast WAV began by its recorder's clock, which keeps local time; None if the file does not say.

    The time reference is exact to a sample. It may be unset or a timecode, so the time of day has to bear it out.
    """
    try:
        with _mapped(path) as data:
            date, time, samples = BROADCAST.unpack_from(data, _by_name(data)[b"bext"].start)
        year, month, day = (int(part) for part in re.findall(rb"\d+", date))  # any separator is allowed
        midnight_ns = round(datetime(year, month, day, tzinfo=timezone.utc).timestamp()) * SECOND_NS
    except (OSError, ValueError, KeyError, OverflowError, struct.error):
        return None
    parts = zip(re.findall(rb"\d\d?", time), (3600, 60, 1), strict=False)
    time_ns, reference_ns = (
        sum(int(part) * unit_s for part, unit_s in parts) * SECOND_NS,
        samples * SECOND_NS // rate_hz,
    )
    if not time_ns:
        return midnight_ns + reference_ns if reference_ns else None
    ahead_ns = (reference_ns - time_ns + DAY_NS // 2) % DAY_NS - DAY_NS // 2  # the two may lie either side of midnight
    agrees = reference_ns and -duration_ns - CLOCKS_AGREE_NS < ahead_ns < CLOCKS_AGREE_NS  # the time may be the end's
    return midnight_ns + time_ns + (ahead_ns if agrees else 0)
