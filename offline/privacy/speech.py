"""Where in a sound someone may be speaking, by Silero's voice activity model."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from deltarig.kernels.inference import open_session

MODEL = Path(__file__).with_name("models") / "silero_vad_16k_sequence.onnx"  # of silero-vad 6.3, unchanged
RATE_HZ, FRAME, CONTEXT, STATE = 16000, 512, 64, (1, 1, 128)  # the model's
FRAME_S = FRAME / RATE_HZ

# Chosen by `benchmarks/anonymising.py speech`, which hears no test speaker and no test fold.
LEAST_CHANCE = 0.3
MARGIN = 32  # frames that are muted on each side: a second
# After long noise the model is slow to believe in speech, so it starts afresh for each turn, with a run-up.
TURN, RUN_UP = 48, 12
SYLLABLE = 9  # frames
LEVEL_RMS, LEVEL_FRAMES = 0.2, 63
NOISE_HOPS, NOISE_OVER_MEAN, LEAST_KEPT = 95, 1.3, 0.1
RUMBLE = signal.butter(2, 200, "highpass", fs=RATE_HZ, output="sos")
TAPER = np.sqrt(signal.get_window("hann", FRAME)).astype(np.float32)


@cache
def _model() -> Any:
    return open_session(MODEL.read_bytes())


def chances(samples: np.ndarray, rate_hz: int) -> np.ndarray:
    """Of speech in any channel of [n, channels], for each frame."""
    waves = soxr.resample(samples, rate_hz, RATE_HZ).T
    return np.asarray(np.max([_heard(_levelled(_denoised(np.pad(w, (0, -len(w) % FRAME))))) for w in waves], axis=0))


def gains(chance: np.ndarray, least: float = LEAST_CHANCE, margin: int = MARGIN) -> np.ndarray:
    """For each frame, 0 to mute it or 1."""
    return np.asarray(1.0 - ndimage.maximum_filter1d(~(chance < least), 2 * margin + 1))


def faded(gain: np.ndarray, at_s: np.ndarray) -> np.ndarray:
    """The gain at these times from the first frame's start. A change takes one frame, so that it does not click."""
    return np.asarray(np.interp(at_s / FRAME_S - 0.5, np.arange(len(gain)), gain))


def _denoised(wave: np.ndarray) -> np.ndarray:
    """Less of whatever lasts: the model misses speech that an engine or the rain is as loud as."""
    hop = FRAME // 2
    spectra = fft.rfft(sliding_window_view(np.pad(wave, hop), FRAME)[::hop] * TAPER)
    power = ndimage.convolve1d(np.abs(spectra) ** 2, np.ones(3) / 3, axis=0) + 1e-16
    noise = NOISE_OVER_MEAN * np.exp(ndimage.uniform_filter1d(np.log(power), NOISE_HOPS, axis=0))
    pieces = fft.irfft(spectra * np.sqrt(np.maximum(1 - noise / power, LEAST_KEPT))) * TAPER
    return np.asarray(pieces[1:, :hop] + pieces[:-1, hop:]).ravel()


def _levelled(wave: np.ndarray) -> np.ndarray:
    """Equally loud throughout, however far the speaker and however low the microphone's gain."""
    wave = signal.sosfilt(RUMBLE, wave)
    power = ndimage.convolve1d(np.square(wave).reshape(-1, FRAME).mean(axis=1), np.ones(LEVEL_FRAMES) / LEVEL_FRAMES)
    return np.asarray(wave * faded(LEVEL_RMS / np.sqrt(power + 1e-14), np.arange(len(wave)) / RATE_HZ), np.float32)


def _heard(wave: np.ndarray) -> np.ndarray:
    frames = sliding_window_view(np.pad(wave, (RUN_UP * FRAME + CONTEXT, 0), "reflect"), CONTEXT + FRAME)[::FRAME]
    fresh = dict.fromkeys("hc", np.zeros(STATE, np.float32))
    turns = (frames[first : first + RUN_UP + TURN].copy() for first in range(0, len(frames) - RUN_UP, TURN))
    heard = np.concatenate([_model().run(["speech_probs"], {"input": turn, **fresh})[0][RUN_UP:] for turn in turns])
    return np.asarray(np.exp(ndimage.uniform_filter1d(np.log(heard.ravel() + 1e-5), SYLLABLE)))
