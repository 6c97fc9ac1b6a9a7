"""Synthesised backgrounds of many kinds, for the veto to learn: wind, tyres, a motor, rattles and traffic.

They are drawn spectra under drawn envelopes, and share no code with the ride noise that scores the model.
"""

import io
from collections.abc import Callable

import numpy as np
import soundfile
from numpy.random import Generator
from scipy import signal

from deltarig.kernels.log_mel import RATE_HZ
from deltarig.training.sound.ride import SAMPLES

_SECONDS = np.arange(SAMPLES) / RATE_HZ
_HZ = np.fft.rfftfreq(SAMPLES, 1 / RATE_HZ).clip(1)


def _unit(wave: np.ndarray) -> np.ndarray:
    return wave / max(wave.std(), 1e-20)


def _db(rng: Generator, low: float, high: float) -> float:
    """A gain, drawn evenly in decibels."""
    return float(10 ** (rng.uniform(low, high) / 20))


def _ratio(rng: Generator, low: float, high: float) -> float:
    """A value, drawn evenly on a log scale."""
    return float(low * (high / low) ** rng.random())


def _filtered(rng: Generator, wave: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Through `gain` at each frequency, and through the ripple that walls and a housing add."""
    knots = int(_ratio(rng, 6, 80))
    ripple = np.interp(np.log(_HZ + 200), np.linspace(5.3, 9.1, knots), rng.normal(0, rng.uniform(0, 0.35), knots))
    return _unit(np.fft.irfft(np.fft.rfft(wave) * gain * np.exp(ripple)))


def _noise(rng: Generator, gain: np.ndarray) -> np.ndarray:
    return _filtered(rng, rng.normal(size=SAMPLES), gain)


def _below(corner_hz: float, order: float) -> np.ndarray:
    return (1 + (_HZ / corner_hz) ** 2) ** (-order / 2)


def _around(peak_hz: float, octaves: float) -> np.ndarray:
    return np.exp(-np.hypot(np.log2(_HZ / peak_hz), 0.4) / octaves)


def _wandering(rng: Generator, knots: float, spread: float) -> np.ndarray:
    return np.exp(np.interp(_SECONDS, np.linspace(0, 5, int(knots)), rng.normal(0, spread, int(knots))))


def _harmonics(rng: Generator, pitch_hz: np.ndarray) -> np.ndarray:
    phase, falloff = 2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ, rng.uniform(0.4, 1.8)
    orders = range(1, min(int(_ratio(rng, 4, 60)), int(RATE_HZ / 2 / pitch_hz.max())) + 1)
    return _unit(np.sum([rng.lognormal(0, 1) / order**falloff * np.sin(order * phase) for order in orders], 0))


def wind(rng: Generator) -> np.ndarray:
    """Gusts that buffet the microphone. A stronger gust reaches higher, and may overload it."""
    gusts = _wandering(rng, _ratio(rng, 3, 25), rng.uniform(0.1, 1))
    gusts *= _wandering(rng, _ratio(rng, 20, 200), rng.uniform(0, 0.7))
    corner_hz, order = _ratio(rng, 25, 350), rng.uniform(1, 3.5)
    rush = _unit(_noise(rng, _below(3 * corner_hz, order)) * gusts ** rng.uniform(1, 2))
    wave = _unit(_noise(rng, _below(corner_hz, order)) * gusts) + _db(rng, -35, -5) * rush
    return np.tanh(wave * _ratio(rng, 0.2, 1)) if rng.random() < 0.15 else wave


def tyres(rng: Generator) -> np.ndarray:
    roar = _noise(rng, _around(_ratio(rng, 300, 3000), rng.uniform(0.7, 3.5)))
    turning = 1 + 0.5 * rng.random() ** 3 * np.sin(2 * np.pi * rng.uniform(1.5, 12) * _SECONDS)
    return roar * turning * _wandering(rng, _ratio(rng, 3, 300), rng.uniform(0, 0.35))


def motor(rng: Generator) -> np.ndarray:
    """An electric one, whose pitch drifts with the speed."""
    pitch_hz = _ratio(rng, 50, 600) * _wandering(rng, int(rng.integers(2, 5)), rng.uniform(0.02, 0.3))
    return _filtered(rng, _harmonics(rng, pitch_hz), _below(_ratio(rng, 800, 8000), rng.uniform(0, 3)))


def rattle(rng: Generator) -> np.ndarray:
    """Joints in the paving, a freewheel, a chain or grit: knocks that are regular or not."""
    per_s, decay_s = _ratio(rng, 1.5, 90) * _wandering(rng, 3, 0.2), _ratio(rng, 0.001, 0.03)
    regular = np.diff(np.floor(np.cumsum(per_s) / RATE_HZ), prepend=0)
    knocks = regular if rng.random() < 0.7 else rng.random(SAMPLES) < per_s / RATE_HZ
    knocks = knocks * rng.lognormal(0, rng.uniform(0, 0.8), SAMPLES) * _wandering(rng, 8, rng.uniform(0, 1))
    fading = np.exp(-_SECONDS[:4000] / decay_s)
    if rng.random() < 0.5:
        wave = signal.fftconvolve(knocks, fading * rng.normal(size=len(fading)))[:SAMPLES]  # the same part rings
    else:
        wave = signal.fftconvolve(knocks, fading)[:SAMPLES] * rng.normal(size=SAMPLES)
    return _filtered(rng, wave, _around(_ratio(rng, 120, 6000), rng.uniform(0.7, 3)))


def _road_noise(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rumble of engines, and the roar of tyres, which peaks near 1 kHz."""
    rumble = _noise(rng, _below(_ratio(rng, 40, 250), rng.uniform(0.7, 2)))
    roar = _around(rng.uniform(600, 1400), rng.uniform(0.6, 2)) * _below(_ratio(rng, 1500, 8000), rng.uniform(0, 2))
    return rumble, _db(rng, -18, 8) * _noise(rng, roar)


def _passing(rng: Generator) -> np.ndarray:
    """One vehicle. It is brighter while it is near, and its pitch falls as it goes by."""
    along = (_SECONDS - rng.uniform(-2, 7)) / _ratio(rng, 0.4, 4)
    near, (rumble, roar) = 1 / np.hypot(1, along), _road_noise(rng)
    pitch_hz = _ratio(rng, 22, 110) * (1 - 0.04 * along * near) * _wandering(rng, 3, 0.1)
    hiss = _db(rng, -35, -8) * _noise(rng, _around(3000, 2))
    return near * (rumble + _db(rng, -30, -3) * _harmonics(rng, pitch_hz) + roar * near ** rng.random() + hiss * near)


def traffic(rng: Generator) -> np.ndarray:
    """The hum of a town, and up to three vehicles that pass."""
    hum = sum(part * _wandering(rng, _ratio(rng, 3, 30), rng.uniform(0, 0.3)) for part in _road_noise(rng))
    return np.sum([hum, *(_db(rng, -3, 20) * _passing(rng) for _ in range(rng.integers(4)))], 0)


_MAIN_SHARES = {wind: 0.25, tyres: 0.12, motor: 0.12, rattle: 0.11, traffic: 0.4}


def _as_opus(wave: np.ndarray) -> np.ndarray:
    """The data's clips are Opus, and the codec's marks must not be what tells them from a background."""
    file = io.BytesIO()
    soundfile.write(file, wave, RATE_HZ, "OPUS", format="OGG")
    return np.asarray(soundfile.read(io.BytesIO(file.getvalue()))[0])


def _main_part(rng: Generator) -> Callable[[Generator], np.ndarray]:
    return list(_MAIN_SHARES)[rng.choice(len(_MAIN_SHARES), p=list(_MAIN_SHARES.values()))]


def is_mostly_wind(seed: int) -> bool:
    return _main_part(np.random.default_rng([1, seed])) is wind


def background(seed: int) -> np.ndarray:
    """Five seconds as [sample, 1]: one main part, and some of the others at up to its level."""
    rng = np.random.default_rng([1, seed])
    wave = _unit(_main_part(rng)(rng))
    for part in _MAIN_SHARES:
        if rng.random() < 0.35:
            wave += _db(rng, -30, 0) * _unit(part(rng))
    wave += _db(rng, -70, -25) * _noise(rng, _below(100, rng.uniform(0, 0.7)))  # the microphone's own
    wave = _filtered(rng, wave, (1 + (_ratio(rng, 15, 250) / _HZ) ** 2) ** -rng.uniform(0.5, 1.5))  # its low cut
    wave *= _db(rng, -30, -2) / np.abs(wave).max()
    return (_as_opus(wave) if rng.random() < 0.7 else wave).astype(np.float32)[:, None]
