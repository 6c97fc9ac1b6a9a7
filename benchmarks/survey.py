"""The survey's time and memory. Exits with 1 if 26 minutes would take over 10 minutes or 2 GB."""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from deltarig.offline import open_ride
from desk_rides import linked, usual_ride


def cost(ride: Path) -> bool:
    # A copy of the ride has no stored masks, and none of the measures that an earlier survey kept.
    with TemporaryDirectory() as out, TemporaryDirectory(dir=ride.parent) as log_dir:
        fresh = linked(ride, Path(log_dir, ride.name))
        start_s = time.monotonic()
        subprocess.run([Path(sys.executable).with_name("deltarig"), "survey", fresh, "--out", out], check=True)
        took_s, usage = time.monotonic() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(["ogrinfo", "-ro", f"{out}/survey.gpkg"], check=True)
    scale = 26 / open_ride(ride).duration_s
    print(f"{took_s:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1e3:.0f} MB", end="; ")
    print(f"at that rate, 26 minutes take {took_s * scale:.1f} minutes")
    return took_s * scale < 10 and usage.ru_maxrss < 2e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ride", type=Path, help="by default, one simulated minute")
    sys.exit(not cost(parser.parse_args().ride or usual_ride(1)))
