"""What two microphones share of one sound, whatever their gain, filter and noise."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import DamageError
from deltarig.core.records import Record
from deltarig.drivers.audio.driver import FULL_SCALE, read_block
from deltarig.offline.align.media import MediaFile, mono, read_mono
from deltarig.offline.align_search.matching import Rules, Signature, Trace

KIND = "audio"
RULES = Rules(
    window_s=1.0,
    reach_s=0.1,
    tolerance_s=0.001,
    least_correlation=0.06,
    any_phase=True,
    share=0.2,
    usual_votes=8,
    fewest_votes=2,
    ample_votes=40,
    rival_strength=0.6,
)
RATE_HZ = 8000
FRAME, HOP = 256, 128
BANDS = 32
STEADY_FRAMES = 31  # half a second: what changes more slowly says little about time
CHUNK_FRAMES = 4096
SILENCE = 1e-6  # in a bin; under the hiss of any converter
PIECE_S = 2.0  # the ride's sound is laid out by its stamps this often, which takes out its own clock's drift
JOIN_S = 0.0005

Piece = tuple[float, np.ndarray]  # a time, and mono sound from then on


def can_use(file: MediaFile) -> bool:
    return file.has_sound


def of_file(file: MediaFile) -> Signature:
    return signature(_lay_out(read_mono(file.path, RATE_HZ), file.duration_s))


def of_ride(records: Iterable[Record], origin_ns: int, duration_s: float) -> Signature:
    return signature(_lay_out(_ride_pieces(records, origin_ns), duration_s))


def _ride_pieces(records: Iterable[Record], origin_ns: int) -> Iterator[Piece]:
    """Join the ride's blocks into pieces at `RATE_HZ`. A gap or a change of form begins a new one."""
    held: list[np.ndarray] = []
    start_s = end_s = 0.0
    held_hz = 0
    for record in records:
        try:
            samples, rate_hz = read_block(record)
        except DamageError:
            continue
        time_s = (record.stamp_ns - origin_ns) / SECOND_NS
        same_form = held and (rate_hz, samples.shape[1]) == (held_hz, held[0].shape[1])
        if held and (not same_form or abs(time_s - end_s) > JOIN_S or end_s - start_s >= PIECE_S):
            yield start_s, _joined(held, held_hz)
            held = []
        if not held:
            start_s, end_s, held_hz = time_s, time_s, rate_hz
        held.append(samples)
        end_s += len(samples) / rate_hz
    if held:
        yield start_s, _joined(held, held_hz)


def _joined(blocks: list[np.ndarray], rate_hz: int) -> np.ndarray:
    return mono(soxr.resample(np.concatenate(blocks, dtype=np.float32), rate_hz, RATE_HZ, "LQ") / FULL_SCALE)


def _lay_out(pieces: Iterable[Piece], duration_s: float) -> np.ndarray:
    """Put pieces at their times in one array, with silence between them."""
    sound = np.zeros(max(0, round(duration_s * RATE_HZ)), np.float32)
    for time_s, samples in pieces:
        first = round(time_s * RATE_HZ)
        room, inside = sound[max(0, first) :], samples[max(0, -first) :]
        room[: len(inside)] = inside[: len(room)]
    return sound


def signature(sound: np.ndarray) -> Signature:
    """Make the two traces of mono sound at `RATE_HZ`.

    The fine trace is the sound with every cell of its spectrogram made equally loud, so that no gust, hum or bang
    outvotes the rest. The rough trace is how the spectrum's shape flickers, which drift does not blur as it does phase.
    """
    frames = sliding_window_view(np.pad(sound, (0, FRAME + HOP)), FRAME)[::HOP]
    taper = np.sin(np.pi * (np.arange(FRAME, dtype=np.float32) + 0.5) / FRAME) ** 2
    whitened, shape = np.zeros((len(frames) + 1, HOP), np.float16), np.zeros((BANDS, len(frames)), np.float32)
    for first in range(0, len(frames), CHUNK_FRAMES):
        spectra = fft.rfft(frames[first : first + CHUNK_FRAMES] * taper)
        sizes, end = np.abs(spectra), first + len(spectra)
        flattened = fft.irfft(spectra * ((sizes > SILENCE) / (sizes + SILENCE))) * (taper * FRAME**0.5)
        halves = np.pad(flattened[:, :HOP], ((0, 1), (0, 0))) + np.pad(flattened[:, HOP:], ((1, 0), (0, 0)))
        halves[0] += whitened[first]
        whitened[first : end + 1] = halves
        levels = np.log(sizes[:, 1:].reshape(len(sizes), BANDS, -1) @ np.ones(HOP // BANDS, np.float32) + SILENCE)
        shape[:, first:end] = (levels - levels.mean(axis=1, keepdims=True)).T
    heard = whitened[:-1, HOP // 2] != 0
    for band in shape:
        band[:] = np.tanh(2 * (band - ndimage.uniform_filter1d(band, STEADY_FRAMES))) * heard
    return Signature(Trace(shape.astype(np.float16), RATE_HZ / HOP), Trace(whitened.reshape(1, -1), RATE_HZ))
