import json
import math
import random
import shutil

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD

pytest.importorskip("torch")

from typer.testing import CliRunner

from deltarig.cli.main import app
from deltarig.cli.places import _clicked_on
from deltarig.core.settings import Settings
from deltarig.offline import derived, erase, open_ride
from deltarig.offline.importing import START_NS, import_ride
from deltarig.offline.labels.folder import MOMENT_NS
from deltarig.offline.labels.landmarks import LandmarkExample
from deltarig.offline.labels.shapes import runs_of
from deltarig.offline.privacy import public
from deltarig.places import index, landmarks
from deltarig.places.album import SEVERAL
from deltarig.places.dino import Dino
from deltarig.places.examples import read_examples
from deltarig.places.locate import NOT_NEAR
from deltarig.places.spotting import overlap_of, without_specks
from deltarig.sim import stored
from deltarig.sim.scene import EAST_M_PER_DEG, NORTH_M_PER_DEG, START_LAT_DEG, START_LON_DEG
from deltarig.sim.visits import FIRST_LANDMARK, Visit
from helpers.commands import refused

STREET, LENGTH_M, SIZE_PX = 2, 25.0, (512, 288)  # on day 1, its landmark 0 stands and something else is where 1 was
BEFORE, TODAY = Visit(STREET, 0, LENGTH_M), Visit(STREET, 1, LENGTH_M)
ESTATE = Visit(STREET, 1, 20.0)  # it repeats every 20 m, or 8 s
SECRET = "0" * 32  # so that a zone's hidden circle is the same in every run


@pytest.fixture(scope="module")
def dino():
    return Dino()


@pytest.fixture(scope="module")
def indexed(tmp_path_factory, dino):
    path = TODAY.store(tmp_path_factory.mktemp("visit"), 6, "lidar", size_px=SIZE_PX)
    index.album_of([public(open_ride(path))], dino)
    return path


@pytest.fixture(scope="module")
def estate(tmp_path_factory):
    return ESTATE.store(tmp_path_factory.mktemp("estate"), 12, size_px=SIZE_PX)


@pytest.fixture
def ride(indexed, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return shutil.copytree(indexed, tmp_path / "rides" / indexed.name)


def run(*arguments, status=0):
    """In this process, which has PyTorch loaded."""
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code == status
    return json.loads(done.stdout)


def east_north_m(lon_deg, lat_deg):
    return (lon_deg - START_LON_DEG) * EAST_M_PER_DEG, (lat_deg - START_LAT_DEG) * NORTH_M_PER_DEG


def hide(folder, east_m, radius_m):
    (folder / "deltarig").mkdir()
    zone = f"lat_deg = {START_LAT_DEG}\nlon_deg = {START_LON_DEG + east_m / EAST_M_PER_DEG}\nradius_m = {radius_m}"
    (folder / "deltarig/privacy.toml").write_text(f"[[privacy.zones]]\n{zone}\nsecret = '{SECRET}'")


def test_a_photo_of_another_day_is_placed_and_others_are_unknown(ride, tmp_path):
    rgb, place_m = BEFORE.snapshot(6.0, random.Random(1))
    photos = {"here": rgb, "other": Visit(6, 0, LENGTH_M).snapshot(6.0, random.Random(1))[0], "dot": rgb[:1, :1]}
    for name, photo in photos.items():
        Image.fromarray(photo).save(tmp_path / f"{name}.jpg")
    here, *others = run("locate", *(tmp_path / f"{name}.jpg" for name in photos), "--rides", ride.parent, status=1)
    assert math.dist(east_north_m(here["lon_deg"], here["lat_deg"]), place_m) < 4 and here["ride"] == ride.name
    assert [(each["lat_deg"], each["unknown"]) for each in others] == [(None, "no frame shows this scene")] * 2
    assert [path.name for path in ride.glob("derived/places*")] == ["places.0001"]


def tagged(path, rgb, east_m):
    """Save a photo whose GPS tags put it so far down the street, give or take 3 m."""
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "N",
        GPS.GPSLatitude: (52.0, 22.0, 12.0),
        GPS.GPSLongitudeRef: "E",
        GPS.GPSLongitude: (4.0, 53.0, 24 + 3600 * east_m / EAST_M_PER_DEG),
        GPS.GPSHPositioningError: 3.0,
    }
    Image.fromarray(rgb).save(path, exif=exif)
    return path


def test_look_alikes_are_listed_and_a_photos_gps_chooses_among_them(estate, tmp_path):
    rgb = ESTATE.eye(2.0, SIZE_PX)[0]
    true_m = ESTATE.state(2.0).position_m[0]
    second, far = tagged(tmp_path / "second.png", rgb, true_m + 24), tagged(tmp_path / "far.png", rgb, 500)
    placed, unknown = run("locate", second, far, "--rides", estate, status=1)
    assert east_north_m(placed["lon_deg"], placed["lat_deg"])[0] == pytest.approx(true_m + 20, abs=2)
    assert (unknown["lat_deg"], unknown["unknown"], unknown["candidates"]) == (None, NOT_NEAR, [])

    (open_answer,) = run("locate", second, "--rides", estate, "--no-gps", status=1)
    assert (open_answer["lat_deg"], open_answer["unknown"], open_answer["gps_used"]) == (None, SEVERAL, False)
    east_m = sorted(east_north_m(each["lon_deg"], each["lat_deg"])[0] for each in open_answer["candidates"])
    assert east_m == pytest.approx([true_m, true_m + 20], abs=2)


def test_the_index_is_mended_follows_a_new_zone_and_goes_with_an_erasure(ride, dino, tmp_path):
    def frames_s():
        album = index.album_of(index.searchable([open_ride(ride)])[0], dino)
        return [(frame.stamp_ns - START_NS) / 1e9 for frame in album.pages]

    (derived.newest(ride, index.NAME) / index.FILE).write_bytes(b"PK\3\4 cut")
    assert min(frames_s()) < 1
    hide(tmp_path, 0, 6)
    assert min(frames_s()) > 3
    assert [path.name for path in ride.glob("derived/places*")] == ["places.0003"]
    erase.carry_out(erase.plan(open_ride(ride).recording, [(START_NS, START_NS + 10**9)]))
    assert not derived.entries(ride)


def name_landmark(labels, name, number, time_s):
    rgb, truth = BEFORE.eye(time_s, SIZE_PX)
    runs = runs_of(truth == FIRST_LANDMARK + number)
    LandmarkExample(name=name, frame=f"frame-{number}", ride="before", moment=0, clicks=[], runs=runs).save(labels, rgb)


def test_a_landmark_is_found_and_placed_and_one_that_is_gone_is_not(ride, tmp_path):
    labels, out, name = tmp_path / "labels", tmp_path / "out", "../[b]Kiosk"
    name_landmark(labels, name, 0, 2.2)
    name_landmark(labels, "Statue", 1, 5.0)
    found, gone = features = run("landmarks", labels, ride, "--out", out, "--views", 1)
    about = found["properties"]
    assert (about["name"], about["status"], about["depth_from"]) == (name, landmarks.FOUND, "lidar")
    assert math.dist(east_north_m(*found["geometry"]["coordinates"]), TODAY.world.street.landmarks_m[0]) < 0.7
    mask = np.asarray(Image.open(out / about["mask"]))
    truth = TODAY.eye((about["stamp_ns"] - START_NS) / 1e9, SIZE_PX)[1] == FIRST_LANDMARK
    assert overlap_of(mask, truth) > 0.8
    assert (gone["geometry"], gone["properties"]["status"]) == (None, landmarks.MISSING)
    kept = derived.newest(ride, "landmarks")
    assert json.loads((out / landmarks.GEOJSON).read_text())["features"] == features
    assert json.loads((kept / landmarks.GEOJSON).read_text())["features"] == [found]
    assert (kept / about["picture"]).read_bytes() == (out / about["picture"]).read_bytes()

    frame = index.Frame(open_ride(ride).only("camera"), about["stamp_ns"])
    world_m, source = landmarks._position(frame, mask)
    east_north = east_north_m(*frame.ride.trajectory.origin.to_geodetic(world_m[None])[0, 1::-1])
    assert source == "stereo" and math.dist(east_north, TODAY.world.street.landmarks_m[0]) < 1


def name_in_estate(labels, name, ride_id, time_s):
    rgb, truth = ESTATE.eye(time_s, SIZE_PX)
    moment = (START_NS + round(time_s * 1e9)) // MOMENT_NS
    runs = runs_of(without_specks(truth == FIRST_LANDMARK))
    LandmarkExample(name=name, frame=name, ride=ride_id, moment=moment, clicks=[], runs=runs).save(labels, rgb)


def test_a_landmark_is_told_from_its_twin_by_where_it_was_clicked(estate, tmp_path):
    name_in_estate(tmp_path, "Second", estate.name, 10.5)
    name_in_estate(tmp_path, "Unplaced", "a ride that is not here", 10.5)
    second, unplaced = run("landmarks", tmp_path, estate, "--out", tmp_path / "out", "--views", 1)
    east_m, north_m = ESTATE.street.landmarks_m[0]
    assert math.dist(east_north_m(*second["geometry"]["coordinates"]), (east_m + 20, north_m)) < 1
    assert (unplaced["geometry"], unplaced["properties"]["status"]) == (None, SEVERAL)
    assert sorted(each["seconds"] for each in unplaced["properties"]["candidates"]) == pytest.approx([2.5, 10.5], abs=1)


def test_a_twin_in_sight_is_not_taken_for_the_landmark(estate, tmp_path):
    name_in_estate(tmp_path, "First", estate.name, 2.5)
    name_in_estate(tmp_path, "Second", estate.name, 10.5)
    named, _ = read_examples(tmp_path, [open_ride(estate)])
    ((_, mask, frame),) = named["First"]
    seen = [landmarks.PlacedSighting(frame, mask, 1.0, *landmarks._position(frame, mask))]
    assert [len(landmarks._where_clicked(seen, named[name])) for name in ("First", "Second")] == [1, 0]


def test_an_example_is_placed_by_a_ride_beside_the_searched_one_but_never_in_a_zone(estate, ride, tmp_path):
    shutil.copytree(estate, ride.parent / estate.name)
    for name, time_s in (("Home", 2.5), ("Shop", 10.5)):
        name_in_estate(tmp_path / "labels", name, estate.name, time_s)
    hide(tmp_path, 6, 4)
    beside = _clicked_on(tmp_path / "labels", [open_ride(ride)])
    named, notes = read_examples(tmp_path / "labels", beside)
    assert named["Home"] == []
    assert notes == ["'Home': an example from a privacy zone is left out; click it from outside"]
    lat_deg, lon_deg, _ = named["Shop"][0].frame.area
    assert math.dist(east_north_m(lon_deg, lat_deg), ESTATE.state(10.5).position_m[:2]) < 1


def test_a_landmark_that_is_seen_in_a_zone_from_outside_is_left_out(ride, tmp_path):
    name_landmark(tmp_path / "labels", "Gate", 0, 1.6)
    hide(tmp_path, 12, 2.5)
    (feature,) = run("landmarks", tmp_path / "labels", ride, "--out", tmp_path / "out", "--views", 1)
    assert (feature["geometry"], feature["properties"]["status"]) == (None, landmarks.UNSEEN)
    assert not list((tmp_path / "out" / landmarks.PICTURES).iterdir())


def test_a_zone_that_only_another_ride_logged_holds_for_locate_and_landmarks(ride, tmp_path, monkeypatch):
    zone = {"lat_deg": START_LAT_DEG, "lon_deg": START_LON_DEG + 12 / EAST_M_PER_DEG, "radius_m": 4, "secret": SECRET}
    privacy = Settings.model_validate({"privacy": {"zones": [zone]}}).privacy

    def with_zone(files, log_dir, settings):
        return import_ride(files, log_dir, settings.model_copy(update={"privacy": privacy}))

    monkeypatch.setattr(stored, "import_ride", with_zone)
    other = stored.store_ride(tmp_path / "other", 1, ["imu"])
    photo, labels = tmp_path / "gate.png", tmp_path / "labels"
    Image.fromarray(TODAY.eye(4.5, SIZE_PX)[0]).save(photo)
    name_landmark(labels, "Gate", 0, 2.2)
    assert run("locate", photo, "--rides", ride)[0]["ride"] == ride.name
    assert run("locate", photo, "--rides", ride, "--rides", other, status=1)[0]["lat_deg"] is None
    (feature,) = run("landmarks", labels, ride, other, "--out", tmp_path / "out", "--views", 1)
    assert feature["geometry"] is None and not list((tmp_path / "out" / landmarks.PICTURES).iterdir())


def test_what_is_no_photo_is_refused(ride):
    assert "not a JPEG" in refused("locate", ride / "ride.json", "--rides", ride)
