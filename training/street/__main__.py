"""Train the street models that ship: first the desk's, and then the on-board one, which the desk's teaches."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from deltarig.core.heap import keep_freed_memory
from deltarig.offline.labels.folder import labelled
from deltarig.perception.model import load_model
from deltarig.perception.street import Scorer, segment_picture
from deltarig.places.desk_street import DeskModel, Head
from deltarig.places.dino import Dino
from deltarig.places.street_models import DESK_WEIGHTS
from deltarig.training import command
from deltarig.training.export import CAMVID_AND_KITTI, NON_COMMERCIAL, SIMULATED_STREETS, add_figures
from deltarig.training.measures import confusion, segmentation_figures
from deltarig.training.mobilenet import BACKBONE, MOBILENET
from deltarig.training.rides.drives import labelled_drives
from deltarig.training.street.data import PUBLIC, Frames, Pair, ground_of, public, simulated
from deltarig.training.street.fit import Stage, Trainer
from deltarig.training.street.start import from_backbone, from_model
from deltarig.training.street.teacher import describe, relabelled, train_head, with_gaps_filled, with_things_restored
from deltarig.training.street.write import classes_missing, write_desk_model, write_model

TRAINING_DATA = [
    *CAMVID_AND_KITTI,
    {
        "name": "LabelMeFacade, but for the folders of Barcelona, Madrid, London and Paris",
        "credit": "B. Froehlich, E. Rodner and J. Denzler, 2010",
        "licence": "for non-commercial research",
    },
    {
        "name": "KITTI raw: drives 0005 and 0013, model-labelled by the survey's map",
        "credit": "A. Geiger, P. Lenz, C. Stiller and R. Urtasun, 2013",
        "licence": "CC BY-NC-SA",
    },
    SIMULATED_STREETS,
    {
        "name": "The pretrained network facebook/dinov2-small",
        "credit": "M. Oquab and others, 2023",
        "licence": "Apache-2.0",
    },
]
EARLY_CONVOLUTIONS = 24  # of a model that learns on: they work on the largest maps, and know little of places


class Sets(NamedTuple):
    camvid: list[Pair]
    kitti: list[Pair]
    streets: list[Pair]
    facades: list[Pair]
    drives: list[Pair]  # model-labelled by the survey's map

    @classmethod
    def read(cls, options: argparse.Namespace) -> Sets:
        folders = labelled_drives(options.data, options.work / "drives")
        return cls(
            public(options.data, "camvid", "train", "validation"),
            public(options.data, "kitti", "train", "validation"),
            list(simulated(options.simulated)),
            public(options.data, "labelmefacade", "train"),
            ground_of(frame.read() for folder in folders for frame in labelled(folder, "camera")[::5]),
        )


def train_desk_model(options: argparse.Namespace, sets: Sets) -> tuple[Frames, Frames]:
    """Write the desk's model, and return the facades and the drives as it labels them."""
    dino, head = Dino(), Head()
    # Neighbouring frames are much alike, and DINOv2 takes most of the time.
    chosen = sets.camvid[::3], sets.kitti[::2], sets.streets[:24], sets.facades, sets.drives
    camvid, kitti, streets, facades, drives = (
        describe(Frames.of(pairs), dino, options.work / "features") for pairs in chosen
    )
    # It first learns from exact labels alone, so that it can mend the coarse ones.
    train_head(head, [(camvid, 0.55), (kitti, 0.35), (streets, 0.1)], options.desk_steps // 4)
    facades = relabelled(facades, head, with_things_restored)
    mix = [(camvid, 0.24), (kitti, 0.12), (streets, 0.07), (facades, 0.54), (drives, 0.03)]
    train_head(head, mix, options.desk_steps)
    write_desk_model(
        head,
        options.desk_out,
        training_data=TRAINING_DATA,
        licence=NON_COMMERCIAL,
        figures={},
        classes_without_real_data=classes_missing([camvid.frames, kitti.frames]),
        training={"steps": options.desk_steps},
    )
    return relabelled(facades, head, with_gaps_filled).frames, relabelled(drives, head, with_gaps_filled).frames


def train(options: argparse.Namespace) -> None:
    keep_freed_memory()
    torch.manual_seed(0)
    sets = Sets.read(options)
    facades, drives = train_desk_model(options, sets)
    camvid, kitti, streets = map(Frames.of, (sets.camvid, sets.kitti, sets.streets))
    validation = Frames.of(public(options.data, "labelmefacade", "validation"))
    network, rate, inherited = from_model(options.start) if options.start else from_backbone(options.backbone)
    if options.start:
        network.convs[:EARLY_CONVOLUTIONS].requires_grad_(False)
    mix = [(camvid, 0.2), (kitti, 0.1), (streets, 0.1), (facades, 0.57), (drives, 0.03)]
    trainer = Trainer(network, validation, options.work / "checkpoint.pt", partial(print, flush=True))
    # The validation photos are too few to choose by.
    trainer.run([Stage("all", mix, options.steps, options.rate or rate, 0.5, options.seconds, selects=False)])
    write_model(
        trainer.kept,
        validation,
        options.out,
        training_data=[*TRAINING_DATA, MOBILENET],
        licence=NON_COMMERCIAL,
        figures={"validation": trainer.progress.best},
        classes_without_real_data=classes_missing([camvid, kitti]),
        training={
            "start": inherited.get("sha256"),
            "steps": trainer.progress.history[-1]["step"],
            "simulated_views": options.simulated,
        },
    )


def figures_of(model: Scorer, pairs: list[Pair]) -> dict[str, Any]:
    """Through the file and the code that a user runs, at each photo's own size."""
    counts = [confusion(classes, segment_picture(model, rgb)) for rgb, classes in pairs]
    return segmentation_figures(np.sum(counts, axis=0))


def score(data: Path, model: Scorer, file: Path) -> dict[str, Any]:
    """Add the test parts' figures to the card."""
    tests = {name: public(data, name, "test") for name in PUBLIC} | {"simulated": list(simulated(40, first_seed=0))}
    return add_figures(file, {name: figures_of(model, pairs) for name, pairs in tests.items()})


def _work(options: argparse.Namespace) -> dict[str, Any]:
    if options.only != "score":
        train(options)
    models: dict[Path, Scorer] = {
        options.desk_out: DeskModel(options.desk_out),
        options.out: load_model("street", options.out),
    }
    if options.only == "train":
        return {file.name: model.card["figures"] for file, model in models.items()}
    return {file.name: score(options.data, model, file) for file, model in models.items()}


def main() -> None:
    parser = command.model_parser("street", __doc__, "images/")
    parser.add_argument("--desk-out", type=Path, default=DESK_WEIGHTS, help="default: the shipped desk model")
    parser.add_argument("--work", type=Path, default=Path("build/street"), help="a run resumes from here")
    parser.add_argument("--backbone", default=BACKBONE, help="its name on the hub, or its model.safetensors")
    parser.add_argument("--start", type=Path, help="a street model to go on from, in place of the backbone")
    parser.add_argument("--rate", type=float, help="of learning; by default, what suits the start")
    parser.add_argument("--desk-steps", type=int, default=900)
    command.add_effort(parser, steps=8000, simulated=400)
    command.run(parser, _work)


if __name__ == "__main__":
    main()
