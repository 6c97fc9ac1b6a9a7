"""Where compiled kernels and engines are kept between starts."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


def cache_folder(*parts: str) -> Path:
    """A writable folder under `$XDG_CACHE_HOME/deltarig`, or a temporary one where that is read-only."""
    with suppress(OSError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "deltarig", *parts)
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return folder
    folder = _temporary().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def _temporary() -> Path:
    folder = tempfile.mkdtemp(prefix="deltarig-cache-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
