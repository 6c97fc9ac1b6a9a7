import numpy as np
import pytest

from deltarig.core.errors import InputError
from deltarig.offline.labels.folder import MODEL_LABELLED, LabelledFrame, labelled
from deltarig.training.evaluate.models import score_street
from deltarig.training.held_out import seen, split


def frames_at(folder, sources, ride="r"):
    """Write a frame for each of {seconds: source}."""
    for seconds, source in sources.items():
        about = {"source": source, "ride": ride, "stamp_ns": seconds * 10**9}
        picture = np.full((32, 32, 3), 8 * seconds, np.uint8)
        LabelledFrame(folder, "camera", f"{ride}{seconds:02d}").write(picture, np.ones((32, 32)), about)
    return labelled(folder, "camera")


def test_no_near_copy_of_a_held_out_frame_is_taught_whatever_its_source(tmp_path):
    frames_at(tmp_path, {10: "clicked"}, ride="a")
    far = {0: "imported", 1: "carried", 13: MODEL_LABELLED}
    near = {8: "carried", 9: "clicked", 11: MODEL_LABELLED, 12: "ridden"}
    parts = split(frames_at(tmp_path, far | near | {10: "clicked"}))
    assert [[each.name for each in part] for part in parts] == [["a10", "r00"], ["r01", "r13"], ["r10"]]


def test_two_neighbours_are_too_few_to_train_on(tmp_path):
    with pytest.raises(InputError, match="label frames further apart"):
        split(frames_at(tmp_path, {0: "clicked", 1: "clicked"}))


def test_a_model_is_not_scored_next_to_a_frame_that_it_learnt(tmp_path, monkeypatch):
    learnt, *_ = frames_at(tmp_path, {0: "clicked", 1: "clicked"})
    monkeypatch.setattr("deltarig.training.evaluate.models.seen", lambda card: seen(card, [learnt]))
    with pytest.raises(InputError, match="near copies"):
        score_street(tmp_path, "", None)
