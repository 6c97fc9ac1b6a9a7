"""Date a ride afterwards, from what its receiver said. The unit's own wall clock is never asked."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from deltarig.kernels.clock_fit import lower_envelope

if TYPE_CHECKING:
    from deltarig.offline.ride import Ride

AGREEMENT_NS = 2_000_000_000  # hours of drift and a leap second fit in this; a wrong week does not
MAX_DRIFT = 200e-6


@dataclass(frozen=True)
class UtcMap:
    """A straight line from the monotonic clock to UTC."""

    stamp_ns: int
    utc_ns: int
    drift: float  # how much faster the monotonic clock runs

    @classmethod
    def of(cls, ride: Ride) -> UtcMap | None:
        sources = [stream.name for stream in ride.streams.values() if stream.kind == "gnss_time"]
        marks = [(record.stamp_ns, record.message) for record in ride.records(*sources)] if sources else []
        return cls.fit([(stamp_ns, mark.utc_ns) for stamp_ns, mark in marks if mark.valid])

    @classmethod
    def fit(cls, marks: list[tuple[int, int]]) -> UtcMap | None:
        """Fit the (stamp, UTC) pairs on whose date most agree."""
        if not marks:
            return None
        offsets = sorted(stamp - utc for stamp, utc in marks)
        low = offsets[max(range(len(offsets)), key=lambda i: bisect_left(offsets, offsets[i] + AGREEMENT_NS) - i)]
        agreed = sorted((utc, stamp) for stamp, utc in marks if 0 <= stamp - utc - low < AGREEMENT_NS)
        first_utc = agreed[0][0]
        since_ns = [float(utc - first_utc) for utc, _ in agreed]
        drift, offset = lower_envelope(since_ns, [float(stamp - utc - low) for utc, stamp in agreed], MAX_DRIFT)
        return cls(first_utc + low + round(offset), first_utc, drift)

    def __call__(self, stamp_ns: int) -> int:
        """Nanoseconds since 1970, without leap seconds."""
        return self.utc_ns + round((stamp_ns - self.stamp_ns) / (1 + self.drift))

    def text(self, stamp_ns: int) -> str:
        """ISO 8601, to the second."""
        return datetime.fromtimestamp(self(stamp_ns) // 10**9, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
