"""The source of readings as they were recorded, before anything places them in space."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.records import Record
from deltarig.core.spans import Spans
from deltarig.offline.readers.readings import Item, Readings
from deltarig.offline.readers.track import Track
from deltarig.offline.storage import Storage, Stream

if TYPE_CHECKING:
    from deltarig.core.settings import Lens


class PlainSource:
    """The calibration and the trajectory read a ride through this, since `Contents` is made from them."""

    def __init__(self, recording: Storage) -> None:
        self.recording = recording

    @property
    def streams(self) -> dict[str, Stream]:
        return self.recording.streams

    def hidden_ns(self, stream: str | None = None) -> Spans:
        return []

    def shown(self, record: Record) -> Record | None:
        return record

    def track(self, stream: str) -> Track:
        return Track(self.recording, stream)

    def reading(self, readings: Readings[Item], number: int, record: Record) -> Item:
        return readings.item(readings, number, record)

    def lens(self, sensor: str) -> Lens:
        raise InputError(f"{self.recording.path}: {sensor} is read without its calibration here")

    def deskewed(self, sensor: str, xyz_m: np.ndarray, stamps_ns: np.ndarray, at_ns: int) -> np.ndarray:
        raise InputError(f"{self.recording.path}: {sensor} is read without the trajectory here")
