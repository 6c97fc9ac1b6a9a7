"""IMU readings that come as numbers rather than as a device's bytes: from a camera's SDK, or a CSV file."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from deltarig.core.records import Record
from deltarig.drivers.files import time_columns

ACCELERATION = ("ax", "ay", "az")
ANGULAR_RATE = ("gx", "gy", "gz")


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row per sample, in m/s2 and rad/s; NaN for what the source did not measure."""
    for record in records:
        message, columns = record.message, time_columns(record)
        for names, values in ((ACCELERATION, message.acceleration_m_s2), (ANGULAR_RATE, message.angular_rate_rad_s)):
            axes = np.reshape(values, (-1, 3)).T if values else np.full((3, len(columns["stamp_ns"])), np.nan)
            columns.update(zip(names, axes, strict=True))
        yield columns
