"""Audio in clips of five seconds, each with the place where it was heard, for the steps that listen."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import DamageError, InputError
from deltarig.core.messages_pb2 import Input, Sound
from deltarig.core.records import Record, Stamps
from deltarig.core.source import Outlet, Source
from deltarig.drivers.audio.driver import BLOCK_S, FULL_SCALE, read_block
from deltarig.drivers.audio.files import read_sound
from deltarig.perception.columns import fields, optional_fields, times
from deltarig.perception.files import writing

CLIP_S, SHORTEST_S = 5, 1
SILENCE_DBFS = -200.0  # stands for minus infinity, which JSON and most plots cannot hold
FIX_WITHIN_NS = 2_500_000_000  # half a clip: any later fix arrives after the result is sent
FIXES_KEPT = 2000  # audio can lag far behind the fixes when the step is busy

Hear = Callable[[np.ndarray, int], Sound]  # takes samples [n, channels], in which full scale is 1, and their rate


def rms(samples: np.ndarray) -> float:
    """Over all channels, without DC."""
    if not any(np.ptp(channel) for channel in samples.T):
        return 0
    return float(np.sqrt(np.mean([channel.var(dtype=np.float64) for channel in samples.T])))


def as_sound(classes: Sequence[str], scores: np.ndarray, level: float, duration_s: float) -> Sound:
    return Sound(
        label=classes[int(scores.argmax())],
        scores=dict(zip(classes, scores.tolist(), strict=True)),
        level_dbfs=max(20 * np.log10(level), SILENCE_DBFS) if level else SILENCE_DBFS,
        duration_s=duration_s,
    )


@dataclass
class _Clip:
    """What was heard of one five-second span of a run."""

    number: int
    rate_hz: int
    first_ns: int
    device_ns: int
    fit: int
    end_ns: int = 0
    arrival_ns: int = 0
    pieces: list[np.ndarray] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)


class ClipStep:
    """Clips lie on a grid that starts at a run's first block. A missed block shortens its clip and moves no other."""

    def __init__(self, source: Source, outlet: Outlet, hear: Hear, model_sha256: str) -> None:
        self._source, self._outlet, self._hear, self._model_sha256 = source, outlet, hear, model_sha256
        self._fixes: deque[Record] = deque(maxlen=FIXES_KEPT)
        self._run: str | None = None
        self._origin = 0  # the run's sample at which the grid starts
        self._clip: _Clip | None = None

    def feed(self, record: Record) -> None:
        if record.channel.kind == "gnss_fix":
            self._fixes.append(record)
            return
        try:
            samples, rate_hz = read_block(record)
        except DamageError as error:
            self._source.note(f"no sound class from one block: {error}")
            return
        if record.channel.run != self._run:
            self.finish()
            self._run, self._origin = record.channel.run, record.message.first_sample
        start, per_clip, used = record.message.first_sample - self._origin, CLIP_S * rate_hz, 0
        while used < len(samples):
            number, within = divmod(start + used, per_clip)
            if self._clip and self._clip.number != number:
                self.finish()
            into_ns, device_ns, fit = used * SECOND_NS // rate_hz, record.stamps.device_ns[0], record.stamps.fit[0]
            clip = self._clip = self._clip or _Clip(
                number, rate_hz, record.stamp_ns + into_ns, device_ns + into_ns, fit
            )
            piece = samples[used : used + per_clip - within]
            used += len(piece)
            clip.pieces.append(piece)
            clip.inputs.append(record.identity)
            clip.end_ns = record.stamp_ns + used * SECOND_NS // rate_hz
            clip.arrival_ns = max(clip.arrival_ns, record.arrival_ns)
            if within + len(piece) == per_clip:
                self.finish()

    def finish(self) -> None:
        """Send the clip in hand, unless it is too short to tell."""
        clip, self._clip = self._clip, None
        if clip is None or sum(map(len, clip.pieces)) < SHORTEST_S * clip.rate_hz:
            return
        samples = np.concatenate(clip.pieces, dtype=np.float32)
        samples /= FULL_SCALE
        clip.pieces.clear()
        sound = self._hear(samples, clip.rate_hz)
        if fix := self._fix_near((clip.first_ns + clip.end_ns) // 2):
            sound.lat_deg, sound.lon_deg = fix.message.latitude, fix.message.longitude
            clip.inputs.append(fix.identity)
            clip.arrival_ns = max(clip.arrival_ns, fix.arrival_ns)
        stamps = Stamps([clip.arrival_ns], [clip.device_ns], [clip.first_ns], [clip.fit])
        self._outlet.send(sound, stamps, inputs=clip.inputs, model=self._model_sha256)

    def _fix_near(self, stamp_ns: int) -> Record | None:
        fix = min(self._fixes, key=lambda fix: abs(fix.stamp_ns - stamp_ns), default=None)
        return fix if fix and abs(fix.stamp_ns - stamp_ns) <= FIX_WITHIN_NS else None


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row per clip. A clip with no fix near it has no position, and one that cannot be told has no score."""
    for record in records:
        sound = record.message
        yield {
            **times(record),
            **fields([sound], "duration_s", "label"),
            "score": [sound.scores.get(sound.label)],
            "level_dbfs": [sound.level_dbfs],
            **optional_fields([sound], "lat_deg", "lon_deg"),
        }


def hear_file(hear: Hear, classes: Sequence[str], path: Path, out_dir: Path | None) -> dict[str, Any]:
    """The `label` and `scores` of a whole sound file. With `out_dir`, write STEM.csv there: a row per clip.

    The scores are the mean of the clips', by duration. Digital silence has no vote, and neither has a last piece
    under a second, unless there is nothing else. The label is empty if no clip was given the likeliest class, and
    one was given none.
    """
    votes: dict[tuple[bool, bool], np.ndarray] = {}
    lengths_s: dict[tuple[bool, bool], float] = {}
    rows, start_s = [["start_s", "duration_s", "label", "score", "level_dbfs"]], 0.0
    blocks = read_sound(path)
    while clip := list(islice(blocks, round(CLIP_S / BLOCK_S))):
        samples = np.concatenate([block for block, _ in clip])
        if not np.isfinite(samples).all():
            raise InputError(f"{path}: holds samples that are not numbers")
        sound = hear(samples, clip[0][1].samplerate)
        rank = (sound.level_dbfs > SILENCE_DBFS, sound.duration_s >= SHORTEST_S)
        votes[rank] = votes.get(rank, 0) + sound.duration_s * np.array([sound.scores[name] for name in classes])
        lengths_s[rank] = lengths_s.get(rank, 0) + sound.duration_s
        score, level = f"{sound.scores[sound.label]:.4f}" if sound.label else "", f"{sound.level_dbfs:.1f}"
        rows.append([f"{start_s:.3f}", f"{sound.duration_s:.3f}", sound.label, score, level])
        start_s += sound.duration_s
    if out_dir:
        target = out_dir / f"{path.stem}.csv"
        with writing(target, "table") as draft:
            if target.exists() and not target.read_bytes().startswith(b"start_s,duration_s"):
                raise InputError(f"{target}: already there, and not one of our tables; choose another --out")
            with draft.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(rows)
    scores = votes[max(votes)] / lengths_s[max(votes)]
    by_class = dict(zip(classes, scores.tolist(), strict=True))
    label, given = classes[scores.argmax()], {row[2] for row in rows[1:]}
    if "" in given and label not in given:
        label = ""
    return {"file": str(path), "label": label, "scores": by_class}
