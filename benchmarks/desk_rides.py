"""What the desk tools' benchmarks share: simulated rides, each made once and kept under build/, and a stopwatch."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from deltarig.core.log.folder import ride_folders
from deltarig.sim.camera import FPS, STORED
from deltarig.sim.stored import store_ride

RIDES = Path(__file__).resolve().parents[1] / "build" / "rides"
# A child's peak memory starts at its parent's, so a lean process stands between.
_STOPWATCH = """
import os, sys, time
began_s, quiet = time.perf_counter(), [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - began_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def usual_ride(minutes: float = 26) -> Path:
    """It takes 150 MB a minute."""
    (log_dir := RIDES / f"{minutes:g}").mkdir(parents=True, exist_ok=True)
    return next(iter(ride_folders(log_dir)), None) or store_ride(log_dir, 60 * minutes, fps=FPS, eye=STORED)


def light_ride(minutes: float) -> Path:
    """The receiver and the IMU alone."""
    (log_dir := RIDES / f"light-{minutes:g}").mkdir(parents=True, exist_ok=True)
    return next(iter(ride_folders(log_dir)), None) or store_ride(log_dir, 60 * minutes, ["gnss", "imu"])


def linked(ride: Path, copy: Path) -> Path:
    return Path(shutil.copytree(ride, copy, copy_function=os.link, ignore=shutil.ignore_patterns("derived")))


def many(ride: Path, count: int, log_dir: Path) -> Path:
    """A log folder that holds the ride so many times."""
    for number in range(count):
        linked(ride, log_dir / f"{number:06d}-{number:08x}")
    return log_dir


def timed(*command: object, **environment: object) -> Cost:
    """A whole process. If it fails, so does the benchmark."""
    words, variables = list(map(str, command)), os.environ | {name: str(each) for name, each in environment.items()}
    done = subprocess.run([sys.executable, "-Sc", _STOPWATCH, *words], env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed: {done.stderr}")
    return Cost(*map(float, done.stdout.split()))
