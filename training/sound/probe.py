"""A linear head on the pretrained layers as they are. It errs on other clips than the fine-tuned network does."""

import torch
from torch import Tensor, nn

from deltarig.kernels.log_mel import to_picture
from deltarig.training.learning import descend
from deltarig.training.mobilenet import Weights, backbone
from deltarig.training.sound.augment import augment

TAPS = (5, 8, 12, 14, 15)  # early layers know texture, late ones shape; later ones would not fit in the file
PITCH_RANGES = 4
DECAY, STEPS = 0.01, 200


def _over_time(cells: Tensor, ranges: int) -> list[Tensor]:
    """The mean and spread of each channel of `cells` [n, channel, band, frame], within each range of pitch."""
    mean = cells.mean(3, keepdim=True)
    spread = ((cells - mean).square().mean(3, keepdim=True) + 1e-6).sqrt()
    return [nn.functional.adaptive_avg_pool2d(part, (ranges, 1)).flatten(1) for part in (mean, spread)]


class Statistics(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        grey = {**weights, "conv_stem.weight": weights["conv_stem.weight"].sum(1, True)}
        self.layers = backbone(grey)[: TAPS[-1] + 1].eval()

    def forward(self, pictures: Tensor) -> Tensor:
        cells, parts = pictures * 4 - 2, _over_time(pictures, 32)
        for number, layer in enumerate(self.layers):
            cells = layer(cells)
            if number in TAPS:
                parts += _over_time(cells, PITCH_RANGES)
        return torch.cat(parts, 1)


@torch.no_grad()
def examples(power: Tensor, targets: Tensor, weights: Weights, copies: int) -> tuple[Tensor, Tensor]:
    """Statistics and soft targets of one fold's clips and augmented copies of them. Clips mix within it alone."""
    torch.manual_seed(0)
    statistics = Statistics(weights).to(power.device, memory_format=torch.channels_last)
    orders = [torch.randperm(len(power)) for _ in range(copies)]
    sets = [(to_picture(power, torch)[:, None], targets), *(augment(power[rows], targets[rows]) for rows in orders)]
    pictures, soft_targets = map(torch.cat, zip(*sets, strict=True))
    return torch.cat([statistics(batch) for batch in pictures.split(256 if power.is_cuda else 4)]), soft_targets


def fit_head(standard: Tensor, targets: Tensor) -> nn.Linear:
    """Logistic regression on standardised statistics."""
    head = nn.Linear(standard.shape[1], targets.shape[1], device=standard.device)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    optimiser = torch.optim.Adam(head.parameters())
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = 3e-3 * (1 - step / STEPS)
        descend(optimiser, nn.functional.cross_entropy(head(standard), targets) + DECAY * head.weight.square().sum())
    return head


def fit_probe(features: Tensor, targets: Tensor, weights: Weights) -> nn.Module:
    scale = nn.BatchNorm1d(features.shape[1], eps=1e-4).to(features.device).eval().requires_grad_(False)
    scale.running_var, scale.running_mean = torch.var_mean(features, 0)
    return nn.Sequential(Statistics(weights), scale, fit_head(scale(features), targets)).to(features.device).eval()
