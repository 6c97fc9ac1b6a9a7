"""What fusion gains over the lidar alone, and over a fixed trust in the camera."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deltarig.offline.fusion.weights import CONDITIONS, Weights, refine
from deltarig.perception.model import load_model
from deltarig.perception.objects_detect import CLASSES, LEAST_SCORE
from deltarig.training import SIMULATED
from deltarig.training.fusion.cases import LEAST_HELD, TEST_SEEDS, Case, case_of, semantickitti, simulated
from deltarig.training.measures import average_precision
from deltarig.training.public_scans import TEST_FOLDERS, TRAINING_FOLDERS
from deltarig.training.scoring import Score

DRAWS = 1000


class Result(NamedTuple):
    ap: np.ndarray  # [draw, class], of 100. The first draw is the cases as they are, the rest a bootstrap's
    objects: np.ndarray  # [class], like the next two, which are of the boxes that a user gets
    found: np.ndarray
    false: np.ndarray


def _index(case: Case) -> int:
    return 2 * case.condition.night + case.condition.rough


def marks(case: Case, kinds: np.ndarray, scores: np.ndarray) -> list[tuple[int, float, bool]]:
    """The class and score of each box that counts, and whether it is right. An object is found only once."""
    free, listed = np.ones(len(case.kinds), bool), []
    for box in np.argsort(-scores, kind="stable"):
        held = case.holds[box] * (free & (case.kinds == kinds[box]))
        right = held.max(initial=0) >= LEAST_HELD
        if right:
            free[held.argmax()] = False
        counts = case.wanted[held.argmax()] if right else case.judged[box]
        if counts:
            listed.append((kinds[box], scores[box], right))
    return listed


def measure(cases: Sequence[Case], gains: np.ndarray, trust: np.ndarray) -> Result:
    """With `trust` by condition and class, or by class. The same cases get the same draws, so results pair up."""
    trust = np.broadcast_to(trust, (len(CONDITIONS), len(CLASSES)))
    groups, group_of = np.unique([case.group for case in cases], return_inverse=True)
    even = np.ones(len(groups))
    times = np.vstack([even, np.random.default_rng(0).multinomial(len(groups), even / len(groups), DRAWS)])
    objects, rows = np.zeros((len(groups), len(CLASSES)), int), []
    for group, case in zip(group_of, cases, strict=True):
        fused = refine(case.found, case.evidence, gains, trust[_index(case)])
        rows += [(*mark, group) for mark in marks(case, fused.kind, fused.score)]
        np.add.at(objects[group], case.kinds[case.wanted], 1)
    table = np.reshape(sorted(rows, key=lambda row: -row[1]), (-1, 4))
    ap, found, false = [], [], []
    for kind in range(len(CLASSES)):
        _, score, right, group = table[table[:, 0] == kind].T
        ap.append(average_precision(right, times[:, group.astype(int)], times @ objects[:, kind]))
        found.append(int(right[score >= LEAST_SCORE].sum()))
        false.append(int((1 - right[score >= LEAST_SCORE]).sum()))
    return Result(np.transpose(ap), objects.sum(axis=0), np.array(found), np.array(false))


def _flawless(cases: Sequence[Case]) -> Result:
    """With a camera that knows the truth about every box: about as far as scores and classes alone can go."""
    told = [case._replace(evidence=np.where(case.truth, 20.0, -20.0)) for case in cases]
    return measure(told, np.eye(len(CLASSES)), np.ones(len(CLASSES)))


def figures(parts: dict[str, list[Case]], weights: Weights, *, intervals: bool) -> dict[str, Any]:
    """A column for each part. Means are over the classes that it has; `low` and `high` span 95%."""
    table: dict[str, Any] = defaultdict(dict)
    for part, cases in parts.items():
        trusts = {"lidar": np.zeros(len(CLASSES)), "fixed": weights.fixed, "fused": weights.trust}
        results = {name: measure(cases, weights.gains, trust) for name, trust in trusts.items()}
        results["flawless"] = _flawless(cases)
        lidar, column = results["lidar"], table[part]
        present = np.flatnonzero(lidar.objects)
        means = {name: result.ap[:, present].mean(axis=1) for name, result in results.items()}
        column |= {f"{name}_ap": float(mean[0]) for name, mean in means.items()}
        for other in ("lidar", "fixed"):
            gain = means["fused"] - means[other]
            column[f"gain_on_{other}"] = float(gain[0])
            if intervals:
                low, high = np.percentile(gain[1:], (2.5, 97.5)).tolist()
                column |= {f"gain_on_{other}_low": low, f"gain_on_{other}_high": high}
        for kind in present:
            column[f"{CLASSES[kind]}s"] = int(lidar.objects[kind])
            column |= {f"{CLASSES[kind]}_{name}_ap": float(results[name].ap[0, kind]) for name in ("lidar", "fused")}
        for name in ("lidar", "fused"):
            column |= {f"{name}_found": int(results[name].found.sum()), f"{name}_false": int(results[name].false.sum())}
    return dict(table)


def by_condition(cases: Sequence[Case]) -> dict[str, list[Case]]:
    return {name: [case for case in cases if _index(case) == number] for number, name in enumerate(CONDITIONS)}


def score_fusion(data: Path | None, public: str, model_file: Path | None) -> Score:
    """`model_file` takes the place of the objects model."""
    models = load_model("objects", model_file), load_model("street")
    if public == SIMULATED or data is None:
        parts = by_condition([case_of(frame, *models) for frame in simulated(TEST_SEEDS)])
    else:
        folders = {"unseen": TEST_FOLDERS, "learnt": TRAINING_FOLDERS}
        parts = {name: [case_of(one, *models) for one in semantickitti(data, each)] for name, each in folders.items()}
    return Score(sum(map(len, parts.values())), figures(parts, Weights.load(), intervals=public == SIMULATED))
