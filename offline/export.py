"""Export a ride as the files that its devices would have written, or as tables."""

import filecmp
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.errors import DeltarigError, InputError
from deltarig.core.streams import KINDS, resolve
from deltarig.offline.ride import Ride
from deltarig.offline.utc import UtcMap

ROWS_AT_ONCE = 20_000


def export(ride: Ride, form: str, out: Path) -> tuple[list[Path], list[str]]:
    """Returns the files, and notes for the user. No file appears in `out` until all are whole."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    if out.resolve() == ride.path.resolve():
        raise InputError(f"{out}: this is the ride's own folder; export to another")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out) as draft:
        try:
            notes = FORMATS[form](ride, Path(draft))
        except OSError as error:
            raise InputError(f"{error.filename or out}: {error.strerror or error}") from error
        made = sorted(Path(draft).iterdir())
        # The same export twice is harmless; another ride's files, or a user's own, are not ours to replace.
        if clash := next((file for file in made if _differs(out / file.name, file)), None):
            raise InputError(
                f"{out / clash.name}: already there, with other contents; remove it or choose another --out"
            )
        files = [file.replace(out / file.name) for file in made]
    return files, notes + [f"damage was passed over: {text}" for text in ride.damage]


def _differs(existing: Path, new: Path) -> bool:
    return existing.exists() and not filecmp.cmp(existing, new, shallow=False)


def _raw(ride: Ride, out: Path) -> list[str]:
    notes: list[str] = []
    for stream in ride.streams.values():
        if writer := KINDS[stream.kind].raw:
            family = KINDS[stream.kind].sensor
            own = [
                s.name for s in ride.streams.values() if s.sensor == stream.sensor and KINDS[s.kind].sensor == family
            ]
            notes += resolve(writer)(ride.records(*own), out, stream.sensor, ride.utc)
    return notes


def _csv(ride: Ride, out: Path) -> list[str]:
    try:
        import pyarrow
        import pyarrow.csv
    except ImportError as error:
        raise DeltarigError("CSV export needs the `desk` extra: run `make install`, or install pyarrow") from error
    for stream in ride.streams.values():
        if not KINDS[stream.kind].table:
            continue
        with (out / f"{stream.name}.csv").open("wb") as file:
            for rows in _joined(resolve(KINDS[stream.kind].table)(ride.records(stream.name))):
                times = {name: rows.pop(name) for name in ("stamp_ns", "arrival_ns")}
                columns = {**times, "utc": _utc(ride.utc, times["stamp_ns"]), **rows}
                table = pyarrow.table({name: pyarrow.array(each, from_pandas=True) for name, each in columns.items()})
                if not file.tell():
                    file.write(",".join(columns).encode() + b"\n")
                pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
            if not file.tell():
                file.write(b"stamp_ns,arrival_ns,utc\n")
    return [] if ride.utc else ["the ride has no date, so the utc column is empty"]


def _joined(batches: Iterable[dict[str, Any]]) -> Iterator[dict[str, list[Any]]]:
    """Small batches of columns, joined into large ones. Text cannot become a spreadsheet's formula."""
    rows: dict[str, list[Any]] = {}
    for batch in batches:
        for name, column in batch.items():
            values = column.tolist() if isinstance(column, np.ndarray) else column
            is_text = len(values) and isinstance(values[0], str)
            rows.setdefault(name, []).extend(map(_as_text, values) if is_text else values)
        if len(rows["stamp_ns"]) >= ROWS_AT_ONCE:
            yield rows
            rows = {}
    if rows:
        yield rows


def _as_text(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _utc(utc: UtcMap | None, stamps_ns: list[int]) -> Any:
    if utc is None:
        return [None] * len(stamps_ns)
    return np.datetime_as_string(np.array(list(map(utc, stamps_ns)), "datetime64[ns]"), timezone="UTC")


FORMATS: dict[str, Callable[[Ride, Path], list[str]]] = {"raw": _raw, "csv": _csv}
