"""Steps of known height under modelled wheels, and what a jolt adds to what the lidar saw."""

import numpy as np
import pytest

from deltarig.offline import open_ride
from deltarig.offline.privacy.view import public
from deltarig.offline.trajectory.imu import Imu
from deltarig.sim.reception import RTK
from deltarig.sim.scene import EAST_M_PER_DEG, GRAVITY_M_S2, START_HEIGHT_M, START_LAT_DEG, START_LON_DEG, Scene, State
from deltarig.sim.stored import store_ride
from deltarig.sim.wheels import PROFILE_M, TICK_HZ, Scooter, roll_over
from deltarig.survey.jolts import combined, felt_steps, steps_from_imu
from deltarig.survey.stations import STATION_M, Profile, Reason

NAN = np.nan
SCOOTER = Scooter(wheelbase_m=1.0, imu_ahead_m=0.25)
ALONG_M, STATIONS_M = np.arange(0, 20, PROFILE_M), np.arange(STATION_M / 2, 20, STATION_M)
AT_M, AT = 10.125, 40  # where the thing lies, and its station
INNER = slice(16, -16)


def step(height_m, at_m=AT_M):
    return height_m * (at_m < ALONG_M)


def steadily(speed_m_s):
    return np.arange(0, 20, speed_m_s / TICK_HZ)


def ridden(ground_m, ticks_m=None, rate_hz=100):
    """The IMU with a little noise, and the distance at each of its samples."""
    ticks_m = steadily(2.5) if ticks_m is None else ticks_m
    values = roll_over(SCOOTER, ground_m, ticks_m, rate_hz)
    values += np.random.default_rng(0).normal(0, 1, values.shape) * np.repeat([0.05, 0.005], 3)
    return Imu(np.arange(len(values)) / rate_hz, values), ticks_m[:: TICK_HZ // rate_hz]


def felt(ground_m, ticks_m=None, rate_hz=100):
    return steps_from_imu(*ridden(ground_m, ticks_m, rate_hz), 0.1, STATIONS_M)


def proven(steps_m):
    return np.flatnonzero(steps_m[:, 1] > 0).tolist()


def test_the_model_ends_a_step_higher_and_level():
    values = roll_over(SCOOTER, step(0.02), steadily(2.5), TICK_HZ)
    pitch_rad = -np.cumsum(values[:, 4]) / TICK_HZ
    assert np.cumsum(np.cumsum(values[:, 2] - GRAVITY_M_S2))[-1] / TICK_HZ**2 == pytest.approx(0.02, abs=0.0005)
    assert pitch_rad[round((AT_M + 0.3) / 2.5 * TICK_HZ)] == pytest.approx(0.02 / SCOOTER.wheelbase_m, rel=0.1)
    assert pitch_rad[-1] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("speed_m_s", [1.5, 2.5, 4.0])
@pytest.mark.parametrize("height_m", [0.006, -0.01, 0.013, -0.02, 0.025])
def test_a_step_is_felt_once_at_its_place_and_height(height_m, speed_m_s):
    steps_m = felt(step(height_m), steadily(speed_m_s))
    (station,) = proven(steps_m)
    guess_m, low_m, high_m = steps_m[station]
    assert abs(station - AT) <= 1
    assert guess_m == pytest.approx(abs(height_m), rel=0.25)
    assert abs(height_m) / 4 < low_m <= abs(height_m) <= high_m < 1.6 * abs(height_m)


def test_smooth_ground_has_a_small_upper_bound():
    steps_m = felt(step(0))[INNER]
    assert not steps_m[:, :2].any()
    assert (steps_m[:, 2] > 0).all() and (steps_m[:, 2] < 0.002).all()


def test_two_steps_are_told_apart_even_two_wheelbases_on():
    assert proven(felt(step(0.015) + step(0.015, AT_M + 2 * SCOOTER.wheelbase_m))) == [AT, AT + 8]


@pytest.mark.parametrize(
    "ground_m",
    [
        ((ALONG_M - AT_M) / 12).clip(0, 0.12),
        ((ALONG_M - AT_M) / 12).clip(0, 0.04),
        0.05 * np.cos(np.pi * ((ALONG_M - AT_M) / 0.9).clip(-0.5, 0.5)) ** 2,
        -0.02 * (abs(ALONG_M - AT_M) < 0.015),
    ],
    ids=["kerb ramp", "short ramp", "hump", "joint"],
)
def test_other_shapes_are_no_step(ground_m):
    assert proven(felt(ground_m)) == []


def test_hard_braking_is_no_step():
    time_s = np.arange(7 * TICK_HZ) / TICK_HZ
    steps_m = felt(step(0), np.cumsum((4 - 3 * (time_s - 2.5)).clip(2, 4)) / TICK_HZ)
    assert np.isfinite(steps_m[INNER]).all() and proven(steps_m) == []


def test_rough_paving_is_uncertain_where_it_lies():
    setts_m = np.repeat(np.random.default_rng(1).uniform(-0.004, 0.004, 200), 100)  # each 10 cm long
    steps_m = felt(setts_m * (ALONG_M > AT_M))
    assert proven(steps_m) == []
    assert np.median(steps_m[AT + 4 : -16, 2]) > 0.006
    assert steps_m[16:24, 2].max() < 0.002


def test_a_slow_scooter_or_a_slow_imu_cannot_tell():
    assert np.isnan(felt(step(0.02), steadily(0.8))).all()
    assert np.isnan(felt(step(0.02), rate_hz=50)).all()
    assert proven(felt(step(0.02), rate_hz=200)) == [AT]
    assert np.isnan(steps_from_imu(ridden(step(0))[0], np.zeros(800), 0.1, STATIONS_M)).all()  # standing


def test_stepping_off_at_a_stop_is_no_step():
    time_s = np.arange(12 * TICK_HZ) / TICK_HZ
    imu, ridden_m = ridden(step(0), np.cumsum((2 * (abs(time_s - 6) - 1.5)).clip(0, 2.5)) / TICK_HZ)
    # The deck comes up by 15 mm at once, first at the front and then at the rear.
    for sample, nose_down in (580, -1), (620, 1):
        imu.values[sample : sample + 2, 2] += 75, -75
        imu.values[sample, 4] += 1.5 * nose_down
    steps_m = steps_from_imu(imu, ridden_m, 0.1, STATIONS_M)
    assert np.isnan(steps_m[int(ridden_m[600] / STATION_M)]).all() and proven(steps_m) == []
    assert np.isfinite(steps_m[[20, 60]]).all()


def test_an_imu_that_smooths_much_proves_no_more_than_there_is():
    values = roll_over(SCOOTER, step(0.02), steadily(2.5), bandwidth_hz=10)
    values += np.random.default_rng(0).normal(0, 0.001, values.shape)
    imu = Imu(np.arange(len(values)) / 100, values)
    assert np.nanmax(steps_from_imu(imu, 2.5 * imu.time_s, 0.1, STATIONS_M)[:, 1]) < 0.02


@pytest.mark.parametrize("fault", ["gap", "hung", "full scale"])
def test_nothing_is_known_near_a_fault_of_the_imu(fault):
    imu, ridden_m = ridden(step(0.02))
    lost = abs(ridden_m - AT_M + 0.5) < 0.1
    if fault == "gap":
        imu, ridden_m = Imu(imu.time_s[~lost], imu.values[~lost]), ridden_m[~lost]
    elif fault == "hung":
        imu.values[lost] = imu.values[lost][0]
    else:
        imu.values[lost, 2] = 16 * GRAVITY_M_S2
    steps_m = steps_from_imu(imu, ridden_m, 0.1, STATIONS_M)
    assert np.isnan(steps_m[AT - 6 : AT + 3]).all() and proven(steps_m) == []
    assert np.isfinite(steps_m[[20, 60]]).all()


class OverAStep(Scene):
    """Straight east, ever faster, and over a step of 15 mm, with an IMU whose x points to the left."""

    def __init__(self):
        super().__init__()
        time_s = np.arange(8 * TICK_HZ) / TICK_HZ
        self.speed_m_s = (1.5 * (time_s - 1)).clip(0, 3)
        self.ticks_m = np.cumsum(self.speed_m_s) / TICK_HZ
        self.values = roll_over(Scooter(imu_ahead_m=0.0), step(0.015), self.ticks_m, TICK_HZ)

    def state(self, time_s):
        tick = min(round(time_s * TICK_HZ), len(self.values) - 1)
        (ax, ay, az, wx, wy, wz), east_m = self.values[tick], self.ticks_m[tick]
        place = START_LAT_DEG, START_LON_DEG + east_m / EAST_M_PER_DEG, START_HEIGHT_M
        return State((east_m, 0, 0), (self.speed_m_s[tick], 0, 0), (0, 0, 0), (ay, -ax, az), (wy, -wx, wz), *place)


def stored(folder, devices, yaw_deg=90):
    mount = {"imu": {"mount": {"rpy_deg": (0, 0, yaw_deg)}}}
    return public(open_ride(store_ride(folder, 8, devices, scene=OverAStep(), sensors=mount, reception=RTK)))


def test_a_public_ride_is_read_through_its_mount(tmp_path):
    ride = stored(tmp_path, ["gnss", "imu"])
    values, reasons, ends_m = felt_steps(ride, np.r_[STATIONS_M, 30.125])
    assert proven(values) == [AT]
    assert values[AT, 0] == pytest.approx(0.015, abs=0.002)
    assert ends_m[AT, 0, :2] - ride.trajectory.position_m[0, :2] == pytest.approx([AT_M, 0], abs=0.1)
    assert ends_m[AT, 1] - ends_m[AT, 0] == pytest.approx([0, 0, values[AT, 0]])
    assert np.isnan(values[-1]).all()  # beyond the ride's end
    assert reasons[[AT, -1]].tolist() == [Reason.NONE, Reason.NOT_RIDDEN]


@pytest.mark.parametrize(("devices", "yaw_deg"), [(["gnss"], 90), (["imu"], 90), (["gnss", "imu"], -90)])
def test_a_ride_with_no_imu_no_route_or_a_wrong_mount_cannot_tell(tmp_path, devices, yaw_deg):
    values, reasons, _ = felt_steps(stored(tmp_path, devices, yaw_deg), STATIONS_M)
    assert np.isnan(values).all() and (reasons == Reason.NO_SENSOR).all()


JOLT, SMOOTH, VAGUE, FLAT = (0.012, 0.008, 0.016), (0, 0, 0.003), (0.002, 0, 0.02), (0, 0, 0.005)


def profile(rows, place_m=0.0):
    values = np.array(rows, float)
    reasons = np.where(np.isnan(values[:, 0]), Reason.HIDDEN, Reason.NONE)
    return Profile(values, reasons, np.full((len(values), 2, 3), place_m))


@pytest.mark.parametrize(
    ("seen", "wheels", "expected"),
    [
        (VAGUE, JOLT, (0.012, 0.008, 0.02)),
        ((0.002, 0, 0.01), JOLT, (0.01, 0.008, 0.01)),
        ((0.04, 0.03, 0.05), JOLT, (0.04, 0.03, 0.05)),  # it is higher beside the wheels
        ((NAN, NAN, NAN), JOLT, (0.012, 0.008, NAN)),
        (FLAT, JOLT, (0, 0, 0.016)),  # one of them is wrong
        (VAGUE, SMOOTH, VAGUE),
        ((0.04, 0.03, 0.05), SMOOTH, (0.04, 0.03, 0.05)),
        ((NAN, NAN, NAN), SMOOTH, (NAN, NAN, NAN)),
        (VAGUE, (NAN, NAN, NAN), VAGUE),
    ],
)
def test_a_jolt_proves_a_step_and_never_smooth_ground(seen, wheels, expected):
    both = combined(profile([seen]), profile([wheels]), np.array([True]))
    np.testing.assert_array_equal(both.values, [expected])
    is_from_the_wheels = expected[1] == JOLT[1]
    assert both.reasons == (Reason.ONLY_FELT if is_from_the_wheels else profile([expected]).reasons)


@pytest.mark.parametrize(("apart", "steps", "places_m"), [(2, [2], [1]), (3, [0, 3], [2, 1])])
def test_a_jolt_within_half_a_metre_is_the_same_step(apart, steps, places_m):
    seen, wheels = profile([VAGUE] * 5, 1.0), profile([JOLT] + [SMOOTH] * 4, 2.0)
    seen.values[apart] = 0.014, 0.004, 0.024
    both = combined(seen, wheels, np.ones(5, bool))
    assert proven(both.values) == steps
    assert both.ends_m[steps, 0, 0].tolist() == places_m
    assert both.values[steps[0], 1] == JOLT[1] and seen.values[steps[0], 1] < JOLT[1]


@pytest.mark.parametrize(
    ("kerb_m", "on_sidewalk"),
    [
        (-0.025, STATIONS_M < AT_M),
        (-0.025, STATIONS_M < AT_M + 1),  # the sidewalk's edge was placed badly
        (0.025, STATIONS_M < AT_M + 1),
        (-0.12, STATIONS_M > 0),  # the kerb was not seen
    ],
)
def test_a_kerb_that_is_ridden_over_is_no_step_of_the_sidewalk(kerb_m, on_sidewalk):
    wheels = profile(felt(step(0.012, 5.125) + step(kerb_m)))
    both = combined(profile([(NAN, NAN, NAN)] * len(STATIONS_M)), wheels, on_sidewalk)
    assert len(proven(wheels.values)) > 1
    assert proven(both.values) == [20]


def test_jolts_on_the_road_change_nothing():
    seen = profile([VAGUE, FLAT])
    np.testing.assert_array_equal(combined(seen, profile([JOLT, JOLT]), np.zeros(2, bool)).values, seen.values)
