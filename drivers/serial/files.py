"""What the imports of serial captures share."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deltarig.core.errors import InputError

PIECE_BYTES = 65_536


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    """A file's bytes, without holding them in memory."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a file")
        if not path.stat().st_size:
            raise InputError(f"{path}: the file is empty")
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    with data:
        yield data


def pieces(data: mmap.mmap, start: int = 0, end: int | None = None, size: int = PIECE_BYTES) -> Iterator[bytes]:
    end = len(data) if end is None else end
    return (data[at : min(at + size, end)] for at in range(start, end, size))
