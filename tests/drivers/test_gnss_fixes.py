import math

import numpy as np
import pytest

from deltarig.core.messages_pb2 import Fix
from deltarig.core.settings import Zone
from deltarig.drivers.gnss.fixes import RTK_FIXED
from deltarig.offline import open_ride
from deltarig.offline.export import export
from deltarig.offline.exports.route import route_table
from deltarig.offline.geometry import distance_m
from deltarig.offline.privacy import public
from deltarig.offline.trajectory.inputs import read_fixes
from deltarig.offline.verify import verify
from helpers.commands import deltarig, rows
from helpers.fix_rides import LAT_DEG, LON_DEG, northwards, ride_of_fixes


def test_bare_places_give_a_ride_its_date_route_and_exports_and_all_else_stays_unknown(tmp_path):
    ride = open_ride(ride_of_fixes(tmp_path, northwards(60)))
    assert ride.recording.start_utc == "2026-05-28T20:26:40Z"
    table = ride.table("gnss")
    assert table["lon_deg"].to_pylist() == [LON_DEG] * 60
    assert {table[name].null_count for name in ("height_m", "speed_m_s", "horizontal_accuracy_m", "fix_type")} == {60}
    assert ride.trajectory.distance_m[-1] == pytest.approx(4 * 59, abs=2)
    assert ride.trajectory.accuracy_m.min() >= 4.99
    assert set(route_table(ride)["gnss_quality"].to_pylist()) == {None}
    findings = verify(ride.recording)
    assert findings.verdict.startswith("good") and findings.gnss["gnss"].median_satellites is None
    for form in ("csv", "geojson", "ros2"):
        assert export(ride, form, tmp_path / form)[0]
    assert [row["height_m"] for row in rows(tmp_path / "csv/gnss.csv")] == [""] * 60


def test_what_a_receiver_states_is_used_and_what_means_unknown_is_not(tmp_path):
    place = {"lat_deg": LAT_DEG, "lon_deg": LON_DEG}
    said = [
        Fix(**place, height_m=150, height_msl_m=102, horizontal_accuracy_m=2**0.5, speed_m_s=2, heading_deg=90),
        Fix(lat_deg=math.nan, lon_deg=math.nan),
        Fix(**place, height_m=math.nan, horizontal_accuracy_m=0, carrier_solution=RTK_FIXED, east_m_s=-3, north_m_s=0),
    ]
    ride = open_ride(ride_of_fixes(tmp_path, said))
    table = ride.table("gnss").to_pydict()
    assert (table["fix_ok"], table["heading_deg"]) == ([1, 0, 1], [90, None, 270])
    assert ride.streams["gnss_fix"].total.readings == 2
    fixes = read_fixes(ride.recording)
    np.testing.assert_allclose(fixes["velocity_m_s"][:, 0], [2, -3])
    np.testing.assert_allclose(
        fixes["sigma"][:, [0, 2, 3, 5]], [[1, 8**0.5, 0.5, np.inf], [0.1 / 2**0.5, 100, 0.5, np.inf]]
    )
    assert (fixes["geodetic"][:, 2].tolist(), fixes["geoid_m"][0]) == ([150, 150], 48)


def test_a_zone_hides_such_fixes_and_a_place_is_erased_from_them(tmp_path):
    path = ride_of_fixes(tmp_path, northwards(200))

    def nearest_m(ride):
        return distance_m(ride.table("gnss")["lat_deg"].to_numpy(), LON_DEG, LAT_DEG, LON_DEG).min()

    zone = Zone(lat_deg=LAT_DEG, lon_deg=LON_DEG, radius_m=100, secret="a-secret-that-is-long-enough")
    assert 100 < nearest_m(public(open_ride(path), [zone])) < 400
    deltarig("erase", path, "--near", f"{LAT_DEG},{LON_DEG},100", "--yes")
    assert 100 < nearest_m(open_ride(path)) < 120


def test_a_track_with_a_point_every_ten_seconds_has_no_outages(tmp_path):
    track = open_ride(ride_of_fixes(tmp_path, northwards(100)[::10], step_s=10)).trajectory
    assert (len(track.spans_ns), track.distance_m[-1]) == (1, pytest.approx(360, abs=1))
