"""Simulated noise of a ride, made in two unrelated ways: one to train on, and one to score with."""

from functools import cache

import numpy as np
from scipy import signal

from deltarig.kernels.log_mel import RATE_HZ

PARTS = ("wind", "tyres", "motor")
SAMPLES = 5 * RATE_HZ
_SECONDS = np.arange(SAMPLES) / RATE_HZ


def training_noise(seed: int) -> np.ndarray:
    """[part, sample], each of unit power: drawn spectra under drawn envelopes, and a sum of harmonics."""
    rng, hz = np.random.default_rng([1, seed]), np.fft.rfftfreq(SAMPLES, 1 / RATE_HZ).clip(1)

    def shaped(gain: np.ndarray) -> np.ndarray:
        return np.fft.irfft(np.fft.rfft(rng.normal(size=SAMPLES)) * gain)

    def wandering(knots: int, spread: float) -> np.ndarray:
        return np.exp(np.interp(_SECONDS, np.linspace(0, 5, knots), rng.normal(0, spread, knots)))

    wind = shaped((1 + hz / rng.uniform(40, 400)) ** -rng.uniform(1, 3)) * wandering(int(rng.integers(4, 60)), 0.6)
    octaves = np.log2(hz / rng.uniform(400, 1600))
    tyres = shaped(np.exp(-np.abs(octaves) / rng.uniform(0.7, 2.5))) * wandering(int(rng.integers(4, 300)), 0.25)
    turns = np.cumsum(rng.uniform(80, 600) * wandering(4, 0.12).clip(max=1.3)) / RATE_HZ
    motor = sum(rng.lognormal(0, 1) / order * np.sin(2 * np.pi * order * turns) for order in range(1, 11))
    return _unit_power(np.stack([wind, tyres, motor]))


@cache
def scoring_noise(seed: int) -> np.ndarray:
    """[part, sample], each of unit power, from a model of a scooter that changes its speed between 3 and 7 m/s."""
    rng = np.random.default_rng([2, seed])
    speed_m_s = np.linspace(rng.uniform(3, 7), rng.uniform(3, 7), SAMPLES)
    way_m = np.cumsum(speed_m_s) / RATE_HZ

    def filtered(wave: np.ndarray, order: int, band_hz: tuple[float, float]) -> np.ndarray:
        return signal.sosfilt(signal.butter(order, band_hz, "bandpass", fs=RATE_HZ, output="sos"), wave)

    gusts, eddies, grain, knocks = rng.normal(size=(4, SAMPLES))
    gusts = filtered(gusts, 1, (0.2, 3))
    air_m_s = speed_m_s + 1.5 * gusts / gusts.std()
    wind = filtered(eddies, 2, (30, 40 * speed_m_s.mean())) * air_m_s**2  # pressure goes with the square of speed
    since_joint_s = way_m % rng.uniform(0.6, 3) / speed_m_s  # of the paving
    tyres = filtered(grain, 1, (500, 1500)) * speed_m_s
    tyres += filtered(knocks, 1, (80, 600)) * 20 * np.exp(-since_joint_s / 0.015)
    phase = 2 * np.pi * 15 * way_m / 0.68  # 15 pairs of poles, in a wheel 0.68 m round
    motor = filtered(signal.square(phase, 1 / 3) + 0.7 * np.sin(6 * phase) + 0.3 * np.sin(12 * phase), 2, (100, 3000))
    return _unit_power(np.stack([wind, tyres, motor]))


def ride_alone(seed: int) -> dict[str, np.ndarray]:
    """One ride to score with, as clips [sample, 1]: each part by itself, and all three at drawn levels within 20 dB."""
    parts = scoring_noise(seed)
    gains = 10 ** np.random.default_rng([3, seed]).uniform(-1, 0, len(PARTS)).astype(np.float32)
    return {name: wave[:, None] for name, wave in zip((*PARTS, "mixed"), (*parts, gains @ parts), strict=True)}


def _unit_power(parts: np.ndarray) -> np.ndarray:
    return (parts / parts.std(1, keepdims=True)).astype(np.float32)
