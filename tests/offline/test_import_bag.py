"""`import --bag` and `--osf`: real files, our own export, and what other makers' drivers write."""

import cv2
import numpy as np
import pytest
from ouster.sdk import core, osf
from rosbags.highlevel import AnyReader
from rosbags.rosbag1 import Reader, Writer

from deltarig.core.errors import InputError
from deltarig.core.settings import Lens, Mount
from deltarig.offline import open_ride
from deltarig.offline.export import export
from deltarig.offline.exports import ros_messages as ros
from deltarig.offline.exports.rosbag import Message, new
from deltarig.offline.geometry import CAMERA_FROM_OPTICAL, matrix
from deltarig.offline.importing import import_ride, open_files
from deltarig.offline.verify import verify
from helpers.bags import DATE_NS, cloud, image, imu, links, turn_of_points, written
from helpers.commands import refused
from helpers.support import real_data

MS = 10**6
FIRED_NS = np.repeat(np.arange(500), 4) * 200_000
GREY = np.full((48, 64), 90, np.uint8)
LENS = Lens(fx_px=50, fy_px=52, cx_px=30, cy_px=20)


@pytest.fixture
def imported(tmp_path):
    def imported(bag=None, **options):
        path, notes = import_ride(open_files(bag=bag, **options), tmp_path / "log")
        return open_ride(path), " ".join(notes)

    return imported


def decoded(path, topic):
    with AnyReader([path]) as reader:
        wanted = [each for each in reader.connections if each.topic == topic]
        return [reader.deserialize(data, each.msgtype) for each, _, data in reader.messages(wanted)]


def header_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def dates_ns(ride, stamps_ns):
    """Of stamps within a second or so of each other."""
    return np.asarray(stamps_ns) - stamps_ns[0] + ride.utc(int(stamps_ns[0]))


def test_a_real_robots_imu_and_fixes_come_whole(imported):
    ride, notes = imported(path := real_data("bags/robot_localization_test1.bag"))
    samples, fixes = (ride.table(name).drop_columns("utc").to_pydict() for name in ("imu", "gnss"))
    said = decoded(path, "/imu/data")
    assert samples["ay"] == [each.linear_acceleration.y for each in said] and len(said) == 11_865
    assert samples["gz"] == [each.angular_velocity.z for each in said]
    assert [ride.utc(stamp_ns) for stamp_ns in samples["stamp_ns"][::100]] == list(map(header_ns, said[::100]))
    said = decoded(path, "/fix")
    assert fixes["lon_deg"] == [each.longitude for each in said] and all(fixes["fix_ok"]) and len(said) == 989
    assert (fixes["horizontal_accuracy_m"][0], fixes["vertical_accuracy_m"][0]) == pytest.approx((0.9 * 2**0.5, 1.8))
    assert "/husky_velocity_controller/odom (nav_msgs/Odometry)" in notes
    undated, _ = imported(real_data("bags/robot_localization_test2.bag"))
    assert len(undated.table("imu")) == 3061 and not undated.utc


def test_a_real_luminar_keeps_each_point_and_its_time(imported):
    ride, _ = imported(path := real_data("bags/embag_test.bag"))
    for scan, message in zip(ride.scans(), decoded(path, "/luminar_pointcloud"), strict=True):
        words = message.data.reshape(message.width, -1)[:, :28].copy().view("<u4")
        assert np.array_equal(scan.fields()["y"], words[:, 1].view("<f4"))
        times_ns = words[:, 5].astype(int) * 10**9 + words[:, 6]
        assert np.array_equal(np.sort(dates_ns(ride, scan.point_stamps_ns())), np.sort(times_ns))


def test_a_real_ousters_packets_come_bit_for_bit_with_metadata_from_the_bag_or_a_file(imported, tmp_path):
    from deltarig.drivers.ouster.packets import unpack

    path = real_data("bags/ouster_512x10_raw.bag")
    with Reader(path) as reader, Writer(bare := tmp_path / "bare.bag") as writer:
        for old in (each for each in reader.connections if "packets" in each.topic):
            fresh = writer.add_connection(old.topic, old.msgtype, msgdef=old.msgdef, md5sum=old.digest)
            for _, time_ns, data in reader.messages([old]):  # one byte longer, as older drivers send them
                writer.write(fresh, time_ns, (len(data) - 3).to_bytes(4, "little") + data[4:] + b"\0")
    with pytest.raises(InputError, match="give the sensor's JSON with --metadata"):
        imported(bare)
    (metadata := tmp_path / "sensor.json").write_text(decoded(path, "/os_node0/metadata")[0].data)
    for ride, notes in (imported(path), imported(bare, metadata=metadata)):
        for stream, topic in (("lidar", "lidar_packets"), ("lidar_imu", "imu_packets")):
            stored = [data for record in ride.records(stream) for data in unpack(record.channel, record.message)]
            assert stored == [each.buf.tobytes() for each in decoded(path, f"/os_node0/{topic}")]
        assert not notes and len(ride.scans()[0].points()) > 10_000


def timed_points(ride, scan):
    """Return x, y, z, brightness and the date of each point, in an order that depends only on its place."""
    points = scan.points()
    order = np.lexsort(points[:, :3].T)
    return points[order], dates_ns(ride, scan.point_stamps_ns())[order]


def test_our_own_export_imports_again_with_the_same_points_stamps_and_mounts(stored_ride, imported, tmp_path):
    first = open_ride(stored_ride).between(0.5, 1)
    export(first, "ros2", tmp_path / "bag")
    second, _ = imported(tmp_path / "bag")
    export(second, "ros2", tmp_path / "again")
    third, _ = imported(tmp_path / "again")
    for ride in (second, third):
        for scan, copy in zip(first.scans(), ride.scans(), strict=True):
            (points, times_ns), (copied, copied_ns) = timed_points(first, scan), timed_points(ride, copy)
            assert np.array_equal(points, copied) and np.abs(times_ns - copied_ns).max() < 1000
        for stream, column in (("imu", "ax"), ("lidar_imu", "gz"), ("gnss", "lat_deg")):
            before, after = (each.table(stream).drop_columns("utc").to_pydict() for each in (first, ride))
            assert before[column] == after[column]
            assert list(map(first.utc, before["stamp_ns"])) == list(map(ride.utc, after["stamp_ns"]))
        for sensor in ("lidar", "camera"):
            assert ride.calibration.body_from(sensor) == pytest.approx(first.calibration.body_from(sensor), abs=1e-3)
        assert ride.calibration.lens("camera").fx_px == first.calibration.lens("camera").fx_px
    for picture, left, right in zip(first.pictures(), second.pictures(), second.pictures("camera_right"), strict=True):
        assert second.utc(left.stamp_ns) == first.utc(picture.stamp_ns)
        assert np.abs(np.array([left.left, right.left], int) - [picture.left, picture.right]).mean() < 4
    assert verify(second.recording).verdict.startswith("good")


SPELLINGS = {  # each maker's fields, and how long after the first point its header is stamped
    "ouster": ({"t": FIRED_NS.astype("u4")}, 0),
    "velodyne": ({"time": ((FIRED_NS - 100 * MS) / 1e9).astype("f4")}, 100 * MS),
    "hesai": ({"timestamp": DATE_NS / 1e9 + FIRED_NS / 1e9}, 0),
    "robosense": ({"timestamp": DATE_NS / 1e9 + FIRED_NS / 1e9}, FIRED_NS[-1]),
    "livox": ({"timestamp": (DATE_NS + FIRED_NS).astype("f8")}, 0),
    "livox, converted": ({"offset_time": FIRED_NS.astype("u4")}, 0),
    "autoware": ({"time_stamp": FIRED_NS.astype("u4")}, 0),
    "luminar": ({"time_sec": np.full(2000, DATE_NS // 10**9, "u4"), "time_nsec": FIRED_NS.astype("u4")}, 100 * MS),
    "an older velodyne": ({}, 100 * MS),
}


@pytest.mark.parametrize("maker", SPELLINGS)
def test_each_makers_points_get_their_true_times(maker, imported, tmp_path):
    fields, header_after_ns = SPELLINGS[maker]
    points = turn_of_points(**fields)
    ride, _ = imported(written(tmp_path / "bag", [cloud(DATE_NS + 120 * MS, points, int(DATE_NS + header_after_ns))]))
    stored, times_ns = timed_points(ride, ride.scans()[0])
    order = np.lexsort([points[axis] for axis in "xyz"])
    assert np.array_equal(stored[:, 0], points["x"][order])
    assert np.abs(times_ns - DATE_NS - FIRED_NS[order]).max() < (1000 if fields else 100_000)


def test_a_lidar_on_its_own_clock_is_not_late_by_its_turn(imported, tmp_path):
    points = turn_of_points(t=FIRED_NS.astype("u4"))
    messages = [cloud(DATE_NS + (n + 1) * 100 * MS, points, (n + 50) * 100 * MS) for n in range(3)]
    ride, notes = imported(written(tmp_path / "bag", messages))
    assert [ride.utc(scan.stamp_ns) - DATE_NS for scan in ride.scans()] == [n * 100 * MS + 200_000 for n in range(3)]
    assert "/points has a clock of its own" in notes


def pose(xyz_m, rpy_deg=(0, 0, 0)):
    return matrix(Mount(xyz_m=xyz_m, rpy_deg=rpy_deg))


def info(topic="/cam/camera_info", right=False, shape=GREY.shape):
    return Message(DATE_NS, topic, ros.lens(ros.header(DATE_NS, "cam_optical"), LENS, shape, right))


@pytest.mark.parametrize("kind", ["ros1", "db3", "mcap"])
def test_mounts_and_lenses_come_from_the_bag(kind, imported, tmp_path):
    static = links(
        DATE_NS,
        base_link=("base_footprint", pose((0, 0, 0.25))),
        mast=("base_link", pose((0.5, 0, 1), (0, 0, 90))),
        laser=("/mast", pose((0.25, 0, 0))),
        cam_optical=("base_link", pose((1, 0, 0.5), (0, 10, 0)) @ CAMERA_FROM_OPTICAL),
    )
    moving = [
        links(DATE_NS + n, "/tf", imu_link=("base_link", pose((0, 0, 0), (180, 0, 0))), arm=("mast", pose((n, 0, 0))))
        for n in range(3)
    ]
    eyes = [image(DATE_NS, GREY, "mono8", f"/cam/{eye}/image_rect") for eye in ("left", "right")]
    eyes += [info("/cam/left/camera_info"), info("/cam/right/camera_info", right=True)]
    eyes.append(image(DATE_NS, np.full(GREY.shape, 2.5, "f4"), "32FC1", "/cam/depth"))
    sensors = [cloud(DATE_NS, turn_of_points()), imu(DATE_NS), imu(DATE_NS, topic="/arm/imu", frame="arm"), *eyes]
    bag = written(tmp_path / "bag", [*sensors, static, *moving], kind)
    ride, _ = imported(bag, topics="points, /imu,/arm/imu /cam/left/image_rect,/cam/right/image_rect,/cam/depth")
    assert {name: each.mount for name, each in ride.calibration.sensors.items() if ride.calibration.is_known(name)} == {
        "lidar": Mount(xyz_m=(0.5, 0.25, 1.25), rpy_deg=(0, 0, 90)),
        "camera": Mount(xyz_m=(1, 0, 0.75), rpy_deg=(0, 10, 0)),
        "camera_right": Mount(xyz_m=(1, -0.12, 0.75), rpy_deg=(0, 10, 0)),
        "imu": Mount(xyz_m=(0, 0, 0.25), rpy_deg=(180, 0, 0)),
    }
    assert ride.calibration.lens("camera") == LENS and "imu2" in ride.streams
    assert set(ride.pictures()[0].depth_mm().ravel()) == {2500}


def test_without_a_base_link_sensors_keep_their_places_among_each_other(imported, tmp_path):
    static = links(DATE_NS, laser=("box", pose((0, 0, 0.25), (0, 0, 180))), imu_link=("box", pose((0.125, 0, 0))))
    ride, notes = imported(written(tmp_path / "bag", [static, cloud(DATE_NS, turn_of_points()), imu(DATE_NS)]))
    assert ride.calibration.body_from("lidar") == pytest.approx(pose((0, 0, 1.2), (0, 0, 180)))
    assert ride.calibration.body_from("imu") == pytest.approx(pose((0.125, 0, 0.95))) and "no base_link" in notes


def test_a_distorted_picture_is_made_to_fit_its_lens(imported, tmp_path):
    about, ahead_m = info(shape=(96, 128)), np.array([[1.4, 1.0, 1.0]])  # it describes pictures of twice the size
    about.body.d = np.array([-0.04, 0, 0, 0, 0])
    shown_px = cv2.projectPoints(ahead_m, np.zeros(3), np.zeros(3), about.body.k.reshape(3, 3), about.body.d)[0].ravel()
    large = cv2.circle(np.zeros((96, 128), np.uint8), shown_px.round().astype(int).tolist(), 3, 255, -1)
    small = cv2.resize(large, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    ride, _ = imported(written(tmp_path / "bag", [about, image(DATE_NS, small, "mono8")]))
    rows, columns = np.nonzero(ride.pictures()[0].left[..., 0] > 128)
    expected_px = ride.calibration.project("camera", np.array([1, -1.4, -1.0]))[0]
    assert (columns.mean(), rows.mean()) == pytest.approx(expected_px, abs=1)


def test_acceleration_in_g_and_fixes_that_are_none(imported, tmp_path):
    fix = ros.fix(ros.header(DATE_NS, "gps"), {"fix_ok": 0})
    fix.latitude = fix.longitude = 1.0
    ride, _ = imported(written(tmp_path / "bag", [imu(DATE_NS, acceleration=(0, 0, 1)), Message(DATE_NS, "/fix", fix)]))
    assert ride.table("imu")["az"].to_pylist() == [9.80665] and ride.table("gnss")["fix_ok"].to_pylist() == [0]


def test_a_bad_message_is_left_out_alone(imported, tmp_path):
    messages = [cloud(DATE_NS + n * 100 * MS, turn_of_points(t=FIRED_NS.astype("u4"))) for n in range(3)]
    messages[0].body.width += 1
    ride, notes = imported(written(tmp_path / "bag", messages))
    assert [ride.utc(scan.stamp_ns) - DATE_NS for scan in ride.scans()] == [100 * MS, 200 * MS]
    assert "left out 1 of the 3 messages of /points" in notes


def test_it_lists_the_topics_when_it_must_ask(imported, tmp_path):
    clouds = [cloud(DATE_NS, turn_of_points(), topic=topic) for topic in ("/front", "/rear", "/radar/scan")]
    clouds.append(cloud(DATE_NS, turn_of_points(), topic="/registered", frame="map"))
    bag = written(tmp_path / "bag", [*clouds, imu(DATE_NS)])
    listing = "/front (lidar, 1 messages), /imu (imu, 1 messages), /radar/scan (radar, 1 messages), /rear (lidar, 1"
    assert listing in refused("import", "--bag", bag, "--out", tmp_path / "log") and not (tmp_path / "log").exists()
    for topics, cause in (("/frnot", "has no sensor in /frnot"), ("/registered", "its points are in the frame map")):
        with pytest.raises(InputError, match=cause):
            imported(bag, topics=topics)
    ride, notes = imported(bag, topics="/rear,/front,/radar/scan")
    told = {name: ride.streams[name].kind for name in ("lidar", "lidar2", "radar")}
    assert told == {"lidar": "points", "lidar2": "points", "radar": "radar"} and "imu" not in ride.streams
    assert '"/rear"' in ride.scans()[0].record.channel.info and "/imu (sensor_msgs/Imu)" in notes


def test_what_is_no_bag_of_sensors_is_refused_by_its_cause(stored_ride, imported, tmp_path):
    (tmp_path / "text.bag").write_text("utc,ax,ay,az\n")
    (tmp_path / "empty.db3").touch()
    (tmp_path / "head.bag").write_bytes(written(tmp_path / "a", [imu(DATE_NS)], "ros1").read_bytes()[:4200])
    (tmp_path / "folder").mkdir()
    causes = {
        tmp_path / "text.bag": "not a bag",
        tmp_path / "empty.db3": "is empty",
        tmp_path / "head.bag": "ends before its first message",
        tmp_path / "folder": "holds no .bag, .mcap or .db3 files",
        tmp_path / "missing": "no such file",
        next(stored_ride.glob("*.mcap")): "holds no ROS messages",
        written(tmp_path / "chat", [Message(1, "/chat", new("std_msgs/String", "hi"))]): r"but /chat \(std_msgs/String",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            imported(path)
    assert not (tmp_path / "log").exists()


@pytest.mark.parametrize("name", ["osf_fw_3.2_10scans.osf", "single_scan_016.osf"])
def test_a_real_osf_file_has_the_ranges_that_its_maker_reads(name, imported):
    ride, _ = imported(osf=(path := real_data(f"ouster/{name}")))
    source = osf.OsfFrameSetSource(str(path))
    (about,) = source.sensor_info
    for scan, (frame,) in zip(ride.scans(), source, strict=True):
        assert np.array_equal(scan.range_mm, core.destagger(about, frame.field("RANGE")))
        bright = core.destagger(about, frame.field("REFLECTIVITY"))
        assert np.array_equal(scan.reflectivity, bright * (scan.range_mm > 0))
        assert abs(ride.utc(scan.stamp_ns) - int(frame.packet_timestamp[0])) < 3 * MS
    if ride.calibration.is_known("lidar"):
        assert ride.calibration.body_from("lidar") == pytest.approx(about.sensor_to_body, abs=1e-3)
    assert ride.calibration.is_known("lidar") == ("3.2" in name)


def test_a_cut_or_damaged_osf_file_gives_its_sound_scans(imported, tmp_path):
    source = osf.OsfFrameSetSource(str(real_data("ouster/osf_fw_3.2_10scans.osf")))
    with osf.Writer(str(path := tmp_path / "scans.osf"), source.sensor_info[0], [], 50_000) as writer:
        for (frame,) in source:
            writer.save(0, frame)
    data = path.read_bytes()
    for spoilt in (data[:250_000], data[:250_000] + bytes(100) + data[250_100:]):
        path.write_bytes(spoilt)
        ride, notes = imported(osf=path)
        assert 4 < len(ride.scans()) < 10 and f"it has {len(ride.scans())} sound scans" in notes
    for spoilt, cause in ((data[:100], "may have been cut short"), (data[100:], "not an OSF file")):
        path.write_bytes(spoilt)
        with pytest.raises(InputError, match=cause):
            imported(osf=path)
