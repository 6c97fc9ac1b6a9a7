"""From fixes and IMU samples to a trajectory. Nothing here reads a ride."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from deltarig.core.clock import SECOND_NS
from deltarig.core.spans import merged, without
from deltarig.offline.geometry import Origin, heading_rad
from deltarig.offline.trajectory.fusion import Fused, Rig, follow, fuse
from deltarig.offline.trajectory.inputs import Motion
from deltarig.offline.trajectory.smoother import Stretch
from deltarig.offline.trajectory.spline import REACH_S, Fixes, accuracy_m, smooth
from deltarig.offline.trajectory.spool import blockwise, gathered
from deltarig.offline.trajectory.track import ROW, SURE_SIGMAS, Trajectory, runs, within

BRIDGED_NS, FUSED_BRIDGED_NS = 5 * SECOND_NS, 60 * SECOND_NS  # the longest outage, without an IMU and with one
IMU_GAP_NS, LEAST_STRETCH_NS = SECOND_NS // 2, 2 * SECOND_NS
PLAIN_STEP_NS, FUSED_STEP_NS = SECOND_NS // 10, SECOND_NS // 100
GRAVITY_M_S2 = 8.0, 12.0  # what a working accelerometer reads on average
STANDING_M_S, STANDING_S = (0.25, 0.6), 2.0  # the limit is higher for a receiver that is less sure of its speed
STANDING_ROWS = 1000  # more than `STANDING_S` holds
QUIET_M_S2, QUIET_RAD_S, QUIET_TURN_RAD_S = 0.08, 0.008, 0.03
RIDING_M_S = 1.0
NO_SPANS = np.zeros((0, 2), np.int64)


def estimate(
    fixes: np.ndarray,
    motion: Motion | None = None,
    rig: Rig | None = None,
    *,
    ride_ns: tuple[int, int] = (0, 2**62),
    pauses_ns: np.ndarray = NO_SPANS,
    names: tuple[str, str] = ("GNSS", "IMU"),
) -> Trajectory:
    """`fixes` are rows of `inputs.FIX`, in order of time."""
    rig, zero_ns = rig or Rig(), int(fixes["stamp_ns"][0])
    placed = fixes[np.isfinite(fixes["sigma"][:, 0])]
    origin, curve, weighed = in_world(fixes, zero_ns)

    def spans(longest_ns: int) -> np.ndarray:
        reaching = runs(placed["stamp_ns"], longest_ns) + np.array([-1, 1]) * round(REACH_S * 1e9)
        return np.asarray(np.clip(reaching, min(ride_ns[0], zero_ns), max(ride_ns[1], fixes["stamp_ns"][-1] + 1)))

    stretches = list(_stretches(motion, spans(FUSED_BRIDGED_NS), zero_ns, curve, weighed)) if motion else []
    fused = fuse(stretches, curve, rig) if stretches else None
    fused_ns = [zero_ns + np.round(each.time_s[[0, -1]] * 1e9).astype(np.int64) for each in stretches if fused]
    fused_spans, plain_spans = np.array(fused_ns, np.int64).reshape(-1, 2), spans(bridged_ns(placed))
    plain_ns = np.unique(np.concatenate([np.r_[first:last:PLAIN_STEP_NS, last] for first, last in plain_spans]))
    plain = plain_rows(curve, weighed, (plain_ns - zero_ns) / 1e9, rig.antenna_m, fused.model.delay_s if fused else 0.0)
    alone = ~within(fused_spans, plain_ns)
    between = np.split(plain[alone], np.searchsorted(plain_ns[alone], fused_spans[:, 0]))

    def pieces() -> Iterator[np.ndarray]:
        yield between[0]
        for stretch, after in zip(stretches, between[1:], strict=False):
            assert fused
            yield from follow(stretch, fused, curve)
            yield after

    rows = gathered(pieces())
    stamps_ns = blockwise(lambda time_s: zero_ns + np.round(time_s * 1e9).astype(np.int64), rows["time_s"])
    # The plain track's attitude is a guess, so at the very ends that of the IMU's nearest sample serves better.
    for near, end in ((slice(None), 0), (slice(None, None, -1), -1)) if fused else ():
        first = len(between[end])
        if abs(stamps_ns[near][first] - stamps_ns[near][0]) <= IMU_GAP_NS:
            rows["quaternion"][near][:first] = rows["quaternion"][near][first]

    spans_ns = without([*plain_spans.tolist(), *fused_spans.tolist()], pauses_ns.tolist())
    covered = np.array(merged(spans_ns), np.int64).reshape(-1, 2)
    distance_m = blockwise(partial(_steps_m, weighed, covered), stamps_ns, rows, margin=STANDING_ROWS)
    np.cumsum(distance_m, out=distance_m)
    # Neighbouring fixes share their errors, so averaging them does not help as much as the filter believes.
    claimed = partial(np.interp, xp=placed["stamp_ns"], fp=np.hypot(*placed["sigma"][:, :2].T))
    return Trajectory(
        stamps_ns,
        blockwise(np.copy, rows["position_m"]),
        blockwise(lambda some: some.astype(float), rows["velocity_m_s"]),
        blockwise(np.copy, rows["quaternion"]),
        blockwise(lambda ns, some: SURE_SIGMAS / 2**0.5 * np.maximum(some, claimed(ns)), stamps_ns, rows["accuracy_m"]),
        distance_m,
        covered,
        origin,
        f"{names[0]} fused with {names[1]}" if fused else f"{names[0]} alone",
        tuple(_notes(fused, motion is not None, bool(stretches), distance_m[-1] > 0, names[1])),
        float(fused.model.delay_s) if fused else 0.0,
        fused is not None,
    )


def bridged_ns(fixes: np.ndarray) -> int:
    """Tell how long a time between fixes is no outage. A handheld keeps only a point every ten seconds or so."""
    usual_ns = np.median(np.diff(fixes["stamp_ns"])) if len(fixes) > 1 else 0
    return int(np.clip(3 * usual_ns, BRIDGED_NS, FUSED_BRIDGED_NS))


def in_world(fixes: np.ndarray, zero_ns: int) -> tuple[Origin, CubicHermiteSpline, Fixes]:
    """Return the world's origin, the smoothest curve through the fixes, and the fixes as that curve weighs them."""
    origin = Origin(*fixes["geodetic"][np.isfinite(fixes["sigma"][:, 0])][0].tolist())
    values = np.c_[origin.to_world(fixes["geodetic"]), fixes["velocity_m_s"]]
    return origin, *smooth(Fixes((fixes["stamp_ns"] - zero_ns) / 1e9, values, fixes["sigma"]))


def _steps_m(fixes: Fixes, covered_ns: np.ndarray, stamps_ns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The distance that each row adds."""
    going = ~(rows["still"] | _standing(rows["time_s"], rows["velocity_m_s"], fixes))
    counted = going[1:] & going[:-1] & within(covered_ns, stamps_ns[:-1] + np.diff(stamps_ns) // 2)
    return np.asarray(np.r_[0, np.hypot(*np.diff(rows["position_m"][:, :2], axis=0).T) * counted])


def _notes(fused: Fused | None, has_imu: bool, usable: bool, moved: bool, imu: str) -> Iterator[str]:
    if not moved:
        yield "the rig never moved, so its heading is not known"
    if not fused:
        if has_imu:
            cause = "contradicts the receiver" if usable else "has no stretch of sound samples beside the fixes"
            yield f"{imu} {cause}, and is left out: check its units and its clock"
        return
    if fused.mount_error_deg:
        yield f"the ride shows {imu} {fused.mount_error_deg:.1f} degrees from its mount, which was set aside"
    if delay_ms := round(fused.model.delay_s * 1000):
        yield f"the receiver stamps a motion {abs(delay_ms)} ms {'after' if delay_ms > 0 else 'before'} {imu} does"


def _stretches(
    motion: Motion, spans_ns: np.ndarray, zero_ns: int, curve: CubicHermiteSpline, fixes: Fixes
) -> Iterator[Stretch]:
    sound = blockwise(lambda ns, values: np.isfinite(values).all(axis=1) & within(spans_ns, ns), *motion)
    stamp_ns, values = motion if sound.all() else (blockwise(each.__getitem__, sound.nonzero()[0]) for each in motion)
    for first_ns, last_ns in runs(stamp_ns, IMU_GAP_NS):
        own = slice(*np.searchsorted(stamp_ns, [first_ns, last_ns + 1]))
        time_s, imu = blockwise(lambda ns: (ns - zero_ns) / 1e9, stamp_ns[own]), values[own]
        near = fixes.during(time_s[0], time_s[-1])
        if last_ns - first_ns < LEAST_STRETCH_NS or np.isfinite(near.sigma[:, 0]).sum() < 2:
            continue
        if (many := round(FUSED_STEP_NS * len(time_s) / (last_ns - first_ns) - 0.25)) > 1:
            whole = len(time_s) // many * many
            groups = time_s[:whole].reshape(-1, many), imu[:whole].reshape(-1, many, 6)
            time_s, imu = (blockwise(lambda some: some.mean(1), each) for each in groups)
        size = _count(time_s, 1.0)
        force = blockwise(partial(_mean_force, size), imu, margin=size)
        if GRAVITY_M_S2[0] < np.median(force[::size]) < GRAVITY_M_S2[1]:
            yield Stretch(time_s, imu, _still(time_s, imu, size, curve, near), near)


def _count(time_s: np.ndarray, seconds: float) -> int:
    """How many samples that long holds."""
    return max(1, min(round(seconds / float(np.median(np.diff(time_s)))), len(time_s)))


def _mean_force(size: int, imu: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(uniform_filter1d(imu[:, :3], size, axis=0), axis=1))


def _quiet(size: int, imu: np.ndarray) -> np.ndarray:
    mean = uniform_filter1d(imu, size, axis=0)
    spread = (uniform_filter1d(imu**2, size, axis=0) - mean**2).reshape(-1, 2, 3).sum(2)
    straight = np.linalg.norm(mean[:, 3:], axis=1) < QUIET_TURN_RAD_S
    return np.asarray((spread < (QUIET_M_S2**2, QUIET_RAD_S**2)).all(1) & straight)


def _still(time_s: np.ndarray, imu: np.ndarray, size: int, curve: CubicHermiteSpline, fixes: Fixes) -> np.ndarray:
    """Where the IMU feels nothing over `size` samples. A steady glide feels the same, so the receiver has a say."""
    quiet = blockwise(partial(_quiet, size), imu, margin=size)
    seen = blockwise(partial(within, runs(fixes.time_s, BRIDGED_NS / 1e9)), time_s)
    speed_m_s = blockwise(
        lambda s: np.hypot(*uniform_filter1d(curve(s, 1)[:, :2], size, axis=0).T), time_s, margin=size
    )
    riding = seen & (speed_m_s > RIDING_M_S)
    if (quiet & riding).sum() > 0.05 * riding.sum():
        return np.asarray(quiet & seen & (speed_m_s < STANDING_M_S[0]))
    return np.asarray(quiet & ~riding)


def _standing(time_s: np.ndarray, velocity_m_s: np.ndarray, fixes: Fixes) -> np.ndarray:
    """Where the rig is too slow to tell from standing. Doppler velocity does not share the wander of a fix."""
    grid_s = np.unique(np.round(time_s, 1))
    measured = np.isfinite(fixes.sigma[:, 3])
    fix_s, limit_m_s = fixes.time_s[measured], STANDING_M_S[0]
    velocity = np.array([np.interp(grid_s, time_s, axis) for axis in velocity_m_s.T[:2]])
    if measured.any():
        doppler = [np.interp(grid_s, fix_s, axis) for axis in fixes.values[measured, 3:5].T]
        velocity = np.where(within(runs(fix_s, STANDING_S * 1.1), grid_s), doppler, velocity)
        limit_m_s = np.clip(3 * np.interp(grid_s, fix_s, fixes.sigma[measured, 3]), *STANDING_M_S)
    slow = np.hypot(*uniform_filter1d(velocity, round(STANDING_S * 10), axis=1)) < limit_m_s
    return np.asarray(np.interp(time_s, grid_s, slow) > 0.5)


def plain_rows(
    curve: CubicHermiteSpline, fixes: Fixes, time_s: np.ndarray, antenna_m: np.ndarray | None, delay_s: float
) -> np.ndarray:
    """Without an IMU the body is taken to be upright, and to face the way that it last went."""
    rows = np.zeros(len(time_s), ROW)
    rows["time_s"] = time_s
    rows["velocity_m_s"], rows["accuracy_m"] = curve(time_s + delay_s, 1), accuracy_m(fixes, time_s)
    going = np.flatnonzero(~_standing(time_s, rows["velocity_m_s"], fixes))
    turns = np.zeros((len(time_s), 3))
    if len(going):
        last = going[np.maximum(np.searchsorted(going, np.arange(len(time_s)), "right") - 1, 0)]
        turns[:, 2] = heading_rad(uniform_filter1d(rows["velocity_m_s"], 5, axis=0, mode="nearest")[last])
    attitude = Rotation.from_rotvec(turns)
    rows["quaternion"] = attitude.as_quat()
    rows["position_m"] = curve(time_s + delay_s) - (0 if antenna_m is None else attitude.apply(antenna_m))
    return rows
