"""The unit's state for Prometheus. What is not known is left out, never given as zero."""

from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from deltarig.core.unit_state import UnitState


class _Collector(NamedTuple):
    state: UnitState

    def collect(self) -> Iterator[Metric]:
        state, gnss = self.state, self.state.gnss
        yield InfoMetricFamily("deltarig", "The unit and its release.", {"unit": state.unit, "version": state.version})
        verdict = GaugeMetricFamily("deltarig_verdict", "1 for the verdict's colour.", labels=["colour"])
        for colour in ("green", "amber", "red"):
            verdict.add_metric([colour], state.colour == colour)
        yield verdict
        left_s = None if state.minutes_left is None else 60 * state.minutes_left
        for name, meaning, value in (
            ("problems", "Problems that the rider is shown.", len(state.problems)),
            ("paused", "1 while the rider has paused.", state.paused),
            ("parked", "1 while the heavy streams are withheld at rest.", state.parked),
            ("ride_seconds", "Age of the current ride.", state.ride_s),
            ("unpulled_bytes", "Data that is only on the unit.", state.unpulled_bytes),
            ("riding_left_seconds", "Riding until unpulled data must make way.", left_s),
            ("temperature_celsius", "Of the hottest part.", state.temperature_c),
            ("gnss_satellites", "Satellites in the fix.", gnss.satellites if gnss else None),
            ("gnss_accuracy_meters", "Horizontal, by the receiver's estimate.", gnss.accuracy_m if gnss else None),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"deltarig_{name}", meaning, value)
        for kind, name, meaning, field in (
            (GaugeMetricFamily, "rate_hertz", "Readings a second.", "rate_hz"),
            (GaugeMetricFamily, "age_seconds", "Age of the latest reading.", "age_s"),
            (CounterMetricFamily, "readings", "Readings stored by the current process.", "readings"),
            (CounterMetricFamily, "lost", "Readings lost by the current process.", "lost"),
        ):
            family = kind(f"deltarig_stream_{name}", meaning, labels=["stream"])
            for stream, each in state.streams.items():
                family.add_metric([stream], getattr(each, field))
            yield family


def exposition(state: UnitState) -> bytes:
    return generate_latest(_Collector(state))
