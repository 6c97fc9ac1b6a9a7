"""The records of a context stream, kept for a step that asks what held at some time."""

from collections import deque

from deltarig.core.records import Record

KEPT = 2000  # an anchor can lag far behind its context when the step is busy


class Recent:
    """Goes by the stamps made on board, which a later fit does not move."""

    def __init__(self, valid_ns: int) -> None:
        self._valid_ns = valid_ns
        self._records: deque[Record] = deque(maxlen=KEPT)

    def add(self, record: Record) -> None:
        self._records.append(record)

    def before(self, stamp_ns: int) -> Record | None:
        """The last one before this time, unless it is stale. Those after it change nothing by having come already."""
        found = next((record for record in reversed(self._records) if record.last_ns < stamp_ns), None)
        return found if found and stamp_ns - found.last_ns <= self._valid_ns else None
