"""The scooter clips: `CLASS/MM-DD-HHMMSS.csv` at 200 Hz, and how the unit's IMU would have felt them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import butter, sosfilt

from deltarig.core.errors import InputError
from deltarig.kernels.vibration import RATE_HZ, WINDOW_S

CLASSES = ("standing", "sidewalk", "street")
TEST_DAYS = {"standing": "02-08", "sidewalk": "02-02", "street": "02-05"}
CLIP_HZ, BANDWIDTH_HZ = 200, 44  # the second is the WitMotion's default
WINDOW_ROWS = WINDOW_S * CLIP_HZ
FILTER = butter(2, BANDWIDTH_HZ, fs=CLIP_HZ, output="sos")


class Clip(NamedTuple):
    name: str
    label: str
    force_m_s2: np.ndarray

    @property
    def day(self) -> str:
        return self.name[:5]


def read_clips(data: Path, *, test: bool) -> list[Clip]:
    """The clips of the test days, or of all others, by class and time. `data` is the data folder, or the clips' own."""
    folder = data if (data / CLASSES[0]).is_dir() else data / "imu" / "scooter"
    clips = []
    for label in CLASSES:
        paths = sorted((folder / label).glob("[!.]*.csv"))
        paths = [path for path in paths if path.name.startswith(TEST_DAYS[label]) == test]
        if not paths:
            days = f"the test day, {TEST_DAYS[label]}" if test else "a training day"
            raise InputError(f"{folder / label}: holds no clips of {days}")
        clips += [Clip(path.stem, label, _read_force(path)) for path in paths]
    return clips


def _read_force(path: Path) -> np.ndarray:
    try:
        force_m_s2 = np.loadtxt(path, delimiter=",", usecols=(4, 5, 6), ndmin=2, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not rows of time, angular rate and acceleration: {error}") from error
    if len(force_m_s2) < WINDOW_ROWS or not np.isfinite(force_m_s2).all():
        raise InputError(f"{path}: a clip needs {WINDOW_ROWS} rows or more, and a number in every cell")
    return force_m_s2


def as_on_unit(force_m_s2: np.ndarray) -> np.ndarray:
    """Through the IMU's low-pass filter, and at its rate, aliases and all."""
    mean = force_m_s2.mean(axis=0)
    return np.asarray(sosfilt(FILTER, force_m_s2 - mean, axis=0)[:: CLIP_HZ // RATE_HZ] + mean)


def middle(clip: Clip) -> np.ndarray:
    """The one window by which a clip is judged."""
    first = (len(clip.force_m_s2) - WINDOW_ROWS) // 2
    return as_on_unit(clip.force_m_s2[first : first + WINDOW_ROWS])


def _stopping(chance: np.random.Generator) -> np.ndarray:
    """A gain for each row. One window in four fades out, or in: else every stop would pass for a sidewalk's knocks."""
    if chance.random() < 0.75:
        return np.ones(WINDOW_ROWS)
    fade = (chance.uniform(0.6, 1.2) - np.linspace(0, 1, WINDOW_ROWS)) / chance.uniform(0.1, 0.6)
    return np.clip(fade, 0.005, 1)[:: chance.choice((-1, 1))]


def variations(clip: Clip, count: int, chance: np.random.Generator) -> Iterator[np.ndarray]:
    """Windows as at another speed and on another scooter, so that a day's level or spectrum tells nothing."""
    for _ in range(count):
        rows = min(len(clip.force_m_s2), round(WINDOW_ROWS * chance.uniform(0.8, 1.25)))
        first = chance.integers(len(clip.force_m_s2) - rows + 1)
        window = clip.force_m_s2[first : first + rows]
        mean, spectrum = window.mean(axis=0), np.fft.rfft(window - window.mean(axis=0), axis=0)
        response = np.interp(np.arange(len(spectrum)) / WINDOW_S, (0, 10, 20, 40, 80), chance.normal(0, 0.3, 5))
        gain = np.exp(response + chance.uniform(-1, 0.7))
        window = np.fft.irfft(spectrum * gain[:, None], WINDOW_ROWS, axis=0) * _stopping(chance)[:, None] + mean
        yield as_on_unit(window) if chance.random() < 0.75 else window  # an imported file may be at a higher rate
