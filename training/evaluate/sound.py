"""How often the sound model names what is not there: in simulated ride noise, and in real recordings of streets."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import soundfile

from deltarig.core.errors import InputError
from deltarig.kernels.log_mel import RATE_HZ
from deltarig.perception.clips import CLIP_S, SHORTEST_S
from deltarig.perception.model import Model
from deltarig.perception.sound import check_model, classify
from deltarig.training.scoring import Score
from deltarig.training.sound.data import HARMLESS, RARE
from deltarig.training.sound.ride import ride_alone

RIDE_SEEDS = range(1000, 1100)


def score_ride_noise(model: Model) -> Score:
    """Any class but wind or "other" is false."""
    check_model(model)
    labels: dict[str, list[str]] = {}
    for seed in RIDE_SEEDS:
        for part, samples in ride_alone(seed).items():
            labels.setdefault(part, []).append(classify(model, samples, RATE_HZ).label)
    return _score(labels, set(model.card["classes"]) - set(HARMLESS))


def score_streets(model: Model, data: Path) -> Score:
    """The recordings have no labels. By their authors' notes, they hold none of the rare classes."""
    check_model(model)
    folder = data / "audio" / "street"
    if not (files := sorted(folder.glob("*.opus"))):
        raise InputError(f"{folder}: has no recordings; name the data folder")
    return _score({file.stem: list(_labels(model, file)) for file in files}, RARE)


def _labels(model: Model, file: Path) -> Iterator[str]:
    samples, rate_hz = soundfile.read(file, dtype="float32", always_2d=True)
    for start in range(0, len(samples) - SHORTEST_S * rate_hz + 1, CLIP_S * rate_hz):
        yield classify(model, samples[start : start + CLIP_S * rate_hz], rate_hz).label


def _score(labels: dict[str, list[str]], false: Collection[str]) -> Score:
    def share(some: list[str], names: Collection[str]) -> float:
        return round(float(np.mean([label in names for label in some])), 4)

    every = [label for some in labels.values() for label in some]
    figures = {
        "false_class": share(every, false),
        "cannot_tell": share(every, [""]),
        "called": {name: share(every, [name]) for name in sorted(set(every) - {""})},
        "false_class_by_source": {source: share(some, false) for source, some in labels.items()},
    }
    return Score(len(every), figures)
