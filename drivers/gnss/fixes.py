"""Fixes that come as numbers rather than as a u-blox's bytes: from NMEA, GPX, a bag or a KITTI drive."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from foxglove_schemas_protobuf.LocationFix_pb2 import LocationFix
from numpy.typing import ArrayLike

from deltarig.core.messages_pb2 import Fix, UtcTime
from deltarig.core.records import Record, Stamps
from deltarig.core.source import Source
from deltarig.drivers.files import believable, time_columns

SENSOR = "gnss"
NO_FIX, DEAD_RECKONING, FIX_2D, FIX_3D, FIX_3D_AND_RECKONED = range(5)  # a `fix_type`, as u-blox numbers them
NO_RTK, RTK_FLOAT, RTK_FIXED = range(3)  # a `carrier_solution`
COLUMNS = [field.name for field in Fix.DESCRIPTOR.fields]
ACCURACIES = "horizontal_accuracy_m", "vertical_accuracy_m", "speed_accuracy_m_s", "pdop", "hdop"


class FixLog:
    """Writes a receiver's three streams: its solutions under the sensor's name, its positions and its time."""

    def __init__(
        self, source: Source, sensor: str = SENSOR, info: Mapping[str, Any] | None = None, stream: str = ""
    ) -> None:
        self._sensor = sensor
        self._solutions = source.open("gnss_solutions", info, sensor=sensor, stream=stream or sensor)
        self._positions = source.open("gnss_fix", sensor=sensor)
        self._times = source.open("gnss_time", sensor=sensor)

    def send(self, stamp_ns: int, fix: Fix, utc_ns: int | None = None) -> None:
        """Log one epoch. What is not known may be left out of `fix`, or be None or NaN; `utc_ns` dates the ride."""
        fix, stamps = _completed(fix), Stamps.unfitted([stamp_ns])
        self._solutions.send(fix, stamps)
        if fix.fix_ok:
            self._positions.send(location(fix, stamp_ns, self._sensor), stamps)
        if believable(utc_ns):
            self._times.send(UtcTime(utc_ns=utc_ns, valid=True), stamps)


def _completed(given: Fix) -> Fix:
    """Drop the values that mean "unknown", and add those that follow from the rest."""
    known = {field.name: value for field, value in given.ListFields() if math.isfinite(value)}
    known = {name: value for name, value in known.items() if name not in ACCURACIES or value > 0}
    on_earth = abs(known.get("lat_deg", math.nan)) <= 90 and abs(known.get("lon_deg", math.nan)) <= 180
    if not on_earth:
        known |= {"lat_deg": None, "lon_deg": None, "fix_type": NO_FIX}
    known["fix_ok"] = int(known.get("fix_type") != NO_FIX)
    if "east_m_s" in known and "north_m_s" in known:
        known.setdefault("speed_m_s", math.hypot(known["east_m_s"], known["north_m_s"]))
        known.setdefault("heading_deg", math.degrees(math.atan2(known["east_m_s"], known["north_m_s"])) % 360)
    elif "speed_m_s" in known and "heading_deg" in known:
        heading_rad = math.radians(known["heading_deg"])
        known["east_m_s"] = known["speed_m_s"] * math.sin(heading_rad)
        known["north_m_s"] = known["speed_m_s"] * math.cos(heading_rad)
    return Fix(**known)


def location(fix: Fix, stamp_ns: int, sensor: str) -> LocationFix:
    """Return a fix as Foxglove's message, which has NaN for an unknown height."""
    height_m = fix.height_m if fix.HasField("height_m") else math.nan
    message = LocationFix(frame_id=sensor, latitude=fix.lat_deg, longitude=fix.lon_deg, altitude=height_m)
    message.timestamp.FromNanoseconds(stamp_ns)
    if fix.horizontal_accuracy_m and fix.vertical_accuracy_m:
        axis_m2 = fix.horizontal_accuracy_m**2 / 2  # the figure covers both axes
        message.position_covariance.extend([axis_m2, 0, 0, 0, axis_m2, 0, 0, 0, fix.vertical_accuracy_m**2])
        message.position_covariance_type = LocationFix.APPROXIMATED
    if fix.HasField("heading_deg"):
        message.heading = math.radians(fix.heading_deg)
    if fix.HasField("east_m_s"):
        message.velocity.x, message.velocity.y, message.velocity.z = fix.east_m_s, fix.north_m_s, fix.up_m_s
    return message


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row per epoch, with None for what the source did not say."""
    for record in records:
        known = {field.name: value for field, value in record.message.ListFields()}
        yield time_columns(record) | {name: [known.get(name)] for name in COLUMNS}


def is_satellite_fix(fix_ok: ArrayLike, fix_type: ArrayLike) -> np.ndarray:
    """Tell which rows of any receiver's table have a position from satellites. One of unknown type is taken to."""
    kind = np.asarray(fix_type, float)
    return np.asarray(np.asarray(fix_ok, bool) & ~((kind < FIX_2D) | (kind > FIX_3D_AND_RECKONED)))
