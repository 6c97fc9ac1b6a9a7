import numpy as np
import pytest
from PIL import Image

pytest.importorskip("torch")

from deltarig.cli.infer import infer
from deltarig.perception.sidewalk_classes import SIDEWALK
from deltarig.places.street_models import DESK
from deltarig.training.street.data import simulated


def test_the_desks_model_finds_the_sidewalk_in_a_photo(tmp_path):
    rgb, truth = max(simulated(4, first_seed=1), key=lambda view: np.sum(view[1] == SIDEWALK))
    Image.fromarray(rgb).save(tmp_path / "a.png")
    infer("sidewalk", [tmp_path / "a.png"], tmp_path / "out", DESK)
    found, wanted = np.asarray(Image.open(tmp_path / "out" / "a.png")) == SIDEWALK, truth == SIDEWALK
    assert np.sum(found & wanted) > 0.85 * np.sum(found | wanted)
