"""What the unasked check leaves of mounts that are stated 2, 5 and 4 degrees off, and whether it changes right ones.

It rides simulated streets and towns, and the real drives if they are there. The method was developed on seeds under
100, so the default begins there. Exits with 1 if a right mount is changed, or a simulated one ends 0.6 degrees off.
"""

import argparse
import runpy
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from deltarig.offline import open_ride
from deltarig.offline.calibration import stated
from deltarig.offline.calibration.estimate import corrected, difference
from deltarig.offline.calibration.evidence import Evidence
from deltarig.offline.calibration.measurements import refined
from deltarig.offline.calibration.unasked import wrong_mounts
from deltarig.offline.geometry import matrix, mount_of
from deltarig.offline.importing import START_NS, import_ride, open_files
from deltarig.offline.readers.stereo import match_depth_mm
from deltarig.offline.ride import Ride
from deltarig.sim import camera
from deltarig.sim.ouster_packets import MOUNT
from deltarig.sim.reception import RTK
from deltarig.sim.scene import Scene
from deltarig.sim.stored import store_ride
from deltarig.sim.town import Town, TownRide
from deltarig.survey.measuring import measure_ride
from deltarig.survey.pieces import pieces
from deltarig.survey.stations import Presence

SENSORS = "lidar", "imu", "camera"
OFF_DEG, TARGET_DEG, DEPTH_WITHIN_M = (2.0, 5.0, 4.0), 0.6, 5.0
DRIVES = "kitti_raw_0005", "kitti_raw_0013"


def trials(ride: Ride) -> Iterator[tuple[str, np.ndarray, float]]:
    """Yield which mounts were stated wrong, the worst roll, pitch and yaw that any has then, and the CPU seconds."""
    truth = stated(ride.recording)
    names = [name for name in SENSORS if name in truth.sensors]
    for case, wrong in {"none": [], **{name: [name] for name in names}, "all": names}.items():
        sensors = dict(truth.sensors)
        for name in wrong:
            sensors[name] = replace(sensors[name], mount=mount_of(corrected(truth.body_from(name), np.r_[OFF_DEG, 0])))
        start_s = time.process_time()
        mounts, _ = wrong_mounts(ride.recording, replace(truth, sensors=sensors), [])
        cpu_s = time.process_time() - start_s
        left = [difference(truth.body_from(name), matrix(mounts.get(name, sensors[name].mount))) for name in names]
        yield case, abs(np.array(left)).max(axis=0)[: 3 if wrong else 4], cpu_s


def slopes_percent(folder: Path, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the survey's median slope and cross slope on a flat street: with the right mount, and with a wrong one."""
    wrong = {"lidar": {"mount": {**MOUNT, "rpy_deg": OFF_DEG}}}
    unchecked = patch("deltarig.offline.calibration.check._needs_check", return_value=False)
    rides = [
        store_ride(folder, 16, ["lidar", "imu", "gnss"], scene=Scene(seed), sensors=each, reception=RTK)
        for each in ({}, wrong)
    ]
    for case, path in {"right": rides[0], "wrong, unchecked": rides[1], "wrong": rides[1]}.items():
        with unchecked if "unchecked" in case else nullcontext():
            rows = [each for each in pieces(measure_ride(open_ride(path))) if each.presence == Presence.SIDEWALK]
        values = [[row.measures[name].value for name in ("slope_percent", "cross_slope_percent")] for row in rows]
        yield case, np.nanmedian(np.abs(values), axis=0) if rows else np.full(2, np.nan)


def depth_errors(ride: Ride, scene: Scene) -> tuple[float, float]:
    """Of the near pixels of a stored picture: the share that has a depth, and its median error as a share."""
    picture, rays = ride.pictures()[10], camera.pixel_rays()
    mount, lens = ride.calibration.body_from("camera"), ride.calibration.lens("camera")
    true_m = scene.cast((picture.stamp_ns - START_NS) / 1e9, rays, mount[:3, 3]).range_m * (rays @ mount[:3, 0])
    near = true_m < DEPTH_WITHIN_M
    found = match_depth_mm(picture.left, picture.right, lens)[near] / 1000 / true_m[near]
    return float(np.mean(found > 0)), float(np.median(abs(found[found > 0] - 1)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data")
    options = parser.parse_args()
    np.set_printoptions(precision=2, suppress=True, floatmode="fixed")
    results, depths, changed = defaultdict(list), [], 0

    def run(sort: str, ride: Ride) -> int:
        """Returns how many right mounts `calibrate` changes."""
        for case, left, cpu_s in trials(ride):
            results[sort, case].append((left, cpu_s))
        truth = stated(ride.recording)
        found = Evidence(ride.recording).measure(truth)
        for name, each in found.estimates.items() if sort in DRIVES else ():
            print(f"{sort}: calibrate finds the {name} off by {each.off(truth.body_from(name))}, within {each.margin}")
        return sum(each != truth.sensors[name] for name, each in refined(truth, found).sensors.items())

    for seed in range(options.first_seed, options.first_seed + options.seeds):
        with tempfile.TemporaryDirectory() as scratch:
            scene, level = Scene(seed), {"imu": {"mount": {}}}
            ride = open_ride(store_ride(Path(scratch), 16, SENSORS, scene=scene, sensors=level, reception=RTK))
            changed += run("street", ride) + run("town", open_ride(TownRide(Town(seed), 100).store(Path(scratch))))
            depths.append(depth_errors(ride, scene))
    for drive in DRIVES if (options.data / "drives").is_dir() else ():
        with tempfile.TemporaryDirectory() as scratch:
            unpack = runpy.run_path(str(options.data / "drives/unpack.py"))["unpack"]
            files = open_files(kitti=unpack(options.data / "drives" / drive, Path(scratch)))
            changed += run(drive, open_ride(import_ride(files, Path(scratch, "log"))[0]))

    missed = changed > 0
    for (sort, case), rows in results.items():
        worst, cpu_s = np.max([left for left, _ in rows], axis=0), np.median([cpu_s for _, cpu_s in rows])
        print(f"{sort:15} wrong: {case:7} left at worst: {worst[:3]} deg, in {cpu_s:.1f} CPU s")
        missed |= worst.max() > (1e-6 if case == "none" else np.inf if sort in DRIVES else TARGET_DEG)
    print(f"right mounts that calibrate changes: {changed}")
    with tempfile.TemporaryDirectory() as scratch:
        for case, (slope, cross_slope) in slopes_percent(Path(scratch), options.first_seed):
            print(f"lidar's mount {case}: slope {slope:.2f}%, cross slope {cross_slope:.2f}%")
    known, error = np.mean(depths, axis=0)
    print(f"stereo within {DEPTH_WITHIN_M:.0f} m: {known:.0%} of pixels have a depth, off by {error:.1%} at the median")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
