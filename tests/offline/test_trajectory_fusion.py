"""The estimate against a made-up ride with known truth: a wait, then bends, with a biased IMU at an odd angle."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from deltarig.kernels.inertial import GRAVITY_M_S2, STATES
from deltarig.offline.geometry import Origin
from deltarig.offline.trajectory import fusion, smoother, spool
from deltarig.offline.trajectory.deskew import deskew
from deltarig.offline.trajectory.estimate import estimate
from deltarig.offline.trajectory.fusion import Rig
from deltarig.offline.trajectory.inputs import FIX, Motion
from deltarig.offline.trajectory.roughness import shaking
from deltarig.offline.trajectory.spline import Fixes

HERE, START_NS, STEP_S = Origin(-33.9, 151.2, 40.0), 10**12, 0.01
MOUNT = Rotation.from_euler("xyz", [170, 20, -110], degrees=True)


def ridden(seconds=50, wait_s=6, imu_m=(0, 0, 0), antenna_m=(0, 0, 0), delay_s=0.0, weaving=1, shaking=5):
    random, time_s = np.random.default_rng(1), np.arange(0, seconds, STEP_S)
    going = np.sin(np.clip((time_s - wait_s) / 4, 0, 1) * np.pi / 2) ** 2
    speed, turning = going * (3 + weaving * 0.7 * np.sin(0.6 * time_s)), weaving * going * 0.3 * np.sin(0.35 * time_s)
    yaw = 2.5 + cumulative_trapezoid(turning, time_s, initial=0)
    attitude = Rotation.from_euler("xyz", np.c_[-np.arctan(speed * turning / GRAVITY_M_S2), 0 * yaw, yaw])
    position_m = cumulative_trapezoid(attitude.apply([1, 0, 0]) * speed[:, None], time_s, axis=0, initial=0)

    def rate(values):
        return np.gradient(values, STEP_S, axis=0)

    force = attitude.inv().apply(rate(rate(position_m + attitude.apply(imu_m))) + np.array([0, 0, GRAVITY_M_S2]))
    spin = np.pad((attitude[:-2].inv() * attitude[2:]).as_rotvec() / (2 * STEP_S), ((1, 1), (0, 0)), "edge")
    imu = np.c_[MOUNT.inv().apply(force), MOUNT.inv().apply(spin)] + np.array([0.08, -0.05, 0.1, 4e-3, -3e-3, 5e-3])
    imu += random.normal(size=imu.shape) * np.repeat([0.02, 0.002], 3) * (1 + shaking * going[:, None])
    stamps_ns, antenna = START_NS + np.arange(len(time_s)) * 10**7, position_m + attitude.apply(antenna_m)
    fixes = np.zeros(len(time_s[::50]), FIX)
    fixes["stamp_ns"], fixes["sigma"] = stamps_ns[::50] + round(delay_s * 1e9), 0.03
    fixes["geodetic"] = HERE.to_geodetic(antenna[::50] + random.normal(0, 0.03, (len(fixes), 3)))
    fixes["velocity_m_s"] = rate(antenna)[::50] + random.normal(0, 0.03, (len(fixes), 3))
    motion, length_m = Motion(stamps_ns, imu), speed.sum() * STEP_S
    return SimpleNamespace(fixes=fixes, motion=motion, position_m=position_m, attitude=attitude, length_m=length_m)


def errors(track, ride):
    """The worst of position in metres, and of attitude in degrees."""
    stamps_ns = ride.motion.stamp_ns
    off_m = HERE.to_world(np.column_stack(track.geodetic(stamps_ns))) - ride.position_m
    turns = Rotation.from_matrix(track.pose(stamps_ns)[:, :3, :3]) * ride.attitude.inv()
    return np.linalg.norm(off_m, axis=1).max(), np.degrees(turns.magnitude().max())


def outside(rows_ns, start_s, end_s):
    return (rows_ns < START_NS + start_s * 10**9) | (rows_ns > START_NS + end_s * 10**9)


def test_an_outage_in_a_bend_is_bridged_with_an_unknown_mount_and_delay():
    ride = ridden(delay_s=0.12)
    fixes = ride.fixes[outside(ride.fixes["stamp_ns"], 26, 36)]
    fused, alone = estimate(fixes, ride.motion, ride_ns=ride.motion.stamp_ns[[0, -1]]), estimate(fixes)
    off_m, off_deg = errors(fused, ride)
    assert off_m < 0.25 < 1 < errors(alone, ride)[0]
    assert off_deg < 1.5
    assert fused.gnss_delay_s == pytest.approx(0.12, abs=0.035)
    assert fused.distance_m[-1] == pytest.approx(ride.length_m, rel=0.01)
    assert fused.covers(START_NS + 31 * 10**9)
    assert not alone.covers(START_NS + 31 * 10**9)
    assert np.interp(START_NS + 31 * 10**9, fused.stamps_ns, fused.accuracy_m) > np.median(fused.accuracy_m)


@pytest.mark.parametrize("wrong_deg", [0, 25])
def test_lever_arms_come_from_the_mounts_and_a_wrong_angle_is_set_aside(wrong_deg):
    imu_m, antenna_m = (0.3, 0, 1.0), np.array([-0.3, 0.1, 1.6])
    ride, body_from_imu = ridden(imu_m=imu_m, antenna_m=antenna_m), np.eye(4)
    body_from_imu[:3] = np.c_[(Rotation.from_euler("z", wrong_deg, degrees=True) * MOUNT).as_matrix(), imu_m]
    track = estimate(ride.fixes, ride.motion, Rig(body_from_imu, antenna_m))
    off_m, off_deg = errors(track, ride)
    assert off_m < 0.1
    assert off_deg < 1.5
    assert any("set aside" in note for note in track.notes) == bool(wrong_deg)


@pytest.mark.parametrize(("shaking", "rolled_deg"), [(5, 0), (40, 0), (5, 180)])
def test_a_straight_steady_ride_shows_no_heading_of_the_mount_and_no_delay(shaking, rolled_deg):
    ride, body_from_imu = ridden(30, wait_s=-10, weaving=0, shaking=shaking), np.eye(4)
    body_from_imu[:3, :3] = (Rotation.from_euler("x", rolled_deg, degrees=True) * MOUNT).as_matrix()
    track = estimate(ride.fixes, ride.motion, Rig(body_from_imu, np.zeros(3)))
    assert np.all(np.less(errors(track, ride), (0.2, 5)))
    assert track.gnss_delay_s == 0
    assert any("set aside" in note for note in track.notes) == bool(rolled_deg)


@pytest.mark.parametrize("has_imu", [False, True])
def test_confident_bad_fixes_are_passed_over(has_imu):
    ride = ridden()
    ride.fixes["geodetic"][[0, 30, 60, 61, 62, 63], 0] += 3e-4
    track = estimate(ride.fixes, ride.motion if has_imu else None, ride_ns=ride.motion.stamp_ns[[0, -1]])
    assert errors(track, ride)[0] < 0.4
    assert track.distance_m[-1] == pytest.approx(ride.length_m, rel=0.01)


@pytest.mark.parametrize("has_imu", [False, True])
def test_standing_with_a_wandering_fix_adds_no_distance(has_imu):
    ride, random = ridden(120, wait_s=1000), np.random.default_rng(2)
    wander_m = random.normal(0, 0.3, (len(ride.fixes), 3)).cumsum(0)
    ride.fixes["geodetic"], ride.fixes["sigma"] = HERE.to_geodetic(wander_m), np.repeat([1.5, 0.15], 3)
    ride.fixes["velocity_m_s"] = random.normal(0, 0.12, wander_m.shape)
    track = estimate(ride.fixes, ride.motion if has_imu else None)
    assert np.hypot(*np.diff(wander_m, axis=0).T[:2]).sum() > 80
    assert track.distance_m[-1] == 0
    assert ("fused" in track.source) == has_imu


def test_a_pause_is_not_covered_and_the_heading_is_found_again_after_it():
    ride = ridden(60)
    kept = outside(ride.motion.stamp_ns, 30, 33)
    fixes, motion = ride.fixes[outside(ride.fixes["stamp_ns"], 30, 33)], Motion(*(each[kept] for each in ride.motion))
    track = estimate(fixes, motion, pauses_ns=START_NS + np.array([[30, 33]]) * 10**9)
    assert track.covers(START_NS + np.array([-5, 29, 31, 34, 70]) * 10**9).tolist() == [False, True, False, True, False]
    assert track.distance_m[-1] < ride.length_m - 6
    ride.motion, ride.position_m, ride.attitude = motion, ride.position_m[kept], ride.attitude[kept]
    assert np.all(np.less(errors(track, ride), (0.15, 2)))


@pytest.mark.parametrize("scale", [np.repeat([1 / 9.81, 1], 3), np.repeat([1, 57.3], 3), np.nan])
def test_an_imu_in_other_units_is_left_out(scale):
    ride = ridden(30)
    track = estimate(ride.fixes, ride.motion._replace(values=ride.motion.values * scale))
    assert track.source == "GNSS alone"
    assert "left out" in track.notes[0]


@pytest.mark.parametrize("count", [1, 2])
def test_the_fewest_fixes_give_a_place(count):
    ride = ridden(3)
    track = estimate(ride.fixes[:count], ride.motion)
    assert track.geodetic(START_NS)[:2] == pytest.approx(HERE[:2], abs=2e-6)
    assert track.pose(np.zeros((0, 2), np.int64)).shape == (0, 2, 4, 4)


def run_filter(imu, attitude, fixes):
    time_s = np.arange(len(imu)) * STEP_S
    stretch = smoother.Stretch(time_s, imu, np.zeros(len(imu), bool), fixes)
    return smoother.Filter(stretch, smoother.Model(), smoother.Start(np.zeros(STATES), attitude, 0.1)).smoothed()


@settings(max_examples=15)
@given(*[st.tuples(*[st.floats(-2, 2)] * 3)] * 3)
def test_the_kernel_integrates_a_steady_spin_and_push(start, spin, push):
    time_s = np.arange(200)[:, None] * STEP_S
    attitude = Rotation.from_rotvec(start) * Rotation.from_rotvec(time_s * spin)
    imu = np.c_[attitude.inv().apply(np.add(push, [0, 0, GRAVITY_M_S2])), np.tile(spin, (200, 1))]
    done = run_filter(imu, attitude[0], Fixes(np.zeros(0), np.zeros((0, 6)), np.zeros((0, 6))))
    assert done.position_m == pytest.approx(0.5 * time_s**2 * push, abs=0.01)
    assert (done.attitude * attitude.inv()).magnitude().max() < 1e-6


def test_smoothing_in_blocks_changes_nothing(monkeypatch):
    ride = ridden(8)
    fixes = Fixes(np.arange(16) / 2, np.random.default_rng(3).normal(0, 0.1, (16, 6)), np.full((16, 6), 0.1))
    whole = run_filter(ride.motion.values, ride.attitude[0] * MOUNT, fixes)
    monkeypatch.setattr(smoother, "BLOCK", 7)
    blocks = run_filter(ride.motion.values, ride.attitude[0] * MOUNT, fixes)
    assert blocks.position_m == pytest.approx(whole.position_m, abs=1e-9)
    assert blocks.cost == pytest.approx(whole.cost)


def test_a_long_ride_is_smoothed_in_pieces_without_seams(monkeypatch):
    ride = ridden()
    monkeypatch.setattr(fusion, "PIECE_S", 16.0)
    monkeypatch.setattr(fusion, "OVERLAP_S", 10.0)
    track = estimate(ride.fixes, ride.motion, ride_ns=ride.motion.stamp_ns[[0, -1]])
    assert np.all(np.less(errors(track, ride), (0.1, 1)))
    assert abs(np.diff(track.position_m, axis=0) - track.velocity_m_s[1:] * STEP_S).max() < 0.02


def test_arrays_in_files_give_the_same_trajectory(monkeypatch):
    ride = ridden()
    whole = estimate(ride.fixes, ride.motion)
    monkeypatch.setattr(spool, "BLOCK_ROWS", 700)
    monkeypatch.setattr(spool, "LARGE_BYTES", 1000)
    track = estimate(ride.fixes, ride.motion)
    spool.release_pages()
    assert spool._maps
    for name in ("stamps_ns", "position_m", "quaternion", "accuracy_m", "distance_m"):
        assert getattr(track, name) == pytest.approx(getattr(whole, name), rel=0, abs=1e-6)


def test_deskewing_puts_a_fixed_point_in_one_place():
    ride, body_from_lidar, point_m = ridden(20), np.eye(4), np.array([-20, 5, 1])
    body_from_lidar[:3] = np.c_[Rotation.from_euler("z", 2).as_matrix(), [0.2, 0, 1.3]]
    rows = np.arange(1400, 1411)
    in_body = ride.attitude[rows].inv().apply(point_m - ride.position_m[rows])
    seen = np.stack([(in_body - body_from_lidar[:3, 3]) @ body_from_lidar[:3, :3], np.zeros((11, 3))]).astype("f4")
    stamps_ns, track = np.tile(ride.motion.stamp_ns[rows], (2, 1)), estimate(ride.fixes, ride.motion)
    moved = deskew(seen, stamps_ns, int(stamps_ns[0, 0]), track, body_from_lidar)
    assert abs(moved[0] - seen[0, 0]).max() < 0.02 < 0.2 < abs(seen[0] - seen[0, 0]).max()
    assert not moved[1].any()
    assert (deskew(seen, stamps_ns + 10**12, int(stamps_ns[0, 0]), track, body_from_lidar) == seen).all()


def test_roughness_is_of_the_vertical_however_the_imu_is_turned():
    time_s = np.arange(300) * STEP_S
    wave = 2**0.5 * np.sin(2 * np.pi * 10 * time_s)
    force = MOUNT.apply(np.c_[5 * wave, 0 * wave, 9.81 + time_s // 1 * wave])
    stamps_ns, rms = shaking(np.arange(300) * 10**7, force)
    assert stamps_ns.tolist() == [500_000_000, 1_500_000_000, 2_500_000_000]
    assert rms == pytest.approx([0, 1, 2], abs=1e-9)
    assert not len(shaking(np.zeros(0, np.int64), np.zeros((0, 3)))[0])
