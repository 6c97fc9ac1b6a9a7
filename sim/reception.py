"""How well a GNSS receiver knows its place: the errors of its fixes, and what it claims of them."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from deltarig.sim.scene import EAST_M_PER_DEG, NORTH_M_PER_DEG, State
from deltarig.sim.wander import wander

NOISE_M, NOISE_M_S = 0.02, 0.02  # new in each fix
DRIFT_M_S, DRIFT_MEMORY_S = 0.03, 5.0  # of the Doppler velocity, without corrections
UPWARD = 1.5  # the wander in height, as a share of that on the map
LOST_M = 500.0  # the accuracy that is claimed with no fix
EARTH_RADIUS_M = 6_378_137


class Jump(NamedTuple):
    """A spell in which reflections move the fixes, and the receiver does not know it."""

    start_s: float
    end_s: float
    east_m: float
    north_m: float
    up_m: float = 0.0


class Fix(NamedTuple):
    lat_deg: float
    lon_deg: float
    height_m: float
    velocity_m_s: Sequence[float]  # east, north, up
    accuracy_m: tuple[float, float]  # as claimed: on the map, and in height
    accuracy_m_s: float
    found: bool = True


class Reception(NamedTuple):
    """By default, that of a receiver without corrections in a town. Times are the scene's."""

    wander_m: float = 1.0  # rms on the map; 0 is an RTK fix
    memory_s: float = 60.0  # over which the wander stays much the same
    outages_s: Sequence[tuple[float, float]] = ()  # from and until when there is no fix
    jumps: Sequence[Jump] = ()
    wrong_first_s: float = 0.0  # for so long the fixes lie at `wrong_first_deg`, and claim to be good
    wrong_first_deg: tuple[float, float] = (0.0, 0.0)  # latitude and longitude

    @property
    def corrected(self) -> bool:
        return self.wander_m == 0

    def fix(self, antenna: State, time_s: float, seed: int, chance: random.Random) -> Fix:
        """What the receiver makes of its antenna's true state. The claim is mostly within a third of the rms."""
        if any(start_s <= time_s < end_s for start_s, end_s in self.outages_s):
            return Fix(0.0, 0.0, 0.0, (0.0, 0.0, 0.0), (LOST_M, LOST_M), 20.0, found=False)
        east, north, up, doubt = wander(f"{seed} fixes", 4, time_s, self.memory_s).tolist()
        off_m = [self.wander_m * share for share in (east * math.sqrt(0.5), north * math.sqrt(0.5), up * UPWARD)]
        for jump in self.jumps:
            if jump.start_s <= time_s < jump.end_s:
                off_m = [off_m[0] + jump.east_m, off_m[1] + jump.north_m, off_m[2] + jump.up_m]
        drift_m_s = 0.0 if self.corrected else DRIFT_M_S
        doppler_m_s = antenna.velocity_m_s + drift_m_s * wander(f"{seed} Doppler", 3, time_s, DRIFT_MEMORY_S)
        velocity_m_s = [chance.gauss(speed, NOISE_M_S) for speed in doppler_m_s.tolist()]
        noise_deg = math.degrees(NOISE_M / EARTH_RADIUS_M)
        height_m = chance.gauss(antenna.height_m + off_m[2], 2 * NOISE_M)
        lon_deg = chance.gauss(antenna.lon_deg + off_m[0] / EAST_M_PER_DEG, noise_deg)
        lat_deg = chance.gauss(antenna.lat_deg + off_m[1] / NORTH_M_PER_DEG, noise_deg)
        if time_s < self.wrong_first_s:
            lat_deg, lon_deg = self.wrong_first_deg
        claim_m = self.wander_m * math.exp(0.2 * doubt - 0.1)
        accuracy_m = math.hypot(claim_m, 1.4 * NOISE_M), math.hypot(UPWARD * claim_m, 2 * NOISE_M)
        return Fix(lat_deg, lon_deg, height_m, velocity_m_s, accuracy_m, math.hypot(NOISE_M_S, 2 * drift_m_s))


UNCORRECTED, RTK = Reception(), Reception(wander_m=0.0)
