import sys

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("torch")

from deltarig.cli.infer import infer
from deltarig.perception.model import load_model, read_card
from deltarig.perception.sidewalk_classes import SIDEWALK
from deltarig.places.street_models import DESK, DESK_WEIGHTS, best_street_model
from deltarig.training.street.data import simulated


def test_the_desks_model_finds_the_sidewalk_in_a_photo(tmp_path):
    rgb, truth = max(simulated(4, first_seed=1), key=lambda view: np.sum(view[1] == SIDEWALK))
    Image.fromarray(rgb).save(tmp_path / "a.png")
    infer("sidewalk", [tmp_path / "a.png"], tmp_path / "out", DESK)
    found, wanted = np.asarray(Image.open(tmp_path / "out" / "a.png")) == SIDEWALK, truth == SIDEWALK
    assert np.sum(found & wanted) > 0.9 * np.sum(found | wanted)


def test_labelling_takes_the_desks_model_and_says_so_where_it_cannot(monkeypatch):
    notes = []
    assert best_street_model(notes.append).sha256 == read_card(DESK_WEIGHTS.with_suffix(".json"))["sha256"]
    assert not notes
    monkeypatch.delitem(sys.modules, "deltarig.places.desk_street")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert best_street_model(notes.append).sha256 == load_model("street").sha256
    assert "`train` extra" in notes[0]
