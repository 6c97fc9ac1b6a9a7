"""What a ZED's automatic exposure has chosen. The SDK gives percentages, which are logged beside what they mean."""

from collections.abc import Iterable, Iterator
from typing import Any

from deltarig.core.messages_pb2 import Exposure
from deltarig.core.records import Record
from deltarig.drivers.files import time_columns

SHORTEST_MS = 0.17072
LONGEST_MS = {15: 19.97, 30: 19.97, 60: 10.84072, 100: 10.106624}  # by frame rate, from the SDK's reference
MOST_GAIN = 16  # assumed: the camera has four ranges of gain, and we take each to double it


def exposure(exposure_percent: int, gain_percent: int, fps: float) -> Exposure:
    longest_ms = LONGEST_MS[min(LONGEST_MS, key=lambda rate: abs(rate - fps))]
    return Exposure(
        exposure_percent=exposure_percent,
        gain_percent=gain_percent,
        time_s=max(SHORTEST_MS, longest_ms * exposure_percent / 100) / 1000,
        gain=MOST_GAIN ** (gain_percent / 100),
    )


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for record in records:
        message = record.message
        yield {
            **time_columns(record),
            **{field.name: [getattr(message, field.name)] for field in Exposure.DESCRIPTOR.fields},
        }
