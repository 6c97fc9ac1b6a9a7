import numpy as np
import pytest

from deltarig.core.errors import InputError
from deltarig.offline.labels.folder import MODEL_LABELLED, LabelledFrame, labelled
from deltarig.training.evaluate.models import score_street
from deltarig.training.held_out import own_data, seen, split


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


def mapped(folder, ride, norths_m, has_fixes=True):
    """Write frames as the map labels them, of a ride that goes along a meridian. They are ten seconds apart."""
    for number, north_m in enumerate(norths_m):
        about = {
            "source": MODEL_LABELLED,
            "ride": ride,
            "stamp_ns": number * 10**10,
            "has_sidewalk": True,
            "teacher": "T",
        }
        about |= {
            "world_m": [0, north_m - norths_m[0]],
            "lat_lon_deg": [52 + north_m / 111_267, 4] if has_fixes else None,
        }
        LabelledFrame(folder, "lidar", f"{ride}-{number}-{north_m}").write(np.ones((1, 4)), np.ones(1), about)
    return labelled(folder, "lidar")


def places(part):
    return sorted((each.about["ride"], int(each.name.rpartition("-")[2])) for each in part)


def test_the_last_ride_is_set_aside_if_it_took_other_streets(tmp_path):
    mapped(tmp_path, "a", range(0, 160, 20))
    taught, others, aside = split(mapped(tmp_path, "b", [500, 520]))
    assert (len(taught), others, places(aside)) == (8, [], [("b", 500), ("b", 520)])


def test_a_second_pass_of_a_street_that_is_set_aside_is_not_taught(tmp_path):
    mapped(tmp_path, "a", range(0, 100, 20))
    taught, _, aside = split(mapped(tmp_path, "b", range(80, -1, -20)))
    assert places(aside) == [("a", 0), ("b", 0)]
    assert {north_m for _, north_m in places(taught)} == {40, 60, 80}


def test_one_ride_with_no_fixes_sets_its_end_aside_and_joins_the_clicked_frames(tmp_path):
    clicked = frames_at(tmp_path, {0: "clicked", 10: "clicked"})
    checked, unchecked, aside = split(clicked + mapped(tmp_path, "a", range(0, 100, 20), has_fixes=False))
    assert (checked, aside[0]) == (clicked[:1], clicked[1])
    assert (places(unchecked), places(aside[1:])) == ([("a", 0), ("a", 20), ("a", 40)], [("a", 80)])
    assert [each["name"] for each in own_data(checked + unchecked)] == [
        "Own frames: 1 clicked",
        "Own frames: 3 model-labelled by the survey's map of their rides, from T",
    ]


def test_too_short_a_ride_leaves_nothing_to_teach(tmp_path):
    with pytest.raises(InputError, match="too little sidewalk"):
        split(mapped(tmp_path, "a", [0, 10, 20]))
