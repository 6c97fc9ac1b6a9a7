"""The street step: a class for every pixel of a camera's frames."""

from __future__ import annotations

import numpy as np

from deltarig.core.errors import InputError
from deltarig.perception.model import Model
from deltarig.perception.sidewalk_classes import CLASSES


def fitted(rgb: np.ndarray, height: int, width: int) -> np.ndarray:
    """The whole picture as a model sees it: 3 x height x width, stretched where its shape is another."""
    from PIL import Image

    picture = Image.fromarray(rgb).resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
    return np.asarray(picture).transpose(2, 0, 1)


def segment_picture(model: Model, rgb: np.ndarray) -> np.ndarray:
    """The H x W classes of an H x W x 3 picture of bytes."""
    from deltarig.kernels.best_class import best_class

    takes, gives = model.input_shape, model.output_shape
    if (len(takes), takes[:2], len(gives), gives[:2]) != (4, (1, 3), 4, (1, len(CLASSES))):
        raise InputError(f"a street model turns (1, 3, H, W) into (1, {len(CLASSES)}, h, w), not {takes} into {gives}")
    scores = model.run(fitted(rgb, *takes[2:])[None] / np.float32(255))
    return best_class(scores[0], *rgb.shape[:2])
