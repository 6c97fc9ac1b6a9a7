"""cvat_instances.json was written by Datumaro 1.13, which is what CVAT exports with."""

import json
import shutil
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from deltarig.core.errors import InputError
from deltarig.offline.labels.coco import export_coco, import_coco
from deltarig.offline.labels.folder import MODEL_LABELLED, UNKNOWN, LabelledFrame, labelled
from deltarig.offline.labels.shapes import mask_of_polygon, mask_of_runs, runs_of
from deltarig.perception.sidewalk_classes import PERSON, ROAD, SIDEWALK, TRAFFIC_LIGHT
from helpers.commands import facts, refused
from helpers.rides import contents

SAMPLE = Path(__file__).with_name("cvat_instances.json")
MASKS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40))


def from_cvat(folder, change=lambda coco: None, grey=90):
    coco = json.loads(SAMPLE.read_bytes())
    change(coco)
    for part in ("annotations", "images/default"):
        (folder / part).mkdir(parents=True)
    (folder / "annotations/instances_default.json").write_text(json.dumps(coco))
    Image.new("RGB", (16, 12), (grey,) * 3).save(folder / "images/default/frame_000000.png")
    return folder


def drawn():
    classes = np.full((12, 16), UNKNOWN)
    classes[2:9, 3:7] = classes[:, 12:] = SIDEWALK
    classes[4, 4], classes[1:5, 8:11] = UNKNOWN, TRAFFIC_LIGHT
    return classes


@given(MASKS)
def test_runs_give_the_mask_back(mask):
    runs = runs_of(mask)
    assert np.array_equal(mask_of_runs(runs, mask.shape), mask)
    assert sum(runs[1::2]) == mask.sum() and all(runs[1:])


@given(st.text("0123@APQo/~", max_size=12) | st.lists(st.integers(-2, 8) | st.integers(), max_size=5))
def test_any_runs_give_a_mask_or_a_refusal(runs):
    try:
        assert mask_of_runs(runs, (2, 3)).shape == (2, 3)
    except InputError as error:
        assert "run lengths" in str(error)


def test_runs_as_pycocotools_writes_them():
    mask = np.zeros((100, 90), bool)
    mask[10:80, 5:8] = mask[20:25, 8:60:25] = True
    assert np.array_equal(mask_of_runs("n?V2n0000:oMg\\2000Xe0", mask.shape), mask)


@given(st.lists(st.integers(-5, 25), min_size=4, max_size=4))
def test_a_rectangle_covers_just_its_pixels(ends):
    (x0, x1), (y0, y1) = sorted(ends[:2]), sorted(ends[2:])
    rows, columns = np.indices((12, 16))
    inside = (x0 <= columns) & (columns < x1) & (y0 <= rows) & (rows < y1)
    assert np.array_equal(mask_of_polygon([x0, y0, x1, y0, x1, y1, x0, y1], (12, 16)), inside)


def test_a_slanted_edge_goes_by_the_pixels_centres():
    assert np.array_equal(mask_of_polygon([0, 0, 8, 4, 0, 4], (4, 8)).sum(axis=1), [1, 3, 5, 7])


def test_cvats_zip_comes_in_with_masks_polygons_and_names_in_any_case(tmp_path):
    archive = shutil.make_archive(tmp_path / "task", "zip", from_cvat(tmp_path / "cvat"))
    counts = facts("label", "--out", tmp_path / "labels", "--from-coco", archive)
    assert counts == {"changed": 1, "unchanged": 0, "without_shapes": 0, "boxes_left_out": 1}
    (frame,) = labelled(tmp_path / "labels", "camera")
    assert np.array_equal(frame.read()[1], drawn()) and frame.about["source"] == "imported"
    assert "it exists" in refused("label", "--out", tmp_path / "labels", "--to-coco", archive)


def test_a_small_shape_lies_over_a_large_one_whatever_their_order(tmp_path):
    def all_road(coco):
        coco["categories"][2]["name"] = " ROAD"
        coco["annotations"][2]["segmentation"] = [[0, 0, 16, 0, 16, 12, 0, 12]]

    import_coco(from_cvat(tmp_path / "cvat", all_road), tmp_path)
    assert np.array_equal(labelled(tmp_path, "camera")[0].read()[1], np.where(drawn() == UNKNOWN, ROAD, drawn()))


def test_a_round_trip_loses_nothing_and_does_not_promote_a_models_guess(tmp_path):
    frame = LabelledFrame(tmp_path / "labels", "camera", "a.b")
    classes = np.random.default_rng(0).choice([0, PERSON, 8, UNKNOWN], (12, 16))
    frame.write(np.zeros((12, 16, 3), np.uint8), classes, {"source": MODEL_LABELLED})
    export_coco(frame.folder, tmp_path / "out.zip")
    assert zipfile.ZipFile(tmp_path / "out.zip").namelist() == [
        "images/default/camera/a.b.jpg",
        "annotations/instances_default.json",
    ]
    assert import_coco(tmp_path / "out.zip", frame.folder)["unchanged"] == 1
    assert frame.about["source"] == MODEL_LABELLED
    import_coco(tmp_path / "out.zip", tmp_path / "fresh")
    assert np.array_equal(labelled(tmp_path / "fresh", "camera")[0].read()[1], classes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda coco: coco["categories"][0].update(name="pavement"), "'pavement' is no class"),
        (lambda coco: coco["annotations"][0]["segmentation"]["counts"].pop(), "do not make up 16x12"),
        (lambda coco: coco["annotations"][1].update(segmentation=[[1, 2, 3]]), "not 3 numbers"),
        (lambda coco: coco["annotations"][1].update(image_id=7), "unlisted image"),
        (lambda coco: coco["annotations"][1].update(category_id=0), "category is not listed"),
        (lambda coco: coco["images"][0].update(file_name="../other.png"), "with its images"),
        (lambda coco: coco["images"][0].update(file_name="lidar/scan.png"), "its points are not in"),
        (lambda coco: coco["images"][0].update(width=10**6), "images.0.width"),
        (lambda coco: coco.pop("annotations"), "not COCO"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause_and_changes_nothing(tmp_path, change, cause):
    import_coco(from_cvat(tmp_path / "good"), tmp_path / "labels")
    before = contents(tmp_path / "labels")
    with pytest.raises(InputError, match=cause):
        import_coco(from_cvat(tmp_path / "bad", change), tmp_path / "labels")
    assert contents(tmp_path / "labels") == before


def test_another_videos_frame_of_the_same_name_is_refused(tmp_path):
    import_coco(from_cvat(tmp_path / "one"), tmp_path / "labels")
    with pytest.raises(InputError, match="another picture of that name"):
        import_coco(from_cvat(tmp_path / "other", grey=200), tmp_path / "labels")


def test_an_untouched_export_does_not_undo_newer_work(tmp_path):
    frame, rgb = LabelledFrame(tmp_path / "labels", "camera", "a"), np.zeros((8, 8, 3), np.uint8)
    frame.write(rgb, np.ones((8, 8), np.uint8), {"source": "model-labelled"})
    export_coco(frame.folder, tmp_path / "out")
    frame.write(rgb, np.full((8, 8), 2, np.uint8), {"source": "clicked"})
    assert import_coco(tmp_path / "out", frame.folder)["unchanged"] == 1
    assert (frame.read()[1] == 2).all()


def coco_zip(path, greys, spelled=str):
    """A zip of grey pictures by subset and name, each with a label. `spelled` gives the names of its members."""
    sample = json.loads(SAMPLE.read_bytes())
    with zipfile.ZipFile(path, "w") as archive:
        for subset, named in greys.items():
            images = [sample["images"][0] | {"id": id, "file_name": name} for id, name in enumerate(named)]
            shapes = [sample["annotations"][0] | {"image_id": id} for id in range(len(named))]
            listing = sample | {"images": images, "annotations": shapes}
            archive.writestr(f"annotations/instances_{subset}.json", json.dumps(listing))
            for name, grey in named.items():
                with archive.open(spelled(f"images/{subset}/{name}"), "w") as file:
                    Image.new("RGB", (16, 12), (grey,) * 3).save(file, "png")
    return path


def greys_in(folder):
    return {frame.name: frame.read()[0].mean() for frame in labelled(folder, "camera")}


@pytest.mark.parametrize("name", ["Screenshot at 9.41\u202fAM", "Caf\xe9\xa0Stra\xdfe", "\u6b69\u9053\u3000\u200d1"])
def test_any_name_comes_in_even_as_a_mac_zips_it(tmp_path, name):
    def as_a_mac_does(member):
        return unicodedata.normalize("NFD", member).encode().decode("cp437")

    for number, spelled in enumerate([str, as_a_mac_does]):
        import_coco(coco_zip(tmp_path / "a.zip", {"default": {f"{name}.png": 90}}, spelled), tmp_path / str(number))
        assert greys_in(tmp_path / str(number)) == {name: 90}


def test_images_of_one_name_keep_their_own_pictures_and_are_known_again(tmp_path):
    train = {"frame_0.png": 10, "a/x.png": 50, "b/X.png": 90, "y.png": 130, "y.jpg": 170, "z.png": 210}
    labels, both = tmp_path / "labels", coco_zip(tmp_path / "both.zip", {"Train": train, "Test": {"frame_0.png": 250}})
    import_coco(coco_zip(tmp_path / "first.zip", {"Train": {"frame_0.png": 10}}), labels)
    assert import_coco(both, labels)["changed"] == 6
    names = "frame_0", "Train-a-x", "Train-b-X", "Train-y-png", "Train-y-jpg", "z", "Test-frame_0"
    assert greys_in(labels) == dict(zip(names, range(10, 251, 40), strict=True))
    assert import_coco(both, labels)["unchanged"] == 7
    assert import_coco(coco_zip(tmp_path / "part.zip", {"Test": {"frame_0.png": 250}}), labels)["unchanged"] == 1


def test_the_companions_that_a_mac_leaves_are_not_frames(tmp_path):
    labels = tmp_path / "labels"
    import_coco(from_cvat(tmp_path / "cvat"), labels)
    export_coco(labels, tmp_path / "before.zip")
    for path in [*labels.rglob("*"), labels / "edits/camera/gone.pending"]:
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7" + bytes(4092))
    assert greys_in(labels) == {"frame_000000": 90}
    assert facts("label", "--out", labels, "--to-coco", tmp_path / "after.zip") == {"frames": 1}
    assert facts("label", "--out", labels, "--from-coco", tmp_path / "after.zip")["unchanged"] == 1
