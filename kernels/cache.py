"""Where compiled kernels and engines are kept between starts."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


def cache_folder(*parts: str) -> Path:
    """A writable folder under `$XDG_CACHE_HOME/deltarig`, or among the temporary files where that is read-only."""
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
    """One for all of a user's processes. It holds code that we run, so it must be that user's alone."""
    folder = Path(tempfile.gettempdir(), f"deltarig-cache-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    private = (found.st_uid, found.st_mode) == (os.getuid(), stat.S_IFDIR | 0o700)
    return folder if private else Path(tempfile.mkdtemp(prefix="deltarig-cache-"))
