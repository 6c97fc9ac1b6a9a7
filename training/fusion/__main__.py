"""Fit fusion's weights on simulated streets that neither model has learnt, and write them into the package."""

import argparse
from pathlib import Path
from typing import Any

from deltarig.core.log.folder import read_json
from deltarig.offline.fusion.weights import FILE
from deltarig.perception.model import load_model
from deltarig.training import command
from deltarig.training.fusion.cases import FITTING_SEEDS, case_of, simulated
from deltarig.training.fusion.fit import fit, write


def _work(options: argparse.Namespace) -> dict[str, Any]:
    models = load_model("objects"), load_model("street")
    write(fit([case_of(frame, *models) for frame in simulated(FITTING_SEEDS)]), options.out)
    return read_json(options.out)


def main() -> None:
    parser = command.parser_of("fusion", __doc__)
    parser.add_argument("--out", type=Path, default=FILE, help="default: the shipped weights")
    command.run(parser, _work)


if __name__ == "__main__":
    main()
