"""The survey's map as a teacher: its labels against the simulator's truth, and what `train --rides` refuses."""

import numpy as np
import pytest
import tomli_w

from deltarig.core.errors import InputError
from deltarig.offline.geometry import unit
from deltarig.offline.importing import START_NS
from deltarig.offline.labels.folder import MODEL_LABELLED, UNKNOWN, labelled
from deltarig.offline.readers.lidar import HALF_SCAN_NS
from deltarig.perception.sidewalk_classes import BIKE_LANE, PERSON, ROAD, SIDEWALK
from deltarig.sim import camera
from deltarig.sim.ouster_packets import MOUNT
from deltarig.sim.scene import EAST_M_PER_DEG, START_LON_DEG, Scene
from deltarig.sim.stored import store_ride
from deltarig.training.rides import labelling
from deltarig.training.rides.frames import sections_of, write_section
from helpers.commands import refused
from helpers.twin_rides import ZONE


def usable(path, sensor="lidar"):
    return labelling.usable_rides([path], sensor, print)


@pytest.fixture(scope="module")
def folder(stored_ride, tmp_path_factory):
    (ride,), folder = usable(stored_ride, "camera"), tmp_path_factory.mktemp("mapped")
    write_section(ride, sections_of(ride)[0], folder, ("lidar", "camera"), 3.0, labelling.teachers_for("camera", None))
    return folder


def true_classes(frame, data):
    time_s = (frame.about["stamp_ns"] - START_NS) / 1e9
    if frame.sensor == "camera":
        return Scene().cast(time_s, camera.pixel_rays(), camera.LEFT_EYE_M).label
    return Scene().cast(time_s + HALF_SCAN_NS / 1e9, unit(data[:, :3]), MOUNT["xyz_m"]).label


@pytest.mark.parametrize("sensor", ["lidar", "camera"])
def test_the_map_labels_most_of_the_sidewalk_and_not_what_stands_or_walks_on_it(folder, sensor):
    frames = labelled(folder, sensor)
    assert {each.about["source"] for each in frames} == {MODEL_LABELLED}
    found = np.concatenate([each.read()[1].ravel() for each in frames])
    truth = np.concatenate([true_classes(each, each.read()[0]).ravel() for each in frames])
    assert np.mean(truth[found == SIDEWALK] == SIDEWALK) > 0.95
    assert np.isin(truth[found == ROAD], (ROAD, BIKE_LANE)).mean() > 0.95
    assert np.mean(found[truth == SIDEWALK] == SIDEWALK) > 0.5
    assert np.isin(found[truth == PERSON], (UNKNOWN, PERSON)).mean() > 0.85


def test_a_cut_run_maps_only_the_sections_that_are_missing(stored_ride, folder, tmp_path, monkeypatch):
    (ride,), written = usable(stored_ride), []
    monkeypatch.setattr(labelling, "MOST_SECTIONS", 3)
    monkeypatch.setattr(labelling, "sections_of", lambda ride: sections_of(ride) * 100)

    def write(ride, section, draft, *_):
        written.append(draft)
        (draft / "lidar").symlink_to(folder / "lidar")
        if len(written) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(labelling, "write_section", write)
    with pytest.raises(KeyboardInterrupt):
        labelling.labelled_rides([ride], "lidar", None, tmp_path, print)
    frames = labelling.labelled_rides([ride], "lidar", None, tmp_path, print)
    assert (len(written), len(frames)) == (4, 3 * len(labelled(folder, "lidar")))


def test_a_new_privacy_zone_is_left_out_and_starts_the_run_afresh(stored_ride, tmp_path, monkeypatch):
    teachers, (whole,) = labelling.teachers_for("lidar", None), usable(stored_ride)
    zone = ZONE.model_dump() | {"lon_deg": START_LON_DEG + 22 / EAST_M_PER_DEG}
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "deltarig").mkdir()
    (tmp_path / "deltarig/privacy.toml").write_text(tomli_w.dumps({"privacy": {"zones": [zone]}}))
    (shown,) = usable(stored_ride)
    assert sum(each.last_m - each.first_m for each in sections_of(shown)) < sections_of(whole)[0].last_m - 1
    assert labelling.recipe([shown], teachers) != labelling.recipe([whole], teachers)


def test_rides_that_cannot_teach_are_left_out_or_refused(stored_ride, tmp_path):
    no_lidar, no_camera = (store_ride(tmp_path, 1, devices) for devices in (["gnss"], ["lidar", "imu"]))
    assert "it has no lidar" in refused("train", "sidewalk", "--rides", no_lidar, "--out", tmp_path / "own.onnx")
    with pytest.raises(InputError, match="no camera"):
        usable(no_camera, "camera")
    notes = []
    rides = labelling.usable_rides([no_camera, stored_ride], "camera", notes.append)
    assert [ride.path for ride in rides] == [stored_ride]
    assert any(f"left out {no_camera}" in note for note in notes)
    with pytest.raises(InputError, match="sure of no sidewalk"):
        labelling.labelled_rides(
            usable(no_camera), "lidar", labelling.teachers_for("lidar", None), tmp_path / "w", print
        )
