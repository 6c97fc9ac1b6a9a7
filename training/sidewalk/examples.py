"""The examples that the network learns from, made on every core and kept in files."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from deltarig.core.drafts import whole_file
from deltarig.kernels.lidar_features import FEATURES, SIZE, view_from_above
from deltarig.offline.labels.folder import UNKNOWN, LabelledFrame
from deltarig.training.sidewalk.data import Cloud, cloud_of
from deltarig.training.sidewalk.districts import district_scan
from deltarig.training.sidewalk.scans import (
    FIRST_TRAINING_STREET,
    any_rig,
    real_scan,
    simulated_scan,
    unlabelled_scan,
    varied,
)

POINTS = 6144  # labelled points kept of each scan
SCANS_PER_JOB = 8  # which share a simulated street
DISTRICTS, STREETS, UNLABELLED, TAUGHT = "districts", "streets", "unlabelled", "taught"
EXAMPLE = np.dtype(
    [
        ("grid", np.int8, (len(FEATURES), SIZE, SIZE)),  # times 127
        ("places", np.float32, (POINTS, 3)),
        ("labels", np.uint8, POINTS),
        ("source", "U12"),
    ],
    align=True,
)


def example(scan: Cloud, source: str, chance: np.random.Generator) -> tuple[object, ...]:
    """A row of `EXAMPLE`. Its points are labelled ones, if the scan has any."""
    view = view_from_above(scan.xyz_m, scan.reflectivity)
    on_grid = view.places[:, 0] >= 0
    known = on_grid & (scan.label != UNKNOWN)
    if not on_grid.any():
        return 0, 0, UNKNOWN, source
    chosen = chance.choice(np.flatnonzero(known if known.any() else on_grid), POINTS)
    return np.rint(view.grid * 127), view.places[chosen], scan.label[chosen], source


def _scan(data: Path, taught: Sequence[LabelledFrame], source: str, job: int, chance: np.random.Generator) -> Cloud:
    if source == DISTRICTS:
        return district_scan(FIRST_TRAINING_STREET + job, chance)
    if source == STREETS:
        return simulated_scan(FIRST_TRAINING_STREET + job, any_rig(chance), chance)
    if source == UNLABELLED:
        return unlabelled_scan(data, chance)
    if source == TAUGHT:
        return cloud_of(taught[int(chance.integers(len(taught)))])
    return real_scan(data, source, chance)


def _make(data: Path, taught: Sequence[LabelledFrame], folder: Path, job: int, source: str) -> Path:
    path = folder / source / f"{job}.npy"
    if not path.exists():
        chance, examples = np.random.default_rng(job), np.empty(SCANS_PER_JOB, EXAMPLE)
        for row in range(SCANS_PER_JOB):
            examples[row] = example(varied(_scan(data, taught, source, job, chance), chance), source, chance)
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path, near=folder) as draft:
            np.save(draft, examples)
    return path


def make_examples(
    data: Path, taught: Sequence[LabelledFrame], sources: Sequence[str], folder: Path
) -> Iterator[np.ndarray]:
    """Yield `SCANS_PER_JOB` examples of each of `sources` in turn, while the next are made. Reuses finished files.

    A source is a folder of SemanticKITTI or one of the names above. `TAUGHT` stands for the frames `taught`.
    """
    pool = ProcessPoolExecutor(mp_context=get_context("spawn"))
    try:
        for path in pool.map(partial(_make, data, taught, folder), range(len(sources)), sources):
            yield np.load(path, mmap_mode="c")
    finally:
        pool.shutdown(cancel_futures=True)
