"""Runs one step for every sensor that it applies to. Records may come from the bus or from a stored ride."""

from collections.abc import Iterable
from pathlib import Path

from deltarig.core.records import Record
from deltarig.core.source import Source
from deltarig.core.streams import STEPS, resolve
from deltarig.perception.step import Step


class Runner:
    def __init__(self, name: str, source: Source, sensors: Iterable[str], model: Path | None = None) -> None:
        self._row = STEPS[name]
        self._source = source
        self._steps: dict[str, Step] = {sensor: resolve(self._row.code)(source, sensor, model) for sensor in sensors}
        self._started_ns = source.now_ns()
        self._last: dict[str, tuple[str, int, int]] = {}  # run, sequence and stamp of each sensor's anchor

    def feed(self, record: Record) -> None:
        kind, sensor = record.channel.kind, record.channel.sensor
        if kind == self._row.anchor and self._row.one_each:
            self._count_shed(record)
        for own_sensor, step in self._steps.items():
            if kind in self._row.context or (kind, sensor) == (self._row.anchor, own_sensor):
                step.feed(record)

    def _count_shed(self, record: Record) -> None:
        """Anchors that never reached us are results that were not made."""
        channel = record.channel
        last = self._last.get(channel.sensor)
        self._last[channel.sensor] = (channel.run, record.sequence, record.stamp_ns)
        if last is None and self._source.restarted:
            return  # the earlier ones belong to the run before ours, whose tail readers estimate
        run, sequence, since_ns = last or ("", -1, min(self._started_ns, record.stamp_ns))
        if shed := record.sequence - (sequence + 1 if run == channel.run else 0):
            outlet = next(outlet for outlet in self._source.outlets if outlet.channel.sensor == channel.sensor)
            outlet.lose(shed, since_ns, record.stamp_ns, "perception")

    def finish(self) -> None:
        for step in self._steps.values():
            step.finish()
