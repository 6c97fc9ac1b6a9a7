"""The street model: `speed` on one core, a plain `baseline` on the test photos, and fine-tuning on 20 frames."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from deltarig.perception.masks import mask_png
from deltarig.perception.model import load_model
from deltarig.perception.street import segment_picture
from deltarig.sim.camera import MOUNT_M, pixel_rays
from deltarig.sim.scene import Scene

TARGET_MS = 50
LEAST_GAIN = 0.01


def speed(_: Path) -> bool:
    from PIL import Image

    model, view = load_model("street"), Image.fromarray(Scene().cast(1.0, pixel_rays(), MOUNT_M).rgb)
    medians_ms = {}
    for size in (512, 384), (720, 405), (3840, 2160):
        rgb, times_ms = np.asarray(view.resize(size)), []
        for _run in range(31):
            began = time.perf_counter()
            mask_png(segment_picture(model, rgb))
            times_ms.append(1e3 * (time.perf_counter() - began))
        medians_ms[size] = np.median(times_ms)
        print(f"{size[0]}x{size[1]}: {medians_ms[size]:.0f} ms from RGB to PNG, in {model.backend}")
    return medians_ms[512, 384] <= TARGET_MS


def show(name: str, figures: dict) -> None:
    two, unsafe = figures["sidewalk_mean_iou"], figures["road_as_sidewalk"]
    print(f"{name}: two-class mean IoU {two:.3f}, sidewalk {figures['iou']['sidewalk']:.3f}, road as it {unsafe:.1%}")


def baseline(data: Path) -> bool:
    """A pixel takes the class that is commonest at its place and in its colour, among the training photos."""
    from deltarig.training.measures import confusion, segmentation_figures
    from deltarig.training.street.data import public

    def cells(rgb: np.ndarray) -> np.ndarray:
        place = np.indices(rgb.shape[:2]) * 16 // np.reshape(rgb.shape[:2], (2, 1, 1))
        return np.ravel_multi_index((*place, *np.moveaxis(rgb // 32, -1, 0)), (16, 16, 8, 8, 8))

    for name in "camvid", "kitti":
        votes = np.zeros((16 * 16 * 8**3, 9), np.int64)
        for rgb, classes in public(data, name, "train", "validation"):
            np.add.at(votes, (cells(rgb)[classes < 9], classes[classes < 9]), 1)
        best = votes.argmax(1)
        counts = sum(confusion(classes, best[cells(rgb)]) for rgb, classes in public(data, name, "test"))
        show(name, segmentation_figures(counts))
    return True


def fine_tune(taught: Iterable[int], judged: Sequence[int], data: Path) -> bool:
    """On these frames of CamVid's test sequence, which are a second apart."""
    from deltarig.cli.train import train
    from deltarig.offline.labels.folder import LabelledFrame
    from deltarig.training.street.__main__ import figures_of
    from deltarig.training.street.data import public

    frames = public(data, "camvid", "test")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in taught:
            LabelledFrame(folder, "camera", f"{number:03d}").write(*frames[number], {"source": "imported"})
        train("street", [folder], folder / "tuned.onnx")
        others = [frames[number] for number in judged]
        before, after = (figures_of(load_model("street", file), others) for file in (None, folder / "tuned.onnx"))
    show("before", before)
    show("after", after)
    return after["sidewalk_mean_iou"] > before["sidewalk_mean_iou"] + LEAST_GAIN


if __name__ == "__main__":
    spread = [n for n in range(100) if n % 20 in (0, 2, 4, 6)], [n for n in range(100) if 10 <= n % 20 <= 16]
    trials = {
        "speed": speed,
        "baseline": baseline,
        "tune-spread": partial(fine_tune, *spread),
        "tune-start": partial(fine_tune, range(0, 40, 2), range(50, 101)),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials, nargs="?", default="speed")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder that holds images/")
    options = parser.parse_args()
    sys.exit(not trials[options.trial](options.data))
