"""How good an objects model is: F1 on real KITTI frames, and average precision from a simulated pole."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.perception.model import Model
from deltarig.perception.objects_detect import CLASSES, LEAST_SCORE, Found, detect, find_seeds, inside, turned
from deltarig.training import objects_data
from deltarig.training.objects_data import Frame

WITHIN_M, LEAST_RETURNS = 30.0, 10
CAMERA_RAD = np.radians(40)  # half of what KITTI's camera sees
_SAMPLES = np.stack(np.meshgrid(*[(np.arange(48) + 0.5) / 48 - 0.5] * 2), axis=-1).reshape(-1, 2)

Counted = Callable[[np.ndarray], bool]


def iou(a: np.ndarray, b: np.ndarray) -> float:
    """Of two upright boxes, in 3D. Their common area is sampled on a grid of 48 x 48."""
    if np.hypot(*(a[:2] - b[:2])) > a[3] + b[3]:
        return 0.0
    area = inside(turned(_SAMPLES * a[3:5], a[6]) + a[:2], b).mean() * a[3] * a[4]
    common = area * max(0, min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2))
    return float(common / (a[3:6].prod() + b[3:6].prod() - common))


def _matches(
    found: Found, frame: Frame, kind: int, fit: Callable[..., float], wanted: Counted, judged: Counted
) -> tuple[list[tuple[float, bool]], int]:
    """(score, right) of each box, and how many were to be found. A box fits a true one if `fit` is positive.

    One that fits a truth that is not `wanted` counts neither way, nor does a wrong one that is not `judged`.
    """
    truths, marks = list(frame.boxes[frame.kinds == kind]), []
    total = sum(map(wanted, truths))
    for score, box in zip(found.score[found.kind == kind], found.box[found.kind == kind], strict=True):
        fits = [fit(box, truth) for truth in truths]
        if fits and max(fits) > 0:
            if wanted(truths.pop(int(np.argmax(fits)))):
                marks.append((score, True))
        elif judged(box):
            marks.append((score, False))
    return marks, total


def _within(box: np.ndarray) -> bool:
    return bool(np.hypot(*box[:2]) < WITHIN_M)


def _in_view(box: np.ndarray) -> bool:
    return _within(box) and bool(abs(np.arctan2(box[1], box[0])) < CAMERA_RAD)


def _by_distance(found: Found, frame: Frame, kind: int) -> tuple[list[tuple[float, bool]], int]:
    return _matches(found, frame, kind, lambda a, b: 1 - np.linalg.norm(a[:3] - b[:3]), _in_view, _in_view)


def _by_overlap(found: Found, frame: Frame, kind: int) -> tuple[list[tuple[float, bool]], int]:
    def seen(box: np.ndarray) -> bool:
        near = frame.xyz_m[np.abs(frame.xyz_m[:, 0] - box[0]) < box[3] + 1]
        returns = (
            inside(near, box, 0.05) & (near[:, 2] > box[2] - box[5] / 2 + 0.1) & (near[:, 2] < box[2] + box[5] / 2)
        )
        return _within(box) and int(returns.sum()) >= LEAST_RETURNS

    return _matches(found, frame, kind, lambda a, b: iou(a, b) - 0.5, seen, _within)


def figures(model: Model, data: Path, part: str) -> dict[str, Any]:
    """For `part`, which is `validation` or `test`."""
    seeds = objects_data.TEST_SEEDS if part == "test" else objects_data.VALIDATION_SEEDS
    sets = (
        ("kitti", map(objects_data.kitti_frame, objects_data.kitti_files(data, part)), _by_distance, LEAST_SCORE),
        ("simulated_pole", map(objects_data.simulated_frame, seeds), _by_overlap, 0.05),
    )
    result: dict[str, Any] = {}
    for name, frames, match, least_score in sets:
        pairs = [(detect(model, find_seeds(frame.xyz_m), least_score), frame) for frame in frames]
        result[name] = {"frames": len(pairs)}
        for kind, label in enumerate(CLASSES):
            marks, totals = zip(*(match(found, frame, kind) for found, frame in pairs), strict=True)
            right = np.array([hit for _, hit in sorted((m for each in marks for m in each), reverse=True)], bool)
            total, hits = int(sum(totals)), int(right.sum())
            if name == "kitti":
                figure = {
                    "found": hits,
                    "false": len(right) - hits,
                    "f1": round(2 * hits / max(1, total + len(right)), 3),
                }
            else:
                precision = np.maximum.accumulate((right.cumsum() / np.arange(1, len(right) + 1))[::-1])[::-1]
                figure = {"ap": round(100 * float(precision[right].sum()) / max(1, total), 1)}
            result[name][label] = {"objects": total, **figure}
    return result
