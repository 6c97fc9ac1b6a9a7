"""A trained network as a street model: its file of weights and its card."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import save
from torch import nn

from deltarig.perception.sidewalk_classes import CLASSES
from deltarig.training import export
from deltarig.training.street.data import HEIGHT, WIDTH, Frames

PIXELS = {"pixels": "RGB from 0 to 1; the whole picture, stretched to this size"}


def classes_missing(real: Sequence[Frames]) -> list[str]:
    seen = {
        number
        for frames in real
        for mask in frames.classes
        for number in mask.flatten().bincount().nonzero()[:, 0].tolist()
    }
    return [name for number, name in enumerate(CLASSES) if number not in seen]


def write_model(network: nn.Module, example: Frames, out: Path, **card: Any) -> dict[str, Any]:
    return export.export_model(
        network,
        example.pictures[:1].cpu().numpy() / 255,
        out,
        task="street",
        classes=CLASSES,
        input=PIXELS,
        half=True,
        **card,
    )


def write_desk_model(network: nn.Module, out: Path, **card: Any) -> None:
    weights = save({name: tensor.half().contiguous().cpu() for name, tensor in network.state_dict().items()})
    about = {
        "task": "street",
        "classes": list(CLASSES),
        "input": {"shape": [1, 3, HEIGHT, WIDTH], **PIXELS},
        "output": {"shape": [1, len(CLASSES), HEIGHT // 4, WIDTH // 4]},
    }
    export.write_model(out, weights, about | card | {"sha256": hashlib.sha256(weights).hexdigest()})
