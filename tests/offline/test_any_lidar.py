"""The same scans, once as an Ouster's packets and once as another maker's points, give the same results."""

import shutil

import numpy as np
import pytest
from numpy.lib.recfunctions import append_fields

from deltarig.core.settings import Zone
from deltarig.core.source import Sink, Source
from deltarig.drivers.points.log import PointLog
from deltarig.offline import open_ride
from deltarig.offline.export import FORMATS, Options, export
from deltarig.offline.geometry import moved
from deltarig.offline.privacy import public
from deltarig.offline.process import process
from deltarig.offline.trajectory.deskew import MOST_MOMENTS, moments_of
from deltarig.offline.verify import verify
from deltarig.pages.label.views import RideViews
from deltarig.pages.report.page import write_report
from deltarig.survey.looks import looks
from helpers.commands import deltarig
from helpers.export_rides import rewritten
from helpers.report_rig import data_of

PART_S = 4.0, 4.6  # that has scans


@pytest.fixture(scope="module")
def rides(stored_ride, tmp_path_factory):
    """An Ouster's, and another's whose points come shuffled. Both have the sidewalk's masks."""
    whole, source = open_ride(stored_ride), Source("lidar", Sink())
    log, chance = PointLog(source), np.random.default_rng(0)
    for scan in whole.between(*PART_S).scans():
        points = append_fields(scan.fields(), "t", scan.point_stamps_ns() - scan.stamp_ns, usemask=False)
        log.send(chance.permutation(points), scan.stamp_ns)
    part = list(whole.between(*PART_S).records("lidar"))
    others, folder = lambda stream, _: stream not in ("lidar", "audio"), tmp_path_factory.mktemp("lidars")
    made = [rewritten(whole, folder, others, scans) for scans in (part, source.sink.records)]
    for ride in made:
        process(ride, ["sidewalk", "objects", "sync"])
    return [open_ride(ride.path) for ride in made]


def placed(ride, scan):
    return moved(ride.pose(scan.stamp_ns) @ ride.calibration.body_from("lidar"), scan.corrected()[:, :3])


def in_order(*columns):
    rows = np.column_stack(columns)
    return rows[np.lexsort(rows.T[:3].round(3))]


def test_readers_and_steps_give_the_same(rides):
    ouster, other = (ride.scans()[2] for ride in rides)
    both = [in_order(each.points(), each.point_stamps_ns(), placed(rides[0], each)) for each in (ouster, other)]
    assert np.allclose(*both, rtol=0, atol=1e-4)
    classes = [in_order(each.points(), each.mask[each.range_mm > 0])[:, 4] for each in (ouster, other)]
    assert np.mean(classes[0] == classes[1]) > 0.99 and len(set(classes[1])) > 2
    assert rides[1].frame_at(other.stamp_ns).scan.stamp_ns == other.stamp_ns
    assert {rides[1].streams[name].total.messages for name in ("lidar", "sidewalk", "objects", "sync")} == {6}
    assert not verify(rides[1].recording).damage


def test_the_survey_gets_the_same_points(rides):
    ouster, other = ([look.offsets_m for look in looks(ride)] for ride in rides)
    assert ouster and list(map(len, ouster)) == pytest.approx(list(map(len, other)), rel=0.001)
    for one, same in zip(ouster, other, strict=True):
        heights_m = [each[np.linalg.norm(each, axis=1) < 15, 2].mean() for each in (one, same)]
        assert heights_m[0] == pytest.approx(heights_m[1], abs=0.001)


def test_pages_show_its_scans(rides, tmp_path):
    write_report(rides[1].only("lidar", "sidewalk"), tmp_path / "report.html")
    assert [each["name"] for each in data_of(tmp_path / "report.html")["pictures"]] == ["lidar"]
    view = RideViews(rides[1], tmp_path).at("lidar", round(rides[1].scans()[1].stamp_ns / 5e8))
    assert np.count_nonzero(view.image) == len(view.data) > 10_000


@pytest.mark.parametrize("form", [form for form in FORMATS if form != "raw"])
def test_every_export_has_as_much_of_it(rides, form, tmp_path):
    sizes = []
    for number, ride in enumerate(rides):
        export(
            ride.between(4, 4.3).only("lidar", "sidewalk", "gnss"),
            form,
            out := tmp_path / str(number),
            Options(spacing_m=0.5),
        )
        sizes.append(sum(file.stat().st_size for file in out.rglob("*") if file.is_file()))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.15)


def test_the_gate_cuts_a_zone_out_of_its_points_fields_and_records(rides):
    ride, scan = rides[1], rides[1].scans()[2]
    world_m = placed(ride, scan)
    lat_deg, lon_deg, _ = ride.trajectory.origin.to_geodetic(world_m).T
    middle = np.argmin(np.linalg.norm(scan.points()[:, :2] - (9, 0), axis=1))
    shown = public(ride, [Zone(lat_deg=lat_deg[middle], lon_deg=lon_deg[middle], radius_m=2, secret="s" * 16)])
    cut, inside = shown.scans().at(scan.stamp_ns), ~shown.shows_place(lat_deg, lon_deg)
    left = {row.tobytes() for row in cut.points()[:, :3]}
    assert inside.sum() > 100 and not any(row.tobytes() in left for row in scan.points()[inside, :3])
    assert {np.array(row, "f4").tobytes() for row in cut.fields()[["x", "y", "z"]].tolist()} == left
    assert len(left) == len(cut.point_stamps_ns()) == np.count_nonzero(cut.range_mm) > 0.8 * len(world_m)
    assert not list(shown.records("lidar")) and not cut.record.message.fields


def test_erase_removes_its_scans(rides, tmp_path):
    path = shutil.copytree(rides[1].path, tmp_path / rides[1].path.name)
    gone = rides[1].scans()[1].record.message.fields[0].data
    deltarig("erase", path, "--start", 3, "--end", 4.25, "--yes")
    assert len(open_ride(path).scans()) == 3
    assert not any(gone[:200] in file.read_bytes() for file in path.rglob("*.mcap"))


def test_points_that_each_have_their_own_time_need_few_poses():
    own_ns = np.random.default_rng(0).permutation(np.arange(0, 10**8, 1000))
    rounded_ns, moments_ns = moments_of(own_ns)
    assert len(moments_ns) <= MOST_MOMENTS and np.isin(rounded_ns, moments_ns).all()
    assert abs(rounded_ns - own_ns).max() < 30_000
