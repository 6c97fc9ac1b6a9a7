"""The commands that should feel instant, as whole processes by the wall clock. Run it when nothing else runs."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from desk_rides import RIDES, Cost, many, timed, usual_ride
from lidar_common import DELTARIG, verdict

HELP_S, RIDES_S, INFO_S = 0.3, 1.0, 0.5
TRIES = 7


def median(*command: object) -> Cost:
    return sorted(timed(*command) for _ in range(TRIES))[TRIES // 2]


def show(name: str, cost: Cost, target_s: float | None = None) -> bool:
    holds = target_s is None or cost.wall_s <= target_s
    against = f"{target_s:8.1f} {target_s / cost.wall_s:6.1f}  {verdict(holds)}" if target_s else ""
    print(f"{name:46} {cost.wall_s:7.3f} {cost.cpu_s:7.3f} {cost.peak_mb:7.0f} {against}", flush=True)
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rides", type=int, default=1000, help="each has hard links to the files of a 26-minute ride")
    count, ride = parser.parse_args().rides, usual_ride()
    print(f"{'':46} {'s':>7} {'CPU s':>7} {'peak MB':>7} {'target s':>8} {'ratio':>6}")
    show("Python, doing nothing", median(sys.executable, "-c", "pass"))
    holds = [show("--help", median(DELTARIG, "--help"), HELP_S)]
    holds.append(show("info, 26 minutes", median(DELTARIG, "info", ride), INFO_S))
    with tempfile.TemporaryDirectory(dir=RIDES) as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        log_dir = many(ride, count, Path(scratch, "rides"))
        command = DELTARIG, "rides", log_dir
        show(f"rides, {count:,} never pulled or listed before", timed(*command))
        holds.append(show(f"rides, {count:,} known", median(*command), RIDES_S))
        (log_dir / "000000-00000000" / "keep").touch()
        holds.append(show(f"rides, {count:,} of which one has changed", timed(*command), RIDES_S))
        listed = json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout)
    right = [(each["duration_s"] // 60, each["kept"]) for each in listed] == [(26, not n) for n in range(count)]
    print(f"every ride is listed as it is: {verdict(right)}")
    return int(not (right and all(holds)))


if __name__ == "__main__":
    sys.exit(main())
