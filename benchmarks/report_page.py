"""Time `deltarig report` on a simulated ride of the full rig, and weigh the file. Exits with 1 on a missed target.

.venv/bin/python benchmarks/report_page.py [RIDE]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from deltarig.offline import open_ride
from deltarig.offline.process import process
from desk_rides import usual_ride

MOST_S, MOST_MB = 40, 10


def main() -> int:
    ride = Path(sys.argv[1]) if sys.argv[1:] else usual_ride()
    process(open_ride(ride))  # minutes the first time; without its results there is less to draw
    with tempfile.TemporaryDirectory() as scratch:
        out, began_s = Path(scratch, "report.html"), time.monotonic()
        subprocess.run([Path(sys.executable).with_name("deltarig"), "report", ride, "--out", out], check=True)
        took_s, size_mb = time.monotonic() - began_s, out.stat().st_size / 1e6
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{took_s:.1f} s (at most {MOST_S}), {size_mb:.1f} MB (at most {MOST_MB})")
    print(f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1000:.0f} MB of memory")
    return int(took_s > MOST_S or size_mb > MOST_MB)


if __name__ == "__main__":
    sys.exit(main())
