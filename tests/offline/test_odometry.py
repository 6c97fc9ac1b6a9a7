"""The trajectory by lidar, on a short ride through a simulated town and on a real drive."""

import json
from runpy import run_path

import numpy as np
import pytest

from deltarig.core.errors import InputError
from deltarig.core.settings import Zone
from deltarig.offline import open_ride
from deltarig.offline.export import export
from deltarig.offline.geometry import moved, transform, turn
from deltarig.offline.importing import START_NS, import_ride, open_files
from deltarig.offline.labels.folder import MOMENT_NS
from deltarig.offline.privacy import public
from deltarig.offline.registration import PlaneMap
from deltarig.offline.trajectory import by_lidar, choosing, inputs
from deltarig.offline.trajectory.graph import Graph
from deltarig.offline.trajectory.loops import close_loops
from deltarig.offline.trajectory.nodes import first_guess, odometry_links
from deltarig.pages.label.views import RideViews
from deltarig.sim.reception import Jump, Reception
from deltarig.sim.town import Town, TownRide, geodetic
from helpers.commands import facts
from helpers.export_rides import rewritten, scene_s
from helpers.support import real_data
from helpers.track_errors import errors_of


@pytest.fixture(scope="module")
def truth():
    return TownRide(Town(seed=3), 45)


@pytest.fixture(scope="module")
def ride(truth, tmp_path_factory):
    reception = Reception(jumps=[Jump(8, 11, 12, 0)], wrong_first_s=2)
    return open_ride(truth.store(tmp_path_factory.mktemp("town"), ["lidar", "gnss"], reception=reception))


@pytest.fixture(scope="module")
def solved(ride):
    """The trajectory, and what its last step was given."""
    given, solve = [], by_lidar.solve
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(by_lidar, "solve", lambda *each: given.extend(each) or solve(*each))
        return afresh(ride), given


def afresh(ride):
    return choosing.work_out(ride.recording, ride.calibration)


def test_fixes_that_wander_and_jump_place_the_ride_and_do_not_bend_it(solved, truth):
    track, _ = solved
    errors = errors_of(track, truth)
    assert track.source == "lidar fused with lidar_imu and GNSS"
    assert errors.in_10_m.max() < 0.03
    assert errors.on_earth_m.max() < 2 and 1.5 < np.median(errors.stated_m) < 3  # 95% of a 1 m wander is within 1.7
    assert track.distance_m[-1] == pytest.approx(45, abs=0.5)
    assert track.heading_accuracy_deg.max() < 5 and not {"north", "coasted"} & set(" ".join(track.notes).split())


def test_a_single_place_tells_no_north_so_a_zone_may_lie_any_way(ride, truth, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "LEAST_SIGMA_M_S", np.inf)  # as in a bag, whose fixes have no velocity
    fix_s = next(at_s for record in ride.records("gnss_fix") if (at_s := scene_s(record.stamp_ns)) > 6)
    once = rewritten(ride, tmp_path, lambda stream, s: abs(s - fix_s) < (0.7 if "lidar" in stream else 0.2))
    assert len(inputs.read_fixes(once.recording)) == 1
    assert once.trajectory.heading_accuracy_deg.min() > 90 and "turned any way" in " ".join(once.trajectory.notes)
    scan = once.scans().near(round(START_NS + fix_s * 1e9), 10**8)
    world_from_lidar = truth.world_from_body(scan.stamp_ns) @ once.calibration.body_from("lidar")

    def places(scan):
        return geodetic(*moved(world_from_lidar, scan.points()[:, :3]).T)[:2]

    lat_deg, lon_deg = (each[abs(np.linalg.norm(scan.points()[:, :3], axis=1) - 25).argmin()] for each in places(scan))
    shown = public(once, [Zone(lat_deg=lat_deg, lon_deg=lon_deg, radius_m=2, secret="s" * 16)])
    assert not shown.shows_place(*places(scan)).all()
    assert np.linalg.norm(shown.scans().at(scan.stamp_ns).points()[:, :3], axis=1).max() < 22  # in every direction


def test_without_fixes_the_frame_is_local_and_level(ride, truth, tmp_path):
    local = rewritten(ride, tmp_path / "log", lambda stream, s: stream.startswith("lidar") and s < 12)
    track = local.trajectory
    errors = errors_of(track, truth)
    assert (track.origin, local.has_position, local.has_trajectory) == (None, False, True)
    assert errors.in_10_m.max() < 0.03 and errors.tilt_deg.max() < 1
    assert track.pose(local.scans()[0].stamp_ns)[:3, 3] == pytest.approx([0, 0, 0], abs=0.02)
    assert facts("trajectory", local.path)["origin"] is None
    export(local, "dataset", tmp_path / "set")
    assert "| Origin of the local frame | the first scan |" in (tmp_path / "set/DATASHEET.md").read_text()
    with pytest.raises(InputError, match="no GNSS fix"):
        export(local, "geojson", tmp_path / "route")


def test_the_imu_and_the_receiver_lead_through_a_stretch_with_no_features(solved, truth):
    _, (sweeps, *others) = solved
    sweeps = sweeps.copy()
    first, last = np.searchsorted(sweeps["time_s"], [12, 17])
    # Odometry believes that it stood, and is blind to the way ahead.
    ahead_m = sweeps["pose"][last, :3, 3] - sweeps["pose"][first, :3, 3]
    way = ahead_m / np.linalg.norm(ahead_m)
    missed_m = (sweeps["pose"][first:, :3, 3] - sweeps["pose"][first, :3, 3]) @ way
    missed_m[last - first :] = missed_m[last - first]
    sweeps["pose"][first:, :3, 3] -= np.outer(missed_m, way)
    for sweep in sweeps[first : last + 1]:
        blind = np.r_[0, 0, 0, way @ sweep["pose"][:3, :3]]
        seeing = np.eye(6) - np.outer(blind, blind)
        sweep["information"], sweep["free"] = seeing @ sweep["information"] @ seeing, 1
    assert missed_m[-1] > 5
    track = by_lidar.solve(sweeps, *others)
    assert errors_of(track, truth).in_10_m.max() < 0.5
    assert "odometry coasted for 5 s" in " ".join(track.notes)


def test_parts_that_nothing_joins_get_a_note(solved):
    _, (sweeps, imu, earth, *others) = solved
    sweeps = sweeps[(sweeps["time_s"] < 5) | (sweeps["time_s"] > 19)]
    sweeps["run"] += sweeps["time_s"] > 19
    sweeps["cloud"] = 0  # or the second part would know the street again
    assert "does not fit together" in " ".join(by_lidar.solve(sweeps, imu, None, *others).notes)
    assert not by_lidar.solve(sweeps, imu, earth, *others).notes


def passed_twice(sweeps, clouds):
    """The same sweeps again as a second run, with nodes that are 2 m and 2 degrees off."""
    again = sweeps.copy()
    again["run"], again["time_s"], again["cloud"] = sweeps["run"] + 1, sweeps["time_s"] + 100, clouds
    both = np.concatenate([sweeps, again])
    nodes = first_guess(both, None, None)
    half = len(nodes) // 2
    nodes["pose"][half:] = transform(turn([0, 0, 0.035]), [1.5, -1.3, 0.2]) @ nodes["pose"][:half]
    return both, nodes


def test_a_second_pass_is_drawn_onto_the_first(solved):
    sweeps = solved[1][0]
    both, nodes = passed_twice(sweeps, sweeps["cloud"])
    graph = Graph(nodes, None)
    graph.link([*odometry_links(both, nodes), *close_loops(both, nodes)])
    graph.solve(None, is_near=True)
    first_m, second_m = np.split(graph.nodes["pose"][:, :3, 3], 2)
    assert abs(first_m - second_m).max() < 0.02


def test_a_place_that_only_looks_alike_closes_no_loop(solved):
    sweeps = solved[1][0]
    assert not close_loops(*passed_twice(sweeps, sweeps["cloud"][::-1] * (-1, 1, 1)))


def test_a_corridor_pins_down_all_but_the_way_along_it():
    flat_m = np.random.default_rng(0).uniform(-1, 1, (3, 8000, 3)) * (20, 3, 3)
    flat_m[0, :, 1], flat_m[1, :, 1], flat_m[2, :, 2] = -3, 3, -3
    corridor_m = flat_m.reshape(-1, 3) + np.random.default_rng(1).normal(0, 0.01, (24_000, 3))
    planes, off = PlaneMap(), transform(turn([0.01, 0, 0.02]), [0.3, 0.4, -0.2])
    planes.add(corridor_m)
    match = planes.match(moved(np.linalg.inv(off), corridor_m[::10]), [np.eye(4)])
    assert match.rows.free == 1 and match.rows.free_ways[3, 3] > 0.99
    assert match.map_from_cloud[:, :3] == pytest.approx(off[:, :3], abs=0.001)
    assert match.map_from_cloud[:3, 3] == pytest.approx([0, 0.4, -0.2], abs=0.02)


@pytest.mark.parametrize("signs", [(1, 1, 1, -1, -1, -1), (1, -1, -1, 1, -1, -1)], ids=["backwards", "upside down"])
def test_an_imu_that_does_not_move_as_the_lidar_does_is_left_out(ride, truth, tmp_path, monkeypatch, signs):
    short, read = rewritten(ride, tmp_path, lambda _, s: 5 < s < 11), inputs.read_motion
    mounts = short.calibration
    monkeypatch.setattr(inputs, "read_motion", lambda *of: read(*of)._replace(values=read(*of).values * signs))
    track = choosing.work_out(short.recording, mounts)
    assert (track.source, track.has_imu) == ("lidar fused with GNSS", False)
    assert "lidar_imu does not move as lidar does" in " ".join(track.notes)
    assert errors_of(track, truth).in_10_m.max() < 0.15


def test_scans_of_another_ride_do_not_move_this_one(ride, tmp_path, monkeypatch):
    short, read = rewritten(ride, tmp_path, lambda _, s: s < 3), inputs.read_fixes_and_notes
    fixes = read(ride.recording)[0][-14:-7]  # of later, when the scooter rode, and now it stands
    fixes["stamp_ns"] += short.span_ns[0] - fixes["stamp_ns"][0]
    monkeypatch.setattr(inputs, "read_fixes_and_notes", lambda _: (fixes, []))
    track = afresh(short)
    assert track.source.startswith("GNSS")
    assert "lidar does not move as the receiver does" in " ".join(track.notes)


def test_a_hole_in_the_scans_is_bridged(ride, truth, tmp_path):
    holed = rewritten(ride, tmp_path, lambda stream, s: s < 18 and not (stream == "lidar" and 12 < s < 14))
    track = holed.trajectory
    assert len(track.spans_ns) == 1 and scene_s(track.spans_ns[0, 1]) > 17.9
    assert errors_of(track, truth).in_10_m.max() < 0.1


def test_a_real_drive_that_begins_at_speed_goes_where_its_receiver_went(tmp_path):
    drive, points = real_data("drives/kitti_raw_0013"), run_path(real_data("drives/unpack.py"))["points"]
    (tmp_path / "scans").mkdir()
    for file in sorted(drive.glob("scans/*.npz"))[:16]:
        points(file).tofile(tmp_path / f"scans/{file.stem}.bin")
    ride = open_ride(import_ride(open_files(scans=tmp_path / "scans"), tmp_path / "log")[0])
    first, last = ride.pose([ride.scans()[each].stamp_ns + 50_000_000 for each in (0, 15)])
    true_m = np.loadtxt(drive / "poses_oxts.txt")[[0, 15], 3::4]
    assert ride.trajectory.source == "lidar alone"
    assert np.linalg.norm((last - first)[:3, 3]) == pytest.approx(np.linalg.norm(np.diff(true_m, axis=0)), rel=0.01)


def test_scans_with_no_date_are_corrected_by_their_own_motion(ride, tmp_path):
    def scans(stream, s):
        return stream == "lidar" and 8 < s < 8.9

    undated = {"lidar": json.dumps(json.loads(next(ride.records("lidar")).channel.info) | {"aligned": False})}
    alone = rewritten(ride, tmp_path, scans)
    beside = rewritten(
        ride, tmp_path, lambda stream, s: scans(stream, s) or ("gnss" in stream and s > 15), info=undated
    )
    assert "lidar is not on the ride's clock" in " ".join(beside.trajectory.notes)
    assert abs(alone.scans()[4].corrected() - alone.scans()[4].points()).max() > 0.1
    assert beside.scans()[4].corrected() == pytest.approx(alone.scans()[4].corrected(), abs=0.001)
    views = RideViews(beside, tmp_path)
    assert views.track_at(views.at("lidar", round(beside.scans()[4].stamp_ns / MOMENT_NS))) is beside.lidar_trajectory


def test_an_imu_that_ran_at_another_time_tells_no_slopes(ride, tmp_path):
    spans_s = {"lidar": (8, 8.9), "lidar_imu": (15, 17)}
    apart = rewritten(
        ride, tmp_path, lambda stream, s: stream in spans_s and spans_s[stream][0] < s < spans_s[stream][1]
    )
    assert (apart.trajectory.source, apart.trajectory.has_imu) == ("lidar alone", False)
