"""The real drives on which the survey is scored, and how each becomes a ride."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import numpy as np

from deltarig.core.errors import InputError
from deltarig.offline import Ride, open_ride
from deltarig.offline.importing import import_ride, open_files
from deltarig.sim.wander import wander

# The survey is developed on the first part, and only scored on the second.
PARTS = {
    "drives": ("kitti_raw_0005", "kitti_raw_0013"),
    "held-out-drives": ("kitti360_3000", "kitti_city_22"),
}
WANDER_M, WANDER_MEMORY_S, JUMP_S = 2.0, 60.0, (5, 10)
FIXES_PER_S, METRES_PER_DEGREE = 10, 111_200


def unpacked(data: Path, name: str, out: Path) -> Path:
    """Write a drive of the data folder as its publisher has it, and return the folder to import."""
    script, packed = data / "drives/unpack.py", data / "drives" / name
    for needed in (script, packed):
        if not needed.exists():
            raise InputError(f"{data}: has no {needed.relative_to(data)}")
    done = subprocess.run([sys.executable, script, packed, out], capture_output=True, text=True, check=False)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise InputError(f"{packed}: could not be unpacked: {cause}")
    return Path(done.stdout.strip())


def has_fixes(drive: Path) -> bool:
    return (drive / "oxts").is_dir()


def imported(drive: Path, log_dir: Path) -> Ride:
    """Import an unpacked drive: a KITTI raw drive, or a folder of scans."""
    files = open_files(kitti=drive) if has_fixes(drive) else open_files(scans=drive)
    return open_ride(import_ride(files, log_dir)[0])


def spoil_fixes(drive: Path, seed: int, jump_m: float = 0.0) -> None:
    """Add wander, and for some seconds a jump, to an unpacked drive's fixes. Their claimed accuracy stays."""
    for number, file in enumerate(sorted(drive.glob("oxts/data/*.txt"))):
        values, time_s = [float(each) for each in file.read_text().split()], number / FIXES_PER_S
        east_m, north_m = wander(f"{seed} fixes", 2, time_s, WANDER_MEMORY_S) * WANDER_M / 2**0.5
        if JUMP_S[0] <= time_s < JUMP_S[1]:
            east_m += jump_m
        values[0] += north_m / METRES_PER_DEGREE
        values[1] += east_m / METRES_PER_DEGREE / np.cos(np.radians(values[0]))
        file.write_text(" ".join(f"{value:.14g}" for value in values) + "\n")
