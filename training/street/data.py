"""Labelled pictures at the model's size, from public data sets, folders of labels and the simulator."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from deltarig.core import limits
from deltarig.core.errors import InputError
from deltarig.core.settings import Lens
from deltarig.offline.geometry import rays_of, unit
from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.files import read_photo
from deltarig.perception.sidewalk_classes import ROAD, SIDEWALK
from deltarig.perception.street import fitted
from deltarig.sim.scene import Scene, rotation
from deltarig.training.street.class_tables import as_ours

HEIGHT, WIDTH = 384, 512
VIEWS_PER_STREET = 4
Pair = tuple[np.ndarray, np.ndarray]  # a picture and its classes


class DataSet(NamedTuple):
    table: str
    parts: dict[str, str]  # a photo is in the first part whose regular expression matches the start of its name
    masks: str = "masks"  # the folder beside `images`
    ground_only: bool = False  # its labels are too coarse to score anything but sidewalk against road

    def part_of(self, photo: Path) -> str | None:
        return next((part for part, pattern in self.parts.items() if re.match(pattern, photo.name)), None)


# The parts share no sequence, run of numbers or named city.
PUBLIC = {
    "camvid": DataSet("camvid", {"test": "0006R0", "validation": "0001TP", "train": "0016E5"}),
    "kitti_semantics": DataSet("cityscapes", {"test": "0001", "validation": "0000[89]", "train": "0000"}),
    "labelmefacade": DataSet(
        "labelmefacade",
        {"test": ".*(barcelona|madrid).*__", "validation": ".*(london|paris).*__", "train": ""},
        masks="labels",
        ground_only=True,
    ),
}


class Frames(NamedTuple):
    pictures: torch.Tensor  # n x 3 x HEIGHT x WIDTH, bytes
    classes: torch.Tensor  # n x HEIGHT x WIDTH, bytes

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> Frames:
        pictures, masks = [], []
        for rgb, classes in pairs:
            pictures.append(fitted(rgb, HEIGHT, WIDTH))
            masks.append(np.asarray(Image.fromarray(classes).resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)))
        return cls(torch.from_numpy(np.stack(pictures)), torch.from_numpy(np.stack(masks)))

    def to(self, device: torch.device) -> Frames:
        return Frames(self.pictures.to(device), self.classes.to(device))


def public(data: Path, name: str, *parts: str) -> list[Pair]:
    """Parts of a data set in the data folder, in order of name and at their own size."""
    name = "kitti_semantics" if name == "kitti" else name  # as `eval` calls it
    data_set, folder = PUBLIC[name], data / "images" / name
    photos = [photo for photo in folder.glob("**/images/[!.]*") if data_set.part_of(photo) in parts]
    if not photos:
        raise InputError(f"{folder}: no photos")
    pairs = [_pair(photo, data_set.table, data_set.masks) for photo in sorted(photos, key=lambda photo: photo.name)]
    return ground_of(pairs) if data_set.ground_only and "train" not in parts else pairs


def ground_of(pairs: Iterable[Pair]) -> list[Pair]:
    """Keep the labels of road and sidewalk alone."""
    return [(rgb, np.where(np.isin(classes, (ROAD, SIDEWALK)), classes, UNKNOWN)) for rgb, classes in pairs]


def in_folder(folder: Path, table: str, most: int) -> Iterator[Pair]:
    """The photos in `images`, each with a PNG file of its name in `masks` that holds this table's numbers."""
    photos = sorted((folder / "images").glob("[!.]*"))
    if not 0 < len(photos) <= most:
        raise InputError(f"{folder / 'images'}: needs 1 to {most:,} photos, and has {len(photos):,}")
    return (_pair(photo, table) for photo in photos)


def _pair(photo: Path, table: str, masks: str = "masks") -> Pair:
    rgb, file = read_photo(photo), photo.parent.with_name(masks) / f"{photo.stem}.png"
    mask = np.asarray(limits.open_picture(file))
    if mask.shape != rgb.shape[:2] or mask.dtype != np.uint8:
        raise InputError(f"{file}: needs one byte, a class number, for each pixel of {photo.name}")
    return rgb, as_ours(mask, table)


def simulated(count: int, first_seed: int = 1000) -> Iterator[Pair]:
    """Views of many streets: most from a sidewalk, where no public photo was taken, and the rest from the road."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for views in pool.map(_views, range(first_seed, first_seed + math.ceil(count / VIEWS_PER_STREET))):
            yield from views


def _views(seed: int) -> list[Pair]:
    world, uniform = Scene(seed, period_s=16).world, np.random.default_rng(seed).uniform
    views = []
    for _ in range(VIEWS_PER_STREET):
        focal_px = WIDTH / 2 / math.tan(math.radians(uniform(60, 110)) / 2)
        fy_px = focal_px / uniform(0.75, 1)  # 16:9 to 4:3
        lens = Lens(fx_px=focal_px, fy_px=fy_px, cx_px=(WIDTH - 1) / 2, cy_px=(HEIGHT - 1) / 2)
        south_m, north_m = world.street.kerbs_y_m
        across_m = uniform(-0.5, 0.5) if uniform() < 0.65 else uniform(south_m + 0.3, (south_m + north_m) / 2)
        place_m = np.array([uniform(0, world.street.length_m), across_m, uniform(0.8, 1.7)])
        roll, pitch, yaw = uniform(-0.08, 0.08), uniform(-0.05, 0.3), uniform(-0.6, 0.6)
        turn = rotation(roll, pitch, yaw + math.pi if uniform() < 0.5 else yaw)
        hits = world.cast(place_m, turn, unit(rays_of(lens, (HEIGHT, WIDTH))))
        views.append((hits.rgb, hits.label))
    return views
