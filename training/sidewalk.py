"""Train the sidewalk model, write it with its card, and score that file on scans that it has not seen."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deltarig.core.errors import DeltarigError
from deltarig.kernels.lidar_features import FEATURES, LAYERS_M, REACH_M, view_from_above
from deltarig.perception.model import MODELS, Model, load_model
from deltarig.perception.sidewalk import segment
from deltarig.perception.sidewalk_classes import CLASSES
from deltarig.training.sidewalk_data import SINGLES, TEST_FOLDERS, TRAINING_FOLDERS, nuscenes, semantic_kitti
from deltarig.training.sidewalk_examples import make_examples
from deltarig.training.sidewalk_score import WITHIN_M, confusion, figures, unseen_streets

if TYPE_CHECKING:
    from deltarig.training.sidewalk_network import Network

LICENCE = "CC BY-NC-SA 4.0: no commercial use, as its training data requires"


class Effort(NamedTuple):
    examples: int = 21_120
    steps: int = 10_240
    batch: int = 32


def training_data(folders: Sequence[str]) -> list[dict[str, str]]:
    return [
        {
            "name": f"SemanticKITTI, on KITTI odometry: {', '.join([*folders, SINGLES])}",
            "credit": "J. Behley and others, 2019",
            "licence": "CC BY-NC-SA",
        },
        {
            "name": "KITTI 3D objects, the first two thirds of the frames: pedestrians, and scans without labels",
            "credit": "A. Geiger, P. Lenz and R. Urtasun, 2012",
            "licence": "CC BY-NC-SA",
        },
        {"name": "Simulated streets", "credit": "deltarig's simulator", "licence": "as deltarig"},
    ]


def score(model: Model, data: Path, held_out: Sequence[str]) -> dict[str, Any]:
    """A model's figures through the code that runs on the unit: on the held-out folders, or else on the test sets."""
    count = partial(confusion, segment=partial(segment, model))
    counts = {f"semantickitti_{folder}": count(semantic_kitti(data, folder)) for folder in held_out or TEST_FOLDERS}
    counts = {"semantickitti": np.add.reduce(list(counts.values())), **counts}
    if not held_out:
        counts["nuscenes"] = count(nuscenes(data))
    counts["simulated"] = count(unseen_streets(60))
    return {"within_m": WITHIN_M, **{name: figures(matrix) for name, matrix in counts.items()}}


def fit(data: Path, work: Path, held_out: Sequence[str], effort: Effort) -> Network:
    """Train, or go on from the checkpoint in `work`."""
    # Not at the top: each process that makes examples imports this file.
    from deltarig.training.sidewalk_trainer import train

    folders = [folder for folder in TRAINING_FOLDERS if folder not in held_out]
    name = "-".join([*folders, str(effort.examples)])
    work.mkdir(parents=True, exist_ok=True)
    examples = make_examples(data, folders, effort.examples, work / f"{name}.npy")
    return train(examples, effort.steps, effort.batch, work / f"{name}-{effort.steps}x{effort.batch}.pt")


def write(network: Network, data: Path, out: Path, held_out: Sequence[str], effort: Effort) -> dict[str, Any]:
    """Write the model with its figures in its card, and return them."""
    from deltarig.training.export import export_model

    export = partial(
        export_model,
        network,
        view_from_above(*semantic_kitti(data, SINGLES)[0][:2]).grid[None],
        task="sidewalk",
        classes=CLASSES,
        input={"features": FEATURES, "reach_m": REACH_M},
        training_data=training_data([folder for folder in TRAINING_FOLDERS if folder not in held_out]),
        licence=LICENCE,
        layers_m=LAYERS_M,
        training=effort._asdict(),
    )
    with TemporaryDirectory() as folder:
        export(unscored := Path(folder, "sidewalk.onnx"), figures={})
        scores = score(load_model("sidewalk", unscored), data, held_out)
    export(out, figures=scores)
    return scores


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m deltarig.training.sidewalk", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=Path("../shared/data"), help="the data folder")
    add("--work", type=Path, default=Path("build/sidewalk"), help="for examples (0.5 MB each) and checkpoints")
    add("--out", type=Path, help="the model to write; by default ours, or with --validate one in the work folder")
    add("--validate", nargs="+", default=[], choices=TRAINING_FOLDERS, help="hold these out, and score no test set")
    for name, default in Effort()._asdict().items():
        add(f"--{name}", type=int, default=default, help="default: %(default)s")
    add("--score", type=Path, metavar="ONNX", help="only score this model")
    given = parser.parse_args(arguments)
    effort = Effort(given.examples, given.steps, given.batch)
    if min(effort) < 1:
        parser.error("--examples, --steps and --batch must be at least 1")
    out = given.out or (given.work if given.validate else MODELS) / "sidewalk.onnx"
    try:
        semantic_kitti(given.data, SINGLES)  # a wrong folder fails here, before anything is written
        if given.score:
            scores = score(load_model("sidewalk", given.score), given.data, given.validate)
        else:
            network = fit(given.data, given.work, given.validate, effort)
            scores = write(network, given.data, out, given.validate, effort)
    except DeltarigError as error:
        parser.exit(2, f"{error}\n")
    print(json.dumps(scores, indent=2))


if __name__ == "__main__":
    main()
