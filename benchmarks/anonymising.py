"""The trials of --anonymize's thresholds and margins. `deltarig eval` measures the choice."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from timeit import repeat

import numpy as np
from PIL import Image

from deltarig.offline.privacy import blurred
from deltarig.perception.model import load_model
from deltarig.training.evaluate.anonymising import SCENES, blurring_score, heard, photos, speech_score
from deltarig.training.evaluate.speech_scenes import public_files, scenes
from deltarig.training.street.data import public

SNRS_DB = 10, 0
SIZES = (720, 405), (1920, 1080), (3840, 2160)


def try_blurring(data: Path) -> None:
    """Time the blurring, and show what other chances than the card's would do to the validation photos."""
    model = load_model("blur")
    for name in "camvid", "kitti":
        pairs = public(data, name, "validation")
        cases = photos(model, pairs)
        for factor in 4, 2, 1, 0.5, 0.25:
            least = [factor * chance for chance in model.card["least_chances"]]
            print(f"{name}, chances {least}: {blurring_score(cases, least).figures}")
    for size in SIZES:
        rgb = np.array(Image.fromarray(pairs[0][0]).resize(size))
        print(f"{size}: {1000 * min(repeat(partial(blurred, rgb), number=1, repeat=10)):.0f} ms")


def try_speech(data: Path) -> None:
    cases = list(heard(scenes(*public_files(data, "validation"), SCENES), SNRS_DB))
    for least, margin in product((0.5, 0.4, 0.3, 0.2, 0.1), (16, 32, 48)):
        print(f"chance {least}, margin {margin}: {speech_score(cases, SNRS_DB, least, margin).figures}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["blurring", "speech"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments = parser.parse_args()
    (try_blurring if arguments.what == "blurring" else try_speech)(arguments.data)
