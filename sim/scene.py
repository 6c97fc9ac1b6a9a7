"""A seeded ride down a street: where the scooter truly is at each moment."""

import math
from typing import NamedTuple

Vector = tuple[float, float, float]


class State(NamedTuple):
    position_m: Vector  # east, north, up from the start; of the ground under the scooter
    velocity_m_s: Vector  # east, north, up
    attitude_rad: Vector  # roll, pitch, yaw (anticlockwise from east); the body is x forward, y left, z up
    acceleration_m_s2: Vector  # what an accelerometer reads in the body frame: about (0, 0, 9.81)
    angular_rate_rad_s: Vector  # in the body frame
    lat_deg: float
    lon_deg: float
    height_m: float


class Scene:
    start_utc_ns = 1_780_000_000 * 10**9  # UTC at time 0

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def state(self, time_s: float) -> State:
        east = 2.5 * time_s
        lon_deg = 4.89 + math.degrees(east / (6_378_137 * math.cos(math.radians(52.37))))
        return State((east, 0, 0), (2.5, 0, 0), (0, 0, 0), (0, 0, 9.81), (0, 0, 0), 52.37, lon_deg, 2.0)
