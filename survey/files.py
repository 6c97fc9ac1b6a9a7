"""A survey as a GeoPackage, and as GeoJSON with Project Sidewalk's label names."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pyogrio.raw import write

from deltarig.offline.geojson import feature, position, write_features
from deltarig.survey.findings import KINDS, OBSTACLE, RAMP, RAMP_MEASURES, Finding
from deltarig.survey.limits import Limits
from deltarig.survey.measures import Measure
from deltarig.survey.rows import Row

Fields = dict[str, Any]
POINT, LINE = 1, 2  # in well-known binary
# Older releases of QGIS warn of a newer version.
GEOPACKAGE = {"driver": "GPKG", "crs": "EPSG:4326", "dataset_options": {"VERSION": "1.2"}}


def _numbers(name: str, measure: Measure) -> Fields:
    return {name + end: round(float(value), 3) for end, value in zip(("", "_low", "_high"), measure, strict=True)}


def finding_fields(rank: int, finding: Finding, rides: Sequence[str]) -> Fields:
    fields: Fields = {
        "rank": rank,
        "kind": finding.kind,
        "title": KINDS[finding.kind].title,
        "label_type": KINDS[finding.kind].label_type,
        "verdict": finding.verdict or None,
        **_numbers("value", finding.measure),
        **{name: round(m, 2) for name, m in zip(("along_m", "across_m", "height_m"), finding.size_m, strict=True)},
        "length_m": finding.length_m,
        "only_felt": finding.is_only_felt,
        "status": finding.status,
        "rides_found": len(finding.rides),
        "rides_looked": len(finding.looked),
        "ride": rides[finding.ride],
        "distance_m": round(finding.distance_m, 2),
        "side": finding.side,
        "picture": f"pictures/{rank}.jpg" if finding.jpeg else None,
        "drawing": f"pictures/{rank}.png",
    }
    if finding.kind == RAMP:
        for name in RAMP_MEASURES:
            fields |= _numbers(name, finding.ramp.get(name, Measure()))
    return fields


def _row_fields(row: Row, rides: Sequence[str], limits: Limits) -> Fields:
    fields: Fields = {"ride": rides[row.ride], "distance_m": row.distance_m, "side": row.side}
    fields["sidewalk"] = row.presence.words
    for name, measure in row.measures.items():
        fields |= _numbers(name, measure)
        fields[f"{name}_verdict"] = limits.verdict(name, measure)
        fields[f"{name}_reason"] = row.reasons[name].words if name in row.reasons else None
    return fields


def _point(place: np.ndarray | None) -> bytes | None:
    return None if place is None else struct.pack("<BI2d", 1, POINT, place[1], place[0])


def _line(places: np.ndarray | None) -> bytes | None:
    """Its longitudes run on past 180 degrees, and not round the world."""
    if places is None:
        return None
    degrees = np.column_stack([np.unwrap(places[:, 1], period=360), places[:, 0]])
    return struct.pack("<BII", 1, LINE, len(places)) + degrees.astype("<f8").tobytes()


def write_geopackage(
    path: Path, rows: Sequence[Row], findings: Sequence[Finding], rides: Sequence[str], limits: Limits
) -> None:
    """A layer that would be empty is left out. What a ride with no fixes found has no geometry."""
    layers: dict[str, list[tuple[bytes | None, Fields]]] = {}
    for rank, finding in enumerate(findings, 1):
        layer = "barriers" if finding.is_barrier else "obstacles" if finding.kind == OBSTACLE else "ramps"
        layers.setdefault(layer, []).append((_point(finding.place), finding_fields(rank, finding, rides)))
    layers["sidewalks"] = [(_line(row.line), _row_fields(row, rides, limits)) for row in rows]
    for layer, features in layers.items():
        first = features[0][1]
        kinds = {name: type(value) if isinstance(value, int | float) else object for name, value in first.items()}
        columns = [np.array([fields[name] for _, fields in features], kind) for name, kind in kinds.items()]
        shapes = np.array([shape for shape, _ in features], object)
        form = "LineString" if layer == "sidewalks" else "Point"
        write(str(path), shapes, columns, list(kinds), layer=layer, geometry_type=form, **GEOPACKAGE)


def write_geojson(path: Path, findings: Sequence[Finding], rides: Sequence[str]) -> None:
    features = []
    for rank, finding in enumerate(findings, 1):
        place = None if finding.place is None else position(*finding.place[:2])
        features.append(feature(place, finding_fields(rank, finding, rides)))
    write_features(path, features)
