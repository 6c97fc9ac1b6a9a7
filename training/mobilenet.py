"""MobileNetV3-Large, pretrained on photos.

The layers take their sizes from the pretrained weights, so neither timm nor torchvision is needed.
"""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"
MOBILENET = {  # as a card lists it
    "name": f"The pretrained backbone {BACKBONE}",
    "credit": "R. Wightman, on ImageNet",
    "licence": "Apache-2.0",
}
_BLOCKS_PER_STAGE = (1, 2, 3, 4, 2, 3)
_HALVING_STAGES = (1, 2, 3, 5)
_FIRST_HARDSWISH_STAGE = 3

Weights = dict[str, Tensor]


def backbone_weights(name: str) -> Weights:
    """Of a hub repository, a folder or a safetensors file."""
    if Path(name).is_dir() or name.endswith(".safetensors"):
        return load_file(Path(name) / "model.safetensors" if Path(name).is_dir() else name)
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download(name, "model.safetensors"))


def _part(weights: Weights, name: str) -> Weights:
    return {key.removeprefix(f"{name}."): value for key, value in weights.items() if key.startswith(f"{name}.")}


def _conv(weights: Weights, stride: int = 1, depthwise: bool = False) -> nn.Conv2d:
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


def backbone(weights: Weights) -> nn.Sequential:
    layers = [_conv(_part(weights, "conv_stem"), 2), _norm(_part(weights, "bn1")), nn.Hardswish()]
    for stage, blocks in enumerate(_BLOCKS_PER_STAGE):
        for block in range(blocks):
            stride = 2 if block == 0 and stage in _HALVING_STAGES else 1
            activation = nn.Hardswish if stage >= _FIRST_HARDSWISH_STAGE else nn.ReLU
            layers.append(_Block(_part(weights, f"blocks.{stage}.{block}"), stride, activation))
    last = _part(weights, f"blocks.{len(_BLOCKS_PER_STAGE)}.0")
    return nn.Sequential(*layers, _conv(_part(last, "conv")), _norm(_part(last, "bn1")), nn.Hardswish())
