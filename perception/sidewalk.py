"""The sidewalk step: a class for every point of every scan, from its range and reflectivity."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deltarig.core import limits
from deltarig.core.errors import DamageError, InputError
from deltarig.core.records import Record
from deltarig.core.source import Source
from deltarig.drivers.ouster.packets import read_scan
from deltarig.perception.model import Model, load_model
from deltarig.perception.sidewalk_classes import CLASSES, COLOURS

if TYPE_CHECKING:
    from PIL.Image import Image

POINT_BYTES = 16  # x, y, z in metres and intensity, as float32


def segment(model: Model, xyz_m: np.ndarray, reflectivity: np.ndarray) -> np.ndarray:
    """A class for each point of `xyz_m` [..., 3]. What is out of reach, or no point at all, is background."""
    from deltarig.kernels.lidar_features import LAYERS_M, classes_at, view_from_above

    shape = model.output_shape
    if shape[3:] != (len(LAYERS_M), len(CLASSES)) or shape[1] != shape[2] or shape[1] < 2:
        raise InputError(f"a sidewalk model gives (1, side, side, {len(LAYERS_M)}, {len(CLASSES)}) scores, not {shape}")
    view = view_from_above(xyz_m.reshape(-1, 3), reflectivity.ravel())
    return classes_at(model.run(view.grid[None])[0], view.places).reshape(reflectivity.shape)


def warm_up(model: Model) -> None:
    """Compile every kernel, and refuse an unfit model, before the ride. Fitting a plane takes three points."""
    ground_m = np.array([(4, 0, -1), (0, 4, -1), (-4, -4, -1)], np.float32)
    segment(model, ground_m, np.zeros(len(ground_m)))


class Sidewalk:
    def __init__(self, source: Source, sensor: str, model: Path | None) -> None:
        self._model = load_model("sidewalk", model, source.note)
        warm_up(self._model)
        self._masks = source.open("sidewalk", self._model.card, sensor=sensor)

    def feed(self, record: Record) -> None:
        from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage

        scan = read_scan(record)
        classes = segment(self._model, scan.xyz_m, scan.reflectivity)
        mask = CompressedImage(frame_id=record.channel.sensor, format="png", data=mask_png(classes))
        mask.timestamp.FromNanoseconds(record.stamp_ns)
        stamps = record.stamps.of_result(record.arrival_ns)
        self._masks.send(mask, stamps, inputs=[record.identity], model=self._model.sha256)

    def finish(self) -> None:
        """Each scan is done when it is fed."""


def mask_png(classes: np.ndarray) -> bytes:
    from PIL import Image

    image, file = Image.fromarray(classes), io.BytesIO()
    image.putpalette(np.array(COLOURS, np.uint8).tobytes())
    image.save(file, "png", bits=8, compress_level=3)
    return file.getvalue()


def read_mask(record: Record) -> np.ndarray:
    """The H x W classes of a `sidewalk` record, pixel for pixel as `read_scan` lays out its scan."""
    try:
        return np.asarray(limits.open_picture(io.BytesIO(record.message.data), ("png",)))
    except (OSError, SyntaxError, InputError) as error:
        raise DamageError(f"mask {record.sequence} of {record.channel.stream} is no whole PNG image") from error


def _counts(classes: np.ndarray) -> dict[str, int]:
    return dict(zip(CLASSES, np.bincount(classes.ravel(), minlength=len(CLASSES)).tolist(), strict=True))


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """A row per scan: its number in the lidar's stream, and how many of its pixels each class has."""
    for record in records:
        yield {
            "stamp_ns": record.stamps.stamp_ns,
            "arrival_ns": record.stamps.arrival_ns,
            "scan": [record.trailer.inputs[0].sequence],
            **{f"{name}_pixels": [count] for name, count in _counts(read_mask(record)).items()},
        }


def picture(scan_record: Record, mask_record: Record) -> Image:
    """A segmented scan from above and as the sensor sees it, with a legend."""
    from deltarig.perception.sidewalk_picture import draw

    scan, classes = read_scan(scan_record), read_mask(mask_record)
    if classes.shape != scan.range_mm.shape:
        raise InputError(f"a mask of {classes.shape} pixels does not belong to a scan of {scan.range_mm.shape}")
    return draw(scan, classes)


def infer_file(model: Model, path: Path, out_dir: Path | None) -> dict[str, Any]:
    """Segment a KITTI-style scan. With `out_dir`, write STEM.npy there: a class per point, in the file's order."""
    points = read_points(path)
    classes = segment(model, points[:, :3], points[:, 3])
    result: dict[str, Any] = {"file": str(path), "points": len(points), "classes": _counts(classes)}
    if out_dir is not None:
        target = out_dir / f"{path.stem}.npy"
        try:
            out_dir.mkdir(parents=True, exist_ok=True)
            np.save(target, classes)
        except OSError as error:
            raise InputError(f"{target}: cannot write the classes: {error.strerror or error}") from error
        result["output"] = str(target)
    return result


def read_points(path: Path) -> np.ndarray:
    if path.suffix.lower() != ".bin":
        raise InputError(f"{path}: not a KITTI-style .bin scan")
    data = limits.read_file(path, limits.MESSAGE_BYTES, "a scan")
    if not data or len(data) % POINT_BYTES:
        raise InputError(f"{path}: {len(data)} bytes are no scan of {POINT_BYTES}-byte points (x, y, z, intensity)")
    points = np.frombuffer(data, "<f4").reshape(-1, 4)
    with np.errstate(invalid="ignore"):
        extent_m = np.abs(points[:, :3]).max(axis=1)
        returns = extent_m[extent_m > 0]  # zeros and NaN stand for no return
    if not len(returns) or np.mean((returns > 0.1) & (returns < 500)) < 0.5:
        raise InputError(f"{path}: its values are not float32 points in metres around a sensor")
    if np.mean(points[:, 3] < 0) > 0.05:  # no intensity is; coordinates that have slipped into its place often are
        raise InputError(f"{path}: its points are not 4 float32 each (x, y, z, intensity); nuScenes, for one, has 5")
    return points
