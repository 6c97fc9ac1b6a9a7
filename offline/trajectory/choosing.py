"""Working out a ride's trajectory from the best of what it has: lidar, IMU and fixes, or as many as agree."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import chain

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

LEAST_SEEN = 0.5  # of the riding; with less, the filter without a lidar does better
LEAST_PINNED = 0.1  # of the sweeps


def work_out(ride: Recording, mounts: Calibration, with_fixes: bool = True) -> Trajectory:
    """Raises `InputError` if neither a lidar nor a receiver tells where the ride went."""
    sensors = _Sensors(ride, mounts, with_fixes)
    made = sensors.by_lidar() or sensors.by_fixes()
    return replace(made, notes=tuple(dict.fromkeys([*sensors.notes, *made.notes])))


class _Sensors:
    def __init__(self, ride: Recording, mounts: Calibration, with_fixes: bool) -> None:
        self._ride, self._mounts, self._zero_ns = ride, mounts, ride.span_ns[0]
        self._fixes, self.notes = inputs.read_fixes_and_notes(ride)
        if not with_fixes:
            self._fixes, self.notes = self._fixes[:0], []
        self._receiver, self._fixes_name = inputs.receiver(ride), "GNSS"
        solution = given.newest(ride.path, given.PPK)
        if solution and with_fixes:
            self._fixes, self._fixes_name = ppk.merged(ride, self._fixes, solution), "PPK"
        for each in ride.streams.values():
            if len(self._fixes) and not each.is_aligned and each.kind in inputs.IMU_KINDS:
                self.notes.append(f"{each.name} is not on the ride's clock, and is left out")

    def _mount(self, stream: Stream | None) -> np.ndarray | None:
        return self._mounts.body_from(stream.name) if stream and self._mounts.is_known(stream.name) else None

    @cached_property
    def _pauses_ns(self) -> np.ndarray:
        ride = self._ride
        sensed = {each.name for each in ride.streams.values() if each.kind not in STEPS}  # a result's gap is wider
        paused = (each for each in ride.withheld if each.stage == PAUSED and each.stream in sensed)
        spans_ns = [(each.first_ns, each.last_ns) for each in paused]
        spans_ns += [(cut.tally.first_ns, cut.tally.last_ns) for cut in ride.cuts if cut.kind not in STEPS]
        return np.array(spans_ns, np.int64).reshape(-1, 2)

    def by_fixes(self) -> Trajectory:
        """Estimate the trajectory from the fixes, and the first IMU that can be fused with them."""
        if not len(self._fixes) or self._receiver is None:
            raise InputError(f"{self._ride.path}: no position: the ride has no GNSS fix, and no scans that match")
        antenna, name = self._mount(self._receiver), self._fixes_name
        if antenna is None:
            sensor = self._receiver.sensor
            self.notes.append(f"{sensor} has no mount, so this is the track of its antenna and not of the ground")
        choices: list[Stream | None] = [*inputs.imus(self._ride)]
        for imu in choices or [None]:
            made = estimate(
                self._fixes,
                inputs.read_motion(self._ride, imu) if imu else None,
                Rig(self._mount(imu), None if antenna is None else antenna[:3, 3]),
                ride_ns=self._ride.span_ns,
                pauses_ns=self._pauses_ns,
                names=(name, imu.name if imu else ""),
            )
            self.notes += made.notes
            if made.source != f"{name} alone":
                break
        return made

    def by_lidar(self) -> Trajectory | None:
        """Estimate the trajectory by odometry. None if there is no lidar, or it cannot tell of this ride."""
        lidar = inputs.lidar(self._ride)
        if lidar is None or (len(self._fixes) and not lidar.is_aligned):
            return None
        from deltarig.offline.trajectory import by_lidar

        sweeps, stream, imu = self._follow(lidar)
        if not len(sweeps) or np.mean(sweeps["free"] == 0) < LEAST_PINNED:
            self.notes.append(f"{lidar.name} saw too few surfaces to follow, and is left out")
            return None
        rig_m, earth = self._mounts.body_from((stream or lidar).name)[:3, 3], None
        if len(self._fixes):
            antenna = self._mount(self._receiver)
            antenna_m = -rig_m if antenna is None else antenna[:3, 3] - rig_m
            span_s = 0.0, (self._ride.span_ns[1] - self._zero_ns) / 1e9
            earth = by_lidar.earth(self._fixes, antenna_m, self._zero_ns, span_s, imu is not None)
            if by_lidar.share_seen(sweeps, earth) < LEAST_SEEN:
                self.notes.append(f"{lidar.name} missed most of the ride, and is left out")
                return None
            if not by_lidar.agree(sweeps, earth):
                self.notes.append(f"{lidar.name} does not move as the receiver does, and is left out: check its clock")
                return None
            if antenna is None and self._receiver:
                self.notes.append(f"{self._receiver.sensor} has no mount, so its antenna is taken to be on the ground")
        else:
            self.notes.append("the scans have no position, so they are in a local frame, which begins at the first")
        if imu is None:
            self.notes.append("there is no IMU to tell which way is up, so slopes are not known")
        made = by_lidar.solve(sweeps, imu, earth, -rig_m, self._zero_ns, self._pauses_ns)
        others = [*([stream.name] if stream else []), *([self._fixes_name] if earth else [])]
        return replace(
            made, source=f"{lidar.name} fused with {' and '.join(others)}" if others else f"{lidar.name} alone"
        )

    def _follow(self, lidar: Stream) -> tuple[np.ndarray, Stream | None, Imu | None]:
        """Run odometry with the first IMU that turns as the lidar does. Its own comes first."""
        for stream in inputs.imus_beside(self._ride, lidar):
            body_from_imu, (stamp_ns, values) = (
                self._mounts.body_from(stream.name),
                inputs.read_motion(self._ride, stream),
            )
            sound = np.isfinite(values).all(axis=1)
            if sound.sum() < 2:
                continue
            imu = Imu((stamp_ns[sound] - self._zero_ns) / 1e9, values[sound]).turned(body_from_imu[:3, :3])
            if imu.feels_gravity:
                sweeps = self._odometry(lidar, body_from_imu[:3, 3], imu)
                if checked := aligned(imu, sweeps):
                    return sweeps, stream, checked
            self.notes.append(f"{stream.name} does not move as {lidar.name} does, and is left out: check its mount")
        return self._odometry(lidar, self._mounts.body_from(lidar.name)[:3, 3], None), None, None

    def _odometry(self, lidar: Stream, rig_m: np.ndarray, imu: Imu | None) -> np.ndarray:
        gyro, rig_from_lidar = (
            imu.gyro if imu else None,
            transform(np.eye(3), -rig_m) @ self._mounts.body_from(lidar.name),
        )
        sweeps = read_sweeps(self._ride.records(lidar.name), rig_from_lidar, gyro, self._zero_ns)
        return gathered(chain([np.zeros(0, POSE)], odometry(sweeps, gyro)))
