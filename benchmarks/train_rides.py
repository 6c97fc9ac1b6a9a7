"""Run `train --rides` in a foreign simulated town, and score it against true labels on the town's other streets.

The yardstick is the same training on the ride's true labels. Exits 1 unless half of the gap to that is closed.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial import KDTree

from deltarig.cli.train import train
from deltarig.core.drafts import whole_folder
from deltarig.offline.labels.folder import IMPORTED, LabelledFrame
from deltarig.sim import camera
from deltarig.sim.ouster_packets import MOUNT_M, SCAN_HZ, Scanner, beam_directions
from deltarig.sim.town.foreign import ForeignRide, ForeignTown
from deltarig.training.evaluate.tasks import evaluate

RIDE_M, TRUE_EVERY_M, CAMERA_FPS = 300.0, 1.0, 2
TEST_RIDE_M, TEST_EVERY_M, APART_M = 900.0, 10.0, 40.0


def scans_every(scene: ForeignRide, every_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of scans that are so far apart, and their places."""
    places_m = np.array([scene.state(scan / SCAN_HZ).position_m for scan in range(int(scene.seconds * SCAN_HZ) - 1)])
    along_m = np.linalg.norm(np.diff(places_m, axis=0), axis=1).cumsum()
    scans = np.searchsorted(along_m, np.arange(0, along_m[-1], every_m))
    return scans, places_m[scans]


def write_truth(scene: ForeignRide, scans: np.ndarray, folder: Path) -> None:
    scanner, directions = Scanner(scene), beam_directions()
    for scan in scans.tolist():
        about = {"source": IMPORTED, "ride": str(scene.seed), "stamp_ns": scan * 10**9 // SCAN_HZ}
        pixels = scanner.scan(scan)["columns"]["pixels"].reshape(directions.shape[:2])
        points = np.dstack([directions * pixels["range_mm"][..., None] / 1000, pixels["reflectivity"] / 255])
        classes, met = scene.sweep(scan, SCAN_HZ, directions, MOUNT_M)[0].label, pixels["range_mm"] > 0
        LabelledFrame(folder, "lidar", f"{scan:06d}").write(points[met], classes[met], about)
        hits = scene.cast(scan / SCAN_HZ, camera.pixel_rays(), camera.LEFT_EYE_M)
        LabelledFrame(folder, "camera", f"{scan:06d}").write(hits.rgb, hits.label, about)


def write_town(seed: int, folder: Path) -> None:
    """Store a ride, its true labels, and those of other streets on another day."""
    town = ForeignTown(seed)
    ride, other = ForeignRide(town, RIDE_M), ForeignRide(town, TEST_RIDE_M, day=1)
    ride.store(folder / "rides", ("lidar", "camera", "gnss", "imu"), fps=CAMERA_FPS)
    scans, ridden_m = scans_every(ride, TRUE_EVERY_M)
    write_truth(ride, scans, folder / "true")
    scans, places_m = scans_every(other, TEST_EVERY_M)
    write_truth(other, scans[KDTree(ridden_m).query(places_m)[0] > APART_M], folder / "test")


def gap_closed(task: str, town: Path, models: Path) -> float:
    ways = {"default": None, "rides": {"rides": [town / "rides"]}, "true labels": {"folders": [town / "true"]}}
    ious = []
    for name, given in ways.items():
        model = models / f"{task}-{name.replace(' ', '-')}.onnx" if given else None
        if model and not model.exists():
            train(task, out=model, **given)
        score = evaluate(task, town / "test", model_file=model)
        iou, unsafe = score.figures["sidewalk_mean_iou"], score.figures["road_as_sidewalk"]
        print(
            f"{task}, {name}: mean IoU {iou:.3f}, road called sidewalk {unsafe:.1%}, {score.cases} frames", flush=True
        )
        ious.append(iou)
    closed = (ious[1] - ious[0]) / (ious[2] - ious[0])
    print(f"{task}: {closed:.0%} of the gap is closed")
    return float(closed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=("sidewalk", "street"), help="default: both")
    parser.add_argument("--seed", type=int, default=1, help="of the town")
    parser.add_argument("--work", type=Path, help="keep the town and the models here, and reuse them")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        work = (given.work or Path(scratch)) / str(given.seed)
        if not (work / "town").exists():
            with whole_folder(work / "town") as draft:
                write_town(given.seed, draft)
        tasks = [given.task] if given.task else ["sidewalk", "street"]
        return int(min(gap_closed(task, work / "town", work / "models") for task in tasks) < 0.5)


if __name__ == "__main__":
    sys.exit(main())
