"""What fusion gains over the lidar alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deltarig.offline.fusion.weights import Weights, refine
from deltarig.perception.objects_detect import CLASSES, LEAST_SCORE
from deltarig.training import SIMULATED
from deltarig.training.fusion.cases import LEAST_HELD, TEST_SEEDS, Case, cases_of, semantickitti, simulated
from deltarig.training.measures import average_precision
from deltarig.training.public_scans import TEST_FOLDERS, TRAINING_FOLDERS
from deltarig.training.scoring import Score

DRAWS = 1000


class Result(NamedTuple):
    ap: np.ndarray  # [draw, class], of 100. The first draw is the cases as they are, the rest a bootstrap's
    objects: np.ndarray  # of each class
    found: int  # by the boxes that a user gets
    false: int

    @property
    def mean_ap(self) -> np.ndarray:
        """Of each draw, over the classes that there are."""
        return np.asarray(self.ap[:, self.objects > 0].mean(axis=1))


def fused(case: Case, weights: Weights) -> Case:
    return case._replace(found=refine(case.found, case.evidence, weights))


def _marks(case: Case) -> list[tuple[int, float, bool]]:
    """The class and score of each box that counts, and whether it is right. An object is found only once."""
    free, listed, (kinds, scores, _) = np.ones(len(case.kinds), bool), [], case.found
    for box in np.argsort(-scores, kind="stable"):
        held = case.holds[box] * (free & (case.kinds == kinds[box]))
        right = held.max(initial=0) >= LEAST_HELD
        if right:
            free[held.argmax()] = False
        counts = case.wanted[held.argmax()] if right else case.judged[box]
        if counts:
            listed.append((kinds[box], scores[box], right))
    return listed


def measure(cases: Sequence[Case], draws: int = 0) -> Result:
    """Score the boxes as they are. The same streets get the same draws, so results pair up."""
    groups, group_of = np.unique([case.group for case in cases], return_inverse=True)
    even = np.ones(len(groups))
    times = np.vstack([even, np.random.default_rng(0).multinomial(len(groups), even / len(groups), draws)])
    objects, rows = np.zeros((len(groups), len(CLASSES)), int), []
    for group, case in zip(group_of, cases, strict=True):
        rows += [(*mark, group) for mark in _marks(case)]
        np.add.at(objects[group], case.kinds[case.wanted], 1)
    kinds, scores, right, box_groups = np.reshape(sorted(rows, key=lambda row: -row[1]), (-1, 4)).T
    ap = [
        average_precision(right[kinds == kind], times[:, box_groups[kinds == kind].astype(int)], times @ of_kind)
        for kind, of_kind in enumerate(objects.T)
    ]
    given = right[scores >= LEAST_SCORE]
    return Result(np.transpose(ap), objects.sum(axis=0), int(given.sum()), int((1 - given).sum()))


def gain(before: Sequence[Case], after: Sequence[Case]) -> dict[str, float]:
    """The gain in mean AP. `low` and `high` span 95% of draws of whole streets."""
    gains = measure(after, DRAWS).mean_ap - measure(before, DRAWS).mean_ap
    low, high = np.percentile(gains[1:], (2.5, 97.5)).round(2).tolist()
    return {"gain": round(float(gains[0]), 2), "gain_low": low, "gain_high": high}


def figures(cases: Sequence[Case], weights: Weights) -> dict[str, Any]:
    """Compare the lidar alone, fusion, and a flawless camera, which knows the truth about every box."""
    flawless = [case._replace(found=case.found._replace(score=(case.found.score + case.truth) / 2)) for case in cases]
    results = {"lidar": measure(cases), "fused": measure([fused(case, weights) for case in cases])}
    objects = results["lidar"].objects
    column: dict[str, Any] = {"objects": int(objects.sum())}
    for name, result in results.items():
        column |= {f"{name}_ap": result.mean_ap[0], f"{name}_found": result.found, f"{name}_false": result.false}
        column |= {f"{name}_{CLASSES[kind]}_ap": result.ap[0, kind] for kind in np.flatnonzero(objects)}
    column["flawless_ap"] = measure(flawless).mean_ap[0]
    return {name: round(value, 2) for name, value in column.items()}


def simulated_figures(cases: Sequence[Case], weights: Weights) -> dict[str, Any]:
    """A column for all cases, and one for each condition. Those overlap."""
    parts = {
        "all": cases,
        "day": [case for case in cases if not case.condition.night],
        "night": [case for case in cases if case.condition.night],
        "rough": [case for case in cases if case.condition.rough],
        "rain": [case for case in cases if case.condition.rain],
    }
    return {
        name: figures(part, weights) | gain(part, [fused(case, weights) for case in part])
        for name, part in parts.items()
    }


def score_fusion(data: Path | None, public: str, model_file: Path | None) -> Score:
    """`model_file` takes the place of the objects model."""
    if public == SIMULATED or data is None:
        cases = cases_of(simulated(TEST_SEEDS), model_file)
        return Score(len(cases), simulated_figures(cases, Weights.load()))
    folders = {"unseen": TEST_FOLDERS, "learnt": TRAINING_FOLDERS}
    parts = {name: cases_of(semantickitti(data, each), model_file) for name, each in folders.items()}
    return Score(sum(map(len, parts.values())), {name: figures(part, Weights.load()) for name, part in parts.items()})
