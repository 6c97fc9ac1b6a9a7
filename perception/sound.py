"""A sound class and level for every five seconds of audio, with the place where it was heard."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.messages_pb2 import Sound
from deltarig.core.source import Source
from deltarig.perception.clips import ClipStep, as_sound, hear_file, rms
from deltarig.perception.model import Model, load_model, softmax

OTHER = "other"


def check_model(model: Model) -> None:
    from deltarig.kernels.log_mel import BANDS, FRAMES, NAME

    classes = model.card["classes"]
    if model.input_shape != (1, 1, BANDS, FRAMES) or model.card["input"].get("features") != NAME:
        raise InputError(f"a sound model must take the shape (1, 1, {BANDS}, {FRAMES}) and the features {NAME!r}")
    if model.output_shape not in ((1, len(classes)), (1, 2 * len(classes))) or OTHER not in classes:
        raise InputError(f"a sound model must give one logit for each class in its card, {OTHER!r} among them")


def classify(model: Model, samples: np.ndarray, rate_hz: int) -> Sound:
    """Hear up to five seconds of `samples` [n, channels], in which full scale is 1.

    After its logits, a model may give a doubt for each class. If the likeliest class's is above 0, the label is empty.
    """
    from deltarig.kernels.log_mel import log_mel

    classes = model.card["classes"]
    doubts = np.empty(0)
    if level := rms(samples):
        logits, doubts = np.split(model.run(log_mel(samples / level, rate_hz)[None, None])[0], [len(classes)])
        scores = softmax(logits)
    else:
        scores = np.array([name == OTHER for name in classes], float)
    sound = as_sound(classes, scores, level, len(samples) / rate_hz)
    if len(doubts) and doubts[scores.argmax()] > 0:
        sound.label = ""
    return sound


class SoundClassifier(ClipStep):
    def __init__(self, source: Source, sensor: str, model: Path | None) -> None:
        self.model = load_model("sound", model, source.note)
        check_model(self.model)
        hear = partial(classify, self.model)
        hear(np.eye(48_000, 2, dtype=np.float32), 48_000)  # compile now, not in the middle of the ride
        info = {**self.model.card, "backend": self.model.backend, "fallback_reason": self.model.fallback_reason}
        super().__init__(source, source.open("sound", info, sensor=sensor), hear, self.model.sha256)


def infer_file(model: Model, path: Path, out_dir: Path | None = None) -> dict[str, Any]:
    check_model(model)
    return hear_file(partial(classify, model), model.card["classes"], path, out_dir)
