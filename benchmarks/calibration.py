"""How well `calibrate` recovers a simulated mount that is 3 degrees off, and how true stereo depth is.

Each seed is another street and ride. The method was developed on seeds under 100, so the default begins there.
Exits with 1 if a mount ends over 0.3 degrees off, or if a right one is changed.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from deltarig.offline import open_ride
from deltarig.offline.calibration import Calibration
from deltarig.offline.calibration.estimate import AXES, corrected
from deltarig.offline.calibration.evidence import Evidence, refined
from deltarig.offline.geometry import mount_of, turn_between_deg
from deltarig.offline.importing import START_NS
from deltarig.offline.readers.stereo import match_depth_mm
from deltarig.offline.ride import Ride
from deltarig.sim import camera
from deltarig.sim.scene import Scene
from deltarig.sim.stored import store_ride

SENSORS = "lidar", "camera", "imu"
OFF_DEG, TARGET_DEG, DEPTH_WITHIN_M = 3.0, 0.3, 5.0


def knocked(truth: Calibration, axis: int, sign: int) -> Calibration:
    """All three at once, each about another axis, so that no sensor's error is the same as its reference's."""
    sensors = dict(truth.sensors)
    for place, name in enumerate(SENSORS):
        mount = corrected(truth.body_from(name), sign * OFF_DEG * np.eye(4)[(axis + place) % 3])
        sensors[name] = replace(sensors[name], mount=mount_of(mount))
    return replace(truth, sensors=sensors)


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
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    errors_deg, changed, depths = defaultdict(list), 0, []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        with tempfile.TemporaryDirectory() as scratch:
            scene, level = Scene(seed), {"imu": {"mount": {}}}
            ride = open_ride(store_ride(Path(scratch), options.seconds, SENSORS, scene=scene, sensors=level))
            truth, evidence = ride.calibration, Evidence(ride.recording)
            kept = refined(truth, evidence.measure(truth))
            changed += sum(kept.sensors[name].mount != truth.sensors[name].mount for name in SENSORS)
            for axis in range(3):
                wrong = knocked(truth, axis, (-1) ** seed)
                found = refined(wrong, evidence.measure(wrong))
                for place, name in enumerate(SENSORS):
                    left_deg = turn_between_deg(truth.body_from(name)[:3, :3], found.body_from(name)[:3, :3])
                    errors_deg[name, AXES[(axis + place) % 3]].append(np.linalg.norm(left_deg))
            depths.append(depth_errors(ride, scene))
        print(f"seed {seed}: worst {max(errors[-1] for errors in errors_deg.values()):.2f} deg", flush=True)
    for name, axis in product(SENSORS, AXES[:3]):
        errors = errors_deg[name, axis]
        print(f"{name:7}{axis:6} 3 deg off: left with {np.median(errors):.2f} deg, at worst {max(errors):.2f}")
    print(f"right mounts that were changed: {changed} of {len(SENSORS) * options.seeds}")
    known, error = np.mean(depths, axis=0)
    print(
        f"stereo within {DEPTH_WITHIN_M:.0f} m: {known:.0%} of pixels have a depth, with a median error of {error:.1%}"
    )
    return int(changed > 0 or max(map(max, errors_deg.values())) > TARGET_DEG)


if __name__ == "__main__":
    sys.exit(main())
