"""The forward pass of an error-state Kalman smoother that fuses an IMU with GNSS.

The error state is position, velocity, attitude (a turn in the world's frame), the biases of the accelerometer and the
gyroscope, and how far left of and above the IMU's x axis the vehicle rolls. Quaternions are x, y, z, w.
"""

import math

import numpy as np
from numpy.typing import NDArray

from deltarig.kernels.jit import kernel

Floats = NDArray[np.float64]
Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

POSITION, VELOCITY, ATTITUDE, FORCE_BIAS, RATE_BIAS, TRAVEL, STATES = 0, 3, 6, 9, 12, 15, 17
GRAVITY_M_S2 = 9.80665  # the accelerometer's bias takes up the local difference
STILL_M_S, STILL_RAD_S = 0.01, 0.003
OUTLIER_SIGMAS = 3.0


@kernel()
def _turn(x: float, y: float, z: float) -> Quaternion:
    """By this rotation vector."""
    half = 0.5 * math.sqrt(x * x + y * y + z * z) + 1e-30
    scale = 0.5 * math.sin(half) / half
    return x * scale, y * scale, z * scale, math.cos(half)


@kernel()
def _product(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1],
        a[3] * b[1] - a[0] * b[2] + a[1] * b[3] + a[2] * b[0],
        a[3] * b[2] + a[0] * b[1] - a[1] * b[0] + a[2] * b[3],
        a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2],
    )


@kernel()
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel()
def _rotated(q: Quaternion, v: Vector) -> Vector:
    once = _cross((q[0], q[1], q[2]), v)
    twice = _cross((q[0], q[1], q[2]), once)
    return (
        v[0] + 2 * (q[3] * once[0] + twice[0]),
        v[1] + 2 * (q[3] * once[1] + twice[1]),
        v[2] + 2 * (q[3] * once[2] + twice[2]),
    )


@kernel()
def _unit(axis: int) -> Vector:
    return 1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)


@kernel()
def _observe(covariance: Floats, error: Floats, row: Floats, residual: float, sigma: float) -> float:
    """Take in one measurement of `row @ error`, and clear `row`. Returns twice its negative log-likelihood.

    The loss is Huber's: a stray measurement pulls only so hard, yet a lasting disagreement is never locked out.
    """
    shared, variance = np.zeros(STATES), sigma * sigma
    for i in range(STATES):
        if row[i]:
            residual -= row[i] * error[i]
            for j in range(STATES):
                shared[j] += row[i] * covariance[i, j]
    for i in range(STATES):
        variance += row[i] * shared[i]
        row[i] = 0.0
    sigmas = abs(residual) / math.sqrt(variance)
    held = sigmas if sigmas < OUTLIER_SIGMAS else OUTLIER_SIGMAS
    weight = (held + 1e-30) / (sigmas + 1e-30) / variance
    for i in range(STATES):
        error[i] += shared[i] * weight * residual
        for j in range(STATES):
            covariance[i, j] -= shared[i] * shared[j] * weight
    return held * (2 * sigmas - held) + math.log(variance)


@kernel()
def _predict(covariance: Floats, transition: Floats, noise: Floats, step_s: float, link: Floats) -> None:
    """Carry the covariance over a step. `link` gets the covariance of the new error with the old."""
    np.dot(transition, covariance, link)
    ahead = np.dot(link, transition.T)
    for i in range(STATES):
        for j in range(STATES):
            covariance[i, j] = 0.5 * (ahead[i, j] + ahead[j, i])
        covariance[i, i] += noise[i] * noise[i] * step_s


@kernel()
def filter_forward(
    time_s: Floats,
    imu: Floats,
    nodes: NDArray[np.int64],
    still: NDArray[np.bool_],
    fix_nodes: NDArray[np.int64],
    fixes: Floats,
    arms_m: tuple[Vector, Vector],
    noise: Floats,
    slip_m_s: float,
    state: Floats,
    q: Quaternion,
    covariance: Floats,
    track: Floats,
    errors: Floats,
    covariances: Floats,
) -> tuple[float, Quaternion]:
    """Run from the first node to the last. Returns twice the negative log-likelihood of the fixes, and the attitude.

    time_s, imu      a row per sample: specific force, then angular rate
    nodes, still     the samples at which measurements are taken in; whether the vehicle stood since the node before
    fix_nodes, fixes a row per fix: its node; time, position, velocity, and the sigmas of those six (inf: not measured)
    arms_m           from the IMU to the antenna, and to the ground under the vehicle
    noise, slip_m_s  each state's random walk per root second; how fast the vehicle may go sideways or up (inf: any)
    state, q, covariance   as they are at the first node, after its measurements. The arrays are updated in place
    track            out, a row per sample: position, velocity and quaternion, after any measurement there
    errors           out, a row per node: what its measurements added to the state
    covariances      out, per step: before it, of after with before, and after it
    """
    row, transition, force, rate = np.zeros(STATES), np.zeros((STATES, STATES)), np.zeros(3), np.zeros(3)
    cost, fix = 0.0, 0
    for node in range(1, len(nodes)):
        step_s = time_s[nodes[node]] - time_s[nodes[node - 1]]
        for i in range(STATES):
            force[i % 3] = rate[i % 3] = 0.0
            for j in range(STATES):
                transition[i, j] = i == j
                covariances[node - 1, 0, i, j] = covariance[i, j]
        for sample in range(nodes[node - 1] + 1, nodes[node] + 1):
            dt = time_s[sample] - time_s[sample - 1]
            for i in range(6):
                row[i] = 0.5 * (imu[sample - 1, i] + imu[sample, i]) - state[FORCE_BIAS + i]
            half = _turn(0.5 * dt * row[3], 0.5 * dt * row[4], 0.5 * dt * row[5])
            q = _product(q, half)
            pushed = _rotated(q, (row[0], row[1], row[2]))
            q = _product(q, half)
            for i in range(3):
                gained = (pushed[i] - GRAVITY_M_S2 * (i == 2)) * dt
                state[POSITION + i] += (state[VELOCITY + i] + 0.5 * gained) * dt
                state[VELOCITY + i] += gained
                force[i] += pushed[i] * dt
                rate[i] += row[3 + i] * dt / step_s
            for i in range(6):
                track[sample, i], row[i] = state[i], 0.0
                track[sample, 6 + i % 4] = q[i % 4]
        for j in range(3):
            axis, swung = _rotated(q, _unit(j)), _cross(_unit(j), (force[0], force[1], force[2]))
            transition[POSITION + j, VELOCITY + j] = step_s
            for i in range(3):
                transition[VELOCITY + i, ATTITUDE + j] = swung[i]
                transition[POSITION + i, ATTITUDE + j] = 0.5 * step_s * swung[i]
                transition[VELOCITY + i, FORCE_BIAS + j] = transition[ATTITUDE + i, RATE_BIAS + j] = -step_s * axis[i]
                transition[POSITION + i, FORCE_BIAS + j] = -0.5 * step_s * step_s * axis[i]
        _predict(covariance, transition, noise, step_s, covariances[node - 1, 1])
        for i in range(STATES):
            for j in range(STATES):
                covariances[node - 1, 2, i, j] = covariance[i, j]

        error, spin = errors[node], (rate[0], rate[1], rate[2])
        velocity = state[VELOCITY], state[VELOCITY + 1], state[VELOCITY + 2]
        arm, swing = _rotated(q, arms_m[0]), _rotated(q, _cross(spin, arms_m[0]))
        while fix < len(fixes) and fix_nodes[fix] <= node:
            late_s = fixes[fix, 0] - time_s[nodes[node]]
            for i in range(3):
                if fixes[fix, 7 + i] < math.inf:
                    row[POSITION + i] = 1.0
                    row[ATTITUDE], row[ATTITUDE + 1], row[ATTITUDE + 2] = _cross(arm, _unit(i))
                    residual = fixes[fix, 1 + i] - state[POSITION + i] - arm[i] - velocity[i] * late_s
                    cost += _observe(covariance, error, row, residual, fixes[fix, 7 + i])
                if fixes[fix, 10 + i] < math.inf:
                    row[VELOCITY + i] = 1.0
                    residual = fixes[fix, 4 + i] - velocity[i] - swing[i]
                    cost += _observe(covariance, error, row, residual, fixes[fix, 10 + i])
            fix += 1
        if still[node]:
            for i in range(3):
                row[VELOCITY + i] = 1.0
                _observe(covariance, error, row, -velocity[i], STILL_M_S)
                row[RATE_BIAS + i] = 1.0
                _observe(covariance, error, row, rate[i], STILL_RAD_S)
        elif slip_m_s < math.inf:
            ahead, wheel = _rotated(q, (1.0, 0.0, 0.0)), _cross(spin, arms_m[1])
            for j in range(2):
                across = _rotated(q, (-state[TRAVEL + j], 1.0 - j, 1.0 * j))
                residual = -wheel[1 + j]
                row[ATTITUDE], row[ATTITUDE + 1], row[ATTITUDE + 2] = _cross(across, velocity)
                for i in range(3):
                    row[VELOCITY + i] = across[i]
                    row[TRAVEL + j] -= ahead[i] * velocity[i]
                    residual -= across[i] * velocity[i]
                _observe(covariance, error, row, residual, slip_m_s)

        q = _product(_turn(error[ATTITUDE], error[ATTITUDE + 1], error[ATTITUDE + 2]), q)
        for i in range(STATES):
            state[i] += error[i]
        for i in range(6):
            track[nodes[node], i], track[nodes[node], 6 + i % 4] = state[i], q[i % 4]
    return cost, q


@kernel()
def attitudes(time_s: Floats, rate_rad_s: Floats, longest_step_s: float) -> Floats:
    """Add up N x 3 rates of turn to N quaternions. There is no turn at the first sample, nor over a longer step."""
    found, q = np.empty((len(time_s), 4)), (0.0, 0.0, 0.0, 1.0)
    for sample in range(len(time_s)):
        step_s = time_s[sample] - time_s[max(sample - 1, 0)]
        if 0 < step_s <= longest_step_s:
            x, y, z = (rate_rad_s[sample - 1] + rate_rad_s[sample]) * step_s / 2
            q = _product(q, _turn(x, y, z))
        found[sample] = q
    return found
