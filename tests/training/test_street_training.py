from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("torch")

import torch

from deltarig.cli.train import train
from deltarig.core.errors import InputError
from deltarig.offline import open_ride
from deltarig.offline.labels.folder import MODEL_LABELLED, UNKNOWN, LabelledFrame
from deltarig.perception.model import load_model
from deltarig.perception.sidewalk_classes import BACKGROUND, BIKE_LANE, CLASSES, PERSON, ROAD, SIDEWALK
from deltarig.perception.street import segment_picture
from deltarig.sim.rig import Rig
from deltarig.training.street.__main__ import figures_of
from deltarig.training.street.augment import augment
from deltarig.training.street.class_tables import TABLES, as_ours
from deltarig.training.street.data import PUBLIC, Frames, public, simulated
from deltarig.training.street.fit import Stage, Trainer, loss_of
from deltarig.training.street.start import from_model
from deltarig.training.street.teacher import with_gaps_filled, with_things_restored
from helpers.commands import facts, more_on_disk
from helpers.support import real_data


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def views():
    return list(simulated(4, first_seed=1))


def folder_of(folder, pairs, source="clicked"):
    for number, (rgb, classes) in enumerate(pairs):
        LabelledFrame(folder, "camera", f"{source}-{number}").write(rgb, classes, {"source": source})
    return folder


def small_network():
    torch.manual_seed(0)
    return torch.nn.Conv2d(3, len(CLASSES), 4, 4)


def quiet(_):
    pass


def test_labels_become_a_model_that_the_daemon_records_with(views, tmp_path, monkeypatch):
    rgb, classes = views[-1]
    negatives = folder_of(tmp_path / "labels", [(255 - rgb, classes)] * 2)  # so that a few steps are sure to gain
    card = facts("train", "street", negatives, "--out", tmp_path / "a.onnx", "--steps", 4)
    ours = load_model("street")
    assert card["sha256"] != card["training"]["start"] == ours.sha256
    assert card["licence"] == ours.card["licence"] and "bike_lane" in card["classes_without_real_data"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "a.onnx", "labels"]
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "deltarig").mkdir()
    (tmp_path / "deltarig/models.toml").write_text('[perception.models]\nstreet = "../a.onnx"\n')
    named, by_the_desk = from_model(tmp_path / "a.onnx"), from_model(None)  # so it can learn on in its turn
    assert named.card == by_the_desk.card == card
    assert all(map(torch.equal, named.network.parameters(), by_the_desk.network.parameters()))
    perception = {"steps": ["street"], "models": {"street": str(tmp_path / "a.onnx")}}
    with Rig(["camera"], device_options={"view_hz": 0.25}, perception=perception) as rig:
        rig.start_daemon()
        rig.await_processes()
        rig.power_on()
        more_on_disk(rig, "street")
        rig.stop()
        assert {mask.trailer.model for mask in open_ride(rig.ride).records("street")} == {card["sha256"]}


def test_the_same_command_tunes_the_lidars_model(tmp_path):
    ground_m = np.random.default_rng(0).uniform((-15, -15, -1.02, 0), (15, 15, -1, 1), (5000, 4))
    for name in "ab":
        classes = np.where(ground_m[:, 1] > 2, ROAD, SIDEWALK)
        LabelledFrame(tmp_path, "lidar", name).write(ground_m, classes, {"source": "clicked"})
    train("sidewalk", [tmp_path], out=tmp_path / "a.onnx", steps=1)
    assert load_model("sidewalk", tmp_path / "a.onnx").output_shape == load_model("sidewalk").output_shape


def test_the_weights_come_back_from_the_onnx_file(views):
    picture = Frames.of(views[:1]).pictures / 255
    with torch.no_grad():
        assert np.allclose(from_model(None).network(picture), load_model("street").run(picture.numpy()), atol=0.01)


def test_a_segformer_learns_in_stages_from_public_simulated_and_model_labelled_frames(views, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    transformers.SegformerModel(transformers.SegformerConfig(**sizes)).save_pretrained(tmp_path / "tiny")
    labels = folder_of(folder_of(tmp_path / "labels", views), views[:1], MODEL_LABELLED)
    for part, array in {"images": views[0][0], "masks": np.full_like(views[0][1], 7)}.items():
        (tmp_path / "vistas" / part).mkdir(parents=True)
        Image.fromarray(array).save(tmp_path / "vistas" / part / "a.png")
    more = {"backbone": str(tmp_path / "tiny"), "public": [f"Mapillary={tmp_path / 'vistas'}"], "simulated": 1}
    train("street", [labels], out=tmp_path / "a.onnx", steps=1, **more)
    model = load_model("street", tmp_path / "a.onnx")
    stages = [check["stage"] for check in model.card["training"]["checks"]]
    assert stages == ["start", "public and simulated", MODEL_LABELLED, "most trusted"]
    assert "bike_lane" not in model.card["classes_without_real_data"]
    assert segment_picture(model, views[0][0]).shape == views[0][1].shape
    with pytest.raises(InputError, match="use --backbone"):
        from_model(tmp_path / "a.onnx")


def test_a_run_that_is_cut_off_resumes_to_the_same_weights(views, tmp_path):
    def cut(line):
        if "step 3" in line:
            raise KeyboardInterrupt

    stages, said = [Stage("one", [(Frames.of(views), 1)], 4, 0.05, selects=False)], []
    trainer = partial(Trainer, held_out=Frames.of(views[:1]))
    (whole := trainer(small_network(), checkpoint=tmp_path / "whole.pt", say=quiet)).run(stages)
    with pytest.raises(KeyboardInterrupt):
        trainer(small_network(), checkpoint=tmp_path / "cut.pt", say=cut).run(stages)
    (resumed := trainer(small_network(), checkpoint=tmp_path / "cut.pt", say=said.append)).run(stages)
    assert said[0] == "resuming at step 2 of stage 1"
    assert torch.equal(resumed.kept.weight, whole.kept.weight)
    assert not torch.equal(whole.kept.weight, small_network().weight)


def test_labels_that_only_mislead_stop_early_and_change_nothing(views, tmp_path):
    wrong = Frames.of((rgb, np.full_like(classes, SIDEWALK)) for rgb, classes in views[:1])
    right = Frames.of((rgb, np.full_like(classes, ROAD)) for rgb, classes in views[:1])
    trainer = Trainer(small_network(), right, tmp_path / "checkpoint.pt", quiet)
    trainer.run([Stage("wrong", [(wrong, 1)], 10, 0.5, patience=2)])
    assert trainer.progress.history[-1]["step"] == 2
    assert torch.equal(trainer.kept.weight, small_network().weight)


def test_augmented_classes_stay_on_their_pixels():
    classes = np.kron(np.indices((4, 4)).sum(0) % 2, np.ones((96, 128))).astype(np.uint8)
    torch.manual_seed(0)
    pictures, moved = augment(*Frames.of([(np.dstack([classes * 255] * 3), classes)] * 8), (128, 160), 0)
    for picture, mask in zip(pictures[:, 1, ::2, ::2], moved, strict=True):
        assert ((picture > picture.max() / 2) == mask)[mask != UNKNOWN].float().mean() > 0.97


def test_unknown_pixels_teach_nothing():
    scores = torch.randn(1, len(CLASSES), 1, 2, requires_grad=True)
    loss_of(scores, torch.tensor([[[ROAD, UNKNOWN]]])).backward()
    assert scores.grad[0, ROAD, 0, 0] < 0 and not scores.grad[..., 1].any()
    assert loss_of(scores, torch.full((1, 1, 2), UNKNOWN)) == 0


def road_or_person(*person):
    chances = torch.zeros(len(CLASSES), len(person))
    chances[PERSON], chances[ROAD] = torch.tensor(person), 1 - torch.tensor(person)
    return chances


def test_a_person_who_was_painted_over_is_restored_and_a_doubtful_one_teaches_nothing():
    restored = with_things_restored(torch.full((3,), SIDEWALK).byte(), road_or_person(0.1, 0.5, 0.9))
    assert restored.tolist() == [SIDEWALK, UNKNOWN, PERSON]


def test_the_teacher_fills_gaps_where_it_is_sure_and_changes_no_label():
    filled = with_gaps_filled(torch.tensor([SIDEWALK, UNKNOWN, UNKNOWN]).byte(), road_or_person(0.1, 0.5, 0.1))
    assert filled.tolist() == [SIDEWALK, UNKNOWN, ROAD]


def test_labelmefacade_is_split_by_folder_and_scored_on_the_ground_alone():
    names = ["static_barcelona_night__a.jpg", "madrid_static__b.jpg", "paris_static__c.jpg", "boston__madrid.jpg"]
    assert [PUBLIC["labelmefacade"].part_of(Path(name)) for name in names] == ["test", "test", "validation", "train"]
    pairs = public(real_data("images").parent, "labelmefacade", "test")
    assert len(pairs) == 54
    assert {number for _, classes in pairs for number in np.unique(classes)} == {ROAD, SIDEWALK, UNKNOWN}


def test_the_tables_give_each_number_one_class():
    for table in TABLES.values():
        numbers = [number for theirs in table.values() for number in theirs]
        assert len(numbers) == len(set(numbers))
    assert as_ours(np.array([13, 15, 7, 27, 65]), "mapillary").tolist() == [ROAD, SIDEWALK, BIKE_LANE, BACKGROUND, 255]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"out": "a.json"}, "end in .onnx"),
        ({"out": "old.onnx"}, "exists already"),
        ({"task": "sidewalk"}, "no lidar labels"),
        ({"public": ["coco=here"]}, "one of camvid"),
        ({"backbone": "old.json/x.safetensors"}, "cannot load"),
        ({"frames": 1}, "2 or more"),
        ({"only": SIDEWALK}, "no road labelled"),
    ],
)
def test_a_mistake_is_refused_before_any_training(views, tmp_path, options, complaint):
    (tmp_path / "old.json").write_text("{}")
    options = {"task": "street", "out": "a.onnx", "frames": 2, "only": None} | options
    only, pairs = options.pop("only"), views[: options.pop("frames")]
    labels = folder_of(tmp_path / "labels", [(rgb, np.full_like(mask, only) if only else mask) for rgb, mask in pairs])
    with pytest.raises(InputError, match=complaint):
        train(**options | {"folders": [labels], "out": tmp_path / options["out"]})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels", "old.json"]


def test_the_cards_figures_are_those_of_the_shipped_file_and_code():
    model = load_model("street")
    measured = figures_of(model, public(real_data("images").parent, "kitti_semantics", "test"))
    assert measured["iou"] == pytest.approx(model.card["figures"]["kitti_semantics"]["iou"], abs=0.003)
