"""The files of one sample, sensor by sensor. Each function writes them, and returns their cells of the index."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.offline.exports.dataset.samples import REACH_NS
from deltarig.offline.exports.images import encoded, jpeg
from deltarig.offline.geometry import depth_to_points
from deltarig.offline.ride import Ride
from deltarig.perception.choice import desk_choice
from deltarig.perception.masks import mask_png
from deltarig.perception.model import Model, load_model
from deltarig.perception.sidewalk import segment

Cells = dict[str, Any]
JPEG_QUALITY = 95
CLOUD_STEP = 2  # the stereo cloud has every second pixel of every second row; the depth image has them all
PLY_POINT = np.dtype([("xyz", "<f4", 3), ("rgb", "u1", 3)])
PLY_PROPERTIES = ["float x", "float y", "float z", "uchar red", "uchar green", "uchar blue"]


class SampleFiles:
    def __init__(self, ride: Ride, out: Path, folder: Path) -> None:
        self._ride, self._out, self._folder = ride, out, folder

    @cached_property
    def model(self) -> Model:
        """For scans that have no mask in the ride."""
        return load_model("sidewalk")

    @cached_property
    def street_model(self) -> Model | None:
        """None if the desk may not use one. Pictures then have no masks."""
        return load_model("street") if desk_choice().allows("street") else None

    @staticmethod
    def _with_mask(part: str, rgb: np.ndarray, classes: np.ndarray | None = None) -> dict[str, tuple[str, Any]]:
        mask = {} if classes is None else {"mask": (".png", mask_png(classes))}
        return {part: (".jpg", jpeg(rgb, JPEG_QUALITY)), **mask}

    def _put(self, stream: str, part: str, number: int, suffix: str, data: Any) -> Cells:
        name = str(self._folder / stream / part / f"{number:06d}{suffix}")
        (self._out / name).parent.mkdir(parents=True, exist_ok=True)
        (self._out / name).write_bytes(data)
        return {f"{stream}_{part}": name}

    def _placed(self, stream: str, own_ns: int, sample_ns: int) -> Cells:
        """Give the match's time error, and the sensor's pose when it took this reading."""
        ride = self._ride
        world_from_sensor = ride.pose(own_ns) @ ride.calibration.body_from(ride.streams[stream].sensor)
        return {f"{stream}_error_ns": own_ns - sample_ns, **pose_cells(world_from_sensor, f"{stream}_")}

    def scan(self, stream: str, number: int, stamp_ns: int) -> Cells:
        if not (scan := self._ride.scans(stream).near(stamp_ns, REACH_NS)):
            return {}
        mask = segment(self.model, scan.xyz_m, scan.reflectivity) if scan.mask is None else scan.mask
        parts = {
            "cloud": (".bin", scan.corrected().astype("<f4").tobytes()),
            "labels": (".label", mask[scan.range_mm > 0].astype("<u4").tobytes()),
            "range": (".tif", encoded(".tif", scan.range_mm.astype(np.float32) / 1000)),
            "reflectivity": (".png", encoded(".png", scan.reflectivity)),
            "mask": (".png", mask_png(mask)),
        }
        return self._placed(stream, scan.stamp_ns, stamp_ns) | self._put_all(stream, number, parts)

    def radar(self, stream: str, number: int, stamp_ns: int) -> Cells:
        if not (scan := self._ride.radar(stream).near(stamp_ns, REACH_NS)):
            return {}
        cells = self._put(stream, "cloud", number, ".bin", scan.floats().tobytes())
        return self._placed(stream, scan.stamp_ns, stamp_ns) | cells | {f"{stream}_fields": " ".join(scan.fields)}

    def picture(self, stream: str, number: int, stamp_ns: int) -> Cells:
        if not (picture := self._ride.pictures(stream).near(stamp_ns, REACH_NS)):
            return {}
        cells = self._placed(stream, picture.stamp_ns, stamp_ns)
        left, right = picture.left, picture.right
        # A ride has the masks of key frames only, so each is made here.
        classes = picture.classes(self.street_model) if self.street_model else None
        parts = self._with_mask("left", left, classes)
        if right is not None:
            parts["right"] = ".jpg", jpeg(right, JPEG_QUALITY)
        lens = self._ride.calibration.lens(picture.record.channel.sensor)
        if picture.logged_depth or (lens and right is not None):
            parts["depth"] = ".png", encoded(".png", picture.depth_mm())
            cells[f"{stream}_depth_error_ns"] = (picture.logged_depth or picture).stamp_ns - stamp_ns
        if lens and "depth" in parts:
            thinned = np.s_[::CLOUD_STEP, ::CLOUD_STEP]
            parts["cloud"] = ".ply", _ply(depth_to_points(picture.depth_mm(), lens)[thinned], left[thinned])
        return cells | self._put_all(stream, number, parts)

    def _put_all(self, stream: str, number: int, parts: dict[str, tuple[str, Any]]) -> Cells:
        return {
            key: name for part, file in parts.items() for key, name in self._put(stream, part, number, *file).items()
        }

    def video_frames(self, stamps_ns: Sequence[int]) -> Iterator[tuple[int, Cells]]:
        """Write the action camera's frame for each sample that one of its files covers."""
        waiting = dict(enumerate(stamps_ns))
        for video in self._ride.videos:
            numbers = [number for number, stamp_ns in waiting.items() if video.covers(stamp_ns)]
            wanted_ns, model = [waiting[each] for each in numbers], self.street_model
            frames: Iterable[Any] = video.segmented_at(wanted_ns, model) if model else video.frames_at(wanted_ns)
            for number, found in zip(numbers, frames, strict=True):
                if found:
                    cells = self._put_all("video", number, self._with_mask("frame", *found[1:]))
                    yield number, {"video_error_ns": found[0] - waiting.pop(number), **cells}


def pose_cells(world_from: np.ndarray, prefix: str = "") -> Cells:
    from scipy.spatial.transform import Rotation

    values = [*world_from[:3, 3], *Rotation.from_matrix(world_from[:3, :3]).as_quat(canonical=True)]
    names = "east_m", "north_m", "up_m", "qx", "qy", "qz", "qw"
    return {prefix + name: round(float(value), 6) for name, value in zip(names, values, strict=True)}


def _ply(xyz_m: np.ndarray, rgb: np.ndarray) -> bytes:
    known = ~np.isnan(xyz_m[..., 0])
    points = np.empty(np.count_nonzero(known), PLY_POINT)
    points["xyz"], points["rgb"] = xyz_m[known], rgb[known]
    head = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    return (
        "\n".join([*head, *(f"property {each}" for each in PLY_PROPERTIES), "end_header\n"]).encode() + points.tobytes()
    )
