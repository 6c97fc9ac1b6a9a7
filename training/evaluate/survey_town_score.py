"""The parts of the survey's score in simulated towns, and the figures that sum them up."""

from __future__ import annotations

from collections import Counter
from typing import Any

from deltarig.survey.measures import MEASURES
from deltarig.survey.stations import Measures
from deltarig.training.evaluate.survey_tally import Tally
from deltarig.training.evaluate.survey_town import Passage
from deltarig.training.evaluate.survey_town_findings import tally_findings
from deltarig.training.evaluate.survey_town_pieces import (
    JUNCTIONS,
    RAMPS,
    VIEWS,
    tally_corners,
    tally_pieces,
    tally_ramps,
)
from deltarig.training.scoring import WORST, Score

FINDINGS, TWO_RIDES = "findings", "two rides"
PARTS = *VIEWS, JUNCTIONS, RAMPS, FINDINGS, TWO_RIDES
# One long slope fails dozens of pieces, and would hide how gaps, steps, signs and kerbs fare.
SPOTS = [name for name, each in MEASURES.items() if each.worst]


def tally_ride(tallies: dict[str, Tally], passage: Passage, measures: Measures) -> None:
    """Count one ride in a tally for each of `PARTS`."""
    tally_pieces(tallies, passage, measures)
    tally_corners(tallies[JUNCTIONS], passage, measures)
    tally_ramps(tallies[RAMPS], passage, measures)
    tally_findings(tallies[FINDINGS], passage, measures)


def score_of(tallies: dict[str, Tally]) -> Score:
    """Sum the tallies up. The worst cases are those of clear width."""
    counts: Counter[str] = sum((tally.counts for tally in tallies.values()), Counter())
    ranged = [case.holds_truth for name in (*VIEWS, JUNCTIONS) for case in tallies[name].ranged]
    spots = sum(counts[f"barriers, {name}"] for name in SPOTS)
    overall = {
        "barriers": counts["barriers"],
        "share of barriers passed": _ratio(counts["barriers passed"], counts["barriers"]),
        "share of barriers failed": _ratio(counts["barriers failed"], counts["barriers"]),
        "barriers other than slopes": spots,
        "share of those passed": _ratio(sum(counts[f"barriers passed, {name}"] for name in SPOTS), spots),
        "false failures a kilometre": _ratio(counts["false failures"], counts["metres"] / 1000),
        "ranges that hold the truth": _ratio(sum(ranged), len(ranged)),
        "share new or passing": _ratio(counts["new or passing"], counts["findings"]),
    }
    figures: dict[str, Any] = {"overall": overall} | {name: tally.figures() for name, tally in tallies.items()}
    worst = sorted((case for name in VIEWS for case in tallies[name].worst("clear_width_m")), key=lambda c: -c.error)
    pieces = counts["sidewalk"] + counts["no sidewalk"] + counts["pieces"]
    return Score(pieces, figures, worst=[(str(case), case.draw) for case in worst[:WORST]])


def _ratio(count: float, whole: float) -> float | None:
    return count / whole if whole else None
