"""Read and write the Point Cloud Library's files."""

import io
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core import limits
from deltarig.core.errors import InputError

HEADER_BYTES, MOST_VALUES = 1 << 16, 256  # the second is of one point
PADDING = "#$%&~~"  # begins the name that pypcd4 gives a field called `_`


def read_pcd(file: Path) -> np.ndarray:
    """Return a file's points as a structured array."""
    from pypcd4 import MetaData, PointCloud

    data = limits.read_file(file, limits.MESSAGE_BYTES, "a scan").removeprefix(b"\xef\xbb\xbf")
    top, _, _ = data[:HEADER_BYTES].partition(b"\nDATA")
    try:
        header = MetaData.parse_header([line.strip() for line in top.decode(errors="replace").splitlines()])
        if sum(header.count) > MOST_VALUES or header.points * header.build_dtype().itemsize > limits.MESSAGE_BYTES:
            raise InputError(f"{file}: claims over {limits.MESSAGE_BYTES // limits.MB} MB, too large for a scan")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a file with no rows, which is refused below
            points: Any = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(_single_spaced(data)))).pc_data.reshape(
                -1
            )
    except (ValueError, LookupError, TypeError, RuntimeError, OverflowError, struct.error):
        raise InputError(f"{file}: not a PCD file of version 0.7, or a cut or damaged one") from None
    if len(points) != header.points:
        raise InputError(f"{file}: holds {len(points)} of its {header.points} points; it may be cut short")
    return np.asarray(points[[name for name in points.dtype.names or () if not name.startswith(PADDING)]])


def _single_spaced(data: bytes) -> bytes:
    """pypcd4 wants just one space between the numbers of a text file. PCL takes any."""
    if b"\nDATA ascii" not in data[:HEADER_BYTES]:
        return data
    return b"\n".join(b" ".join(line.split()) for line in data.splitlines())


def write_pcd(file: Path, points: np.ndarray) -> None:
    from pypcd4 import Encoding, PointCloud

    names = points.dtype.names or ()
    cloud = PointCloud.from_points([points[name] for name in names], names, [points.dtype[name] for name in names])
    cloud.save(file, Encoding.BINARY)
