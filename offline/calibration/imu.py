"""An IMU against the scans themselves: it must feel the turns that they show, and gravity along their walls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.constants import g as gravity_m_s2
from scipy.spatial.transform import Rotation

from deltarig.offline.calibration.estimate import LEAST_SAMPLES, CannotMeasure, Estimate, robust_sigma
from deltarig.offline.calibration.moments import Moment
from deltarig.offline.calibration.samples import ImuSamples
from deltarig.offline.calibration.surfaces import plumb
from deltarig.offline.geometry import transform, turn, unit

FLOOR_DEG = 1.0  # for an accelerometer's bias, and for what passes for a wall
SIGMAS = 4  # in a margin
STEPS = 81  # that the time between two moments is sampled at
LEAST_SIGMA_RAD = np.radians(0.2)  # of a rate in a second, or of a lean
MOST_SIGMA_RAD = np.radians(6)
BIAS_RAD_S = np.radians(1)
MOST_DOUBT_DEG = 30.0
CLEARLY = 20.0  # a difference in cost that chance does not explain


class _Compared(NamedTuple):
    """A row for each moment: first as the lidar has it, in the body's axes, and then in the IMU's own axes."""

    rate_rad_s: np.ndarray
    plumb: np.ndarray  # N x 2, with NaN where no walls tell it
    velocity_m_s: np.ndarray
    other_velocity_m_s: np.ndarray  # at the couple's other moment, in the axes of that time
    apart_s: np.ndarray
    felt_rate_rad_s: np.ndarray
    felt_turn: np.ndarray  # N x 3 x 3, from the axes of the other moment
    felt_force_m_s2: np.ndarray  # the mean until the other moment

    def misfits(self, body_from_imu: np.ndarray, bias_rad_s: np.ndarray) -> np.ndarray:
        """Return N x 5: by how much the three rates differ, and the two leans of the vertical."""
        other_m_s = np.einsum("nij,nj->ni", self.felt_turn, self.other_velocity_m_s @ body_from_imu) @ body_from_imu.T
        up = self.felt_force_m_s2 @ body_from_imu.T - (other_m_s - self.velocity_m_s) / self.apart_s[:, None]
        rates_rad_s = self.felt_rate_rad_s @ body_from_imu.T - bias_rad_s - self.rate_rad_s
        return np.hstack([rates_rad_s, up[:, :2] / gravity_m_s2 - self.plumb])


def mount_by_scans(
    couples: Sequence[tuple[Moment, Moment, ImuSamples]],
    grade_at: Callable[[int], float],
    body_from_lidar: np.ndarray,
    body_from_imu: np.ndarray,
) -> Estimate:
    """Estimate an IMU's rotation from couples of moments, each with its samples from before one to after the other.

    `grade_at` tells by a stamp how steeply the ride climbed, for where no wall stands across the street.
    """
    rig = grade_at, body_from_lidar, body_from_imu
    both_ways = [*couples, *((second, first, imu) for first, second, imu in couples)]
    found = (_row(moment, other, imu, *rig) for moment, other, imu in both_ways)
    rows = list(dict(filter(None, found)).values())  # by stamp, as a moment may be in two couples
    if len(rows) < 2 * LEAST_SAMPLES:
        raise CannotMeasure("it has too few samples of the time at which the lidar was moving")
    compared = _Compared(*map(np.array, zip(*rows, strict=True)))
    given, up = body_from_imu[:3, :3], unit(compared.felt_force_m_s2.mean(axis=0))
    level = Rotation.align_vectors([0, 0, 1], given @ up)[0].as_matrix() @ given
    fits = [_fit(compared, turn([0, 0, quarter * np.pi / 2]) @ level) for quarter in range(4)]
    best = min(fits, key=lambda fit: fit.cost)
    if best.cost > fits[0].cost - CLEARLY:
        best = fits[0]
    if best.sigma_rad > MOST_SIGMA_RAD:
        raise CannotMeasure("it does not move as the lidar does: one is loose, or their clocks differ")
    rotation, margin_deg = best.rotation, np.hypot(SIGMAS * best.doubt_deg, FLOOR_DEG)
    if margin_deg[2] > MOST_DOUBT_DEG:  # the heading is a guess, which must not get into roll and pitch
        rotation = Rotation.align_vectors([0, 0, 1], given @ rotation[2])[0].as_matrix() @ given
    margin = np.r_[np.where(margin_deg > MOST_DOUBT_DEG, np.inf, margin_deg), np.inf]
    residual = f"its rates and gravity fit {len(rows)} pairs of scans to {np.degrees(best.sigma_rad):.2f} deg"
    return Estimate(transform(rotation, body_from_imu[:3, 3]), margin, residual)


def _row(
    moment: Moment,
    other: Moment,
    imu: ImuSamples,
    grade_at: Callable[[int], float],
    body_from_lidar: np.ndarray,
    body_from_imu: np.ndarray,
) -> tuple[int, tuple[np.ndarray | float, ...]] | None:
    """Return a moment's stamp and its row of `_Compared`. None if the IMU has a gap there."""
    rotation, arm_m = body_from_lidar[:3, :3], body_from_imu[:3, 3] - body_from_lidar[:3, 3]
    apart_ns, scan_ns = other.stamp_ns - moment.stamp_ns, moment.stamp_ns - moment.scan.stamp_ns
    between = imu.at(moment.stamp_ns + np.linspace(0, apart_ns, STEPS).astype(np.int64))
    during = imu.at(moment.stamp_ns + np.linspace(-scan_ns, scan_ns, STEPS).astype(np.int64))
    if not (np.isfinite(between).all() and np.isfinite(during).all()):
        return None
    turns = turn((np.cumsum(between[:, :3], axis=0) - between[:, :3] / 2) * apart_ns / 1e9 / STEPS)
    rates_rad_s = [rotation @ each.motion.rate_rad_s for each in (moment, other)]
    velocities_m_s = [rotation @ each.motion.velocity_m_s for each in (moment, other)] + np.cross(rates_rad_s, arm_m)
    vertical = plumb(moment.surfaces, body_from_lidar)
    if np.isnan(vertical[0]):
        vertical[0] = grade_at(moment.stamp_ns) - unit(velocities_m_s[0])[2]
    seen = rates_rad_s[0], vertical, *velocities_m_s, apart_ns / 1e9
    felt_rate_rad_s = np.average(during[:, :3], axis=0, weights=np.bartlett(STEPS))  # as two scans weigh it
    return moment.stamp_ns, (*seen, felt_rate_rad_s, turns[-1], np.einsum("nij,nj->i", turns, between[:, 3:]) / STEPS)


class _Fit(NamedTuple):
    rotation: np.ndarray
    doubt_deg: np.ndarray  # a sigma about each axis
    sigma_rad: float  # of the misfits
    cost: float


def _fit(compared: _Compared, rotation: np.ndarray) -> _Fit:
    """Refine a rotation and the gyroscope's bias, by least squares. Each sort of misfit has its own scatter."""
    bias_rad_s, nudge = np.zeros(3), 1e-5
    prior = np.diag(np.repeat([1.0, 1 / BIAS_RAD_S**2], 3))
    nudges = list(zip(turn(nudge * np.eye(6)[:, :3]), nudge * np.eye(6)[:, 3:], strict=True))
    for _ in range(10):
        misfits = compared.misfits(rotation, bias_rad_s)
        seen = np.isfinite(misfits)
        seen &= seen.sum(axis=0) >= LEAST_SAMPLES
        sigmas = [robust_sigma(each[kept]) if kept.any() else 0 for each, kept in zip(misfits.T, seen.T, strict=True)]
        sigmas_rad = np.broadcast_to(np.maximum(sigmas, LEAST_SIGMA_RAD), misfits.shape)[seen]
        nudged = np.array([compared.misfits(small @ rotation, bias_rad_s + more)[seen] for small, more in nudges])
        jacobian, scaled = (nudged - misfits[seen]) / nudge / sigmas_rad, misfits[seen] / sigmas_rad
        weights = 1 / (1 + (scaled / 3) ** 2)
        covariance = np.linalg.inv(jacobian * weights @ jacobian.T + prior)
        step = -covariance @ (jacobian @ (weights * scaled) + prior @ np.r_[0, 0, 0, bias_rad_s])
        rotation, bias_rad_s = turn(step[:3]) @ rotation, bias_rad_s + step[3:]
    doubt_deg = np.degrees(np.sqrt(np.diag(covariance)[:3]))
    return _Fit(rotation, doubt_deg, float(np.median(sigmas_rad)), float(np.log(sigmas_rad).sum()))
