"""Radar scans in, and out again with every bit."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader

from deltarig.core.errors import InputError
from deltarig.core.records import Stamps
from deltarig.core.settings import Zone
from deltarig.core.source import Sink, Source
from deltarig.drivers.radar.bags import points_of
from deltarig.drivers.radar.bins import parse_fields
from deltarig.drivers.radar.files import open_radar
from deltarig.drivers.radar.points import pack, unpack
from deltarig.drivers.rosbag.clouds import ROS_TYPES
from deltarig.offline import erase, open_ride
from deltarig.offline.export import export
from deltarig.offline.exports import ros_messages as ros
from deltarig.offline.exports.rosbag import TYPES, Message, new, write_bag
from deltarig.offline.importing import START_NS, import_ride, open_files
from deltarig.offline.privacy import public
from deltarig.offline.verify import verify
from helpers.commands import deltarig, facts, refused, rows
from helpers.export_rides import rewritten

DELFT = "x,y,z,rcs,v_r,v_r_compensated,time"
DATE_NS = 1_780_000_000 * 10**9


def scans(counts=(3, 0, 5), fields=DELFT):
    """Of any bits, so with every kind of NaN."""
    layout, rng = parse_fields(fields, ""), np.random.default_rng(0)
    return [np.frombuffer(rng.bytes(count * layout.itemsize), layout) for count in counts]


def folder_of(path, clouds, **texts):
    path.mkdir()
    for number, points in enumerate(clouds, 9):
        points.tofile(path / f"{number}.bin")
    for name, text in texts.items():
        (path / f"{name}.txt").write_text(text, "utf-8")
    return path


def bag_of(path, topics, header_ns=DATE_NS):
    path.mkdir()
    messages = (
        Message(DATE_NS + 7 + n * 10**8, topic, ros.point_cloud(ros.header(header_ns + n * 10**8, "r"), points, False))
        for topic, clouds in topics.items()
        for n, points in enumerate(clouds)
    )
    write_bag(path, "bag", messages)
    return path


def imported(path, **options):
    ride, notes = import_ride({"radar": open_radar(path, **options)}, path.parent / "log")
    return open_ride(ride), " ".join(notes)


def held(ride):
    return [(ride.utc and ride.utc(s.stamp_ns), s.points.dtype, s.points.tobytes()) for s in ride.radar()]


@st.composite
def ros_clouds(draw):
    """A PointCloud2 in any layout, and the bytes of each number in it, lowest first."""
    big, height, width = draw(st.booleans()), draw(st.integers(1, 3)), draw(st.integers(0, 4))
    fields, offset = [], 0
    for name in draw(st.permutations(["x", "y", *draw(st.sets(st.sampled_from(["z", "rcs", "id"])).map(sorted))])):
        datatype, count = draw(st.integers(1, 8)), 1 if name in "xy" else draw(st.integers(1, 3))
        fields.append(new("sensor_msgs/PointField", name, offset := offset + draw(st.integers(0, 3)), datatype, count))
        offset += count * np.dtype(ROS_TYPES[datatype - 1]).itemsize
    step = offset + draw(st.integers(0, 5))
    row_step = width * step + draw(st.integers(0, 5))
    data, truth = draw(st.binary(min_size=height * row_step, max_size=height * row_step)), b""
    for start in (row * row_step + column * step for row in range(height) for column in range(width)):
        for field in fields:
            size = np.dtype(ROS_TYPES[field.datatype - 1]).itemsize
            for at in range(start + field.offset, start + field.offset + size * field.count, size):
                truth += data[at : at + size][:: -1 if big else 1]
    parts = height, width, fields, big, step, row_step, np.frombuffer(data, np.uint8), False
    return new("sensor_msgs/PointCloud2", ros.header(0, "r"), *parts), truth


@settings(max_examples=60)
@given(ros_clouds())
def test_a_cloud_of_any_layout_keeps_every_bit_through_the_log_and_back_to_ros(case):
    cloud, truth = case
    stored = unpack(pack(points_of(cloud), 1))
    sent = TYPES.serialize_cdr(ros.point_cloud(cloud.header, stored, False), "sensor_msgs/msg/PointCloud2")
    again = points_of(TYPES.deserialize_cdr(sent, "sensor_msgs/msg/PointCloud2"))
    assert stored.tobytes() == again.tobytes() == truth and stored.dtype == again.dtype


@settings(max_examples=60)
@given(ros_clouds(), st.sampled_from(["height", "width", "point_step", "row_step"]), st.integers(0, 2**32 - 1))
def test_a_cloud_that_contradicts_itself_is_refused_or_read_within_its_bytes(case, name, value):
    setattr(cloud := case[0], name, value)
    try:
        assert points_of(cloud).nbytes <= len(cloud.data)
    except ValueError as error:
        assert "bytes" in str(error)


@pytest.mark.parametrize("order", "<>")
def test_numbers_of_64_bits_are_kept_as_halves_and_names_are_made_plain(order):
    listed = [("x", 0, 7), ("y", 4, 7), ("_", 8, 2), ("=t", 8, 9)]
    fields = [new("sensor_msgs/PointField", *each, 1) for each in listed]
    data = np.array([(1, 2, -DATE_NS)], f"{order}f4,{order}f4,{order}i8").view(np.uint8)
    shape = {"height": 1, "width": 1, "point_step": 16, "row_step": 0, "is_bigendian": order == ">"}
    (point,) = points_of(SimpleNamespace(fields=fields, data=data, **shape))
    assert (point["y"], int(point["_t_high"]) * 2**32 + int(point["_t_low"])) == (2, -DATE_NS)


@pytest.mark.parametrize("fields", [DELFT, "x,y,id:uint16,snr:int8,t:float64,scan"])
def test_raw_and_ros2_exports_import_as_the_same_ride(fields, tmp_path):
    clouds, times = scans(fields=fields), "".join(f"1780000000.{n}00000001\n" for n in range(3))
    ride, _ = imported(folder_of(tmp_path / "in", clouds, timestamps=times), fields=fields)
    assert held(ride) == [(DATE_NS + n * 10**8 + 1, each.dtype, each.tobytes()) for n, each in enumerate(clouds)]
    for form in "raw", "ros2", "csv":
        export(ride, form, tmp_path / form)
    assert held(imported(tmp_path / "raw/radar")[0]) == held(imported(tmp_path / "ros2")[0]) == held(ride)
    assert [row["scan"] for row in rows(tmp_path / "csv/radar.csv")] == ["0"] * 3 + ["2"] * 5
    with next(ride.path.glob("*.mcap")).open("rb") as file:
        assert {schema.name for schema, *_ in make_reader(file).iter_messages(["radar"])} == {"foxglove.PointCloud"}


def test_fields_are_told_by_size_only_where_nothing_else_fits(tmp_path):
    ride, notes = imported(folder_of(tmp_path / "seven", scans((3, 5))))
    assert ",".join(ride.radar()[0].fields) == DELFT and DELFT in notes and "10 a second" in notes
    assert imported(folder_of(tmp_path / "four", scans((7, 2), "x,y,z,a")))[0].radar()[1].floats().shape == (2, 4)
    with pytest.raises(InputError, match=r"do not tell.*--radar-fields"):
        open_radar(folder_of(tmp_path / "either", scans((4, 8))))
    with pytest.raises(InputError, match=r"9\.bin: 84 bytes are no whole number of 16-byte points"):
        open_radar(tmp_path / "seven", "x,y,z,a")


def test_the_folder_above_the_scans_is_refused_with_their_own(tmp_path):
    folder_of(tmp_path / "velodyne", scans())
    with pytest.raises(InputError, match=r"no \.bin files and no bag; name .*velodyne$"):
        open_radar(tmp_path)


@pytest.mark.parametrize(
    ("text", "start_ns"),
    [
        ("\ufeff2026-05-28 20:26:40.000000000\r\n2026-05-28 20:26:40.25\r\n\r\n", DATE_NS),
        ("1780000000000\n1780000000250", DATE_NS),
        ("# us\n1780000000000000\n1780000000250000", DATE_NS),
        ("0.000000e+00\n2,5e-01", None),
    ],
)
def test_times_are_read_as_data_sets_write_them(text, start_ns, tmp_path):
    (tmp_path / "times.txt").write_text(text, "utf-8")
    first, second = (ride := imported(folder_of(tmp_path / "in", scans((1, 2))))[0]).radar()
    assert (held(ride)[0][0], second.stamp_ns - first.stamp_ns) == (start_ns, 250_000_000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0", "1 times for 2"), ("2\n1", "line 2: time goes back"), ("0\n100", "100 s apart"), ("0\nsoon", "line 2")],
)
def test_times_that_cannot_be_right_are_refused(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        open_radar(folder_of(tmp_path / "in", scans((1, 2)), times=text))


def test_a_bag_names_its_topics_and_a_bad_one_is_refused(tmp_path):
    bag = bag_of(tmp_path / "bag", {"/front": scans(), "/rear": [*scans((1,)), *scans((1,), "x,y")]}, header_ns=5)
    assert "from /front, /rear" in refused("import", "--radar", bag, "--out", tmp_path / "log")
    ride, notes = imported(bag, topic="front")
    assert held(ride)[0][0] == DATE_NS + 7 and "when they were logged" in notes
    with pytest.raises(InputError, match="changes its fields"):
        imported(bag, topic="/rear")
    (cut := tmp_path / "cut.mcap").write_bytes((bag / "bag_0.mcap").read_bytes()[:-200])
    sound, notes = imported(cut, topic="front")
    assert held(sound) == held(ride) and "was cut short" in notes


def test_radar_is_placed_among_other_files_by_its_date(tmp_path):
    (imu := tmp_path / "imu.csv").write_text("utc,ax,ay,az\n2026-05-28T20:26:38.0Z,0,0,9\n2026-05-28T20:26:38.1Z,0,0,9")
    files = open_files(imu=imu) | {"radar": open_radar(bag_of(tmp_path / "b", {"/r": scans()}))}
    ride = open_ride(import_ride(files, tmp_path / "log")[0])
    assert ride.seconds(ride.radar()[0].stamp_ns) == 2 and ride.streams["radar"].is_aligned
    undated = "--radar", folder_of(tmp_path / "in", scans()), "--radar-rate", 13
    told = facts("import", "--imu", imu, *undated, "--out", tmp_path / "log")
    assert (told["streams"]["radar"]["aligned"], told["streams"]["radar"]["rate_hz"]) == (False, 13)
    deltarig("verify", told["path"])


@pytest.fixture
def ride(stored_ride, tmp_path):
    """Each scan's x is its time, and there are none from 1 to 2 s."""
    source = Source("radar", Sink(), lambda: START_NS + 8 * 10**9)
    outlet = source.open("radar")
    for tenth in (*range(10), *range(20, 80)):
        points, stamp_ns = np.array([(tenth / 10, 2, 7)], parse_fields("x,y,id:uint8", "")), START_NS + tenth * 10**8
        outlet.send(pack(points, stamp_ns), Stamps.unfitted([stamp_ns]))
    source.close()
    return rewritten(open_ride(stored_ride), tmp_path / "log", more=source.sink.records)


def test_frames_kitti_and_data_sets_have_the_nearest_scan(ride, tmp_path):
    assert ride.frame_at(START_NS + 3 * 10**9).radar.xyz_m.tolist() == [[3, 2, 0]]
    export(ride.between(1.45, 2.05).only("lidar", "radar"), "kitti", tmp_path / "kitti")
    folder = tmp_path / "kitti/sequences/00"
    clouds = [np.fromfile(file, "<f4").tolist() for file in sorted(folder.glob("radar/*"))]
    assert clouds == [[]] * 3 + [[2, 2, 7]] * 3 and (folder / "radar_fields.txt").read_text() == "x,y,id\n"
    assert [bool(row["radar_error_s"]) for row in rows(folder / "stamps.csv")] == [False] * 3 + [True] * 3
    assert "Tr_radar: " in (folder / "calib.txt").read_text()
    export(ride.between(2, 8).only("radar"), "dataset", tmp_path / "set")
    for row in rows(tmp_path / "set/index.csv"):
        x, *_ = np.fromfile(tmp_path / "set" / row["radar_cloud"], "<f4")
        assert x == pytest.approx((int(row["stamp_ns"]) - START_NS) / 1e9, abs=0.1) and row["radar_fields"] == "x y id"


def test_zones_and_erasing_take_its_scans(ride, tmp_path, monkeypatch):
    lat_deg, lon_deg, _ = map(float, ride.trajectory.geodetic(START_NS + 5 * 10**9))
    shown = public(ride, [Zone(lat_deg=lat_deg, lon_deg=lon_deg, radius_m=1)])
    assert 1 < min(abs(ride.seconds(scan.stamp_ns) - 5) for scan in shown.radar()) < 2
    # It has no mount, so a point goes if it is as far off as the zone.
    for times_s in np.concatenate([scan.points["x"] for scan in shown.radar()]), shown.table("radar")["x"].to_numpy():
        assert times_s[0] == 0 and 2 < max(times_s) < 3
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    erase.carry_out(erase.plan(ride.recording, [(START_NS + 3 * 10**9, START_NS + 4 * 10**9)]))
    assert len((after := open_ride(ride.path)).radar()) == 60 and not verify(after.recording).damage
