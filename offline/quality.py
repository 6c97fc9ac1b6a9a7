"""How good a ride's streams are: their rates, their clocks, the receiver's fixes, and what a rider was warned of."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from operator import sub
from typing import NamedTuple

import numpy as np

from deltarig.core.records import Record
from deltarig.core.streams import KINDS, resolve
from deltarig.drivers.gnss.fixes import FIX_2D, RTK_FIXED, is_satellite_fix
from deltarig.offline.recording import Recording
from deltarig.offline.storage import Stream

BIN_NS = 50_000
JUDGED_AFTER_S = 30.0  # a shorter stretch tells little of a rate or a drift


@dataclass
class StreamQuality:
    nominal_hz: float | None
    measured_hz: float | None
    lost: int
    fits: int  # one more than the breaks in the device's clock
    drift_ppm: float | None  # of the longest fit
    residual_p50_ms: float | None  # how much later than the quickest a reading arrived, by the fitted clock
    residual_p99_ms: float | None


@dataclass
class GnssQuality:
    epochs: int
    fix_share: float  # with a 3D fix, or one of a type that the receiver does not say
    rtk_fixed_share: float | None
    median_satellites: float | None
    median_accuracy_m: float | None  # horizontal, by the receiver's own estimate


class Span(NamedTuple):
    first_s: float  # from the ride's start
    last_s: float
    text: str


class Residuals:
    """Arrival minus stamp, by stream. A histogram, so that a ride of any length takes the same memory."""

    def __init__(self) -> None:
        self._bins: dict[str, Counter[int]] = {}

    def add(self, record: Record) -> None:
        if any(record.trailer.fit) and not record.trailer.inputs:
            late_ns = map(sub, record.stamps.arrival_ns, record.stamps.stamp_ns)
            self._bins.setdefault(record.channel.stream, Counter()).update(each // BIN_NS for each in late_ns)

    def percentile_ms(self, stream: str, percent: float) -> float | None:
        if stream not in self._bins:
            return None
        bins, counts = zip(*sorted(self._bins[stream].items()), strict=True)
        quickest, wanted = np.percentile(bins, [0.1, percent], weights=counts, method="inverted_cdf")
        return round(float(wanted - quickest) * BIN_NS / 1e6, 2)


def stream_quality(ride: Recording, stream: Stream, residuals: Residuals) -> StreamQuality:
    runs = {channel.run for channel in stream.runs}
    fits = [fit for (run, _), fit in ride.refit.fits.items() if run in runs]
    longest = max(fits, key=lambda fit: fit.span_s, default=None)
    return StreamQuality(
        nominal_hz=json.loads(list(stream.runs)[-1].info).get("nominal_hz"),
        measured_hz=ride.rate_hz(stream.name),
        lost=sum(loss.readings for loss in ride.losses if loss.stream == stream.name),
        fits=len(fits),
        drift_ppm=round(longest.drift_ppm, 1) if longest and longest.span_s >= JUDGED_AFTER_S else None,
        residual_p50_ms=residuals.percentile_ms(stream.name, 50),
        residual_p99_ms=residuals.percentile_ms(stream.name, 99),
    )


def gnss_quality(ride: Recording, stream: Stream) -> GnssQuality | None:
    names = "fix_type", "carrier_solution", "satellites", "horizontal_accuracy_m", "fix_ok"
    batches = resolve(KINDS[stream.kind].table)(ride.records(stream.name))
    rows = np.fromiter((row for each in batches for row in zip(*map(each.get, names), strict=True)), (float, 5))
    if not len(rows):
        return None
    fix_type, carrier, satellites, accuracy_m, fix_ok = rows.T
    fixed = is_satellite_fix(fix_ok, fix_type) & (fix_type != FIX_2D)
    return GnssQuality(
        epochs=len(fix_type),
        fix_share=round(float(fixed.mean()), 3),
        rtk_fixed_share=None if np.isnan(carrier).all() else round(float(np.mean(carrier == RTK_FIXED)), 3),
        median_satellites=_median_of_known(satellites),
        median_accuracy_m=_median_of_known(accuracy_m[fixed]),
    )


def _median_of_known(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else round(float(np.nanmedian(values)), 3)


def problem_spans(ride: Recording) -> list[Span]:
    """Each warning, from when it was raised until it was withdrawn, its process was replaced, or the ride ended."""
    raised: dict[tuple[str, str], tuple[int, str]] = {}
    runs: dict[str, str] = {}
    spans: list[Span] = []

    def withdraw(key: tuple[str, str], time_ns: int) -> None:
        if key in raised:
            since_ns, text = raised.pop(key)
            spans.append(Span(ride.seconds(since_ns), ride.seconds(max(since_ns, time_ns)), f"{key[0]}: {text}"))

    for record in ride.event_records:
        event = record.message
        if runs.get(event.process) != record.channel.run:
            runs[event.process] = record.channel.run
            for key in [key for key in raised if key[0] == event.process]:
                withdraw(key, record.stamp_ns)
        if event.HasField("problem"):
            withdraw(key := (event.process, event.problem.subject), record.stamp_ns)
            if event.problem.text:
                raised[key] = record.stamp_ns, event.problem.text
    for key in list(raised):
        withdraw(key, ride.span_ns[1])
    return sorted(spans)
