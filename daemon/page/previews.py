"""Live pictures, each made once for all viewers, and only while somebody looks.

A painter is a process, not a thread: one of low priority that held the GIL would hold up the verdict. Its decoders
and its memory also leave with it.
"""

from __future__ import annotations

import asyncio
import os
import struct
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import suppress
from pathlib import Path

HEADER = struct.Struct("<qI")  # the arrival of what a picture shows, and its bytes
LINGER_S = 5.0  # after the last look
REST_S = 10.0  # after a painter has died
FRESH_NS = 5_000_000_000
NICENESS = 19


class Preview:
    def __init__(self, bus: Path, kind: str, sensor: str) -> None:
        self._command = [sys.executable, "-m", "deltarig.daemon.page.painter", str(bus.absolute()), kind, sensor]
        self._task: asyncio.Task[None] | None = None
        self._looked_s = 0.0
        self._arrival_ns, self._jpeg = 0, b""

    def look(self) -> bytes:
        """The latest JPEG, or nothing: an old picture would pass for a working sensor."""
        self._looked_s = time.monotonic()
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._employ_painter())
        return self._jpeg if time.monotonic_ns() - self._arrival_ns < FRESH_NS else b""

    async def _employ_painter(self) -> None:
        painter = await asyncio.create_subprocess_exec(*self._command, stdin=PIPE, stdout=PIPE, cwd="/")
        assert painter.stdout
        try:
            os.setpriority(os.PRIO_PROCESS, painter.pid, NICENESS)
            while time.monotonic() < self._looked_s + LINGER_S:
                with suppress(asyncio.TimeoutError):
                    arrival_ns, size = HEADER.unpack(await asyncio.wait_for(painter.stdout.readexactly(HEADER.size), 1))
                    self._arrival_ns, self._jpeg = arrival_ns, await painter.stdout.readexactly(size)
        except (asyncio.IncompleteReadError, ProcessLookupError):
            await asyncio.sleep(REST_S)
        finally:
            with suppress(ProcessLookupError):
                painter.kill()
            await painter.communicate()
