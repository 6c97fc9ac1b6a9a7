import io
import json
import tempfile
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from deltarig.core.errors import InputError
from deltarig.core.records import Stamps
from deltarig.core.source import Sink, Source
from deltarig.drivers.audio.driver import make_block
from deltarig.drivers.audio.files import export_raw, open_audio, read_sound, table
from helpers.support import real_data, records_of

START_NS = 10**12


def noise(count, channels=2, bits=24):
    samples = np.random.default_rng(count).integers(-(2**31), 2**31, (count, channels), np.int32)
    return samples >> (32 - bits) << (32 - bits)


def imported(path, start_ns=START_NS):
    source = Source("import", Sink())
    times = list(open_audio(path).play(source, start_ns))
    assert times == sorted(times)
    return source


def run_of(samples, rate_hz, start_ns):
    source = Source("audio", Sink())
    outlet = source.open("audio", {"rate_hz": rate_hz, "channels": samples.shape[1], "bits": 24})
    for first in range(0, len(samples), 100):
        block = make_block(samples[first : first + 100], first, rate_hz, 24)
        outlet.send(block, Stamps.unfitted([start_ns + first * 10**9 // rate_hz]))
    return source.sink.records


@pytest.mark.parametrize(
    ("name", "bits", "channels", "rate_hz"),
    [("a.wav", 16, 1, 44_100), ("a.wav", 24, 2, 96_000), ("a.wav", 24, 1, 22_050), ("a.flac", 24, 6, 48_000)],
)
def test_an_imported_recording_is_exported_exactly(tmp_path, name, bits, channels, rate_hz):
    samples = noise(30_001, channels, bits)
    samples[:2] = [[-(2**31)], [2**31 - 2 ** (32 - bits)]]
    soundfile.write(tmp_path / name, samples, rate_hz, f"PCM_{bits}")
    assert export_raw(imported(tmp_path / name).sink.records, tmp_path, "audio") == []
    np.testing.assert_array_equal(soundfile.read(tmp_path / "audio.wav", dtype="int32", always_2d=True)[0], samples)
    with wave.open(str(tmp_path / "audio.wav")) as wav:
        assert wav.getparams()[:4] == (channels, bits // 8, rate_hz, len(samples))


def test_float_sound_over_full_scale_is_scaled_and_says_so(tmp_path):
    sound = 3 * np.sin(np.arange(9000) / 9)
    soundfile.write(tmp_path / "hot.wav", sound, 48_000, "FLOAT")
    source = imported(tmp_path / "hot.wav")
    assert "scaled by 0.25" in records_of(source, "events")[0].message.note
    assert json.loads(records_of(source, "audio")[0].channel.info)["gain"] == 0.25
    export_raw(source.sink.records, tmp_path, "audio")
    np.testing.assert_allclose(soundfile.read(tmp_path / "audio.wav")[0], sound / 4, atol=2**-23)


def test_a_real_opus_clip_is_imported(tmp_path):
    clip = min(real_data("audio/esc50/urban13/car_horn").iterdir())
    records = records_of(imported(clip), "audio")
    export_raw(records, tmp_path, "audio")
    expected = soundfile.read(clip)[0] * json.loads(records[0].channel.info)["gain"]
    np.testing.assert_allclose(soundfile.read(tmp_path / "audio.wav")[0], expected, atol=2**-23)


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "FLAC", "OGG", "MP3"])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.95])
def test_a_cut_recording_is_refused(tmp_path, format, share):
    path = tmp_path / "cut"
    soundfile.write(path, noise(48_000) // 4, 48_000, format=format)
    open_audio(path)
    path.write_bytes(path.read_bytes()[: round(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"^\S+/cut: .*cut"):
        open_audio(path)


def test_an_mp3_in_blocks_is_what_it_is_in_one_piece(tmp_path):
    soundfile.write(path := tmp_path / "a.mp3", np.sin(np.arange(88_200) / 9) / 2, 44_100)
    blocks = np.concatenate([block for block, _ in read_sound(path)])
    np.testing.assert_allclose(blocks[:, 0], soundfile.read(path)[0], atol=1e-6)


def test_a_wav_that_was_written_to_a_pipe_is_not_taken_for_cut(tmp_path):
    soundfile.write(tmp_path / "a.wav", noise(4800), 48_000, "PCM_16")
    data = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    assert records_of(imported(tmp_path / "a.wav"), "audio")[0].message.samples == 4800


def test_what_is_no_usable_sound_gets_one_line(tmp_path):
    (tmp_path / "text.wav").write_text("not sound " * 50)
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 48_000)
    soundfile.write(tmp_path / "nan.wav", np.full(9, np.nan), 48_000, "FLOAT")
    soundfile.write(tmp_path / "wide.wav", np.zeros((9, 9)), 48_000)
    causes = {"text": "not a sound", "empty": "no sound", "nan": "not numbers", "wide": "9 channels", "x": "No such"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            open_audio(tmp_path / f"{name}.wav")


@settings(max_examples=30)
@given(lost=st.sets(st.integers(1, 18)), gap=st.integers(-50, 5000))
def test_lost_blocks_and_the_time_between_runs_become_silence(lost, gap):
    samples = noise(2000)
    records = run_of(samples[:1000], 8000, START_NS) + run_of(samples[1000:], 8000, START_NS + (1000 + gap) * 125_000)
    kept = [record for index, record in enumerate(records) if index not in lost - {9, 10}]
    for index in lost - {9, 10}:
        samples[100 * index :][:100] = 0
    expected = np.insert(samples, [1000] * max(gap, 0), 0, axis=0)
    with tempfile.TemporaryDirectory() as folder:
        notes = export_raw(kept, Path(folder), "audio")
        np.testing.assert_array_equal(soundfile.read(Path(folder, "audio.wav"), dtype="int32")[0], expected)
    rows = list(table(kept))
    assert len(notes) == sum(row["padded_samples"][0] > 0 for row in rows)
    assert sum(row["padded_samples"][0] + row["samples"][0] for row in rows) == len(expected)
    assert all(expected[row["wav_sample"][0] :][:100].all() for row in rows)


def test_a_run_at_another_rate_gets_its_own_file(tmp_path):
    records = run_of(noise(300), 48_000, START_NS) + run_of(noise(200), 44_100, 2 * START_NS)
    (note,) = export_raw(records, tmp_path, "rear")
    assert note.startswith("rear.2.wav")
    found = [(info.samplerate, info.frames) for info in map(soundfile.info, sorted(tmp_path.iterdir()))]
    assert found == [(44_100, 200), (48_000, 300)]


def test_past_four_gigabytes_the_wav_is_rf64(tmp_path):
    last, later_s = noise(100), 15_000  # the silence between takes no room on disk
    export_raw(run_of(noise(200), 48_000, START_NS) + run_of(last, 48_000, START_NS + later_s * 10**9), tmp_path, "a")
    with soundfile.SoundFile(tmp_path / "a.wav") as wav:
        assert (wav.format, wav.frames) == ("RF64", later_s * 48_000 + 100)
        wav.seek(later_s * 48_000)
        np.testing.assert_array_equal(wav.read(dtype="int32"), last)
    (tmp_path / "a.wav").unlink()


def samples_of(path):
    return np.concatenate([block for block, _ in read_sound(path)])


def wav_bytes(samples, format="WAV", subtype="PCM_24"):
    soundfile.write(file := io.BytesIO(), samples, 8000, subtype, format=format)
    return file.getvalue()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    form=st.sampled_from(
        [("WAV", "PCM_16"), ("WAV", "PCM_24"), ("WAV", "FLOAT"), ("WAVEX", "PCM_24"), ("RF64", "PCM_24")]
    ),
    channels=st.sampled_from([1, 2, 6]),
    noted=st.integers(0, 1900),
    more=st.sampled_from([100, 2048, 4096]) | st.integers(100, 5000),
    torn_bytes=st.integers(0, 1),
)
def test_sound_past_a_stale_header_is_read_exactly(tmp_path_factory, form, channels, noted, more, torn_bytes):
    samples = noise(2 * (noted + more), channels, 16) / 2**31
    stale, whole = (wav_bytes(each, *form) for each in (samples[:noted], samples))
    sound_at = whole.index(b"data") + 8
    path = tmp_path_factory.getbasetemp() / "stale.wav"
    path.write_bytes(stale[:sound_at] + whole[sound_at:] + b"\1" * torn_bytes)
    np.testing.assert_array_equal(samples_of(path), samples)


@pytest.mark.parametrize("count", [800, 801])
@pytest.mark.parametrize(
    "tail", [b"LIST\x04\0\0\0INFOcue \x04\0\0\0\0\0\0\0", b"TAG" + b"x" * 125, b"ID3\x03\0" + b"x" * 40, bytes(400)]
)
def test_chunks_tags_and_padding_after_the_sound_are_not_taken_for_more(tmp_path, count, tail):
    samples = noise(count, 1) / 2**31
    (tmp_path / "a.wav").write_bytes(wav_bytes(samples) + tail)
    np.testing.assert_array_equal(samples_of(tmp_path / "a.wav"), samples)
