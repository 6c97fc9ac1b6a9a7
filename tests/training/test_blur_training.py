import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from deltarig.core.errors import InputError
from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import CAR, PERSON, SIDEWALK
from deltarig.training.blur import open_pictures
from deltarig.training.blur.cutouts import Cutouts, cut_out, paste
from deltarig.training.blur.figures import figure
from deltarig.training.blur.fit import loss_of
from deltarig.training.blur.thresholds import least_chances
from deltarig.training.evaluate.anonymising import Photo


def test_a_pasted_person_is_labelled_where_they_are_seen():
    torch.manual_seed(0)
    blue = torch.tensor([0, 0, 0.9]).view(1, 3, 1, 1).expand(12, 3, 96, 128)
    person = figure(1)
    person.rgba[..., :3] = 200, 200, 0
    pictures, classes = paste(blue, torch.full((12, 96, 128), SIDEWALK, dtype=torch.uint8), Cutouts.of([([person], 1)]))
    assert (classes == PERSON).any()
    assert torch.equal(classes == PERSON, pictures[:, 2] <= 0.45)


def test_outlines_are_cut_out_but_not_boxes_or_specks():
    classes = np.zeros((100, 200), np.uint8)
    classes[10:70, 10:70], classes[10:70, 100:130], classes[90:95, 150:153] = PERSON * np.tri(60), PERSON, PERSON
    (cutout,) = cut_out([(np.zeros((100, 200, 3), np.uint8), classes)], PERSON)
    assert np.array_equal(cutout.rgba[..., 3] > 0, np.tri(60))


def test_a_miss_costs_more_than_a_smudge_and_what_is_unknown_costs_nothing():
    def loss(logit, kind):
        return loss_of(torch.full((1, 2, 4, 4), logit), torch.full((1, 8, 8), kind)).item()

    assert loss(-4.0, PERSON) > loss(4.0, SIDEWALK) > loss(-4.0, SIDEWALK)
    assert loss(4.0, UNKNOWN) == 0


def test_the_highest_chances_that_miss_little_are_chosen():
    classes, chance = np.full((10, 90), SIDEWALK, np.uint8), np.zeros((10, 90, 2), np.float32)
    classes[:, :10], classes[:, -10:] = PERSON, CAR
    chance[:, :10, 0], chance[:, -10:, 1] = 0.04, 0.25
    assert least_chances([Photo(np.zeros((10, 90, 3), np.uint8), classes, chance)]) == [0.03, 0.2]


def test_missing_packages_are_named(tmp_path):
    with pytest.raises(InputError, match="apt-get install gcompris-qt-data"):
        open_pictures.photos(tmp_path)
