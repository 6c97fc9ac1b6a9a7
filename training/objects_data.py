"""Labelled scans for the objects model, and the examples that their seeds make."""

import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.core.errors import InputError
from deltarig.perception.objects_detect import find_seeds, inside, turned
from deltarig.sim import traffic
from deltarig.training.sidewalk_data import SINGLES, TRAINING_FOLDERS

IGNORED = -1  # as a kind; as a label, 0 is background and a kind is one more
KITTI_KINDS = {"Pedestrian": 0, "Person_sitting": 0, "Cyclist": 1, "Car": 2, "Van": 2, "Truck": 2}
SEMANTIC_LABELS = {
    IGNORED: (0, 1, 16, 99),
    1: (30, 254),
    2: (31, 32, 253, 255),
    3: (10, 13, 18, 20, 252, 257, 258, 259),
}
TRAINING_SEEDS, VALIDATION_SEEDS, TEST_SEEDS = range(40), range(40, 50), range(100, 140)


class Frame(NamedTuple):
    xyz_m: np.ndarray
    kinds: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray  # of each point that is in no box


def kitti_files(data: Path, part: str) -> list[Path]:
    """`test` is the last third. `validation` is every fourth of the others, and `training` the rest of those."""
    files = sorted((data / "lidar/kitti_boxes").glob("*.npz"))
    if not files:
        raise InputError(f"{data}: no frames in lidar/kitti_boxes")
    seen = files[: math.ceil(len(files) * 2 / 3)]
    return {"test": files[len(seen) :], "validation": seen[3::4], "training": sorted({*seen} - {*seen[3::4]})}[part]


def kitti_frame(path: Path) -> Frame:
    with np.load(path) as file:
        kinds = np.array([KITTI_KINDS.get(name, IGNORED) for name in file["names"]], int)
        return Frame(file["xyz_cm"].T / 100, kinds, file["boxes"], np.where(file["in_camera"], 0, IGNORED))


def _semantic_frame(path: Path) -> Frame:
    with np.load(path) as file:
        theirs = file["label"]
        labels = np.select([np.isin(theirs, each) for each in SEMANTIC_LABELS.values()], list(SEMANTIC_LABELS))
        return Frame(file["xyz_cm"].T / 100, np.zeros(0, int), np.zeros((0, 7)), labels)


def simulated_frame(seed: int, moment: int = 0, height_m: float = traffic.POLE_M) -> Frame:
    xyz_m, kinds, boxes = traffic.view(seed, moment, height_m)
    return Frame(xyz_m, kinds, boxes, np.zeros(len(xyz_m), int))


def _with_people(frame: Frame, chance: np.random.Generator) -> Frame:
    """Real scans hold few people, so stand simulated ones, some in pairs, on their free ground."""
    xyz_m, users = frame.xyz_m, traffic.RoadUsers(random.Random(int(chance.integers(1 << 30))))
    range_m, few = np.hypot(*xyz_m[:, :2].T), xyz_m[::5]
    ground = np.flatnonzero((xyz_m[:, 2] < -1.35) & (range_m > 5) & (range_m < 32) & (frame.labels == 0))
    for x, y, z in xyz_m[chance.choice(ground, 10, p=range_m[ground] ** 2 / np.sum(range_m[ground] ** 2))]:
        near = few[(np.abs(few[:, 0] - x) < 0.6) & (np.abs(few[:, 1] - y) < 0.6), 2]
        if np.all(np.abs(near - z) < 0.2):
            kind, yaw = int(chance.random() < 0.2), chance.uniform(0, math.tau)
            users.add(kind, x, y, z, yaw)
            if not kind and chance.random() < 0.4:
                users.add(kind, x + chance.normal(0, 0.7), y + chance.normal(0, 0.7), z, yaw)
    kinds, boxes = np.array([*frame.kinds, *users.kinds], int), np.reshape([*frame.boxes, *users.boxes], (-1, 7))
    return Frame(traffic.pasted(xyz_m, users, chance), kinds, boxes, frame.labels)


def _varied(frame: Frame, chance: np.random.Generator) -> Frame:
    """Turned against the grid, and thinned."""
    yaw, kept = chance.uniform(0, math.tau), chance.random(len(frame.xyz_m)) < chance.choice((1, 1, 0.6, 0.35))
    xyz_m, boxes = frame.xyz_m[kept], frame.boxes.copy()
    xyz_m[:, :2], boxes[:, :2] = turned(xyz_m[:, :2], yaw), turned(boxes[:, :2], yaw)
    boxes[:, 6] += yaw
    return Frame(xyz_m, frame.kinds, boxes, frame.labels[kept])


def examples_of(frame: Frame, share: float, chance: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Features, labels and boxes as the model gives them (NaN where unknown). `share` of the background is kept."""
    seeds = find_seeds(frame.xyz_m)
    labels, targets = frame.labels[seeds.point], np.full((len(seeds.point), 8), np.nan, np.float32)
    bearing = np.arctan2(seeds.foot_m[:, 1], seeds.foot_m[:, 0])
    for kind, box in zip(frame.kinds, frame.boxes, strict=True):
        own = inside(frame.xyz_m[seeds.point], box, 0.12)
        labels[own] = IGNORED if kind == IGNORED else kind + 1
        offset_m, twice = seeds.level.onto_ground(box[None, :3]) - seeds.foot_m[own], 2 * (box[6] - bearing[own])
        targets[own, :3] = np.column_stack([turned(offset_m[:, :2], -bearing[own]), offset_m[:, 2]])
        targets[own, 3:6], targets[own, 6], targets[own, 7] = np.log(box[3:6]), np.sin(twice), np.cos(twice)
    kept = (labels != IGNORED) & (chance.random(len(labels)) < np.array([share, 1, 1, share])[labels])
    return seeds.features[kept], labels[kept], targets[kept]


def real_examples(files: list[Path], chance: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
    for frame in map(kitti_frame, files):
        for round_ in range(20):
            yield examples_of(_varied(_with_people(frame, chance) if round_ % 2 else frame, chance), 0.7, chance)


def other_examples(data: Path, chance: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
    for folder in (*TRAINING_FOLDERS, SINGLES):
        for path in sorted((data / "lidar/semantickitti" / folder).glob("*.npz")) * 3:
            yield examples_of(_varied(_with_people(_semantic_frame(path), chance), chance), 1, chance)
    for seed in TRAINING_SEEDS:
        for moment, height_m in enumerate([traffic.POLE_M] * 10 + [1.3] * 4):
            yield examples_of(simulated_frame(seed, moment, height_m), 0.3, chance)
