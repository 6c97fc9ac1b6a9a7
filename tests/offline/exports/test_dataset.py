import json
import shutil
import subprocess

import cv2
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from deltarig.offline import open_ride
from deltarig.offline.export import Options, export
from deltarig.offline.exports.dataset.index import write_index
from deltarig.offline.exports.dataset.samples import REACH_NS, nearest_rows
from deltarig.offline.importing import START_NS
from deltarig.offline.trajectory.track import sample_stamps
from deltarig.sim.scene import EAST_M_PER_DEG, NORTH_M_PER_DEG, Scene
from helpers.commands import deltarig, refused, rows


@pytest.fixture(scope="module")
def made(stored_ride, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    ride = open_ride(shutil.copytree(stored_ride, folder / stored_ride.name))
    export(ride, "dataset", folder / "out", Options())
    return ride, folder / "out", pyarrow.parquet.read_table(folder / "out/index.parquet").to_pylist()


def test_samples_are_four_metres_apart_on_the_true_route(made):
    samples, scene = made[2], Scene()
    times_s = np.arange(0, 8, 0.001)
    true_m = np.array([scene.state(time_s).position_m[:2] for time_s in times_s])
    along_m = np.r_[0, np.linalg.norm(np.diff(true_m, axis=0), axis=1).cumsum()]
    reached_m = np.interp([(sample["stamp_ns"] - START_NS) / 1e9 for sample in samples], times_s, along_m)
    assert len(samples) >= 5 and np.diff(reached_m) == pytest.approx(4, abs=0.1)
    for sample in samples:
        truth = scene.state((sample["stamp_ns"] - START_NS) / 1e9)
        assert abs(sample["lat_deg"] - truth.lat_deg) * NORTH_M_PER_DEG < 0.15
        assert abs(sample["lon_deg"] - truth.lon_deg) * EAST_M_PER_DEG < 0.15


@pytest.mark.parametrize("stream", ["lidar", "camera", "imu", "lidar_imu"])
def test_every_match_is_the_nearest_of_all_readings(made, stream):
    ride, _, samples = made
    each = [record.stamps.stamp_ns for record in ride.records(stream)]
    stamps_ns = np.concatenate([stamps[:1] for stamps in each] if stream == "lidar" else each)
    for sample in samples:
        assert sample[f"{stream}_error_ns"] == min(stamps_ns - sample["stamp_ns"], key=abs)


def test_the_files_agree_with_the_ride_and_with_each_other(made):
    ride, out, samples = made
    sample = samples[2]
    scan = ride.scans().at(sample["stamp_ns"])
    assert np.allclose(cv2.imread(out / sample["lidar_range"], cv2.IMREAD_UNCHANGED) * 1000, scan.range_mm, atol=0.1)
    cloud, labels = np.fromfile(out / sample["lidar_cloud"], "<f4"), np.fromfile(out / sample["lidar_labels"], "<u4")
    assert len(cloud) == 4 * len(labels) == 4 * np.count_nonzero(scan.range_mm)
    assert np.median(cloud.reshape(-1, 4)[labels == 2, 2]) == pytest.approx(-1.26, abs=0.1)  # the sidewalk, below
    depth_mm = cv2.imread(out / sample["camera_depth"], cv2.IMREAD_UNCHANGED)
    assert depth_mm.shape == cv2.imread(out / sample["camera_left"]).shape[:2] and depth_mm.dtype == np.uint16
    mask = np.asarray(Image.open(out / sample["camera_mask"]))
    assert mask.shape == depth_mm.shape and mask[-1, mask.shape[1] // 2] == 2  # the sidewalk, just ahead
    assert "street model" in (out / "DATASHEET.md").read_text()
    head, points = (out / sample["camera_cloud"]).read_bytes().split(b"end_header\n")
    assert f"vertex {len(points) // 15}\n".encode() in head and len(points) // 15 == np.count_nonzero(
        depth_mm[::2, ::2]
    )
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=out, check=True)
    assert [int(row["stamp_ns"]) for row in rows(out / "index.csv")] == [each["stamp_ns"] for each in samples]
    assert [each["properties"] for each in json.loads((out / "index.geojson").read_text())["features"]] == samples
    assert "model-labelled" in (out / "DATASHEET.md").read_text()


def test_sound_comes_in_clips_with_a_class_and_a_place(made):
    clips = rows(made[1] / "sounds.csv")
    assert [soundfile.info(made[1] / clip["file"]).duration for clip in clips] == [5, 3]
    assert all(bool(clip["label"]) == bool(clip["score"]) for clip in clips) and any(clip["label"] for clip in clips)
    assert all(abs(float(clip["lat_deg"]) - 52.37) < 0.001 for clip in clips)


def test_a_part_of_the_ride_has_the_same_samples(made, tmp_path):
    ride, _, samples = made
    export(ride.between(3, 7).only("imu"), "dataset", tmp_path, Options())
    assert not (tmp_path / "sounds.csv").exists()
    part = rows(tmp_path / "index.csv")
    assert [int(row["stamp_ns"]) for row in part] == [sample["stamp_ns"] for sample in samples[2:5]]
    assert "lidar_cloud" not in part[0]


def test_a_row_with_nanoseconds_of_utc_can_be_read(made):
    assert made[0].frame_at(START_NS + 10**9).matches["lidar"].row()["utc"].year == 2026


@given(st.lists(st.sampled_from([0, 0, 1, 2, 5]), min_size=1, max_size=40), st.sampled_from([0.5, 4.0, 7.0]))
def test_a_sample_is_where_its_distance_is_first_reached(steps_m, spacing_m):
    distance_m, stamps_ns = np.r_[0.0, np.cumsum(steps_m)], np.arange(len(steps_m) + 1) * 100
    each_ns = np.interp(np.arange(stamps_ns[-1] + 1), stamps_ns, distance_m)
    expected = [np.argmax(each_ns >= at_m - 1e-9) for at_m in np.arange(0, distance_m[-1] + 1e-9, spacing_m)]
    assert sample_stamps(stamps_ns, distance_m, spacing_m)[0].tolist() == expected


@given(st.sets(st.integers(0, 100), min_size=1), st.sets(st.integers(0, 100), min_size=1), st.integers(1, 9))
def test_the_nearest_row_is_found_across_batches(readings, moments, size):
    readings_ns, moments_ns = (np.array(sorted(each)) * REACH_NS // 4 for each in (readings, moments))
    batches = pyarrow.table({"stamp_ns": readings_ns}).to_batches(size)
    for moment_ns, row in zip(moments_ns, nearest_rows(batches, moments_ns), strict=True):
        best_ns = readings_ns[np.abs(readings_ns - moment_ns).argmin()]
        assert row == ({"stamp_ns": best_ns} if abs(best_ns - moment_ns) <= REACH_NS else None)


def test_a_class_name_stays_text_in_a_spreadsheet(tmp_path):
    write_index([{"label": "=1+1", "gx": float("nan")}], tmp_path / "sounds")
    assert rows(tmp_path / "sounds.csv") == [{"label": "'=1+1", "gx": ""}]


def test_the_datasheet_gives_the_users_author_and_licence_as_text(made, tmp_path):
    ride, unlicensed, _ = made
    assert "has no licence" in (unlicensed / "DATASHEET.md").read_text()
    terms = "--author", "Zoë | <b>{x}", "--license", "CC-BY-4.0"
    assert "are for --format dataset" in refused("export", ride.path, "--format", "csv", "--out", tmp_path, *terms)
    deltarig("export", ride.path, "--format", "dataset", "--streams", "gnss_fix,imu", "--out", tmp_path, *terms)
    text = (tmp_path / "DATASHEET.md").read_text("utf-8")
    assert "| Author | Zoë \\| \\<b\\>{x} |\n| Licence | CC-BY-4.0 |" in text and "has no licence" not in text
