"""Clips of five seconds, each with its class and its place."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import soundfile

from deltarig.core.records import Record
from deltarig.core.streams import stream_name
from deltarig.offline.privacy import fresh_results
from deltarig.offline.ride import Ride


def _classified(ride: Ride, stream: str) -> Iterator[Record]:
    """Yield the ride's own sound results, or else fresh ones, that lie wholly within this part of it."""
    whole, (start_ns, end_ns) = ride.whole, ride.window_ns
    name = stream_name("sound", stream)
    for record in whole.records(name) if name in whole.streams else fresh_results(ride, stream, "sound"):
        if record.channel.kind == "sound" and start_ns <= record.stamp_ns <= end_ns - record.message.duration_s * 1e9:
            yield record


def write_clips(ride: Ride, stream: str, out: Path, folder: Path) -> Iterator[dict[str, Any]]:
    """Write each clip as FLAC, and yield its row of the index."""
    for number, record in enumerate(_classified(ride, stream)):
        sound, name = record.message, str(folder / stream / f"{number:06d}.flac")
        end_ns = record.stamp_ns + round(sound.duration_s * 1e9)
        clip = ride.sound(record.stamp_ns, end_ns, stream)
        (out / folder / stream).mkdir(exist_ok=True)
        soundfile.write(out / name, clip.samples, clip.rate_hz, subtype="PCM_24")
        yield {
            "stamp_ns": record.stamp_ns,
            "duration_s": round(len(clip.samples) / clip.rate_hz, 6),
            "file": name,
            "label": sound.label or None,
            "score": round(sound.scores[sound.label], 4) if sound.label else None,
            "level_dbfs": round(sound.level_dbfs, 1),
            "model": record.trailer.model,
        }
