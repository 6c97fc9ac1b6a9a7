import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from deltarig.offline import open_ride
from deltarig.offline.geometry import Origin
from deltarig.offline.importing import START_NS
from deltarig.perception.sidewalk_classes import CAR, PERSON
from deltarig.sim import camera
from deltarig.sim.ouster_packets import COLUMNS, MOUNT_M, SCAN_HZ, beam_directions
from deltarig.sim.scene import GRAVITY_M_S2, START_HEIGHT_M, START_LAT_DEG, START_LON_DEG
from deltarig.sim.stored import store_ride
from deltarig.sim.sweep import RING_M, sweep
from deltarig.sim.town import Town, TownRide, geodetic

DIRECTIONS = beam_directions()


@pytest.fixture(scope="module")
def town():
    return Town(2, size=5)


@pytest.fixture(scope="module")
def ride(town):
    return TownRide(town, 1000)


def poses(ride, times_s):
    return ride.world_from_body(START_NS + np.round(np.multiply(times_s, 1e9)).astype(np.int64))


def sharpest_turn_s(ride):
    return max(np.arange(0, ride.seconds, 0.2), key=lambda time_s: abs(ride.state(time_s).angular_rate_rad_s[2]))


def test_a_ride_has_its_length_and_the_usual_pace_and_it_stops_and_leans(ride):
    states = [ride.state(time_s) for time_s in np.arange(0, ride.seconds, 0.1)]
    speeds_m_s = np.array([math.hypot(*state.velocity_m_s[:2]) for state in states])
    assert speeds_m_s.sum() / 10 == pytest.approx(1000, abs=2)
    assert ride.seconds * 3.8 == pytest.approx(26 * 60, abs=10)
    assert (speeds_m_s[100:-100] < 0.01).sum() > 30
    roll, turning_left = np.array([(state.attitude_rad[0], state.angular_rate_rad_s[2]) for state in states]).T
    assert np.corrcoef(roll, speeds_m_s * turning_left)[0, 1] < -0.9


@pytest.mark.parametrize(("again", "cosine"), [("same", 1), ("opposite", -1)])
def test_a_street_is_passed_twice(town, again, cosine):
    ride = TownRide(town, 1000, again=again)
    track = poses(ride, np.arange(0, ride.seconds, 0.2))
    along_m = np.cumsum([0, *np.linalg.norm(np.diff(track[:, :3, 3], axis=0), axis=1)])
    first, second = KDTree(track[:, :3, 3]).query_pairs(0.6, output_type="ndarray").T
    agree = (track[first, :3, 0] * track[second, :3, 0]).sum(axis=1) * cosine > 0.95
    assert len(set(along_m[first[agree & (along_m[second] - along_m[first] > 100)]] // 1)) > 30


def test_the_seed_fixes_the_ride_and_another_day_has_other_traffic_in_the_same_streets():
    first, same = (TownRide(Town(1, size=3), 60) for _ in range(2))
    later = TownRide(first.town, 60, day=1, route_day=0)
    assert np.array_equal(poses(first, range(20)), poses(same, range(20)))
    assert later.junctions == first.junctions
    assert not np.allclose(poses(first, range(20)), poses(later, range(20)), atol=0.1)
    views = [each.sweep(50, SCAN_HZ, DIRECTIONS, MOUNT_M)[0].range_m for each in (first, same, later)]
    assert np.array_equal(views[0], views[1]) and not np.array_equal(views[0], views[2])


@pytest.mark.parametrize("from_road", [False, True])
def test_the_wheels_are_on_the_ground_and_nothing_stands_in_the_way(town, from_road):
    ride = TownRide(town, 1500, day=3, from_road=from_road)
    track = poses(ride, np.arange(0, ride.seconds, 0.05))
    for left_m in (-0.25, 0, 0.25):
        shoulder_m = track[:, :3, 3] + left_m * track[:, :3, 1] + (0, 0, 2)
        assert np.abs(town.world.heights_m(shoulder_m) - track[:, 2, 3]).max() < 0.14


@pytest.mark.parametrize("sensor", ["imu", "lidar"])
def test_an_imu_less_its_biases_follows_its_own_mount_through_a_turn(ride, sensor):
    times_s = sharpest_turn_s(ride) + np.arange(-1, 1, 0.001)
    states, true = [ride.sensed(sensor, time_s) for time_s in times_s], poses(ride, times_s)
    biases = np.array([ride.bias(sensor, time_s) for time_s in times_s])
    readings = np.array([(state.acceleration_m_s2, state.angular_rate_rad_s) for state in states]) - biases
    turn, velocity_m_s, place_m = true[0, :3, :3], np.array(states[0].velocity_m_s), np.array(states[0].position_m)
    for force, rate in (readings[1:] + readings[:-1]) / 2:
        half = Rotation.from_rotvec(rate * 0.0005).as_matrix()
        gain_m_s = (turn @ half @ force - (0, 0, GRAVITY_M_S2)) * 0.001
        turn, place_m = turn @ half @ half, place_m + (velocity_m_s + gain_m_s / 2) * 0.001
        velocity_m_s += gain_m_s
    assert turn == pytest.approx(true[-1, :3, :3], abs=1e-4)
    assert place_m == pytest.approx((true[-1] @ (*ride.mounts_m[sensor], 1))[:3], abs=1e-3)
    assert np.abs(biases[:, 1]).max() > 5e-4 and readings[:, 0, 2].std() > 0.3


@settings(max_examples=6)
@given(st.floats(0, 400), st.tuples(*[st.floats(-3, 3)] * 3))
def test_a_sweep_meets_what_single_rays_meet_however_it_turns(ride, time_s, spin_rad_s):
    since_s = np.arange(COLUMNS) / COLUMNS / SCAN_HZ
    track = poses(ride, time_s + since_s)
    track[:, :3, :3] = track[:, :3, :3] @ Rotation.from_rotvec(np.outer(since_s, spin_rad_s)).as_matrix()
    track[:, 2, 3] += 1.3
    hits = sweep(ride.town.world.table, track, DIRECTIONS)
    for column in [*range(0, COLUMNS, 7), COLUMNS - 1]:
        angle = column * math.tau / COLUMNS
        origin_m = track[column] @ (-RING_M * math.cos(angle), RING_M * math.sin(angle), 0, 1)
        single = ride.town.world.cast(origin_m[:3], track[column, :3, :3], DIRECTIONS[column])
        np.testing.assert_allclose(hits.range_m[column], single.range_m + RING_M, atol=1e-4)


def test_stored_scans_lie_on_the_town_when_each_point_is_placed_at_its_own_stamp(town, tmp_path):
    ride = TownRide(town, 30, crowd=0)
    *_, scan = open_ride(store_ride(tmp_path, 7, ["lidar"], scene=ride)).scans()
    xyz_m = scan.points()[:, :3] + ride.mounts_m["lidar"]

    def off_ground_m(stamps_ns):
        true = ride.world_from_body(stamps_ns)
        world_m = (true[..., :3, :3] @ xyz_m[..., None])[..., 0] + true[..., :3, 3]
        ground_m = world_m[(xyz_m[:, 2] < 0.1) & (np.hypot(*xyz_m.T[:2]) < 15)]
        return np.median(np.abs(ground_m[:, 2] - town.world.heights_m(np.add(ground_m, (0, 0, 0.1)))))

    assert 0.0005 < off_ground_m(scan.point_stamps_ns()) < 0.003 < off_ground_m(scan.stamp_ns)


def test_the_true_edges_and_kerbs_are_those_of_the_ground(town):
    for sidewalk in town.sidewalks:
        kerb_m, across = sidewalk.kerb_m[1:-1], (sidewalk.walkway_m - sidewalk.kerb_m)[1:-1]
        top_m, road_m = (town.world.heights_m(kerb_m + share * across + (0, 0, 0.01)) for share in (0.005, -0.005))
        assert top_m - road_m == pytest.approx(sidewalk.kerb_height_m[1:-1], abs=0.003)
        middle_m = ((sidewalk.walkway_m + sidewalk.back_m) / 2)[1:-1]
        assert town.world.heights_m(np.add(middle_m, (0, 0, 2))) == pytest.approx(middle_m[:, 2], abs=0.005)
    widths_m, slopes, cross_slopes = (
        np.concatenate([getattr(each, name) for each in town.sidewalks]) for name in ("width_m", "slope", "cross_slope")
    )
    assert 1.3 < widths_m.min() < 2 < 4 < widths_m.max() < 5
    assert 0.05 < np.abs(slopes).max() < 0.12
    assert np.median(cross_slopes) == pytest.approx(0.025, abs=0.01)
    assert {ramp.kind for each in town.sidewalks for ramp in each.ramps} == {"corner", "crossing", "driveway"}


def test_people_and_cars_move_while_the_scooter_stands_and_the_camera_sees_them_too(town):
    ride = TownRide(town, 30, crowd=3)
    before, after = (ride.sweep(scan, SCAN_HZ, DIRECTIONS, MOUNT_M)[0] for scan in (0, 10))
    changed = ~np.isclose(before.range_m, after.range_m, atol=0.01)
    nearer = np.where(before.range_m < after.range_m, before.label, after.label)
    assert np.isin(nearer[changed], (PERSON, CAR)).mean() > 0.98
    assert {PERSON, CAR} <= set(nearer[changed]) & set(ride.cast(0, camera.pixel_rays(), MOUNT_M).label.ravel())


@pytest.mark.parametrize("bare", ["corridor", "field"])
def test_in_a_bare_stretch_a_step_along_it_changes_nothing(bare):
    town = Town(1, size=3, bare=bare)
    ride = TownRide(town, 400)
    (i, j), (k, _) = next(pair for pair in pairwise(ride.junctions) if pair[0][1] == pair[1][1])
    middle_m = (town.plan.lines[0][i].at_m + town.plan.lines[0][k].at_m) / 2
    places_m = town.plan.world_m([(middle_m + step_m, town.plan.lines[1][j].at_m) for step_m in (0, 2)], 1.3)
    before, after = (town.world.cast(place_m, np.eye(3), DIRECTIONS).range_m.clip(max=100) for place_m in places_m)
    assert np.percentile(np.abs(before - after), 99) < 0.1  # grass is rough
    assert np.linalg.norm(poses(ride, np.arange(ride.seconds))[:, :3, 3] - places_m[0], axis=1).min() < 10


def test_places_on_earth_agree_with_the_desk():
    places_m = np.random.default_rng(0).uniform(-500, 500, (50, 3)) * (1, 1, 0.02)
    origin = Origin(START_LAT_DEG, START_LON_DEG, START_HEIGHT_M)
    assert origin.to_world(np.column_stack(geodetic(*places_m.T))) == pytest.approx(places_m, abs=0.002)
