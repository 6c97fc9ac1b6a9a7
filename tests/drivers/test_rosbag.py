"""Reading bags of every kind, whole, cut and damaged; their clocks; and their images."""

import io
import shutil
import sqlite3

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.writer import CompressionType, Writer
from PIL import Image

from deltarig.core.errors import InputError
from deltarig.drivers.rosbag.bag import Bag
from deltarig.drivers.rosbag.images import depth_mm_of, picture_of
from deltarig.drivers.rosbag.times import series_of
from deltarig.offline.exports.rosbag import TYPES, new
from helpers.bags import DATE_NS, image, imu, written

COUNT, MS = 300, 10**6
MESSAGES = [imu(DATE_NS + n * 10 * MS, acceleration=(n, np.sin(n), 9)) for n in range(COUNT)]
KINDS = [("ros1", None), ("ros1", "LZ4"), ("ros1", "BZ2"), ("db3", None), ("db3", "FILE"), ("db3", "MESSAGE")]
MCAPS = ["NONE", "LZ4", "ZSTD", "no chunks"]


def mcap_of(path, form):
    with path.open("wb") as file:
        writer = Writer(file, 20_000, CompressionType[form if form.isupper() else "NONE"], use_chunking=form.isupper())
        writer.start()
        channel = writer.register_channel("/imu", "cdr", writer.register_schema("sensor_msgs/msg/Imu", "ros2msg", b""))
        for time_ns, _, body in MESSAGES:
            writer.add_message(channel, time_ns, bytes(TYPES.serialize_cdr(body, body.__msgtype__)), time_ns)
        writer.finish()
    return path


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    made = {(kind, form): written(folder / f"{kind}{form}", MESSAGES, kind, form) for kind, form in KINDS}
    return made | {("mcap", form): mcap_of(folder / f"{form}.mcap", form) for form in MCAPS}


def held(bag):
    """Return the numbers of the messages, having checked each against what was written."""
    (topic,) = bag.topics
    numbers = [(time_ns - DATE_NS) // (10 * MS) for time_ns in topic.rows["logged_ns"].tolist()]
    for place, number in enumerate(numbers):
        message = topic.message(place)
        assert (message.linear_acceleration.x, message.linear_acceleration.y) == (number, np.sin(number))
    assert np.array_equal(topic.rows["header_ns"], topic.rows["logged_ns"])
    return numbers


def test_every_kind_of_bag_gives_every_message(bags):
    for path in bags.values():
        bag = Bag(path)
        assert held(bag) == list(range(COUNT)) and bag.notes == []
        assert (bag.topics[0].name, bag.topics[0].type) == ("/imu", "sensor_msgs/Imu")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from([*KINDS[:4], *(("mcap", form) for form in MCAPS)]), st.floats(0.5, 0.99), st.booleans())
def test_a_cut_bag_gives_its_first_messages_and_a_note(bags, tmp_path_factory, kind, share, zeros_follow):
    whole = next(bags[kind].glob("*.db3")) if bags[kind].is_dir() else bags[kind]
    data, cut = whole.read_bytes(), tmp_path_factory.mktemp("cut") / whole.name
    kept = data[: int(len(data) * share)]
    cut.write_bytes(kept + bytes(len(data) * zeros_follow))
    bag = Bag(cut)
    numbers = held(bag)
    assert numbers == list(range(len(numbers))) and len(numbers) >= COUNT * (share - 0.4)
    assert f"was cut short or is damaged: it has {len(numbers)} sound messages" in " ".join(bag.notes)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from([*KINDS[:4], *(("mcap", form) for form in MCAPS)]), st.floats(0, 1), st.binary(min_size=1))
def test_damage_anywhere_is_read_past_or_refused(bags, tmp_path_factory, kind, share, noise):
    whole = next(bags[kind].glob("*.db3")) if bags[kind].is_dir() else bags[kind]
    data, path = bytearray(whole.read_bytes()), tmp_path_factory.mktemp("damaged") / whole.name
    at = int(len(data) * share**3)
    data[at : at + len(noise)] = noise
    path.write_bytes(data)
    try:
        bag = Bag(path)
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
    else:
        assert 0 < sum(map(len, bag.topics)) <= COUNT


def test_a_chunk_that_fails_its_checksum_is_left_out_alone(bags, tmp_path):
    data = bytearray(bags["mcap", "NONE"].read_bytes())
    data[5000] ^= 1
    (tmp_path / "bad.mcap").write_bytes(data)
    bag = Bag(tmp_path / "bad.mcap")
    numbers = held(bag)
    assert 30 < numbers[0] < 70 and numbers == list(range(numbers[0], COUNT)) and "1 damaged chunks" in bag.notes[0]


def test_the_open_chunk_of_a_killed_ros_1_recorder_is_read(bags, tmp_path):
    """Until a chunk is closed, both its sizes are zero; and until the bag is, so is the place of its index."""
    data = bytearray(bags["ros1", None].read_bytes())
    at = data.index(b"index_pos=") + 10
    data[at : at + 8] = bytes(8)
    at = data.rindex(b"size=", 0, data.rindex(b"compression=none") + 40) + 5
    end = at + 8 + int.from_bytes(data[at : at + 4], "little")
    data[at : at + 8] = bytes(8)
    (tmp_path / "a.bag.active").write_bytes(data[:end])
    bag = Bag(tmp_path)
    assert held(bag) == list(range(COUNT)) and "cut short" in bag.notes[0]


def test_sqlite_without_metadata_has_the_messages_in_its_journal_too(bags, tmp_path):
    database = sqlite3.connect(shutil.copy(next(bags["db3", None].glob("*.db3")), tmp_path / "live.db3"))
    last = database.execute("SELECT * FROM messages WHERE id > 200").fetchall()
    database.executescript("DELETE FROM messages WHERE id > 200; PRAGMA journal_mode = WAL;")
    with database:
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", last)
    (killed := tmp_path / "killed").mkdir()
    for name in ("live.db3", "live.db3-wal"):
        shutil.copy(tmp_path / name, killed)
    database.close()
    bag = Bag(killed)
    assert held(bag) == list(range(COUNT)) and "has no metadata.yaml" in bag.notes[0]


def test_the_files_of_a_split_bag_join_and_a_missing_one_is_noted(tmp_path):
    whole = written(tmp_path / "whole", MESSAGES)
    shutil.move(written(tmp_path / "late", MESSAGES[200:]) / "bag_0.mcap", whole / "bag_10.mcap")
    shutil.move(written(tmp_path / "early", MESSAGES[:100]) / "bag_0.mcap", whole / "bag_0.mcap")
    bag = Bag(whole / "metadata.yaml")
    assert held(bag) == [*range(100), *range(200, 300)] and "holds 200 of the 300 messages" in bag.notes[0]
    shutil.copy(whole / "bag_0.mcap", whole / "copy.mcap")
    with pytest.raises(InputError, match="overlap in time"):
        series_of(bag := Bag(whole), bag.topics, {})


def stamped(tmp_path, **topics):
    """Each topic is a function from the true time to those of its log and its header. Returns the errors in ms."""
    true_ns = DATE_NS + np.arange(400) * 250 * MS
    messages = [imu(*map(int, clocks(time_ns)), f"/{name}") for name, clocks in topics.items() for time_ns in true_ns]
    bag = Bag(written(tmp_path / "bag", messages))
    found = series_of(bag, bag.topics, {})
    return {topic.name[1:]: (each.stamps_ns - true_ns) / MS for topic, each in found.items()}


def late_ns(time_ns):
    return time_ns + time_ns // MS * 7919 % 37 * MS


def test_headers_on_other_clocks_are_moved_onto_that_of_the_bag(tmp_path):
    def uptime_ns(time_ns):
        return round((time_ns - DATE_NS) * 1.0001) + 5000 * MS

    errors_ms = stamped(
        tmp_path,
        good=lambda t: (late_ns(t), t),
        first_unset=lambda t: (t + 3 * MS, t * (t > DATE_NS)),
        never_set=lambda t: (t + 2 * MS, 0),
        tai=lambda t: (late_ns(t), t + 37_000 * MS),
        own=lambda t: (late_ns(t), uptime_ns(t)),
        own_and_slow=lambda t: (late_ns(t) + 150 * MS, uptime_ns(t)),
    )
    assert not errors_ms["good"].any() and not errors_ms["first_unset"].any() and not errors_ms["tai"].any()
    assert set(errors_ms["never_set"]) == {2}
    assert np.abs(errors_ms["own"]).max() < 3 and np.array_equal(errors_ms["own"], errors_ms["own_and_slow"])


def test_a_bag_that_was_recorded_again_keeps_the_date_of_its_headers(tmp_path):
    year_ns = 365 * 24 * 3600_000 * MS
    errors_ms = stamped(tmp_path, good=lambda t: (t + year_ns, t), own=lambda t: (t + year_ns, t - DATE_NS + 1))
    assert not errors_ms["good"].any() and not errors_ms["own"].any()


RGB = np.full((4, 6, 3), (200, 100, 50), np.uint8)


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("rgb8", RGB),
        ("bgr8", RGB[..., ::-1]),
        ("bgra8", np.dstack([RGB[..., ::-1], RGB[..., 0]])),
        ("rgb16", (RGB.astype(int) << 8).astype(">u2")),
        ("bayer_rggb8", np.tile(np.uint8([[200, 100], [100, 50]]), (2, 3))),
        ("bayer_gbrg16", np.tile(np.uint16([[100, 50], [200, 100]]) << 8, (2, 3))),
        ("yuv422", np.tile(np.uint8([[91, 123], [175, 123]]), (4, 3, 1))),
        ("yuv422_yuy2", np.tile(np.uint8([[123, 91], [123, 175]]), (4, 3, 1))),
    ],
)
def test_raw_images_keep_their_colours(encoding, pixels):
    message = image(0, np.ascontiguousarray(pixels), encoding, padding=2).body
    assert np.abs(picture_of(message).astype(int) - RGB).max() <= 1
    message.data = message.data[:-1]
    with pytest.raises(ValueError, match="do not hold"):
        picture_of(message)


def compressed(form, pixels, before=b""):
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return new("sensor_msgs/CompressedImage", None, form, np.frombuffer(before + file.getvalue(), np.uint8))


def test_compressed_images_keep_their_colours_and_depths():
    for message in (
        compressed("png", RGB),
        compressed("rgb8; png compressed rgb8", cv2.cvtColor(RGB, cv2.COLOR_RGB2BGR)),
    ):
        assert np.array_equal(picture_of(message), RGB)
    values, scale = np.uint16([[0, 5040]]), np.float32([0, 10100, -10]).tobytes()
    assert depth_mm_of(compressed("16UC1; compressedDepth png", values, scale)).tolist() == [[0, 5040]]
    assert depth_mm_of(compressed("32FC1; compressedDepth png", values, scale)).tolist() == [[0, 2000]]
    assert depth_mm_of(image(0, np.float32([[1.5]]), "32FC1").body).tolist() == [[1500]]
