"""A trained network as a street model: its ONNX file and its card."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from deltarig.perception.sidewalk_classes import CLASSES
from deltarig.training.export import export_model
from deltarig.training.street.data import Frames


def classes_missing(real: Sequence[Frames]) -> list[str]:
    seen = {
        number
        for frames in real
        for mask in frames.classes
        for number in mask.flatten().bincount().nonzero()[:, 0].tolist()
    }
    return [name for number, name in enumerate(CLASSES) if number not in seen]


def write_model(network: nn.Module, example: Frames, out: Path, **card: Any) -> dict[str, Any]:
    return export_model(
        network,
        example.pictures[:1].cpu().numpy() / 255,
        out,
        task="street",
        classes=CLASSES,
        input={"pixels": "RGB from 0 to 1; the whole picture, stretched to this size"},
        half=True,
        **card,
    )
