"""A folder of labels, as `label` writes it and `train` and `eval` read it.

camera/NAME.jpg   NAME.png    a class per pixel
lidar/NAME.bin    NAME.label  KITTI-style points, and a uint32 class for each
NAME.json beside either says where it came from
"""

import hashlib
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from deltarig.core import limits
from deltarig.core.drafts import whole_file
from deltarig.core.errors import InputError
from deltarig.core.log.folder import read_json
from deltarig.perception.masks import mask_png
from deltarig.perception.sidewalk_classes import CLASSES

MOMENT_NS = 500_000_000  # moments are counted on the unit's clock, so they stay put when more of a ride is pulled
APPLE_DOUBLE = "._"  # macOS keeps the attributes of NAME in ._NAME
UNKNOWN = 255  # not labelled: neither taught nor scored
CLICKED, IMPORTED, CARRIED, RIDDEN, MODEL_LABELLED = "clicked", "imported", "carried", "ridden", "model-labelled"
UNCHECKED = {CARRIED, RIDDEN, MODEL_LABELLED}  # the sources of frames that nobody has looked at one by one
TRAIN, VALIDATION, TEST = "train", "validation", "test"  # the splits of an exported data set
Sensor = Literal["camera", "lidar"]
SUFFIXES: dict[Sensor, tuple[str, str]] = {"camera": (".jpg", ".png"), "lidar": (".bin", ".label")}


@dataclass(frozen=True)
class LabelledFrame:
    """One picture or scan in a folder of labels, and the files that belong to it."""

    folder: Path
    sensor: Sensor
    name: str

    def file(self, suffix: str) -> Path:
        return self.folder / self.sensor / f"{self.name}{suffix}"

    @property
    def data_file(self) -> Path:
        return self.file(SUFFIXES[self.sensor][0])

    @property
    def classes_file(self) -> Path:
        return self.file(SUFFIXES[self.sensor][1])

    @property
    def about(self) -> dict[str, Any]:
        """Where the labels came from: `source`, and where known `ride`, `stream` and `stamp_ns`."""
        return read_json(self.file(".json"))

    @property
    def fingerprint(self) -> str:
        """A hash of the picture or the points, whatever their name."""
        return hashlib.sha256(self.data_file.read_bytes()).hexdigest()[:12]

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Read an RGB picture or N x 4 points, and their uint8 classes."""
        data_file, classes_file = self.data_file, self.classes_file
        try:
            if self.sensor == "camera":
                data = np.asarray(limits.open_picture(data_file).convert("RGB"))
                classes = np.asarray(limits.open_picture(classes_file))
            else:
                data = np.fromfile(data_file, "<f4").reshape(-1, 4)
                classes = np.fromfile(classes_file, "<u4")
        except (OSError, ValueError) as error:
            raise InputError(f"{data_file}: cannot be read with its labels: {error}") from error
        if classes.shape != data.shape[:-1] or not np.isin(classes, [*range(len(CLASSES)), UNKNOWN]).all():
            raise InputError(
                f"{classes_file}: needs one class, 0 to {len(CLASSES) - 1} or {UNKNOWN}, for each of {data_file.name}"
            )
        return data, classes.astype(np.uint8)

    def write(self, data: np.ndarray, classes: np.ndarray, about: dict[str, Any]) -> None:
        """Store a frame. The classes come last, so that a crash leaves the old labels or the new."""
        self.write_data(data)
        self.write_classes(classes, about)

    def write_data(self, data: np.ndarray) -> None:
        if self.sensor == "camera":
            write_picture(self.data_file, data, quality=95)
        else:
            write_bytes(self.data_file, data.astype("<f4").tobytes())

    def write_classes(self, classes: np.ndarray, about: dict[str, Any]) -> None:
        write_bytes(self.file(".json"), f"{json.dumps(about)}\n".encode())
        if self.sensor == "camera":
            write_bytes(self.classes_file, mask_png(classes.astype(np.uint8)))
        else:
            write_bytes(self.classes_file, classes.astype("<u4").tobytes())


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file of a folder of labels, which is whole and on the disk when this returns."""
    crowded = path.parent
    crowded.mkdir(parents=True, exist_ok=True)
    on_another_disk = crowded.is_mount() or crowded.is_symlink()
    with whole_file(path, near=None if on_another_disk else crowded.parent) as draft:
        draft.write_bytes(content)


def write_picture(path: Path, pixels: np.ndarray, **options: Any) -> None:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "jpeg" if path.suffix == ".jpg" else "png", **options)
    write_bytes(path, file.getvalue())


def labelled(folder: Path, sensor: Sensor) -> list[LabelledFrame]:
    """List a sensor's frames that have labels, in order of name, which for one ride is the order of time."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of labels")
    paths = files_of(folder / sensor, f"*{SUFFIXES[sensor][1]}")
    return [LabelledFrame(folder, sensor, path.stem) for path in paths]


def files_of(folder: Path, pattern: str) -> list[Path]:
    """List the files that match, by name, without the companions that macOS writes on other systems' disks."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith(APPLE_DOUBLE))
