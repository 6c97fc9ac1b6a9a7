"""Choose fusion's two weights, and the two rivals that it is compared with."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deltarig.core.drafts import whole_file
from deltarig.offline.fusion.weights import Weights
from deltarig.perception.model import load_model
from deltarig.sim.conditions import CONDITIONS, Condition
from deltarig.training.fusion.cases import Case
from deltarig.training.fusion.score import fused, measure

TRUSTS, NEUTRALS = (0.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 13.0), (-0.4, -0.2, -0.1, 0.0, 0.1, 0.2, 0.4)
LEAST_KEPT = 0.95  # of the number of objects that the lidar finds alone: AP does not see a miss at the threshold


def fit(cases: Sequence[Case]) -> Weights:
    """Choose the weights with the best AP, of those that still find enough objects."""
    grid = itertools.starmap(Weights, itertools.product(TRUSTS, NEUTRALS))
    results = {weights: measure([fused(case, weights) for case in cases]) for weights in grid}
    least_found = LEAST_KEPT * measure(cases).found
    allowed = [weights for weights, result in results.items() if result.found >= least_found]
    return max(allowed, key=lambda weights: results[weights].mean_ap[0])


def fit_by_conditions(cases: Sequence[Case], plain: Weights) -> dict[Condition, Weights]:
    """Give each condition in turn the trust that is best for the AP of all cases together."""
    table = dict.fromkeys(CONDITIONS, plain)
    for condition in CONDITIONS:
        trials = [table | {condition: plain._replace(trust=trust)} for trust in (plain.trust, *TRUSTS)]
        ap = [measure([fused(case, trial[case.condition]) for case in cases]).mean_ap[0] for trial in trials]
        table = trials[int(np.argmax(ap))]
    return table


def blinded(cases: Sequence[Case]) -> list[Case]:
    """Give every box the same vote. What is gained then is owed to the boxes' sizes, and not to the picture."""
    return [case._replace(evidence=case.evidence._replace(vote=np.zeros_like(case.evidence.vote))) for case in cases]


def write(weights: Weights, out: Path) -> None:
    card = {"models": {name: load_model(name).sha256 for name in ("objects", "street")}, **weights._asdict()}
    with whole_file(out) as draft:
        draft.write_text(json.dumps(card, indent=2) + "\n", "utf-8")
