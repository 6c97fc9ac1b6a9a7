"""The running unit as the page knows it. Only `turn` touches the bus, whose sockets belong to one thread."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from deltarig.core.bus import Listener, topic
from deltarig.core.records import Record
from deltarig.core.settings import Settings
from deltarig.core.streams import EVENTS, stream_name
from deltarig.core.unit_state import UnitState
from deltarig.daemon.child import Child
from deltarig.daemon.page.route import Route

SOUND_NS = 15_000_000_000  # after this long, what was heard is no longer news

Order = Callable[[Child], bool | None]


class Unit:
    def __init__(self, child: Child, settings: Settings) -> None:
        self.bus, self.switches = child.bus, child.switches
        self.route = Route()
        self.marks: dict[int, str] = {}  # notes by their stamps, of this ride; replaced whole, as other threads read it
        self._child = child
        self.ride = ""
        self._sound: Record | None = None
        self._orders: SimpleQueue[tuple[Order, Future[bool | None]]] = SimpleQueue()
        firsts = [(kind, sensor) for kind in ("gnss_fix", "sound") for sensor in settings.sensors_of(kind)[:1]]
        topics = [topic(EVENTS), *(topic(stream_name(*first)) for first in firsts)]
        self._listener = Listener(child.bus, settings.processes, topics)

    def order(self, order: Order) -> Future[bool | None]:
        """From any thread: have this done in the next turn."""
        done: Future[bool | None] = Future()
        self._orders.put((order, done))
        return done

    def sound(self) -> dict[str, Any] | None:
        record = self._sound
        if not record or time.monotonic_ns() - record.arrival_ns > SOUND_NS:
            return None
        sound = record.message
        score = round(sound.scores[sound.label], 2) if sound.label else None
        return {"label": sound.label, "score": score, "level_dbfs": round(sound.level_dbfs, 1)}

    def turn(self, at_most_s: float) -> None:
        with suppress(Empty):
            order, done = self._orders.get(timeout=at_most_s)
            if done.set_running_or_notify_cancel():
                done.set_result(order(self._child))
        ride = UnitState.read(self.bus).ride
        if ride and ride != self.ride:
            self.ride, self.route, self.marks = ride, Route(), {}
        while record := self._listener.hear(0):
            assert isinstance(record, Record)  # we listen to no status
            if record.channel.kind == EVENTS:
                if record.message.HasField("mark"):
                    self.marks = {**self.marks, record.stamp_ns: record.message.mark}
            elif record.channel.kind == "sound":
                self._sound = record
            elif self._child.switches.withholds(record):
                self.route.lift_pen()
            else:
                fix = record.message
                self.route.add(fix.latitude, fix.longitude, (2 * fix.position_covariance[0]) ** 0.5)
