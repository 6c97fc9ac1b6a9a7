"""Write one file so that it appears whole or not at all, and never in place of somebody else's."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deltarig.core.errors import InputError


@contextmanager
def replacing(out: Path, signature: bytes, what: str) -> Iterator[Path]:
    """A draft, which becomes `out`. Only a file that starts with `signature`, or an empty one, makes way for it."""
    if out.exists():
        if not out.is_file():
            raise InputError(f"{out}: not a file; name the {what} to write")
        with out.open("rb") as file:
            if file.read(len(signature)) not in (signature, b""):
                raise InputError(f"{out}: already there, and not a {what}; remove it or choose another name")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out.parent) as scratch:
            yield (draft := Path(scratch, out.name))
            draft.replace(out)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror or error}") from error
