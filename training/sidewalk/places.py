"""Leave each real labelled place out in turn: train on the others, and score on that one."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.training.public_scans import PLACES, SINGLES
from deltarig.training.sidewalk.data import semantic_kitti
from deltarig.training.sidewalk.network import Network, segment_with
from deltarig.training.sidewalk.score import confusion, figures
from deltarig.training.sidewalk.stages import Stages

SINGLES_PLACE = "00"  # the single scans look like its neighbourhood, so they are left out with it


def all_but(left_out: Sequence[str], places: Sequence[str] = PLACES) -> list[str]:
    """List the folders to train on."""
    folders = [place for place in places if place not in left_out]
    return folders if SINGLES_PLACE in left_out else [*folders, SINGLES]


def counts_in(data: Path, place: str, network: Network) -> np.ndarray:
    return confusion(semantic_kitti(data, place), partial(segment_with, network))


def summary(counts: dict[str, np.ndarray]) -> dict[str, Any]:
    """Give each place's mean IoU, their average and the worst, and the figures of all their points together."""
    each = {place: figures(matrix)["sidewalk_mean_iou"] for place, matrix in counts.items()}
    return {
        "average": round(sum(each.values()) / len(each), 4),
        "worst": min(each.values()),
        "places": each,
        "together": figures(np.add.reduce(list(counts.values()))),
    }


def leave_each_out(data: Path, stages: Stages) -> dict[str, Any]:
    """Every place gets the same recipe and the last step's weights, so its labels choose nothing here."""
    seeing, blind = {}, {}
    for place in PLACES:
        folders = all_but([place])
        network = stages.real(folders)
        seeing[place] = counts_in(data, place, network)
        blind[place] = counts_in(data, place, stages.without_reflectivity(network, folders))
    return {"each_place_left_out": summary(seeing), "each_place_left_out_without_reflectivity": summary(blind)}
