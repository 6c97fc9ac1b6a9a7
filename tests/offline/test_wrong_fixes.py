import json
from datetime import datetime, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltarig.core.errors import InputError
from deltarig.core.messages_pb2 import Fix
from deltarig.core.settings import Zone
from deltarig.fleet.catalogue import catalogue
from deltarig.offline import erase, open_ride
from deltarig.offline import given as given_files
from deltarig.offline.export import export
from deltarig.offline.exports.route import route_table
from deltarig.offline.privacy import public
from deltarig.offline.privacy.sight import Sight
from deltarig.offline.trajectory import ppk
from deltarig.offline.trajectory.pos import read_pos
from deltarig.offline.visits import Circle
from deltarig.offline.wrong_fixes import possible_fixes
from helpers.fix_rides import LAT_DEG, LON_DEG, METRE_DEG, UTC_NS, northwards, ride_of_fixes

S = 10**9
TIME_S = np.arange(0, 300, 0.5)
NULL = Fix(lat_deg=0, lon_deg=0, horizontal_accuracy_m=0.1)


def dropped_s(north_m, time_s=TIME_S):
    lat_deg = LAT_DEG + METRE_DEG * np.asarray(north_m, float)
    return time_s[~possible_fixes((time_s * S).astype(int), lat_deg, np.full(len(time_s), LON_DEG))].tolist()


@given(st.integers(0, 599), st.integers(1, 100), st.floats(60, 4e6), st.sampled_from([-1, 1]), st.booleans())
def test_just_the_fixes_that_jumped_are_dropped_wherever_they_are(first, count, off_m, way, frozen):
    north_m, wrong = 3 * TIME_S, slice(first, first + count)
    north_m[wrong] = north_m[first] + way * (off_m + 1.5 * count) if frozen else north_m[wrong] + way * off_m
    assert dropped_s(north_m) == TIME_S[wrong].tolist()


@pytest.mark.parametrize(
    ("north_m", "wrong"),
    [
        (np.where(TIME_S < 270, 2000 + np.sin(TIME_S), 3 * (TIME_S - 270)), TIME_S < 270),  # stale for most of the ride
        (3 * TIME_S + 200 * (abs(TIME_S - 150) < 40), abs(TIME_S - 150) < 40),  # off for long, and back
        (3 * TIME_S + 9000 * (TIME_S % 4 == 1), TIME_S % 4 == 1),
        (3 * TIME_S + 20 * (TIME_S > 100), TIME_S < 0),
        (60 * TIME_S, TIME_S < 0),
        # A drift that snaps back costs a few seconds, and not all that went before.
        (3 * TIME_S + np.clip(5 * (TIME_S - 80), 0, 99) * (TIME_S < 100), (TIME_S > 97) & (TIME_S < 100)),
    ],
)
def test_what_a_ride_can_do_is_kept_and_what_it_cannot_is_not(north_m, wrong):
    assert dropped_s(north_m) == TIME_S[wrong].tolist()


def test_a_train_between_two_rides_is_no_jump():
    assert dropped_s(3 * TIME_S + 30_000 * (TIME_S > 100), TIME_S + 600 * (TIME_S > 100)) == []


@pytest.mark.parametrize("wrong", [NULL, Fix(lat_deg=LAT_DEG + 0.02, lon_deg=LON_DEG, horizontal_accuracy_m=0.1)])
def test_wrong_first_fixes_move_neither_origin_route_nor_catalogue(tmp_path, wrong):
    ride = open_ride(ride_of_fixes(tmp_path, [wrong] * 5 + northwards(30, horizontal_accuracy_m=0.1)))
    assert ride.trajectory.origin[:2] == pytest.approx((LAT_DEG, LON_DEG), abs=1e-7)
    assert "5 of 35 fixes cannot be true, and are left out" in ride.trajectory.notes
    (entry,) = catalogue(ride.path.parent)
    for lat_deg in (route_table(ride)["lat_deg"].to_numpy(), entry.route[:, 0]):
        assert abs(lat_deg - LAT_DEG).max() < 125 * METRE_DEG


def test_a_ride_at_0_0_has_no_position(tmp_path):
    ride = open_ride(ride_of_fixes(tmp_path, [NULL] * 5))
    assert (ride.has_position, ride.recording.has_fix) == (False, False)


def test_time_at_0_0_that_may_have_been_at_home_is_hidden_and_erased(tmp_path):
    path = ride_of_fixes(tmp_path, [NULL] * 30 + northwards(200)[20:])
    zone = Zone(lat_deg=LAT_DEG, lon_deg=LON_DEG, radius_m=20, secret="a-secret-that-is-long-enough")
    assert public(open_ride(path), [zone]).table("gnss")["lat_deg"].to_numpy().min() > LAT_DEG
    erase.carry_out(erase.plan(erase.open_for_erasing(path), places=[Circle(LAT_DEG, LON_DEG, 20)]))
    assert open_ride(path).table("gnss")["lat_deg"].to_numpy().min() > LAT_DEG


def test_a_zone_is_out_of_sight_also_if_the_dropped_fixes_were_the_true_ones(tmp_path):
    far_deg = LAT_DEG + 9000 * METRE_DEG
    ride = open_ride(ride_of_fixes(tmp_path, [Fix(lat_deg=far_deg, lon_deg=LON_DEG)] * 5 + northwards(30)))
    sight, start_ns = Sight(ride._supply, [Circle(far_deg + 60 * METRE_DEG, LON_DEG, 20)]), ride.span_ns[0]
    assert (sight.within_ns(0), sight.within_ns(50)) == ([], [(start_ns - S, start_ns + 5 * S)])
    assert sight.points_inside("gnss", np.array([[45.0, 0, 0], [5, 0, 0]]), start_ns).tolist() == [True, False]


def test_a_route_is_cut_where_it_crosses_longitude_180(tmp_path):
    fixes = [Fix(lat_deg=-16.8 + step * 1e-5, lon_deg=(359.9995 + step * 4e-5) % 360 - 180) for step in range(30)]
    export(open_ride(ride_of_fixes(tmp_path, fixes)), "geojson", tmp_path / "out")
    (route,) = json.loads((tmp_path / "out/route.geojson").read_text())["features"]
    west, east = route["geometry"]["coordinates"]
    assert [west[-1], east[0]] == [[lon_deg, pytest.approx(-16.799875, abs=1e-6)] for lon_deg in (180, -180)]
    assert min(lon_deg for lon_deg, _ in west) > 179.99 and max(lon_deg for lon_deg, _ in east) < -179.99


def ride_and_solution(folder, north_m, clock, ahead_s, base_off_m=0):
    """The receiver wanders by a metre, and the solution is true."""
    lat_deg = LAT_DEG + METRE_DEG * north_m
    wander_deg = METRE_DEG * np.cumsum(np.random.default_rng(0).normal(0, 0.1, len(north_m)))
    fixes = [Fix(lat_deg=each, lon_deg=LON_DEG, height_m=0, horizontal_accuracy_m=1) for each in lat_deg + wander_deg]
    lines = [f"% {clock} latitude(deg) longitude(deg) height(m) Q ns sdn(m) sde(m) sdu(m)"]
    for second, each in enumerate(lat_deg + base_off_m * METRE_DEG):
        time = datetime.fromtimestamp(UTC_NS // S + second + ahead_s, timezone.utc)
        lines.append(f"{time:%Y/%m/%d %H:%M:%S} {each:.9f} {LON_DEG} 0 1 9 0 0 0")
    (folder / "a.pos").write_text("\n".join(lines))
    return ride_of_fixes(folder, fixes), folder / "a.pos"


@pytest.mark.parametrize(
    ("clock", "ahead_s", "base_off_m", "words"),
    [("UTC", 1, 0, "1 s late"), ("UTC", 18, 0, "18 s late"), ("GPST", 0, 0, "18 s early"), ("UTC", 0, 4, None)],
)
def test_wrong_leap_seconds_of_a_solution_are_put_right(tmp_path, clock, ahead_s, base_off_m, words):
    seconds = np.arange(90)
    north_m = 3 * seconds + 8 * np.sin(seconds**1.3 / 14)
    path, solution = ride_and_solution(tmp_path, north_m, clock, ahead_s, base_off_m)
    notes = ppk.attach(open_ride(path).recording, solution)
    assert [words in note for note in notes] == ([True] if words else [])
    ride = open_ride(path)
    found_m = (ride.trajectory.geodetic(ride.span_ns[0] + seconds * S)[0] - LAT_DEG) / METRE_DEG
    assert abs(found_m - north_m - base_off_m).max() < 0.05
    erase.carry_out(erase.plan(erase.open_for_erasing(path), [(0, ride.span_ns[0] + 80 * S - S // 2)]))
    left = read_pos(given_files.newest(path, given_files.PPK)).geodetic[:, 0]
    np.testing.assert_allclose((left - LAT_DEG) / METRE_DEG, north_m[80:] + base_off_m, atol=0.01)


def test_a_late_solution_of_a_ride_too_even_to_show_it_is_refused(tmp_path):
    path, solution = ride_and_solution(tmp_path, 4.0 * np.arange(60), "UTC", 2)
    with pytest.raises(InputError, match="either its times are 2 s late"):
        ppk.attach(open_ride(path).recording, solution)
