"""A survey as a GeoPackage, and as GeoJSON with Project Sidewalk's label names."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pyogrio.raw import write

from deltarig.offline.geojson import feature, position, write_features
from deltarig.survey.findings import KINDS, OBSTACLE, Finding, Row
from deltarig.survey.limits import Limits
from deltarig.survey.measures import Measure

Fields = dict[str, Any]
POINT, LINE = 1, 2  # in well-known binary
# Older releases of QGIS warn of a newer version.
GEOPACKAGE = {"driver": "GPKG", "crs": "EPSG:4326", "dataset_options": {"VERSION": "1.2"}}


def _numbers(name: str, measure: Measure) -> Fields:
    return {name + end: round(float(value), 3) for end, value in zip(("", "_low", "_high"), measure, strict=True)}


def finding_fields(rank: int, finding: Finding, rides: Sequence[str]) -> Fields:
    return {
        "rank": rank,
        "kind": finding.kind,
        "title": KINDS[finding.kind].title,
        "label_type": KINDS[finding.kind].label_type,
        "verdict": finding.verdict or None,
        **_numbers("value", finding.measure),
        **{name: round(m, 2) for name, m in zip(("along_m", "across_m", "height_m"), finding.size_m, strict=True)},
        "length_m": finding.length_m,
        "status": finding.status,
        "rides_found": len(finding.rides),
        "rides_looked": len(finding.looked),
        "ride": rides[finding.row.ride],
        "distance_m": finding.row.distance_m,
        "side": finding.row.side,
        "picture": f"pictures/{rank}.jpg" if finding.jpeg else None,
    }


def _row_fields(row: Row, rides: Sequence[str], limits: Limits) -> Fields:
    fields: Fields = {"ride": rides[row.ride], "distance_m": row.distance_m, "side": row.side}
    for name, measure in row.measures.items():
        fields |= _numbers(name, measure) | {f"{name}_verdict": limits.verdict(name, measure)}
    return fields


def _unbroken(line: np.ndarray) -> np.ndarray:
    """Return rows of longitude and latitude that run on past 180 degrees, and not round the world."""
    return np.column_stack([np.unwrap(line[:, 1], period=360), line[:, 0]])


def write_geopackage(
    path: Path, rows: Sequence[Row], findings: Sequence[Finding], rides: Sequence[str], limits: Limits
) -> None:
    """A layer that would be empty is left out."""
    layers: dict[str, list[tuple[bytes, Fields]]] = {}
    for rank, finding in enumerate(findings, 1):
        layer = "barriers" if finding.verdict else "obstacles" if finding.kind == OBSTACLE else "ramps"
        point = struct.pack("<BI2d", 1, POINT, *finding.place[[1, 0]])
        layers.setdefault(layer, []).append((point, finding_fields(rank, finding, rides)))
    layers["sidewalks"] = [
        (struct.pack("<BII6d", 1, LINE, 3, *_unbroken(row.line).ravel()), _row_fields(row, rides, limits))
        for row in rows
    ]
    for layer, features in layers.items():
        first = features[0][1]
        kinds = {name: type(value) if isinstance(value, int | float) else object for name, value in first.items()}
        columns = [np.array([fields[name] for _, fields in features], kind) for name, kind in kinds.items()]
        shapes = np.array([shape for shape, _ in features], object)
        form = "LineString" if layer == "sidewalks" else "Point"
        write(str(path), shapes, columns, list(kinds), layer=layer, geometry_type=form, **GEOPACKAGE)


def write_geojson(path: Path, findings: Sequence[Finding], rides: Sequence[str]) -> None:
    ranked = enumerate(findings, 1)
    write_features(
        path, (feature(position(*each.place[:2]), finding_fields(rank, each, rides)) for rank, each in ranked)
    )
