"""A street network whose classes are cut down to people and vehicles."""

from pathlib import Path

import torch
from torch import Tensor, nn

from deltarig.perception.sidewalk_classes import BICYCLE, CAR, CLASSES, PERSON
from deltarig.training.mobilenet import backbone_weights
from deltarig.training.street.from_onnx import OnnxNetwork
from deltarig.training.street.network import StreetNetwork

KINDS = {"person": [PERSON], "vehicle": [CAR, BICYCLE]}
FIXED_CONVS = 24  # those down to an eighth of the picture's size, which would take half of the time to train


class BlurNetwork(nn.Module):
    """Gives the chances of `KINDS` at a quarter of the picture's size."""

    def __init__(self, street: nn.Module) -> None:
        super().__init__()
        self.street = street

    def forward(self, pictures: Tensor) -> Tensor:
        chances = self.street(pictures).softmax(1)
        return torch.stack([chances[:, PERSON], chances[:, CAR] + chances[:, BICYCLE]], 1)

    def logits(self, pictures: Tensor) -> Tensor:
        scores, logits = self.street(pictures), []
        for own in KINDS.values():
            others = [number for number in range(len(CLASSES)) if number not in own]
            logits.append(scores[:, own].logsumexp(1) - scores[:, others].logsumexp(1))
        return torch.stack(logits, 1)


def from_street_model(file: Path) -> BlurNetwork:
    street = OnnxNetwork(file.read_bytes())
    street.convs[:FIXED_CONVS].requires_grad_(False)
    return BlurNetwork(street)


def from_backbone(name: str) -> BlurNetwork:
    """Only the decoder learns: the backbone's features come from real photos, and most of the examples do not."""
    street = StreetNetwork(backbone_weights(name)).train()
    street.backbone.eval().requires_grad_(False)
    nn.init.constant_(street.head.get_parameter("bias")[:1], 2.0)  # most of a picture is background
    return BlurNetwork(street)
