"""Short stretches of what the IMUs and receivers measured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deltarig.core.spans import ALWAYS, Span
from deltarig.core.streams import KINDS, RECEIVER_KINDS, resolve
from deltarig.drivers.imu.samples import ACCELERATION, ANGULAR_RATE
from deltarig.offline.readers.tables import MESSAGE_REACH_NS
from deltarig.offline.recording import Recording

GAP_NS, FIX_REACH_NS = 250_000_000, 500_000_000
LEAST_TO_STEADY = 10  # samples
LEAST_SPEED_M_S = 2.0  # at which a receiver tells a grade


class ImuSamples(NamedTuple):
    stamp_ns: np.ndarray
    values: np.ndarray  # N x 6: angular rate and specific force

    def at(self, stamps_ns: np.ndarray) -> np.ndarray:
        """Interpolate the values. They are NaN in gaps and beyond the ends."""
        if not len(self.stamp_ns):
            return np.full((len(stamps_ns), 6), np.nan)
        start_ns = self.stamp_ns[0]
        values = np.column_stack([np.interp(stamps_ns - start_ns, self.stamp_ns - start_ns, a) for a in self.values.T])
        spacing_ns = np.r_[np.inf, np.diff(self.stamp_ns), np.inf][np.searchsorted(self.stamp_ns, stamps_ns)]
        values[spacing_ns > GAP_NS] = np.nan
        return values

    def steadied(self, vectors: np.ndarray, stamp_ns: int, time_s: np.ndarray) -> np.ndarray:
        """Take the shaking out of N x 3 vectors, each seen so long after a stamp. What steady turning does stays."""
        if len(self.stamp_ns) < LEAST_TO_STEADY:
            return vectors
        seconds, rates = (self.stamp_ns - stamp_ns) / 1e9, self.values[:, :3]
        angles = np.cumsum(np.vstack([np.zeros(3), (rates[1:] + rates[:-1]) / 2 * np.diff(seconds)[:, None]]), axis=0)
        angles -= np.vander(seconds, 2) @ np.polyfit(seconds, angles, 1)
        shaken = np.column_stack([np.interp(time_s, seconds, axis) for axis in angles.T])
        return np.asarray(vectors + np.cross(shaken, vectors))


def read_imu(ride: Recording, stream: str, span_ns: Span) -> ImuSamples:
    """Read the samples of a span that have an angular rate. A stream that the ride lacks has none."""
    stamp_ns, values = _read_columns(ride, stream, (*ANGULAR_RATE, *ACCELERATION), span_ns)
    kept = np.isfinite(values[:, :3]).all(axis=1)
    return ImuSamples(stamp_ns[kept], values[kept])


def read_grade(ride: Recording, stamp_ns: int) -> float:
    """Return the sine of the angle at which a receiver climbed around a moment; NaN if none tells."""
    span_ns = stamp_ns - FIX_REACH_NS, stamp_ns + FIX_REACH_NS
    for name, stream in ride.streams.items():
        if stream.kind in RECEIVER_KINDS and stream.is_aligned:
            values = _read_columns(ride, name, ("east_m_s", "north_m_s", "up_m_s", "fix_ok"), span_ns)[1]
            speeds_m_s = np.linalg.norm(values[:, :3], axis=1)
            # A receiver that measures no climb may say that there is none.
            told = (values[:, 3] > 0) & (speeds_m_s > LEAST_SPEED_M_S) & (values[:, 2] != 0)
            if told.any():
                return float(np.median(values[told, 2] / speeds_m_s[told]))
    return np.nan


def _read_columns(ride: Recording, stream: str, names: Sequence[str], span_ns: Span) -> tuple[np.ndarray, np.ndarray]:
    """Return the rising stamps of a span, and a row of these columns for each."""
    stamps_ns, rows = [np.empty(0, np.int64)], [np.empty((0, len(names)))]
    if stream in ride.streams:
        records = ride.stamped_in(stream, (span_ns[0] - MESSAGE_REACH_NS, span_ns[1]), (0, ALWAYS[1]))
        wanted = (record for record in records if max(record.stamps.stamp_ns, default=0) >= span_ns[0])
        for batch in resolve(KINDS[ride.streams[stream].kind].table)(wanted):
            stamps_ns.append(np.array(batch["stamp_ns"], np.int64))
            rows.append(np.array([batch[name] for name in names], float).T)
    stamp_ns, order = np.unique(np.concatenate(stamps_ns), return_index=True)
    inside = (stamp_ns >= span_ns[0]) & (stamp_ns < span_ns[1])
    return stamp_ns[inside], np.concatenate(rows)[order[inside]]
