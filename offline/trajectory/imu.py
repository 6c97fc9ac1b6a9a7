"""An IMU as the pose graph takes it: in the rig's axes, and checked against the turns that the lidar saw."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from deltarig.offline.geometry import unit
from deltarig.offline.trajectory.gyro import LONGEST_STEP_S, Gyro
from deltarig.offline.trajectory.track import runs, within

HOLE_S = 0.35
FORCE_NOISE, SLOW_FORCE_NOISE = 0.03, 0.1  # m/s per root second; a slow IMU takes shaking for travel
LEAST_RATE_NOISE = 5e-4  # radians per root second
GRAVITY_M_S2, MOST_LEAN_RAD = (8.0, 12.0), np.radians(30)  # what a working accelerometer reads on average
MOUNT_RAD = np.radians(1)  # how well its angle to the lidar is known beforehand
TURN_S = 0.4  # over which turns are compared
MOST_MISFIT, FINE_MISFIT_RAD = 0.5, 0.003  # as a share of the turning; and a misfit that is never too much


@dataclass(frozen=True)
class Imu:
    time_s: np.ndarray
    values: np.ndarray  # N x 6: specific force and angular rate
    rate_noise: float = LEAST_RATE_NOISE

    @cached_property
    def gyro(self) -> Gyro | None:
        """None for an IMU that is too slow to tell of the motion within a sweep."""
        is_quick = np.median(np.diff(self.time_s)) < LONGEST_STEP_S / 2
        return Gyro(self.time_s, self.values[:, 3:]) if is_quick else None

    @property
    def noise(self) -> tuple[float, float]:
        return FORCE_NOISE if self.gyro else SLOW_FORCE_NOISE, self.rate_noise

    @property
    def feels_gravity(self) -> bool:
        """Whether the mean force is gravity's, and about along the rig's z."""
        force = self.values[:, :3].mean(axis=0)
        return bool(
            GRAVITY_M_S2[0] < np.linalg.norm(force) < GRAVITY_M_S2[1] and unit(force)[2] > np.cos(MOST_LEAN_RAD)
        )

    @cached_property
    def _runs_s(self) -> np.ndarray:
        return runs(self.time_s, HOLE_S) + np.array([-HOLE_S, HOLE_S]) / 3

    def covers(self, time_s: np.ndarray) -> np.ndarray:
        return within(self._runs_s, time_s)

    def at(self, time_s: np.ndarray) -> np.ndarray:
        after = np.searchsorted(self.time_s, time_s).clip(1, len(self.time_s) - 1)
        share = ((time_s - self.time_s[after - 1]) / (self.time_s[after] - self.time_s[after - 1])).clip(0, 1)[:, None]
        return np.asarray((1 - share) * self.values[after - 1] + share * self.values[after])

    def between(self, from_s: float, to_s: float) -> tuple[np.ndarray, np.ndarray] | None:
        """Cut a time at the samples, and return each part's length and mean values. None if there is a hole in it."""
        inner_s = self.time_s[np.searchsorted(self.time_s, from_s, "right") : np.searchsorted(self.time_s, to_s)]
        edges_s = np.r_[from_s, inner_s, to_s]
        steps_s = np.diff(edges_s)
        if steps_s.max() > HOLE_S or not self.covers(edges_s[[0, -1]]).all():
            return None
        return steps_s, self.at(edges_s[:-1] + steps_s / 2)

    def turned(self, new_from_old: np.ndarray) -> Imu:
        return replace(self, values=(self.values.reshape(-1, 3) @ new_from_old.T).reshape(-1, 6))


def aligned(imu: Imu, sweeps: np.ndarray) -> Imu | None:
    """Turn an IMU to agree with odometry, and measure its noise. None if it does not turn as the lidar does."""
    time_s, numbers = np.array(sweeps["time_s"]), np.arange(len(sweeps))
    later = np.searchsorted(time_s, time_s + TURN_S).clip(max=len(sweeps) - 1)
    usable = imu.covers(time_s) & (sweeps["free"] == 0)
    pairs = usable & usable[later] & (sweeps["run"] == sweeps["run"][later]) & (later > numbers)
    if pairs.sum() < 3:
        return imu
    first, second = numbers[pairs], later[pairs]
    seen, felt = (
        Rotation.from_matrix(sweeps["pose"][:, :3, :3]),
        Gyro(imu.time_s, imu.values[:, 3:], HOLE_S).attitude(time_s),
    )
    step_s = (time_s[second] - time_s[first])[:, None]
    seen_rad, felt_rad = ((each[first].inv() * each[second]).as_rotvec() for each in (seen, felt))
    felt_rad -= np.median((felt_rad - seen_rad) / step_s, axis=0) * step_s  # its bias
    # The mount counts as three turns of its own, so it holds about the axes that the ride hardly turned about.
    mount_rad = np.eye(3) * np.sqrt(np.mean((felt_rad - seen_rad) ** 2)) / MOUNT_RAD
    lidar_from_imu = Rotation.align_vectors(np.vstack([seen_rad, mount_rad]), np.vstack([felt_rad, mount_rad]))[0]
    misfit_rad = lidar_from_imu.apply(felt_rad) - seen_rad
    if misfit_rad.std() > max(MOST_MISFIT * seen_rad.std(), FINE_MISFIT_RAD):
        return None
    noise = float(np.sqrt(np.mean(misfit_rad**2 / step_s)))
    return replace(imu.turned(lidar_from_imu.as_matrix()), rate_noise=max(noise, LEAST_RATE_NOISE))
