"""What the `python -m deltarig.training.NAME` commands share."""

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from deltarig.core.errors import DeltarigError
from deltarig.perception.choice import MODELS


def parser_of(name: str, description: str | None) -> ArgumentParser:
    return ArgumentParser(f"python -m deltarig.training.{name}", description=description)


def add_data(parser: ArgumentParser, holds: str) -> None:
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help=f"the folder that holds {holds}")


def model_parser(task: str, description: str | None, holds: str) -> ArgumentParser:
    """Begin the options of a command that trains one of our models: `--data` and `--out`."""
    parser = parser_of(task, description)
    add_data(parser, holds)
    parser.add_argument("--out", type=Path, default=MODELS / f"{task}.onnx", help="default: the shipped model")
    return parser


def add_effort(parser: ArgumentParser, *, steps: int, simulated: int) -> None:
    """Add the options that say how much a camera's model trains, with these defaults."""
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--seconds", type=float, default=math.inf, help="take fewer steps, so as to end by then")
    parser.add_argument("--simulated", type=int, default=simulated, help="views of simulated streets")
    parser.add_argument("--only", choices=["train", "score"], help="train scores no test part")


def run(parser: ArgumentParser, work: Callable[[Namespace], object]) -> None:
    """Print the figures that `work` gives for the command line's options."""
    try:
        print(json.dumps(work(parser.parse_args()), indent=2))
    except DeltarigError as error:
        parser.exit(2, f"{error}\n")
