"""Import NMEA 0183. Sentences are picked out wherever they stand: after a logger's stamps, or among binary frames."""

import math
import mmap
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from pynmeagps import VALNONE, NMEAParseError, NMEAReader, NMEATypeError

from deltarig.core import limits
from deltarig.core.clock import DAY_NS, SECOND_NS, nearest_in_day
from deltarig.core.errors import InputError
from deltarig.core.messages_pb2 import Fix
from deltarig.drivers.files import Playback, believable
from deltarig.drivers.gnss.epochs import Epoch, Track, in_order, playback
from deltarig.drivers.gnss.fixes import DEAD_RECKONING, FIX_2D, FIX_3D, NO_FIX, NO_RTK, RTK_FIXED, RTK_FLOAT

KNOT_M_S = 1852 / 3600
TIMED = "GGA", "RMC", "GNS", "GLL", "GST"  # the others belong to the epoch in which they stand
OPEN_EPOCHS = 3  # a sentence may lag behind those of the next epochs
GGA_MODES = dict(enumerate("NADPRFEMS"))  # its quality, as the mode letter of the other sentences
NO_FIX_MODES = "NMS"  # none, typed by hand, and simulated
CARRIERS = {"R": RTK_FIXED, "F": RTK_FLOAT}
COLUMNS = {"lat": "lat_deg", "lon": "lon_deg", "alt": "height_msl_m", "numSV": "satellites", "HDOP": "hdop"}
COLUMNS |= {"PDOP": "pdop", "cog": "heading_deg", "cogt": "heading_deg", "stdAlt": "vertical_accuracy_m"}

_SENTENCE = re.compile(rb"(\$[A-OQ-Z][A-Z](?:GGA|RMC|GNS|GLL|GST|GSA|VTG|ZDA),[-+.,\w]{0,200})(\*[0-9A-Fa-f]{2})?")

Fields = dict[str, Any]


@dataclass
class _Said:
    """What the sentences of one epoch say. Of two that give the same value, the first counts."""

    of_day_ns: int
    values: Fields = field(default_factory=dict)
    modes: str = ""
    near_utc_ns: int | None = None  # a dated moment within hours of it
    end: int = 0

    def add(self, kind: str, fields: Fields) -> None:
        values = {column: fields[name] for name, column in COLUMNS.items() if name in fields}
        if "alt" in fields and "sep" in fields:
            values["height_m"] = fields["alt"] + fields["sep"]
        if "stdLat" in fields and "stdLong" in fields:
            values["horizontal_accuracy_m"] = math.hypot(fields["stdLat"], fields["stdLong"])
        if (knots := fields.get("spd", fields.get("sogn"))) is not None:
            values["speed_m_s"] = knots * KNOT_M_S
        if fields.get("navMode") in (FIX_2D, FIX_3D):
            values["fix_type"] = fields["navMode"]
        self.values = values | self.values
        self.modes += _mode(kind, fields)
        with suppress(KeyError, ValueError, OverflowError):
            day = date(fields["year"], fields["month"], fields["day"]) if kind == "ZDA" else fields["date"]
            if 1970 < day.year < 2200:
                self.near_utc_ns = (day - date(1970, 1, 1)).days * DAY_NS + _of_day_ns(fields)

    @property
    def has_fix(self) -> bool:
        return {"lat_deg", "lon_deg"} <= self.values.keys() and not set(self.modes) & set(NO_FIX_MODES)

    @property
    def fix(self) -> Fix:
        fix = Fix(**self.values)
        fix.carrier_solution = max(CARRIERS.get(mode, NO_RTK) for mode in self.modes)
        if not self.has_fix:
            fix.fix_type = NO_FIX
        elif "E" in self.modes:
            fix.fix_type = DEAD_RECKONING
        return fix


def open_nmea(path: Path) -> Playback:
    track = read_nmea(path, limits.read_file(path, limits.TABLE_BYTES, "an NMEA log"))
    if track is None:
        raise InputError(f"{path}: holds no NMEA fix: no sound GGA, RMC, GNS or GLL with a position, in ASCII or UTF-8")
    return playback(path, track)


def read_nmea(path: Path, data: bytes | mmap.mmap) -> Track | None:
    """Read the epochs from the first fix to the last, since a receiver without one may not know the time."""
    damaged: list[int] = []
    epochs: list[Epoch] = []
    dates_ns: dict[int, int] = {}  # by the number of an epoch
    count = 0  # up to the last fix
    for said in _epochs(_sentences(data, damaged)):
        if said.has_fix and said.near_utc_ns:
            dates_ns[len(epochs)] = said.near_utc_ns
        if said.has_fix or (epochs and said.modes):
            epochs.append(Epoch(said.of_day_ns, said.fix, said.end))
        if said.has_fix:
            count = len(epochs)
    if not count:
        return None
    time_ns, timed = next(iter(dates_ns.values()), epochs[0].time_ns), []
    for number, epoch in enumerate(epochs[:count]):
        time_ns = nearest_in_day(epoch.time_ns, dates_ns.get(number, time_ns))
        timed.append(epoch._replace(time_ns=time_ns))
    track = in_order(path, timed, [])
    if damaged:
        track.notes.append(f"{path.name}: {len(damaged):,} sentences are cut or altered, and are left out")
    if not believable(track.epochs[0].time_ns):
        track.notes.append(f"{path.name} has no RMC or ZDA with a date after 1999, so it does not date the ride")
    return track


def _sentences(data: bytes | mmap.mmap, damaged: list[int]) -> Iterator[tuple[int, str, Fields]]:
    """Yield each sound sentence's end, kind and filled fields, and list the ends of the others in `damaged`."""
    has_checksums = any(match[2] for match in _SENTENCE.finditer(data))  # some loggers write none
    for match in _SENTENCE.finditer(data):
        is_whole = has_checksums or data[match.end() : match.end() + 1].isspace()
        if is_whole and (fields := _fields(match[0], has_checksums)):
            yield match.end(), match[0][3:6].decode(), fields
        else:
            damaged.append(match.end())


@lru_cache(maxsize=32)  # most of a log's GSA sentences repeat
def _fields(sentence: bytes, has_checksum: bool) -> Fields | None:
    try:
        message = NMEAReader.parse(sentence) if has_checksum else NMEAReader.parse(sentence + b"*00", validate=VALNONE)
    except (NMEAParseError, NMEATypeError):
        return None
    fields = {name: value for name, value in vars(message).items() if value != ""} if message else {}
    return fields if 0 <= fields.get("numSV", 0) < 1000 else None


def _epochs(sentences: Iterator[tuple[int, str, Fields]]) -> Iterator[_Said]:
    recent: deque[_Said] = deque()
    said = None
    for end, kind, fields in sentences:
        if kind in TIMED and "time" not in fields:
            said = None
        elif kind in TIMED:
            of_day_ns = _of_day_ns(fields)
            said = next((each for each in recent if each.of_day_ns == of_day_ns), None)
            if said is None:
                recent.append(said := _Said(of_day_ns))
        if said:
            said.add(kind, fields)
            said.end = end
        if len(recent) > OPEN_EPOCHS:
            yield recent.popleft()
    yield from recent


def _of_day_ns(fields: Fields) -> int:
    time = fields["time"]
    return int(((time.hour * 60 + time.minute) * 60 + time.second) * SECOND_NS + time.microsecond * 1000)


def _mode(kind: str, fields: Fields) -> str:
    """Return a sentence's kind of fix as a mode letter; nothing if it gives no position."""
    if kind == "GGA":
        return GGA_MODES.get(fields.get("quality", 0), "A")
    if kind == "GNS":  # a letter for each constellation, of which the best counts
        return next((mode for mode in "RFPDAE" if mode in fields.get("posMode", "")), "N")
    if kind in ("RMC", "GLL"):
        return str(fields.get("posMode", "A")) if fields.get("status") == "A" else "N"
    return ""
