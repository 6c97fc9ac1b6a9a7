"""A lux meter that prints a line for each reading, as the BH1750 library's example does: `Light: 123.4 lx`."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import Field

from deltarig.core.clock import SECOND_NS
from deltarig.core.messages_pb2 import SerialBytes
from deltarig.core.records import Record, Stamps
from deltarig.core.session import Session
from deltarig.core.settings import SensorSettings, SettingsPath
from deltarig.core.source import Source
from deltarig.drivers.files import ToUtc
from deltarig.drivers.serial.log import write_bytes
from deltarig.drivers.serial.loop import SIGNAL
from deltarig.drivers.serial.port import Chunk, Port

BATCH_S = 0.2
QUIET_S = 6.0  # opening the port restarts an Arduino
LONGEST_LINE = 64
_READING = re.compile(rb"\s*(?:(?:light|lux)\s*[:=]\s*)?(\d{1,6}(?:\.\d+)?)\s*(?:lx|lux)?\s*", re.IGNORECASE)


class Settings(SensorSettings):
    port: SettingsPath  # never searched for: any device may print numbers
    baud: int = Field(default=9600, ge=300, le=4_000_000)


def parse(data: bytes) -> list[float]:
    """The lux in each whole line that holds a reading. Greetings, error codes below 0 and noise are none."""
    lines = (line for line in data.splitlines(keepends=True) if line.endswith((b"\r", b"\n")))
    return [float(match[1]) for line in lines if len(line) <= LONGEST_LINE and (match := _READING.fullmatch(line))]


class LuxLog:
    """Logs every byte, in messages that end with a line, so that each can be read alone."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self._outlet = source.open("lux", {"port": str(settings.port)})
        self._delay_ns = round(settings.delay_s * SECOND_NS)
        self._rest = Chunk(0, b"")
        self._at_line_start = False  # the port may open in mid-line, and 1023 must not be read as 23

    def take(self, chunks: Sequence[Chunk]) -> int:
        """Returns the number of readings."""
        readings = 0
        for chunk in chunks:
            data = self._rest.data + chunk.data
            end = max(data.rfind(b"\r"), data.rfind(b"\n")) + 1
            self._rest = Chunk(chunk.arrival_ns, data[end:])
            if end:
                whole = data[:end] if self._at_line_start else b"".join(data[:end].splitlines(keepends=True)[1:])
                readings += (count := len(parse(whole)))
                self._send(Chunk(chunk.arrival_ns, data[:end]), count)
                self._at_line_start = True
            if len(self._rest.data) > LONGEST_LINE:
                self.flush()
        return readings

    def flush(self) -> None:
        """Log the line that has no end."""
        if self._rest.data:
            self._send(self._rest, 0)
            self._rest, self._at_line_start = Chunk(0, b""), False

    def _send(self, chunk: Chunk, readings: int) -> None:
        stamps = Stamps.unfitted([chunk.arrival_ns - self._delay_ns] * readings, [chunk.arrival_ns] * readings)
        self._outlet.send(SerialBytes(data=chunk.data), stamps, arrival_ns=chunk.arrival_ns)


def run(settings: Settings, session: Session) -> None:
    with closing(Port(settings.port, settings.baud)) as port:
        port.driver = settings.driver  # so that it stays at this baud rate
        log, read_s = LuxLog(session, settings), time.monotonic()
        try:
            while session.alive():
                port.read(BATCH_S)
                if log.take(port.take()):
                    read_s = time.monotonic()
                    session.problem(SIGNAL, "")
                elif time.monotonic() - read_s > QUIET_S:
                    session.problem(SIGNAL, f"no lux values come from {port.path}; check its cable and `baud`")
        finally:
            log.take(port.take())
            log.flush()


def read_lux(record: Record) -> list[float]:
    """One for each of the record's stamps. A first line that may be cut has none."""
    values = parse(record.message.data)
    return values[len(values) - len(record.stamps.stamp_ns) :]


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for record in records:
        if lux := read_lux(record):
            yield {"stamp_ns": record.stamps.stamp_ns, "arrival_ns": record.stamps.arrival_ns, "lux": lux}


def export_raw(records: Iterable[Record], folder: Path, sensor: str, utc: ToUtc | None = None) -> list[str]:
    return write_bytes(records, "lux", folder / f"{sensor}.txt")
