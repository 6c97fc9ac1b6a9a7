"""The clock fits on real arrival times: an IMU and a u-blox receiver, logged on a walk with RTKLIB's time tags.

There is no truth here. The tags are in whole milliseconds, and so are the IMU's own stamps.
"""

import argparse
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.core.clock import DeviceClock
from deltarig.drivers.ublox.ubx import SolutionFinder
from deltarig.kernels.clock_fit import Envelope

TAG_HEADER_BYTES = 76
MS_NS, START_NS = 10**6, 10**12
CRYSTAL_DRIFT, IMU_DRIFT = 300e-6, 0.03  # the most that the drivers allow a receiver and an IMU


class Readings(NamedTuple):
    device_ns: np.ndarray
    arrival_ns: np.ndarray
    max_drift: float


def tagged(path: Path, ends_and_ms: list[tuple[int, int]], max_drift: float) -> Readings:
    """A reading arrives with the read that brings its last byte."""
    read_ms, received = np.fromfile(f"{path}.tag", "<u4", offset=TAG_HEADER_BYTES).astype(np.int64).reshape(-1, 2).T
    ends, device_ms = np.array([reading for reading in ends_and_ms if reading[0] <= received[-1]]).T
    return Readings(device_ms * MS_NS, START_NS + read_ms[np.searchsorted(received, ends)] * MS_NS, max_drift)


def imu(path: Path) -> Readings:
    """The file has lost its carriage returns, which its tag file counts."""
    rows = re.finditer(rb"^(?:[-\d.]+,){6}(\d+)\r\n", path.read_bytes().replace(b"\n", b"\r\n"), re.MULTILINE)
    return tagged(path, [(row.end(), int(row[1])) for row in rows], IMU_DRIFT)


def gnss(path: Path) -> Readings:
    return tagged(
        path, [(end, solution.itow_ms) for end, solution in SolutionFinder().feed(path.read_bytes())], CRYSTAL_DRIFT
    )


def measure(readings: Readings) -> dict[str, np.ndarray]:
    """Each figure's values, one per reading, in ms; and the drift."""
    device_ns, arrival_ns, max_drift = readings
    clock = DeviceClock(tolerance_ppm=max_drift * 1e6)
    online_ns = np.array([clock.stamp([d], [a]).stamp_ns[0] for d, a in np.c_[device_ns, arrival_ns].tolist()])
    envelope = Envelope.fit(device_ns.tolist(), (arrival_ns - device_ns).tolist(), max_drift)
    after_ns = device_ns + [envelope(each) for each in device_ns.tolist()]
    figures_ns = {
        "arrival minus online stamp": arrival_ns - online_ns,
        "arrival minus after-ride stamp": arrival_ns - after_ns,
        "online against after-ride": abs(online_ns - after_ns),
    }
    for name, stamp_ns in (("arrival", arrival_ns), ("online", online_ns), ("after-ride", after_ns)):
        figures_ns[f"uneven steps, {name}"] = abs(np.diff(stamp_ns) - np.diff(device_ns) * (1 + envelope.slope))
    return {name: values / MS_NS for name, values in figures_ns.items()} | {
        "drift": np.array((1 / (1 + envelope.slope) - 1) * 1e6)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"), help="the data folder")
    data = parser.parse_args().data
    for name, readings in (
        ("IMU", imu(data / "imu/walk/imu_1730.csv")),
        ("GNSS", gnss(data / "ubx/walk/gnss_1730.ubx")),
    ):
        figures = measure(readings)
        count, span_s = len(readings.device_ns), np.ptp(readings.device_ns) / 1e9
        print(
            f"{name}: {count} readings in {span_s:.0f} s; its clock gains {figures.pop('drift'):+.1f} ppm on the host's"
        )
        for figure, values_ms in figures.items():
            print("  {:32} p50 {:7.3f} ms   p99 {:7.3f} ms".format(figure, *np.percentile(values_ms, [50, 99])))


if __name__ == "__main__":
    main()
