"""A KITTI raw drive, whole and with parts missing. Its calibration, times and OXTS readings are real."""

import shutil

import numpy as np
import pytest
from PIL import Image

from deltarig.core.errors import InputError
from deltarig.offline import open_ride
from deltarig.offline.export import export
from deltarig.offline.geometry import moved
from deltarig.offline.importing import import_ride, open_files
from deltarig.offline.verify import verify
from helpers.support import real_data

FRAMES = 6
BEHIND_LEFT_AHEAD_RIGHT = np.array([[-9, 0.01, -1, 0.1], [0, 9, -1, 0.2], [9, 0, -1, 0.3], [0, -9, -1, 0.4]], "<f4")
TIMES = {
    "times_scan.txt": "velodyne_points/timestamps.txt",
    "times_scan_start.txt": "velodyne_points/timestamps_start.txt",
    "times_scan_end.txt": "velodyne_points/timestamps_end.txt",
    "times_oxts.txt": "oxts/timestamps.txt",
    "times_photo.txt": "image_02/timestamps.txt",
}


@pytest.fixture
def drive(tmp_path):
    real, drive = real_data("drives/kitti_raw_0005"), tmp_path / "day/drive"
    for packed, name in TIMES.items():
        (drive / name).with_name("data").mkdir(parents=True, exist_ok=True)
        (drive / name).write_text("".join((real / packed).read_text().splitlines(True)[:FRAMES]))
    for file in real.glob("calib_*.txt"):
        shutil.copyfile(file, drive.parent / file.name)
    for frame, line in enumerate((real / "oxts.txt").read_text().splitlines()[:FRAMES]):
        (drive / f"oxts/data/{frame:010}.txt").write_text(line)
        BEHIND_LEFT_AHEAD_RIGHT.tofile(drive / f"velodyne_points/data/{frame:010}.bin")
        Image.new("RGB", (1242, 375), (40 * frame, 90, 30)).save(drive / f"image_02/data/{frame:010}.png")
    return drive


def imported(folder, log_dir):
    path, notes = import_ride(open_files(kitti=folder), log_dir / "log")
    return open_ride(path), notes


def times_ns(drive, name):
    return np.array((drive / name).read_text().splitlines(), "datetime64[ns]").astype(np.int64)


def utc_ns(ride, readings):
    return [ride.utc(each.stamp_ns) for each in readings]


def test_each_sensor_has_its_own_times_and_values(drive, tmp_path):
    ride, notes = imported(drive.parent.parent, tmp_path)
    assert not notes and not verify(ride.recording).flaws
    assert utc_ns(ride, ride.scans()) == times_ns(drive, "velodyne_points/timestamps_start.txt").tolist()
    assert utc_ns(ride, ride.pictures()) == times_ns(drive, "image_02/timestamps.txt").tolist()
    assert np.allclose(ride.pictures()[3].left, (120, 90, 30), atol=3) and ride.pictures()[3].right is None
    scan, middle_ns = ride.scans()[0], times_ns(drive, "velodyne_points/timestamps.txt")[0]
    assert scan.fields().tobytes() == BEHIND_LEFT_AHEAD_RIGHT.tobytes()
    after_ms = (ride.utc.of_each(scan.point_stamps_ns()) - middle_ns)[scan.points()[:, 3].argsort()] / 1e6
    assert after_ms == pytest.approx([-51.6, -25.8, 0, 25.8], abs=0.1)
    imu, gnss = (ride.table(name).drop_columns("utc").to_pylist()[0] for name in ("imu", "gnss"))
    assert [imu[name] for name in ("ax", "az", "gz")] == pytest.approx([-0.2944, 9.9957, 0.1451], abs=1e-4)
    names = "lat_deg", "height_msl_m", "east_m_s", "north_m_s", "horizontal_accuracy_m"
    assert [gnss[name] for name in names] == pytest.approx([49.0112, 112.8349, 1.1384, -3.3256, 0.4923], abs=1e-4)


def test_its_ros2_export_imports_again_with_the_same_points_and_stamps(drive, tmp_path):
    first, _ = imported(drive, tmp_path)
    export(first, "ros2", tmp_path / "bag")
    second = open_ride(import_ride(open_files(bag=tmp_path / "bag"), tmp_path / "log")[0])
    for scan, copy in zip(first.scans(), second.scans(), strict=True):
        timed = [np.c_[each.points(), each.point_stamps_ns() - each.stamp_ns] for each in (scan, copy)]
        assert np.array_equal(*(rows[np.lexsort(rows.T)] for rows in timed))
    assert utc_ns(first, first.scans()) == utc_ns(second, second.scans())
    assert utc_ns(first, first.pictures()) == utc_ns(second, second.pictures())
    for sensor in ("lidar", "camera", "imu", "gnss"):
        assert second.calibration.body_from(sensor) == pytest.approx(first.calibration.body_from(sensor), abs=1e-3)


def test_points_land_on_the_pixels_that_the_devkit_gives(drive, tmp_path):
    def stated(file, key, *shape):
        lines = (drive.parent / f"calib_{file}.txt").read_text().splitlines()
        return np.array(next(line for line in lines if line.startswith(key + ":")).split()[1:], float).reshape(shape)

    xyz_m = np.array([[6, 2, -1.0], [30, -10, 0.5]])
    in_first_m = xyz_m @ stated("velo_to_cam", "R", 3, 3).T + stated("velo_to_cam", "T", 3)
    rectified_m = np.c_[in_first_m @ stated("cam_to_cam", "R_rect_00", 3, 3).T, [1, 1]]
    wanted = rectified_m @ stated("cam_to_cam", "P_rect_02", 3, 4).T
    calibration = imported(drive, tmp_path)[0].calibration
    camera_from_lidar = np.linalg.inv(calibration.body_from("camera")) @ calibration.body_from("lidar")
    pixels, inside = calibration.project("camera", moved(camera_from_lidar, xyz_m))
    assert inside.all() and np.allclose(pixels, wanted[:, :2] / wanted[:, 2:], atol=0.15)
    assert calibration.body_from("lidar")[:3, 3] == pytest.approx([0.81, -0.31, 1.73], abs=0.01)


def test_missing_and_damaged_frames_are_noted_and_the_rest_keep_their_times(drive, tmp_path):
    _, scans_ns, _, oxts_ns, photos_ns = (times_ns(drive, name) for name in TIMES.values())
    (drive / "velodyne_points/data/0000000001.bin").unlink()
    for file in drive.glob("velodyne_points/*.txt"):
        lines = file.read_text().splitlines()
        file.write_text("\r\n".join([lines[0], "", *lines[2:]]), "utf-8-sig")
    (drive / "velodyne_points/data/0000000004.bin").write_bytes(bytes(21))
    photo = drive / "image_02/data/0000000000.png"
    photo.write_bytes(photo.read_bytes()[:200])
    (drive / "oxts/data/0000000002.txt").write_text("49.0 8.4")
    times = drive / "oxts/timestamps.txt"
    times.write_text(times.read_text().replace("13:04:32.459", "13:09:32.459"))
    ride, notes = imported(drive, tmp_path)
    assert utc_ns(ride, ride.scans()) == scans_ns[[0, 2, 3, 5]].tolist()
    assert utc_ns(ride, ride.pictures()) == photos_ns[1:].tolist() and ride.calibration.lens("camera")
    assert ride.table("imu")["utc"].cast("int64").to_pylist() == oxts_ns[[0, 3, 4, 5]].tolist()
    causes = "1 of 6 frames have no file", "0000000004.bin", "0000000000.png", "0000000002.txt", "out of order"
    assert [sum(cause in note for note in notes) for cause in causes] == [1] * len(causes) == [1] * len(notes)


@pytest.mark.parametrize(
    "gone", [("timestamps.txt", "timestamps_end.txt"), ("timestamps_start.txt", "timestamps_end.txt")]
)
def test_one_list_of_times_will_do_for_the_scans(drive, tmp_path, gone):
    starts_ns = times_ns(drive, "velodyne_points/timestamps_start.txt")
    for name in gone:
        (drive / "velodyne_points" / name).unlink()
    ride, _ = imported(drive, tmp_path)
    assert abs(utc_ns(ride, ride.scans()) - starts_ns).max() < 2e6
    assert np.ptp(ride.scans()[0].point_stamps_ns()) == pytest.approx(75e6, rel=0.01)


def test_without_its_calibration_a_drive_claims_no_mounts(drive, tmp_path):
    ride, notes = imported(drive.rename(tmp_path / "moved"), tmp_path)
    assert "calib_imu_to_velo.txt" in notes[0] and len(ride.scans()) == FRAMES
    assert not (ride.calibration.is_known("lidar") or ride.calibration.lens("camera"))


def test_the_wrong_folder_is_named(drive, tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/0.bin").touch()
    (drive.with_name("other") / "oxts/data").mkdir(parents=True)
    for folder, cause in {
        tmp_path / "scans": "not a KITTI raw drive.*--scans",
        drive / "oxts": "a part of a drive",
        drive.parent: "holds 2 drives",
        drive.with_name("other"): "hold no scans",
        tmp_path / "scans/0.bin": "unpack it",
    }.items():
        with pytest.raises(InputError, match=cause):
            open_files(kitti=folder)
    with pytest.raises(InputError, match="--kitti and --scans both give the lidar"):
        open_files(kitti=drive, scans=drive / "velodyne_points/data")
