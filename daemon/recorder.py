"""The recorder: takes records from the bus, puts them on disk, and only then acknowledges them."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import accumulate, islice, takewhile
from pathlib import Path
from threading import Thread

from deltarig.core.bus import Inbox
from deltarig.core.log import folder
from deltarig.core.log.disk import missing_disk
from deltarig.core.log.repair import repair_ride, repair_torn
from deltarig.core.log.ring import Ring, segment_bytes
from deltarig.core.log.segment import Tally
from deltarig.core.log.write import RideWriter
from deltarig.core.messages_pb2 import Event, Loss
from deltarig.core.records import Channel, Record
from deltarig.core.session import Session
from deltarig.core.settings import RECORDER, Settings
from deltarig.core.source import Sink, Source
from deltarig.core.streams import EVENTS
from deltarig.daemon.child import Child

SYNC_PERIOD_S = 0.2  # with a scan's 0.1 s and the fsync itself, this bounds what a power cut takes
STALL_S = 20.0  # how long a write may block before the recorder is replaced
RETRY_S = 0.5
FRAMING_BYTES = 200  # at most, around each record
NOTHING_RECORDED = 3  # the exit status of a recorder that could not begin a ride
EXCUSE_S = 2.0  # how long events are still stored once there is no room, so that the ride says why it stops
DRAIN_S = 1.5  # for orphaned drivers to send what they hold


class NoRoomError(Exception):
    """The disk is missing or full: a state that a rider is told about, and that may pass."""


class Log:
    """The current ride in its ring, open for writing."""

    def __init__(self, settings: Settings, token: str, stack: ExitStack) -> None:
        if point := missing_disk(settings.log):
            raise NoRoomError(f"no disk: nothing is mounted at {point}")
        settings.log.dir.mkdir(parents=True, exist_ok=True)
        stack.enter_context(folder.locked(settings.log.dir))
        self.ride = folder.next_ride(settings.log.dir, token)
        self.ring = Ring(settings.log, settings.unit.name, self.ride)
        self.segment_bytes = segment_bytes(settings.log)
        self._make_room(0)
        if not self.ride.exists():
            folder.publish(folder.begin_draft(self.ride, settings.unit.name, "record"), self.ride)
        stack.enter_context(folder.locked(self.ride))
        repair_torn(self.ride)  # what an earlier recorder of this ride left
        context = {"settings": settings.model_dump(mode="json")}
        self.writer = RideWriter(self.ride, context, self.segment_bytes, settings.log.segment_s)
        stack.callback(self.writer.abandon)
        repairs = Thread(target=_repair, args=(list(self.ring.rides),), name="repair")
        repairs.start()
        stack.callback(repairs.join)

    def _make_room(self, size: int) -> None:
        if why_not := self.ring.make_room(size):
            raise NoRoomError(why_not)

    def store(self, inbox: Inbox) -> None:
        """Write and acknowledge the oldest records: all of them, unless there is a backlog."""
        sizes = accumulate(map(_cost, inbox.records))
        count = max(1, sum(1 for _ in takewhile(lambda size: size <= self.segment_bytes // 4, sizes)))
        batch = list(islice(inbox.records, count))
        self._make_room(sum(map(_cost, batch)))
        self.writer.write(batch)
        inbox.acknowledge(count)


def _cost(record: Record) -> int:
    return len(record.payload) + FRAMING_BYTES


def _repair(rides: list[Path]) -> None:
    for ride in reversed(rides):
        with suppress(OSError):  # readers cope with a torn segment, and the next start tries again
            repair_ride(ride)


class Recorder:
    def __init__(self, settings: Settings, token: str, session: Session, bus: Path) -> None:
        self._settings, self._token, self._session = settings, token, session
        self._inbox = Inbox(bus)
        self._stack = ExitStack()
        self._log: Log | None = None
        self._retry_at_s = self._stored_s = 0.0

    def turn(self) -> None:
        """Store what has come. Whatever cannot be stored now stays unacknowledged, and so is not lost."""
        self._inbox.receive()
        if time.monotonic() < self._retry_at_s:
            return
        try:
            self._log = self._log or Log(self._settings, self._token, self._stack)
            self._session.status.ride = self._log.ride.name
            if self._session.status.problems and time.monotonic() < self._stored_s + EXCUSE_S:
                self._log.writer.write(_events(self._inbox.records))
            while self._inbox.records:
                self._log.store(self._inbox)
                self._session.problem("disk", "")
                self._stored_s = time.monotonic()
                self._session.alive(STALL_S)
        except (NoRoomError, OSError) as error:
            cause = f"cannot write to the disk: {error.strerror}" if isinstance(error, OSError) else str(error)
            self._session.problem("disk", cause)
            self._retry_at_s = time.monotonic() + RETRY_S
            if isinstance(error, OSError) or not self._log:
                self._stack.close()
                self._log = None

    def close(self, how: folder.Ending) -> bool:
        """End the ride, and own up to what found no room. False if there is no ride."""
        with self._stack, suppress(OSError):  # the next start repairs a ride that could not be closed
            if self._log:
                left = self._log.writer.unstored(self._inbox.records)
                self._log.writer.write(_events(left) + _refusals(left))
                self._log.writer.close(how)
        return bool(self._session.status.ride)


def _events(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if record.channel.kind == EVENTS]


def _refusals(records: list[Record]) -> list[Record]:
    """A loss event for each run that these records are of."""
    source = Source(RECORDER, Sink())
    tallies: dict[Channel, Tally] = {}
    for record in records:
        if record.channel.kind != EVENTS:
            tallies[record.channel] = Tally.of(record).after(tallies.get(record.channel))
    for channel, tally in tallies.items():
        loss = Loss(stream=channel.stream, run=channel.run, stage="disk", first_ns=tally.first_ns)
        loss.last_ns, loss.readings, loss.messages = tally.last_ns, tally.readings, tally.messages
        source.log(Event(loss=loss))
    return source.sink.take()


def record(child: Child, settings: Settings, token: str) -> None:
    session = child.session
    recorder = Recorder(settings, token, session, child.bus)
    session.note("recorder started")
    period_s = 0.02  # short at first, so that the first readings reach the disk at once
    while session.alive(STALL_S):
        due_s = time.monotonic() + period_s
        recorder.turn()
        period_s = min(period_s * 1.2, SYNC_PERIOD_S)
        time.sleep(max(0.0, due_s - time.monotonic()))
    until_s = time.monotonic() + (DRAIN_S if child.orphaned else 0)
    while time.monotonic() < until_s:
        time.sleep(0.05)
        recorder.turn()
    recorder.turn()
    if not recorder.close("interrupted" if child.orphaned else "clean"):
        sys.exit(NOTHING_RECORDED)
