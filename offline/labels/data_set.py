"""An exported data set, read as labels to train on."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from deltarig.core.errors import InputError
from deltarig.offline.labels.folder import IMPORTED, MODEL_LABELLED, TRAIN, VALIDATION, LabelledFrame, Sensor
from deltarig.perception.choice import desk_choice, is_open

INDEX, CHECKSUMS, CARDS = "index.parquet", "SHA256SUMS", "models.json"
COLUMN_ENDS: dict[Sensor, list[tuple[str, str]]] = {  # of the data and of its classes, after the stream's name
    "camera": [("_left", "_mask"), ("_frame", "_mask")],
    "lidar": [("_cloud", "_labels")],
}


@dataclass(frozen=True)
class Sample(LabelledFrame):
    """Its `name` is the path of its picture or scan, from the data set's folder."""

    classes_name: str
    facts: dict[str, Any] = field(compare=False)

    @property
    def data_file(self) -> Path:
        return self.folder / self.name

    @property
    def classes_file(self) -> Path:
        return self.folder / self.classes_name

    @property
    def about(self) -> dict[str, Any]:
        return self.facts


def is_data_set(folder: Path) -> bool:
    return (folder / INDEX).is_file()


def samples_to_learn(folder: Path, sensor: Sensor) -> list[LabelledFrame]:
    """List the samples of the splits for training and validation. A mask that was edited since counts as imported."""
    if desk_choice().open_models and not _has_open_labels(folder, "street" if sensor == "camera" else "sidewalk"):
        raise InputError(f"{folder}: its masks are by a model that is not for commercial use, and `open_models` is set")
    checksums = _checksums(folder)
    samples: list[LabelledFrame] = []
    for row in _rows(folder):
        split = row.get("split", TRAIN)
        if split not in (TRAIN, VALIDATION):
            continue
        for data_name, classes_name in _file_names(row, sensor):
            if data_name not in checksums or classes_name not in checksums:
                raise InputError(f"{folder / INDEX}: names {data_name}, which is not of this data set")
            edited = hashlib.sha256((folder / classes_name).read_bytes()).hexdigest() != checksums[classes_name]
            facts = {
                "source": IMPORTED if edited else MODEL_LABELLED,
                "ride": row.get("ride", folder.name),
                "stamp_ns": row["stamp_ns"],
                "split": split,
            }
            samples.append(Sample(folder, sensor, data_name, classes_name, facts))
    return samples


def _has_open_labels(folder: Path, task: str) -> bool:
    if not (folder / CARDS).exists():  # it is from before there were open models
        return False
    return all(is_open(card) for card in json.loads((folder / CARDS).read_bytes()) if card["task"] == task)


def _rows(folder: Path) -> list[dict[str, Any]]:
    try:
        return list(pyarrow.parquet.read_table(folder / INDEX).to_pylist())
    except pyarrow.ArrowInvalid as error:
        raise InputError(f"{folder / INDEX}: cannot be read: {error}") from error


def _checksums(folder: Path) -> dict[str, str]:
    lines = (line.partition("  ") for line in (folder / CHECKSUMS).read_text("utf-8").splitlines())
    return {name: sha256 for sha256, _, name in lines}


def _file_names(row: dict[str, Any], sensor: Sensor) -> list[tuple[str, str]]:
    pairs = [
        (row[column], row.get(column.removesuffix(data_end) + classes_end))
        for data_end, classes_end in COLUMN_ENDS[sensor]
        for column in row
        if column.endswith(data_end)
    ]
    return [(data_name, classes_name) for data_name, classes_name in pairs if data_name and classes_name]
