"""The objects step's boxes as KITTI's label files, in the left eye's optical frame, and its calibration files."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from deltarig.core.settings import Lens
from deltarig.offline.geometry import CAMERA_FROM_OPTICAL, NEAREST_M, moved, pixels_of, projection
from deltarig.offline.readers.lidar import Scan
from deltarig.perception.objects import UNSEEN_PX, corners, kitti_line


class KittiCamera(NamedTuple):
    optical_from_lidar: np.ndarray
    lens: Lens
    eye_px: tuple[int, int] | None  # width and height; None without a camera


def odometry_calib(lens: Lens, mounts: Mapping[str, np.ndarray]) -> str:
    """Write a sequence's calib.txt. KITTI has a grey pair of cameras and a colour pair; ours stands for both."""
    left, right = projection(lens), projection(lens, right_eye=True)
    matrices = {"P0": left, "P1": right, "P2": left, "P3": right, **mounts}
    return "".join(f"{key}: {matrix_row(matrix)}\n" for key, matrix in matrices.items())


def object_calib(view: KittiCamera, body_from_lidar: np.ndarray) -> str:
    """Write the calibration that goes with a label file. Readers find its matrices by their line numbers."""
    mounts = {"Tr_velo_to_cam": view.optical_from_lidar, "Tr_imu_to_velo": np.linalg.inv(body_from_lidar)}
    return odometry_calib(view.lens, {"R0_rect": np.eye(3), **mounts})


def matrix_row(matrix: np.ndarray) -> str:
    """Write the first three rows of a matrix on one line."""
    return " ".join(f"{value:.9e}" for value in matrix[:3].ravel())


def label_lines(scan: Scan, corrected: bool, view: KittiCamera) -> str:
    """If the scan is written `corrected` for motion, each box moves as the return nearest to its centre does."""
    if not (found := scan.objects) or not found.labels:
        return ""
    boxes = found.boxes.copy()
    if corrected and len(measured_m := scan.points()[:, :3]):
        nearest = [np.square(measured_m - centre_m).sum(axis=1).argmin() for centre_m in boxes[:, :3].astype("f4")]
        boxes[:, :3] += scan.corrected()[nearest, :3] - measured_m[nearest]
    listed = zip(found.record.message.objects, boxes, strict=True)
    return "".join(label_line(each.label, each.score, box, view) for each, box in listed)


def label_line(label: str, score: float, box: np.ndarray, view: KittiCamera) -> str:
    """KITTI's boxes stand along the camera's y axis, so a tilted camera keeps the centre and loses the tilt."""
    yaw, to_optical = box[6], view.optical_from_lidar
    ahead = to_optical[:3, :3] @ (math.cos(yaw), math.sin(yaw), 0)
    optical = (*moved(to_optical, box[:3]), *box[3:6], math.atan2(-ahead[2], ahead[0]))
    truncated, edges_px = _in_picture(moved(to_optical, corners(box)), view)
    return kitti_line(label, score, optical, truncated, edges_px)


def _in_picture(corners_m: np.ndarray, view: KittiCamera) -> tuple[float, tuple[float, ...]]:
    """The share of the box's outline that lies outside the picture; and left, top, right and bottom of the rest."""
    if not view.eye_px:
        return -1, UNSEEN_PX
    cuts_m = [  # of a box that reaches behind the camera
        a + (b - a) * (NEAREST_M - a[2]) / (b[2] - a[2])
        for a, b in combinations(corners_m, 2)
        if (a[2] < NEAREST_M) != (b[2] < NEAREST_M)
    ]
    if not len(seen_m := np.array([*corners_m[corners_m[:, 2] >= NEAREST_M], *cuts_m])):
        return 1, UNSEEN_PX
    pixels = pixels_of(view.lens, moved(CAMERA_FROM_OPTICAL, seen_m))
    whole = np.array([pixels.min(axis=0), pixels.max(axis=0)])
    inside = whole.clip(0, np.subtract(view.eye_px, 1))
    if not (area := np.diff(inside, axis=0).prod()):
        return 1, UNSEEN_PX
    return 1 - area / np.diff(whole, axis=0).prod(), tuple(inside.ravel())
