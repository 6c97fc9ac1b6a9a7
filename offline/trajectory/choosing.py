"""Working out a ride's trajectory from the best of what it has: lidar, IMU and fixes, or as many as agree."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.streams import STEPS
from deltarig.core.withholding import PAUSED
from deltarig.offline import given
from deltarig.offline.calibration import Calibration
from deltarig.offline.geometry import transform
from deltarig.offline.recording import Recording
from deltarig.offline.storage import Stream
from deltarig.offline.trajectory import inputs, ppk
from deltarig.offline.trajectory.estimate import estimate
from deltarig.offline.trajectory.fusion import Rig
from deltarig.offline.trajectory.imu import Imu, aligned
from deltarig.offline.trajectory.odometry import POSE, odometry
from deltarig.offline.trajectory.spool import gathered
from deltarig.offline.trajectory.sweeps import read_sweeps
from deltarig.offline.trajectory.track import Trajectory

if TYPE_CHECKING:
    from deltarig.offline.trajectory.by_lidar import Earth

LEAST_SEEN = 0.5  # of the riding; with less, the filter without a lidar does better
LEAST_PINNED = 0.1  # of the sweeps


class _Receiver(NamedTuple):
    sensor: str
    source: str  # GNSS or PPK
    fixes: np.ndarray  # at least one row of `inputs.FIX`
    antenna_m: np.ndarray | None  # in the body's frame; None if it has no mount


class _Odometry(NamedTuple):
    sweeps: np.ndarray
    rig_m: np.ndarray  # where the IMU is in the body's frame, or else the lidar
    imu: Imu | None = None
    imu_name: str = ""


class _LidarLeftOut(Exception):
    """The lidar cannot tell where this ride went. The text says why."""


def work_out(ride: Recording, mounts: Calibration, with_fixes: bool = True) -> Trajectory:
    """Follow the lidar if that can be done, and else the receiver. Raises `InputError` if neither tells of the ride."""
    notes: list[str] = []
    receiver = _read_receiver(ride, mounts, notes) if with_fixes else None
    lidar, made, cause = inputs.lidar(ride), None, "no scans"
    if lidar:
        try:
            made = _by_lidar(ride, mounts, lidar, receiver, notes)
        except _LidarLeftOut as error:
            cause = f"{lidar.name} {error}"
            notes.append(f"{cause}; it is left out of the trajectory")
    if made is None:
        if receiver is None:
            raise InputError(f"{ride.path}: no position: the ride has no GNSS fix, and {cause}")
        made = _by_fixes(ride, mounts, receiver, notes)
    return replace(made, notes=tuple(dict.fromkeys([*notes, *made.notes])))


def _read_receiver(ride: Recording, mounts: Calibration, notes: list[str]) -> _Receiver | None:
    """Read the fixes, with a PPK solution in their place if the user gave one. None if there are none."""
    stream, source = inputs.receiver(ride), "GNSS"
    fixes, fix_notes = inputs.read_fixes_and_notes(ride)
    notes += fix_notes
    if solution := given.newest(ride.path, given.PPK):
        fixes, source = ppk.merged(ride, fixes, solution), "PPK"
    if stream is None or not len(fixes):
        return None
    mount = _known_mount(mounts, stream)
    return _Receiver(stream.sensor, source, fixes, None if mount is None else mount[:3, 3])


def _known_mount(mounts: Calibration, stream: Stream) -> np.ndarray | None:
    return mounts.body_from(stream.name) if mounts.is_known(stream.name) else None


def _pauses_ns(ride: Recording) -> np.ndarray:
    """List the spans that the rider paused or erased, by the sensors' own gaps: a result's is wider."""
    sensed = {each.name for each in ride.streams.values() if each.kind not in STEPS}
    paused = (each for each in ride.withheld if each.stage == PAUSED and each.stream in sensed)
    spans_ns = [(each.first_ns, each.last_ns) for each in paused]
    spans_ns += [(cut.tally.first_ns, cut.tally.last_ns) for cut in ride.cuts if cut.kind not in STEPS]
    return np.array(spans_ns, np.int64).reshape(-1, 2)


def _clock_notes(ride: Recording, usable: list[Stream]) -> list[str]:
    """Name the IMUs that cannot be used for want of a date."""
    imus = (each for each in ride.streams.values() if each.kind in inputs.IMU_KINDS and each not in usable)
    return [f"{each.name} is not on the ride's clock, and is left out" for each in imus if not each.is_aligned]


# Without a lidar


def _by_fixes(ride: Recording, mounts: Calibration, receiver: _Receiver, notes: list[str]) -> Trajectory:
    """Estimate the trajectory from the fixes, and the first IMU that can be fused with them."""
    imus = inputs.imus(ride)
    notes += _clock_notes(ride, imus)
    if receiver.antenna_m is None:
        notes.append(f"{receiver.sensor} has no mount, so this is the track of its antenna and not of the ground")

    def fused_with(imu: Stream | None) -> Trajectory:
        return estimate(
            receiver.fixes,
            inputs.read_motion(ride, imu) if imu else None,
            Rig(_known_mount(mounts, imu) if imu else None, receiver.antenna_m),
            ride_ns=ride.span_ns,
            pauses_ns=_pauses_ns(ride),
            names=(receiver.source, imu.name if imu else ""),
        )

    if not imus:
        return fused_with(None)
    for imu in imus:
        made = fused_with(imu)
        notes += made.notes
        if made.has_imu:
            break
    return made


# With a lidar


def _by_lidar(
    ride: Recording, mounts: Calibration, lidar: Stream, receiver: _Receiver | None, notes: list[str]
) -> Trajectory:
    """Estimate the trajectory by odometry, and place it by the fixes if there are any."""
    from deltarig.offline.trajectory import by_lidar  # GTSAM is slow to import

    if receiver and not lidar.is_aligned:
        raise _LidarLeftOut("is not on the ride's clock")
    sweeps, rig_m, imu, imu_name = followed = _follow(ride, mounts, lidar, notes)
    if not len(sweeps):
        raise _LidarLeftOut("has no two scans of the street within a second of each other")
    if np.mean(sweeps["free"] == 0) < LEAST_PINNED:
        raise _LidarLeftOut("saw too few surfaces to follow")

    earth, others = None, []
    if imu:
        others.append(imu_name)
    else:
        notes.append("no IMU tells which way is up, so slopes are not known")
    if receiver:
        earth = _checked_earth(ride, followed, receiver)
        others.append(receiver.source)
        if receiver.antenna_m is None:
            notes.append(f"{receiver.sensor} has no mount, so its antenna is taken to be on the ground")
    else:
        notes.append("the scans have no position, so they are in a local frame, which begins at the first")
    made = by_lidar.solve(sweeps, imu, earth, -rig_m, ride.span_ns[0], _pauses_ns(ride))
    return replace(made, source=f"{lidar.name} fused with {' and '.join(others)}" if others else f"{lidar.name} alone")


def _checked_earth(ride: Recording, followed: _Odometry, receiver: _Receiver) -> Earth:
    """Prepare the fixes for the graph, and check that odometry tells of the same ride."""
    from deltarig.offline.trajectory import by_lidar

    (first_ns, last_ns), has_imu = ride.span_ns, followed.imu is not None
    antenna_m = np.zeros(3) if receiver.antenna_m is None else receiver.antenna_m
    span_s = 0.0, (last_ns - first_ns) / 1e9
    earth = by_lidar.earth(receiver.fixes, antenna_m - followed.rig_m, first_ns, span_s, has_imu)
    if by_lidar.share_seen(followed.sweeps, earth) < LEAST_SEEN:
        raise _LidarLeftOut("missed most of the ride")
    if not by_lidar.agree(followed.sweeps, earth):
        raise _LidarLeftOut("does not move as the receiver does (check its clock)")
    return earth


def _follow(ride: Recording, mounts: Calibration, lidar: Stream, notes: list[str]) -> _Odometry:
    """Run odometry with the first IMU that turns as the lidar does, or else with none."""
    imus = inputs.imus_beside(ride, lidar)
    notes += _clock_notes(ride, imus)
    for stream in imus:
        imu, rig_m = _read_imu(ride, mounts, stream), mounts.body_from(stream.name)[:3, 3]
        if imu is None:
            continue
        if imu.feels_gravity:
            sweeps = _odometry(ride, mounts, lidar, rig_m, imu)
            if len(sweeps) and not imu.covers(np.array(sweeps["time_s"])).any():
                notes.append(f"{stream.name} did not run while {lidar.name} did, and is left out")
                continue
            if checked := aligned(imu, sweeps):
                return _Odometry(sweeps, rig_m, checked, stream.name)
        notes.append(f"{stream.name} does not move as {lidar.name} does, and is left out: check its mount")
    rig_m = mounts.body_from(lidar.name)[:3, 3]
    return _Odometry(_odometry(ride, mounts, lidar, rig_m, None), rig_m)


def _read_imu(ride: Recording, mounts: Calibration, stream: Stream) -> Imu | None:
    """Read an IMU's whole samples, in the body's axes. None if it has under two."""
    stamps_ns, values = inputs.read_motion(ride, stream)
    whole = np.isfinite(values).all(axis=1)
    if whole.sum() < 2:
        return None
    return Imu((stamps_ns[whole] - ride.span_ns[0]) / 1e9, values[whole]).turned(mounts.body_from(stream.name)[:3, :3])


def _odometry(ride: Recording, mounts: Calibration, lidar: Stream, rig_m: np.ndarray, imu: Imu | None) -> np.ndarray:
    gyro = imu.gyro if imu else None
    rig_from_lidar = transform(np.eye(3), -rig_m) @ mounts.body_from(lidar.name)
    sweeps = read_sweeps(ride.records(lidar.name), rig_from_lidar, gyro, ride.span_ns[0])
    return gathered(chain([np.zeros(0, POSE)], odometry(sweeps, gyro)))
