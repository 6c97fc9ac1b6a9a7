"""A folder of labels, as `label` writes it and `train` and `eval` read it.

camera/NAME.jpg   NAME.png    a class per pixel
lidar/NAME.bin    NAME.label  KITTI-style points, and a uint32 class for each
NAME.json beside either says where it came from
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from deltarig.core.errors import InputError
from deltarig.core.log.folder import read_json, write_json
from deltarig.perception.sidewalk_classes import CLASSES, COLOURS

UNKNOWN = 255  # not labelled: neither taught nor scored
MODEL_LABELLED = "model-labelled"  # as a source: nobody has clicked or checked it
Sensor = Literal["camera", "lidar"]
SUFFIXES = {"camera": (".jpg", ".png"), "lidar": (".bin", ".label")}


@dataclass(frozen=True)
class Labelled:
    folder: Path
    sensor: Sensor
    name: str

    def _file(self, suffix: str) -> Path:
        return self.folder / self.sensor / f"{self.name}{suffix}"

    @property
    def about(self) -> dict[str, Any]:
        """`source` (`clicked`, `imported` or `model-labelled`), and where known `ride`, `stream` and `stamp_ns`."""
        return read_json(self._file(".json"))

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """An RGB picture or N x 4 points, and their uint8 classes."""
        data_file, classes_file = map(self._file, SUFFIXES[self.sensor])
        try:
            if self.sensor == "camera":
                data, classes = np.asarray(Image.open(data_file).convert("RGB")), np.asarray(Image.open(classes_file))
            else:
                data, classes = np.fromfile(data_file, "<f4").reshape(-1, 4), np.fromfile(classes_file, "<u4")
        except (OSError, ValueError) as error:
            raise InputError(f"{data_file}: cannot be read with its labels: {error}") from error
        if classes.shape != data.shape[:-1] or not np.isin(classes, [*range(len(CLASSES)), UNKNOWN]).all():
            raise InputError(
                f"{classes_file}: needs one class, 0 to {len(CLASSES) - 1} or {UNKNOWN}, for each of {data_file.name}"
            )
        return data, classes.astype(np.uint8)

    def write(self, data: np.ndarray, classes: np.ndarray, about: dict[str, Any]) -> None:
        """The classes come last, and whole, so that a cut leaves the old labels or the new."""
        data_file, classes_file = map(self._file, SUFFIXES[self.sensor])
        data_file.parent.mkdir(parents=True, exist_ok=True)
        drafts = self._file(".data-draft"), self._file(".classes-draft")
        if self.sensor == "camera":
            Image.fromarray(data).save(drafts[0], "jpeg", quality=95)
            mask = Image.fromarray(classes.astype(np.uint8))
            mask.putpalette(np.array(COLOURS, np.uint8).tobytes().ljust(768, b"\0"))
            mask.save(drafts[1], "png")
        else:
            data.astype("<f4").tofile(drafts[0])
            classes.astype("<u4").tofile(drafts[1])
        drafts[0].replace(data_file)
        write_json(self._file(".json"), about)
        drafts[1].replace(classes_file)


def labelled(folder: Path, sensor: Sensor) -> list[Labelled]:
    """In order of name, which for one ride is the order of time."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of labels")
    return [Labelled(folder, sensor, path.stem) for path in sorted((folder / sensor).glob(f"*{SUFFIXES[sensor][1]}"))]
