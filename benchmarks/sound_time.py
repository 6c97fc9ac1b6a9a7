"""The time that one core takes to classify 5 s of sound, features included. Exits with 1 above the target."""

import argparse
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from deltarig.perception.model import load_model
from deltarig.perception.sound import classify
from deltarig.perception.tags import Yamnet

TARGET_MS = 20
FORMS = ((16_000, 1), (48_000, 1), (48_000, 2))  # rate and channels


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="in place of ours")
    parser.add_argument("--tags", type=Path, metavar="DIR", help="also time YAMNet, which has no target")
    args = parser.parse_args()
    listeners = {"sound": partial(classify, load_model("sound", args.model))}
    if args.tags:
        listeners["tags"] = Yamnet(args.tags).hear
    missed = False
    for name, hear in listeners.items():
        for rate_hz, channels in FORMS:
            samples = np.random.default_rng(0).normal(0, 0.1, (5 * rate_hz, channels)).astype(np.float32)
            median_ms = 1e3 * np.median(timeit.repeat(partial(hear, samples, rate_hz), number=1, repeat=51))
            print(f"{name}, {channels} x {rate_hz} Hz: median {median_ms:.1f} ms")
            missed |= name == "sound" and median_ms > TARGET_MS
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
