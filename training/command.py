"""What the `python -m deltarig.training.NAME` commands share."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from deltarig.core.errors import DeltarigError
from deltarig.perception.model import MODELS


def parser_of(name: str, description: str | None) -> ArgumentParser:
    return ArgumentParser(f"python -m deltarig.training.{name}", description=description)


def add_data(parser: ArgumentParser, holds: str) -> None:
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help=f"the folder that holds {holds}")


def add_out(parser: ArgumentParser, task: str) -> None:
    shipped = MODELS / f"{task}.onnx"
    parser.add_argument(
        "--out", type=Path, default=shipped, help="the model, beside its card; default: the shipped one"
    )


def run(parser: ArgumentParser, work: Callable[[Namespace], object]) -> None:
    """Print the figures that `work` gives for the command line's options."""
    try:
        print(json.dumps(work(parser.parse_args()), indent=2))
    except DeltarigError as error:
        parser.exit(2, f"{error}\n")
