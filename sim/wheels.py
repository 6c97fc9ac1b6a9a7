"""Two wheels on springy tyres that roll over a profile of the ground, and what an IMU on their frame senses.

The frame is rigid, the rider stands on it with springy legs, and a wheel can leave the ground. The sizes are guesses at
a usual scooter, and were not measured on one.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import grey_dilation
from scipy.signal import butter, sosfilt

from deltarig.kernels.jit import kernel
from deltarig.sim.scene import GRAVITY_M_S2

TICK_HZ, PROFILE_M = 2000, 0.001
GYRATION_SHARE = 0.42  # of the wheelbase: the frame's mass lies towards its ends
LEGS_HZ, LEGS_DAMPING, MOUNT_DAMPING = 2.5, 0.35, 0.15  # dampings are shares of the critical one
ARMS_N_M_S = 15.0  # how the rider damps the pitching, for each radian a second
WEIGHT_HEIGHT_M = 0.9  # of scooter and rider together: braking throws them on the front wheel
RANGE_M_S2 = 16 * GRAVITY_M_S2


class Scooter(NamedTuple):
    wheelbase_m: float = 0.9
    wheel_radius_m: float = 0.11
    tyre_n_m: float = 80_000.0
    tyre_n_s_m: float = 200.0
    frame_kg: float = 20.0
    rider_kg: float = 75.0
    imu_ahead_m: float = 0.1  # of the middle between the wheels
    mount_hz: float = 30.0  # at which the IMU's mount nods


def roll_over(
    scooter: Scooter, ground_m: np.ndarray, distance_m: np.ndarray, rate_hz: int = 100, bandwidth_hz: float = 44.0
) -> np.ndarray:
    """Return N x 6 at `rate_hz`: the specific force and angular rate that the IMU reads, in the body's axes.

    `ground_m` is the height every `PROFILE_M` from 0. `distance_m` is where the middle between the wheels is at each
    tick of `TICK_HZ`.
    """
    reach = int(scooter.wheel_radius_m / PROFILE_M)
    rim_m = np.sqrt(reach**2 - np.arange(-reach, reach + 1) ** 2) * PROFILE_M
    hub_m = grey_dilation(ground_m, structure=rim_m - rim_m.max(), mode="nearest")
    along_m = np.arange(len(ground_m)) * PROFILE_M
    under_m = np.column_stack(
        [np.interp(distance_m + end * scooter.wheelbase_m, along_m, hub_m) for end in (0.5, -0.5)]
    )
    speeding_m_s2 = np.gradient(np.gradient(distance_m)) * TICK_HZ**2
    values = np.zeros((len(distance_m), 6))
    values[:, 0] = speeding_m_s2
    values[:, [2, 4]] = _bounce(scooter, under_m - under_m[0], speeding_m_s2)
    values = sosfilt(butter(2, bandwidth_hz, fs=TICK_HZ, output="sos"), values, axis=0)
    values[:, 2] = (values[:, 2] + GRAVITY_M_S2).clip(-RANGE_M_S2, RANGE_M_S2)
    return np.asarray(values[:: TICK_HZ // rate_hz])


@kernel()
def _bounce(scooter: Scooter, under_m: np.ndarray, speeding_m_s2: np.ndarray) -> np.ndarray:
    """Return the IMU's upward acceleration and nose-down rate [N, 2]. `under_m` is the ground at the front and rear."""
    total_kg, half_m = scooter.frame_kg + scooter.rider_kg, scooter.wheelbase_m / 2
    inertia = scooter.frame_kg * (GYRATION_SHARE * scooter.wheelbase_m) ** 2
    legs, mount = 2 * math.pi * LEGS_HZ, 2 * math.pi * scooter.mount_hz
    # From rest: the frame's height and its nose-up angle, the rider's height, and the IMU's angle.
    place, rate, change = np.zeros(4), np.zeros(4), np.zeros(4)
    sensed = np.zeros((len(under_m), 2))
    for tick in range(1, len(under_m)):
        rider_m_s2 = legs**2 * (place[0] - place[2]) + 2 * LEGS_DAMPING * legs * (rate[0] - rate[2])
        rider_m_s2 = max(rider_m_s2, -GRAVITY_M_S2)  # the feet cannot pull
        force_n = -scooter.rider_kg * rider_m_s2
        torque_n_m = total_kg * speeding_m_s2[tick] * WEIGHT_HEIGHT_M - ARMS_N_M_S * rate[1]
        for wheel, ahead_m in enumerate((half_m, -half_m)):
            squeezed_m = under_m[tick, wheel] - place[0] - ahead_m * place[1]
            squeezing_m_s = (under_m[tick, wheel] - under_m[tick - 1, wheel]) * TICK_HZ - rate[0] - ahead_m * rate[1]
            tyre_n = max(
                scooter.tyre_n_m * squeezed_m + scooter.tyre_n_s_m * squeezing_m_s, -total_kg * GRAVITY_M_S2 / 2
            )
            force_n += tyre_n
            torque_n_m += tyre_n * ahead_m
        change[0], change[1], change[2] = force_n / scooter.frame_kg, torque_n_m / inertia, rider_m_s2
        change[3] = mount**2 * (place[1] - place[3]) + 2 * MOUNT_DAMPING * mount * (rate[1] - rate[3])
        for axis in range(4):
            rate[axis] += change[axis] / TICK_HZ
            place[axis] += rate[axis] / TICK_HZ
        sensed[tick, 0], sensed[tick, 1] = change[0] + scooter.imu_ahead_m * change[1], -rate[3]
    return sensed
