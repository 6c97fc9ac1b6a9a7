"""How far the camera is believed, and what its evidence does to scores."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.offline.fusion.evidence import Evidence
from deltarig.perception.objects_detect import Found

FILE = Path(__file__).with_name("weights.json")
CANDIDATE_SCORE = 0.05  # the lidar's boxes from this score up are looked at


class Weights(NamedTuple):
    trust: float  # log-odds for a whole vote, on a box that is large in the picture
    neutral: float  # the vote that leaves a score as it is

    @classmethod
    def load(cls) -> Weights:
        card = json.loads(FILE.read_bytes())
        return cls(card["trust"], card["neutral"])


def refine(found: Found, evidence: Evidence, weights: Weights) -> Found:
    """Give the same boxes new scores. One that does not show keeps the score that it had."""
    odds = np.exp(weights.trust * evidence.shown * (evidence.vote - weights.neutral))
    return found._replace(score=found.score * odds / (1 + found.score * (odds - 1)))
