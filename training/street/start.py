"""What fine-tuning starts from: a street model, or a pretrained backbone."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from deltarig.core.errors import InputError
from deltarig.perception.choice import model_file
from deltarig.perception.model import load_model
from deltarig.perception.sidewalk_classes import CLASSES
from deltarig.places.pretrained import Standardise
from deltarig.training.export import MAX_BYTES
from deltarig.training.mobilenet import backbone_weights
from deltarig.training.street.data import HEIGHT, WIDTH
from deltarig.training.street.from_onnx import OnnxNetwork
from deltarig.training.street.network import StreetNetwork


class Start(NamedTuple):
    network: nn.Module
    rate: float  # of learning, that suits it
    card: dict[str, Any]  # what the new model inherits


class TransformersNetwork(nn.Module):
    """SegFormer, or another network for semantic segmentation, with a new last layer for our classes."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForSemanticSegmentation

        super().__init__()
        self.standardise = Standardise()
        self.model = AutoModelForSemanticSegmentation.from_pretrained(
            name, num_labels=len(CLASSES), ignore_mismatched_sizes=True, attn_implementation="eager", dtype=torch.float
        )

    def forward(self, pictures: Tensor) -> Tensor:
        return self.model(pixel_values=self.standardise(pictures)).logits


def from_model(path: Path | None) -> Start:
    """The desk's usual one, if None."""
    path = path or model_file("street")
    model = load_model("street", path)
    try:
        network = OnnxNetwork(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: only a MobileNetV3 model can learn on, and {error}; use --backbone") from error
    return Start(network, 1e-4, model.card)


def from_backbone(name: str) -> Start:
    is_timm = name.startswith("timm/") or name.endswith(".safetensors")
    try:
        network = StreetNetwork(backbone_weights(name)) if is_timm else TransformersNetwork(name)
        with torch.no_grad():
            network.eval()(torch.zeros(1, 3, HEIGHT, WIDTH))
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{name}: neither MobileNetV3-Large nor a segmenter of {WIDTH}x{HEIGHT} pictures") from error
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"{name}: cannot load this backbone: {str(error).splitlines()[0]}") from error
    if (size := 2 * sum(each.numel() for each in network.parameters())) > 0.95 * MAX_BYTES:
        raise InputError(f"{name}: its model would have {size / 1e6:.0f} MB, and may have {MAX_BYTES / 1e6:.0f} MB")
    terms = "see its hub page"
    card = {
        "training_data": [{"name": f"The pretrained backbone {Path(name).name}", "credit": terms, "licence": terms}]
    }
    return Start(network, 2e-3 if is_timm else 2e-4, card)
