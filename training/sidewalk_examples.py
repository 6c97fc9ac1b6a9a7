"""The examples that the network learns from, made on every core and kept in one file."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from deltarig.kernels.lidar_features import FEATURES, SIZE, view_from_above
from deltarig.training.sidewalk_data import IGNORED, SINGLES
from deltarig.training.sidewalk_scans import FIRST_TRAINING_STREET, real_scan, simulated_scan, varied

POINTS = 6144  # labelled points kept of each scan
SCANS_PER_JOB = 8  # which share a simulated street
SIMULATED = "simulated"
EXAMPLE = np.dtype(
    [
        ("grid", np.int8, (len(FEATURES), SIZE, SIZE)),  # times 127
        ("places", np.float32, (POINTS, 3)),
        ("labels", np.uint8, POINTS),
        ("source", "U12"),
    ],
    align=True,
)


def _fill(data: Path, path: Path, job: int, source: str) -> None:
    chance = np.random.default_rng(job)
    for example in np.load(path, mmap_mode="r+")[job * SCANS_PER_JOB :][:SCANS_PER_JOB]:
        scan = (
            simulated_scan(FIRST_TRAINING_STREET + job, chance)
            if source == SIMULATED
            else real_scan(data, source, chance)
        )
        scan = varied(scan, chance)
        view = view_from_above(scan.xyz_m, scan.reflectivity)
        example["grid"], example["source"], example["labels"] = np.rint(view.grid * 127), source, IGNORED
        if len(on_grid := np.flatnonzero(view.places[:, 0] >= 0)):
            points = chance.choice(on_grid, POINTS)
            example["places"], example["labels"] = view.places[points], scan.label[points]


def make_examples(data: Path, folders: Sequence[str], count: int, path: Path) -> np.ndarray:
    """`count` examples of these SemanticKITTI folders, the single scans and the simulator. Reuses a finished file."""
    if not path.exists():
        sources = [*folders, *[SINGLES] * 3, *[SIMULATED] * 3]  # the singles are four places
        unfinished = path.with_suffix(".part")
        np.lib.format.open_memmap(unfinished, "w+", EXAMPLE, (count,))
        jobs = range(-(-count // SCANS_PER_JOB))
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            list(pool.map(partial(_fill, data, unfinished), jobs, [sources[job % len(sources)] for job in jobs]))
        unfinished.rename(path)
    examples: np.ndarray = np.load(path, mmap_mode="r")
    return examples
