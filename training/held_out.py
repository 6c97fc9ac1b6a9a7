"""How a user's labels are parted for training, and how the best weights are told: the same for every model."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from deltarig.core.errors import InputError
from deltarig.offline.labels.folder import UNCHECKED, LabelledFrame
from deltarig.perception.sidewalk_classes import CLASSES, ROAD, SIDEWALK

HELD_OUT_SHARE = 0.2
NEAR_COPY_NS = 2_250_000_000  # two frames that one carry reaches are up to 2 s apart, give or take a stamp
NO_BETTER = "nothing did better on the held-out frames than the start, so the model keeps those weights"


def split(labels: Sequence[LabelledFrame]) -> tuple[list[LabelledFrame], list[LabelledFrame], list[LabelledFrame]]:
    """Part labels into checked, unchecked and held-out ones. Near copies of a held-out frame are in no part."""
    checked = [each for each in labels if each.about.get("source") not in UNCHECKED]
    if len(checked) < 2:
        raise InputError(f"training needs 2 or more clicked or imported frames, and there are {len(checked)}")
    first = len(checked) - math.ceil(len(checked) * HELD_OUT_SHARE)
    held_out = checked[first:]
    taught = without_near_copies(checked[:first], held_out)
    if not taught:
        raise InputError("every frame to train on is within 2 s of a held-out one; label frames further apart")
    unchecked = [each for each in labels if each.about.get("source") in UNCHECKED]
    return taught, without_near_copies(unchecked, held_out), held_out


def without_near_copies(labels: Iterable[LabelledFrame], others: Iterable[LabelledFrame]) -> list[LabelledFrame]:
    """Leave out the frames that are within 2 s of one of the others in the same ride, whatever their source."""
    stamps_ns = defaultdict(list)
    for about in (each.about for each in others):
        if "stamp_ns" in about:
            stamps_ns[about.get("ride")].append(about["stamp_ns"])

    def is_near(about: dict[str, Any]) -> bool:
        if "stamp_ns" not in about:
            return False
        return any(abs(about["stamp_ns"] - other_ns) < NEAR_COPY_NS for other_ns in stamps_ns[about.get("ride")])

    return [each for each in labels if not is_near(each.about)]


def require_both(part: str, classes: Iterable[Any]) -> None:
    """With sidewalk or road alone, calling everything that would pass for perfect."""
    lacking = {SIDEWALK, ROAD}
    for each in classes:
        lacking -= set(np.unique(np.asarray(each)).tolist())
        if not lacking:
            return
    raise InputError(f"the {part} frames have no {CLASSES[max(lacking)]} labelled; label both sidewalk and road")


def merit(figures: dict[str, Any]) -> float:
    """Calling road sidewalk is the dangerous error, so it counts a second time. A figure may be undefined."""
    return (figures["sidewalk_mean_iou"] or 0) - (figures["road_as_sidewalk"] or 0)


def seen(card: dict[str, Any], labels: Iterable[LabelledFrame] = ()) -> list[str]:
    """The frames that a model was trained on or chosen by, and these too; for its card, and for `eval` to leave out."""
    return sorted({*card.get("seen_frames", []), *(each.fingerprint for each in labels)})
