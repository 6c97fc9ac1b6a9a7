"""A supervised process, as seen from the inside."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from ctypes import Structure, c_bool, c_double
from pathlib import Path

from deltarig.core.bus import BusSink
from deltarig.core.session import Session

SETTLE_S = 3.0  # how long a stopping process waits for the recorder to take what it holds


class Leash(Structure):
    """The memory that a process shares with the supervisor. It needs no socket, so it outlasts any fault of the bus."""

    _fields_ = (("deadline_s", c_double), ("stop", c_bool))


class Child:
    def __init__(self, name: str, bus: Path, leash: Leash, supervisor_pid: int) -> None:
        self.bus = bus
        self._leash = leash
        self._supervisor_pid = supervisor_pid
        self._sink = BusSink(bus, name)
        self.session = Session(name, self._sink, self.promise)

    @property
    def orphaned(self) -> bool:
        return os.getppid() != self._supervisor_pid

    def promise(self, deadline_s: float) -> bool:
        """Be heard of again by this monotonic time, or be killed. False once it is time to stop."""
        self._leash.deadline_s = deadline_s
        return not (self._leash.stop or self.orphaned)

    def settle(self) -> None:
        """End all runs, and wait until the last records are on disk."""
        self.session.close()
        until_s = time.monotonic() + SETTLE_S
        while not self._sink.settled and time.monotonic() < until_s:
            self.session.alive()
            time.sleep(0.02)


def live(name: str, work: Callable[[Child], None], bus: Path, leash: Leash, supervisor_pid: int, why: str) -> None:
    """The whole life of a process that the supervisor has just forked."""
    # Ctrl-C and systemd signal every process at once. Only the supervisor listens, and stops the recorder last.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    Path("/proc/self/comm").write_text(f"dr-{name}"[:15])
    child = Child(name, bus, leash, supervisor_pid)
    if why:
        child.session.restarted = True
        child.session.note(f"started again: it {why}")
    work(child)
