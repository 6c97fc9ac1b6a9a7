"""The activity step: what the people among the objects step's boxes are doing. A fall raises an event."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core.clock import SECOND_NS
from deltarig.core.messages_pb2 import Event, Input
from deltarig.core.records import Record
from deltarig.core.source import Source
from deltarig.drivers.scans import decode_scan
from deltarig.perception.columns import fields, times
from deltarig.perception.model import Model, load_model

WAITING = 40  # scans that may wait for their boxes, and boxes for their scan


def warm_up(model: Model) -> None:
    """Compile every kernel, and refuse an unfit model, before the ride."""
    from deltarig.perception.activity_place import WINDOW, Place, Sighting, chances
    from deltarig.perception.objects_detect import level_of

    place, scan_m = Place(Sighting((4.0, 0.0, 0.0), None, 0.0)), np.ones((1, 3), np.float32)
    place.see(scan_m, level_of(scan_m).height_m, None)
    chances(model, np.repeat(place.frames, WINDOW, axis=0))


class Activity:
    def __init__(self, source: Source, sensor: str, model: Path | None) -> None:
        from deltarig.perception.activity_place import WINDOW
        from deltarig.perception.activity_watch import JUDGE_EVERY, Watcher

        self._source, self._sensor = source, sensor
        self.model = load_model("activity", model, source.note)
        warm_up(self.model)
        self._watcher = Watcher(self.model)
        self._outlet = source.open("activity", self.model.card, sensor=sensor)
        self._waiting: dict[tuple[str, int], Record] = {}  # by the scan's run and sequence
        self._inputs: deque[Input] = deque(maxlen=WINDOW)  # so that erasing a scan erases what was made of it
        self._boxes_run, self._unboxed, self._scans_a_result = "", 0, JUDGE_EVERY

    def feed(self, record: Record) -> None:
        """A scan and its boxes come from two processes, so in either order, or one alone."""
        if record.channel.sensor != self._sensor:
            return
        is_scan = record.channel.role == "lidar"
        scan = record.identity if is_scan else record.trailer.inputs[0]
        if other := self._waiting.pop((scan.run, scan.sequence), None):
            self._take(*((record, other) if is_scan else (other, record)))
        else:
            self._waiting[scan.run, scan.sequence] = record
        if len(self._waiting) > WAITING:
            self._give_up(self._waiting.pop(next(iter(self._waiting))))

    def _give_up(self, record: Record) -> None:
        if record.channel.role == "lidar":
            self._unboxed += 1
            if not self._unboxed % self._scans_a_result:
                self._outlet.lose(1, record.stamp_ns, record.stamp_ns, "perception", estimated=True)

    def _take(self, scan: Record, boxes: Record) -> None:
        if boxes.channel.run != self._boxes_run:  # its tracks count from 1 again
            self._boxes_run = boxes.channel.run
            self._watcher.forget()
        message = self._watcher.see(scan.stamp_ns / SECOND_NS, decode_scan(scan).xyz_m, boxes.message)
        self._inputs.appendleft(scan.identity)
        if message is not None:
            stamps, inputs = scan.stamps.of_result(scan.arrival_ns), list(self._inputs)
            self._outlet.send(message, stamps, inputs=inputs, model=self.model.sha256)
            for _ in filter(lambda person: person.fell, message.people):
                self._source.log(Event(fall=self._sensor))

    def finish(self) -> None:
        for record in self._waiting.values():
            self._give_up(record)


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row per person and judgement."""
    for record in records:
        if people := record.message.people:
            yield times(record, len(people)) | fields(people, "label", "abnormal_percent", "x_m", "y_m", "fell")
