import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from foxglove_schemas_protobuf.LocationFix_pb2 import LocationFix

from deltarig.core.errors import InputError
from deltarig.core.messages_pb2 import AudioBlock
from deltarig.core.records import Stamps
from deltarig.core.source import Sink, Source
from deltarig.drivers.audio.driver import make_block
from deltarig.perception.choice import MODELS
from deltarig.perception.clips import SILENCE_DBFS, table
from deltarig.perception.model import load_model
from deltarig.perception.sound import SoundClassifier, infer_file
from deltarig.training.sound.background import traffic
from deltarig.training.sound.ride import ride_alone
from deltarig.training.sound.veto_graph import LOGITS, part
from helpers.commands import deltarig
from helpers.onnx_models import scaling_model, write_model
from helpers.support import real_data

S = 10**9


@pytest.fixture(scope="module")
def model():
    return load_model("sound")


def hiss(seconds, rate_hz=8000, channels=1):
    """At -20 dBFS."""
    return np.random.default_rng(0).normal(0, 0.1, (round(seconds * rate_hz), channels))


def real_clip(name, rate_hz=16_000):
    """The shipped model was trained on these: they test the path to it, not how well it generalises."""
    path = min(real_data(f"audio/esc50/urban13/{name}").iterdir())
    return soxr.resample(soundfile.read(path, always_2d=True)[0], 16_000, rate_hz) / 2


def blocks(sound, rate_hz=8000, start_s=100, block_s=0.5, first_sample=0):
    """One run of a microphone."""
    source, size = Source("audio", Sink()), round(block_s * rate_hz)
    outlet = source.open("audio")
    for first in range(0, len(sound), size):
        samples = (sound[first : first + size] * 2**31).astype(np.int32)
        stamp_ns, arrival_ns = (start_s * S + at * S // rate_hz for at in (first, first + len(samples)))
        outlet.send(make_block(samples, first_sample + first, rate_hz, 24), Stamps.unfitted([stamp_ns], [arrival_ns]))
    return source.sink.records


def fixes(*times_s):
    """Each one's latitude is its time less 100 s."""
    source = Source("gnss", Sink())
    outlet = source.open("gnss_fix")
    for time_s in times_s:
        outlet.send(LocationFix(latitude=time_s - 100, longitude=4), Stamps.unfitted([round(time_s * S)]))
    return source.sink.records


def heard(records, kind="sound"):
    source = Source("sound", Sink())
    step = SoundClassifier(source, "audio", None)
    for record in sorted(records, key=lambda record: record.arrival_ns):
        step.feed(record)
    step.finish()
    return [record for record in source.sink.records if record.channel.kind == kind]


def spans(results):
    return [(round(result.stamp_ns / S, 3), round(result.message.duration_s, 3)) for result in results]


@pytest.mark.parametrize(("rate_hz", "channels", "block_s"), [(8000, 1, 0.7), (44_100, 2, 0.1), (16_000, 4, 11)])
def test_every_five_seconds_from_the_first_block_get_a_class_and_a_level(model, rate_hz, channels, block_s):
    results = heard(blocks(hiss(11, rate_hz, channels), rate_hz, block_s=block_s, first_sample=12_345))
    assert spans(results) == [(100, 5), (105, 5), (110, 1)]
    for sound in (result.message for result in results):
        assert sound.level_dbfs == pytest.approx(-20, abs=0.2)
        assert set(sound.scores) == set(model.card["classes"])
        assert sum(sound.scores.values()) == pytest.approx(1, abs=1e-4)
        assert sound.label in ("", max(sound.scores, key=sound.scores.get))


def test_a_result_names_its_inputs_and_model_and_arrives_with_the_last_of_them(model):
    audio, near = blocks(hiss(5.9)), fixes(102)
    (result,) = heard(audio + near)
    assert list(result.trailer.inputs) == [record.identity for record in audio[:10] + near]
    assert result.arrival_ns == audio[9].arrival_ns
    assert result.trailer.model == model.sha256
    assert json.loads(result.channel.info).items() >= model.card.items()


def test_missed_blocks_shorten_their_clip_and_move_no_other():
    audio = blocks(hiss(25))
    del audio[31:40], audio[18:22], audio[2:4]
    assert spans(heard(audio)) == [(100, 4), (105, 4), (111, 4), (120, 5)]


def test_a_damaged_block_counts_as_missed_and_is_noted():
    audio = blocks(hiss(5))
    audio[3] = replace(audio[3], payload=AudioBlock(flac=b"noise").SerializeToString())
    assert spans(heard(audio)) == [(100, 4.5)]
    assert "not FLAC" in heard(audio, "events")[0].message.note


def test_a_new_run_ends_the_clip_and_starts_a_new_grid():
    results = heard(blocks(hiss(7)) + blocks(hiss(6, 48_000, 2), 48_000, start_s=109))
    assert spans(results) == [(100, 5), (105, 2), (109, 5), (114, 1)]


def test_the_position_is_the_fix_nearest_the_middle_or_none():
    results = heard(blocks(hiss(15)) + fixes(100, 102.2, 102.6, 104.5, 114.5))
    rows = list(table(results))
    assert [row["lat_deg"] for row in rows] == [[pytest.approx(2.6)], [None], [14.5]]
    assert [row["lon_deg"] for row in rows] == [[4], [None], [4]]
    assert list(rows[0])[:2] == ["stamp_ns", "arrival_ns"]
    assert (rows[1]["stamp_ns"], rows[1]["label"]) == ([105 * S], [results[1].message.label])


@pytest.mark.parametrize("offset", [0, 0.25])
def test_digital_silence_is_other(offset):
    (result,) = heard(blocks(np.full((40_000, 2), offset)))
    assert (result.message.label, result.message.scores["other"]) == ("other", 1)
    assert result.message.level_dbfs == SILENCE_DBFS


def test_real_sounds_keep_their_class_at_96_khz_quietly_and_out_of_phase():
    names = ["siren", "dog", "church_bells", "rain"]
    sound = np.concatenate([real_clip(name, 96_000) for name in names]) * [0.01, -0.01]
    assert [result.message.label for result in heard(blocks(sound, 96_000))] == names


def test_tyres_alone_get_a_level_and_scores_but_no_class(tmp_path):
    tyres = ride_alone(500)["tyres"] / 20
    results = heard(blocks(np.concatenate([tyres, real_clip("dog")]), 16_000))
    assert [(row["label"], row["score"] == [None]) for row in table(results)] == [([""], True), (["dog"], False)]
    assert "" not in results[0].message.scores and sum(results[0].message.scores.values()) == pytest.approx(1)
    assert results[0].message.level_dbfs == pytest.approx(-26, abs=0.1)

    soundfile.write(tmp_path / "a.wav", tyres, 16_000)
    assert "cannot tell" in deltarig("infer", "sound", tmp_path / "a.wav", "--out", tmp_path).stdout
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert (row["label"], row["score"]) == ("", "")


def test_plain_traffic_is_seldom_called_wind():
    sound = np.concatenate([traffic(np.random.default_rng(seed)) for seed in range(100, 120)])[:, None] / 200
    results = [result.message for result in heard(blocks(sound, 16_000))]
    assert sum(max(each.scores, key=each.scores.get) == "wind" for each in results) >= 10
    assert sum(each.label == "wind" for each in results) <= 3


def test_a_model_with_no_veto_has_the_same_scores_and_always_names_a_class(model, tmp_path):
    network = part((MODELS / "sound.onnx").read_bytes(), LOGITS).SerializeToString()
    card = {name: model.card[name] for name in ("task", "classes", "input")}
    plain = load_model("sound", write_model(tmp_path / "plain.onnx", network, **card))
    soundfile.write(tmp_path / "a.wav", ride_alone(500)["tyres"] / 20, 16_000)
    result = infer_file(plain, tmp_path / "a.wav")
    assert result["label"] and result["scores"] == pytest.approx(infer_file(model, tmp_path / "a.wav")["scores"])


def test_a_model_of_another_shape_is_refused_at_the_start(tmp_path):
    path = write_model(tmp_path / "mine.onnx", scaling_model(), task="sound")
    with pytest.raises(InputError, match="must take the shape"):
        SoundClassifier(Source("sound", Sink()), "audio", path)


@pytest.mark.parametrize(("name", "rate_hz"), [("a.wav", 11_025), ("a.flac", 96_000), ("a.mp3", 44_100)])
def test_a_file_is_classified_in_any_form(model, tmp_path, name, rate_hz):
    soundfile.write(tmp_path / name, real_clip("siren", rate_hz).repeat(2, 1), rate_hz)
    result = infer_file(model, tmp_path / name, None)
    assert (result["file"], result["label"]) == (str(tmp_path / name), "siren")
    assert sum(json.loads(json.dumps(result))["scores"].values()) == pytest.approx(1)


def test_in_a_long_file_silence_and_a_scrap_at_the_end_have_no_vote(model, tmp_path):
    soundfile.write(tmp_path / "short.wav", hiss(5), 8000)
    soundfile.write(tmp_path / "long.wav", np.concatenate([hiss(10) * 0, hiss(5), hiss(0.3) ** 3]), 8000)
    expected = infer_file(model, tmp_path / "short.wav")["scores"]
    assert infer_file(model, tmp_path / "long.wav", tmp_path / "out")["scores"] == pytest.approx(expected)
    rows = list(csv.DictReader((tmp_path / "out" / "long.csv").read_text().splitlines()))
    assert [float(row["start_s"]) for row in rows] == [0, 5, 10, 15]
    assert [row["label"] for row in rows[:2]] == ["other"] * 2


@pytest.mark.parametrize("sound", [hiss(1)[:1], hiss(1)[:2], hiss(0.2), hiss(1) * 1e30, hiss(1) * 1e-30])
def test_extreme_files_get_an_answer(model, tmp_path, sound):
    soundfile.write(tmp_path / "a.wav", sound, 96_000, "FLOAT")
    assert sum(infer_file(model, tmp_path / "a.wav")["scores"].values()) == pytest.approx(1)


def cut(path):
    soundfile.write(path, hiss(8), 8000)
    path.write_bytes(path.read_bytes()[:50_000])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.write_text("words"), "not a sound file"),
        (lambda path: soundfile.write(path, hiss(0), 8000), "no sound"),
        (lambda path: soundfile.write(path, hiss(1) * np.nan, 8000, "FLOAT"), "not numbers"),
        (cut, "cut short"),
    ],
)
def test_a_bad_file_gets_one_line_and_leaves_nothing(model, tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(InputError, match=rf"bad\.wav: .*{cause}"):
        infer_file(model, tmp_path / "bad.wav", tmp_path / "out")
    assert not (tmp_path / "out").exists()
