"""Real speech, mixed into real street sound at a known strength. Each part has its own speakers and folds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from scipy import signal

from deltarig.core.errors import InputError
from deltarig.offline.privacy.speech import FRAME, RATE_HZ
from deltarig.training.sound.data import read_clips
from deltarig.training.sound.ride import SAMPLES, scoring_noise

SHARE = Path("/usr/share")
PACKAGES = (
    "asterisk-core-sounds-{en,fr,it,ru}-g722 asterisk-prompt-it-menardi-wav codec2-examples pocketsphinx-testdata"
)
PROMPTS = "asterisk/sounds/{}/vm-*", "asterisk/sounds/{}/digits/*"  # sentences, and single words
VOICES = {
    "validation": [
        *(each.format(who) for who in ("en_US_f_Allison", "it_IT_m_Carlo") for each in PROMPTS),
        "codec2/wav/hts?a.wav",
        "codec2/wav/?orig.wav",
    ],
    "test": [
        *(each.format(who) for who in ("fr_CA_f_June", "ru_RU_f_IvrvoiceRU", "it_IT_f_Menardi") for each in PROMPTS),
        "pocketsphinx/test/data/librivox/*.wav",
        "pocketsphinx/test/data/cards/*.wav",
    ],
}
FOLDS = {"validation": (1, 2), "test": (3, 4)}
LONGEST = 4 * RATE_HZ  # of what is said in a scene
SPOKEN_DB = 25  # a frame this near to the loudest is speech
# Strength is compared where words are understood, so that a rumble does not count as covering them.
SPEECH_BAND = signal.butter(4, (300, 3400), "bandpass", fs=RATE_HZ, output="sos")


class Scene(NamedTuple):
    name: str
    street: np.ndarray
    voice: np.ndarray  # as strong as the street while it speaks
    spoken: np.ndarray  # by sample

    def mixed(self, snr_db: float) -> np.ndarray:
        return np.asarray(self.street + self.voice * 10 ** (snr_db / 20), np.float32)


def public_files(data: Path, part: str) -> tuple[list[list[Path]], list[Path]]:
    """Recordings of speech in groups, which take turns, and clips of the street."""
    if not all(voices := [sorted(SHARE.glob(pattern)) for pattern in VOICES[part]]):
        raise InputError(f"the recordings of speech are missing: apt install {PACKAGES}")
    clips = read_clips(data)
    urban = np.isin(clips.folds, FOLDS[part]) & (clips.categories < len(clips.classes) - 1)
    return voices, [clips.paths[clip] for clip in np.flatnonzero(urban)]


def scenes(voices: Sequence[Sequence[Path]], streets: Sequence[Path], count: int) -> Iterator[Scene]:
    """Ten seconds each, at any level. About half have a scooter's simulated noise too, and half an echo."""
    rng = np.random.default_rng(0)
    for number in range(count):
        group, clips = voices[number % len(voices)], [streets[int(each)] for each in rng.integers(len(streets), size=2)]
        street = np.concatenate([_unit(np.resize(_read(clip), SAMPLES)) for clip in clips])
        street += rng.normal(0, 0.03, len(street))  # some clips are padded with zeros, and no street is silent
        if rng.random() < 0.5:
            street += np.tile(rng.uniform((1, 0, 0), (4, 1, 0.5)) @ scoring_noise(number % 16), 2)
        street = _unit(street) * 10 ** (rng.uniform(-60, -25) / 20)
        said = _read(file := group[int(rng.integers(len(group)))])[:LONGEST]
        start = int(rng.integers(len(street) - len(said)))
        voice = np.pad(said, (start, len(street) - len(said) - start))
        power = np.square(voice[: len(voice) // FRAME * FRAME].reshape(-1, FRAME)).mean(axis=1)
        spoken = np.pad(np.repeat(power >= power.max() / 10 ** (SPOKEN_DB / 10), FRAME), (0, len(voice) % FRAME))
        if rng.random() < 0.5:
            echo = 0.5 * _unit(rng.normal(size=8000) * np.logspace(0, -3, 8000)) / np.sqrt(8000)
            voice = voice + signal.fftconvolve(voice, echo)[: len(voice)]
        street_rms, voice_rms = (signal.sosfilt(SPEECH_BAND, each)[spoken].std() for each in (street, voice))
        if not voice_rms:
            raise InputError(f"{file}: its first {LONGEST // RATE_HZ} s are silent")
        name = f"{'/'.join(file.parts[-3:])} in {clips[start // SAMPLES].parent.name}"
        yield Scene(name, street.astype(np.float32), voice * street_rms / voice_rms, spoken)


def _unit(wave: np.ndarray) -> np.ndarray:
    return np.asarray(wave / (wave.std() or 1))


def _read(path: Path) -> np.ndarray:
    try:
        with av.open(str(path)) as file:
            mono = av.AudioResampler("flt", "mono", RATE_HZ)
            frames = [each for frame in (*file.decode(audio=0), None) for each in mono.resample(frame)]
        return np.concatenate([frame.to_ndarray()[0] for frame in frames])
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise InputError(f"{path}: not a sound file") from error
