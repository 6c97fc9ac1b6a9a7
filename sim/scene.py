"""A seeded ride down a street: where the scooter truly is at each moment, and what it sees from there.

The truth here is written out by hand, and not with `offline.geometry`, so that it can show that module to be wrong.
"""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from deltarig.sim.raycast import Hits, World
    from deltarig.sim.street import Street

Vector = tuple[float, float, float]
Wave = tuple[float, float]  # a sine's amplitude and its angular frequency

GRAVITY_M_S2 = 9.81
SPEED_M_S = 2.5
SECTORS = 8  # of a scan, each seen from where the scooter then is
START_LAT_DEG, START_LON_DEG, START_HEIGHT_M = 52.37, 4.89, 2.0
NORTH_M_PER_DEG, EAST_M_PER_DEG = 111_274.4, 68_110.4  # on WGS 84, at that latitude


class State(NamedTuple):
    position_m: Vector  # east, north, up from the start; of the ground under the scooter
    velocity_m_s: Vector  # east, north, up
    attitude_rad: Vector  # roll, pitch, yaw (anticlockwise from east); the body is x forward, y left, z up
    acceleration_m_s2: Vector  # what an accelerometer reads in the body frame: about (0, 0, 9.81)
    angular_rate_rad_s: Vector  # in the body frame
    lat_deg: float
    lon_deg: float
    height_m: float


def rotation(roll: float, pitch: float, yaw: float) -> NDArray[np.float64]:
    """The matrix that turns a vector of the body frame into east, north, up."""
    sr, sp, sy = math.sin(roll), math.sin(pitch), math.sin(yaw)
    cr, cp, cy = math.cos(roll), math.cos(pitch), math.cos(yaw)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )


def _swing(waves: list[Wave], time_s: float) -> Vector:
    """A sum of sines, with its first and second derivatives."""
    value = rate = acceleration = 0.0
    for amplitude, omega in waves:
        sine = amplitude * math.sin(omega * time_s)
        value += sine
        rate += amplitude * omega * math.cos(omega * time_s)
        acceleration -= sine * omega**2
    return value, rate, acceleration


class Scene:
    """The scooter rides east along the sidewalk, with the road on its left. People and cars stand still.

    The street and the motion both repeat every `period_s`, so a device may render one period and replay it.
    """

    start_utc_ns = 1_780_000_000 * 10**9  # UTC at time 0
    mounts_m: Mapping[str, Vector] = {}  # by sensor, where `sensed` feels the motion; any other feels the ground's

    def __init__(self, seed: int = 0, period_s: float = 8.0) -> None:
        self.seed = seed
        self.period_s = period_s
        chance = random.Random(f"{seed} ride")

        def waves(*sizes: tuple[float, float]) -> list[Wave]:
            """From (amplitude, hertz) to sines near them that fit the period a whole number of times."""
            return [
                (
                    amplitude * chance.uniform(0.7, 1.0) * chance.choice((-1, 1)),
                    math.tau / period_s * max(1, round(hertz * chance.uniform(0.85, 1.15) * period_s)),
                )
                for amplitude, hertz in sizes
            ]

        self._surge_m = waves((0.3, 0.125), (0.02, 0.5))
        self._weave_m = waves((0.16, 0.125), (0.06, 0.375))
        self._bounce_m = waves((1.5e-3, 2.5), (4e-4, 7.0), (1e-4, 13.0), (3e-5, 23.0))
        self._pitch_rad = waves((4e-3, 1.3), (1e-3, 7.0), (3e-4, 17.0))
        # A rider leans into each turn, until gravity and the turn add up along the stem.
        lean = [(amplitude * omega**2 / GRAVITY_M_S2, omega) for amplitude, omega in self._weave_m]
        self._roll_rad = lean + waves((2e-3, 2.0), (4e-4, 11.0))

    def state(self, time_s: float) -> State:
        surge, surge_m_s, ax = _swing(self._surge_m, time_s)
        north, vy, ay = _swing(self._weave_m, time_s)
        up, vz, az = _swing(self._bounce_m, time_s)
        east, vx = SPEED_M_S * time_s + surge, SPEED_M_S + surge_m_s
        roll, roll_rate, _ = _swing(self._roll_rad, time_s)
        pitch, pitch_rate, _ = _swing(self._pitch_rad, time_s)
        yaw, yaw_rate = math.atan2(vy, vx), (vx * ay - vy * ax) / (vx**2 + vy**2)
        fx, fy, fz = ((ax, ay, az + GRAVITY_M_S2) @ rotation(roll, pitch, yaw)).tolist()
        return State(
            position_m=(east, north, up),
            velocity_m_s=(vx, vy, vz),
            attitude_rad=(roll, pitch, yaw),
            acceleration_m_s2=(fx, fy, fz),
            angular_rate_rad_s=(
                roll_rate - yaw_rate * math.sin(pitch),
                pitch_rate * math.cos(roll) + yaw_rate * math.cos(pitch) * math.sin(roll),
                yaw_rate * math.cos(pitch) * math.cos(roll) - pitch_rate * math.sin(roll),
            ),
            lat_deg=START_LAT_DEG + north / NORTH_M_PER_DEG,
            lon_deg=START_LON_DEG + east / EAST_M_PER_DEG,
            height_m=START_HEIGHT_M + up,
        )

    def sensed(self, sensor: str, time_s: float) -> State:
        """The state as this sensor has it, before its white noise."""
        return self.state(time_s)

    @cached_property
    def street(self) -> Street:
        from deltarig.sim.street import Street

        return Street(self.seed, SPEED_M_S * self.period_s)

    @cached_property
    def world(self) -> World:
        from deltarig.sim.raycast import World

        return World(self.street)

    def cast(self, time_s: float, directions: ArrayLike, offset_m: ArrayLike) -> Hits:
        """What rays meet. `directions` [..., 3] are unit vectors in the body frame, from the mount at `offset_m`."""
        # In whole nanoseconds, so that a period later the view is the same to the last bit.
        state = self.state(round(time_s * 1e9) % round(self.period_s * 1e9) / 1e9)
        turn = rotation(*state.attitude_rad)
        return self.world.cast(state.position_m + turn @ np.asarray(offset_m, float), turn, directions)

    def sweep(self, scan: int, scan_hz: float, directions: NDArray[np.float64], offset_m: ArrayLike) -> list[Hits]:
        """What a spinning lidar's `directions` [column, beam, 3] meet during the scan of this number, by sector."""
        sectors = enumerate(np.split(directions, SECTORS))
        return [self.cast((scan + (sector + 0.5) / SECTORS) / scan_hz, rays, offset_m) for sector, rays in sectors]
