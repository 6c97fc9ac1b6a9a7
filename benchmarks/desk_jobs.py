"""A usual ride as a data set, and many rides on one and on two Dask workers. Run it when nothing else runs."""

import argparse
import filecmp
import shutil
import sys
import tempfile
from pathlib import Path

from desk_rides import RIDES, linked, many, timed, usual_ride
from lidar_common import DELTARIG, verdict

DATASET_S, DATASET_MB, TWO_WORKERS = 300, 1000, 0.6


def dataset(scratch: Path) -> bool:
    peaks_mb = []
    for minutes in (2.6, 26):
        ride = linked(source := usual_ride(minutes), scratch / f"{minutes}" / source.name)
        seconds, _, peak_mb = timed(
            DELTARIG, "export", ride, "--format", "dataset", "--out", out := ride.with_name("out")
        )
        samples = len((out / "index.csv").read_text().splitlines()) - 1
        size_gb = sum(path.stat().st_size for path in out.rglob("*")) / 1e9
        print(f"{minutes} minutes: {samples} samples, {size_gb:.1f} GB, in {seconds:.0f} s and {peak_mb:.0f} MB")
        peaks_mb.append(peak_mb)
        shutil.rmtree(out)
    return seconds < DATASET_S and peaks_mb[1] < min(DATASET_MB, 1.2 * peaks_mb[0])


def workers(scratch: Path, count: int) -> bool:
    seconds = []
    for number in (1, 2):
        many(usual_ride(1), count, scratch / f"rides{number}")
        exports = "--format", "csv", "--out", scratch / f"out{number}"
        seconds.append(
            timed(DELTARIG, "fleet", "process", scratch / f"rides{number}", "--workers", number, *exports)[0]
        )
    names = [path.relative_to(scratch / "out1") for path in scratch.glob("out1/*/csv/*")]
    same = names and len(filecmp.cmpfiles(scratch / "out1", scratch / "out2", names, shallow=False)[0]) == len(names)
    print(f"{count} rides of a minute: {seconds[0]:.0f} s on one worker, {seconds[1]:.0f} s on two")
    print(f"ratio {seconds[1] / seconds[0]:.2f}; the same {len(names)} tables: {bool(same)}")
    return bool(same) and seconds[1] / seconds[0] <= TWO_WORKERS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["dataset", "workers"])
    parser.add_argument("--rides", type=int, default=6)
    options, holds = parser.parse_args(), []
    usual_ride(1)
    for name, trial in {"dataset": dataset, "workers": lambda scratch: workers(scratch, options.rides)}.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory(dir=RIDES) as scratch:
                holds.append(trial(Path(scratch)))
            print(verdict(holds[-1]), name)
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
