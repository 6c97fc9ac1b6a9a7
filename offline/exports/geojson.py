"""The route and what was met along it, as GeoJSON (RFC 7946): a file per layer, each with one type of geometry."""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from deltarig.offline.export import Options
from deltarig.offline.exports.route import route_table
from deltarig.offline.geojson import Feature, feature, position, write_features
from deltarig.offline.notes import alignment_notes
from deltarig.offline.readers.tables import rows_of
from deltarig.offline.ride import Ride

DIGITS = 3


def write(ride: Ride, out: Path, options: Options) -> list[str]:
    route = route_table(ride, progress=options.progress)
    layers = {
        "route": _lines(ride, route),
        "points": (_point(ride, row) for row in rows_of(route)),
        "sounds": _sounds(ride),
        "marks": _marks(ride),
    }
    for name, features in layers.items():
        if first := next(features, None):
            write_features(out / f"{name}.geojson", chain([first], features))
    notes = list(ride.trajectory.notes) if route else ["the ride has no position in this time"]
    return notes + alignment_notes(ride, ride.of_kind("sound") + ride.of_kind("sidewalk"))


def _place(row: dict[str, Any]) -> list[float]:
    return position(row["lat_deg"], row["lon_deg"])


def _rounded(properties: dict[str, Any]) -> dict[str, Any]:
    return {name: round(value, DIGITS) if isinstance(value, float) else value for name, value in properties.items()}


def _point(ride: Ride, row: dict[str, Any]) -> Feature:
    times = {"time_s": ride.seconds(row["stamp_ns"]), "utc": _utc(ride, row["stamp_ns"])}
    others = {name: value for name, value in row.items() if name not in ("lat_deg", "lon_deg")}
    return feature(_place(row) if "lat_deg" in row else None, _rounded(times | others))


def _utc(ride: Ride, stamp_ns: int) -> str | None:
    return str(np.datetime_as_string(np.datetime64(ride.utc(stamp_ns), "ns"), "ms", "UTC")) if ride.utc else None


def _lines(ride: Ride, route: pa.Table) -> Iterator[Feature]:
    for part, group in groupby(rows_of(route), itemgetter("part")):
        if len(rows := list(group)) > 1:
            first, last = rows[0], rows[-1]
            properties = {
                "ride": ride.id,
                "part": part,
                "start_utc": _utc(ride, first["stamp_ns"]),
                "duration_s": (last["stamp_ns"] - first["stamp_ns"]) / 1e9,
                "length_m": last["distance_m"] - first["distance_m"],
                "source": ride.trajectory.source,
            }
            yield feature(list(map(_place, rows)), _rounded(properties), "LineString")


def _position(ride: Ride, stamp_ns: int) -> dict[str, float]:
    if not ride.trajectory.covers(stamps_ns := np.array([stamp_ns]))[0]:
        return {}
    (lat_deg,), (lon_deg,), _ = ride.trajectory.geodetic(stamps_ns)
    return {"lat_deg": lat_deg, "lon_deg": lon_deg}


def _sounds(ride: Ride) -> Iterator[Feature]:
    """Each clip, where the scooter was halfway through it."""
    for stream in ride.of_kind("sound"):
        for record in ride.records(stream):
            sound = record.message
            row = {"stamp_ns": record.stamp_ns, "stream": stream, "duration_s": sound.duration_s}
            row |= {"label": sound.label or None, "score": sound.scores.get(sound.label)}
            row |= {"level_dbfs": sound.level_dbfs}
            middle_ns = record.stamp_ns + round(sound.duration_s * 5e8)
            yield _point(ride, row | (_position(ride, middle_ns) if ride.is_aligned(stream) else {}))


def _marks(ride: Ride) -> Iterator[Feature]:
    for stream in ride.of_kind("events"):
        for record in ride.records(stream):
            if (event := record.message).HasField("mark"):
                yield _point(ride, {"stamp_ns": record.stamp_ns, "note": event.mark} | _position(ride, record.stamp_ns))
