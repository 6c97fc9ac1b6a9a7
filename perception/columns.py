"""Columns for the tables of results."""

from collections.abc import Sequence
from typing import Any

from deltarig.core.records import Record

Columns = dict[str, list[Any]]


def times(result: Record, rows: int = 1) -> Columns:
    return {"stamp_ns": [result.stamp_ns] * rows, "arrival_ns": [result.arrival_ns] * rows}


def fields(messages: Sequence[Any], *names: str) -> Columns:
    return {name: [getattr(message, name) for message in messages] for name in names}


def optional_fields(messages: Sequence[Any], *names: str) -> Columns:
    """None where a message lacks one."""
    return {name: [getattr(each, name) if each.HasField(name) else None for each in messages] for name in names}
