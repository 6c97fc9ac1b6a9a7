"""Every reader gets mounts that were checked against the ride, without anybody asking."""

import runpy
import shutil
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from deltarig.cli.main import app
from deltarig.offline import open_ride
from deltarig.offline.calibrate.calibrate import calibrate
from deltarig.offline.calibration import moments, stated
from deltarig.offline.calibration.estimate import corrected, difference, robust_mean
from deltarig.offline.calibration.evidence import Evidence
from deltarig.offline.calibration.measurements import refined
from deltarig.offline.geometry import mount_of
from deltarig.offline.importing import START_NS, import_ride, open_files
from deltarig.offline.notes import mount_notes
from deltarig.sim.ouster_packets import MOUNT
from deltarig.sim.scene import EAST_M_PER_DEG, START_LAT_DEG, START_LON_DEG
from deltarig.sim.stored import store_ride
from helpers.rides import contents
from helpers.support import real_data

OFF = np.array([2.0, 5.0, 4.0, 0.0])
NOT_MEASURING = patch("deltarig.offline.calibration.unasked.wrong_mounts", side_effect=AssertionError)


@pytest.fixture(autouse=True)
def own_desk(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


@pytest.fixture(scope="module")
def askew(tmp_path_factory):
    """The lidar is level, whatever the settings say."""
    sensors = {"lidar": {"mount": {**MOUNT, "rpy_deg": OFF[:3].tolist()}}, "imu": {"mount": {}}}
    return store_ride(tmp_path_factory.mktemp("askew"), 4, ["lidar", "imu", "gnss"], sensors=sensors)


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    """The evidence of a real drive, and KITTI's own calibration."""
    folder, unpack = tmp_path_factory.mktemp("car"), runpy.run_path(str(real_data("drives/unpack.py")))["unpack"]
    files = open_files(kitti=unpack(real_data("drives/kitti_raw_0013"), folder / "drive"))
    ride = open_ride(import_ride(files, folder / "log")[0]).recording
    shutil.rmtree(folder / "drive")
    return Evidence(ride), stated(ride)


def mended(car, off, *names, source="logged"):
    evidence, truth = car
    mounts = {name: mount_of(corrected(truth.body_from(name), off)) for name in names}
    sensors = {name: replace(truth.sensors[name], mount=mount, source=source) for name, mount in mounts.items()}
    wrong = replace(truth, sensors=truth.sensors | sensors)
    return refined(wrong, evidence.measure(wrong, 16))


def test_a_wrong_mount_is_corrected_once_and_nothing_is_written_into_the_ride(askew):
    before, calibration = contents(askew), open_ride(askew).calibration
    assert calibration.sensors["lidar"].mount.rpy_deg == pytest.approx([0, 0, 0], abs=0.2)
    assert calibration.sensors["imu"] == stated(open_ride(askew).recording).sensors["imu"]
    with NOT_MEASURING:
        assert open_ride(askew).calibration.sensors == calibration.sensors
    assert contents(askew) == before


def test_each_command_that_rests_on_a_corrected_mount_says_so(askew, tmp_path):
    (note,) = mount_notes(open_ride(askew), ["lidar"])  # as the survey and the exports have it
    assert note.startswith("lidar: the ride shows its stated mount to be wrong") and "yaw -" in note
    for words in ["info"], ["trajectory"], ["report", "--out", tmp_path / "report.html", "--no-pictures"]:
        assert note in CliRunner().invoke(app, [*map(str, words), str(askew)], catch_exceptions=False).output


def test_right_mounts_are_left_exactly_as_stated(stored_ride):
    ride = open_ride(stored_ride)
    assert ride.calibration.sensors == stated(ride.recording).sensors and not ride.calibration.notes


def test_a_lens_and_a_very_short_ride_wait_for_no_check(stored_ride, tmp_path):
    moved = shutil.copytree(stored_ride, tmp_path / stored_ride.name, copy_function=shutil.copy)  # so it is not cached
    with NOT_MEASURING:
        assert len(open_ride(moved).pictures()[0].cloud())
        assert open_ride(store_ride(tmp_path, 0.5, ["lidar"])).calibration.is_known("lidar")


def test_a_typed_mount_has_the_last_word_but_is_warned_of(askew, tmp_path):
    ride, typed = shutil.copytree(askew, tmp_path / askew.name), tmp_path / "typed.toml"
    typed.write_text("[sensors.lidar]\nmount = { rpy_deg = [0, 3, 0] }")
    calibrate(open_ride(ride), typed)
    calibration = open_ride(ride).calibration
    assert calibration.sensors["lidar"].mount.rpy_deg == (0, 3, 0)
    assert "is kept, but is wrong" in calibration.notes[0]


def test_no_scan_is_read_that_could_show_a_zone(askew, tmp_path):
    """A zone of 1 m keeps the check 62 m away. The scooter is that near to this one from about 2.4 s on."""
    zone = {"lat_deg": START_LAT_DEG, "lon_deg": START_LON_DEG + 68 / EAST_M_PER_DEG, "radius_m": 1}
    (tmp_path / "deltarig").mkdir()
    (tmp_path / "deltarig/privacy.toml").write_text(tomli_w.dumps({"privacy": {"zones": [zone]}}))
    with patch.object(moments, "_thinned", wraps=moments._thinned) as reading:
        assert open_ride(askew).calibration.sensors["lidar"].source == "measured"
    assert 0.8 < max(call.args[0].stamp_ns - START_NS for call in reading.call_args_list) / 1e9 < 2.4


def test_a_real_cars_right_mounts_are_confirmed(car):
    evidence, truth = car
    found = evidence.measure(truth, 16)
    assert refined(truth, found).sensors == truth.sensors
    assert all(found.estimates[name].margin[:2].max() < 2.5 for name in ("lidar", "imu", "camera"))


@pytest.mark.parametrize(("name", "told"), [("lidar", 3), ("camera", 3), ("imu", 2)])
def test_a_real_cars_wrong_mount_is_mended_and_the_others_stay(car, name, told):
    """It goes straight, so nothing tells its IMU's yaw."""
    truth, calibration = car[1], mended(car, OFF, name)
    assert difference(truth.body_from(name), calibration.body_from(name))[:told] == pytest.approx([0] * told, abs=1)
    assert [each for each in truth.sensors if calibration.sensors[each] != truth.sensors[each]] == [name]


def test_sensors_that_are_wrong_together_keep_their_places_among_each_other(car):
    truth = car[1]
    for off, names in (OFF, ["lidar", "imu", "camera"]), (np.array([0, 0, 0, -0.9]), list(truth.sensors)):
        calibration = mended(car, off, *names)
        errors = np.array([difference(truth.body_from(name), calibration.body_from(name)) for name in names])
        assert abs(errors[:, :3]).max() < 1 and np.ptp(errors[:, :3], axis=0).max() < 0.02
        assert abs(errors[:, 3]).max() < 0.1


def test_a_lidar_with_no_mount_is_found_at_its_height_even_upside_down(car):
    calibration = mended(car, np.array([180, 0, 0, -0.53]), "lidar", source="default")
    assert calibration.is_known("lidar") and calibration.body_from("lidar")[2, 2:] == pytest.approx([1, 1.73], abs=0.03)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(-9, 9), st.floats(-1.5, 1.5), st.integers(0, 99))
def test_a_mean_is_found_through_a_nuisance_an_outlier_and_a_gap(mean, multiple, seed):
    chance = np.random.default_rng(seed)
    nuisance = chance.normal(1, 2, 16)
    values = mean + multiple * nuisance + chance.normal(0, 0.2, 16) + np.r_[50, np.nan, np.zeros(14)]
    found, margin = robust_mean(values, 0.3, nuisance)
    assert abs(found - mean) < margin < 1
