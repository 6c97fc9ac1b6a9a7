"""What a trajectory is made from: a ride's fixes and the samples of one of its IMUs."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deltarig.core.streams import KINDS, RECEIVER_KINDS, resolve
from deltarig.drivers.gnss.fixes import FIX_2D, RTK_FIXED, RTK_FLOAT, is_satellite_fix
from deltarig.drivers.imu.samples import ACCELERATION, ANGULAR_RATE
from deltarig.offline.recording import Recording
from deltarig.offline.storage import Records, Stream
from deltarig.offline.trajectory.spool import blockwise, gathered
from deltarig.offline.wrong_fixes import possible_fixes

MOTION_KINDS = [name for name, kind in KINDS.items() if kind.motion]
IMU_KINDS = sorted(MOTION_KINDS, key=lambda kind: KINDS[kind].sensor != "imu")  # a dedicated one is the best
NEARLY_ALL = 0.9  # of the time that the longest-running IMU covers
LEAST_SIGMA_M, LEAST_SIGMA_M_S = 0.01, 0.02
USUAL_M, USUAL_FLOAT_M, USUAL_FIXED_M, USUAL_M_S = 5.0, 1.0, 0.1, 0.5  # for a receiver that states no accuracy
UNKNOWN_HEIGHT_M = 100.0
FIX_COLUMNS = (
    *("lat_deg", "lon_deg", "height_m", "height_msl_m", "east_m_s", "north_m_s", "up_m_s", "gps_time_of_week_s"),
    *("fix_type", "fix_ok", "carrier_solution", "horizontal_accuracy_m", "vertical_accuracy_m", "speed_accuracy_m_s"),
    "hdop",
)

FIX = np.dtype(
    [
        ("stamp_ns", "i8"),
        ("geodetic", "f8", 3),  # latitude, longitude, height: above the ellipsoid, or else sea level, or else 0
        ("velocity_m_s", "f8", 3),
        ("sigma", "f8", 6),  # of position and velocity, east, north and up; inf for what was not measured
        ("geoid_m", "f8"),  # NaN if it is not known
        ("week_s", "f8"),  # GPS time; NaN if it is not known
    ]
)


class Motion(NamedTuple):
    stamp_ns: np.ndarray
    values: np.ndarray  # N x 6: specific force and angular rate, in the IMU's frame


def receiver(ride: Records) -> Stream | None:
    """The one with the most positions."""
    counts = {each.sensor: each.total.readings for each in ride.streams.values() if each.kind == "gnss_fix"}
    streams = (each for each in ride.streams.values() if each.kind in RECEIVER_KINDS)
    return max(streams, key=lambda each: (counts.get(each.sensor, 0), each.total.readings), default=None)


def imus(ride: Records) -> list[Stream]:
    """Those that are on the ride's clock, the best first."""
    found = [each for kind in IMU_KINDS for each in ride.streams.values() if each.kind == kind]
    found.sort(key=lambda each: each.name != "imu")  # all of a bag's are of one kind
    ran_ns = {each.name: sum(run.last_ns - run.first_ns for run in each.runs.values()) for each in found}
    usable = [each for each in found if each.total.readings and each.is_aligned]
    return sorted(usable, key=lambda each: ran_ns[each.name] < NEARLY_ALL * max(ran_ns.values()))


def lidar(ride: Records) -> Stream | None:
    """The one that is named so, or else the first."""
    found = [each for each in ride.streams.values() if each.role == "lidar" and each.total.readings]
    return min(found, key=lambda each: (not each.is_aligned, each.name != "lidar"), default=None)


def imus_beside(ride: Records, lidar: Stream) -> list[Stream]:
    """Those that are on a lidar's clock, its own first."""
    own = [each for each in ride.streams.values() if each.kind in IMU_KINDS and each.sensor == lidar.sensor]
    return own + [each for each in imus(ride) if lidar.is_aligned and each not in own]


def read_motion(ride: Records, stream: Stream) -> Motion:
    """A value that the IMU did not send is NaN."""
    return Motion(*read_columns(ride, stream, (*ACCELERATION, *ANGULAR_RATE)))


def read_fixes(ride: Recording) -> np.ndarray:
    """Return the fixes that the receiver vouches for and that can be true, as rows of `FIX`."""
    return read_fixes_and_notes(ride)[0]


def read_fixes_and_notes(ride: Recording) -> tuple[np.ndarray, list[str]]:
    """Also tell the user what was left out, and what the heights mean."""
    if (stream := receiver(ride)) is None:
        return np.zeros(0, FIX), []
    stamp_ns, values = read_columns(ride, stream, FIX_COLUMNS)
    said = dict(zip(FIX_COLUMNS, values.T, strict=True))
    vouched = np.flatnonzero(is_satellite_fix(said["fix_ok"], said["fix_type"]))
    kept = vouched[possible_fixes(stamp_ns[vouched], said["lat_deg"][vouched], said["lon_deg"][vouched])]
    said, notes = {name: column[kept] for name, column in said.items()}, []
    if len(kept) < len(vouched):
        notes.append(f"{len(vouched) - len(kept):,} of {len(vouched):,} fixes cannot be true, and are left out")
    if len(kept) and np.isnan(said["height_m"]).all():
        datum = "the ride's start" if np.isnan(said["height_msl_m"]).all() else "sea level"
        notes.append(f"{stream.sensor} gives no height above the ellipsoid, so heights count from {datum}")
    # A PPS line, where there is one, tells how late the receiver's stamps are.
    pulsed = any(each.kind == "pulse" for each in ride.streams.values())
    late_ns = round(1e9 * ((pulsed and ride.utc and ride.utc.gnss_delay_s) or 0))
    return _as_fixes(stamp_ns[kept] - late_ns, said), notes


def _as_fixes(stamp_ns: np.ndarray, said: dict[str, np.ndarray]) -> np.ndarray:
    """Make rows of `FIX` of a receiver's columns, which have NaN for what it did not say.

    An accuracy that is not stated is a cautious one.
    """
    fixes = np.zeros(len(stamp_ns), FIX)
    fixes["stamp_ns"], fixes["week_s"] = stamp_ns, said["gps_time_of_week_s"]
    fixes["geoid_m"] = said["height_m"] - said["height_msl_m"]
    height_m = said["height_msl_m" if np.isnan(said["height_m"]).all() else "height_m"]
    has_height = np.isfinite(height_m)
    fixes["geodetic"][:, 0], fixes["geodetic"][:, 1] = said["lat_deg"], said["lon_deg"]
    if has_height.any():
        fixes["geodetic"][:, 2] = np.interp(stamp_ns, stamp_ns[has_height], height_m[has_height])

    carrier = said["carrier_solution"]
    usual_m = np.select([carrier == RTK_FIXED, carrier == RTK_FLOAT], [USUAL_FIXED_M, USUAL_FLOAT_M], USUAL_M)
    across_m = _stated_or(said["horizontal_accuracy_m"], usual_m * np.fmax(said["hdop"], 1))
    up_m = _stated_or(said["vertical_accuracy_m"], 2 * across_m)
    up_m = np.where(has_height & (said["fix_type"] != FIX_2D), up_m, UNKNOWN_HEIGHT_M)
    fixes["sigma"][:, :3] = np.maximum(np.c_[across_m / 2**0.5, across_m / 2**0.5, up_m], LEAST_SIGMA_M)

    velocity_m_s = np.c_[said["east_m_s"], said["north_m_s"], said["up_m_s"]]
    speed_m_s = np.maximum(_stated_or(said["speed_accuracy_m_s"], USUAL_M_S), LEAST_SIGMA_M_S)
    fixes["velocity_m_s"] = np.nan_to_num(velocity_m_s)
    fixes["sigma"][:, 3:] = np.where(np.isnan(velocity_m_s), np.inf, speed_m_s[:, None])
    return fixes


def _stated_or(stated: np.ndarray, usual: np.ndarray | float) -> np.ndarray:
    return np.where(np.isnan(stated), usual, stated)


def read_columns(
    ride: Records, stream: Stream, names: Sequence[str], start_ns: int = 0, end_ns: int = 2**63
) -> tuple[np.ndarray, np.ndarray]:
    """Return rising stamps, and a row of these columns for each. What the stream does not have is NaN."""
    stamps_ns = array("q")

    def rows() -> Iterator[np.ndarray]:
        yield np.empty((0, len(names)))
        for batch in resolve(KINDS[stream.kind].table)(ride.records(stream.name, start_ns=start_ns, end_ns=end_ns)):
            stamps_ns.extend(batch["stamp_ns"])
            unknown = [None] * len(batch["stamp_ns"])
            yield np.array([batch.get(name, unknown) for name in names], float).T

    values, stamp_ns = gathered(rows()), np.array(stamps_ns, np.int64)
    if (stamp_ns[1:] > stamp_ns[:-1]).all():
        return stamp_ns, values
    stamp_ns, order = np.unique(stamp_ns, return_index=True)
    return stamp_ns, blockwise(values.__getitem__, order)
