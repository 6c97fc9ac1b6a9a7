"""Files that only save time, and may be deleted. They tell of somebody's rides, so only their owner can read them."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from deltarig.kernels.cache import cache_folder

FILES_KEPT = 16  # of each sort


def cached_file(sort: str, key: str, suffix: str) -> Path:
    """Its place in the user's cache, whether or not it is there. Makes room for it if not."""
    file = cache_folder(sort) / f"{hashlib.sha256(key.encode(errors='surrogateescape')).hexdigest()[:32]}{suffix}"
    with suppress(FileNotFoundError):  # another process is making room too
        others = [] if file.exists() else list(file.parent.glob(f"*{suffix}"))
        for old in sorted(others, key=lambda each: -each.stat().st_mtime_ns)[FILES_KEPT - 1 :]:
            old.unlink()
    return file


@contextmanager
def rewriting(file: Path) -> Iterator[Path]:
    """A draft that takes the file's place once it is whole. One that a kill leaves is named after the file."""
    with tempfile.TemporaryDirectory(prefix=f"{file.name}.", dir=file.parent) as scratch:
        (draft := Path(scratch, file.name)).touch(0o600)
        yield draft
        draft.replace(file)
