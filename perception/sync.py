"""Synced frames: for each scan, the nearest reading of every other stream, and how far off in time it is."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deltarig.core.messages_pb2 import Input, SyncedFrame
from deltarig.core.records import Record, Stamps
from deltarig.core.source import Source
from deltarig.perception.columns import fields, times

WAIT_NS = 1_000_000_000  # for the reading after a scan to arrive, even from a receiver at 1 Hz
BATCH_NS = 400_000_000  # scans are matched a few at a time
REACH_NS = 2_000_000_000  # a reading further away than this is no match


class Heard(NamedTuple):
    """All that matching needs of a record."""

    identity: Input
    arrival_ns: int
    stamps: Stamps


class Sync:
    def __init__(self, source: Source, sensor: str, model: Path | None = None) -> None:
        from deltarig.kernels.matching import nearest

        nearest(np.zeros(1, np.int64), np.zeros(1, np.int64))  # compile now, not in the middle of the ride
        self._nearest = nearest
        self._sensor = sensor
        self._outlet = source.open("sync", sensor=sensor)
        self._scans: deque[Heard] = deque()
        self._others: dict[str, deque[Heard]] = {}

    def feed(self, record: Record) -> None:
        if not record.stamps.stamp_ns:
            return
        heard = Heard(record.identity, record.arrival_ns, record.stamps)
        if (record.channel.role, record.channel.sensor) == ("lidar", self._sensor):
            self._scans.append(heard)
        else:
            others = self._others.setdefault(record.channel.stream, deque())
            others.append(heard)
            needed_ns = (self._scans[0] if self._scans else heard).stamps.stamp_ns[0] - REACH_NS
            while others[0].stamps.stamp_ns[-1] < needed_ns and len(others) > 1:
                others.popleft()
        if self._scans and record.arrival_ns - self._scans[0].arrival_ns > WAIT_NS + BATCH_NS:
            self._match(sum(record.arrival_ns - scan.arrival_ns > WAIT_NS for scan in self._scans))

    def finish(self) -> None:
        self._match(len(self._scans))

    def _match(self, count: int) -> None:
        scans = sorted((self._scans.popleft() for _ in range(count)), key=lambda scan: scan.stamps.stamp_ns[0])
        moments_ns = np.array([scan.stamps.stamp_ns[0] for scan in scans], np.int64)
        frames = [SyncedFrame() for _ in scans]
        arrivals_ns = [scan.arrival_ns for scan in scans]
        for _, others in sorted(self._others.items()):
            places = [(heard, reading) for heard in others for reading in range(len(heard.stamps.stamp_ns))]
            stamps_ns = np.array([stamp for heard in others for stamp in heard.stamps.stamp_ns], np.int64)
            order = np.argsort(stamps_ns, kind="stable")
            for scan, index in enumerate(order[self._nearest(moments_ns, stamps_ns[order])]):
                heard, reading = places[index]
                error_ns = int(stamps_ns[index] - moments_ns[scan])
                if abs(error_ns) <= REACH_NS:
                    frames[scan].matches.add(input=heard.identity, reading=reading, error_ns=error_ns)
                    arrivals_ns[scan] = max(arrivals_ns[scan], heard.arrival_ns)
        for heard, frame, arrival_ns in zip(scans, frames, arrivals_ns, strict=True):
            self._outlet.send(frame, heard.stamps.of_result(arrival_ns), inputs=[heard.identity])


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row for each match."""
    for record in records:
        matches, scan = record.message.matches, record.trailer.inputs[0]
        yield {
            **times(record, len(matches)),
            "scan_run": [scan.run] * len(matches),
            "scan_sequence": [scan.sequence] * len(matches),
            **fields([match.input for match in matches], "stream", "run", "sequence"),
            **fields(matches, "reading", "error_ns"),
        }
