"""Other recorders' files. A file's time is in seconds from its first sample, of sound or picture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deltarig.core.errors import InputError
from deltarig.drivers.audio.wav import unfinished_length_s
from deltarig.drivers.video.files import open_media, video_of
from deltarig.drivers.video.pictures import Turn

# FFmpeg would also take a photo or a text for a video, and follow a playlist onto the network.
CONTAINERS = "mov,matroska,avi,mpegts,wav,w64,aiff,flac,ogg,mp3,aac"
SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".mts", ".wav", ".flac", ".m4a", ".mp3", ".ogg"}  # sought in folders
MAX_HOURS = 12
MAX_FRAME_GAP_S = 0.5
SEEK_BEYOND_S = 5.0  # in a file without an index
LONGEST_GROUP_S = 20.0  # of pictures, from key frame to key frame
OPPOSED_CORRELATION = -0.1


@dataclass(frozen=True)
class MediaFile:
    path: Path
    duration_s: float
    has_sound: bool
    has_video: bool


class Shot(NamedTuple):
    time_s: float
    frame: Any


def recordings_in(folder: Path) -> list[Path]:
    """List a folder's media files by name, which puts a split recording in order. Hidden files are left out."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file())
    return sorted(path for path in found if not any(part[0] == "." for part in path.relative_to(folder).parts))


def opened(path: Path) -> AbstractContextManager[Any]:
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    options = {"ignore_length": "1"} if unfinished_length_s(path) else {}
    return open_media(path, CONTAINERS, "not sound or video, or cut or damaged", **options)


def sound_of(container: Any) -> Any:
    return next((each for each in container.streams.audio if each.codec_context), None)


def probe(path: Path) -> MediaFile:
    with opened(path) as container:
        duration_s = unfinished_length_s(path) or (container.duration or 0) / 1e6
        found = MediaFile(path, duration_s, sound_of(container) is not None, video_of(container) is not None)
    if duration_s <= 0 or not (found.has_sound or found.has_video):
        raise InputError(f"{path}: holds no sound or video, or was never closed")
    if duration_s > MAX_HOURS * 3600:
        raise InputError(f"{path}: lasts over {MAX_HOURS} hours; split it")
    return found


def _start_s(container: Any) -> float:
    return float(container.start_time or 0) / 1e6


def _skip_other_streams(stream: Any) -> None:
    """Have FFmpeg skip the other streams' bytes: the sound is a thousandth of a 4K file."""
    import av

    for other in stream.container.streams:
        if other.index != stream.index:
            other.discard = av.stream.Discard.all


def _decoded(packets: Iterable[Any]) -> Iterator[Any]:
    """Decode packets into frames. A damaged packet, such as the last of a cut file, leaves a hole."""
    import av

    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue


def mono(samples: np.ndarray) -> np.ndarray:
    """Mix [n, channels] down. A channel of opposite polarity is turned over first, or it would cancel the others."""
    samples = np.nan_to_num(samples, posinf=0, neginf=0)
    changes = np.diff(samples, axis=0)  # which leaves little of the wind, that each microphone has for itself
    shared = changes.T @ changes
    sizes = np.sqrt(shared.diagonal())
    loudest = sizes.argmax()
    opposed = shared[loudest] < OPPOSED_CORRELATION * sizes * sizes[loudest]
    signs = np.where(opposed == opposed[0], 1, -1).astype(np.float32)
    return np.asarray(samples @ signs / len(signs))


def read_mono(path: Path, rate_hz: int) -> Iterator[tuple[float, np.ndarray]]:
    """Yield pieces of the sound at this rate, each with its time. Holes in the file's own stamps become silence."""
    import av

    with opened(path) as container:
        stream = sound_of(container)
        _skip_other_streams(stream)
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_abuffer(template=stream),
            graph.add("aresample", f"{rate_hz}:async=1:min_hard_comp=0.01"),
            graph.add("aformat", "sample_fmts=flt"),
            graph.add("asetnsamples", f"n={10 * rate_hz}:p=0"),
            graph.add("abuffersink"),
        ).configure()

        def ready() -> Iterator[tuple[float, np.ndarray]]:
            try:
                while True:
                    piece: Any = graph.pull()
                    yield piece.time - _start_s(container), mono(piece.to_ndarray().reshape(piece.samples, -1))
            except (BlockingIOError, EOFError):
                return

        for count, frame in enumerate(_decoded(container.demux(stream))):
            graph.push(frame)
            if count % 64 == 0:  # asking in vain raises, which costs more than decoding
                yield from ready()
        graph.push(None)
        yield from ready()


def upright(frame: Any, **form: Any) -> np.ndarray:
    """Return the picture as a player shows it."""
    return np.ascontiguousarray(Turn.of(frame)(frame.to_ndarray(**form)))


class Playhead:
    """Finds frames by time. It decodes onwards, and seeks only where that passes a key frame."""

    def __init__(self, stream: Any) -> None:
        _skip_other_streams(stream)
        stream.thread_type = "AUTO"
        self._stream = stream
        self._start_s = _start_s(stream.container)
        self._shots: Iterator[Shot] = iter(())
        self._before: Shot | None = None
        self._after: Shot | None = None

    def nearest(self, time_s: float) -> Shot | None:
        if self._must_seek(time_s):
            self._shots, self._before = self.play_from(time_s), None
            self._after = next(self._shots, None)
        while self._after and self._after.time_s <= time_s:
            self._before, self._after = self._after, next(self._shots, None)
        shot = min(filter(None, (self._before, self._after)), key=lambda each: abs(each.time_s - time_s), default=None)
        return shot if shot and abs(shot.time_s - time_s) <= MAX_FRAME_GAP_S else None

    def play_from(self, time_s: float) -> Iterator[Shot]:
        """Yield every frame from the last key frame before this time."""
        container = self._stream.container
        for back_s in (0.0, LONGEST_GROUP_S):  # a seek without an index lands between key frames
            container.seek(self._ticks(time_s - back_s), stream=self._stream)
            frames = _decoded(container.demux(self._stream))
            shots = (Shot(frame.time - self._start_s, frame) for frame in frames if frame.pts is not None)
            first = next(shots, None)
            if first and first.time_s <= time_s:
                break
        if first:
            yield first
            yield from shots

    def _must_seek(self, time_s: float) -> bool:
        if not self._before or time_s < self._before.time_s:
            return True
        index, reached = self._stream.index_entries, self._after or self._before
        key = index.search_timestamp(self._ticks(time_s))
        return bool(index[key].timestamp > reached.frame.pts) if key >= 0 else time_s > reached.time_s + SEEK_BEYOND_S

    def _ticks(self, time_s: float) -> int:
        return int((time_s + self._start_s) / self._stream.time_base)
