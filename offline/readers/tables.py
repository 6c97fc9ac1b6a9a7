"""A stream as Arrow tables: a row per reading."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from deltarig.core.errors import DeltarigError
from deltarig.core.streams import Kind, resolve

if TYPE_CHECKING:
    import pyarrow

    from deltarig.offline.ride import Ride

ROWS_AT_ONCE, OBJECTS_AT_ONCE = 20_000, 500
MESSAGE_REACH_NS = 2_000_000_000  # no message's readings span more


def _arrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise DeltarigError("tables need the `desk` extra: run `make install`, or install pyarrow") from error
    return pyarrow


def _times(ride: Ride | None, stamps_ns: np.ndarray, arrivals_ns: Any) -> dict[str, pyarrow.Array]:
    arrow = _arrow()
    utc_ns = ride.utc.of_each(stamps_ns) if ride and ride.utc else [None] * len(stamps_ns)
    return {
        "stamp_ns": arrow.array(stamps_ns, arrow.int64()),
        "arrival_ns": arrow.array(arrivals_ns, arrow.int64()),
        "utc": arrow.array(utc_ns, arrow.timestamp("ns", "UTC")),
    }


def read_batches(ride: Ride, stream: str, kind: Kind) -> Iterator[pyarrow.RecordBatch]:
    """All have the first one's schema."""
    arrow, schema, source = _arrow(), None, ride
    start_ns, end_ns = ride.window_ns
    if kind.motion or kind.sensor == "gnss":  # a message that begins before the window may have readings within it
        source = ride.whole.during(start_ns - MESSAGE_REACH_NS, end_ns + MESSAGE_REACH_NS)
    for rows in _joined(resolve(kind.table)(source.records(stream))):
        stamps_ns = np.array(rows.pop("stamp_ns"), np.int64)
        columns = _times(ride, stamps_ns, rows.pop("arrival_ns"))
        for name, values in rows.items():
            column = arrow.array(values, from_pandas=True)
            columns[name] = column.cast(arrow.float64()) if arrow.types.is_null(column.type) else column
        batch = arrow.record_batch(columns)
        schema = schema or batch.schema
        inside = (stamps_ns >= start_ns) & (stamps_ns <= end_ns - 1)
        batch = batch if batch.schema == schema else batch.cast(schema)
        yield batch if inside.all() else batch.filter(inside)


def read_table(batches: Iterable[pyarrow.RecordBatch]) -> pyarrow.Table:
    """With no rows at all, it has only the three columns of time."""
    arrow, parts = _arrow(), list(batches)
    return arrow.Table.from_batches(parts) if parts else arrow.table(_times(None, np.zeros(0, np.int64), []))


def rows_of(table: pyarrow.Table | pyarrow.RecordBatch) -> Iterator[dict[str, Any]]:
    """As Python objects, a few at a time. A datetime holds only microseconds, so `utc` is cut to those."""
    if "utc" in (names := table.schema.names):
        in_us = table["utc"].cast(_arrow().timestamp("us", "UTC"), safe=False)
        table = table.set_column(names.index("utc"), "utc", in_us)
    for first in range(0, len(table), OBJECTS_AT_ONCE):
        yield from table.slice(first, OBJECTS_AT_ONCE).to_pylist()


def _joined(batches: Iterable[dict[str, Any]]) -> Iterator[dict[str, list[Any]]]:
    """Small batches of columns, joined into large ones."""
    rows: dict[str, list[Any]] = {}
    for batch in batches:
        for name, column in batch.items():
            rows.setdefault(name, []).extend(column.tolist() if isinstance(column, np.ndarray) else column)
        if len(rows["stamp_ns"]) >= ROWS_AT_ONCE:
            yield rows
            rows = {}
    if rows.get("stamp_ns"):
        yield rows
