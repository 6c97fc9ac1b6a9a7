"""ESC-50 as clips, and the ways in which a street, a microphone or a codec may change one."""

import csv
import io
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from deltarig.core.errors import InputError
from deltarig.kernels.log_mel import RATE_HZ
from deltarig.perception.sound import OTHER
from deltarig.training.sound.ride import scoring_noise

WIND = "wind"
HARMLESS = (WIND, OTHER)  # true enough of any ride
# Seldom heard on a street, and much like wind, tyres, a motor or traffic.
RARE = ("airplane", "church_bells", "helicopter", "rain", "siren", "thunderstorm")
CREDIT = {
    "name": "ESC-50, folds 1 to 4",
    "credit": "K. Piczak, 2015, and each clip's author",
    "licence": "CC BY-NC 3.0",
}


@dataclass(frozen=True)
class Clips:
    paths: list[Path]
    folds: np.ndarray
    categories: np.ndarray  # the data's own classes, numbered so that ours come first
    classes: list[str]  # ours, with "other" last

    @property
    def labels(self) -> np.ndarray:
        return np.minimum(self.categories, len(self.classes) - 1)

    def samples(self, clip: int) -> np.ndarray:
        return soundfile.read(self.paths[clip], dtype="float32", always_2d=True)[0]


def read_clips(data: Path) -> Clips:
    index = data / "audio" / "esc50" / "clips.csv"
    if not index.is_file():
        raise InputError(f"{index} is missing: --data must name the data folder")
    rows = list(csv.DictReader(index.read_text(encoding="utf-8").splitlines()))
    urban, rest = (sorted({row["category"] for row in rows if row["urban13"] == flag}) for flag in "10")
    return Clips(
        [index.parent / row["path"] for row in rows],
        np.array([int(row["fold"]) for row in rows]),
        np.array([(urban + rest).index(row["category"]) for row in rows]),
        [*urban, OTHER],
    )


def figures(answers: np.ndarray, labels: np.ndarray, other: int) -> dict[str, float]:
    """Top-1 on the named classes, where an answer of "other" is wrong, and the recall of "other"."""
    right = answers == labels
    return {"top1": float(right[labels != other].mean()), "other_recall": float(right[labels == other].mean())}


def _stored(samples: np.ndarray, rate_hz: int, container: str, coding: str) -> tuple[np.ndarray, int]:
    file = io.BytesIO()
    samples = soxr.resample(samples, RATE_HZ, rate_hz).clip(-1, 1)
    soundfile.write(file, samples, rate_hz, coding, format=container)
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32", always_2d=True)


def _in_pink_noise(samples: np.ndarray, snr_db: float) -> tuple[np.ndarray, int]:
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=len(samples)))
    pink = np.fft.irfft(spectrum / np.sqrt(np.fft.rfftfreq(len(samples), 1 / RATE_HZ).clip(20)), len(samples))
    return (samples + pink[:, None] * (samples.std() / pink.std() * 10 ** (-snr_db / 20))).astype(np.float32), RATE_HZ


def _ride(samples: np.ndarray, *levels_db: float) -> np.ndarray:
    """Wind, tyres and motor at these levels against the clip's own. Each clip has one of 32 rides."""
    gains = samples.std() * 10 ** (np.array(levels_db, np.float32) / 20)
    return (scoring_noise(zlib.crc32(samples.tobytes()) % 32) * gains[:, None]).sum(0)[: len(samples), None]


def _loudest_second(samples: np.ndarray) -> tuple[np.ndarray, int]:
    return max(np.array_split(samples, 5), key=np.var), RATE_HZ


RIDE_ALONE = "ride noise alone"

# For scoring only: training sees none of them. Each gives samples and their rate.
CONDITIONS: dict[str, Callable[[np.ndarray], tuple[np.ndarray, int]]] = {
    "as stored": lambda samples: (samples, RATE_HZ),
    "wind as loud": lambda samples: (samples + _ride(samples, 0, -np.inf, -np.inf), RATE_HZ),
    "tyres 10 dB below": lambda samples: (samples + _ride(samples, -np.inf, -10, -np.inf), RATE_HZ),
    "motor 10 dB below": lambda samples: (samples + _ride(samples, -np.inf, -np.inf, -10), RATE_HZ),
    "wind 5, tyres and motor 15 dB below": lambda samples: (samples + _ride(samples, -5, -15, -15), RATE_HZ),
    RIDE_ALONE: lambda samples: (_ride(samples, -5, -15, -15), RATE_HZ),
    "40 dB quieter, 48 kHz, 24 bit": lambda samples: _stored(samples / 100, 48_000, "WAV", "PCM_24"),
    "MP3 at 44.1 kHz": lambda samples: _stored(samples, 44_100, "MP3", "MPEG_LAYER_III"),
    "pink noise 20 dB below": lambda samples: _in_pink_noise(samples, 20),
    "pink noise 10 dB below": lambda samples: _in_pink_noise(samples, 10),
    "loudest second only": _loudest_second,
}
