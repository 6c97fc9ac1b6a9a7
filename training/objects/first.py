"""The objects model's first stage: a small PointNet that votes for a box from each seed."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from deltarig.kernels.objects import AROUND, CLUSTER, NEAR
from deltarig.perception.objects_detect import OUTPUTS
from deltarig.training.learning import one_cycle

ROUND, WIDTH = 200, 64


class First(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.groups = nn.ModuleList(
            nn.Sequential(nn.Linear(3, 32), nn.ReLU(inplace=True), nn.Linear(32, WIDTH, bias=False)) for _ in range(3)
        )
        layers = [nn.BatchNorm1d(3 * WIDTH + 6)]
        for before, after in ((3 * WIDTH + 6, 256), (256, 192), (192, 128)):
            layers += [nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU()]
        self.head = nn.Sequential(*layers, nn.Linear(128, OUTPUTS))
        self.register_buffer("middle_m", torch.tensor([0.0, 0.0, 1.1]))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        *groups, facts = rows.split([NEAR, CLUSTER, AROUND, 2], dim=1)
        pooled = [
            net((points - self.middle_m) * gain).max(dim=1).values
            for net, points, gain in zip(self.groups, groups, (3.0, 1.2, 1.0), strict=True)
        ]
        return self.head(torch.cat([*pooled, facts.flatten(1)], dim=1))


def _vary(rows: torch.Tensor, boxes: torch.Tensor) -> None:
    """Mirror, scale and lift each example with its box."""
    side = torch.randint(2, (len(rows),)) * 2.0 - 1
    scale, lift_m = 1 + 0.04 * torch.randn(len(rows), 1), 0.04 * torch.randn(len(rows), 1)
    rows[:, :-2] *= (scale * torch.stack([side.abs(), side, side.abs()], dim=1))[:, None]
    rows[:, :-2, 2] += lift_m
    rows[:, -2:] += 0.07 * torch.randn(len(rows), 2, 3)
    boxes[:, :3] *= scale
    boxes[:, 2:3] += lift_m
    boxes[:, 3:6] += scale.log()
    boxes[:, [1, 6]] *= side[:, None]


def fit_first(examples: Sequence[tuple[np.ndarray, ...]], steps: int) -> First:
    torch.manual_seed(0)
    features, labels, targets = (torch.from_numpy(np.concatenate(column)) for column in zip(*examples, strict=True))
    network = First()
    learn = one_cycle(torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True), 6e-3, steps)
    usual, hardness = torch.tensor([1, 0.9, 0.5, 0.45])[labels], torch.full((len(labels),), 0.1)
    # A person's box is small, so the same error in metres costs it more.
    weights = torch.tensor(
        [[0.0] * 8, [6, 6, 2, 3, 2, 2, 0.5, 0.5], [2, 2, 2, 1, 1, 2, 1, 1], [1.5, 1.5, 2, 2, 2, 2, 1, 1]]
    )
    for step in range(steps):
        if not step % ROUND:  # most of the background is easy, so draw what was last got wrong more often
            chances = usual * torch.where(labels == 0, 0.1 + 3 * hardness, 1 + hardness)
            drawn = torch.multinomial(chances, ROUND * 128, replacement=True).split(128)
        batch = drawn[step % ROUND]
        rows, label, boxes = features[batch], labels[batch], targets[batch]
        _vary(rows, boxes)
        out = network(rows)
        errors = (out[:, 4:] - boxes.nan_to_num()).abs() * boxes.isfinite() * weights[label]
        surprise = nn.functional.cross_entropy(out[:, :4], label, reduction="none")
        hardness[batch] = (hardness[batch] + surprise.detach().clamp(max=1)) / 2
        learn(surprise.mean() + 0.5 * errors.sum(dim=1).mean())
    return network
