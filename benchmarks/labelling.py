"""How true the labels of `deltarig label` are: from clicks on real photos, and once carried on the simulator.

  clicks CAMVID   SAM 2 on CamVid's training photos. Each click goes to the middle of the largest error left
  video CAMVID    true labels of CamVid's validation photos, each carried to the next
  carried         true labels of one frame, carried, projected and laid along the ridden path
  scans           clicks as above, on simulated reflectivity images

Exits with 1 if under 95% of the labels that were carried, projected or ridden are right.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from deltarig.cli.label import SAM
from deltarig.offline import open_ride
from deltarig.offline.importing import START_NS
from deltarig.offline.labels import store
from deltarig.offline.labels.folder import UNKNOWN
from deltarig.offline.labels.layers import Click, Edit, encode_layer
from deltarig.pages.label import carry
from deltarig.pages.label.editor import LabelEditor
from deltarig.pages.label.views import LabelView
from deltarig.perception.sidewalk_classes import CLASSES, ROAD, SIDEWALK
from deltarig.sim import camera, ouster_packets
from deltarig.sim.reception import RTK
from deltarig.sim.scene import SECTORS, Scene
from deltarig.sim.stored import store_ride

CAMVID, CAMVID_UNLABELLED = {"sidewalk": 4, "road": 3, "car": 8}, 11
CLICKS, LEAST_SHARE, TARGET = (1, 3, 5, 8), 0.01, 0.95


def truth_of(view: LabelView, scene: Scene) -> np.ndarray:
    mount, time_s = view.pose(None), (view.reading.stamp_ns - START_NS) / 1e9
    if view.frame.sensor == "camera":
        return scene.cast(time_s, camera.pixel_rays(), mount[:3, 3]).label
    rays, truth = view.reading.xyz_m @ mount[:3, :3].T, np.full(view.image.shape, UNKNOWN, np.uint8)
    sector_s = 1 / ouster_packets.SCAN_HZ / SECTORS
    sectors = (view.reading.pixel_stamp_ns() - START_NS) / 1e9 // sector_s
    for sector in np.unique(sectors[view.image > 0]):
        own = (sectors == sector) & (view.image > 0)
        directions = rays[own] / np.linalg.norm(rays[own], axis=1, keepdims=True)
        truth[own] = scene.cast((sector + 0.5) * sector_s, directions, mount[:3, 3]).label
    return truth


def streets(seeds: range) -> Iterator[tuple[LabelEditor, Scene, int]]:
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            scene = Scene(seed)
            ride = open_ride(
                store_ride(Path(scratch), 8, ["lidar", "camera", "gnss", "imu"], scene=scene, reception=RTK)
            )
            editor = LabelEditor(ride, Path(scratch, "labels"))
            yield editor, scene, editor.views.moments[8]


def carried(seeds: range) -> bool:
    counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(5))

    def score(name: str, classes: np.ndarray, truth: np.ndarray) -> None:
        known = truth != UNKNOWN
        given = known & (classes != UNKNOWN)
        parts = known, given, given & (classes == truth), given & (truth == ROAD)
        counts[name] += [part.sum() for part in (*parts, parts[3] & (classes == SIDEWALK))]

    for editor, scene, moment in streets(seeds):
        views = {(s, apart): editor.views.at(s, moment + apart) for s in ("camera", "lidar") for apart in range(-2, 3)}
        truths = {key: truth_of(view, scene) for key, view in views.items()}
        for origin in ("camera", "lidar"):
            view = views[origin, 0]
            layers = editor.layers(view)
            layers.edits.append(Edit(layer=encode_layer(truths[origin, 0])))
            store.begin(view.frame, view.data, view.image)
            store.save(view.frame, layers)
            editor.carry([view])
            for (sensor, apart), other in views.items():
                if (sensor, apart) != (origin, 0) and (origin, sensor) != ("lidar", "camera"):
                    score(
                        f"{origin} to {sensor}, {abs(apart) / 2} s",
                        editor.layers(other).classes(),
                        truths[sensor, apart],
                    )
                if (origin, sensor) == ("camera", "camera") and apart:
                    score(f"  copied as it is, {abs(apart) / 2} s", truths[origin, 0], truths[sensor, apart])
            editor.undo()
            store.save(view.frame, layers.model_copy(update={"edits": []}))
        editor.confirm(moment - 4, moment + 6, on_sidewalk=True)
        for (sensor, apart), view in views.items():
            score(f"ridden path, {sensor}", editor.layers(view).classes(), truths[sensor, apart])
    for name, (known, given, right, road, unsafe) in counts.items():
        print(f"{name:28} labelled {given / known:6.1%}  right {right / given:6.1%}", end="")
        print(f"  road as sidewalk {unsafe / max(road, 1):.2%}")
    return all(count[2] >= TARGET * count[1] for name, count in counts.items() if "copied" not in name)


def video(folder: Path) -> bool:
    paths = sorted((folder / "val/images").iterdir())[7:]  # the flow's settings were chosen on the first seven
    images = [np.asarray(Image.open(path)) for path in paths]
    truths = np.array([Image.open(folder / "val/masks" / f"{path.stem}.png") for path in paths])
    truths[truths == CAMVID_UNLABELLED] = UNKNOWN
    flowed = np.array([next(carry.along_video(truths[k], images[k], [after])) for k, after in enumerate(images[1:])])
    for name, classes in (("copied as it is", truths[:-1]), ("carried", flowed)):
        given = (classes != UNKNOWN) & (known := truths[1:] != UNKNOWN)
        right = np.mean((classes == truths[1:])[given])
        unsafe = np.mean(classes[given & (truths[1:] == CAMVID["road"])] == CAMVID["sidewalk"])
        print(f"{name}, {len(classes)} pairs: labelled {given.sum() / known.sum():.1%}  right {right:.1%}", end="")
        print(f"  road as sidewalk {unsafe:.2%}")
    return right >= TARGET


def clicked(cases: Iterator[tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]]) -> None:
    """A miss that does not touch the last shape begins another, as a user would for the far sidewalk."""
    from deltarig.places.sam import Sam

    sam, scores, times_s = Sam(SAM), defaultdict(list), defaultdict(list)

    def timed(what: str, image: np.ndarray, clicks: list[Click]) -> np.ndarray:
        start_s = time.process_time()
        mask = sam.mask(image, clicks)
        times_s[what].append(time.process_time() - start_s)
        return mask

    for image, known, truths in cases:
        timed("a frame", image, [])
        for name, truth in truths.items():
            if truth.mean() < LEAST_SHARE:
                continue
            pieces = cv2.connectedComponents(truth.astype(np.uint8))[1]
            clicks, done, shape = [], np.zeros_like(truth), np.zeros_like(truth)
            for count in range(1, CLICKS[-1] + 1):
                errors = truth & ~(done | shape), known & ~truth & shape
                depths = np.array(
                    [cv2.distanceTransform(np.pad(e, 1).astype(np.uint8), cv2.DIST_L2, 3) for e in errors]
                )
                outside, row, column = map(int, np.unravel_index(depths[:, 1:-1, 1:-1].argmax(), (2, *truth.shape)))
                if clicks and not outside and pieces[row, column] != pieces[clicks[0].row, clicks[0].column]:
                    clicks, done = [], done | shape
                clicks.append(Click(column, row, not outside))
                shape = timed("a click", image, clicks)
                scores[name, count].append((truth & (done | shape)).sum() / (known & (truth | done | shape)).sum())
    for name in dict.fromkeys(name for name, _ in scores):
        means = ", ".join(f"{np.mean(scores[name, count]):.2f} after {count}" for count in CLICKS)
        print(f"{name}, {len(scores[name, 1])} frames: mean IoU {means}")
    print(", ".join(f"{what}: {np.median(each):.2f} s of CPU" for what, each in times_s.items()))


def photos(folder: Path, count: int) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]]:
    paths = [path for path in sorted((folder / "train/images").iterdir()) if not path.name.startswith("0006R0")]
    for path in paths[:: len(paths) // count][:count]:
        truth = np.asarray(Image.open(folder / "train/masks" / f"{path.stem}.png"))
        yield np.asarray(Image.open(path)), truth != CAMVID_UNLABELLED, {name: truth == k for name, k in CAMVID.items()}


def scans(seeds: range) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]]:
    for editor, scene, moment in streets(seeds):
        truth = truth_of(view := editor.views.at("lidar", moment), scene)
        yield view.image, truth != UNKNOWN, {CLASSES[k]: truth == k for k in (SIDEWALK, ROAD)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["clicks", "video", "carried", "scans"])
    parser.add_argument("camvid", type=Path, nargs="?", default=Path("../shared/data/images/camvid"))
    parser.add_argument("--photos", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=100, help="those under 100 were used in development")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    if options.what == "video":
        return int(not video(options.camvid))
    if options.what == "carried":
        return int(not carried(seeds))
    clicked(photos(options.camvid, options.photos) if options.what == "clicks" else scans(seeds))
    return 0


if __name__ == "__main__":
    sys.exit(main())
