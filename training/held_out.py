"""How a user's labels are parted for training, and how the best weights are told: the same for every model."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from deltarig.core.errors import InputError
from deltarig.offline.geometry import distance_m
from deltarig.offline.labels.folder import IMPORTED, MODEL_LABELLED, UNCHECKED, VALIDATION, LabelledFrame
from deltarig.perception.sidewalk_classes import CLASSES, ROAD, SIDEWALK

HELD_OUT_SHARE = 0.2
NEAR_COPY_NS = 2_250_000_000  # two frames that one carry reaches are up to 2 s apart, give or take a stamp
SAME_PLACE_M, APART_M = 3.0, 30.0  # a scan is scored as far as the second
MOST_SET_ASIDE = 30  # frames that are scored
NO_BETTER = "nothing did better on the held-out frames than the start, so the model keeps those weights"


def split(labels: Sequence[LabelledFrame]) -> tuple[list[LabelledFrame], list[LabelledFrame], list[LabelledFrame]]:
    """Part labels into the most trusted, the less trusted and the held-out ones. Near copies of those are in no part.

    The most trusted are the checked frames, or with none of them, those that the survey's map labelled. The frames of
    a data set's validation split are never taught.
    """
    validation = [each for each in labels if each.about.get("split") == VALIDATION]
    labels = [each for each in labels if each.about.get("split") != VALIDATION]
    checked = [each for each in labels if each.about.get("source") not in UNCHECKED]
    unchecked = [each for each in labels if each.about.get("source") in UNCHECKED and not is_mapped(each)]
    mapped = [each for each in labels if is_mapped(each)]
    if not mapped and not validation and len(checked) < 2:
        if any("split" in each.about for each in labels):
            raise InputError("the data set is too small to have a validation split; correct 2 masks, or add --rides")
        raise InputError(f"training needs 2 or more clicked or imported frames, and there are {len(checked)}")
    first = len(checked) - math.ceil(len(checked) * HELD_OUT_SHARE) if len(checked) > 1 else len(checked)
    far, aside = by_place(mapped) if mapped else ([], [])
    held_out = checked[first:] + aside + [each for each in validation if each.about["source"] not in UNCHECKED]
    held_out = held_out or _thinned(validation)
    taught, others, far = (without_near_copies(each, held_out) for each in (checked[:first], unchecked, far))
    if validation and not taught and not far:
        far, others = others, []
    if not taught and not far:
        raise InputError("every frame to train on is within 2 s of a held-out one; label frames further apart")
    return (taught, others + far, held_out) if taught else (far, others, held_out)


def is_mapped(label: LabelledFrame) -> bool:
    """Whether the survey's map labelled a frame, which then has its place."""
    return "world_m" in label.about


def by_place(labels: Sequence[LabelledFrame]) -> tuple[list[LabelledFrame], list[LabelledFrame]]:
    """Part mapped frames into those to teach and those set aside, which are `APART_M` from each other.

    Places are set aside from the last ride's end backwards, with every pass of them, until they hold a fifth of the
    frames that show a sidewalk.
    """
    abouts = [each.about for each in labels]
    apart_m, has_sidewalk = _apart_m(abouts), np.array([about["has_sidewalk"] for about in abouts])
    aside = np.zeros(len(labels), bool)
    for last in np.flatnonzero(has_sidewalk)[::-1]:
        if has_sidewalk[aside].sum() < HELD_OUT_SHARE * has_sidewalk.sum():
            aside |= apart_m[last] < SAME_PLACE_M
    far = apart_m[aside].min(axis=0, initial=np.inf) >= APART_M
    if not (far & has_sidewalk).any():
        raise InputError("the rides show too little sidewalk to set some aside; ride along 100 m of it or more")
    return list(compress(labels, far)), _thinned(list(compress(labels, aside)))


def _thinned(labels: list[LabelledFrame]) -> list[LabelledFrame]:
    return labels[:: math.ceil(len(labels) / MOST_SET_ASIDE)]


def _apart_m(abouts: Sequence[dict[str, Any]]) -> np.ndarray:
    """Measure from each frame to each. A ride with no fixes is taken to be far from all others."""
    rides, world_m = (np.array([about[name] for about in abouts]) for name in ("ride", "world_m"))
    lat_deg, lon_deg = np.array([about["lat_lon_deg"] or (np.nan, np.nan) for about in abouts]).T
    on_earth_m = np.nan_to_num(distance_m(lat_deg[:, None], lon_deg[:, None], lat_deg, lon_deg), nan=np.inf)
    return np.where(rides[:, None] == rides, np.linalg.norm(world_m[:, None] - world_m, axis=2), on_earth_m)


def own_data(taught: Sequence[LabelledFrame]) -> list[dict[str, str]]:
    """Describe the user's frames, as a card lists its training data."""
    sources = Counter(_source(each) for each in taught)
    terms = {"credit": "their owner", "licence": "as their owner states"}
    return [{"name": f"Own frames: {count} {source}", **terms} for source, count in sources.items()]


def _source(label: LabelledFrame) -> str:
    about = label.about
    if is_mapped(label):
        return f"{MODEL_LABELLED} by the survey's map of their rides, from {about['teacher']}"
    return str(about.get("source", IMPORTED))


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
