"""What blurring covers and what it leaves, on simulated streets and on real photos."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from deltarig.offline.privacy import blurred, blurring
from deltarig.perception.choice import MODELS
from deltarig.perception.model import load_model
from deltarig.perception.sidewalk_classes import CAR, PERSON, SIDEWALK
from deltarig.sim.camera import MOUNT_M, pixel_rays
from deltarig.sim.scene import Scene
from helpers.support import real_data

CAMVID_PEDESTRIAN = 9


def covered(model, rgb):
    return blurring.covered(blurring.chances(model, rgb), rgb.shape, model.card["least_chances"])


@given(st.integers(1, 300), st.integers(1, 300))
def test_the_parts_of_a_picture_leave_nothing_out(height, width):
    seen = np.zeros((height, width), bool)
    for part in blurring.parts_of(seen.shape, (416, 672)):
        seen[part] = True
    assert seen.all()


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 2)])
def test_a_picture_of_any_shape_keeps_it(shape):
    assert blurred(np.zeros((*shape, 3), np.uint8)).shape == (*shape, 3)


@pytest.mark.parametrize("file", ["blur.onnx", "open/blur.onnx"])
def test_simulated_people_and_cars_are_covered_and_the_sidewalk_is_not(file):
    view = Scene().cast(1.0, pixel_rays(), MOUNT_M)
    blur = covered(load_model("blur", MODELS / file), view.rgb)
    assert blur[view.label == PERSON].mean() > 0.97
    assert blur[view.label == CAR].mean() > 0.97
    assert blur[view.label == SIDEWALK].mean() < 0.1


@pytest.mark.parametrize(
    ("part", "dimming"),
    [(np.s_[:], 1), (np.s_[:], 5), (np.s_[130:270], 1), (np.s_[:, :180], 1), (np.s_[130:230, :150], 1)],
    ids=["whole", "dark", "wide", "upright", "near"],
)
def test_real_people_are_covered(part, dimming):
    folder = real_data("images/camvid/train")
    rgb = np.array(Image.open(folder / "images/0016E5_08370.jpg"))[part] // dimming
    classes = np.array(Image.open(folder / "masks/0016E5_08370.png"))[part]
    blur = covered(load_model("blur"), rgb)
    assert blur[classes == CAMVID_PEDESTRIAN].mean() > 0.97
    assert blur[classes != CAMVID_PEDESTRIAN].mean() < 0.6
