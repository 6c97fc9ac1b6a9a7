"""A small U-Net over the view from above."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from deltarig.core.errors import InputError
from deltarig.kernels.lidar_features import FEATURES, LAYERS_M, REACH_M, SIZE, view_from_above
from deltarig.perception.sidewalk import point_classes
from deltarig.perception.sidewalk_classes import CLASSES
from deltarig.places.pretrained import DEVICE
from deltarig.training.learning import convolution

WIDTHS = (48, 64, 96, 128, 32)  # multiples of 16, which ONNX Runtime convolves fastest
MODEL_INPUT = {"features": FEATURES, "reach_m": REACH_M}  # for the card


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(convolution(width, width), convolution(width, width, dilation=2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class Network(nn.Module):
    """From batch x FEATURES x SIZE x SIZE to batch x side x side x layers x classes, at half the resolution."""

    def __init__(self, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        a, b, c, d, last = widths
        self.down = nn.ModuleList(
            [
                nn.Sequential(convolution(len(FEATURES), a, 4, 2), convolution(a, a)),
                nn.Sequential(convolution(a, b, stride=2), convolution(b, b)),
                nn.Sequential(convolution(b, c, stride=2), Residual(c)),
                nn.Sequential(convolution(c, d, stride=2), Residual(d), nn.Dropout2d(0.1)),
            ]
        )
        self.narrow = nn.ModuleList(convolution(wide, slim, 1) for wide, slim in ((d, c), (c, b), (b, a)))
        self.up = nn.ModuleList([convolution(c, c), convolution(b, b), convolution(a, last)])
        self.head = nn.Conv2d(last, len(LAYERS_M) * len(CLASSES), 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            skips.append(x := stage(x))
        for narrow, up, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            x = up(functional.interpolate(narrow(x), scale_factor=2.0) + skip)
        return self.head(x).permute(0, 2, 3, 1).reshape(-1, SIZE // 2, SIZE // 2, len(LAYERS_M), len(CLASSES))


class WithoutReflectivity(Network):
    """Sees every scan as if its sensor gave no reflectivity."""

    def __init__(self) -> None:
        super().__init__()
        kept = torch.tensor(["reflectivity" not in name for name in FEATURES])
        self.kept: Tensor
        self.register_buffer("kept", kept[:, None, None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x * self.kept)


def segment_with(network: Network, xyz_m: np.ndarray, reflectivity: np.ndarray) -> np.ndarray:
    """Give each point a class, by a network that needs no gradients and has not been exported."""
    view = view_from_above(xyz_m, reflectivity)
    scores = network(torch.tensor(view.grid[None], device=DEVICE))
    return point_classes(scores[0].contiguous().cpu().numpy(), view.places)


def network_of(path: Path) -> Network:
    """The network in an exported file, in evaluation mode, which it must keep.

    The export folds each batch norm into its convolution. So the norms here only add that convolution's bias.
    Features that the file does not take get weights of zero.
    """
    graph = onnx.load(path).graph
    stored = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    try:
        *layers, head = ([stored[name] for name in node.input[1:]] for node in graph.node if node.op_type == "Conv")
        network = Network([len(layers[k][0]) for k in (0, 2, 4, 7, -1)]).eval()
        layers[0][0] = functional.pad(layers[0][0], (0, 0, 0, 0, 0, len(FEATURES) - layers[0][0].shape[1]))
        decoder = [block for pair in zip(network.narrow, network.up, strict=True) for block in pair]
        modules = [module for block in (*network.down, *decoder) for module in block.modules()]
        convolutions = [module for module in modules if isinstance(module, nn.Conv2d)]
        norms = [module for module in modules if isinstance(module, nn.BatchNorm2d)]
        for filters, norm, (weight, bias) in zip(convolutions, norms, layers, strict=True):
            filters.load_state_dict({"weight": weight})
            norm.load_state_dict({"bias": bias, "running_var": torch.ones_like(bias) - norm.eps}, strict=False)
        network.head.load_state_dict(dict(zip(("weight", "bias"), head, strict=True)))
    except (LookupError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: not a network that deltarig trained, so it cannot be trained further") from error
    return network


def scores_at(scores: Tensor, places: Tensor) -> Tensor:
    """Batch x classes x points: the interpolation of `lidar_features.classes_at`, in a form that has a gradient."""
    where = places[:, None, :, :2].flip(-1) * (2 / SIZE) - 1
    columns = functional.grid_sample(scores.flatten(3).permute(0, 3, 1, 2), where, "bilinear", "border", False)
    layers = torch.arange(len(LAYERS_M), device=places.device)[:, None]
    shares = (1 - (places[:, None, :, 2] - layers).abs()).clamp(min=0)
    return (columns[:, :, 0].unflatten(1, (len(LAYERS_M), len(CLASSES))) * shares[:, :, None]).sum(1)
