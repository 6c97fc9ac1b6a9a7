import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from itertools import groupby

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from deltarig.core.clock import DeviceClock
from deltarig.core.errors import DeviceError, InputError
from deltarig.core.records import Stamps
from deltarig.core.source import Sink, Source
from deltarig.drivers.video import encoders as video_encoders
from deltarig.drivers.video import live
from deltarig.drivers.video.encoders import X264, GStreamer, choose_encoder
from deltarig.drivers.video.files import export_raw, open_video, table
from deltarig.drivers.video.frames import LensWatch, VideoWriter, is_blank
from deltarig.drivers.video.pictures import Scaler
from helpers.align_support import ffmpeg
from helpers.support import real_data, records_of, wait_for
from helpers.video_support import HEIGHT, WIDTH, decode_file, decode_records, losses, number_of, numbered

FPS = 58
START_NS = 10**12


@dataclass
class TightSink(Sink):
    full: bool = False

    def has_room(self, channel):
        return channel.kind == "events" or not self.full


def stamp_of(number):
    return START_NS + number * 10**9 // FPS


def written(numbers, encoder=X264, full=(), height=HEIGHT):
    source, scaler = Source("camera", TightSink()), Scaler(WIDTH, height)
    coder = encoder(scaler.width, scaler.height, FPS, 10**6)
    info = {"format": coder.format, "width": WIDTH, "height": height, "fps": FPS}
    writer = VideoWriter(source.open("camera", info), coder, FPS)
    for number in numbers:
        source.sink.full = number in full
        picture = scaler(av.VideoFrame.from_ndarray(numbered(number), format="rgb24"))
        writer.write(picture, Stamps.unfitted([stamp_of(number)]))
    writer.close()
    source.close()
    return source


def assert_decodes_and_adds_up(source, produced):
    records = records_of(source, "camera")
    assert [stamp_of(number_of(frame)) for frame in decode_records(records)] == [each.stamp_ns for each in records]
    assert len(records) + sum(loss.readings for loss in losses(source, "camera")) == produced


@pytest.fixture
def jetson(monkeypatch, tmp_path):
    """The Jetson's pipeline, with software in place of its two NVIDIA elements."""
    tool = shutil.which("gst-inspect-1.0")
    if not tool or any(subprocess.run([tool, "--exists", name]).returncode for name in ("x265enc", "gdppay")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs gstreamer1.0-tools and -plugins-bad")
    elements = (
        "videoconvert ! videoscale ! video/x-raw,format=I420,width={width},height={height} ! x265enc tune=zerolatency "
        "speed-preset=ultrafast key-int-max={key_frames} option-string=bframes=0:open-gop=0:pools=1"
    )
    monkeypatch.setattr(video_encoders, "JETSON_ELEMENTS", elements)
    monkeypatch.setattr(video_encoders, "JETSON_RELEASE", tmp_path)
    choose_encoder.cache_clear()
    yield
    choose_encoder.cache_clear()


def test_key_frames_come_every_second_even_when_frames_are_missing_and_decode_alone():
    records = records_of(written([*range(100), *range(100, 300, 2)]), "camera")
    keys = [record for record in records if record.key]
    assert keys[0] is records[0]
    assert 0.9e9 < min(np.diff([key.stamp_ns for key in keys])) <= max(np.diff([key.stamp_ns for key in keys])) <= 1e9
    assert all(stamp_of(number_of(decode_records([key])[0])) == key.stamp_ns for key in keys)


def test_an_odd_last_row_is_doubled_and_not_stretched():
    rgb = np.repeat(np.arange(HEIGHT, dtype=np.uint8) % 2 * 255, WIDTH * 3).reshape(HEIGHT, WIDTH, 3)
    picture = Scaler(WIDTH, HEIGHT)(av.VideoFrame.from_ndarray(rgb, format="rgb24"))
    assert picture[: HEIGHT + 1, 0].tolist() == [16, 235] * (HEIGHT // 2) + [16, 16]
    assert (picture[HEIGHT + 1 :] == 128).all()


@settings(max_examples=15)
@given(full=st.sets(st.integers(1, 69)))
def test_what_is_stored_decodes_whenever_the_recorder_has_no_room(full):
    source = written(range(70), full=full)
    assert_decodes_and_adds_up(source, 70)
    assert len(records_of(source, "camera")) == 70 - len(full)


def test_frames_that_build_on_one_that_found_no_room_are_shed_with_it():
    class Slow(X264):
        held = ()

        def encode(self, picture, key):
            ready, self.held = self.held, super().encode(picture, key)
            source.sink.full = self._count == 10
            return ready

        def close(self):
            return self.held

    source, scaler = Source("camera", TightSink()), Scaler(WIDTH, HEIGHT)
    writer = VideoWriter(source.open("camera"), Slow(scaler.width, scaler.height, FPS, 10**6), FPS)
    for number in range(20):
        source.sink.full = False
        writer.write(scaler(av.VideoFrame.from_ndarray(numbered(number))), Stamps.unfitted([stamp_of(number)]))
    writer.close()
    source.close()
    assert_decodes_and_adds_up(source, 20)
    assert len(records_of(source, "camera")) == 18


def test_gstreamer_gives_one_frame_per_message_and_an_mp4(jetson, tmp_path):
    assert choose_encoder(True) is GStreamer
    assert choose_encoder(False) is X264
    source = written(range(130), GStreamer)
    assert_decodes_and_adds_up(source, 130)
    records = records_of(source, "camera")
    keys = [record for record in records if record.key]
    assert max(np.diff([key.stamp_ns for key in keys])) <= 1e9
    assert stamp_of(number_of(decode_records(keys[-1:])[0])) == keys[-1].stamp_ns
    export_raw(records, tmp_path, "camera")
    assert [number_of(frame) for frame in decode_file(tmp_path / "camera.mp4")] == list(range(130))


def test_a_jetson_whose_encoder_fails_uses_software(jetson, monkeypatch):
    monkeypatch.setattr(video_encoders, "JETSON_ELEMENTS", "absent")
    assert choose_encoder(True) is X264
    with pytest.raises(DeviceError, match=r"encoder stopped.*absent"):
        written(range(100), GStreamer)


@pytest.mark.parametrize(("format", "size"), [("bgra", (192, 65)), ("yuyv422", (384, 130)), ("yuv420p", (198, 66))])
def test_the_pipeline_converts_and_scales_a_cameras_frames_and_leaves_no_files(jetson, format, size):
    encoder, packets = GStreamer(WIDTH, HEIGHT, FPS, 10**6), []
    for number in range(12):
        rgb = numbered(number, *size)
        rgb[-size[1] // 4 :] = 200, 30, 30
        packets += encoder.encode(av.VideoFrame.from_ndarray(rgb).reformat(format=format), key=False)
    assert not encoder._shared.address.exists()
    decoder = av.CodecContext.create("hevc", "r")
    frames = [frame for data in packets + encoder.close() for frame in decoder.decode(av.Packet(data))]
    frames += decoder.decode(None)
    assert [number_of(frame) for frame in frames] == list(range(12))
    picture = frames[0].to_ndarray(format="rgb24")
    assert picture.shape == (HEIGHT + 1, WIDTH, 3)
    assert picture[-1, 100].tolist() == pytest.approx([200, 30, 30], abs=20)


def test_software_in_the_hardwares_place_shows_and_gives_way_without_losing_a_frame(jetson, monkeypatch):
    monkeypatch.setattr(live, "FIRST_RETRY_S", 0)
    source, numbers = Source("camera", Sink()), iter(range(4096))
    video = live.LiveVideo(source, DeviceClock(), {"width": WIDTH, "height": HEIGHT, "fps": FPS}, 10**6, X264, True)

    def degraded():
        number = next(numbers)
        frame = av.VideoFrame.from_ndarray(numbered(number)).reformat(format="bgra")
        video.write(frame, Stamps.unfitted([stamp_of(number)]))
        return "encoder" in source.status.problems

    assert degraded()
    wait_for(lambda: not degraded())
    wait_for(lambda: degraded() or records_of(source, "camera")[-1].message.format == "h265")
    assert not losses(source, "camera")
    video._writer._encoder._process.kill()
    wait_for(degraded)
    degraded()
    video.close()
    source.close()
    runs = [list(run) for _, run in groupby(records_of(source, "camera"), lambda record: record.channel.run)]
    assert [run[0].message.format for run in runs[:3]] == ["h264", "h265", "h264"]
    stored = [number_of(frame) for run in runs for frame in decode_records(run)]
    assert stored[: len(runs[0]) + 1] == list(range(len(runs[0]) + 1))
    assert len(stored) + sum(loss.readings for loss in losses(source, "camera")) == next(numbers)


def test_the_mp4_has_true_times_through_missing_records_and_a_restart(tmp_path):
    first = records_of(written(range(120)), "camera")
    second = records_of(written(range(400, 470)), "camera")
    records = first[3:70] + first[71:] + second[:-5]  # the start was evicted, one is damaged, and the end is cut
    (note,) = export_raw(records, tmp_path, "camera")
    keys = [record.sequence for record in first if record.key]
    expected = [*range(keys[1], 70), *range(keys[2], 120), *range(400, 465)]
    assert f"{len(records) - len(expected)} frames left out" in note
    frames = decode_file(tmp_path / "camera.mp4")
    assert [number_of(frame) for frame in frames] == expected
    np.testing.assert_allclose([frame.time for frame in frames], (np.array(expected) - keys[1]) / FPS, atol=2e-5)
    rows = [row for row in table(records) if row["mp4_frame"] != [None]]
    assert [row["mp4_frame"][0] for row in rows] == list(range(len(frames)))
    assert [row["mp4_time_s"][0] for row in rows] == pytest.approx([frame.time for frame in frames])


def test_a_run_in_another_size_gets_its_own_file(tmp_path):
    records = written(range(5)).sink.records + written(range(9, 12), height=80).sink.records
    assert "camera.2.mp4" in export_raw(records, tmp_path, "camera")[0]
    assert [frame.height for frame in decode_file(tmp_path / "camera.2.mp4")] == [80] * 3


def film(path, codec="libx264", options=None, container_options=None, sound_s=0):
    with av.open(str(path), "w", options=container_options or {}) as container:
        stream = container.add_stream(codec, 30, options, width=WIDTH, height=64, pix_fmt="yuv420p")
        if sound_s:
            track = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_s), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(track.encode(silence) + track.encode(None))
        for number in range(90):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(number, height=64))))
        container.mux(stream.encode(None))
    return path


def imported(path):
    source = Source("import", Sink())
    assert list(open_video(path).play(source, START_NS))[0] == START_NS  # noqa: RUF015 - all of it must play
    return records_of(source, "camera")


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("b_frames.mp4", "libx264", {"bf": "3", "g": "30"}),
        ("rare_keys.mkv", "libx264", {"bf": "0", "g": "300", "sc_threshold": "0"}),
        ("stream.ts", "libx264", {"bf": "0", "g": "30"}),
        ("bare.h264", "libx264", {"bf": "0", "g": "30"}),
        ("old.avi", "mpeg4", {}),
    ],
)
def test_any_video_is_imported_in_the_form_of_the_log(tmp_path, name, codec, options):
    records = imported(film(tmp_path / name, codec, options))
    assert [number_of(frame) for frame in decode_records(records)] == list(range(90))
    np.testing.assert_allclose([record.stamp_ns - START_NS for record in records], np.arange(90) / 30e-9, atol=1e6)
    assert max(np.diff([record.stamp_ns for record in records if record.key] + [records[-1].stamp_ns])) <= 1.001e9


def test_a_video_of_odd_width_and_height_is_padded(tmp_path):
    with av.open(str(tmp_path / "odd.avi"), "w") as container:
        stream = container.add_stream("mjpeg", 30, width=191, height=63, pix_fmt="yuvj420p")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(77, 191, 63))) + stream.encode(None))
    (frame,) = decode_records(imported(tmp_path / "odd.avi"))
    assert (frame.width, frame.height, number_of(frame)) == (192, 64, 77)
    assert frame.to_ndarray(format="gray")[30, 3] == pytest.approx(200, abs=4)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_turned_or_mirrored_video_is_stored_as_a_player_shows_it(tmp_path, quarters, mirrored):
    stored = np.random.default_rng(0).integers(60, 200, (2, 3, 3), np.uint8).repeat(32, axis=0).repeat(32, axis=1)
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"bf": "0"}, width=96, height=64)
        stream.set_display_rotation(90 * quarters, hflip=mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(stored)) + stream.encode(None))
    shown = np.rot90(stored, quarters)[:, :: -1 if mirrored else 1]
    (record,) = imported(tmp_path / "a.mp4")
    info = json.loads(record.channel.info)
    assert (info["height"], info["width"], 3) == shown.shape
    rgb = decode_records([record])[0].to_ndarray(format="rgb24")
    np.testing.assert_allclose(rgb[16::32, 16::32], shown[16::32, 16::32], atol=8)


@pytest.mark.parametrize("b_frames", ["0", "3"])
def test_frames_that_a_trim_hides_are_not_stored(tmp_path, b_frames):
    whole = film(tmp_path / "whole.mp4", options={"bf": b_frames, "g": "30", "sc_threshold": "0"})
    ffmpeg("-ss", 1.5, "-i", whole, "-c", "copy", tmp_path / "trimmed.mp4")
    records = imported(tmp_path / "trimmed.mp4")
    assert [number_of(frame) for frame in decode_records(records)] == list(range(45, 90))
    np.testing.assert_allclose([record.stamp_ns - START_NS for record in records], np.arange(45) / 30e-9, atol=1e6)


def test_video_that_suits_the_log_comes_back_pixel_for_pixel(tmp_path):
    path = film(tmp_path / "in.mp4", options={"bf": "0", "g": "30", "crf": "40"}, sound_s=5)
    export_raw(imported(path), tmp_path, "camera")
    for before, after in zip(decode_file(path), decode_file(tmp_path / "camera.mp4"), strict=True):
        np.testing.assert_array_equal(before.to_ndarray(), after.to_ndarray())


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})],
)
@pytest.mark.parametrize("share", [0.01, 0.7])
def test_a_cut_video_is_refused(tmp_path, name, options, share):
    path = film(tmp_path / name, "mpeg4", {"g": "1"}, options)
    path.write_bytes(path.read_bytes()[: round(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"^\S+/a\.\w+: .*cut"):
        open_video(path)


def test_what_is_no_video_gets_one_line(tmp_path):
    (tmp_path / "notes.txt").write_text("some words\n" * 500)
    (tmp_path / "empty.mp4").touch()
    Image.fromarray(numbered(5)).save(tmp_path / "photo.png")
    soundfile.write(tmp_path / "sound.ogg", np.zeros(8000), 8000)
    causes = {"notes.txt": "not a video", "empty.mp4": "not a video", "photo.png": "not a video"}
    for name, cause in {**causes, "sound.ogg": "holds no video", "absent.mp4": "No such file"}.items():
        with pytest.raises(InputError, match=cause):
            open_video(tmp_path / name)


def luma(image, gain=1.0, noise=0.0):
    levels = 16 + np.asarray(image, float) * gain * 219 / 255
    return np.clip(levels + np.random.default_rng(0).normal(0, noise, levels.shape), 0, 255).astype(np.uint8)


def test_real_streets_are_not_blank_by_day_or_night_and_are_behind_a_cover():
    photos = sorted(real_data("images/camvid/train/images").glob("*.jpg"))
    for path in photos[:: len(photos) // 12]:
        street = Image.open(path).convert("L").resize((720, 406))
        assert not is_blank(luma(street))
        assert not is_blank(luma(street, gain=0.15, noise=3))
        assert is_blank(luma(street.filter(ImageFilter.GaussianBlur(60)), noise=3))
        assert is_blank(luma(street, gain=0, noise=8))


def test_a_covered_lens_is_named_after_five_seconds_and_one_lamp_is_enough_at_night():
    dark = luma(np.zeros((406, 720)), noise=5)
    lamp = dark.copy()
    lamp[100:104, 300:304] = 235
    watch = LensWatch()
    assert not any(watch.problem(np.hstack([lamp, lamp]), second * 10**9) for second in range(10))
    said = [watch.problem(np.hstack([lamp, dark]), second * 10**9) for second in range(10, 16)]
    assert said[:5] == [""] * 5
    assert "right lens sees nothing" in said[5]
    assert "its lenses" in [watch.problem(np.hstack([dark, dark]), second * 10**9) for second in range(16, 22)][-1]
    assert watch.problem(np.hstack([lamp, lamp]), 22 * 10**9) == ""
