"""How well classes agree with labels, point by point."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from deltarig.perception.sidewalk_classes import CLASSES, OBSTACLE, PERSON
from deltarig.training import measures
from deltarig.training.sidewalk.data import Cloud
from deltarig.training.sidewalk.scans import Rig, any_rig, simulated_scan

WITHIN_M = 30.0


def confusion(clouds: Iterable[Cloud], segment: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Counts of the labelled points within reach, by true class and then by the class that `segment` gives."""
    counts = np.zeros((len(CLASSES), len(CLASSES)), int)
    for cloud in clouds:
        near = np.hypot(cloud.xyz_m[:, 0], cloud.xyz_m[:, 1]) <= WITHIN_M
        counts += measures.confusion(cloud.label[near], segment(cloud.xyz_m, cloud.reflectivity)[near])
    return counts


def figures(counts: np.ndarray) -> dict[str, Any]:
    """The figures that a card gives."""
    every = measures.segmentation_figures(counts)
    chosen = {name: every[name] for name in ("sidewalk_mean_iou", "road_as_sidewalk", "critical_false_safe", "iou")}
    return chosen | {"obstacle_as_person": measures.share(counts[OBSTACLE, PERSON], counts[OBSTACLE].sum())}


def unseen_streets(count: int, rig: Rig | None = None) -> Iterator[Cloud]:
    """A scan of each of some simulated streets that training never uses, from this rig or from any."""
    for seed in range(count):
        chance = np.random.default_rng(seed)
        yield simulated_scan(seed, rig or any_rig(chance), chance)
