"""The ground under the wheels, for every second of an IMU: its roughness, its shocks and its kind."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import InputError
from deltarig.core.messages_pb2 import Input, Surface
from deltarig.core.records import Record, Stamps
from deltarig.core.source import Source
from deltarig.core.streams import KINDS, resolve
from deltarig.drivers.imu.samples import ACCELERATION
from deltarig.kernels.vibration import FEATURE_COUNT, FEATURES, WINDOW_S, features, is_measured, shaking, vertical
from deltarig.perception.columns import fields, optional_fields, times
from deltarig.perception.model import Model, load_model, softmax
from deltarig.perception.recent import Recent

STANDING = "standing"
LEAST_HZ, LONGEST_GAP_NS = 80, SECOND_NS // 10  # for a label
REFERENCE_M_S, LEAST_M_S = 15 / 3.6, 1.0
SHOCK_M_S2, SHOCK_NS = 15.0, SECOND_NS // 10  # peaks closer than this are one shock
FIX_VALID_NS = 3 * SECOND_NS // 2
SAMPLE = np.dtype([*((name, "i8") for name in (*Stamps._fields, "sequence")), ("force_m_s2", "f8", 3)])


def check_model(model: Model) -> None:
    if model.input_shape != (1, FEATURE_COUNT) or model.card["input"].get("features") != FEATURES:
        raise InputError(f"a surface model must take the shape (1, {FEATURE_COUNT}) and the features {FEATURES!r}")
    if model.output_shape != (1, len(model.card["classes"])):
        raise InputError("a surface model must give one logit for each class in its card")


def classify(model: Model, force_m_s2: np.ndarray) -> dict[str, float]:
    """A score for each class, from `WINDOW_S` of an accelerometer's samples [n, 3]."""
    scores = softmax(model.run(features(force_m_s2)[None])[0])
    return dict(zip(model.card["classes"], scores.tolist(), strict=True))


def _samples(before: list[Record], records: list[Record]) -> np.ndarray:
    """Read the samples of consecutive records. The first one's bytes may begin in the record `before`."""
    batches = resolve(KINDS[records[0].channel.kind].table)([*before, *records])
    force = np.concatenate([np.empty((0, 3)), *(np.transpose([each[n] for n in ACCELERATION]) for each in batches)])
    stamps = [(*row, record.sequence) for record in records for row in zip(*record.live_stamps, strict=True)]
    rows = [(*stamp, each) for stamp, each in zip(reversed(stamps), force[::-1], strict=False)]
    samples = np.array(rows[::-1], SAMPLE)
    return np.asarray(samples[is_measured(samples["force_m_s2"])])


def _is_aligned(record: Record) -> bool:
    return bool(json.loads(record.channel.info).get("aligned", True))


class SurfaceMeter:
    """Measures each second of the clock, so that a late start or a missed record moves no other result."""

    def __init__(self, source: Source, sensor: str, model: Path | None) -> None:
        self.model = load_model("surface", model, source.note)
        check_model(self.model)
        self._outlet = source.open("surface", {**self.model.card, "backend": self.model.backend}, sensor=sensor)
        self._fixes = Recent(FIX_VALID_NS)
        self._decoded: list[Record] = []  # the last of them
        self._waiting: list[Record] = []
        self._samples = np.empty(0, SAMPLE)  # as far back as a label needs
        self._seen_s = self._sent_s = self._slow_s = self._shock_ns = -SECOND_NS

    def feed(self, record: Record) -> None:
        if record.channel.kind == "gnss_fix":
            self._fixes.add(record)
            return
        for last in (self._waiting or self._decoded)[-1:]:
            if (last.channel.run, last.sequence + 1) != (record.channel.run, record.sequence):
                self.finish()
        self._waiting.append(replace(record, refitted=None) if record.refitted else record)
        if record.last_ns // SECOND_NS > self._seen_s:  # decoding in batches costs a fraction
            self._seen_s = record.last_ns // SECOND_NS
            self._work(ending=False)

    def finish(self) -> None:
        self._work(ending=True)
        self._decoded, self._samples = [], self._samples[:0]

    def _work(self, ending: bool) -> None:
        if self._waiting:
            self._samples = np.concatenate([self._samples, _samples(self._decoded, self._waiting)])
            self._decoded, self._waiting = self._waiting[-1:], []
        # A clock fit that improves may step back a little.
        seconds = np.maximum.accumulate(self._samples["stamp_ns"]) // SECOND_NS
        unsent = np.unique(seconds[seconds > self._sent_s]).tolist()
        for second in unsent if ending else unsent[:-1]:
            self._sent_s = second
            window = self._samples[(second - WINDOW_S < seconds) & (seconds <= second)]
            self._measure(second, self._samples[seconds == second], window)
        self._samples = self._samples[seconds > self._sent_s - WINDOW_S]

    def _measure(self, second: int, own: np.ndarray, window: np.ndarray) -> None:
        stamp_ns, force_m_s2, anchor = own["stamp_ns"], own["force_m_s2"], self._decoded[0]
        _, rms = shaking(np.maximum(stamp_ns, second * SECOND_NS), force_m_s2)
        if not len(rms):
            return
        jolts_m_s2 = np.abs(vertical(force_m_s2))
        surface = Surface(roughness_m_s2=rms[0], peak_m_s2=jolts_m_s2.max())
        stream, run = anchor.channel.stream, anchor.channel.run
        inputs = [Input(stream=stream, run=run, sequence=each) for each in np.unique(own["sequence"]).tolist()]
        arrival_ns = int(own["arrival_ns"].max())

        # A fix from before the second's middle has had half a second to get here.
        fix = self._fixes.before(second * SECOND_NS + SECOND_NS // 2)
        if fix and _is_aligned(fix) and _is_aligned(anchor):
            place = fix.message
            if place.HasField("velocity"):
                surface.speed_m_s = math.hypot(place.velocity.x, place.velocity.y)
            surface.lat_deg, surface.lon_deg = place.latitude, place.longitude
            inputs.append(fix.identity)
            arrival_ns = max(arrival_ns, fix.arrival_ns)
        if moving := surface.speed_m_s >= LEAST_M_S:
            # On a road with the spectrum of ISO 8608, the power of the shaking grows in step with speed.
            scale = math.sqrt(REFERENCE_M_S / surface.speed_m_s)
            surface.roughness_15kmh_m_s2 = rms[0] * scale
            jolts_m_s2 *= scale
        else:
            self._slow_s = second
        peaks_ns = [self._shock_ns, *stamp_ns[jolts_m_s2 > SHOCK_M_S2].tolist()]
        surface.shocks, self._shock_ns = int(np.sum(np.diff(peaks_ns) > SHOCK_NS)), peaks_ns[-1]

        edges_ns = np.r_[(second + 1 - WINDOW_S) * SECOND_NS, window["stamp_ns"], (second + 1) * SECOND_NS]
        if len(window) >= LEAST_HZ * WINDOW_S and np.diff(edges_ns).max() <= LONGEST_GAP_NS:
            scores = classify(self.model, window["force_m_s2"])
            if second - self._slow_s >= WINDOW_S:  # it has moved all the while, however smoothly
                rest = sum(score for name, score in scores.items() if name != STANDING) or 1.0
                scores = {name: 0.0 if name == STANDING else score / rest for name, score in scores.items()}
            label = max(scores, key=scores.__getitem__)
            if not (moving and label == STANDING):  # only just under way
                surface.MergeFrom(Surface(label=label, scores=scores))
        stamps = Stamps(*(own[name][:1].tolist() for name in Stamps._fields)).of_result(arrival_ns)
        self._outlet.send(surface, stamps, inputs=inputs, model=self.model.sha256)


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row per second."""
    for record in records:
        surface = record.message
        yield {
            **times(record),
            "label": [surface.label],
            "score": [surface.scores.get(surface.label)],
            **fields([surface], "roughness_m_s2", "peak_m_s2", "shocks"),
            **optional_fields([surface], "speed_m_s", "roughness_15kmh_m_s2", "lat_deg", "lon_deg"),
        }
