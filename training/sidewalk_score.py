"""How well classes agree with labels, point by point."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from deltarig.perception.sidewalk_classes import CLASSES, ROAD, SIDEWALK
from deltarig.training.sidewalk_data import IGNORED, Cloud

WITHIN_M = 30.0


def confusion(clouds: Iterable[Cloud], segment: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Counts of the labelled points within reach, by true class and then by the class that `segment` gives."""
    counts = np.zeros((len(CLASSES), len(CLASSES)), int)
    for cloud in clouds:
        classes = segment(cloud.xyz_m, cloud.reflectivity)
        scored = (cloud.label != IGNORED) & (np.hypot(cloud.xyz_m[:, 0], cloud.xyz_m[:, 1]) <= WITHIN_M)
        np.add.at(counts, (cloud.label[scored], classes[scored]), 1)
    return counts


def figures(counts: np.ndarray) -> dict[str, Any]:
    """The figures of a confusion matrix. A class with no true point has no IoU."""
    both, true = np.diag(counts), counts.sum(axis=1)
    either = true + counts.sum(axis=0) - both
    rest_iou = (counts.sum() - either[SIDEWALK]) / (counts.sum() - both[SIDEWALK])
    return {
        "two_class_mean_iou": round(float(both[SIDEWALK] / either[SIDEWALK] + rest_iou) / 2, 3),
        "road_called_sidewalk": round(float(counts[ROAD, SIDEWALK] / true[ROAD]), 3),
        "iou": {name: round(float(both[k] / either[k]), 3) for k, name in enumerate(CLASSES) if true[k]},
        "points": dict(zip(CLASSES, true.tolist(), strict=True)),
    }
