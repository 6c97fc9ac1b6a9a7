import math
import shutil

import numpy as np
import pytest

from deltarig.core.settings import Lens
from deltarig.offline import open_ride
from deltarig.offline.fusion import weights
from deltarig.offline.fusion.evidence import Camera, evidence
from deltarig.offline.fusion.weights import CONDITIONS, Weights, condition_of, least_lux, refine
from deltarig.offline.process import process
from deltarig.perception.objects_detect import Found
from deltarig.sim.conditions import Condition
from deltarig.sim.scene import Scene
from deltarig.sim.stored import store_ride
from deltarig.training.fusion.cases import Case
from deltarig.training.fusion.fit import fit, write
from deltarig.training.fusion.score import by_condition, figures
from helpers.commands import deltarig, facts, refused, rows

CAMERA = Camera(np.eye(4), Lens(fx_px=100, fy_px=100, cx_px=99.5, cy_px=49.5, baseline_m=0.1), (200, 100))
BOX = np.array([[10, 0, 0, 0.6, 1, 2, 0.0]])
NOT_PERSON, PERSON = np.zeros((3, 50, 100)), np.eye(3)[0][:, None, None] * np.ones((50, 100))


def wall(x_m, left_m=-0.5, right_m=0.5):
    y, z = np.mgrid[left_m:right_m:0.03, -1:1:0.03].reshape(2, -1)
    return np.column_stack([np.full(len(y), x_m), y, z])


def boxes_of(path):
    return [list(record.message.objects) for record in open_ride(path).records("objects")]


@pytest.fixture(scope="module")
def short_ride(tmp_path_factory):
    return store_ride(tmp_path_factory.mktemp("fusion"), 1, ["lidar", "camera"], scene=Scene(3, period_s=6))


@pytest.fixture
def ride(short_ride, tmp_path):
    return shutil.copytree(short_ride, tmp_path / short_ride.name)


def test_what_hides_a_box_does_not_speak_for_it():
    seen = NOT_PERSON.copy()
    seen[0, :, :50] = 1  # a person fills the left half
    assert abs(evidence(CAMERA, seen, wall(10), BOX)[0, 0]) < 0.5
    assert evidence(CAMERA, seen, np.vstack([wall(10), wall(5, 0.001, 1)]), BOX)[0, 0] < -3


def test_a_box_that_does_not_show_has_no_evidence():
    assert evidence(CAMERA, PERSON, wall(10), BOX)[0, 0] > 3
    assert not evidence(CAMERA, PERSON, np.vstack([wall(10), wall(5)]), BOX).any()
    assert not evidence(CAMERA, PERSON, wall(-10), BOX * (-1, 1, 1, 1, 1, 1, 1)).any()
    assert not evidence(CAMERA._replace(rider=np.ones((100, 200), bool)), PERSON, wall(10), BOX).any()


def test_the_camera_promotes_demotes_and_renames_only_as_far_as_it_is_trusted():
    found = Found(np.array([0, 0, 0, 2]), np.array([0.2, 0.7, 0.6, 0.05]), BOX.repeat(4, axis=0))
    seen = np.array([[4, 0, 0], [-4, -4, 0], [0, 4, 0], [9, 0, 0]])
    fused = refine(found, seen, np.eye(3), np.ones(3))
    assert (fused.score > 0.5).tolist() == [True, False, True, False]
    assert fused.kind.tolist() == [0, 0, 1, 2]
    same = refine(found, seen, np.eye(3), np.zeros(3))
    assert (same.kind.tolist(), same.score) == (found.kind.tolist(), pytest.approx(found.score))


@pytest.mark.parametrize(
    ("lux", "roughness_m_s2", "name"),
    [
        (5000, 1, "day"),
        (least_lux(0.25), 6, "day_rough"),
        (least_lux(0.02), 1, "night"),
        (math.nan, math.nan, "night_rough"),
    ],
)
def test_conditions_are_told_apart_and_the_unknown_is_bad(lux, roughness_m_s2, name):
    assert CONDITIONS[condition_of(lux, roughness_m_s2)] == name


def toy_case(group, condition, sign):
    """The lidar ranks a false box over a true one. A camera of sign 1 knows better; one of sign -1 agrees."""
    found = Found(np.zeros(3, int), np.array([0.9, 0.7, 0.6]), BOX.repeat(3, axis=0))
    seen = sign * np.array([[-3.0, 0, 0, 0], [3, 0, 0, 0], [3, 0, 0, 0]])
    holds, everything = np.array([[0, 0], [1, 0], [1, 0.6]]), np.ones(3, bool)
    return Case(
        group,
        Condition(condition >= 2, condition % 2 == 1, False),
        found,
        seen,
        everything,
        holds,
        np.zeros(2, int),
        everything[:2],
    )


def test_fitting_trusts_the_camera_only_where_it_helps():
    cases = [toy_case(group, condition, 1 if condition < 2 else -1) for group in range(5) for condition in range(4)]
    fitted = fit(cases)
    assert (fitted.trust > 0).tolist() == [[True, False, False]] * 2 + [[False] * 3] * 2
    table = figures(by_condition(cases), fitted, intervals=True)
    assert (table["day"]["lidar_ap"], table["day"]["fused_ap"]) == pytest.approx((200 / 3, 100))
    assert (table["day"]["lidar_false"], table["day"]["lidar_found"], table["night"]["gain_on_lidar"]) == (5, 10, 0)


def test_fused_objects_take_the_place_of_the_lidars_until_those_are_asked_for(ride, tmp_path):
    process(open_ride(ride), ["objects"])
    alone = boxes_of(ride)
    assert facts("process", ride, "--fuse")[0]["steps"] == [{"step": "objects", "results": 10, "fresh": True}]
    fused = boxes_of(ride)
    assert fused != alone
    behind = [[sorted(box.x_m for box in scan if box.x_m < -3) for scan in each] for each in (alone, fused)]
    assert behind[0] == behind[1]
    deltarig("export", ride, "--format", "csv", "--out", tmp_path / "csv")
    assert len(rows(tmp_path / "csv/objects.csv")) == sum(map(len, fused))
    assert not process(open_ride(ride), ["objects"], fuse=True)[0].fresh
    assert process(open_ride(ride), ["objects"])[0].fresh
    assert boxes_of(ride) == alone


def test_with_no_trust_in_the_rides_conditions_the_lidars_objects_stay(ride, tmp_path, monkeypatch):
    process(open_ride(ride), ["objects"])
    alone, shipped = boxes_of(ride), Weights.load()
    monkeypatch.setattr(weights, "FILE", tmp_path / "weights.json")
    write(shipped._replace(trust=np.array([[0] * 3] + [[1] * 3] * 3)), weights.FILE)
    assert process(open_ride(ride), ["objects"], fuse=True)[0].fresh
    assert boxes_of(ride) == alone


@pytest.mark.parametrize(
    ("devices", "camera", "cause"),
    [
        (["lidar"], {}, "no camera"),
        (["camera"], {}, "no lidar"),
        (["lidar", "camera"], {"lens": None}, "lens is not known"),
        (["lidar", "camera"], {"mount": None}, "mount is not known"),
    ],
)
def test_a_ride_that_cannot_be_fused_is_refused(tmp_path, devices, camera, cause):
    path = store_ride(tmp_path, 0.2, devices, scene=Scene(period_s=2), sensors={"camera": camera})
    assert cause in refused("process", path, "--fuse")
    assert not (path / "derived").exists()
