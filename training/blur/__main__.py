"""Train the blur model that ships, or the openly licensed one."""

import argparse
import random
from functools import partial
from pathlib import Path
from typing import Any

import torch

from deltarig.perception.choice import MODELS
from deltarig.perception.model import load_model
from deltarig.perception.street import fitted
from deltarig.training import command
from deltarig.training.blur import open_pictures
from deltarig.training.blur.detr import DETR
from deltarig.training.blur.examples import all_examples, open_examples, street_photos
from deltarig.training.blur.fit import fit
from deltarig.training.blur.network import KINDS, BlurNetwork, from_backbone, from_street_model
from deltarig.training.blur.teacher import Teacher
from deltarig.training.blur.thresholds import least_chances
from deltarig.training.evaluate.anonymising import blurring_score, photos
from deltarig.training.export import (
    CAMVID_AND_KITTI,
    NON_COMMERCIAL,
    SIMULATED_STREETS,
    add_figures,
    export_model,
    write_model,
)
from deltarig.training.mobilenet import BACKBONE, MOBILENET
from deltarig.training.street.data import simulated

HEIGHT, WIDTH = 416, 672
RATE, OPEN_RATE = 2.5e-4, 3e-3
OPEN_DATA = [
    *open_pictures.SOURCES,
    SIMULATED_STREETS,
    {"name": f"Labels from {DETR} and SAM 2.1", "credit": "Meta, on COCO and SA-V", "licence": "Apache-2.0"},
    MOBILENET,
]
STREET_DATA = [
    *CAMVID_AND_KITTI,
    {
        "name": "LabelMeFacade, without Barcelona, Madrid, London and Paris",
        "credit": "B. Froehlich, E. Rodner and J. Denzler, 2010",
        "licence": "for non-commercial research",
    },
]
OPEN_LICENCE = "as deltarig: the terms of all that it learnt from allow commercial use"


def train(options: argparse.Namespace, teacher: Teacher) -> tuple[BlurNetwork, int]:
    torch.manual_seed(0)
    random.seed(0)
    streets = list(simulated(options.simulated))
    if options.open:
        examples, network = open_examples(options.packages, teacher, streets), from_backbone(options.backbone)
    else:
        examples = all_examples(options.data, options.packages, teacher, streets)
        network = from_street_model(MODELS / "street.onnx")
    rate = OPEN_RATE if options.open else RATE
    return fit(network, examples, rate, options.steps, options.seconds, partial(print, flush=True))


def write(network: BlurNetwork, steps: int, options: argparse.Namespace, teacher: Teacher) -> dict[str, Any]:
    """Write the model, with the chances that the validation photos call for. Returns its figures on those."""
    validation = street_photos(options.data, teacher, "validation")
    card = export_model(
        network,
        fitted(validation["camvid"][0][0], HEIGHT, WIDTH)[None] / 255,
        options.out,
        task="blur",
        classes=list(KINDS),
        input={"pixels": "RGB from 0 to 1; a picture, or a part of a long one, stretched to this size"},
        training_data=OPEN_DATA if options.open else STREET_DATA + OPEN_DATA,
        licence=OPEN_LICENCE if options.open else NON_COMMERCIAL,
        half=True,
        training={"steps": steps, "simulated_views": options.simulated},
    )
    model = load_model("blur", options.out)
    cases = [photo for pairs in validation.values() for photo in photos(model, pairs)]
    least = least_chances(cases)
    figures = {"validation": blurring_score(cases, least).figures}
    write_model(options.out, options.out.read_bytes(), card | {"figures": figures, "least_chances": least})
    return figures


def score(options: argparse.Namespace, teacher: Teacher) -> dict[str, Any]:
    """Add the test parts' figures to the card."""
    model = load_model("blur", options.out)
    tests = street_photos(options.data, teacher, "test") | {"simulated": list(simulated(40, first_seed=0))}
    scores = {name: blurring_score(photos(model, pairs), model.card["least_chances"]) for name, pairs in tests.items()}
    return add_figures(options.out, {name: each.figures for name, each in scores.items()})


def _work(options: argparse.Namespace) -> dict[str, Any]:
    options.out = options.out or MODELS / ("open/blur.onnx" if options.open else "blur.onnx")
    teacher = Teacher(options.work / "labels")
    if options.only != "score":
        figures = write(*train(options, teacher), options, teacher)
    return figures if options.only == "train" else score(options, teacher)


def main() -> None:
    parser = command.model_parser("blur", __doc__, "images/")
    parser.set_defaults(out=None)
    parser.add_argument("--open", action="store_true", help="learn only from what allows commercial use")
    parser.add_argument("--packages", type=Path, default=Path("/"), help=f"the root of {open_pictures.PACKAGES}")
    parser.add_argument("--work", type=Path, default=Path("build/blur"), help="keeps the teacher's labels")
    parser.add_argument(
        "--backbone", default=BACKBONE, help="for --open: its name on the hub, or its model.safetensors"
    )
    command.add_effort(parser, steps=2000, simulated=120)
    command.run(parser, _work)


if __name__ == "__main__":
    main()
