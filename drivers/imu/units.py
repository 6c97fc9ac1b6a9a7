"""The units of an IMU table: as its header states them, or as its values show. Doubt raises `ValueError`."""

import math
import re
from collections.abc import Sequence

import numpy as np

from deltarig.drivers.witmotion.frames import G_M_S2

DEGREE_RAD = math.pi / 180
# Each spelling as a pattern, with its size. A degree sign or a raised 2 in another encoding reads as U+FFFD.
ACCELERATIONS = {r"m/s(\^?2|\xb2|\ufffd|/s)": 1.0, "g": G_M_S2, "mg": G_M_S2 / 1000}
RATES = {"rad/s(ec)?": 1.0, r"(deg|[^ -~]{1,2})/s(ec)?|dps": DEGREE_RAD}
TIMES_NS = {"ns": 1, r"(u|[^ -~])s": 10**3, "ms": 10**6, "s(ec)?": 10**9}
TIME_WORDS = {10**3: "microseconds", 10**6: "milliseconds"}

SHORTEST_STEP_NS = 125_000  # from 8 kHz down to 8 Hz, a step tells its unit
LATEST_US = 2**62 // 1000  # a larger stamp can only be in nanoseconds
GRAVITY_SAMPLES = 25  # whose mean is free of vibration
GRAVITY_BY_UNIT = {1.0: (5.0, 15.0), G_M_S2: (0.8, 1.2)}
FASTEST_RAD_S, FASTEST_DEG_S = 8.0, 2000.0  # that a rig keeps up for 1% of the time, and that a gyroscope measures


def size_of(unit: str, sizes: dict[str, float] | dict[str, int]) -> float:
    for pattern, size in sizes.items():
        if re.fullmatch(pattern, unit):
            return size
    raise ValueError("has a unit that is not known; use m/s2, g or mg; rad/s or deg/s; s, ms, us or ns")


def tick_ns(stamps: Sequence[int]) -> int:
    """Tell how many nanoseconds a count of these stamps is. No IMU is a thousand times faster than another."""
    steps = np.diff(np.unique(stamps))
    if not len(steps) or max(stamps) > LATEST_US:
        return 1
    # Stamps may come in bursts, so take the mean step, but without the gaps.
    step = np.mean(steps[steps <= np.percentile(steps, 99)])
    return next(size for size in (1, *TIME_WORDS) if step * size >= SHORTEST_STEP_NS)


def acceleration_unit(values: np.ndarray, stated: float | None) -> float:
    """Tell the size of the unit of N x 3 accelerations, by gravity."""
    blocks = np.array_split(values, max(len(values) // GRAVITY_SAMPLES, 1))
    gravity = float(np.median([math.hypot(*block.mean(axis=0)) for block in blocks]))
    shown = next((size for size, (least, most) in GRAVITY_BY_UNIT.items() if least < gravity < most), None)
    if stated and shown not in (None, stated):
        raise ValueError(f"gravity reads {gravity:.3g}, which does not fit the unit in the header; correct that")
    if not (size := stated or shown):
        raise ValueError(f"gravity reads {gravity:.3g}, which is neither m/s2 nor g; name the unit, as in ax(mg)")
    return size


def rate_unit(values: np.ndarray, is_si: bool) -> float:
    """Tell the size of the unit of N x 3 angular rates. Slow ones are in rad/s only beside accelerations in m/s2."""
    rates = abs(values[np.isfinite(values)])
    fastest = np.percentile(rates, 99) if len(rates) else 0
    if FASTEST_RAD_S < fastest <= FASTEST_DEG_S:
        return DEGREE_RAD
    if fastest > FASTEST_DEG_S or (fastest and not is_si):
        raise ValueError("the unit of the angular rates cannot be told; name it, as in gx(deg/s) or gx(rad/s)")
    return 1.0
