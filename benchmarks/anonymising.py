"""Blurring: `choose` its threshold and margin on validation photos, or `measure` it on the unseen ones."""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np

from deltarig.offline.privacy.blurring import LEAST_CHANCE, MARGIN, chances, covered
from deltarig.perception.sidewalk_classes import BICYCLE, CAR, PERSON
from deltarig.training.street.data import PUBLIC, public

TARGET = 0.95
LEAST_PERSON_PX = 50


def shares(photos: list[tuple[np.ndarray, np.ndarray]], least: float, margin: float) -> dict[str, float]:
    """Of each kind of labelled pixel, and of all, the share that is blurred. A photo is its chances and its labels."""
    counts, missed = np.zeros((3, 2)), []
    for chance, classes in photos:
        blur, people = covered(chance, classes.shape, least, margin), classes == PERSON
        for row, kind in zip(
            counts, (people, (classes == CAR) | (classes == BICYCLE), np.ones_like(blur)), strict=True
        ):
            row += np.count_nonzero(blur & kind), np.count_nonzero(kind)
        if people.sum() >= LEAST_PERSON_PX:
            missed.append(blur[people].mean() < 0.5)
    found = dict(zip(("people", "vehicles", "picture"), counts[:, 0] / counts[:, 1], strict=True))
    return found | {f"of the {len(missed)} photos with people, under half blurred in": float(np.mean(missed))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["choose", "measure"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments = parser.parse_args()
    measuring, reached = arguments.what == "measure", []
    trials = [(LEAST_CHANCE, MARGIN)] if measuring else list(product((0.1, 0.03, 0.01, 0.003), (0.01, 0.02, 0.04)))
    for name in PUBLIC:
        pairs = public(arguments.data, name, "test" if measuring else "validation")
        photos = [(chances(rgb), classes) for rgb, classes in pairs]
        for least, margin in trials:
            found = shares(photos, least, margin)
            figures = ", ".join(f"{kind} {share:.1%}" for kind, share in found.items())
            print(f"{name}, {len(photos)} photos, chance {least}, margin {margin}: {figures}", flush=True)
            reached.append(found["people"] >= TARGET)
    return int(measuring and not all(reached))


if __name__ == "__main__":
    sys.exit(main())
