"""Check the place that a user named for a result, before any work is done. Nothing of theirs is overwritten."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from deltarig.core.errors import InputError
from deltarig.perception.files import writing


def check_room(out: Path, names: Iterable[str] = ()) -> None:
    """Refuse an `out` that is not a folder, or that already has one of these entries."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    for name in names:
        if (out / name).exists():
            raise InputError(f"{out / name}: already there; remove it or choose another --out")


@contextmanager
def output_file(out: Path, signature: bytes, what: str) -> Iterator[Path]:
    """Give a draft that becomes `out`. Only a file that starts with `signature`, or an empty one, makes way for it."""
    if out.exists():
        if not out.is_file():
            raise InputError(f"{out}: not a file; name the {what} to write")
        with out.open("rb") as file:
            if file.read(len(signature)) not in (signature, b""):
                raise InputError(f"{out}: already there, and not a {what}; remove it or choose another name")
    with writing(out, what) as draft:
        yield draft
