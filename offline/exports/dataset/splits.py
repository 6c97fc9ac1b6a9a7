"""Part a data set by place, so that no street is both learnt and scored, however often it was ridden."""

from collections.abc import Sequence

import numpy as np

from deltarig.offline.exports.dataset.files import Cells
from deltarig.offline.geometry import Origin
from deltarig.offline.labels.folder import TEST, TRAIN, VALIDATION

END_SHARE = 0.15  # of the samples, for validation and again for the test
APART_M = 60  # a scan is labelled to 30 m, so samples this far apart share no labelled ground
LEAST_TRAIN_SHARE = 0.3


def add_splits(samples: Sequence[Cells], clips: Sequence[Cells]) -> list[str]:
    """Give each row its `split`, and return notes. Validation and test are the two ends of the area's long axis."""
    for row in *samples, *clips:
        row["split"] = None
    placed = [row for row in samples if row["lat_deg"] is not None]
    placed_clips = [row for row in clips if row["lat_deg"] is not None]
    notes = []
    if placed:
        rows = [*placed, *placed_clips]
        geodetic = np.array([[row["lat_deg"], row["lon_deg"], 0.0] for row in rows])
        positions_m = Origin(*geodetic[0]).to_world(geodetic)
        if len(placed) < len(samples):
            notes.append("rides with no fixes may be of any street, so they are in no split")
    elif len({row["ride"] for row in samples}) == 1:
        rows = placed = list(samples)
        positions_m = np.array([[row["east_m"], row["north_m"], 0.0] for row in rows])
    else:
        return _all_for_training([*samples, *clips], "the rides have no fixes")
    splits = splits_of(positions_m, len(placed))
    if splits[: len(placed)].count(TRAIN) < LEAST_TRAIN_SHARE * len(placed):
        return _all_for_training([*samples, *clips], "the area is too small to be split by place")
    for row, split in zip(rows, splits, strict=True):
        row["split"] = split
    return notes


def splits_of(positions_m: np.ndarray, deciding: int) -> list[str | None]:
    """Name the split of each position, or None between two. The first `deciding` of them say where the borders are."""
    centred_m = positions_m - positions_m[:deciding].mean(axis=0)
    axis = np.linalg.eigh(centred_m[:deciding].T @ centred_m[:deciding])[1][:, -1]
    along_m = centred_m @ (axis * np.sign(axis[np.abs(axis).argmax()]))
    low_m, high_m = np.quantile(along_m[:deciding], [END_SHARE, 1 - END_SHARE])
    splits = np.full(len(along_m), None)
    splits[along_m <= low_m] = VALIDATION
    splits[along_m >= high_m] = TEST
    splits[(along_m >= low_m + APART_M) & (along_m <= high_m - APART_M)] = TRAIN
    return list(splits)


def _all_for_training(rows: Sequence[Cells], why: str) -> list[str]:
    for row in rows:
        row["split"] = TRAIN
    return [f"{why}, so all of it is `{TRAIN}`"]
