"""What a ride shows of all its mounts together, and the calibration that follows from it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from deltarig.offline.calibration.estimate import ROUNDING, Estimate, corrected, difference
from deltarig.offline.calibration.model import REFINED, Calibration
from deltarig.offline.geometry import mount_of

WELL_TOLD_DEG = 1.0


@dataclass
class Measurements:
    """What a ride shows, by sensor."""

    estimates: dict[str, Estimate] = field(default_factory=dict)
    untold: dict[str, str] = field(default_factory=dict)  # why there is no estimate
    carried: dict[str, np.ndarray] = field(default_factory=dict)  # the mounts that are wrong just as the lidar's is
    raised_m: float = 0.0  # by which all stated mounts are too low, as their origin is not on the ground


def refined(calibration: Calibration, found: Measurements) -> Calibration:
    """Return the calibration with the mounts corrected that were found wrong."""
    sensors = dict(calibration.sensors)
    for name in sensors:
        mount, corrections = calibration.body_from(name), np.zeros(4)
        if name in found.carried:
            mount = found.carried[name]
        elif calibration.is_known(name):
            mount = corrected(mount, np.r_[0, 0, 0, found.raised_m])
        if name in found.estimates:
            corrections = found.estimates[name].corrections(mount, known=calibration.is_known(name))
        if corrections.any() or (abs(difference(calibration.body_from(name), mount)) > ROUNDING).any():
            sensors[name] = replace(sensors[name], mount=mount_of(corrected(mount, corrections)), source=REFINED)
    return replace(calibration, sensors=sensors)


def reconcile(lidar: str, calibration: Calibration, found: Measurements) -> None:
    """Turn a lidar whose mount is corrected until it agrees with the sensors whose stated mounts stand.

    Slopes and colours depend on how the sensors are turned against each other, far more than against the body.
    """
    own, final = found.estimates[lidar], refined(calibration, found).body_from(lidar)
    if np.array_equal(final, calibration.body_from(lidar)):
        return
    others = {name: each for name, each in found.estimates.items() if calibration.sensors[name].kind != "lidar"}
    final[2, 3] = own.body_from_sensor[2, 3]
    nudge, best_margin = np.zeros(4), np.maximum(own.margin, WELL_TOLD_DEG)
    for name, estimate in others.items():
        mount, wide = calibration.body_from(name), estimate._replace(margin=np.hypot(estimate.margin, own.margin))
        if name in found.carried or wide.refutes(mount):
            continue
        found.estimates[name] = wide
        if calibration.is_known(name):
            better = estimate.margin < best_margin
            nudge[better], best_margin[better] = -estimate.off(mount)[better], estimate.margin[better]
    found.estimates[lidar] = Estimate(corrected(final, nudge), np.minimum(own.margin, best_margin), own.residual)
    for name in others:
        estimate = found.estimates[name]
        found.estimates[name] = estimate._replace(body_from_sensor=corrected(estimate.body_from_sensor, nudge))
    for name, mount in found.carried.items():
        found.carried[name] = corrected(mount, nudge)
