"""Train the objects model: a small PointNet that votes for a box from each seed, and a second look at each box."""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from deltarig.core.errors import DeltarigError
from deltarig.kernels.objects import AROUND, CLUSTER, NEAR, ROWS
from deltarig.perception.model import MODELS, Model, load_model
from deltarig.perception.objects_detect import BATCH, CLASSES, OUTPUTS, VIEWS
from deltarig.perception.objects_views import VIEW
from deltarig.training.evaluate.objects import score_kitti, score_pole
from deltarig.training.export import export_model
from deltarig.training.objects_data import TEST_SEEDS, VALIDATION_SEEDS, examples_of, kitti_files, training_frames
from deltarig.training.objects_second import Second, fit_second, looks_of

STEPS, ROUND, WIDTH = 14_000, 200, 64
LICENCE = "CC BY-NC-SA"
DATA = [
    {"name": "KITTI 3D objects", "credit": "A. Geiger, P. Lenz and R. Urtasun, 2012", "licence": LICENCE},
    {"name": "SemanticKITTI", "credit": "J. Behley and others, 2019", "licence": LICENCE},
    {"name": "simulated streets", "credit": "deltarig", "licence": "as deltarig"},
]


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


class Both(nn.Module):
    """The two stages side by side, since a model has one input and one output."""

    def __init__(self, first: First, second: Second) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        seeds, views = values.split([BATCH * ROWS * 3, VIEWS * VIEW], dim=1)
        return torch.cat([self.first(seeds.reshape(BATCH, ROWS, 3)), self.second(views.reshape(VIEWS, VIEW))])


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


def fit(examples: Sequence[tuple[np.ndarray, ...]], steps: int) -> First:
    torch.manual_seed(0)
    features, labels, targets = (torch.from_numpy(np.concatenate(column)) for column in zip(*examples, strict=True))
    network = First()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps, pct_start=0.1)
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
        loss = surprise.mean() + 0.5 * errors.sum(dim=1).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network


def write(network: Both, out: Path, figures: dict[str, Any], **more: Any) -> Model:
    example = np.random.default_rng(0).random((1, BATCH * ROWS * 3 + VIEWS * VIEW)) ** 8
    card: dict[str, Any] = {"task": "objects", "classes": CLASSES, "training_data": DATA, "licence": LICENCE}
    card["input"] = {"features": f"{BATCH} of kernels.objects.describe, {VIEWS} of perception.objects_views.views_of"}
    export_model(network, example, out, figures=figures, **card, **more)
    return load_model("objects", out)


def train(data: Path, out: Path, steps: int, part: str) -> dict[str, Any]:
    """Write the model to `out`, with its figures on this part of the data: `validation` or `test`."""
    files, chance = kitti_files(data, "training"), np.random.default_rng(0)
    files += kitti_files(data, "validation") if part == "test" else []
    first = fit([examples_of(*each, chance) for each in training_frames(data, files, chance)], steps)
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder) / "objects.onnx"
        model = write(Both(first, Second()), draft, {})
        looks = [look for each in training_frames(data, files, chance) for look in looks_of(model, *each, chance)]
        network = Both(first, fit_second(looks, steps, chance))
        model = write(network, draft, {})
    scores = {
        "kitti": score_kitti(model, kitti_files(data, part)),
        "simulated_pole": score_pole(model, TEST_SEEDS if part == "test" else VALIDATION_SEEDS),
    }
    figures = {part: {name: {"frames": score.cases, **score.figures} for name, score in scores.items()}}
    write(network, out, figures, steps=steps)
    return figures


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m deltarig.training.objects", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds lidar/kitti_boxes and lidar/semantickitti")
    parser.add_argument("--out", type=Path, default=MODELS / "objects.onnx", help="default: the shipped model")
    parser.add_argument("--steps", type=int, default=STEPS, help="of each stage")
    parser.add_argument("--no-test", action="store_true", help="hold the validation frames out, and score those")
    options = parser.parse_args(arguments)
    try:
        print(json.dumps(train(options.data, options.out, options.steps, "validation" if options.no_test else "test")))
    except DeltarigError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
