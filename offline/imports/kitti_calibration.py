"""The mounts and the lens that the calibration files of a KITTI raw drive give."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.core import limits
from deltarig.core.errors import InputError
from deltarig.core.settings import Lens, Mount
from deltarig.drivers.imu import csv_cells
from deltarig.offline.geometry import CAMERA_FROM_OPTICAL, mount_of, transform

IMU_HEIGHT_M = 0.93  # above the road, by the drawing of KITTI's car; no file says so
IMU_FILE, LIDAR_FILE, CAMERA_FILE = FILES = "calib_imu_to_velo.txt", "calib_velo_to_cam.txt", "calib_cam_to_cam.txt"


class Stated(NamedTuple):
    mounts: dict[str, Mount]  # by sensor
    lens: Lens | None
    lens_px: tuple[int, ...]  # the width and height of the photos that it describes
    notes: list[str]


def read_lines(path: Path, what: str) -> list[str]:
    data = limits.read_file(path, limits.TABLE_BYTES, what)
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return [line.strip() for line in data.decode(encoding, "replace").rstrip().splitlines()]


def read_calibration(drive: Path, camera: str) -> Stated:
    """Read the files in a drive's folder or beside it. `camera` is a number such as 02, or empty for none."""
    homes = drive, drive.resolve().parent
    paths = {name: home / name for home in reversed(homes) for name in FILES if (home / name).is_file()}
    missing = [name for name in (FILES if camera else FILES[:1]) if name not in paths]
    notes = (
        [f"{', '.join(missing)} should lie beside the drive's folder; what that tells is not known"] if missing else []
    )
    body_from_imu = transform(np.eye(3), (0, 0, IMU_HEIGHT_M))
    bodies_from = {"imu": body_from_imu, "gnss": body_from_imu}
    lens, lens_px = None, (0, 0)
    if IMU_FILE in paths:
        bodies_from["lidar"] = body_from_imu @ np.linalg.inv(_rigid(paths[IMU_FILE], "R", "T"))
    if camera and CAMERA_FILE in paths:
        projection = _numbers(paths[CAMERA_FILE], f"P_rect_{camera}", 12).reshape(3, 4)
        (fx_px, _, cx_px), (_, fy_px, cy_px) = projection[:2, :3]
        if min(fx_px, fy_px) <= 0 or projection[2, 2] != 1:
            raise InputError(f"{paths[CAMERA_FILE]}: P_rect_{camera} is no camera's projection")
        lens = Lens(fx_px=fx_px, fy_px=fy_px, cx_px=cx_px, cy_px=cy_px)
        lens_px = tuple(_numbers(paths[CAMERA_FILE], f"S_rect_{camera}", 2).astype(int).tolist())
        if not missing:
            # Every camera's projection starts from the rectified frame of camera 00.
            optical_from_first = transform(np.eye(3), np.linalg.solve(projection[:, :3], projection[:, 3]))
            first_from_lidar = _rigid(paths[CAMERA_FILE], "R_rect_00") @ _rigid(paths[LIDAR_FILE], "R", "T")
            camera_from_lidar = CAMERA_FROM_OPTICAL @ optical_from_first @ first_from_lidar
            bodies_from["camera"] = bodies_from["lidar"] @ np.linalg.inv(camera_from_lidar)
    return Stated({name: mount_of(each) for name, each in bodies_from.items()}, lens, lens_px if lens else (), notes)


def _rigid(path: Path, rotation_key: str, shift_key: str = "") -> np.ndarray:
    rotation = _numbers(path, rotation_key, 9).reshape(3, 3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) or np.linalg.det(rotation) < 0:
        raise InputError(f"{path}: {rotation_key} is no rotation")
    return transform(rotation, _numbers(path, shift_key, 3) if shift_key else np.zeros(3))


def _numbers(path: Path, key: str, count: int) -> np.ndarray:
    rows = {name.strip(): rest for name, _, rest in (line.partition(":") for line in read_lines(path, "a calibration"))}
    try:
        return np.array([csv_cells.number(word) for word in rows[key].split()]).reshape(count)
    except (KeyError, ValueError):
        raise InputError(f"{path}: has no line `{key}:` with {count} numbers") from None
