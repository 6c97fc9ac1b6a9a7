"""Score a simple baseline on the test scans: a classifier that sees one point, its cell's features and its place."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from deltarig.core.errors import DeltarigError
from deltarig.kernels.lidar_features import FEATURES, SIZE, view_from_above
from deltarig.perception.sidewalk_classes import BACKGROUND, CLASSES
from deltarig.training.sidewalk_data import IGNORED, SINGLES, TEST_FOLDERS, TRAINING_FOLDERS, Cloud, semantic_kitti
from deltarig.training.sidewalk_score import confusion, figures

STEPS, BATCH, WIDTH = 3000, 1024, 64


def _described(xyz_m: np.ndarray, reflectivity: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """A row for each point on the grid, and which points those are."""
    view = view_from_above(xyz_m, reflectivity)
    on_grid = view.places[:, 0] >= 0
    places = view.places[on_grid]
    row, column = places[:, :2].astype(int).T
    rows = np.column_stack([view.grid[:, row, column].T, np.abs(places[:, :2] * 2 / SIZE - 1), places[:, 2]])
    return torch.from_numpy(rows), on_grid


def fit(clouds: list[Cloud]) -> nn.Module:
    torch.manual_seed(0)
    described = [(*_described(cloud.xyz_m, cloud.reflectivity), cloud.label) for cloud in clouds]
    rows = torch.cat([each[::4] for each, *_ in described])
    labels = torch.cat([torch.tensor(label[on_grid][::4]) for _, on_grid, label in described]).long()
    hidden = nn.Linear(len(FEATURES) + 3, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
    network = nn.Sequential(*hidden, nn.Linear(WIDTH, len(CLASSES)))
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, STEPS)
    for chosen in torch.randint(len(rows), (STEPS, BATCH)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(rows[chosen]), labels[chosen], ignore_index=IGNORED).backward()
        optimiser.step()
        schedule.step()
    return network.requires_grad_(False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m deltarig.training.sidewalk_baseline", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the data folder")
    data = parser.parse_args().data
    try:
        singles = semantic_kitti(data, SINGLES)
        training = [cloud for folder in TRAINING_FOLDERS for cloud in semantic_kitti(data, folder)[::3]]
        test = [cloud for folder in TEST_FOLDERS for cloud in semantic_kitti(data, folder)]
    except DeltarigError as error:
        parser.exit(2, f"{error}\n")
    network = fit(training + singles * 3)

    def segment(xyz_m: np.ndarray, reflectivity: np.ndarray) -> np.ndarray:
        rows, on_grid = _described(xyz_m, reflectivity)
        classes = np.full(len(xyz_m), BACKGROUND, np.uint8)
        classes[on_grid] = network(rows).argmax(1).numpy()
        return classes

    print(json.dumps(figures(confusion(test, segment)), indent=2))


if __name__ == "__main__":
    main()
