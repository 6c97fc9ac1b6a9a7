"""The trials from which --anonymize's thresholds and margins were chosen. `deltarig eval` measures the choice."""

import argparse
from itertools import product
from pathlib import Path

from deltarig.training.evaluate.anonymising import SCENES, blurring_score, heard, photos, speech_score
from deltarig.training.evaluate.speech_scenes import public_files, scenes

SNRS_DB = 10, 0


def try_blurring(data: Path) -> None:
    for name in "camvid", "kitti":
        cases = photos(data, name, "validation")
        for least, margin in product((0.1, 0.03, 0.01, 0.003), (0.01, 0.02, 0.04)):
            print(f"{name}, chance {least}, margin {margin}: {blurring_score(cases, least, margin).figures}")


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
