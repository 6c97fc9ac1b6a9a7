"""Where a file lies on a ride's clock."""

from dataclasses import dataclass
from pathlib import Path

from deltarig.core.clock import SECOND_NS


@dataclass(frozen=True)
class Placement:
    path: Path
    duration_s: float  # by the file's own clock
    has_video: bool
    start_ns: int  # the stamp of its first sample
    drift_ppm: float  # positive if the file's clock runs faster than the ride's
    method: str  # sound, motion or manual
    confidence: float | None  # None if it was placed by hand

    @property
    def end_ns(self) -> int:
        return self.stamp_ns(self.duration_s)

    def stamp_ns(self, file_s: float) -> int:
        return self.start_ns + round(file_s * SECOND_NS / (1 + self.drift_ppm / 1e6))

    def file_s(self, stamp_ns: int) -> float:
        return (stamp_ns - self.start_ns) * (1 + self.drift_ppm / 1e6) / SECOND_NS

    def covers(self, stamp_ns: int) -> bool:
        return bool(self.start_ns <= stamp_ns < self.end_ns)
