"""The size and decoding time of any maker's scans, beside their .bin files and LAZ."""

import argparse
import io
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np

from deltarig.drivers.folders import listed
from deltarig.drivers.points.files import KITTI_POINT, open_scans
from deltarig.offline import open_ride
from deltarig.offline.importing import import_ride


def laz_of(points: np.ndarray) -> bytes:
    """To a millimetre, which loses the rest of each float."""
    header = laspy.LasHeader(point_format=0)
    header.scales = np.full(3, 0.001)
    cloud, file = laspy.LasData(header), io.BytesIO()
    cloud.x, cloud.y, cloud.z = (points[axis].astype(float) for axis in "xyz")
    cloud.intensity = np.rint(points["intensity"] * 100)
    cloud.write(file, do_compress=True)
    return file.getvalue()


def measure(name: str, folder: Path, log_dir: Path) -> None:
    start_s = time.process_time()
    ride = open_ride(import_ride({"lidar": open_scans(folder)}, log_dir)[0])
    imported_s = time.process_time()
    count = sum(len(scan.points()) for scan in ride.scans() if len(scan.point_stamps_ns()))
    read_s = time.process_time()
    files = [laz_of(scan.fields()) for scan in ride.scans()]
    written_s = time.process_time()
    for file in files:
        laspy.read(io.BytesIO(file))
    import_ms, read_ms, _, laz_ms = (
        np.diff([start_s, imported_s, read_s, written_s, time.process_time()]) * 1000 / len(files)
    )
    print(f"{name}: {count // len(files):,} points a scan, of {KITTI_POINT.itemsize} bytes as .bin")
    print(f"  ours {ride.size_bytes / count:.2f} bytes a point; {import_ms:.0f} ms to import, {read_ms:.1f} ms to read")
    print(f"  LAZ  {sum(map(len, files)) / count:.2f} bytes a point; {laz_ms:.1f} ms to read")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, help="a folder of KITTI's .bin files")
    folder = parser.parse_args().scans
    with tempfile.TemporaryDirectory() as scratch:
        (rounded := Path(scratch, "rounded")).mkdir()
        for file in listed(folder, ".bin"):
            np.fromfile(file, "<f4").astype(float).round(3).astype("<f4").tofile(rounded / file.name)
        measure("as they are", folder, Path(scratch))
        measure("in whole millimetres", rounded, Path(scratch))


if __name__ == "__main__":
    main()
