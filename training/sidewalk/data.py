"""The labelled scans of the data folder, in our classes."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.core.errors import InputError
from deltarig.offline.geometry import moved
from deltarig.offline.labels.folder import UNKNOWN, LabelledFrame
from deltarig.perception.sidewalk_classes import BICYCLE, CAR, OBSTACLE, PERSON, ROAD, SIDEWALK
from deltarig.training.public_scans import translated, xyz_m_of

LIDAR_TO_CAMERA = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1]])  # KITTI's, nominal

# Any other label is background. Parking and lane markings are road; poles, signs and other objects are obstacles.
SEMANTIC_KITTI = {
    UNKNOWN: (0, 1),
    ROAD: (40, 44, 60),
    SIDEWALK: (48,),
    PERSON: (30, 31, 32, 253, 254, 255),
    CAR: (10, 13, 16, 18, 20, 252, 256, 257, 258, 259),
    BICYCLE: (11, 15),
    OBSTACLE: (80, 81, 99),
}
NUSCENES = {UNKNOWN: (10,), ROAD: (0,), SIDEWALK: (1,), OBSTACLE: (3,), PERSON: (5,), BICYCLE: (6,), CAR: (7, 8, 9)}


class Cloud(NamedTuple):
    xyz_m: np.ndarray  # N x 3 float32, around the sensor
    reflectivity: np.ndarray  # N float32, on any scale
    label: np.ndarray  # N uint8
    ring: np.ndarray  # N uint8: the beam

    def pick(self, which: np.ndarray) -> Cloud:
        """A copy of the points that a mask selects."""
        index = np.flatnonzero(which)
        return Cloud(*(column.take(index, axis=0) for column in self))


def joined(clouds: list[Cloud]) -> Cloud:
    return Cloud(*map(np.concatenate, zip(*clouds, strict=True)))


def cloud_of(label: LabelledFrame) -> Cloud:
    points, classes = label.read()
    met = np.isfinite(points).all(axis=1) & points[:, :3].any(axis=1)
    points = points[met]
    up_deg = np.degrees(np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1])))
    ring = (up_deg + 90).astype(np.uint8)  # a degree stands for a beam
    return Cloud(points[:, :3], points[:, 3], classes[met], ring)


def _files(folder: Path) -> list[Path]:
    if not (files := sorted(folder.rglob("[!.]*.npz"))):
        raise InputError(f"{folder}: no labelled scans here; --data names the data folder")
    return files


def _cloud(file: np.lib.npyio.NpzFile, labels: np.ndarray, ring: np.ndarray) -> Cloud:
    xyz_m = np.ascontiguousarray(xyz_m_of(file), np.float32)
    return Cloud(xyz_m, file["intensity"].ravel().astype(np.float32), labels.ravel(), ring.ravel().astype(np.uint8))


@cache
def semantic_kitti(data: Path, folder: str) -> list[Cloud]:
    files = map(np.load, _files(data / "lidar/semantickitti" / folder))
    return [_cloud(file, translated(file["label"], SEMANTIC_KITTI), file["ring"]) for file in files]


def _road_heights(cloud: Cloud) -> np.ndarray:
    """The road's mean height in each square metre of the 40 around the origin; NaN where there is little road."""
    x, y, z = cloud.xyz_m[cloud.label == ROAD].T
    counts, sums = (np.histogram2d(x, y, 40, [(-20, 20)] * 2, weights=weights)[0] for weights in (None, z))
    return sums / np.where(counts >= 8, counts, np.nan)


@cache
def overlaid(data: Path, folder: str) -> list[Cloud]:
    """A SemanticKITTI folder's scans in the frame of the middle one.

    The poses are the camera's, whose tilt to the lidar is not given. So each scan's road is then laid on that one's.
    """
    scans = semantic_kitti(data, folder)
    rows = np.loadtxt(data / "lidar/semantickitti" / folder / "poses.txt")[: len(scans)]
    poses = np.hstack([rows, np.tile((0, 0, 0, 1), (len(rows), 1))]).reshape(-1, 4, 4) @ LIDAR_TO_CAMERA
    middle, clouds = len(scans) // 2, []
    for scan, move in zip(scans, np.linalg.inv(poses[middle]) @ poses, strict=True):
        xyz_m = moved(move, scan.xyz_m)
        gaps = _road_heights(scans[middle]) - _road_heights(scan._replace(xyz_m=xyz_m))
        cells = np.argwhere(np.isfinite(gaps)) - 19.5
        plane = np.linalg.lstsq(np.column_stack([cells, np.ones(len(cells))]), gaps[np.isfinite(gaps)], rcond=None)[0]
        xyz_m[:, 2] += xyz_m[:, :2] @ plane[:2] + plane[2]
        clouds.append(scan._replace(xyz_m=xyz_m.astype(np.float32)))
    return clouds


def nuscenes(data: Path) -> list[Cloud]:
    clouds = []
    for file in map(np.load, _files(data / "lidar/nuscenes_range")):
        labels = file["label"]
        clouds.append(_cloud(file, translated(labels, NUSCENES), np.indices(labels.shape)[0]).pick(labels != 255))
    return clouds


def _box_files(data: Path) -> list[np.lib.npyio.NpzFile]:
    """The training part of the KITTI boxes."""
    files = _files(data / "lidar/kitti_boxes")
    return [np.load(file) for file in files[: len(files) * 2 // 3]]


@cache
def sectors(data: Path) -> list[Cloud]:
    """The forward quarter of a scan in each of many places, with no labels."""
    return [_cloud(file, np.full(len(file["ring"]), UNKNOWN, np.uint8), file["ring"]) for file in _box_files(data)]


@cache
def pedestrians(data: Path) -> list[Cloud]:
    """People cut out of the training part of the KITTI boxes, each standing on the origin and seen along x."""
    people = []
    for file in _box_files(data):
        cloud = _cloud(file, np.full(len(file["ring"]), PERSON, np.uint8), file["ring"])
        for x, y, z, length, width, height, _ in file["boxes"][file["names"] == "Pedestrian"]:
            flat = ((cloud.xyz_m[:, 0] - x) + 1j * (cloud.xyz_m[:, 1] - y)) * np.exp(-1j * np.arctan2(y, x))
            up = cloud.xyz_m[:, 2] - z + height / 2
            inside = (np.abs(flat) < max(length, width) / 2) & (up > 0.1) & (up < height)
            if inside.sum() >= 25:
                xyz_m = np.column_stack([flat.real, flat.imag, up]).astype(np.float32)
                people.append(cloud._replace(xyz_m=xyz_m).pick(inside))
    return people
