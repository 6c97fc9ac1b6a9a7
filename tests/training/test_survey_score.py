"""The score itself, on measures that are copied from the truth and then spoilt in known ways."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deltarig.offline.geometry import moved, transform, turn
from deltarig.offline.importing import START_NS
from deltarig.offline.trajectory.track import Trajectory
from deltarig.sim.town import Town, TownRide
from deltarig.survey.measures import MEASURES
from deltarig.survey.stations import STATION_M, Measures, Presence, Profile, Ramp, Reason, Side
from deltarig.training.evaluate.survey_tally import Tally
from deltarig.training.evaluate.survey_town import NO_ROW, Passage
from deltarig.training.evaluate.survey_town_score import PARTS, score_of, tally_ride

RIDE_FROM_TRUE = transform(turn([0, 0, 0.3]), (3, -2, 1))  # as if the fixes were wrong


@pytest.fixture(scope="module")
def passage():
    scene = TownRide(Town(1, size=3, hazards=True), 200)
    stamps_ns = START_NS + np.arange(0, scene.seconds * 1e9, 1e7).astype(np.int64)
    poses = RIDE_FROM_TRUE @ scene.world_from_body(stamps_ns)
    places_m, turns = poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    distance_m = np.cumsum([0, *np.linalg.norm(np.diff(places_m[:, :2], axis=0), axis=1)])
    rows = stamps_ns, places_m, 0 * places_m, turns, 0 * distance_m, distance_m
    return Passage.of(scene, Trajectory(*rows, stamps_ns[None, [0, -1]], None, "truth"))


@pytest.fixture(scope="module")
def perfect(passage):
    truth, count, sides, ramps = passage.truth, len(passage.places_m) - 2, {}, []
    for side, abreast in passage.rows.items():
        rows = abreast[:count]
        presence = np.where(truth.is_paved[rows], Presence.SIDEWALK, Presence.NO_SIDEWALK)
        presence[rows == NO_ROW] = Presence.CROSSING
        profiles = {name: Profile.unknown(count, Reason.NOT_SEEN) for name in MEASURES}
        for name, ranges in truth.ranges.items():
            around = np.array([ranges[(rows + step) % len(ranges), 0] for step in range(-2, 3)])
            worst = np.fmin if MEASURES[name].at_least else np.fmax
            values = np.where(rows == NO_ROW, np.nan, worst.reduce(around) if MEASURES[name].worst else around[2])
            profiles[name].values[:] = values[:, None] + (0, -0.002, 0.002)
        places_m = moved(
            RIDE_FROM_TRUE, np.where(rows[:, None] == NO_ROW, passage.places_m[:count], truth.middle_m[rows])
        )
        sides[side] = Side(presence, places_m, np.full((count, 2, 3), np.nan), np.zeros(count, bool), profiles)
    for ramp in truth.ramps:
        ends_m = moved(RIDE_FROM_TRUE, truth.sections.kerb_m[[ramp.rows[0], ramp.rows[-1]]])
        measures = {name: (value,) * 3 for name, value in ramp.measures.items()}
        ramps.append(Ramp("left", passage.distance_to_m(np.array(ramp.rows)), ends_m.mean(axis=0), ends_m, measures))
    return Measures(None, (np.arange(count) + 0.5) * STATION_M, np.zeros(count), sides, ramps=ramps)


def figures(passage, measures):
    tallies = {name: Tally() for name in PARTS}
    tally_ride(tallies, passage, measures)
    return score_of(tallies).figures


def spoilt(measures, name, change):
    measures = copy.deepcopy(measures)
    for side in measures.sides.values():
        side.profiles[name].values[:] = change(side.profiles[name].values)
    return measures


def test_the_ridden_sidewalk_lies_under_the_scooter_and_the_other_across_the_road(passage):
    apart_m = [
        np.linalg.norm(passage.truth.middle_m[rows] - passage.places_m, axis=1) for rows in passage.rows.values()
    ]
    both = (passage.rows["left"] != NO_ROW) & (passage.rows["right"] != NO_ROW)
    near_m, far_m = np.percentile(np.sort(apart_m, axis=0)[:, both], [3, 97], axis=1).T
    assert both.mean() > 0.7 and near_m[1] < 1.2 and 6 < far_m[0] < far_m[1] < 17


def test_the_truth_scores_perfectly_wherever_the_fixes_put_it(passage, perfect):
    found = figures(passage, perfect)
    assert found["overall"]["barriers"] > 10 and found["findings"]["failures"] > 5
    assert found["overall"]["share of barriers passed"] == found["overall"]["false failures a kilometre"] == 0
    assert found["overall"]["ranges that hold the truth"] > 0.99
    assert found["ridden"]["clear_width_m, p95"] < 0.005 and found["ridden"]["step_m at steps, p95"] < 0.001
    assert found["across the road"]["no sidewalk, right"] == found["across the road"]["no sidewalk"] > 0
    assert found["ramps"]["ramps found"] == found["ramps"]["ramps"] > 0 == found["ramps"]["ramps imagined"]


def test_an_error_shows_at_its_size(passage, perfect):
    found = figures(passage, spoilt(perfect, "cross_slope_percent", lambda values: values + 0.7))
    assert found["ridden"]["cross_slope_percent, median"] == pytest.approx(0.7, abs=0.01)
    assert found["overall"]["ranges that hold the truth"] < 0.9


def test_gaps_that_are_overlooked_are_barriers_passed(passage, perfect):
    found = figures(passage, spoilt(perfect, "clear_width_m", lambda values: values.clip(1.5)))
    assert found["ridden"]["barriers passed"] == found["ridden"]["barriers, clear_width_m"] > 0
    assert found["overall"]["share of those passed"] > found["overall"]["share of barriers passed"] > 0


def test_a_step_and_a_ramp_that_are_not_there_are_counted(passage, perfect):
    measures, rows = copy.deepcopy(perfect), passage.rows["right"]
    truth, side = passage.truth, measures.sides["right"]
    is_flat = (rows != NO_ROW) & (truth.ranges["step_m"][rows, 1] < 0.002) & (truth.ranges["kerb_m"][rows, 0] > 0.06)
    station = int(np.argmax(np.convolve(is_flat, np.ones(25), "same")))
    side.profiles["step_m"].values[station] = 0.08, 0.07, 0.09
    imagined = perfect.ramps[0]._replace(distance_m=perfect.distance_m[station], place_m=side.place_m[station])
    found = figures(passage, replace(measures, ramps=[imagined]))
    assert found["overall"]["false failures a kilometre"] == pytest.approx(5, abs=0.1)
    assert (found["ramps"]["ramps imagined"], found["ramps"]["ramps found"]) == (1, 0)
