"""A microphone on the scooter. It hears the ride's own noise and, in turn, spells of the sounds of a street."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.drivers.audio.driver import BITS, BLOCK_S, FULL_SCALE
from deltarig.drivers.audio.inputs import CHUNK_S, USUAL_RATE_HZ, Samples
from deltarig.sim.device import Device
from deltarig.sim.feed import Feed
from deltarig.sim.scene import Scene

RATE_HZ = USUAL_RATE_HZ
CHUNK = round(CHUNK_S * RATE_HZ)
SPELL_S = 5.0
RIDE_RMS = 0.004
SPELL_RMS = 0.08

Random = np.random.Generator


def _noise(chance: Random, count: int, low_hz: float, high_hz: float) -> np.ndarray:
    """Noise of unit power that falls away outside a band. It loops without a click."""
    hertz = np.fft.rfftfreq(count, 1 / RATE_HZ)
    shape = hertz / (hertz + low_hz) / np.hypot(1, hertz / high_hz)
    noise = np.fft.irfft(np.fft.rfft(chance.standard_normal(count, np.float32)) * shape, count)
    return noise / noise.std()


def _tone(hertz: np.ndarray, harmonics: int, falloff: float) -> np.ndarray:
    phase = (np.cumsum(hertz / RATE_HZ) % 1 * 2 * np.pi).astype(np.float32)
    return np.sum([np.sin(k * phase) / k**falloff for k in range(1, harmonics + 1)], axis=0)


def _siren(chance: Random, time_s: np.ndarray) -> np.ndarray:
    return _tone(chance.uniform(950, 1100) + 380 * np.sin(2 * np.pi * time_s / chance.uniform(2.5, 4.5)), 5, 1.6)


def _engine(chance: Random, time_s: np.ndarray) -> np.ndarray:
    firing = _tone(chance.uniform(24, 32) * (1 + 0.02 * np.sin(2 * np.pi * 0.4 * time_s)), 14, 0.8)
    return firing + 0.4 * (1 + 0.6 * firing) * _noise(chance, len(time_s), 80, 700)


def _horn(chance: Random, time_s: np.ndarray) -> np.ndarray:
    pitch_hz = np.full(len(time_s), chance.uniform(390, 430))
    pressed = np.clip(40 * (np.sin(2 * np.pi * time_s / chance.uniform(1.2, 1.8)) + 0.2), 0, 1)
    return pressed * (_tone(pitch_hz, 12, 0.6) + _tone(1.22 * pitch_hz, 10, 0.6))


def _birds(chance: Random, time_s: np.ndarray) -> np.ndarray:
    song = np.zeros(len(time_s))
    for start in chance.integers(0, len(time_s) - RATE_HZ // 4, 28):
        count = round(chance.uniform(0.05, 0.2) * RATE_HZ)
        warble_hz = 300 * np.sin(2 * np.pi * chance.uniform(10, 50) * time_s[:count])
        hertz = np.linspace(chance.uniform(2500, 6500), chance.uniform(2500, 6500), count) + warble_hz
        song[start : start + count] += chance.uniform(0.2, 1) * np.hanning(count) * _tone(hertz, 2, 4)
    return song


def _rain(chance: Random, time_s: np.ndarray) -> np.ndarray:
    drops = (chance.random(len(time_s)) < 300 / RATE_HZ) * chance.exponential(2, len(time_s))
    splashes = np.convolve(drops, np.exp(-np.arange(200) / 40), "same")
    return (1 + splashes) * _noise(chance, len(time_s), 500, 5000)


SPELLS: dict[str, Callable[[Random, np.ndarray], np.ndarray]] = {
    "siren": _siren,
    "engine": _engine,
    "horn": _horn,
    "birds": _birds,
    "rain": _rain,
}


def street_sound(seed: int) -> tuple[Samples, list[str]]:
    """A loop of stereo sound at 24 bits, and the name of each of its spells of `SPELL_S`."""
    chance = np.random.default_rng(seed)
    names = [str(name) for name in chance.permutation(list(SPELLS))]
    time_s = np.arange(round(SPELL_S * RATE_HZ)) / RATE_HZ
    fade = np.clip(np.minimum(time_s, SPELL_S - time_s) / 0.2, 0, 1)
    ride = RIDE_RMS * np.column_stack([_noise(chance, len(time_s), 30, 250) for _ in range(2)])
    steps = 2 ** (BITS - 1)
    spells = []
    for name in names:
        sound = fade * SPELLS[name](chance, time_s)
        left = chance.uniform(0.7, 1.3)
        mix = ride + np.outer(sound * SPELL_RMS / sound.std(), [left, 2 - left])
        spells.append(np.rint(np.tanh(mix) * (steps - 1)).astype(np.int32) * (FULL_SCALE // steps))
    return np.concatenate(spells), names


class SimMicrophone(Device):
    """`sound` holds the samples that it plays in a loop from time 0, and `spells` what can be heard in them."""

    def __init__(self, scene: Scene, folder: Path, **clock: float) -> None:
        super().__init__(scene, folder, **clock)
        self.sound, self.spells = street_sound(scene.seed)
        self.feed = Feed(folder / "microphone", RATE_HZ, buffers=20)

    def settings(self) -> dict[str, Any]:
        return {"driver": "audio", "device": str(self.feed.path.absolute())}

    def run(self) -> None:
        for first in itertools.count(0, CHUNK):
            if not self.deliver((first + CHUNK) / RATE_HZ):
                break
            self.feed.offer(first, self.sound[first % len(self.sound) :][:CHUNK])
            self.sent = self.feed.given * CHUNK // round(BLOCK_S * RATE_HZ)
        self.feed.close()
