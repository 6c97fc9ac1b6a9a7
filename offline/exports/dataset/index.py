"""An index in three forms, and the checksums of everything."""

import hashlib
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.csv
import pyarrow.parquet

from deltarig.offline.exports.text import as_text
from deltarig.offline.geojson import feature, write_features
from deltarig.offline.labels.data_set import CHECKSUMS


def write_index(rows: list[dict[str, Any]], stem: Path) -> None:
    """Write rows as Parquet, CSV and GeoJSON. A cell that a row lacks, or that is NaN, is empty."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    rows = [{name: None if row.get(name) != row.get(name) else row.get(name) for name in names} for row in rows]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), stem.with_suffix(".parquet"))
    inert = [{name: as_text(value) if isinstance(value, str) else value for name, value in row.items()} for row in rows]
    pyarrow.csv.write_csv(pyarrow.Table.from_pylist(inert), stem.with_suffix(".csv"))
    write_features(stem.with_suffix(".geojson"), (feature(_place(row), row) for row in rows))


def _place(row: dict[str, Any]) -> list[Any] | None:
    place = [row.get(name) for name in ("lon_deg", "lat_deg", "height_m")]
    return None if None in place else place


def write_checksums(out: Path) -> None:
    """List each file's SHA-256, in the form that `sha256sum --check` reads."""
    files = sorted(path for path in out.rglob("*") if path.is_file())
    lines = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(out)}\n" for path in files)
    (out / CHECKSUMS).write_text("".join(lines), "utf-8")
