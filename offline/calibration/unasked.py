"""The quick look at a ride's mounts that nobody has to ask for, and the notes on what it finds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from deltarig.core.settings import Mount, Zone
from deltarig.core.spans import ALWAYS
from deltarig.core.streams import PICTURE, RECEIVER_KINDS
from deltarig.core.zones import MOST_SHIFT
from deltarig.offline.calibration.estimate import (
    AXES,
    LEAST_SAMPLES,
    ROUNDING,
    WIDEST_MARGINS,
    CannotMeasure,
    Estimate,
    difference,
    in_words,
)
from deltarig.offline.calibration.evidence import Evidence
from deltarig.offline.calibration.measurements import Measurements, refined
from deltarig.offline.calibration.model import DEFAULT, LOGGED, Calibration
from deltarig.offline.calibration.surfaces import FARTHEST_M
from deltarig.offline.recording import Recording
from deltarig.offline.visits import Circle, places_named_in, visits

QUICK_KINDS = "lidar", "imu"
MOMENTS = 16
PLAINLY_RIGHT = np.array([0.4, 0.4, 0.4, 0.03])  # for each of AXES, at a first glance
FIXES_REACH_NS, SLACK_M = 1_500_000_000, 10.0


def wrong_mounts(ride: Recording, stated: Calibration, zones: Sequence[Zone]) -> tuple[dict[str, Mount], list[str]]:
    """Measure the mounts away from the zones. Returns those that take the place of the stated ones, and notes.

    One that the user gave with `deltarig calibrate` has the last word, so that is only warned of.
    """
    evidence = Evidence(ride, may_use=partial(_is_clear, ride, zones))
    cameras = [name for name in ride.streams if ride.streams[name].kind == "camera" and stated.is_known(name)]
    cameras_line_up = all(_lines_up(name, stated, evidence) for name in cameras)
    if cameras_line_up and _is_plainly_right(stated, evidence.measure(stated, LEAST_SAMPLES, QUICK_KINDS)):
        return {}, []
    found = evidence.measure(stated, MOMENTS, QUICK_KINDS)
    if cameras and not (cameras_line_up and refined(stated, found).sensors == stated.sensors):
        found = evidence.measure(stated, MOMENTS)
    return _outcome(stated, found)


def _outcome(stated: Calibration, found: Measurements) -> tuple[dict[str, Mount], list[str]]:
    mended, mounts, notes, warnings = refined(stated, found), {}, [], []
    for name in sorted(stated.sensors, key=lambda name: stated.sensors[name].kind != "lidar"):
        sensor, estimate, before = stated.sensors[name], found.estimates.get(name), stated.body_from(name)
        if mended.sensors[name] is sensor:
            continue
        start = np.eye(4) if sensor.source == DEFAULT else before
        change = _change(start, mended.body_from(name), None if name in found.carried else estimate)
        if sensor.source == LOGGED:
            notes.append(f"{name}: the ride shows its stated mount to be wrong, so it is corrected by {change}")
        elif sensor.source != DEFAULT:
            warnings.append(
                f"{name}: its given mount is kept, but is wrong: `deltarig calibrate` corrects it by {change}"
            )
            if sensor.kind == "lidar":  # the others were measured against what it should be
                return {}, warnings
            continue
        elif sensor.kind == "lidar" or (sensor.kind == "imu" and estimate and estimate.refutes(before)):
            notes.append(f"{name}: no mount was stated, and the ride shows {change}")
        else:
            continue
        mounts[name] = mended.sensors[name].mount
    return mounts, notes + warnings


def _lines_up(camera: str, stated: Calibration, evidence: Evidence) -> bool:
    """Whether a few of a camera's pictures leave no doubt of its mount. One that cannot be measured raises none."""
    lidar = evidence.lidars[0]
    mounts = stated.body_from(lidar), stated.body_from(camera)
    try:
        return evidence.overlap(camera, stated, evidence.moments(lidar, LEAST_SAMPLES), *mounts).lines_up()
    except CannotMeasure:
        return True


def _is_plainly_right(stated: Calibration, glance: Measurements) -> bool:
    """Whether a few moments leave no doubt of any sensor that the ride has."""
    for name, estimate in glance.estimates.items():
        is_lidar = stated.sensors[name].kind == "lidar"
        axes = slice(4 if is_lidar else 3)
        if is_lidar and not stated.is_known(name):
            return False
        if not ((abs(estimate.off(stated.body_from(name))) < PLAINLY_RIGHT) & np.isfinite(estimate.margin))[axes].all():
            return False
    return not glance.untold


def _change(before: np.ndarray, after: np.ndarray, estimate: Estimate | None) -> str:
    """Say what takes one mount to another, and which of its angles the estimate does not tell."""
    off = difference(before, after)
    changed = abs(off) > ROUNDING
    text = ", ".join(f"{AXES[axis]} {in_words(AXES[axis], off[axis], '+')}" for axis in np.flatnonzero(changed))
    untold = []
    if estimate:
        untold = [AXES[axis] for axis in range(3) if estimate.margin[axis] > WIDEST_MARGINS[axis] and not changed[axis]]
    return f"{text}; it does not tell the {' or '.join(untold)}" if untold else text


def _is_clear(ride: Recording, zones: Sequence[Zone], stamp_ns: int) -> bool:
    """Whether the fixes around a moment put all that is read of it outside whatever circles the zones hide.

    A ride without a receiver is not handed on at all while there are zones.
    """
    receivers = [stream for stream in ride.streams.values() if stream.kind in RECEIVER_KINDS]
    if not (zones and receivers):
        return True
    if not all(stream.is_aligned for stream in ride.streams.values() if stream.role == "lidar"):
        return False
    span_ns = stamp_ns - FIXES_REACH_NS, stamp_ns + FIXES_REACH_NS
    named = places_named_in((each.kind, ride.stamped_in(each.name, span_ns, (0, ALWAYS[1]))) for each in receivers)
    reach_m = max(FARTHEST_M, PICTURE.sees_m) + SLACK_M
    circles = (Circle(zone.lat_deg, zone.lon_deg, (1 + 2 * MOST_SHIFT) * zone.radius_m + reach_m) for zone in zones)
    return bool(named["is_fix"].any()) and not any(visits(named, circle, [span_ns]) for circle in circles)
