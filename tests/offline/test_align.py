import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from deltarig.core.errors import InputError
from deltarig.core.records import Record
from deltarig.offline import open_ride
from deltarig.offline.align import load, placements
from deltarig.offline.align_search import search, sound
from deltarig.offline.align_search.matching import Trace, match
from deltarig.offline.importing import START_NS
from deltarig.sim.stored import store_ride
from helpers.align_support import ffmpeg, heard_elsewhere, ride_of, shake, shaken_views, write_sound, write_video
from helpers.commands import deltarig, facts, refused
from helpers.support import real_data

RATE_HZ = 16_000


def babble(seed, seconds):
    chance = np.random.default_rng(seed)
    swell = ndimage.gaussian_filter1d(chance.standard_normal(seconds * 100), 10).repeat(RATE_HZ // 100)
    return (0.03 * np.exp(4 * swell) * chance.standard_normal(len(swell))).astype(np.float32)


STREET = babble(0, 60)  # the ride is its seconds 10 to 50


def during(start_s, end_s):
    return STREET[round(start_s * RATE_HZ) : round(end_s * RATE_HZ)]


def recorded(path, heard, out_hz=RATE_HZ, drift_ppm=100):
    return write_sound(path, heard_elsewhere(heard, RATE_HZ, 1, drift_ppm, out_hz), out_hz)


def aligned(ride, *paths):
    return [row for outcome in search.align(search.open_rides(ride), paths) for row in outcome.as_json()]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("align")
    return ride_of(folder / "rides", write_sound(folder / "ride.wav", during(10, 50), RATE_HZ))


@pytest.fixture
def ride(original, tmp_path):
    return shutil.copytree(original, tmp_path / "rides" / original.name)


def test_a_video_is_placed_by_its_sound_and_gives_its_frames(ride, tmp_path):
    pictures = (np.full((32, 48), number % 200, np.uint8) for number in range(300))
    silent, track = (
        write_video(tmp_path / "v.mp4", pictures, 10),
        recorded(tmp_path / "s.m4a", during(4.25, 34.25), 48_000),
    )
    ffmpeg("-i", silent, "-i", track, "-c", "copy", video := tmp_path / "DJI 0001.MP4")
    (found,) = facts("align", ride, video)
    assert found["offset_s"] == pytest.approx(-5.75, abs=5e-4)
    assert found["drift_ppm"] == pytest.approx(100, abs=5)
    assert found["confidence"] > 0.95

    (video,) = load(open_ride(ride))
    numbers = [0, 1, 1, 29, 30, 59, 150, 299, 88]
    stamps_ns = [START_NS + round((number / 10 / 1.0001 - 5.75) * 1e9) for number in numbers]
    before, *frames, after = video.frames_at(
        [START_NS - 6 * 10**9, *np.add(stamps_ns, 30_000_000), START_NS + 25 * 10**9]
    )
    assert before is after is None
    assert [stamp_ns for stamp_ns, _ in frames] == pytest.approx(stamps_ns, abs=10**6)
    assert [rgb.mean() for _, rgb in frames] == pytest.approx(np.mod(numbers, 200), abs=2)
    assert frames[0][1].shape == (32, 48, 3)


def test_real_sound_is_placed_within_a_millisecond_and_other_real_sound_is_not():
    paths = sorted(real_data("audio/esc50/urban13").glob("*/1-*-A-*.opus"))[::3]
    clips = [soundfile.read(path, dtype="float32")[0] for path in paths]
    ours, other = np.concatenate(clips[0::2]), np.concatenate(clips[1::2])
    ride = sound.signature(soxr.resample(ours, RATE_HZ, sound.RATE_HZ))
    own, stranger = (
        match(ride, sound.signature(heard_elsewhere(each[7 * RATE_HZ :], RATE_HZ, 1, 100, sound.RATE_HZ)), sound.RULES)
        for each in (ours, other)
    )
    assert own.is_sure and not stranger.is_sure
    assert (own.offset_s, own.drift_ppm) == (pytest.approx(7, abs=5e-4), pytest.approx(100, abs=5))


@pytest.mark.parametrize(("rate_hz", "drift_ppm"), [(8000, -250), (44_100, 0), (96_000, 40)])
def test_the_pieces_of_a_split_recording_add_up_over_runs(ride, tmp_path, rate_hz, drift_ppm):
    whole = -heard_elsewhere(during(13, 43), RATE_HZ, 1, drift_ppm, rate_hz)  # of the other polarity, too
    for name, piece in zip("ba", np.split(whole, [25 * rate_hz]), strict=True):
        aligned(ride, write_sound(tmp_path / f"{name}.wav", piece, rate_hz))
    first, second = placements(open_ride(ride))
    assert first.start_ns == pytest.approx(START_NS + 3 * 10**9, abs=500_000)
    assert second.start_ns == pytest.approx(first.end_ns, abs=500_000)
    assert first.drift_ppm == pytest.approx(drift_ppm, abs=5)
    assert load(open_ride(ride)) == []


@pytest.mark.parametrize("gains", [(1, -1), (0, 1), (1, -1, 1, -1)])
def test_channels_of_opposite_polarity_do_not_cancel_in_the_ride_or_in_the_file(tmp_path, gains):
    ours = write_sound(tmp_path / "ride.wav", np.outer(during(10, 25), gains), RATE_HZ)
    theirs = write_sound(tmp_path / "theirs.wav", np.outer(during(12, 24), gains), RATE_HZ)
    (found,) = aligned(ride_of(tmp_path / "rides", ours), theirs)
    assert found["offset_s"] == pytest.approx(2, abs=5e-4)


def test_a_wav_with_a_stale_header_is_heard_to_its_end(ride, tmp_path):
    stale = write_sound(tmp_path / "stale.wav", during(0, 2), RATE_HZ).read_bytes()
    whole = write_sound(tmp_path / "a.wav", during(0, 25), RATE_HZ)
    whole.write_bytes(stale + whole.read_bytes()[len(stale) :])
    assert aligned(ride, whole)[0]["offset_s"] == pytest.approx(-10, abs=5e-4)
    assert placements(open_ride(ride))[0].duration_s == 25


def test_the_rides_sound_is_laid_out_by_its_stamps_across_a_hole(original):
    def restamped(record):
        stamp_ns = START_NS + round((record.stamp_ns - START_NS) * (1 + 80e-6))
        return Record(record.channel, record.sequence, record.arrival_ns, stamp_ns, record.payload)

    records = [restamped(each) for each in open_ride(original).records("audio") if not 103 <= each.sequence < 170]
    file = sound.signature(soxr.resample(during(12, 50), RATE_HZ, sound.RATE_HZ))
    found = match(sound.of_ride(records, START_NS, 40), file, sound.RULES)
    assert (found.offset_s, found.drift_ppm) == (pytest.approx(2, abs=3e-4), pytest.approx(-80, abs=5))


def test_a_card_is_sorted_into_the_rides_of_a_log_folder(ride, tmp_path):
    later = ride_of(ride.parent, write_sound(tmp_path / "later.wav", babble(1, 15), RATE_HZ))
    (card := tmp_path / "card" / "MUSIC").mkdir(parents=True)
    recorded(card / "both.wav", np.concatenate([during(35, 55), babble(1, 15)]), drift_ppm=0)
    recorded(card / "old.wav", babble(2, 15))
    for name in ("._both.wav", "broken.MP4", "notes.txt"):
        (card / name).write_text("not a recording")
    done = deltarig("align", ride.parent, card.parent, "--json")
    first, second, broken, old = json.loads(done.stdout)
    assert (first["ride"], second["ride"]) == (ride.name, later.name)
    assert [first["offset_s"], second["offset_s"]] == pytest.approx([25, -20], abs=1e-3)
    assert "not sound or video" in broken["refused"] and "another ride" in old["refused"]
    assert len(done.stderr.splitlines()) == 2


def test_a_file_that_shares_only_a_jingle_is_refused_and_nothing_is_kept(ride, tmp_path):
    file = recorded(tmp_path / "other.wav", np.concatenate([babble(3, 15), during(25, 30), babble(4, 15)]))
    assert "another ride" in refused("align", ride, file)
    assert not (ride / "given").exists()


def test_sound_that_repeats_is_called_ambiguous(tmp_path):
    ride = store_ride(tmp_path, 55, ["audio"])
    deltarig("export", ride, "--format", "raw", "--out", tmp_path / "raw")
    ffmpeg("-ss", 3, "-t", 15, "-i", tmp_path / "raw" / "audio.wav", file := tmp_path / "piece.wav")
    (found,) = aligned(ride, file)
    assert found["offset_s"] is None and found["confidence"] <= 0.5
    assert "ambiguous" in found["refused"] and "3.000, 28.000" in found["refused"]


def test_motion_places_a_camera_whose_sound_is_useless_even_upside_down(tmp_path):
    turn, track = shake(0, 20), write_sound(tmp_path / "ride.wav", during(0, 20), RATE_HZ)
    eyes = (np.hstack([view, view]) for view in shaken_views(turn, np.arange(400) / 20, 1, 110))
    ride = ride_of(tmp_path / "rides", track, write_video(tmp_path / "ride.mp4", eyes, 20, keys=20))
    times_s, wind = 4.321 + np.arange(350) / 25, write_sound(tmp_path / "wind.wav", babble(5, 14), RATE_HZ)
    views = (view[::-1, ::-1].copy() for view in shaken_views(turn, times_s, 2, 160))
    hung = write_video(tmp_path / "v.mp4", views, 25, rotation_deg=180)
    ffmpeg("-i", hung, "-i", wind, "-c:v", "copy", own := tmp_path / "own.mp4")
    stranger = write_video(tmp_path / "stranger.mp4", shaken_views(shake(1, 20), times_s, 2, 160), 25)
    found, other = aligned(ride, own, stranger)
    assert (found["method"], found["offset_s"]) == ("motion", pytest.approx(4.321, abs=0.01))
    assert "no match by motion" in other["refused"]


def test_pieces_placed_by_hand_follow_each_other_and_replace_what_was_found(ride, tmp_path):
    files = [recorded(tmp_path / f"{n}.wav", during(15, 25), drift_ppm=0) for n in (1, 2)]
    soundfile.write(files[1], np.zeros(RATE_HZ), RATE_HZ)
    assert [row["method"] for row in aligned(ride, *files)] == ["sound", None]
    found = facts("align", ride, *files, "--offset", "-2.5", "--drift", "100")
    assert [row["offset_s"] for row in found] == pytest.approx([-2.5, 7.499])
    assert [each.method for each in placements(open_ride(ride))] == ["manual"] * 2


@pytest.mark.parametrize(("offset_s", "cause"), [(41, "nothing inside"), (-3, "nothing inside"), (np.nan, "a number")])
def test_an_impossible_offset_is_refused(ride, tmp_path, offset_s, cause):
    with pytest.raises(InputError, match=cause):
        search.place_by_hand(open_ride(ride), [recorded(tmp_path / "a.wav", during(0, 2))], offset_s)


def test_a_file_may_move_with_its_ride_but_another_of_its_name_is_not_taken_for_it(original, tmp_path):
    ride = shutil.copytree(original, tmp_path / "here" / original.name)
    search.place_by_hand(open_ride(ride), [recorded(ride.parent / "a.wav", during(0, 2))], 1)
    there = ride.parent.rename(tmp_path / "there")
    assert [each.path for each in placements(open_ride(there / ride.name))] == [there / "a.wav"]
    recorded(there / "a.wav", during(2, 4))
    assert placements(open_ride(there / ride.name)) == []


@settings(max_examples=50)
@given(st.integers(0, 20), st.integers(-30, 30), st.integers(0, 30))
def test_a_trace_is_zero_beyond_its_ends(length, first, count):
    expected = [at + 1 if 0 <= at < length else 0 for at in range(first, first + count)]
    assert Trace(np.arange(1.0, length + 1)[None], 1).cut(first, count).tolist() == [expected]
