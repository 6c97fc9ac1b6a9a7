"""The pedestrians that the `objects` step found, to add to those that the sidewalk model sees."""

from __future__ import annotations

import numpy as np

from deltarig.offline.readers.lidar import Scan
from deltarig.offline.ride import Ride
from deltarig.perception.sidewalk_classes import PERSON

LEAST_SCORE, SHOES_M, SLACK_M = 0.5, 0.1, 0.05
COLUMNS = "x_m", "y_m", "z_m", "length_m", "width_m", "height_m"


class People:
    def __init__(self, ride: Ride, lidar: str) -> None:
        stamps_ns, boxes = [np.zeros(0, np.int64)], [np.zeros((0, len(COLUMNS)))]
        for stream in [each for each in ride.streams.values() if (each.kind, each.sensor) == ("objects", lidar)][:1]:
            for batch in ride.batches(stream.name):
                sure = (np.array(batch["label"]) == "pedestrian") & (np.array(batch["score"]) >= LEAST_SCORE)
                stamps_ns.append(np.array(batch["stamp_ns"])[sure])
                boxes.append(np.column_stack([batch[name] for name in COLUMNS])[sure])
        self._stamps_ns, self._boxes = np.concatenate(stamps_ns), np.concatenate(boxes)

    def marked(self, scan: Scan, classes: np.ndarray) -> np.ndarray:
        """The classes, with each pedestrian's points as a person's."""
        for x, y, z, length, width, height in self._boxes[self._stamps_ns == scan.stamp_ns].tolist():
            dx, dy, dz = np.moveaxis(scan.xyz_m - np.array([x, y, z - height / 2], np.float32), -1, 0)
            inside = (np.hypot(dx, dy) < max(length, width) / 2 + SLACK_M) & (dz > SHOES_M) & (dz < height + SLACK_M)
            classes = np.where(inside, np.uint8(PERSON), classes)
        return classes
