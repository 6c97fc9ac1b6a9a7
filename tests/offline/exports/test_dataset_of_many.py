"""A data set of many rides: its splits, its privacy, and reading it back to train on."""

import shutil
import subprocess

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from deltarig.core.errors import InputError
from deltarig.offline import open_ride
from deltarig.offline.export import Options, export
from deltarig.offline.exports.dataset.index import write_index
from deltarig.offline.exports.dataset.splits import APART_M, add_splits, splits_of
from deltarig.offline.geometry import distance_m
from deltarig.offline.labels.data_set import samples_to_learn
from deltarig.perception.masks import mask_png
from deltarig.sim.reception import RTK
from deltarig.sim.stored import store_ride
from deltarig.training import held_out
from helpers.commands import deltarig, refused


def index_of(folder):
    return pyarrow.parquet.read_table(folder / "index.parquet").to_pylist()


@pytest.fixture(scope="module")
def twice_ridden(tmp_path_factory):
    """A log folder with two rides of one street."""
    log_dir = tmp_path_factory.mktemp("log")
    for unit in "one", "two":
        store_ride(log_dir, 130, ["gnss"], unit=unit, reception=RTK)
    return log_dir


def test_a_street_that_was_ridden_twice_is_in_one_split(twice_ridden, tmp_path):
    deltarig("export", twice_ridden, "--format", "dataset", "--out", tmp_path, "--author", "Delft")
    samples, names = index_of(tmp_path), {path.name for path in twice_ridden.glob("0*")}
    places = {}
    for split in "train", "validation", "test":
        assert {row["ride"] for row in samples if row["split"] == split} == names
        places[split] = np.array([[row["lat_deg"], row["lon_deg"]] for row in samples if row["split"] == split])
    for other in "validation", "test":
        assert distance_m(*places["train"].T[:, :, None], *places[other].T).min() >= APART_M
        assert len(places[other]) / len(samples) == pytest.approx(0.15, abs=0.02)
    sheet = (tmp_path / "DATASHEET.md").read_text()
    assert "| Rides | 2 |" in sheet and "| Author | Delft |" in sheet and all(f"Ride {n}" in sheet for n in names)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=tmp_path, check=True)


def test_what_is_for_one_ride_is_refused_for_many(twice_ridden, tmp_path):
    assert "only a dataset" in refused("export", twice_ridden, "--format", "csv", "--out", tmp_path)
    assert "for one ride" in refused("export", twice_ridden, "--format", "dataset", "--end", "9", "--out", tmp_path)
    ride = open_ride(next(twice_ridden.glob("0*")))
    with pytest.raises(InputError, match="two of the rides"):
        export([ride, ride], "dataset", tmp_path)


@given(st.lists(st.tuples(st.floats(-900, 900), st.floats(-900, 900)), min_size=1, max_size=60))
def test_training_never_comes_near_the_other_splits(places):
    positions_m = np.array(places)
    splits = np.array(splits_of(positions_m, len(places)))
    train_m, others_m = positions_m[splits == "train"], positions_m[np.isin(splits, ["validation", "test"])]
    assert len(others_m) and (np.linalg.norm(train_m[:, None] - others_m, axis=2) > APART_M - 1e-6).all()


def test_a_ride_with_no_fixes_is_in_no_split_and_a_small_area_is_all_for_training():
    street = [{"ride": "a", "lat_deg": 52 + n / 10_000, "lon_deg": 4.0} for n in range(100)]
    unplaced, clip = {"ride": "b", "lat_deg": None}, dict(street[-1])
    assert "no fixes" in add_splits([*street, unplaced], [clip])[0]
    assert [row["split"] for row in (*street[::33], unplaced, clip)] == [
        "validation",
        "train",
        "train",
        "test",
        None,
        "test",
    ]
    assert "too small" in add_splits(street[:5], [])[0] and {row["split"] for row in street[:5]} == {"train"}


@pytest.fixture(scope="module")
def made(stored_ride, twice_ridden, tmp_path_factory):
    rides = [open_ride(stored_ride).between(0, 3).only("camera", "lidar"), open_ride(next(twice_ridden.glob("0*")))]
    export(rides, "dataset", out := tmp_path_factory.mktemp("set"))
    return out


@pytest.fixture
def with_files(made, tmp_path):
    return shutil.copytree(made, tmp_path / "set")


def test_a_data_set_is_anonymous_unless_the_user_says_no(with_files, stored_ride, tmp_path):
    export(open_ride(stored_ride).between(0, 3).only("camera"), "dataset", tmp_path / "sharp", Options(anonymize=False))
    pairs = list(zip(index_of(with_files), index_of(tmp_path / "sharp"), strict=False))
    assert any(
        (with_files / usual["camera_left"]).read_bytes() != (tmp_path / "sharp" / sharp["camera_left"]).read_bytes()
        for usual, sharp in pairs
    )
    assert "are blurred" in (with_files / "DATASHEET.md").read_text()
    assert "Nothing is anonymised" in (tmp_path / "sharp/DATASHEET.md").read_text()


def test_a_data_set_reads_back_as_labels_and_an_edited_mask_counts_as_checked(with_files):
    pictures, scans = samples_to_learn(with_files, "camera"), samples_to_learn(with_files, "lidar")
    assert len(pictures) == len(scans) == sum(bool(row["camera_left"]) for row in index_of(with_files)) > 1
    points, classes = scans[0].read()
    assert points.shape == (len(classes), 4) and len(set(classes)) > 2
    assert {each.about["source"] for each in pictures} == {"model-labelled"}
    pictures[1].classes_file.write_bytes(mask_png(np.zeros_like(np.asarray(Image.open(pictures[1].classes_file)))))
    assert [each.about["source"] for each in samples_to_learn(with_files, "camera")[:2]] == [
        "model-labelled",
        "imported",
    ]


def test_training_holds_out_the_validation_split_and_never_sees_the_test(with_files):
    rows = [row for row in index_of(with_files) if row["lidar_cloud"]][:1] * 3
    splits = "train", "validation", "test"
    rows = [
        row | {"split": split, "stamp_ns": n * 10**10} for n, (row, split) in enumerate(zip(rows, splits, strict=True))
    ]
    write_index(rows, with_files / "index")
    taught, others, held = held_out.split(samples_to_learn(with_files, "lidar"))
    assert [[each.about["split"] for each in part] for part in (taught, others, held)] == [
        ["train"],
        [],
        ["validation"],
    ]
