import numpy as np
import pytest

from deltarig.core.errors import InputError
from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import BACKGROUND, OBSTACLE, PERSON, ROAD, SIDEWALK
from deltarig.training.sidewalk.data import Cloud, pedestrians, semantic_kitti
from deltarig.training.sidewalk.examples import DISTRICTS, SCANS_PER_JOB, STREETS, UNLABELLED, make_examples
from deltarig.training.sidewalk.paving import repave
from deltarig.training.sidewalk.score import confusion, figures
from helpers.support import real_data


def test_figures_count_labelled_points_within_30_m():
    truth = [SIDEWALK] * 4 + [ROAD] * 5 + [BACKGROUND, UNKNOWN, ROAD]
    given = [SIDEWALK] * 3 + [ROAD] * 5 + [SIDEWALK, ROAD, SIDEWALK, SIDEWALK]
    xyz_m = np.array([(5, 0, 0)] * 11 + [(22, 22, 0)])
    cloud = Cloud(xyz_m, np.zeros(12), np.array(truth), np.zeros(12))
    scores = figures(confusion([cloud], lambda *_: np.array(given)))
    assert scores["iou"] == {"background": 0, "road": round(4 / 7, 4), "sidewalk": 0.6}
    assert scores["sidewalk_mean_iou"] == round((3 / 5 + 5 / 7) / 2, 4)
    assert scores["road_as_sidewalk"] == 0.2


def test_an_obstacle_that_is_called_a_person_is_counted():
    cloud = Cloud(np.ones((5, 3)), np.zeros(5), np.array([OBSTACLE] * 4 + [PERSON]), np.zeros(5))
    given = np.array([PERSON, OBSTACLE, OBSTACLE, BACKGROUND, PERSON])
    assert figures(confusion([cloud], lambda *_: given))["obstacle_as_person"] == 0.25


def test_examples_need_no_folder_but_those_asked_for_and_keep_labels_on_their_points(tmp_path):
    for part in ("semantickitti/02", "kitti_boxes"):
        link = tmp_path / "lidar" / part
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(real_data(f"lidar/{part}"))
    sources = ["02", DISTRICTS, STREETS, UNLABELLED]
    examples = np.concatenate(list(make_examples(tmp_path, [], sources, tmp_path / "examples")))
    assert examples["source"][::SCANS_PER_JOB].tolist() == sources
    layers, labels = examples["places"][..., 2], examples["labels"]
    assert np.mean(layers[np.isin(labels, (ROAD, SIDEWALK))] < 1) > 0.95
    assert np.mean(layers[labels == PERSON] > 1) > 0.7


@pytest.mark.parametrize("side", [-1, 1])
def test_repaving_raises_a_sidewalk_on_one_side_along_the_rays(side):
    chance = np.random.default_rng(1)
    xyz_m = chance.uniform((-15, -6, -1.7), (15, 6, -1.7), (20_000, 3))
    cloud = Cloud(xyz_m.copy(), np.ones(len(xyz_m)), np.full(len(xyz_m), ROAD), np.zeros(len(xyz_m)))
    repave(cloud, side, chance)
    road, sidewalk = cloud.label == ROAD, cloud.label == SIDEWALK
    assert (cloud.xyz_m[road] == xyz_m[road]).all()
    assert (side * xyz_m[~road, 1] > 1).all()
    assert 0.03 < np.median(cloud.xyz_m[sidewalk, 2]) + 1.7 < 0.14
    assert np.abs(np.cross(cloud.xyz_m, xyz_m)).max() < 1e-9


def test_pedestrians_stand_on_the_origin():
    people = pedestrians(real_data("lidar").parent)
    assert len(people) > 10
    assert all(np.abs(person.xyz_m[:, :2]).max() < 1 and 0.8 < person.xyz_m[:, 2].max() < 2.1 for person in people)


def test_a_folder_without_scans_is_named(tmp_path):
    with pytest.raises(InputError, match="no labelled scans"):
        semantic_kitti(tmp_path, "00")
