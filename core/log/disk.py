"""Whether the log folder can be written, asked before anything is."""

import os
import re
import time
from pathlib import Path

from deltarig.core.errors import InputError
from deltarig.core.log.folder import is_locked
from deltarig.core.settings import LogSettings

FSTAB = Path("/etc/fstab")
HANDOVER_S = 5.0  # the recorder of a killed supervisor needs a moment to close its ride


def missing_disk(settings: LogSettings, fstab: Path = FSTAB) -> Path | None:
    """The mount point that should hold the log folder and is not mounted: `log.disk`, or one in fstab."""
    lines = fstab.read_text(errors="replace") if fstab.exists() else ""
    listed = [Path(point.replace(r"\040", " ")) for point in re.findall(r"^\s*[^#\s]+\s+(/\S*)", lines, re.MULTILINE)]
    expected = [point for point in listed if settings.dir.resolve().is_relative_to(point)]
    expected += [settings.disk] if settings.disk else []
    # Not `ismount`, which misses a bind mount from the same disk.
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines() if expected else []
    mounted = {line.split()[4].replace(r"\040", " ") for line in mounts}
    return next((point for point in expected if os.fspath(point.resolve()) not in mounted | {"/"}), None)


def mount_point(folder: Path) -> Path:
    """Where the disk that holds a folder is mounted."""
    folder = folder.resolve()
    return next(path for path in (folder, *folder.parents) if os.path.ismount(path))


def check_usable(settings: LogSettings) -> None:
    """Refuse what waiting cannot mend. A disk that is missing or full is not refused: it may come, or empty."""
    if missing_disk(settings):
        return
    nearest = next(path for path in (settings.dir, *settings.dir.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{settings.dir}: cannot be the log folder, since {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{settings.dir}: cannot be the log folder, since this user may not write to {nearest}")
    until_s = time.monotonic() + HANDOVER_S
    while settings.dir.exists() and is_locked(settings.dir):
        if time.monotonic() > until_s:
            raise InputError(f"{settings.dir}: another deltarig is recording into this folder")
        time.sleep(0.05)
