import struct
from datetime import datetime, timedelta, timezone

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from deltarig.core.errors import InputError
from deltarig.drivers.audio.files import open_audio
from deltarig.drivers.files import Playback, Timing
from deltarig.drivers.video.files import open_video
from deltarig.offline import open_ride
from deltarig.offline.importing import import_ride, open_files
from deltarig.offline.placing import ZONES_H, lay_out
from deltarig.survey.pictures import picture_notes
from helpers.align_support import ffmpeg
from helpers.commands import deltarig
from helpers.support import real_data

S, HOUR_S = 10**9, 3600
NOON = datetime(2026, 5, 28, 12, tzinfo=timezone.utc)
NOON_NS = round(NOON.timestamp()) * S


def lasting(seconds, utc_ns=NOON_NS):
    return Playback(utc_ns, lambda source, start_ns: iter([start_ns, start_ns + seconds * S]))


def video(stamp_s=None, seconds=1500, **more):
    """A video of an unknown camera, stamped this long after noon."""
    starts_ns = () if stamp_s is None else (NOON_NS + round(stamp_s * S), NOON_NS + round((stamp_s - seconds) * S))
    return Playback(None, None, timing=Timing(seconds * S, starts_ns, **more))


def film(path, seconds=3, **tags):
    with av.open(str(path), "w", options={"movflags": "use_metadata_tags"} if len(tags) > 1 else {}) as container:
        container.metadata.update(tags)
        stream = container.add_stream("libx264", 5, {"bf": "0", "g": "5"}, width=32, height=32)
        for _ in range(5 * seconds):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        container.mux(stream.encode(None))
    return path


def broadcast_wav(path, date, time, reference_s):
    soundfile.write(path, np.zeros(16_000), 8000, "PCM_16")
    chunk = struct.pack("<4sI320x10s8sQ256x", b"bext", 602, date.encode(), time.encode(), round(reference_s * 8000))
    body = b"WAVE" + chunk + path.read_bytes()[12:]
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return path


@settings(derandomize=True)
@given(zone_h=st.sampled_from(ZONES_H), late_s=st.integers(-60, 60), stamps_end=st.booleans())
def test_a_video_of_the_whole_ride_is_placed_rightly_or_not_at_all(zone_h, late_s, stamps_end):
    stamp_s = zone_h * HOUR_S + late_s + 1500 * stamps_end
    start_ns, offsets_ns, notes = lay_out({"gnss": lasting(1560), "camera": video(stamp_s)})
    if "camera" in offsets_ns:
        assert start_ns + offsets_ns["camera"] == NOON_NS + late_s * S
        assert start_ns + offsets_ns["gnss"] == NOON_NS and min(offsets_ns.values()) == 0
    else:  # half an hour of time zone looks like the other end
        assert stamps_end and not {zone_h + 0.25, zone_h + 0.5}.isdisjoint(ZONES_H)
        assert f"{late_s:.1f}" in notes["camera"]


@pytest.mark.parametrize(
    ("ride_s", "camera", "words"),
    [
        (1560, video(), "carries no date"),
        (1560, video(48 * HOUR_S), "dated outside"),
        (1560, video(2 * HOUR_S, is_utc=True), "dated outside"),
        (2 * HOUR_S, video(HOUR_S + 60, 600), "several offsets (3660.0, 60.0 s)"),
        (60, video(50, 30), "several offsets (20.0, 50.0 s)"),
    ],
)
def test_a_date_that_does_not_tell_leaves_it_unaligned_and_says_what_to_do(ride_s, camera, words):
    _, offsets_ns, notes = lay_out({"gnss": lasting(ride_s), "camera": camera})
    assert offsets_ns == {"gnss": 0}
    assert words in notes["camera"] and "unaligned" in notes["camera"] and "--video-offset" in notes["camera"]


def test_an_offset_counts_before_a_date_and_needs_none():
    early = video(10, offset_s=-2.5)
    shifted = {"lidar": 2_500_000_000, "camera": 0}
    assert lay_out({"lidar": lasting(60), "camera": early}) == (NOON_NS - 2_500_000_000, shifted, {})
    assert lay_out({"lidar": lasting(60, None), "camera": early}) == (None, shifted, {})
    assert "the other files have none" in lay_out({"lidar": lasting(60, None), "camera": video(10)}).notes["camera"]
    for offset_s in (float("nan"), 1e9):
        with pytest.raises(InputError, match="--video-offset is in seconds"):
            lay_out({"lidar": lasting(60), "camera": video(offset_s=offset_s)})


def test_video_and_sound_alone_are_placed_against_each_other_and_only_utc_dates_the_ride():
    assert lay_out({"audio": video(0), "camera": video(7)})[:2] == (None, {"audio": 0, "camera": 7 * S})
    phone = video(7, is_utc=True)
    assert lay_out({"audio": video(2 * HOUR_S), "camera": phone})[:2] == (NOON_NS, {"audio": 0, "camera": 7 * S})
    assert lay_out({"camera": video(7)}) == (None, {"camera": 0}, {})


@pytest.mark.parametrize(
    ("name", "tags", "start_s"),
    [
        ("action.mp4", {"creation_time": "2026-05-28T14:00:20Z"}, 20),
        ("screen.mkv", {"creation_time": "2026-05-28T12:00:20.25Z"}, 20.25),
        ("android.mp4", {"creation_time": "2026-05-28T12:00:20Z", "com.android.version": "14"}, 17),
        (
            "iphone.mov",
            {"creation_time": "2026-06-01T09:00:00Z", "com.apple.quicktime.creationdate": "2026-05-28T05:00:20-0700"},
            20,
        ),
        ("never_set.mp4", {"creation_time": "1970-01-01T00:00:20Z"}, None),
    ],
)
def test_a_video_is_placed_by_its_makers_date(tmp_path, name, tags, start_s):
    layout = lay_out({"gnss": lasting(60), "camera": open_video(film(tmp_path / name, **tags))})
    assert layout.offsets_ns.get("camera") == (start_s and start_s * S)


def test_the_date_of_a_trimmed_video_is_not_believed(tmp_path):
    whole = film(tmp_path / "whole.mp4", creation_time="2026-05-28T12:00:20Z")
    ffmpeg("-ss", 1.8, "-i", whole, "-map_metadata", 0, "-c", "copy", tmp_path / "trimmed.mp4")
    assert open_video(tmp_path / "trimmed.mp4").timing.starts_ns == ()


@pytest.mark.parametrize(
    ("date", "time", "reference_s", "start_s"),
    [
        ("2026-05-28", "14:00:20", 14 * HOUR_S + 20.125, 20.125),
        ("2026:05:28", "14-00-22", 14 * HOUR_S + 20.125, 20.125),
        ("2026-05-28", "", 5 * HOUR_S + 20.125, 20.125),
        ("2026-05-28", "14:00:20", 0, 20),
        ("2026-05-28", "14:00:20", HOUR_S + 5, 20),  # a timecode
        ("2026-05-29", "00:00:01", 24 * HOUR_S - 0.5, -0.5),
        ("2026-05-28", "00:00:00", 0, None),
        ("", "14:00:20", 14 * HOUR_S + 20, None),
    ],
)
def test_a_broadcast_wav_is_placed_by_its_time_reference(tmp_path, date, time, reference_s, start_s):
    sound = open_audio(broadcast_wav(tmp_path / "a.wav", date, time, reference_s))
    start_ns, offsets_ns, _ = lay_out({"gnss": lasting(60), "audio": sound})
    assert (start_ns + offsets_ns["audio"] - NOON_NS if "audio" in offsets_ns else None) == (start_s and start_s * S)


def test_the_command_puts_video_and_sound_on_a_real_receivers_clock(tmp_path):
    ubx = real_data("ubx/walk/gnss_1730.ubx")
    first_ns = open_files(ubx=ubx)["gnss"].utc_ns
    filmed_s = first_ns // S + 30
    local = datetime.fromtimestamp(filmed_s, timezone.utc) - timedelta(hours=6)
    camera, sound = (
        film(tmp_path / "a.mp4", creation_time=local.isoformat()),
        broadcast_wav(tmp_path / "a.wav", "", "", 0),
    )
    done = deltarig(
        "import", "--out", tmp_path, "--ubx", ubx, "--video", camera, "--audio", sound, "--audio-offset", -1.5
    )
    ride = open_ride(done.stdout.strip())
    assert "local time at UTC-6" in done.stderr and all(map(ride.is_aligned, ride.streams))
    assert ride.utc(ride.pictures()[0].stamp_ns) == pytest.approx(filmed_s * S, abs=10**7)
    assert ride.utc(next(ride.records("audio")).stamp_ns) == pytest.approx(first_ns - 1_500_000_000, abs=10**7)


@pytest.mark.parametrize("offset_s", [None, 0.0])
def test_the_survey_says_why_an_imported_video_gives_no_pictures(tmp_path, offset_s):
    files = {"gnss": lasting(60), "camera": open_video(film(tmp_path / "a.mp4"), offset_s)}
    (note,) = picture_notes(open_ride(import_ride(files, tmp_path)[0]))
    assert "no pictures" in note and "calibrate RIDE --set" in note
    assert ("--video-offset" in note) == (offset_s is None)
