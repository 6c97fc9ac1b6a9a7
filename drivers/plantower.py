"""A Plantower PMS5003 or PMS7003: particulate matter in the air. It sends a frame every 0.2 to 2.3 s, unasked."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from deltarig.core.records import Record
from deltarig.core.session import Session
from deltarig.drivers.files import ToUtc
from deltarig.drivers.serial.framer import FixedFramer
from deltarig.drivers.serial.log import stamped_readings, write_bytes
from deltarig.drivers.serial.talker import FrameLog, TalkerSettings, listen

HEAD = b"BM\x00\x1c"  # two letters, and how many bytes follow
FRAME = struct.Struct(">4x12H4x")  # after the values come a reserved word and the checksum
COLUMNS = (
    *(f"pm{size}_factory_ug_m3" for size in ("1", "2_5", "10")),
    *(f"pm{size}_ug_m3" for size in ("1", "2_5", "10")),
    *(f"over_{size}um_per_dl" for size in ("0_3", "0_5", "1", "2_5", "5", "10")),
)

Settings = TalkerSettings


def checksum(body: bytes) -> bytes:
    return sum(body).to_bytes(2, "big")


def framer() -> FixedFramer:
    return FixedFramer(HEAD, FRAME.size, lambda frame: checksum(frame[:-2]) == frame[-2:])


def run(settings: Settings, session: Session) -> None:
    listen(settings, session, lambda: FrameLog(session, settings, framer()))


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for times, frames in stamped_readings(records, lambda: framer().cut):
        yield times | dict(zip(COLUMNS, zip(*map(FRAME.unpack, frames), strict=True), strict=True))


def export_raw(records: Iterable[Record], folder: Path, sensor: str, utc: ToUtc | None = None) -> list[str]:
    return write_bytes(records, "air", folder / f"{sensor}.bin")
