"""The fields of a PointCloud2, in any order, type, padding and byte order."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

ROS_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64")  # PointField's, from 1
NEWER_TYPES = ("int64", "uint64", "uint8")  # the last is a bool
PADDING = "_"  # PCL's name for it


def columns_of(cloud: Any) -> list[tuple[str, np.ndarray]]:
    """Return each field's name and values, row after row. Raises ValueError if the cloud contradicts itself."""
    parts = [part for field in cloud.fields if field.name != PADDING for part in _parts(field, cloud.point_step)]
    shape, row_bytes = (cloud.height, cloud.width), cloud.width * cloud.point_step
    if not cloud.height * cloud.width:
        return [(name, np.empty(0, kind)) for name, kind, _ in parts]
    row_step = cloud.row_step if cloud.height > 1 else row_bytes  # drivers often leave it unset for one row
    if row_step < row_bytes or len(cloud.data) < (cloud.height - 1) * row_step + row_bytes:
        raise ValueError(f"{len(cloud.data)} bytes do not hold {cloud.height} rows of {cloud.width} points")
    order: Literal["<", ">"] = ">" if cloud.is_bigendian else "<"
    steps = row_step, cloud.point_step
    return [
        (name, np.ndarray(shape, np.dtype(kind).newbyteorder(order), cloud.data, offset, steps).astype(kind).ravel())
        for name, kind, offset in parts
    ]


def joined(columns: Sequence[tuple[str, np.ndarray]], layout: np.dtype | None = None) -> np.ndarray:
    """Make one structured array of named columns. A `layout` gives them other names."""
    points = np.empty(len(columns[0][1]), layout or [(name, values.dtype) for name, values in columns])
    for name, (_, values) in zip(points.dtype.names or (), columns, strict=True):
        points[name] = values
    return points


def _parts(field: Any, point_bytes: int) -> Iterator[tuple[str, str, int]]:
    """Yield the name, type and offset of each number in a field."""
    if not 1 <= field.datatype <= len(ROS_TYPES + NEWER_TYPES):
        raise ValueError(f"the field {field.name!r} is of the unknown type {field.datatype}")
    kind = (ROS_TYPES + NEWER_TYPES)[field.datatype - 1]
    size, count = np.dtype(kind).itemsize, max(field.count, 1)
    if field.offset + size * count > min(point_bytes, 2**16):
        raise ValueError(f"the field {field.name!r} ends beyond a point's {point_bytes} bytes")
    for place in range(count):
        yield f"{field.name}_{place}" if count > 1 else field.name, kind, field.offset + place * size
