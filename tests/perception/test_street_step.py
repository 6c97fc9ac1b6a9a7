import io
import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from av import VideoFrame
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import InputError
from deltarig.core.records import Stamps
from deltarig.core.source import Sink, Source
from deltarig.drivers.video.encoders import X264
from deltarig.drivers.video.frames import VideoWriter
from deltarig.drivers.video.pictures import Scaler
from deltarig.kernels.best_class import best_class
from deltarig.offline.align.video import AlignedVideo
from deltarig.offline.exports.dataset.files import SampleFiles
from deltarig.perception.files import read_photo
from deltarig.perception.masks import read_mask
from deltarig.perception.model import load_model
from deltarig.perception.runner import Runner
from deltarig.perception.sidewalk_classes import SIDEWALK
from deltarig.perception.street import infer_file, segment_picture, table
from deltarig.sim.camera import MOUNT_M, pixel_rays
from deltarig.sim.scene import Scene
from helpers.commands import facts, refused

FPS, ORIENTATION = 5, 0x112


@pytest.fixture(scope="module")
def model():
    return load_model("street")


@pytest.fixture(scope="module")
def view():
    """Of a street that no model was trained on. Its height is odd, as a stereo camera's is."""
    return Scene().cast(1.0, pixel_rays()[1:], MOUNT_M)


def sidewalk_iou(classes, truth):
    return np.sum((classes == SIDEWALK) & (truth == SIDEWALK)) / np.sum((classes == SIDEWALK) | (truth == SIDEWALK))


def video_of(rgb, seconds, **info):
    source, (height, width, _) = Source("rear", Sink()), rgb.shape
    scaler = Scaler(width, height)
    outlet = source.open("camera", {"format": "h264", "width": width, "height": height, **info})
    writer = VideoWriter(outlet, X264(scaler.width, scaler.height, FPS, 10**6), FPS)
    for number in range(seconds * FPS):
        writer.write(scaler(VideoFrame.from_ndarray(rgb, "rgb24")), Stamps.unfitted([number * SECOND_NS // FPS]))
    writer.close()
    return [record for record in source.sink.records if record.channel.kind == "camera"]


def masks_and_losses(frames):
    source = Source("street", Sink(), lambda: 0)
    runner = Runner("street", source, ["rear"])
    for frame in frames:
        runner.feed(frame)
    runner.finish()
    source.close()
    masks = [record for record in source.sink.records if record.channel.kind == "street"]
    return masks, sum(each.message.loss.readings for each in source.sink.records if each.channel.kind == "events")


def test_each_key_frame_gives_a_mask_of_the_left_eye_that_names_its_input_and_model(model, view):
    frames = video_of(np.hstack([view.rgb, view.rgb[::-1]]), 2)
    (masks, lost), keys = masks_and_losses(frames), [frame for frame in frames if frame.key]
    assert 2 <= len(keys) < len(frames) and lost == 0
    assert [list(mask.trailer.inputs) for mask in masks] == [[frame.identity] for frame in keys]
    mask, classes = masks[1], read_mask(masks[1])
    assert (mask.channel.stream, mask.trailer.model, mask.stamp_ns) == ("rear_street", model.sha256, keys[1].stamp_ns)
    assert json.loads(mask.channel.info) == model.card
    assert sidewalk_iou(classes, view.label) > 0.85
    (row,) = table([mask])
    assert (row["frame"], row["sidewalk_pixels"]) == ([keys[1].sequence], [np.sum(classes == SIDEWALK)])


def test_an_imported_video_is_segmented_whole(view):
    masks, _ = masks_and_losses(video_of(view.rgb, 1, file="walk.mp4"))
    assert read_mask(masks[0]).shape == view.label.shape


def test_missed_and_damaged_frames_are_counted_and_the_step_goes_on(view):
    frames = video_of(view.rgb, 4)
    message = frames[0].message
    message.data = message.data[:12]
    masks, lost = masks_and_losses([replace(frames[0], payload=message.SerializeToString()), *frames[2 * FPS :]])
    assert lost == 3 and len(masks) == sum(frame.key for frame in frames[2 * FPS :])


@given(st.integers(0, 99), st.tuples(*[st.integers(1, 9)] * 2), st.tuples(*[st.integers(9, 40)] * 2))
def test_the_best_class_is_that_of_the_enlarged_scores(seed, coarse, size):
    scores = np.random.default_rng(seed).normal(size=(4, *coarse)).astype(np.float32)
    enlarged = np.stack([Image.fromarray(each).resize(size[::-1], Image.Resampling.BILINEAR) for each in scores])
    chosen = np.take_along_axis(enlarged, best_class(scores, *size)[None], 0)[0]
    assert chosen == pytest.approx(enlarged.max(0), abs=1e-4)


@pytest.mark.parametrize(("tag", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_a_turned_photo_gives_the_classes_of_the_upright_one(model, view, tmp_path, tag, turns):
    exif = Image.Exif()
    exif[ORIENTATION] = tag
    Image.fromarray(np.rot90(view.rgb, turns)).save(tmp_path / "turned.png", exif=exif)
    result = infer_file(model, tmp_path / "turned.png", tmp_path / "out")
    assert np.array_equal(Image.open(result["output"]), segment_picture(model, view.rgb))


def test_grey_of_16_bits_reads_as_grey_of_8(view, tmp_path):
    Image.fromarray(view.rgb[..., 1].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert np.array_equal(read_photo(tmp_path / "deep.png")[..., 0], view.rgb[..., 1])


def test_infer_takes_a_4k_photo_and_never_writes_over_its_input(view, tmp_path):
    Image.fromarray(view.rgb).resize((3840, 2160)).save(tmp_path / "big one.JPG")
    (result,) = facts("infer", "sidewalk", tmp_path / "big one.JPG", "--out", tmp_path)
    mask = Image.open(tmp_path / "big one.png")
    assert mask.size == (result["width"], result["height"]) == (3840, 2160)
    assert sidewalk_iou(np.asarray(mask.resize(view.label.shape[::-1])), view.label) > 0.85
    assert "would replace" in refused("infer", "sidewalk", tmp_path / "big one.png", "--out", tmp_path)


def test_a_data_set_has_a_mask_for_the_action_cameras_frame(model, view, tmp_path):
    video = SimpleNamespace(covers=lambda _: True, _shown=lambda rgb: rgb)
    video._decoded = lambda stamps: [(each, view.rgb) for each in stamps]
    video.segmented_at = partial(AlignedVideo.segmented_at, video)
    ((_, cells),) = SampleFiles(SimpleNamespace(videos=[video]), tmp_path, Path()).video_frames([5])
    assert np.array_equal(Image.open(tmp_path / cells["video_mask"]), segment_picture(model, view.rgb))
    assert Image.open(tmp_path / cells["video_frame"]).size == view.label.shape[::-1]


def jpeg():
    Image.effect_noise((24, 16), 60).save(file := io.BytesIO(), "jpeg")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(None, "No such file"), (b"", "not a JPEG"), (jpeg()[:-40], "truncated"), (b"P6 9000 9000 255 ", "80 million")],
    ids=["missing", "empty", "cut", "huge"],
)
def test_a_file_that_is_no_photo_gets_one_line_and_writes_nothing(model, tmp_path, content, complaint):
    if content is not None:
        (tmp_path / "photo.jpg").write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        infer_file(model, tmp_path / "photo.jpg", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@given(st.integers(0, 400), st.binary(max_size=2))
def test_any_changed_photo_is_read_or_refused(tmp_path, place, other):
    (tmp_path / "any.jpg").write_bytes(jpeg()[:place] + other + jpeg()[place + 1 :])
    with suppress(InputError):
        assert read_photo(tmp_path / "any.jpg").shape[2] == 3
