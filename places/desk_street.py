"""The desk's street model: a light head on DINOv2. It knows foreign paving better than the on-board one."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional

from deltarig.perception.model import read_weights
from deltarig.perception.sidewalk_classes import CLASSES
from deltarig.places.dino import Dino
from deltarig.places.pretrained import Standardise

SIDE_PX = 420  # of the picture that DINOv2 sees
FEATURES = 384  # of a patch


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1, gap: int = 1) -> nn.Sequential:
    filters = nn.Conv2d(inputs, outputs, size, stride, size // 2 * gap, gap, bias=False)
    return nn.Sequential(filters, nn.GroupNorm(4, outputs), nn.ReLU(inplace=True))


class Head(nn.Module):
    """Scores each class at a quarter of the picture's size."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Dropout(0.1), _layer(FEATURES, 96, size=1))
        self.context = nn.ModuleList(_layer(96, 96, gap=gap) for gap in (1, 3))
        self.coarse = nn.Conv2d(96, len(CLASSES), 1)
        # A kerb is thinner than a patch, so edges come from the picture itself.
        self.edges = nn.Sequential(Standardise(), _layer(3, 8, stride=2), _layer(8, 16, stride=2))
        self.fine = nn.Sequential(_layer(len(CLASSES) + 16, 16), nn.Conv2d(16, len(CLASSES), 1))

    def forward(self, pictures: Tensor, patches: Tensor) -> Tensor:
        """Take pictures [n, 3, H, W] of 0 to 1, and what `Dino.patches` gives for each, stacked."""
        x = self.narrow(patches.float().permute(0, 3, 1, 2) * FEATURES**0.5)
        for layer in self.context:
            x = x + layer(x)
        edges = self.edges(pictures)
        scores = functional.interpolate(self.coarse(x), edges.shape[2:], mode="bilinear")
        return scores + self.fine(torch.cat([scores.softmax(1), edges], 1))


class DeskModel:
    """Stands wherever `perception.street.segment_picture` takes a model."""

    is_thread_safe = False  # PyTorch spreads one picture over the cores already

    def __init__(self, path: Path) -> None:
        weights, self.card = read_weights("street", path)
        self.sha256: str = self.card["sha256"]
        self.input_shape, self.output_shape = (tuple(self.card[end]["shape"]) for end in ("input", "output"))
        self._dino, self._head = Dino(), Head().eval()
        self._head.load_state_dict(load(weights))

    def run(self, array: np.ndarray) -> np.ndarray:
        rgb = np.rint(array[0] * 255).astype(np.uint8).transpose(1, 2, 0)
        with torch.inference_mode():
            patches = torch.from_numpy(self._dino.patches(rgb, SIDE_PX))
            return self._head(torch.from_numpy(array), patches[None]).contiguous().numpy()
