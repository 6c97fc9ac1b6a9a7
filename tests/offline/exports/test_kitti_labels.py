"""Boxes as KITTI labels, read as KITTI's own tools read them."""

from itertools import product

import numpy as np
import pytest

from deltarig.core.messages_pb2 import Objects
from deltarig.core.records import Stamps
from deltarig.core.settings import Lens
from deltarig.core.source import Sink, Source
from deltarig.offline import open_ride
from deltarig.offline.export import export
from deltarig.offline.exports.kitti_labels import KittiCamera, label_line
from deltarig.offline.geometry import CAMERA_FROM_OPTICAL
from helpers.export_rides import rewritten

CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))

VIEW = KittiCamera(np.linalg.inv(CAMERA_FROM_OPTICAL), Lens(fx_px=300, fy_px=300, cx_px=320, cy_px=200), (640, 400))


def numbers(line):
    return np.array(line.split()[1:], float)


def test_the_box_in_the_picture_is_that_of_the_box_in_space():
    line = label_line("vehicle", 0.9, np.array([12, 3, -0.5, 4, 2, 1.5, 0.4]), VIEW)
    truncated, _, _, *edges_px, height, width, length, x, y, z, turn, score = numbers(line)
    assert (line.split()[0], truncated, x, y, z, score) == ("Car", 0, -3, 1.25, 12, 0.9)
    about_y = np.array([[np.cos(turn), 0, np.sin(turn)], [0, 1, 0], [-np.sin(turn), 0, np.cos(turn)]])
    corners = (CORNERS - (0, 0.5, 0)) * (length, height, width) @ about_y.T + (x, y, z)
    pixels = corners[:, :2] / corners[:, 2:] * 300 + (320, 200)
    assert edges_px == pytest.approx([*pixels.min(axis=0), *pixels.max(axis=0)], abs=0.5)


def test_a_box_beside_the_camera_is_cut_and_one_behind_it_is_not_in_the_picture():
    beside, behind = (numbers(label_line("vehicle", 1, np.array([x, 2, 0, 4, 2, 1, 0]), VIEW)) for x in (1, -9))
    assert 0.9 < beside[0] <= 1 and beside[3:7].tolist() == [0, 0, 220, 399]
    assert behind[0] == 1 and behind[3:7].tolist() == [-1] * 4


def test_a_box_stays_on_its_points_in_the_exported_scan(stored_ride, tmp_path):
    ride, source = open_ride(stored_ride), Source("objects", Sink())
    scan = ride.scans()[30]
    point = np.linalg.norm(scan.corrected() - scan.points(), axis=1).argmax()
    x, y, z, _ = scan.points()[point]
    box = Objects.Box(label="pedestrian", score=1, x_m=x, y_m=y, z_m=z, length_m=1, width_m=1, height_m=2)
    stamps = Stamps.unfitted([scan.stamp_ns])
    source.open("objects", sensor="lidar").send(Objects(objects=[box]), stamps, inputs=[scan.record.identity])
    ride = rewritten(ride, tmp_path / "log", more=source.sink.records)
    export(ride.during(scan.stamp_ns, scan.stamp_ns + 150_000_000), "kitti", tmp_path / "out")
    folder = tmp_path / "out/sequences/00"
    assert [file.name for file in sorted(folder.glob("calib/*"))] == ["000000.txt", "000001.txt"]
    lines = (folder / "calib/000000.txt").read_text().splitlines()
    keys = [line.split(": ")[0] for line in lines]
    assert keys == ["P0", "P1", "P2", "P3", "R0_rect", "Tr_velo_to_cam", "Tr_imu_to_velo"]
    left, _, rectifying, from_lidar, from_body = (numbers(line).reshape(3, -1) for line in lines[2:])
    to_optical, calibration = rectifying @ from_lidar, ride.calibration
    assert from_body @ calibration.body_from("lidar") == pytest.approx(np.eye(4)[:3], abs=1e-6)
    ahead = np.linalg.inv(calibration.body_from("lidar")) @ calibration.body_from("camera") @ (10, 2, 1, 1)
    pixel = left @ (*to_optical @ ahead, 1)
    assert pixel[:2] / pixel[2] == pytest.approx(calibration.project("camera", np.array([10, 2, 1]))[0])
    written = np.fromfile(folder / "velodyne/000000.bin", "<f4").reshape(-1, 4)[point]
    label, none = (file.read_text() for file in sorted(folder.glob("label_2/*")))
    assert numbers(label)[10:13] - (0, 1, 0) == pytest.approx(to_optical @ (*written[:3], 1), abs=0.01) and not none
