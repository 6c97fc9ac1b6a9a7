"""Scans as files."""

from pathlib import Path

import numpy as np

from deltarig.core import limits
from deltarig.core.errors import InputError

KITTI_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])


def read_bin(file: Path, layout: np.dtype) -> np.ndarray:
    data = limits.read_file(file, limits.MESSAGE_BYTES, "a scan")
    if not data or len(data) % layout.itemsize:
        raise InputError(f"{file}: {len(data)} bytes are no scan of {layout.itemsize}-byte points; it may be cut short")
    return np.frombuffer(data, layout)
