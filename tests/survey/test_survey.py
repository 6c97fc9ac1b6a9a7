import json
import sqlite3
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w
from pyogrio import read_bounds

from deltarig.core.settings import Zone
from deltarig.offline import open_ride
from deltarig.offline.privacy.zones import hidden_circle
from deltarig.offline.progress import quietly
from deltarig.pages.survey_page import page
from deltarig.perception.sidewalk_classes import BACKGROUND, ROAD, SIDEWALK
from deltarig.sim.barriers import BarrierScene
from deltarig.sim.hazards import HazardScene
from deltarig.sim.reception import RTK
from deltarig.sim.scene import EAST_M_PER_DEG, NORTH_M_PER_DEG, START_LAT_DEG, START_LON_DEG, rotation
from deltarig.sim.stored import store_ride
from deltarig.survey import pictures
from deltarig.survey.findings import Finding, Row, merged
from deltarig.survey.limits import Limits
from deltarig.survey.measures import MEASURES, Measure
from deltarig.survey.people import WALKER
from deltarig.survey.plan import measure
from deltarig.survey.plumb import Tilt, tilt_of, wall_normals
from deltarig.survey.stretches import Cloud, clouds
from deltarig.training.evaluate.survey import tally_street
from deltarig.training.evaluate.survey_tally import Tally
from helpers.commands import deltarig, refused

chance = np.random.default_rng(0)


def street(
    height=lambda x, y: 0 * x,
    is_road=lambda x, y: y > 1,
    seen=lambda x, y: x < 9,
    things=(),
    shine=None,
    label=BACKGROUND,
):
    """A sidewalk 2 m wide with a kerb of 12 cm on its left. A thing is its two corners, and how long it stays."""
    x, y = chance.uniform((-4, -1), (4, 3), (150_000, 2)).T
    road = is_road(x, y)
    z = height(x, y) - 0.12 * road + chance.normal(0, 0.002, len(x))
    rows = [np.column_stack([x, y, z, np.where(road, ROAD, SIDEWALK), chance.integers(-8, 8, len(x)) / 2])[seen(x, y)]]
    for low, high, stays_s in things:
        points = chance.uniform(low, high, (8000, 3))
        rows.append(np.column_stack([points, np.full(8000, label), chance.integers(0, 5, 8000) * stays_s / 4]))
    table = np.concatenate(rows)
    table = table[np.argsort(table[:, 4])].T
    return measure(Cloud(*table, chance.normal(shine(table[1]) if shine else 30, 2, len(table[1])))).get("right")


def test_slopes_and_the_kerb_are_measured():
    found = street(lambda x, y: 0.06 * x - 0.03 * y).measures
    assert found["slope_percent"].value == pytest.approx(6, abs=0.2)
    assert found["cross_slope_percent"].value == pytest.approx(3, abs=0.1)
    assert found["kerb_m"].value == pytest.approx(0.12, abs=0.005)
    assert Limits().verdict("step_m", found["step_m"]) == "pass"


def test_a_step_is_told_from_a_kerb_with_no_ramp():
    stepped = street(lambda x, y: 0.08 * (x > 1))
    assert stepped.measures["step_m"].value == pytest.approx(0.08, abs=0.01)
    assert stepped.places["step_m"][0] == pytest.approx(1, abs=0.15)
    crossing = street(is_road=lambda x, y: (y > 1) | (x > 1)).measures
    assert crossing["crossing_kerb_m"].value == pytest.approx(0.12, abs=0.01)
    assert "clear_width_m" not in crossing


def test_a_ramp_is_found():
    ramp = street(lambda x, y: -0.11 * np.clip(y, 0, 1) * (np.abs(x - 1) < 0.75) * (y < 1)).ramp
    assert ramp == pytest.approx((1, 1), abs=0.3)


def test_what_stays_is_in_the_way_and_what_passes_is_not():
    box = (0, -0.7, 0), (0.5, 0.3, 1)
    blocked, passed = street(things=[(*box, 4)]), street(things=[(*box, 0.5)])
    assert blocked.measures["clear_width_m"].value == pytest.approx(0.7, abs=0.05)
    assert blocked.obstacles == [pytest.approx((0.25, -0.2, 0.5, 1, 1), abs=0.05)]
    assert passed.measures["clear_width_m"].value == pytest.approx(2, abs=0.05)
    assert not passed.obstacles


def test_a_bulge_of_a_hedge_is_no_obstacle_but_a_thing_before_it_is():
    hedge = [((x, -1.4, 0), (x + 2, -1, 1), 4) for x in (-4, -2, 0, 2)]
    bulging = street(things=[*hedge, ((0, -1, 0), (0.8, -0.55, 1), 4)])
    assert not bulging.obstacles
    assert bulging.measures["clear_width_m"].value == pytest.approx(1.55, abs=0.05)
    assert len(street(things=[*hedge, ((0, -0.4, 0), (0.3, -0.1, 1), 4)]).obstacles) == 1


def test_a_queue_of_walkers_is_counted_and_is_no_obstacle():
    found = street(things=[((0, -0.5, 0), (0.4, 0, 1.2), 4)], label=WALKER)
    assert not found.obstacles
    assert found.measures["people_per_minute"].value > 0


def test_a_low_sign_is_headroom_and_no_obstacle():
    found = street(things=[((0, -0.5, 1.9), (0.1, 0.5, 2.4), 4)])
    assert found.measures["headroom_m"].value == pytest.approx(1.9, abs=0.03)
    assert not found.obstacles


def test_a_verge_that_the_model_takes_for_sidewalk_is_left_out():
    def verge(y):
        return (y > 0.3) & (y < 0.85)

    grass = street(lambda x, y: verge(y) * chance.normal(0, 0.006, len(x)), shine=lambda y: 30 + 15 * verge(y))
    assert grass.measures["width_m"].value == pytest.approx(1.3, abs=0.05)
    assert street(shine=lambda y: 30 + 15 * verge(y)).measures["width_m"].value == pytest.approx(2, abs=0.05)


def test_walls_show_a_roll_that_the_trajectory_missed():
    along, up = chance.uniform((-8, -1), (8, 3), (40_000, 2)).T
    points = rotation(0.015, 0, 0) @ np.array([along, np.where(along > 0, 6, -7), up])
    points *= chance.normal(1, 0.002, len(along))
    tilt = tilt_of(wall_normals(points))
    assert tilt.roll_rad == pytest.approx(-0.015, abs=0.001)
    assert tilt.roll_sigma_rad < tilt.pitch_sigma_rad / 2
    assert tilt_of(wall_normals(np.array([along, up + 3, 0 * up - 1]))) == Tilt()


def test_a_long_barrier_is_listed_once():
    rows, findings = [], []
    for number, percent in enumerate((3, 5, 4, 1, 3)):
        measures = dict.fromkeys(MEASURES, Measure()) | {"cross_slope_percent": (slope := Measure.about(percent, 0.1))}
        here, world_m = np.array([52 + number * 4.5e-5, 4, 0]), np.array([0, 5 * number, 0])
        rows.append(Row(0, 2.5 + 5 * number, "right", np.tile(here, (3, 1)), measures))
        if percent > 2.5:
            findings.append(Finding(rows[-1], "cross_slope_percent", "fail", slope, world_m, here, 3, weight=percent))
    long, short = merged(rows, findings, Limits())[1]
    assert (long.measure.value, long.length_m, short.row.distance_m) == (5, 15, 22.5)


def test_a_street_on_a_hill_is_scored_against_its_truth(tmp_path):
    scene, tally = HazardScene(2), Tally()
    ride = open_ride(store_ride(tmp_path, 12.5, ["lidar", "gnss", "imu"], scene=scene, reception=RTK))
    tally_street(tally, scene, clouds(ride, quietly))
    figures = tally.figures()
    assert figures["slope_percent, p95"] < 0.6
    assert figures["step_m, p95"] < 0.015
    assert figures["headroom_m, p95"] < 0.08
    assert (figures["ramps found"], figures["ramps imagined"], figures["barriers passed"]) == (1, 0, 0)


def test_hidden_ground_is_unknown():
    found = street(seen=lambda x, y: (np.abs(x) > 1) | (y > 1))
    assert Limits().verdict("clear_width_m", found.measures["clear_width_m"]) == "unknown"


def test_scans_that_disagree_about_the_ground_measure_nothing():
    assert street(lambda x, y: 0.1 * (chance.random(len(x)) < 0.3)) is None


def rides_over_one_place(*widths_m):
    rows, findings, place = [], [], np.array([52.0, 4.0, 0.0])
    for ride, width_m in enumerate(widths_m):
        measures = dict.fromkeys(MEASURES, Measure()) | {"cross_slope_percent": Measure.about(1, 0.1)}
        measures["clear_width_m"] = width = Measure.about(width_m, 0.05) if width_m else Measure()
        here = place + np.array([ride * 2e-6, 0, 0])
        rows.append(Row(ride, 0, "right", np.tile(here, (3, 1)), measures))
        if 0 < width_m < 0.9:
            findings.append(Finding(rows[-1], "clear_width_m", "fail", width, np.zeros(3), here, 3))
    return merged(rows, findings, Limits())


@pytest.mark.parametrize(
    ("widths_m", "status"), [((0.5, 0.5), "lasting"), ((0.5, 2), "passing"), ((2, 0.5), "new"), ((0.5, 0), "seen once")]
)
def test_rides_merge_by_place(widths_m, status):
    (row,), (finding,) = rides_over_one_place(*widths_m)
    assert (row.ride, finding.status) == (1, status)


def gate_seen_at(*passes):
    """One ride's findings of one place: how far it had come, and the size of the thing there."""
    rows, findings, here, width = [], [], np.array([52.0, 4.0, 0.0]), Measure.about(0.5, 0.05)
    for distance_m, size_m in passes:
        rows.append(Row(0, distance_m, "right", np.tile(here, (3, 1)), dict.fromkeys(MEASURES, width)))
        findings.append(Finding(rows[-1], "clear_width_m", "fail", width, np.zeros(3), here, 3, (size_m,) * 3))
    return merged(rows, findings, Limits())[1]


def test_a_ride_there_and_back_lists_a_barrier_once():
    (gate,) = gate_seen_at((2.5, 1), (202.5, 1))
    assert gate.status == "seen once"


def test_a_gate_between_two_stretches_does_not_go_on_for_both():
    (gate,) = gate_seen_at((2.5, 1), (7.5, np.nan))
    assert np.isnan(gate.length_m)


def test_what_is_gone_is_not_listed_as_a_barrier():
    html = page(*rides_over_one_place(0.5, 2), ["first", "second"], Limits())
    assert "worst first (0)" in html
    assert "Gone by a later ride (1)" in html


def test_no_barriers_where_nothing_was_measured_is_not_an_all_clear():
    assert "1 of 1 pieces is unknown" in page(*rides_over_one_place(0), ["ride"], Limits())
    assert "There may be more" not in page(*rides_over_one_place(2), ["ride"], Limits())


def test_the_picture_is_the_first_whose_spot_stays_sharp():
    picture = SimpleNamespace(obscured=np.tile(np.arange(480) <= 200, (270, 1)))
    for columns, chosen in (((100, 300, 400), 300), ((100, 120), 100)):
        shown, pixel = pictures.sharpest((picture, np.array([column, 100])) for column in columns)
        assert pixel[0] == chosen
        assert shown is picture


def zone_hiding_from(north_m):
    """A zone's TOML, with a secret for which the hidden circle ends this far north of the ride."""
    for number in count():
        zone = Zone(
            lat_deg=START_LAT_DEG + 130 / NORTH_M_PER_DEG, lon_deg=START_LON_DEG, radius_m=100, secret=f"{number:016}"
        )
        lat_deg, lon_deg, radius_m = hidden_circle(zone)
        edge_m = (lat_deg - START_LAT_DEG) * NORTH_M_PER_DEG - radius_m
        if abs(edge_m - north_m) < 0.5 and abs(lon_deg - START_LON_DEG) * EAST_M_PER_DEG < 5:
            return tomli_w.dumps({"privacy": {"zones": [zone.model_dump()]}})


@pytest.mark.parametrize("line", ["step_m = true", "cross_slope_percent = 0.02"])
def test_a_limit_that_cannot_be_meant_is_refused(tmp_path, line):
    (limits := tmp_path / "limits.toml").write_text(line)
    assert line.split()[0] in refused("survey", tmp_path, "--out", tmp_path, "--limits", limits)


def test_a_zone_that_is_seen_from_outside_is_left_out(tmp_path, monkeypatch):
    store_ride(tmp_path / "log", 5, ["lidar", "gnss", "imu"], scene=BarrierScene(1, 8), reception=RTK)

    def sides(out):
        deltarig("survey", tmp_path / "log", "--out", out)
        features = json.loads((out / "survey.geojson").read_text())["features"]
        with closing(sqlite3.connect(out / "survey.gpkg")) as package:
            measured = " or ".join(f"{name}_verdict is not 'unknown'" for name in MEASURES)
            rows = {side for (side,) in package.execute(f"select side from sidewalks where {measured}")}
        return rows, {each["properties"]["side"] for each in features}

    assert sides(tmp_path / "all") == ({"left", "right"},) * 2
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "deltarig").mkdir()
    (tmp_path / "deltarig/privacy.toml").write_text(zone_hiding_from(north_m=4))
    assert sides(tmp_path / "public") == ({"right"},) * 2
    # The far side is listed as unknown, as any side is that was not seen, and is drawn on the ride's own line.
    _, (_, _, _, north_deg) = read_bounds(tmp_path / "public/survey.gpkg", layer="sidewalks")
    assert (north_deg.max() - START_LAT_DEG) * NORTH_M_PER_DEG < 1


def test_a_rides_name_stays_text():
    assert "<script" not in page(*rides_over_one_place(0.5), ["<script>"], Limits())


def test_the_command_finds_a_gate_that_is_too_narrow(tmp_path):
    scene, out, limits = BarrierScene(0, 4), tmp_path / "out", tmp_path / "limits.toml"
    ride = store_ride(tmp_path / "log", 8, ["lidar", "gnss", "imu", "camera"], scene=scene, fps=2, reception=RTK)
    limits.write_text("clear_width = 1")
    assert "did you mean 'clear_width_m'" in refused("survey", ride, "--out", out, "--limits", limits)
    limits.write_bytes(b"\xef\xbb\xbfclear_width_m = 1\r\n")
    deltarig("survey", ride, "--out", out, "--limits", limits)

    features = json.loads((out / "survey.geojson").read_text())["features"]
    gates = [each for each in features if each["properties"]["kind"] == "clear_width_m"]
    assert gates[0] == features[0]
    last = max(gates, key=lambda each: each["properties"]["distance_m"])
    east_m = (last["geometry"]["coordinates"][0] - START_LON_DEG) * EAST_M_PER_DEG
    assert east_m == pytest.approx(10 + scene.street.obstacles[0].x_m, abs=0.8)
    assert last["properties"]["value"] == pytest.approx(scene.street.clear_width_m((0, 10)), abs=0.06)
    assert (last["properties"]["label_type"], last["properties"]["verdict"]) == ("Obstacle", "fail")
    assert (out / last["properties"]["picture"]).read_bytes().startswith(b"\xff\xd8")
    with closing(sqlite3.connect(out / "survey.gpkg")) as package:
        assert set(package.execute("select sound_dbfs, sound_dbfs_verdict from sidewalks")) == {(None, "unknown")}
    assert "Too narrow to pass" in (out / "survey.html").read_text()
    assert "already there" in refused("survey", ride, "--out", out)
