"""Each format's time, size and peak memory, for a part of a simulated ride and for one ten times as long."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from desk_rides import usual_ride
from lidar_common import DELTARIG, verdict

FORMATS = ["raw", "csv", "ros2", "kitti", "geojson"]
MOST_GROWTH = 1.2


def cost(ride, form, seconds):
    """Seconds taken, CPU seconds, megabytes written and peak megabytes held."""
    with tempfile.TemporaryDirectory() as out:
        began = time.monotonic()
        command = [DELTARIG, "export", ride, "--format", form, "--out", out, "--end", str(seconds)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as export:
            said = export.stderr.read()
            _, status, usage = os.wait4(export.pid, 0)
        if status:
            sys.exit(said)
        written = sum(path.stat().st_size for path in Path(out).rglob("*"))
        return time.monotonic() - began, usage.ru_utime + usage.ru_stime, written / 1e6, usage.ru_maxrss / 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ride", type=Path, help="in place of a simulated one")
    parser.add_argument("--seconds", type=float, default=300, help="of the longer part")
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=FORMATS)
    arguments, missed = parser.parse_args(), False
    ride = arguments.ride or usual_ride()
    cost(ride, "kitti", 0.1)  # compiles the decoder and stores the trajectory, which both happen once
    for form in arguments.only:
        *_, short_mb = cost(ride, form, arguments.seconds / 10)
        wall_s, cpu_s, written_mb, long_mb = cost(ride, form, arguments.seconds)
        missed |= not (flat := long_mb < MOST_GROWTH * short_mb)
        figures = f"{arguments.seconds:g} s in {wall_s:.1f} s ({cpu_s:.1f} s of CPU), {written_mb:.1f} MB"
        print(
            f"{form:8} {figures}; memory {long_mb:.0f} MB, and {short_mb:.0f} for a tenth: {verdict(flat)}", flush=True
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
