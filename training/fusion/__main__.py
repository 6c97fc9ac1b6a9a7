"""Fit fusion's weights on simulated streets, write them into the package, and score them on other streets."""

import argparse
from pathlib import Path
from typing import Any

from deltarig.offline.fusion.weights import FILE
from deltarig.training import command
from deltarig.training.fusion.cases import FITTING_SEEDS, TEST_SEEDS, cases_of, simulated
from deltarig.training.fusion.fit import blinded, fit, fit_by_conditions, write
from deltarig.training.fusion.score import fused, gain, simulated_figures


def _work(options: argparse.Namespace) -> dict[str, Any]:
    fitting = cases_of(simulated(FITTING_SEEDS))
    weights = fit(fitting)
    write(weights, options.out)
    by_conditions, blind = fit_by_conditions(fitting, weights), fit(blinded(fitting))
    test = cases_of(simulated(TEST_SEEDS))
    plain = [fused(case, weights) for case in test]
    return {
        "weights": weights._asdict(),
        **simulated_figures(test, weights),
        "by_conditions_over_plain": gain(plain, [fused(case, by_conditions[case.condition]) for case in test]),
        "blind_over_lidar": gain(test, [fused(case, blind) for case in blinded(test)]),
    }


def main() -> None:
    parser = command.parser_of("fusion", __doc__)
    parser.add_argument("--out", type=Path, default=FILE, help="default: the shipped weights")
    command.run(parser, _work)


if __name__ == "__main__":
    main()
