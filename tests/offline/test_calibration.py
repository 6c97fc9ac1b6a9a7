"""Mounts, lenses, stereo depth, and what `calibrate` makes of simulated rides."""

import errno
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from deltarig.cli import calibrate as command
from deltarig.core.errors import DamageError, InputError, SettingsError
from deltarig.core.settings import Mount
from deltarig.offline import open_ride
from deltarig.offline.calibrate.calibrate import calibrate
from deltarig.offline.calibration import load
from deltarig.offline.calibration.camera import Overlap, PictureAndScan
from deltarig.offline.calibration.estimate import CannotMeasure, corrected
from deltarig.offline.calibration.evidence import Evidence
from deltarig.offline.calibration.gyroscopes import mount_by_gyroscope
from deltarig.offline.calibration.measurements import refined
from deltarig.offline.calibration.samples import ImuSamples
from deltarig.offline.calibration.surfaces import motion_between, surfaces
from deltarig.offline.geometry import depth_to_points, matrix, mount_of, turn, turn_between_deg
from deltarig.offline.importing import START_NS
from deltarig.offline.readers.stereo import match_depth_mm
from deltarig.sim import camera
from deltarig.sim.scene import Scene, rotation
from deltarig.sim.stored import store_ride
from helpers.commands import facts, refused

SENSORS = "lidar", "camera", "imu"
KNOCK = turn(np.radians([1.5, -2.0, 1.7]))  # 3 degrees


class Knocked(Scene):
    """The whole mast has turned about the lidar. A rider's head is behind it, and a bell before the camera."""

    def state(self, time_s):
        state = super().state(time_s)
        felt = {name: tuple(getattr(state, name) @ KNOCK) for name in ("acceleration_m_s2", "angular_rate_rad_s")}
        return state._replace(**felt)

    def cast(self, time_s, directions, offset_m):
        rays, origin_m = directions @ KNOCK.T, KNOCK @ np.subtract(offset_m, (0, 0, 1.3)) + (0, 0, 1.3)
        hits = super().cast(time_s, rays, origin_m)
        for centre_m, radius_m in ((-0.6, 0, 1.4), 0.2), ((0.75, -0.1, 0.75), 0.1):
            along_m = rays @ (centre_m - origin_m)
            inside = along_m**2 - np.sum((centre_m - origin_m) ** 2) + radius_m**2
            met = (inside > 0) & (along_m > 0)
            hits.range_m[met] = along_m[met] - np.sqrt(inside[met])
            spots = np.sin(90 * (origin_m + rays[met] * hits.range_m[met, None])).sum(axis=1, keepdims=True)
            hits.rgb[met], hits.reflectivity[met] = 100 + 30 * spots, 0.3
        return hits


def copy(ride, log_dir):
    return shutil.copytree(ride, log_dir / "000001-00000001", ignore=shutil.ignore_patterns("given"))


def typed(ride, text):
    (path := ride.parent / "correction.toml").write_text(text)
    return calibrate(open_ride(ride), path)


def degrees_between(one, other):
    return np.linalg.norm(turn_between_deg(one[:3, :3], other[:3, :3]))


@pytest.fixture(scope="module")
def evidence(stored_ride):
    return Evidence(open_ride(stored_ride).recording)


@pytest.fixture(scope="module")
def truth(stored_ride):
    logged = load(open_ride(stored_ride).recording)
    return replace(logged, sensors={name: replace(each, source="logged") for name, each in logged.sensors.items()})


@settings(derandomize=True, deadline=None)
@given(st.tuples(*[st.sampled_from([0, 90, -90, 180]) | st.floats(-180, 180)] * 3))
def test_a_mount_survives_becoming_a_matrix(rpy_deg):
    body_from_sensor = matrix(Mount(xyz_m=(0.1, -0.2, 1.3), rpy_deg=rpy_deg))
    np.testing.assert_allclose(body_from_sensor[:3, :3], rotation(*np.radians(rpy_deg)), atol=1e-9)
    np.testing.assert_allclose(matrix(mount_of(body_from_sensor)), body_from_sensor, atol=1e-4)


def test_stereo_points_lie_where_the_simulator_put_them_and_project_back(stored_ride, truth):
    picture, lens, mount = open_ride(stored_ride).pictures()[20], truth.lens("camera"), truth.body_from("camera")
    rays = camera.pixel_rays()
    range_m = Scene().cast((picture.stamp_ns - START_NS) / 1e9, rays, mount[:3, 3]).range_m
    xyz_m = depth_to_points(match_depth_mm(picture.left, picture.right, lens), lens)
    near = (range_m < 5) & np.isfinite(xyz_m[..., 0])
    assert near.sum() > 0.7 * (range_m < 5).sum()
    assert np.isfinite(xyz_m[np.isinf(range_m), 0]).mean() < 0.5  # the sky has no depth, but at its edges
    errors_m = np.linalg.norm(xyz_m[near] - rays[near] @ mount[:3, :3] * range_m[near, None], axis=1)
    assert np.median(errors_m / range_m[near]) < 0.05
    pixels, visible = truth.project("camera", np.vstack([xyz_m[near], [(-1, 0, 0), (1, 5, 0)]]))
    np.testing.assert_allclose(pixels[:-2], np.argwhere(near)[:, ::-1], atol=0.01)
    assert visible.tolist() == [True] * near.sum() + [False, False]


def test_right_mounts_are_left_alone_and_no_rider_is_imagined(evidence, truth):
    found = evidence.measure(truth)
    assert set(found.estimates) == set(SENSORS)
    for name, sensor in refined(truth, found).sensors.items():
        assert sensor.mount == truth.sensors[name].mount
        assert sensor.rider is None or sensor.rider.mean() < 0.01


def test_wrong_settings_are_mended_even_for_a_lidar_upside_down_and_a_camera_misplaced(evidence, truth):
    errors = {"lidar": [170, 30, 0, 0.2], "camera": [0, 0, 3, 0.1], "imu": [0, 0, 90, 0]}
    mounts = {name: mount_of(corrected(truth.body_from(name), np.array(errors[name]))) for name in SENSORS}
    wrong = replace(truth, sensors={name: replace(truth.sensors[name], mount=mounts[name]) for name in SENSORS})
    mended = refined(wrong, evidence.measure(wrong))
    assert max(degrees_between(mended.body_from(name), truth.body_from(name)) for name in SENSORS) < 0.3
    assert mended.body_from("lidar")[2, 3] == pytest.approx(truth.body_from("lidar")[2, 3], abs=0.02)


def test_a_wrong_lens_is_named_and_spoils_no_mount(evidence, truth):
    logged = truth.sensors["camera"]
    lens = logged.lens.model_copy(update={"fx_px": logged.lens.fx_px * 1.1, "fy_px": logged.lens.fy_px * 1.1})
    wrong = replace(truth, sensors={**truth.sensors, "camera": replace(logged, lens=lens)})
    found = evidence.measure(wrong)
    assert "lens seems wrong" in found.untold["camera"]
    assert refined(wrong, found).sensors["camera"].mount == logged.mount


def test_the_command_finds_a_knock_warns_of_it_and_learns_the_rider(stored_ride, truth, tmp_path):
    last = copy(stored_ride, tmp_path)
    ride = store_ride(tmp_path, 4, SENSORS, scene=Knocked(period_s=4))
    outcome = facts("calibrate", ride, "--picture", tmp_path / "overlay.png")
    now = load(open_ride(ride).recording)
    for name in SENSORS:
        assert degrees_between(now.body_from(name), KNOCK @ truth.body_from(name)[:3, :3]) < 0.3
    assert outcome["compared_with"] == last.name and not (last / "given").exists()
    assert {move["sensor"] for move in outcome["moved"]} == set(SENSORS)
    assert outcome["sensors"]["imu"]["axes"]["height"]["verdict"] == "not told"

    range_mm = open_ride(ride).scans()[5].range_mm
    head, mask = (range_mm > 0) & (range_mm < 650), now.rider_mask("lidar")
    assert head.any() and mask[head].all() and mask.sum() < 1.3 * head.sum()
    bell = Knocked(period_s=4).cast(0, camera.pixel_rays(), (0.3, 0.06, 1)).range_m < 0.55
    assert now.rider_mask("camera")[bell].mean() > 0.9 and now.rider_mask("camera")[~bell].mean() < 0.03
    assert Image.open(tmp_path / "overlay.png").size == (1440, 1620)

    typed(last, outcome["settings"])
    assert all(load(open_ride(last).recording).sensors[name].mount == now.sensors[name].mount for name in SENSORS)


def test_a_ride_without_a_lidar_tells_nothing_and_saves_nothing(tmp_path):
    outcome = calibrate(open_ride(ride := store_ride(tmp_path, 1, ["imu"])))
    assert "lidar" in outcome["sensors"]["imu"]["untold"]
    assert not outcome["saved"] and not load(open_ride(ride).recording).is_known("imu")


def test_bare_ground_tells_no_motion():
    xyz_m = np.random.default_rng(0).uniform((-9, -9, -1.3), (9, 9, -1.3), (9000, 3))
    earlier, later = (surfaces(xyz_m, np.full(9000, time_s)) for time_s in (-0.05, 0.05))
    assert len(earlier.xyz_m) > 300 and motion_between(earlier, later) is None


def test_dark_pictures_tell_nothing(stored_ride, truth):
    points, chance = open_ride(stored_ride).scans()[0].points(), np.random.default_rng(0)
    views = [PictureAndScan(chance.integers(0, 9, (180, 320), np.uint8), points[:, :3], points[:, 3]) for _ in range(5)]
    with pytest.raises(CannotMeasure, match="too dark"):
        Overlap(views, truth.lens("camera"), None, truth.body_from("lidar"), truth.body_from("camera")).mount()


def test_an_imu_is_found_despite_bias_and_delay_but_not_from_one_axis_or_another_ride():
    def motion(sizes, hertz=(0.7, 1.1, 0.4), late_s=0.0, mount=KNOCK):
        seconds = np.arange(0, 20, 0.01)
        rates = np.sin(np.outer(seconds - late_s, hertz) * 2 * np.pi) * sizes @ mount + 0.02
        return ImuSamples((seconds * 1e9).astype(int), np.hstack([rates, rates]))

    def mount(sizes, **other):
        return mount_by_gyroscope(
            [(motion(sizes, mount=np.eye(3)), motion(sizes, **other))], np.eye(4), np.eye(4)
        ).body_from_sensor

    assert degrees_between(mount([0.1, 0.05, 0.2], late_s=0.03), KNOCK) < 0.1
    with pytest.raises(CannotMeasure, match="one axis"):
        mount([0, 0, 0.2])
    with pytest.raises(CannotMeasure, match="does not turn as"):
        mount([0.1, 0.05, 0.2], hertz=(0.9, 1.5, 0.25))


def test_typed_corrections_add_up_and_keep_what_they_leave_out(stored_ride, truth, tmp_path):
    ride = copy(stored_ride, tmp_path)
    typed(ride, "[sensors.camera]\nmount = { rpy_deg = [0, 12, 0] }")
    typed(ride, '[sensors.camera]\ndriver = "zed"\nlens = { fx_px = 140, fy_px = 140, cx_px = 160, cy_px = 90 }')
    now = load(open_ride(ride).recording)
    assert now.sensors["camera"].mount == Mount(xyz_m=truth.sensors["camera"].mount.xyz_m, rpy_deg=(0, 12, 0))
    assert now.lens("camera").fx_px == 140
    (ride / "given/calibration.0002/calibration.json").write_text("{")
    with pytest.raises(DamageError, match=r"calibration\.0002 cannot be read"):
        load(open_ride(ride).recording)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[sensors.camera]\nmont = {}", "did you mean 'mount'"),
        ("[sensors.rear]\nmount = {}", "no sensor 'rear'"),
        ("[sensors.lidar]", "no `mount` and no `lens`"),
        ("[sensors.lidar]\nmount = { xyz_m = [0, 0, 130] }", "in metres"),
        ("[sensors.lidar]\nmount = { xyz_m = [0, 0, 1,3] }", "at most 3"),
        ("[sensors.lidar]\nmount = { rpy_deg = [0, nan, 0] }", "finite"),
        ("[sensors.lidar]\nlens = { fx_px = 1, fy_px = 1, cx_px = 1, cy_px = 1 }", "no pictures"),
        ("[sensors.camera]\nlens = { fx_px = 530, fy_px = 530, cx_px = 640, cy_px = 360 }", "320x180"),
        ("mount: 3", "not valid TOML"),
    ],
)
def test_a_bad_correction_is_refused_and_nothing_is_saved(stored_ride, tmp_path, text, cause):
    ride = copy(stored_ride, tmp_path)
    with pytest.raises((InputError, SettingsError), match=cause):
        typed(ride, text)
    assert not (ride / "given").exists()


def test_a_picture_that_cannot_be_written_is_refused_before_any_work(stored_ride):
    assert ".png" in refused("calibrate", stored_ride, "--picture", "overlay.txt")


def test_a_picture_that_fails_halfway_leaves_the_earlier_one(stored_ride, tmp_path, monkeypatch):
    def fill_the_disk(image, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    ride, picture, mounts = copy(stored_ride, tmp_path), tmp_path / "overlay.png", tmp_path / "mounts.toml"
    picture.write_bytes(b"earlier")
    mounts.write_text("[sensors.camera]\nmount = { rpy_deg = [0, 12, 0] }")
    monkeypatch.setattr(Image.Image, "save", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        command.calibrate(ride, mounts, picture)
    assert picture.read_bytes() == b"earlier"
    assert set(tmp_path.iterdir()) == {ride, picture, mounts}
