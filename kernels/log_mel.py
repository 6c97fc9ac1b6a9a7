"""The log-mel picture of five seconds of sound: what the sound model sees, in training and on the unit."""

from types import ModuleType
from typing import Any

import numpy as np
import soxr

from deltarig.kernels.jit import kernel

RATE_HZ = 16_000
HOP, WINDOW, FFT = 160, 640, 1024  # in samples
BANDS, FRAMES = 128, 500
LOWEST_HZ, HIGHEST_HZ = 40, 7200  # above that, codecs and resamplers each roll off in their own way
RANGE_DB = 70  # below the loudest cell; hides dither, and the gaps that codecs leave in a spectrum
NAME = f"log-mel, {BANDS} bands of {LOWEST_HZ}-{HIGHEST_HZ} Hz, {FRAMES} frames of 10 ms, top {RANGE_DB} dB as 0 to 1"

_HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)
_CORNERS = (np.geomspace(700 + LOWEST_HZ, 700 + HIGHEST_HZ, BANDS + 2) - 700) * FFT / RATE_HZ  # HTK's scale, in bins


@kernel()
def _add_bands(spectra: np.ndarray, corners: np.ndarray, power: np.ndarray) -> None:
    """Add `spectra` [frame, bin] to `power` [band, frame], through triangles that are nearly all zeros as a matrix."""
    for band in range(len(corners) - 2):
        low, peak, high = corners[band], corners[band + 1], corners[band + 2]
        for at in range(int(low) + 1, int(high) + 1):
            weight = min((at - low) / (peak - low), (high - at) / (high - peak))
            for frame in range(len(spectra)):
                value = spectra[frame, at]
                power[band, frame] += weight * (value.real * value.real + value.imag * value.imag)


def mel_power(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """Power as [BANDS, FRAMES], of `samples` [n, channels] cut or repeated to five seconds.

    Channels add up as power: adding their samples would cancel whatever reaches two microphones out of phase.
    """
    power = np.zeros((BANDS, FRAMES), np.float32)
    for channel in samples.T:
        wave = soxr.resample((channel - channel.mean(dtype=np.float64)).astype(np.float32), rate_hz, RATE_HZ)
        wave = np.pad(np.resize(wave, FRAMES * HOP), (WINDOW - HOP) // 2, "reflect")
        frames = np.lib.stride_tricks.sliding_window_view(wave, WINDOW)[::HOP]
        _add_bands(np.fft.rfft(frames * _HANN, FFT), _CORNERS, power)
    return power


def to_picture(power: Any, xp: ModuleType = np) -> Any:
    """Power [..., BANDS, FRAMES] on a log scale with 1 at its peak, so gain drops out. `xp` is NumPy or PyTorch."""
    relative = power / xp.amax(power, (-2, -1), keepdims=True).clip(min=1e-30)
    return xp.log10(relative.clip(min=10 ** (-RANGE_DB / 10))) * (10 / RANGE_DB) + 1


def log_mel(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    return to_picture(mel_power(samples, rate_hz))
