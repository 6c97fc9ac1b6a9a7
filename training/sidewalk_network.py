"""A small U-Net over the view from above, and its training."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from deltarig.kernels.lidar_features import FEATURES, LAYERS_M, SIZE
from deltarig.perception.sidewalk_classes import CLASSES
from deltarig.training.sidewalk_data import IGNORED

WIDTHS = (32, 48, 64, 96)  # multiples of 16, which ONNX Runtime convolves fastest
PEAK_RATE = 4e-3
CHECKPOINT_STEPS = 500


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2 * dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_convolution(width, width), _convolution(width, width, dilation=2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class Network(nn.Module):
    """From batch x FEATURES x SIZE x SIZE to batch x side x side x layers x classes, at half the resolution."""

    def __init__(self) -> None:
        super().__init__()
        a, b, c, d = WIDTHS
        self.down = nn.ModuleList(
            [
                nn.Sequential(_convolution(len(FEATURES), a, 4, 2), _convolution(a, a)),
                nn.Sequential(_convolution(a, b, stride=2), _convolution(b, b)),
                nn.Sequential(_convolution(b, c, stride=2), Residual(c)),
                nn.Sequential(_convolution(c, d, stride=2), Residual(d), nn.Dropout2d(0.1)),
            ]
        )
        self.narrow = nn.ModuleList(_convolution(wide, slim, 1) for wide, slim in ((d, c), (c, b), (b, a)))
        self.up = nn.ModuleList([_convolution(c, c), _convolution(b, b), _convolution(a, a // 2)])
        self.head = nn.Conv2d(a // 2, len(LAYERS_M) * len(CLASSES), 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            skips.append(x := stage(x))
        for narrow, up, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            x = up(functional.interpolate(narrow(x), scale_factor=2.0) + skip)
        return self.head(x).permute(0, 2, 3, 1).reshape(-1, SIZE // 2, SIZE // 2, len(LAYERS_M), len(CLASSES))


def scores_at(scores: Tensor, places: Tensor) -> Tensor:
    """Batch x classes x points: the interpolation of `lidar_features.classes_at`, in a form that has a gradient."""
    where = places[:, None, :, :2].flip(-1) * (2 / SIZE) - 1
    columns = functional.grid_sample(scores.flatten(3).permute(0, 3, 1, 2), where, "bilinear", "border", False)
    layers = torch.arange(len(LAYERS_M), device=places.device)[:, None]
    shares = (1 - (places[:, None, :, 2] - layers).abs()).clamp(min=0)
    return (columns[:, :, 0].unflatten(1, (len(LAYERS_M), len(CLASSES))) * shares[:, :, None]).sum(1)


def _loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, and a soft IoU that makes the rare classes count."""
    known = (labels != IGNORED)[:, None]
    truth = labels[:, None] == torch.arange(len(CLASSES), device=labels.device)[:, None]
    logs = scores.log_softmax(1)
    belief = logs.exp() * known
    both = (belief * truth).sum((0, 2))
    either = belief.sum((0, 2)) + truth.sum((0, 2)) - both
    return -(logs * truth).sum() / known.sum().clamp(min=1) + 1 - ((both + 20) / (either + 20)).mean()


def _mirrored(grids: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    for axis in (0, 1):
        flip = torch.rand(len(grids), 1, device=grids.device) < 0.5
        grids = torch.where(flip[..., None, None], grids.flip(2 + axis), grids)
        places[..., axis] = torch.where(flip, SIZE - places[..., axis], places[..., axis])
    return grids, places


def _spliced(grids: Tensor, places: Tensor, labels: Tensor, share: float) -> tuple[Tensor, Tensor, Tensor]:
    """Give some examples one side or end of their neighbour's street, so that no place can be learnt by heart."""
    axis = int(torch.rand(()) < 0.4)  # 0 cuts along the street
    cut = torch.randint(SIZE * 3 // 8, SIZE * 5 // 8, (len(grids), 1), device=grids.device)
    cut = torch.where(torch.rand(cut.shape, device=grids.device) < share, cut, SIZE + 1)
    own = torch.arange(SIZE, device=grids.device) < cut
    grids = torch.where(own[:, None, :, None] if axis else own[:, None, None, :], grids, grids.roll(1, 0))
    kept = torch.cat([places[..., 1 - axis] < cut, places.roll(1, 0)[..., 1 - axis] >= cut], 1)
    places, labels = (torch.cat([column, column.roll(1, 0)], 1) for column in (places, labels))
    return grids, places, labels.masked_fill(~kept, IGNORED)


def train(
    examples: Callable[[], np.ndarray], steps: int, batch: int, checkpoint: Path, spliced_share: float = 0.5
) -> Network:
    """Train, on the GPU if there is one. Goes on from `checkpoint`, and asks for examples only if steps remain."""
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    has_bfloat16 = device.type == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported()  # emulated, it is slower
    torch.backends.cudnn.benchmark = True
    network = Network().to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, device)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["step"]
        torch.manual_seed(done)
    if done == steps:
        return network.eval()
    pool = examples()
    columns = [torch.tensor(pool[name], device=device) for name in ("grid", "places", "labels")]
    for step in range(done + 1, steps + 1):
        optimiser.param_groups[0]["lr"] = PEAK_RATE * min(20 * step / steps, (1 + math.cos(math.pi * step / steps)) / 2)
        chosen = torch.randint(len(pool), (batch,), device=device)
        grids, places, labels = (column[chosen] for column in columns)
        grids, places, labels = _spliced(*_mirrored(grids, places), labels, spliced_share)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16):
            scores = network(grids.contiguous(memory_format=torch.channels_last) / 127)
        loss = _loss(scores_at(scores.float(), places), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % CHECKPOINT_STEPS == 0 or step == steps:
            print(f"step {step} of {steps}: loss {loss.item():.3f}", flush=True)
            unfinished = checkpoint.with_suffix(".part")
            torch.save({"network": network.state_dict(), "optimiser": optimiser.state_dict(), "step": step}, unfinished)
            unfinished.replace(checkpoint)
    return network.eval()
