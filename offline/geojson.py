"""GeoJSON (RFC 7946), as every command writes it."""

import json
import math
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

Feature = dict[str, Any]
DEGREE_DIGITS = 8  # a millimetre


def position(lat_deg: float, lon_deg: float) -> list[float]:
    return [round(float(each), DEGREE_DIGITS) for each in (lon_deg, lat_deg)]


def feature(coordinates: list[Any] | None, properties: dict[str, Any], kind: str = "Point") -> Feature:
    """Without coordinates it is what GeoJSON calls unlocated. JSON has no NaN, so such a property is null."""
    known = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in properties.items()}
    if coordinates and kind == "LineString" and len(parts := cut_at_antimeridian(coordinates)) > 1:
        kind, coordinates = "MultiLineString", parts
    geometry = None if coordinates is None else {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": known}


def cut_at_antimeridian(line: list[list[float]]) -> list[list[list[float]]]:
    """Part a line of positions wherever it crosses longitude 180, so that no map draws it round the world."""
    parts = [line[:1]]
    for (lon_deg, lat_deg), (to_lon_deg, to_lat_deg) in pairwise(line):
        if abs(to_lon_deg - lon_deg) > 180:
            before_deg, after_deg = 180 - abs(lon_deg), 180 - abs(to_lon_deg)
            crossing_deg = lat_deg + (to_lat_deg - lat_deg) * before_deg / (before_deg + after_deg or 1)
            parts[-1].append(position(crossing_deg, math.copysign(180, lon_deg)))
            parts.append([position(crossing_deg, math.copysign(180, to_lon_deg))])
        parts[-1].append([to_lon_deg, to_lat_deg])
    return parts


def write_features(path: Path, features: Iterable[Feature]) -> None:
    """A feature to a line."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, feature in enumerate(features):
            file.write((",\n" if number else "\n") + json.dumps(feature, ensure_ascii=False, allow_nan=False))
        file.write("\n]}\n")
