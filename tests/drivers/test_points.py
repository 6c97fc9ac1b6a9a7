"""Any maker's scans: every bit comes back, each point has its time, and the images have a row per beam."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypcd4 import Encoding, PointCloud

from deltarig.core.errors import DamageError, InputError
from deltarig.core.source import Sink, Source
from deltarig.drivers.points.codec import TYPES
from deltarig.drivers.points.files import KITTI_POINT, NUSCENES_POINT, open_scans
from deltarig.drivers.points.log import PointLog
from deltarig.drivers.points.pcd import read_pcd, write_pcd
from deltarig.drivers.scans import decode_scan
from deltarig.offline import open_ride
from deltarig.offline.export import export
from deltarig.offline.importing import START_NS, import_ride
from helpers.support import real_data

STAMP_NS, SWEEP_NS, UTC_NS = 50 * 10**9, 10**8, 1_700_000_000 * 10**9
BEAMS, FIRINGS = 16, 900
seeded = settings(max_examples=80, derandomize=True, deadline=None)


def spun(start_deg=180.0, way=-1, **more):
    """BEAMS x FIRINGS points, the lowest beam first. `more` has types, and values by beam and share of a turn."""
    beam, share = np.meshgrid(np.arange(BEAMS), (np.arange(FIRINGS) + 0.5) / FIRINGS, indexing="ij")
    azimuth, elevation = np.radians(start_deg + way * 360 * share), np.radians(2.0 * beam - 15)
    points = np.zeros(beam.shape, KITTI_POINT.descr + [(name, kind) for name, (kind, _) in more.items()])
    points["x"], points["y"] = 10 * np.cos(elevation) * np.cos(azimuth), 10 * np.cos(elevation) * np.sin(azimuth)
    points["z"], points["intensity"] = 10 * np.sin(elevation), share
    for name, (_, values) in more.items():
        points[name] = values(beam, share)
    return points


def logged(*scans, corrected=False, **options):
    source = Source("lidar", Sink())
    log = PointLog(source, corrected=corrected)
    for points in scans:
        log.send(points, STAMP_NS, **options)
    return source.sink.records[-1]


@st.composite
def any_points(draw):
    names = draw(st.lists(st.sampled_from(["intensity", "ring", "t", "time", "rgb"]), unique=True))
    layout = np.dtype([(name, draw(st.sampled_from(TYPES))) for name in ["x", "y", "z", *names]])
    chance, count = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from([0, 1, 2, 30, 500]))
    points = np.frombuffer(chance.bytes(count * layout.itemsize), layout).copy()
    for name in draw(st.lists(st.sampled_from(layout.names))):
        points[name] = chance.uniform(0, draw(st.sampled_from([0, 0.1, 100])), count)
    return points


@seeded
@given(any_points(), any_points())
def test_every_bit_comes_back_and_each_return_has_a_pixel(before, points):
    scan = decode_scan(logged(before, points, sweep_ns=SWEEP_NS))
    assert scan.fields().dtype == points.dtype and scan.fields().tobytes() == points.tobytes()
    returned = scan.range_mm > 0
    assert np.array_equal(scan.points()[:, :3], scan.xyz_m[returned])
    assert np.array_equal(scan.point_stamps_ns(), scan.pixel_stamp_ns()[returned])
    assert ((scan.points()[:, 3] >= 0) & (scan.points()[:, 3] <= 1)).all()
    assert (abs(scan.point_stamps_ns() - STAMP_NS) <= 2 * 10**9).all()


@seeded
@given(st.data())
def test_damage_to_the_points_is_named_and_never_misread(data):
    points = spun()[:4, ::30].ravel()
    record = logged(points)
    message = record.message
    column = data.draw(st.sampled_from([*message.fields, message.order, message.pixels]))
    damaged = bytearray(column.data)
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    column.data = bytes(damaged[: data.draw(st.sampled_from([None, -3]))])
    try:
        assert decode_scan(replace(record, payload=message.SerializeToString())).fields().tobytes() == points.tobytes()
    except DamageError as error:
        assert "a scan's points" in str(error)


ORDERS = {
    "by beam": lambda points: points.ravel(),
    "by firing": lambda points: points.T.ravel(),
    "shuffled": lambda points: np.random.default_rng(0).permutation(points.ravel()),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("more", [{}, {"ring": ("u2", lambda beam, _: beam * 7 % BEAMS)}], ids=["", "ring"])
def test_images_have_the_top_beam_first_and_the_front_in_the_middle(order, more):
    scan = decode_scan(logged(ORDERS[order](spun(**more))))
    (rows, columns), (row, column) = scan.range_mm.shape, scan.range_mm.nonzero()
    x_m, y_m, z_m, _ = scan.points().T
    assert rows == BEAMS and FIRINGS <= columns < 1.1 * FIRINGS
    assert np.allclose(np.degrees(np.arcsin(z_m / 10)), 15 - 2 * row, atol=0.01)
    assert np.allclose(np.degrees(np.arctan2(y_m, x_m)), 180 - 360 * (column + 0.5) / columns, atol=0.5)


def test_a_first_scan_that_is_nearly_empty_does_not_spoil_later_images():
    assert decode_scan(logged(spun()[:1, :5], spun())).range_mm.shape[0] == BEAMS


TIMES = {  # each with how long after the header's stamp the scan begins
    "ouster": ({"t": ("u4", lambda _, share: share * 1e8)}, 0),
    "velodyne": ({"time": ("f4", lambda _, share: (share - 1) / 10)}, -SWEEP_NS),
    "hesai": ({"timestamp": ("f8", lambda _, share: UTC_NS / 1e9 + share / 10)}, 0),
    "robosense": ({"timestamp": ("f8", lambda _, share: UTC_NS / 1e9 + (share - 1) / 10)}, -SWEEP_NS),
    "livox": ({"timestamp": ("f8", lambda _, share: UTC_NS + share * 1e8)}, 0),
    "ms": ({"time": ("f4", lambda _, share: share * 100)}, 0),
    "shares": ({"t": ("f4", lambda _, share: share)}, 0),
    "unfilled": ({"t": ("u4", lambda _, share: 0)}, 0),
}


@pytest.mark.parametrize("maker", TIMES)
def test_points_are_timed_by_their_field_in_any_unit(maker):
    more, begins_ns = TIMES[maker]
    record = logged(spun(40, 1, **more).T, sweep_ns=SWEEP_NS, clock_ns=UTC_NS)
    scan = decode_scan(record)
    assert np.allclose(scan.point_stamps_ns() - STAMP_NS, begins_ns + scan.points()[:, 3] * SWEEP_NS, 0, 120_000)
    assert 0 <= scan.point_stamps_ns().min() - record.stamp_ns < 120_000


@pytest.mark.parametrize(
    ("start_deg", "way", "order"), [(180, -1, "by beam"), (0, -1, "by firing"), (75, 1, "by firing")]
)
def test_points_without_times_are_timed_by_their_azimuth(start_deg, way, order):
    points = ORDERS[order](spun(start_deg, way))
    scan = decode_scan(logged(points, sweep_ns=SWEEP_NS))
    assert np.allclose(scan.point_stamps_ns() - STAMP_NS, scan.points()[:, 3] * SWEEP_NS, 0, 120_000)
    assert set(decode_scan(logged(points, sweep_ns=SWEEP_NS, corrected=True)).point_stamps_ns()) == {STAMP_NS}


@pytest.mark.parametrize("full", [1, 255, 4000])
def test_brightness_runs_from_0_to_1_on_any_scale(full):
    points = spun()
    points["intensity"] *= full
    assert np.median(decode_scan(logged(points)).points()[:, 3]) == pytest.approx(0.5, abs=0.01)


def test_a_real_scan_has_its_64_beams_and_takes_under_half_of_its_file():
    packed = np.load(real_data("drives/kitti_raw_0005/scans").joinpath("000050.npz"))
    range_m, azimuth, elevation = (packed[name].cumsum() for name in ("d_range", "d_azimuth", "d_elevation"))
    azimuth, elevation = np.radians(0.04 * azimuth), np.radians(0.02 * elevation)
    ray = np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)
    points = np.rec.fromarrays([*(0.01 * range_m * ray), packed["intensity"] / 100], KITTI_POINT)
    record = logged(points)
    scan = decode_scan(record)
    assert len(record.payload) < 0.5 * points.nbytes and scan.fields().tobytes() == points.tobytes()
    assert scan.range_mm.shape[0] == 64 and (scan.range_mm > 0).mean() > 0.8


# Folders


def imported(folder, **options):
    path, notes = import_ride({"lidar": open_scans(folder, **options)}, folder.parent / "log")
    return open_ride(path), " ".join(notes)


def seconds(ride):
    return [(scan.stamp_ns - START_NS) / 1e9 for scan in ride.scans()]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


def fill(folder, names, points=None):
    for name in names:
        (spun()[:, ::9] if points is None else points).tofile(folder / f"{name}.bin")


def test_scans_are_ten_a_second_unless_told_and_gaps_and_cut_files_move_no_other(folder):
    fill(folder, [8, 9, 10, 11, 14])
    (folder / "8.bin").write_bytes((folder / "8.bin").read_bytes()[:-5])
    (folder / "._9.bin").write_bytes(b"companion")
    ride, notes = imported(folder)
    assert seconds(ride) == [0.1, 0.2, 0.3, 0.6]
    assert "10 a second" in notes and "2 of 7 scans are missing" in notes and "8.bin" in notes
    ride, _ = imported(folder, rate_hz=20)
    assert seconds(ride) == [0.05, 0.1, 0.15, 0.3]
    assert np.ptp(ride.scans()[0].point_stamps_ns()) == pytest.approx(5e7, rel=0.02)


def test_names_that_are_dates_time_the_scans(folder):
    fill(folder, ["1700000000.950000", "1700000001.000000", "1700000001.060000"])
    ride, _ = imported(folder)
    assert seconds(ride) == [0, 0.05, 0.11] and ride.utc(START_NS) == UTC_NS + 950_000_000


def test_a_part_of_kittis_odometry_keeps_its_times_and_is_not_corrected_twice(folder):
    fill(folder, ["000002", "000003"])
    (folder.parent / "times.txt").write_text("0\n0.1\n0.21\n0.33\n0.4\n")
    (folder.parent / "calib.txt").touch()
    ride, _ = imported(folder)
    assert seconds(ride) == [0, 0.12] and not np.ptp(ride.scans()[1].point_stamps_ns())


def test_five_floats_a_point_are_not_taken_for_four(folder):
    fill(folder, [0], points := spun(ring=("f4", lambda beam, _: beam)).ravel())
    assert points.nbytes % KITTI_POINT.itemsize == 0
    assert imported(folder)[0].scans()[0].fields().dtype == NUSCENES_POINT


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_pcd_files_come_in_and_go_out_as_raw_with_every_field(folder, encoding):
    points = spun(ring=("u2", lambda beam, _: beam), t=("u4", lambda _, share: share * 1e8))[:, ::30].ravel()
    write_pcd(folder / "0.pcd", points)
    PointCloud.from_path(folder / "0.pcd").save(folder / "0.pcd", encoding)
    if encoding == Encoding.ASCII:
        (folder / "0.pcd").write_bytes((folder / "0.pcd").read_bytes().replace(b"\n", b" \r\n").replace(b"0 ", b"0\t "))
    export(imported(folder)[0], "raw", folder.parent / "raw")
    again = imported(folder.parent / "raw/lidar")[0].scans()[0].fields()
    assert again.dtype == points.dtype and np.allclose(again.tolist(), points.tolist(), 0, 1e-9)


@seeded
@given(st.data())
def test_a_damaged_pcd_file_gets_one_line(tmp_path_factory, data):
    write_pcd(file := tmp_path_factory.getbasetemp() / "damaged.pcd", spun()[0, :20])
    PointCloud.from_path(file).save(file, data.draw(st.sampled_from(list(Encoding)[:3])))
    whole = file.read_bytes()
    at = data.draw(st.integers(0, 250))
    file.write_bytes(whole[:at] + data.draw(st.sampled_from([b"", b"\xff", b"9" * 12, b"\n"])) + whole[at + 1 :])
    try:
        assert len(read_pcd(file)) <= 20
    except InputError as error:
        assert str(error).startswith(str(file)) and "\n" not in str(error)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.jpg": b"x"}, "holds no .bin or .pcd files$"),
        ({"seq/velodyne/0.bin": b"x"}, "name .*seq/velodyne$"),
        ({"velodyne_points/data/0.bin": b"x"}, "use --kitti"),
        ({"0.bin": b"x", "0.pcd": b"x"}, "both"),
        ({"weights.bin": np.random.default_rng(0).normal(size=700).astype("f4").tobytes()}, "--scan-fields"),
        ({"0.bin": bytes(160)}, "--scan-fields"),
        ({"0.bin": np.array([4000, 2500, -900, 7], "f4").tobytes()}, "give metres from the lidar"),
        ({"0.pcd": b"ply\n"}, "not a PCD file"),
    ],
)
def test_a_folder_of_the_wrong_kind_is_named_and_leaves_no_ride(folder, files, cause):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    with pytest.raises(InputError, match=cause):
        imported(folder)
    assert not list(folder.parent.glob("log/*"))
