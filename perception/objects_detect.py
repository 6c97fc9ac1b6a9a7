"""Boxes of road users in one scan: level it, find seeds, let the model judge each, and merge their votes."""

from typing import NamedTuple

import numpy as np

from deltarig.core.errors import InputError
from deltarig.kernels import objects as kernels
from deltarig.perception.model import Model

CLASSES = ("pedestrian", "cyclist", "vehicle")
MERGE_M = (0.45, 0.9, 1.9)  # votes of a class that lie this near are for one object
BATCH, MOST_SEEDS = 64, 640
OUTPUTS = 1 + len(CLASSES) + 8  # background and the classes; centre, log of size, and sine and cosine of twice the yaw
LEAST_SCORE = 0.5


class Level(NamedTuple):
    """From the sensor's frame to one that stands on the ground's plane beneath it."""

    turn: np.ndarray
    height_m: float

    def onto_ground(self, xyz_m: np.ndarray) -> np.ndarray:
        levelled: np.ndarray = xyz_m @ self.turn.T
        levelled[:, 2] += self.height_m
        return levelled

    def to_sensor(self, xyz_m: np.ndarray) -> np.ndarray:
        return np.asarray((xyz_m - (0, 0, self.height_m)) @ self.turn)


class Seeds(NamedTuple):
    level: Level
    point: np.ndarray  # each one's index in the scan
    foot_m: np.ndarray  # N x 3, levelled
    features: np.ndarray
    standing_m: np.ndarray  # levelled x and y of every cell in which something stands


class Found(NamedTuple):
    kind: np.ndarray  # indices of `CLASSES`
    score: np.ndarray
    box: np.ndarray  # N x 7 in the sensor's frame: centre, length, width, height, yaw


def level_of(xyz_m: np.ndarray) -> Level:
    """The plane with most of the tiles' lowest points on it and fewest under it."""
    lowest = kernels.lowest_points(xyz_m)
    low = xyz_m[lowest[lowest >= 0]].astype(float)
    low = low[np.hypot(low[:, 0], low[:, 1]) < 25]
    if len(low) < 3:
        return Level(np.eye(3, dtype=np.float32), 0.0)
    terms = np.column_stack([low[:, :2], np.ones(len(low))])
    trios = np.random.default_rng(0).integers(len(low), size=(96, 3))
    planes = np.linalg.solve(terms[trios] + 1e-6 * np.eye(3), low[trios, 2:])[..., 0]
    above_m = low[:, 2] - planes @ terms.T
    plane = planes[np.argmax((np.abs(above_m) < 0.12).sum(axis=1) - (above_m < -0.3).sum(axis=1))]
    for _ in range(2):
        on = np.abs(low[:, 2] - terms @ plane) < 0.15
        plane = np.linalg.lstsq(terms[on], low[on, 2])[0]
    up = np.array([-plane[0], -plane[1], 1]) / np.hypot(1, np.hypot(*plane[:2]))
    left = np.cross(up, (1, 0, 0)) / np.hypot(*up[1:])
    return Level(np.array([np.cross(left, up), left, up], np.float32), float(-plane[2] * up[2]))


def find_seeds(xyz_m: np.ndarray) -> Seeds:
    """Where in a scan [N, 3] something of a road user's height stands. The nearest `MOST_SEEDS` are kept."""
    xyz_m = np.array(xyz_m, np.float32, order="C")
    level = level_of(xyz_m)
    with np.errstate(invalid="ignore", over="ignore"):
        levelled = level.onto_ground(xyz_m)
    points, starts, top, top_m = kernels.standing_points(levelled, kernels.ground_heights(levelled))
    cells = np.flatnonzero(top_m > 0)
    cluster = kernels.clusters_of(cells, top_m)
    seeds = kernels.seeds_of(cells[np.argsort(-top_m[cells], kind="stable")], top_m, cluster, starts)
    seeds = seeds[np.argsort(np.hypot(*levelled[top[seeds], :2].T), kind="stable")[:MOST_SEEDS]]
    foot_m = levelled[top[seeds]]
    foot_m[:, 2] -= top_m[seeds]
    features = kernels.describe(foot_m, points, starts, cluster, level.height_m)
    return Seeds(level, top[seeds], foot_m, features, levelled[top[cells[top_m[cells] > 0.6]], :2])


def turned(xy: np.ndarray, angle_rad: np.ndarray | float) -> np.ndarray:
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return np.stack([xy[..., 0] * cos - xy[..., 1] * sin, xy[..., 0] * sin + xy[..., 1] * cos], axis=-1)


def inside(xy_m: np.ndarray, box: np.ndarray, margin_m: float = 0.0) -> np.ndarray:
    """Which points lie within a box, seen from above."""
    return np.asarray((np.abs(turned(xy_m[:, :2] - box[:2], -box[6])) <= box[3:5] / 2 + margin_m).all(axis=1))


def detect(model: Model, seeds: Seeds, least_score: float = LEAST_SCORE) -> Found:
    """The objects among the seeds, surest first."""
    shapes = (BATCH, kernels.ROWS, 3), (BATCH, OUTPUTS)
    if (model.input_shape, model.output_shape) != shapes:
        raise InputError(f"an objects model turns the shape {shapes[0]} into {shapes[1]}; this one does not")
    count = len(seeds.features)
    padded = np.pad(seeds.features, ((0, BATCH - count % BATCH), (0, 0), (0, 0)))
    out = np.concatenate([model.run(batch) for batch in padded.reshape(-1, *shapes[0])])[:count].astype(float)
    odds = np.exp(out[:, :4] - out[:, :4].max(axis=1, keepdims=True))
    kind, score = odds[:, 1:].argmax(axis=1), odds[:, 1:].max(axis=1) / odds.sum(axis=1)
    bearing = np.arctan2(seeds.foot_m[:, 1], seeds.foot_m[:, 0])
    centre_m = seeds.foot_m + np.column_stack([turned(out[:, 4:6], bearing), out[:, 6]])
    votes = np.column_stack([centre_m, np.exp(out[:, 7:10].clip(-3, 3)), turned(out[:, [11, 10]], 2 * bearing)])

    waiting, kinds, scores, boxes = np.argsort(-score, kind="stable"), [], [], []
    while len(waiting) and score[best := waiting[0]] >= least_score:
        near = np.hypot(*(votes[waiting, :2] - votes[best, :2]).T) < MERGE_M[kind[best]]
        same = near & (kind[waiting] == kind[best])
        voters = waiting[same]
        mean = np.average(votes[voters], axis=0, weights=score[voters] ** 2)
        box = np.append(mean[:6], np.arctan2(mean[7], mean[6]) / 2)
        waiting = waiting[~same & ~inside(votes[waiting], box)]
        # A vehicle gets many votes, so their mean tells it from one odd corner of a hedge.
        scores.append((score[best] + np.average(score[voters], weights=score[voters])) / 2)
        kinds.append(kind[best])
        boxes.append(box)
    found = Found(np.array(kinds, int), np.array(scores), np.reshape(boxes, (-1, 7)))
    found.box[:, :3] = seeds.level.to_sensor(found.box[:, :3])
    kept = np.argsort(-found.score, kind="stable")[: np.count_nonzero(found.score >= least_score)]
    return Found(*(column[kept] for column in found))
