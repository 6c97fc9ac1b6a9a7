"""Files and folders that appear whole or not at all, and never in place of somebody else's."""

import filecmp
import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from deltarig.core.errors import InputError

UNFINISHED = ".unfinished-"
SYNCS_AT_ONCE = 16  # the disk then commits many small files together


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A hidden folder, from which a rename reaches `folder`."""
    with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=folder) as scratch:
        yield Path(scratch)


def check_room(out: Path, names: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, an `out` that is not a folder or already has one of these entries."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    if taken := [name for name in names if (out / name).exists()]:
        raise InputError(f"{out / taken[0]}: already there; remove it or choose another --out")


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
        with scratch_in(out.parent) as scratch:
            yield (draft := scratch / out.name)
            sync_all(draft)
            draft.replace(out)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror or error}") from error


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """An empty, hidden folder on the disk of `out`. Once it is filled, it becomes `out`, or its entries move there."""
    out = out.resolve()
    home = out if out.exists() else out.parent
    home.mkdir(parents=True, exist_ok=True)
    with scratch_in(home) as scratch:
        (draft := scratch / "draft").mkdir()
        yield draft
        sync_all(draft)  # or a power cut could leave the names without the contents
        if out.exists():
            _move_into(out, draft)
        else:
            draft.rename(out)
        _sync(home)


def _move_into(out: Path, draft: Path) -> None:
    """The same export twice is harmless; another ride's files, or a user's own, are not ours to replace."""
    entries = sorted(draft.iterdir(), key=lambda entry: (entry.is_file(), entry.name))  # an index after its folders
    new = [entry for entry in entries if not os.path.lexists(out / entry.name)]
    for entry in entries:
        if entry not in new and not _same(out / entry.name, entry):
            cause = "already there, with other contents; remove it or choose another --out"
            raise InputError(f"{out / entry.name}: {cause}")
    moved = []
    try:
        for entry in new:
            moved.append(entry.rename(out / entry.name))
    except BaseException:
        for path in moved:
            path.rename(draft / path.name)
        raise


def _same(one: Path, other: Path) -> bool:
    if one.is_dir() and other.is_dir():
        names = {entry.name for folder in (one, other) for entry in folder.iterdir()}
        return all(_same(one / name, other / name) for name in names)
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def sync_all(draft: Path) -> None:
    """A file, or a folder with all that it holds."""
    paths = chain(draft.rglob("*"), [draft])
    with ThreadPoolExecutor(SYNCS_AT_ONCE) as pool:
        while some := list(islice(paths, 16 * SYNCS_AT_ONCE)):
            list(pool.map(_sync, some))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
