"""Import the track points of GPX 1.0 or 1.1. It is read as a stream, so a file that was cut gives what it holds."""

import io
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from deltarig.core import limits
from deltarig.core.errors import InputError
from deltarig.core.messages_pb2 import Fix
from deltarig.drivers.files import Playback
from deltarig.drivers.gnss.epochs import Epoch, in_order, playback
from deltarig.drivers.gnss.fixes import FIX_2D, FIX_3D, NO_FIX
from deltarig.drivers.imu.csv_cells import BLANKS, number, utc_ns

COLUMNS = {"lat": "lat_deg", "lon": "lon_deg", "ele": "height_msl_m", "speed": "speed_m_s", "course": "heading_deg"}
COLUMNS |= {"hdop": "hdop", "pdop": "pdop"}
FIX_TYPES = {"none": NO_FIX, "2d": FIX_2D, "3d": FIX_3D}


def open_gpx(path: Path) -> Playback:
    data = limits.read_file(path, limits.TABLE_BYTES, "a GPX file").lstrip()
    epochs, notes, points = [], [], 0
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(data)):
            if _name(element) == "trkpt":
                points += 1
                said = {_name(child): (child.text or "").strip() for child in element} | element.attrib
                if said.get("time"):
                    epochs.append(_epoch(f"{path}: track point {points}", said))
                element.clear()
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two are for an unknown encoding
        if not epochs:
            raise InputError(f"{path}: not GPX, which is XML: {error}") from error
        notes.append(f"{path.name} is cut or damaged ({error}); the {points:,} points before that are imported")
    if not epochs:
        cause = "its track points have no times" if points else "holds no track points"
        raise InputError(f"{path}: {cause}; give a recorded track, not a planned route or waypoints")
    if len(epochs) < points:
        notes.append(f"{path.name}: {points - len(epochs):,} points have no time, and are left out")
    return playback(path, in_order(path, epochs, notes))


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _epoch(place: str, said: dict[str, str]) -> Epoch:
    def value(name: str, parse: Callable[[str], float] = number) -> float:
        try:
            return parse(said.get(name, ""))
        except ValueError as error:
            raise InputError(f"{place}: {name} {said.get(name, '')!r:.50} {error}") from None

    if abs(value("lat")) > 90 or abs(value("lon")) > 180:
        raise InputError(f"{place}: {value('lat')}, {value('lon')} is no latitude and longitude")
    fix = Fix(fix_type=FIX_TYPES.get(said.get("fix", "").lower()))
    for name, column in COLUMNS.items():
        if said.get(name, "").lower() not in BLANKS:
            setattr(fix, column, value(name))
    if fix.HasField("height_msl_m") and said.get("geoidheight"):
        fix.height_m = fix.height_msl_m + value("geoidheight")
    if said.get("sat") and 0 <= value("sat") < 1000:
        fix.satellites = round(value("sat"))
    return Epoch(int(value("time", utc_ns)), fix)
