"""The trajectory without a lidar: over outages cut into a real walk, and against the simulator's truth."""

import argparse
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from deltarig.core.clock import DeviceClock
from deltarig.core.messages_pb2 import ImuSamples
from deltarig.core.source import Source
from deltarig.drivers.files import Playback
from deltarig.drivers.serial.port import Chunk
from deltarig.drivers.ublox.log import GnssLog
from deltarig.offline import open_ride
from deltarig.offline.importing import START_NS, import_ride
from deltarig.offline.trajectory import inputs, ppk
from deltarig.offline.trajectory.estimate import estimate
from deltarig.offline.trajectory.stored import load
from deltarig.sim.reception import RTK
from deltarig.sim.scene import Scene, rotation
from deltarig.sim.stored import store_ride
from real_arrivals import IMU_DRIFT, TAG_HEADER_BYTES, tagged

OUTAGE_S, FIRST_S, EVERY_S = 10, 15, 10


def tag_start_ns(path: Path) -> int:
    seconds, fraction = struct.unpack_from("<Id", Path(f"{path}.tag").read_bytes(), 64)
    return seconds * 10**9 + round(fraction * 1e9)


def store_walk(data: Path, log_dir: Path) -> Path:
    """As the recorder would have stored it: each read at its real arrival time, through the clock fits."""
    ubx, csv = data / "ubx/walk/gnss_1730.ubx", data / "imu/walk/imu_1730.csv"

    def play_gnss(source: Source, start_ns: int) -> Iterator[int]:
        log, sent, at = GnssLog(source, "gnss", {}), ubx.read_bytes(), 0
        for ms, end in np.fromfile(f"{ubx}.tag", "<u4", offset=TAG_HEADER_BYTES).reshape(-1, 2).tolist():
            log.take([Chunk(start_ns + ms * 10**6, sent[at:end])])
            at = end
            yield start_ns + ms * 10**6
        log.finish()

    def play_imu(source: Source, start_ns: int) -> Iterator[int]:
        lines = csv.read_bytes().splitlines()[:-1]  # the first and the last are cut short
        values = np.loadtxt(lines[1:], delimiter=",")
        ends = np.cumsum([len(line) + 2 for line in lines])[1:]  # the tags count a CR in each line, which the file lost
        device_ns, arrival_ns, _ = tagged(csv, np.c_[ends, values[:, 6]].astype(int).tolist(), IMU_DRIFT)
        clock, outlet = (
            DeviceClock(tolerance_ppm=IMU_DRIFT * 1e6),
            source.open("imu_samples", sensor="imu", stream="imu"),
        )
        clock.serves(outlet)
        arrival_ns = arrival_ns - START_NS + start_ns
        for rows in np.array_split(np.arange(len(values)), len(values) // 15):
            message = ImuSamples(
                acceleration_m_s2=values[rows, :3].ravel() * 9.80665,
                angular_rate_rad_s=np.radians(values[rows, 3:6]).ravel(),
            )
            outlet.send(message, clock.stamp(device_ns[rows].tolist(), arrival_ns[rows].tolist()))
            yield int(arrival_ns[rows[-1]])

    files = {"gnss": Playback(tag_start_ns(ubx), play_gnss), "imu": Playback(tag_start_ns(csv), play_imu)}
    return import_ride(files, log_dir)[0]


def walk(data: Path, scratch: Path) -> bool:
    ride = open_ride(store_walk(data, scratch)).recording
    fixes, motion = inputs.read_fixes(ride), inputs.read_motion(ride, ride.streams["imu"])
    truth = ppk.merged(ride, fixes, data / "ubx/walk/gnss_1730_sf.pos")
    truth = truth[np.isinf(truth["sigma"][:, 3])]
    truth_s, fix_s = ((each["stamp_ns"] - fixes["stamp_ns"][0]) / 1e9 for each in (truth, fixes))

    def errors_m(kept: np.ndarray, judged: np.ndarray) -> dict[str, np.ndarray]:
        fused, alone = estimate(fixes[kept], motion), estimate(fixes[kept])
        at_ns, true_m = truth["stamp_ns"][judged], fused.origin.to_world(truth["geodetic"][judged])
        lines = [
            np.interp(at_ns, fixes["stamp_ns"][kept], each) for each in fused.origin.to_world(fixes["geodetic"][kept]).T
        ]
        # The author's times are the receiver's, and the fused track's are the IMU's.
        found = {
            "fused": fused.pose(at_ns - round(fused.gnss_delay_s * 1e9))[:, :3, 3],
            "GNSS alone, smoothed": alone.pose(at_ns)[:, :3, 3],
            "straight lines": np.column_stack(lines),
        }
        return {name: np.hypot(*(position_m - true_m).T[:2]) for name, position_m in found.items()}

    print("real walk:", "; ".join(load(ride).notes))
    whole = errors_m(fix_s >= 0, truth_s >= 0)["fused"]
    print(f"  no outage: {np.sqrt(np.mean(whole**2)):.3f} m rms from the author's positions")
    starts_s = range(FIRST_S, int(fix_s[-1]) - OUTAGE_S - 5, EVERY_S)
    cut = [
        errors_m(abs(fix_s - s - OUTAGE_S / 2) > OUTAGE_S / 2, abs(truth_s - s - OUTAGE_S / 2) < OUTAGE_S / 2)
        for s in starts_s
    ]
    rms_m = {}
    for name in cut[0]:
        rms_m[name] = np.sqrt(np.mean(np.concatenate([each[name] for each in cut]) ** 2))
        worst_m = " ".join(f"{each[name].max():.2f}" for each in cut)
        print(f"  {len(cut)} outages of {OUTAGE_S} s, {name:20} {rms_m[name]:.2f} m rms; worst in each: {worst_m}")
    return min(rms_m, key=rms_m.__getitem__) == "fused"


def simulated(scratch: Path) -> bool:
    scene, time_s = Scene(), np.arange(0, 59.9, 0.037)
    ride = open_ride(store_ride(scratch, 60, ["gnss", "imu"], scene=scene, reception=RTK)).recording
    fixes, motion = inputs.read_fixes(ride), inputs.read_motion(ride, ride.streams["imu"])
    states, outage = [scene.state(each) for each in time_s], abs(fixes["stamp_ns"] - START_NS - 30e9) < 5e9
    attitude = Rotation.from_matrix([rotation(*state.attitude_rad) for state in states])
    figures = []
    for name, track in {
        "fused": load(ride),
        "fused, 10 s outage": estimate(fixes[~outage], motion),
        "GNSS alone": estimate(fixes),
    }.items():
        poses = track.pose(START_NS + (time_s * 1e9).astype(np.int64))
        true_m = track.origin.to_world(np.array([state[-3:] for state in states]))
        off_m = np.linalg.norm(poses[:, :3, 3] - true_m, axis=1)
        off_deg = np.degrees((Rotation.from_matrix(poses[:, :3, :3]) * attitude.inv()).magnitude())
        figures.append(np.sqrt(np.mean([off_m**2, off_deg**2], axis=1)))
        rms_m, rms_deg = figures[-1]
        print(f"simulated, {name}: {rms_m:.3f} m rms, {off_m.max():.3f} at worst; {rms_deg:.2f} degrees rms")
    return bool((figures[0] < figures[-1]).all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["walk", "simulated"], help="walk, simulated")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of real captures")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "walk": lambda: walk(options.data, Path(scratch)),
            "simulated": lambda: simulated(Path(scratch)),
        }
        met = [parts[name]() for name in options.parts]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
