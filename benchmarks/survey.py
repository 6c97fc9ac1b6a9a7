"""The survey against the truth of simulated streets, and its cost. Exits with 1 if a target is missed."""

import argparse
import resource
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from deltarig.core.log.folder import ride_folders
from deltarig.offline import open_ride
from deltarig.offline.importing import START_NS
from deltarig.offline.progress import quietly
from deltarig.offline.survey.limits import FAIL, PASS, Limits, Measure
from deltarig.offline.survey.plan import measure
from deltarig.offline.survey.stretches import STRETCH_M, clouds
from deltarig.sim.barriers import BarrierScene
from deltarig.sim.stored import store_ride
from desk_rides import RIDES, usual_ride

TARGETS = {"clear_width_m": 0.05, "kerb_m": 0.01, "cross_slope_percent": 0.5}
PERIOD_S, SECONDS = 8, 12.5  # the four stretches after the first are one whole block


def street_rows(seed: int, from_road: bool, tally: dict[str, list]) -> None:
    scene = BarrierScene(seed, PERIOD_S, from_road=from_road)
    (log_dir := RIDES / f"barriers-{seed}{'-road' * from_road}").mkdir(parents=True, exist_ok=True)
    path = next(iter(ride_folders(log_dir)), None) or store_ride(
        log_dir, SECONDS, ["lidar", "gnss", "imu"], scene=scene
    )
    street, ride, limits, reported = scene.street, open_ride(path), Limits(), []
    for stretch, cloud in clouds(ride, quietly):
        if not STRETCH_M < stretch.distance_m < STRETCH_M + street.length_m:
            continue
        x, y, _ = scene.state((int(stretch.stamps_ns[1]) - START_NS) / 1e9).position_m
        truth = {
            "clear_width_m": street.clear_width_m((x - STRETCH_M / 2, x + STRETCH_M / 2)),
            "kerb_m": street.kerb_m(x),
            "cross_slope_percent": 100 * street.cross_slope,
        }
        found = measure(cloud).get("right")
        for name, true in truth.items():
            got = found.measures.get(name) if found else None
            tally[name].append(got.value - true if got else np.nan)
            tally["within the range"] += [got.low <= true <= got.high] if got and np.isfinite(got.low) else []
            if limits.verdict(name, Measure(true, true, true)) == FAIL:
                tally["barriers"].append(limits.verdict(name, got) if got else "unknown")
            elif got and getattr(limits, name):
                tally["sound"].append(limits.verdict(name, got))
        for thing in found.obstacles if found else ():
            dx, dy = stretch.world_from_stretch[:2, :2] @ thing[:2]
            reported.append(((x + dx) % street.length_m, y + dy + scene.line_y_m))
    near = np.array([[thing.distance_m(*place) < 0.25 for place in reported] for thing in street.obstacles], bool)
    tally["recalled"] += near.any(axis=1).tolist()
    tally["real"] += near.any(axis=0).tolist()
    tally["off"] += [not street.sidewalk_y_m[0] <= y <= street.sidewalk_y_m[1] for _, y in reported]


def accuracy(seeds: range, from_road: bool) -> bool:
    tally: dict[str, list] = defaultdict(list)
    for seed in seeds:
        street_rows(seed, from_road, tally)
    met = True
    for name, target in TARGETS.items():
        errors = np.abs(tally[name])
        median, p95 = np.nanpercentile(errors, [50, 95])
        print(f"{name}: median {median:.3f}, p95 {p95:.3f} (target {target}); {np.isnan(errors).sum()} unknown", end="")
        print(f" of {len(errors)}")
        met &= p95 <= target
    barriers, off, recall = tally["barriers"], np.mean(tally["off"]), np.mean(tally["recalled"])
    print(f"truth within the range: {np.mean(tally['within the range']):.0%}")
    print(f"of {len(barriers)} barriers, {barriers.count(PASS)} passed and {barriers.count(FAIL)} failed")
    print(f"of {len(tally['sound'])} measures within their limits, {tally['sound'].count(FAIL)} failed")
    print(f"recall {recall:.0%} of {len(tally['recalled'])} obstacles; of {len(tally['off'])} reported,", end=" ")
    print(f"{off:.0%} are off the sidewalk and {1 - np.mean(tally['real']):.0%} match no obstacle")
    return bool(met and barriers.count(PASS) <= len(barriers) / 50 and off < 0.1 and recall >= 0.9)


def cost(ride: Path) -> bool:
    with TemporaryDirectory() as out:
        start_s = time.monotonic()
        subprocess.run([Path(sys.executable).with_name("deltarig"), "survey", ride, "--out", out], check=True)
        took_s, usage = time.monotonic() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(["ogrinfo", "-ro", f"{out}/survey.gpkg"], check=True)
    scale = 26 / open_ride(ride).duration_s
    print(f"{took_s:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1e3:.0f} MB", end="; ")
    print(f"at that rate, 26 minutes take {took_s * scale:.1f} minutes")
    return took_s * scale < 10 and usage.ru_maxrss < 2e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sidewalk", "road", "cost"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(120, 140), metavar=("FIRST", "END"))
    parser.add_argument("--ride", type=Path, help="for the cost; by default, one simulated minute")
    given = parser.parse_args()
    if given.what == "cost":
        sys.exit(not cost(given.ride or usual_ride(1)))
    sys.exit(not accuracy(range(*given.seeds), given.what == "road"))
