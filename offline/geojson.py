"""GeoJSON (RFC 7946), as every command writes it."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Feature = dict[str, Any]
DEGREE_DIGITS = 8  # a millimetre


def position(lat_deg: float, lon_deg: float) -> list[float]:
    return [round(float(each), DEGREE_DIGITS) for each in (lon_deg, lat_deg)]


def feature(coordinates: list[Any] | None, properties: dict[str, Any], kind: str = "Point") -> Feature:
    """Without coordinates it is what GeoJSON calls unlocated. JSON has no NaN, so such a property is null."""
    known = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in properties.items()}
    geometry = None if coordinates is None else {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": known}


def write_features(path: Path, features: Iterable[Feature]) -> None:
    """A feature to a line."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, feature in enumerate(features):
            file.write((",\n" if number else "\n") + json.dumps(feature, ensure_ascii=False, allow_nan=False))
        file.write("\n]}\n")
