"""A simulated device on a real pseudo-terminal, behind a link like those in /dev/serial/by-id."""

import os
import select
import termios
import threading
import tty
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from deltarig.sim.device import Device
from deltarig.sim.scene import Scene

_OUTPUT_SPEED = 5  # its place among a terminal's attributes


class SerialLine:
    """The device's end of a cable. A pseudo-terminal has no baud rate of its own, so a mismatch is acted out."""

    def __init__(self, link: Path, baud: int | None = None) -> None:
        """With no `baud` the line is USB, and works at any."""
        self.link = link
        self.baud = baud
        self._ends: tuple[int, ...] | None = None
        self._forgets = self._was_open = False
        self._lock = threading.Lock()
        self.plug()

    def plug(self, link: Path | None = None) -> None:
        """Appear as a new terminal, under the old name or another."""
        self.unplug()
        with self._lock:
            self.link = link or self.link
            ours, theirs = self._ends = os.openpty()
            tty.setraw(theirs)
            os.set_blocking(ours, False)
            self.link.parent.mkdir(parents=True, exist_ok=True)
            self.link.unlink(missing_ok=True)
            self.link.symlink_to(os.ttyname(theirs))
            if self._forgets:
                os.close(theirs)  # or we could not tell when the host closes it
                self._ends, self._was_open = (ours,), False

    def forget_on_close(self) -> None:
        """Be as a USB adapter: once the host has closed the port, what was unread and what is sent are gone."""
        self._forgets = True
        self.plug()

    def _closed_by_host(self, ours: int) -> bool:
        poll = select.poll()
        poll.register(ours, select.POLLHUP)
        closed = bool(poll.poll(0))
        self._was_open |= not closed
        if closed and self._was_open:
            theirs = os.open(self.link, os.O_RDWR | os.O_NOCTTY)
            termios.tcflush(theirs, termios.TCIFLUSH)
            os.close(theirs)
        return closed and self._was_open

    def unplug(self) -> None:
        with self._lock:
            if self._ends:
                self.link.unlink(missing_ok=True)
                for end in self._ends:
                    os.close(end)
                self._ends = None

    def write(self, data: bytes) -> int:
        """Send what fits, and return how much that was."""
        with self._lock, suppress(BlockingIOError):
            if self._ends and not (self._forgets and self._closed_by_host(self._ends[0])):
                return os.write(self._ends[0], self._as_heard(data, self._ends[-1]))
        return 0

    def read(self) -> bytes:
        with self._lock, suppress(OSError):  # nothing has come, or nobody has the port open
            if self._ends:
                return self._as_heard(os.read(self._ends[0], 4096), self._ends[-1])
        return b""

    def _as_heard(self, data: bytes, host: int) -> bytes:
        if self.baud is None or termios.tcgetattr(host)[_OUTPUT_SPEED] == getattr(termios, f"B{self.baud}"):
            return data
        return bytes(byte << 3 & 0xF8 for byte in data)


class SerialDevice(Device):
    """Takes commands and sends readings on the ticks of its own clock."""

    TICK_MS: int
    line: SerialLine

    def obey(self, data: bytes) -> None:
        """Act on what the host has sent, if it takes commands."""

    @abstractmethod
    def tick(self, device_ms: int) -> None:
        """Send what is due."""

    def run(self) -> None:
        device_ms = 0
        while self.deliver(device_ms / 1000):
            self.tick(device_ms)
            if data := self.line.read():
                self.obey(data)
            device_ms += self.TICK_MS

    def unplug(self) -> None:
        self.line.unplug()

    def replug(self, link: Path | None = None) -> None:
        self.line.plug(link)

    def stop(self) -> None:
        super().stop()
        self.line.unplug()


class Talker(SerialDevice):
    """One that only sends, at 9600 baud."""

    DRIVER: str

    def __init__(self, scene: Scene, folder: Path, **timing: float) -> None:
        super().__init__(scene, folder, **timing)
        self.line = SerialLine(folder / self.DRIVER, 9600)

    def settings(self) -> dict[str, Any]:
        return {"driver": self.DRIVER, "port": str(self.line.link)}
