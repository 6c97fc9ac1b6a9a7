"""MobileNetV3-Large, pretrained on photos, as a classifier of log-mel pictures.

The layers take their sizes from the pretrained weights, so neither timm nor torchvision is needed.
"""

import torch
from torch import Tensor, nn

from deltarig.kernels.log_mel import BANDS

BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"
_BLOCKS_PER_STAGE = (1, 2, 3, 4, 2, 3)
_HALVING_STAGES = (1, 2, 3, 5)
_FIRST_HARDSWISH_STAGE = 3

Weights = dict[str, Tensor]


def _part(weights: Weights, name: str) -> Weights:
    return {key.removeprefix(f"{name}."): value for key, value in weights.items() if key.startswith(f"{name}.")}


def _conv(weights: Weights, stride: int | tuple[int, int] = 1, depthwise: bool = False) -> nn.Conv2d:
    outputs, inputs, size, _ = weights["weight"].shape
    groups = outputs if depthwise else 1
    conv = nn.Conv2d(inputs * groups, outputs, size, stride, size // 2, groups=groups, bias="bias" in weights)
    conv.load_state_dict(weights)
    return conv


def _norm(weights: Weights) -> nn.BatchNorm2d:
    norm = nn.BatchNorm2d(len(weights["weight"]))
    norm.load_state_dict(weights)
    return norm


class _SqueezeExcite(nn.Sequential):
    def __init__(self, weights: Weights) -> None:
        reduce, expand = (_conv(_part(weights, name)) for name in ("conv_reduce", "conv_expand"))
        super().__init__(nn.AdaptiveAvgPool2d(1), reduce, nn.ReLU(), expand, nn.Hardsigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


class _Block(nn.Sequential):
    """Expand (all but the first block), filter each channel, reweigh the channels (some blocks), project."""

    def __init__(self, weights: Weights, stride: int, activation: type[nn.Module]) -> None:
        convs = ["conv_pw", "conv_dw", "conv_pwl"] if "conv_pwl.weight" in weights else ["conv_dw", "conv_pw"]
        layers: list[nn.Module] = []
        for number, name in enumerate(convs, 1):
            depthwise = name == "conv_dw"
            layers.append(_conv(_part(weights, name), stride if depthwise else 1, depthwise))
            layers.append(_norm(_part(weights, f"bn{number}")))
            if number < len(convs):
                layers.append(activation())
            if depthwise and (excite := _part(weights, "se")):
                layers.append(_SqueezeExcite(excite))
        super().__init__(*layers)
        self.residual = stride == 1 and layers[0].in_channels == layers[-1].num_features

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x) if self.residual else super().forward(x)


def backbone(weights: Weights, stem_stride: tuple[int, int]) -> nn.Sequential:
    layers = [_conv(_part(weights, "conv_stem"), stem_stride), _norm(_part(weights, "bn1")), nn.Hardswish()]
    for stage, blocks in enumerate(_BLOCKS_PER_STAGE):
        for block in range(blocks):
            stride = 2 if block == 0 and stage in _HALVING_STAGES else 1
            activation = nn.Hardswish if stage >= _FIRST_HARDSWISH_STAGE else nn.ReLU
            layers.append(_Block(_part(weights, f"blocks.{stage}.{block}"), stride, activation))
    last = _part(weights, f"blocks.{len(_BLOCKS_PER_STAGE)}.0")
    return nn.Sequential(*layers, _conv(_part(last, "conv")), _norm(_part(last, "bn1")), nn.Hardswish())


class SoundNetwork(nn.Module):
    """Pictures [n, 1, BANDS, FRAMES] to a logit for each of the data's own classes."""

    def __init__(self, weights: Weights, classes: int) -> None:
        super().__init__()
        # One grey channel for the three colours, and one that tells the pitch, which pooling would forget.
        colours = weights["conv_stem.weight"]
        stem = torch.stack([colours.sum(1), torch.zeros_like(colours[:, 0])], 1)
        self.backbone = backbone({**weights, "conv_stem.weight": stem}, (2, 2))
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(self.backbone[-2].num_features, classes))
        self.register_buffer("pitch", torch.linspace(-1, 1, BANDS)[:, None])
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.03  # batches are small

    def forward(self, pictures: Tensor) -> Tensor:
        pitch = self.pitch.expand_as(pictures)
        in_time = self.backbone(torch.cat([pictures * 4 - 2, pitch], 1)).mean(2)
        return self.head((in_time.mean(2) + in_time.amax(2)) / 2)  # a bark is brief, rain is not


class Blend(nn.Module):
    """Weighs two networks' logits, keeps the first `named` classes and makes one last class of all the rest."""

    def __init__(self, tuned: nn.Module, probe: nn.Module, named: int, probe_share: float, other_offset: float) -> None:
        super().__init__()
        self.tuned, self.probe, self.settings = tuned, probe, (named, probe_share, other_offset)

    def forward(self, pictures: Tensor) -> Tensor:
        return blend(self.tuned(pictures), self.probe(pictures), *self.settings)


def blend(tuned: Tensor, probe: Tensor, named: int, probe_share: float, other_offset: float) -> Tensor:
    logits = tuned * (1 - probe_share) + probe * probe_share
    return torch.cat([logits[:, :named], logits[:, named:].logsumexp(1, keepdim=True) + other_offset], 1)
