"""A ride's sound with speech muted. It is judged half a minute at a time, so memory does not grow with the ride."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from deltarig.core.clock import SECOND_NS
from deltarig.core.records import Record
from deltarig.offline.privacy.speech import FRAME_S, TURN, chances, faded, gains
from deltarig.offline.readers.sound import Clip, read_clip
from deltarig.offline.ride import Ride

FRAME_NS = round(FRAME_S * SECOND_NS)
PIECE_NS, AROUND_NS = 20 * TURN * FRAME_NS, 2 * TURN * FRAME_NS


class Muter:
    """For one microphone. It listens beyond the ends of a part, which is thus muted just as the whole ride is."""

    def __init__(self, ride: Ride, stream: str) -> None:
        self._ride, self._stream = ride.whole, ride.whole.streams[stream]
        self._gains = lru_cache(2)(self._listen)
        self._muted_s = self._all_s = 0.0

    @property
    def note(self) -> str:
        return f"{self._stream.name}: {self._muted_s:.0f} of {self._all_s:.0f} s are muted, as they may hold speech"

    def samples(self, clip: Clip) -> np.ndarray:
        return np.asarray(clip.samples * self._gain(clip.stamp_ns, len(clip.samples), clip.rate_hz), np.float32)

    def records(self, records: Iterable[Record]) -> Iterator[Record]:
        """What is not muted stays the same, bit for bit."""
        from deltarig.drivers.audio.driver import BITS, make_block, read_block

        for record in records:
            if record.channel.kind == "audio":
                samples, rate_hz = read_block(record)
                if (gain := self._gain(record.stamp_ns, len(samples), rate_hz)).min() < 1:
                    block = make_block((samples * gain).astype(np.int32), record.message.first_sample, rate_hz, BITS)
                    record = replace(record, payload=block.SerializeToString() + record.trailer.SerializeToString())
            yield record

    def _gain(self, stamp_ns: int, count: int, rate_hz: int) -> np.ndarray:
        """[count, 1]."""
        since_ns = stamp_ns - self._ride.span_ns[0] + np.arange(count) * SECOND_NS // rate_hz
        (pieces, within_ns), gain = np.divmod(since_ns, PIECE_NS), np.zeros(count)
        for piece in range(pieces[0], pieces[-1] + 1) if count else ():
            own = pieces == piece
            gain[own] = faded(self._gains(piece), (within_ns[own] + AROUND_NS) / SECOND_NS)
        self._muted_s += np.count_nonzero(gain < 1) / rate_hz
        self._all_s += count / rate_hz
        return gain[:, None]

    def _listen(self, piece: int) -> np.ndarray:
        """Each run is heard in its own form, as another may have fewer channels."""
        start_ns = self._ride.span_ns[0] + piece * PIECE_NS - AROUND_NS
        end_ns, runs = start_ns + PIECE_NS + 2 * AROUND_NS, self._stream.runs
        near = {run.info: run for run in runs if runs[run].first_ns < end_ns and start_ns < runs[run].last_ns}
        streams = [replace(self._stream, runs={run: runs[run]}) for run in near.values()] or [self._stream]
        clips = (read_clip(self._ride, stream, start_ns, end_ns) for stream in streams)
        frames = (end_ns - start_ns) // FRAME_NS
        return gains(np.max([chances(clip.samples, clip.rate_hz)[:frames] for clip in clips], axis=0))
