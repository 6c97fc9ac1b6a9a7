import json
import shutil
from importlib.resources import files
from itertools import islice

import numpy as np
import pytest

from deltarig.core.settings import Lens
from deltarig.offline import open_ride
from deltarig.offline.fusion import weights
from deltarig.offline.fusion.evidence import Camera, Evidence, evidence
from deltarig.offline.fusion.weights import Weights, refine
from deltarig.offline.process import process
from deltarig.perception.model import load_model
from deltarig.perception.objects_detect import Found
from deltarig.perception.sidewalk_classes import BACKGROUND, BICYCLE, CAR, CLASSES, OBSTACLE, PERSON, ROAD
from deltarig.sim.conditions import Condition
from deltarig.sim.scene import Scene
from deltarig.sim.stored import store_ride
from deltarig.training.fusion.cases import FITTING_SEEDS, TEST_SEEDS, Case, cases_of, simulated
from deltarig.training.fusion.fit import blinded, fit, fit_by_conditions, write
from deltarig.training.fusion.score import figures, score_fusion
from helpers.commands import deltarig, facts, refused, rows
from helpers.support import real_data

CAMERA = Camera(np.eye(4), Lens(fx_px=100, fy_px=100, cx_px=99.5, cy_px=49.5, baseline_m=0.1), (200, 100))
BOX = np.array([[10, 0, 0, 0.6, 1, 2, 0.0]])
LIT = np.full((100, 200, 3), 128, np.uint8)
PEDESTRIAN = Found(np.zeros(1, int), np.array([0.6]), BOX)
DAY, NIGHT = Condition(night=False, rough=False, rain=False), Condition(night=True, rough=False, rain=False)


def all_of(label, shape=(96, 128)):
    return np.eye(len(CLASSES))[np.full(shape, label)]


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


@pytest.mark.parametrize(("label", "vote"), [(PERSON, 1), (OBSTACLE, -1), (ROAD, 0), (CAR, 0), (BICYCLE, 0)])
def test_a_person_speaks_for_a_pedestrian_and_a_post_against(label, vote):
    assert evidence(CAMERA, LIT, all_of(label), wall(10), PEDESTRIAN).vote == vote


def test_the_street_models_grid_does_not_change_the_evidence():
    coarse, fine = (
        evidence(CAMERA, LIT, all_of(PERSON, shape), wall(10), PEDESTRIAN) for shape in ((24, 32), (384, 512))
    )
    assert coarse == fine


def test_what_hides_a_box_does_not_speak_for_it():
    seen = all_of(BACKGROUND)
    seen[:, :64] = all_of(PERSON)[:, :64]
    assert abs(evidence(CAMERA, LIT, seen, wall(10), PEDESTRIAN).vote) < 0.1
    assert evidence(CAMERA, LIT, seen, np.vstack([wall(10), wall(5, 0.001, 1)]), PEDESTRIAN).vote == -1


def test_a_box_that_does_not_show_has_no_evidence():
    seen, behind = all_of(PERSON), PEDESTRIAN._replace(box=BOX * (-1, 1, 1, 1, 1, 1, 1))
    assert evidence(CAMERA, LIT, seen, wall(10), PEDESTRIAN).shown > 0.5
    assert evidence(CAMERA, 0 * LIT, seen, wall(10), PEDESTRIAN).shown == 0
    assert evidence(CAMERA, LIT, seen, np.vstack([wall(10), wall(5)]), PEDESTRIAN).shown == 0
    assert evidence(CAMERA, LIT, seen, wall(-10), behind).shown == 0
    assert evidence(CAMERA._replace(rider=np.ones((100, 200), bool)), LIT, seen, wall(10), PEDESTRIAN).shown == 0


def test_the_camera_promotes_and_demotes_only_what_shows():
    found = Found(np.zeros(3, int), np.array([0.2, 0.7, 0.6]), BOX.repeat(3, axis=0))
    promoted, demoted, hidden = refine(found, Evidence(np.array([1, -1, -1]), np.array([1, 1, 0])), Weights(3, 0)).score
    assert promoted > 0.5 > demoted
    assert hidden == 0.6


def toy_case(condition, sign):
    """The lidar ranks a false box over two true ones. A camera of sign 1 knows better; one of sign -1 agrees."""
    found = Found(np.zeros(3, int), np.array([0.9, 0.7, 0.6]), BOX.repeat(3, axis=0))
    seen, everything = Evidence(sign * np.array([-1.0, 1, 1]), np.ones(3)), np.ones(3, bool)
    return Case(0, condition, found, seen, everything, np.eye(3)[:, 1:], np.zeros(2, int), everything[:2])


def test_fitting_trusts_the_camera_only_if_it_helps():
    helpful, misleading = toy_case(DAY, 1), toy_case(NIGHT, -1)
    fitted = fit([helpful])
    table = figures([helpful], fitted)
    assert (table["lidar_ap"], table["lidar_found"], table["lidar_false"], table["fused_ap"]) == (66.67, 2, 1, 100)
    assert fit([misleading]).trust == fit(blinded([helpful])).trust == 0
    by_conditions = fit_by_conditions([helpful, misleading], Weights(trust=0, neutral=0))
    assert by_conditions[DAY].trust > by_conditions[NIGHT].trust == 0


def test_the_picture_gains_ap_on_streets_that_fusion_was_not_fitted_on():
    seeds = range(500, 508)
    assert set(seeds).isdisjoint([*FITTING_SEEDS, *TEST_SEEDS])
    by_day = cases_of(frame for seed in seeds for frame in islice(simulated([seed]), 4))
    table, blind = figures(by_day, Weights.load()), figures(blinded(by_day), Weights.load())
    assert table["fused_ap"] > max(table["lidar_ap"], blind["fused_ap"]) + 0.5
    assert table["fused_false"] < 0.9 * table["lidar_false"]
    assert table["fused_found"] > 0.85 * table["lidar_found"]


def test_on_real_photos_fusion_keeps_most_objects_and_their_order():
    tables = score_fusion(real_data("lidar").parent, "semantickitti", None).figures.values()
    total = {name: sum(table[name] for table in tables) for name in ("lidar_found", "fused_found", "fused_false")}
    assert total["fused_found"] >= 0.8 * total["lidar_found"] > 0
    assert total["fused_false"] <= 2
    assert all(table["fused_ap"] > table["lidar_ap"] - 5 for table in tables)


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


def test_with_no_trust_in_the_camera_the_lidars_objects_stay(ride, tmp_path, monkeypatch):
    process(open_ride(ride), ["objects"])
    alone = boxes_of(ride)
    monkeypatch.setattr(weights, "FILE", tmp_path / "weights.json")
    write(Weights(trust=0, neutral=0), weights.FILE)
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


def test_the_weights_were_fitted_to_the_models_that_ship():
    fitted_to = json.loads(files("deltarig.offline.fusion").joinpath("weights.json").read_bytes())["models"]
    assert fitted_to == {name: load_model(name).sha256 for name in ("objects", "street")}
