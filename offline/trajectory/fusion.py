"""Fuse an IMU with GNSS when little is known beforehand.

The heading at the start, the IMU's noise, its delay and whether the rig rolls on wheels are each chosen by how well
they foretell the ride's own fixes. How the IMU is turned follows from the directions of travel and of gravity.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

from deltarig.kernels.inertial import FORCE_BIAS, GRAVITY_M_S2, STATES, TRAVEL
from deltarig.offline.trajectory.smoother import TILT_RAD, Filter, Model, Smoothed, Start, Stretch
from deltarig.offline.trajectory.spool import blockwise, release_pages
from deltarig.offline.trajectory.track import ROW

HEADINGS = 4
OPENING_S, TRIAL_S, MOUNT_S = 30.0, 120.0, 300.0  # of motion: to find the heading, the model and the mount
PIECE_S, OVERLAP_S = 600.0, 70.0
MOVING_M_S = 0.7
FORCE_NOISES, RATE_NOISES = (0.006, 0.02, 0.06, 0.2, 0.6), (0.0002, 0.0006, 0.002, 0.006, 0.02)
WORST_FORCE_NOISE = 2.0  # if this fits better than any of those, the IMU does not feel what the receiver sees
SLIPS_M_S = 0.05, 0.2
DELAY_STEPS_S = np.arange(-0.3, 0.31, 0.06), np.arange(-0.04, 0.041, 0.01)
CLEARLY = 10.0  # a difference in cost that chance does not explain
MOUNT_SLACK_RAD, LEAST_TRAVEL_M = np.radians(1.5), 15.0
CHANGE_S, CHANGE_SIGMAS = 4, 4.0  # a change of velocity is taken over this long, and counts beyond this much noise
UNTOLD_RAD, STEEPEST_RAD = np.radians(15), np.radians(15)  # a heading's sigma that tells nothing; and a street's slope


class Rig(NamedTuple):
    """In the body frame. None where the calibration does not say."""

    body_from_imu: np.ndarray | None = None
    antenna_m: np.ndarray | None = None


class Fused(NamedTuple):
    model: Model
    body_from_imu: Rotation
    mount_error_deg: float | None  # where the calibration's mount was set aside


def fuse(stretches: list[Stretch], curve: CubicHermiteSpline, rig: Rig) -> Fused | None:
    """None if the IMU contradicts the receiver."""
    given, model = None, Model()
    if rig.body_from_imu is not None:
        given = Rotation.from_matrix(rig.body_from_imu[:3, :3])
        if rig.antenna_m is not None:
            model = replace(model, antenna_m=given.inv().apply(rig.antenna_m - rig.body_from_imu[:3, 3]))
    main = max(stretches, key=lambda each: _moving(each, curve).sum())
    main = _opening(main, _moving(main, curve), MOUNT_S)
    moving = _moving(main, curve)
    trial, start = _opening(main, moving, TRIAL_S), _find_start(main, curve, model)
    if moving.any():
        model = _choose_model(trial, model, start, is_steady=_heading_sigma_rad(trial, curve, model) == np.inf)
        if Filter(trial, replace(model, force_noise=WORST_FORCE_NOISE), start).cost < Filter(trial, model, start).cost:
            return None
    free = Filter(main, model, _find_start(main, curve, model)).smoothed()
    heading_rad = max(free.yaw_sigma_rad, _heading_sigma_rad(main, curve, model))
    mount, error_deg = _mount(main, free._replace(yaw_sigma_rad=heading_rad), moving, given)

    # From here on all is in the body's frame. With either place unknown, the antenna is taken to be at the IMU.
    antenna_m = np.zeros(3) if rig.antenna_m is None else rig.antenna_m
    imu_m = antenna_m - mount.apply(model.antenna_m)
    model = replace(model, antenna_m=antenna_m - imu_m, ground_m=-imu_m)
    start = _facing_ahead(_in_body(free, mount), moving)
    rolling = _best(trial.turned(mount), start, model, "slip_m_s", SLIPS_M_S)
    rolled = Filter(main.turned(mount), rolling, start)
    if moving.any() and (heading_rad > UNTOLD_RAD or rolled.cost < free.cost + CLEARLY):
        model = rolling
        if given is None or error_deg:
            left, up = rolled.smoothed().end[TRAVEL:]
            mount = Rotation.from_rotvec([0, up, -left]) * mount
    return Fused(model, mount, error_deg)


def follow(stretch: Stretch, fused: Fused, curve: CubicHermiteSpline) -> Iterator[np.ndarray]:
    """The body at each sample, in pieces of `ROW`. Each was smoothed with more than the longest outage around it."""
    model, body_from_imu, time_s = fused.model, fused.body_from_imu, stretch.time_s
    opening = _opening(stretch, _moving(stretch, curve), OPENING_S).turned(body_from_imu)
    free = replace(model, slip_m_s=np.inf)
    start = _find_start(opening, curve, free)
    if model.slip_m_s < np.inf:
        start = _facing_ahead(Filter(opening, free, start).smoothed(), _moving(opening, curve))
    for from_s, to_s in pairwise([*np.arange(time_s[0], time_s[-1], PIECE_S), np.inf]):
        edges_s = [from_s - OVERLAP_S, from_s, to_s - OVERLAP_S, to_s, to_s + OVERLAP_S]
        first, own, handover, end, last = np.searchsorted(time_s, edges_s)
        piece = stretch.rows(slice(first, last)).turned(body_from_imu)
        done = Filter(piece, model, start).smoothed()
        yield _rows(piece, done, -model.ground_m)[own - first : end - first]
        at = min(handover, last - 1) - first
        start = Start(np.r_[done.position_m[at], done.velocity_m_s[at], done.end[6:]], done.attitude[at], TILT_RAD)
        release_pages()


def _moving(stretch: Stretch, curve: CubicHermiteSpline) -> np.ndarray:
    return blockwise(lambda time_s: np.hypot(*curve(time_s, 1)[:, :2].T) > MOVING_M_S, stretch.time_s)


def _opening(stretch: Stretch, moving: np.ndarray, seconds: float) -> Stretch:
    moved_s = np.cumsum(moving[1:] * np.diff(stretch.time_s))
    end = np.searchsorted(moved_s if moving.any() else stretch.time_s - stretch.time_s[0], seconds)
    return stretch.rows(slice(int(end) + 2))


def _find_start(stretch: Stretch, curve: CubicHermiteSpline, model: Model) -> Start:
    """Level by gravity, try a heading in each quarter, and smooth the best back to the start."""
    moving = _moving(stretch, curve)
    opening, first_s = _opening(stretch, moving, OPENING_S), stretch.time_s[0]
    level = _level(stretch.imu[stretch.time_s < first_s + 1, :3].mean(0), np.eye(3)[0])
    state = np.r_[curve(first_s), curve(first_s, 1), np.zeros(STATES - FORCE_BIAS + 3)]
    if not moving.any():
        return Start(state, level, TILT_RAD)
    turns = (Rotation.from_rotvec([0, 0, 2 * np.pi * each / HEADINGS]) for each in range(HEADINGS))
    tried = (Filter(opening, model, Start(state, turn * level, np.pi / HEADINGS)) for turn in turns)
    start = min(tried, key=lambda each: each.cost).smoothed().start
    return Filter(opening, model, Start(state, start.attitude, 3 * TILT_RAD)).smoothed().start


def _best(trial: Stretch, start: Start, model: Model, name: str, values: Iterable[Any]) -> Model:
    """The model with the likeliest of these values."""
    return min((replace(model, **{name: value}) for value in values), key=lambda each: Filter(trial, each, start).cost)


def _heading_sigma_rad(stretch: Stretch, curve: CubicHermiteSpline, model: Model) -> float:
    """Tell how well the IMU's heading can be known at best: inf on a straight ride at a steady speed.

    Only a change of velocity that the receiver sees too can show it. The filter takes the IMU's noise for such changes,
    so its own sigma shrinks on any ride.
    """
    fixes = stretch.fixes
    sigma_m_s = np.where(np.isfinite(fixes.sigma[:, 3]), fixes.sigma[:, 3], fixes.sigma[:, 0])
    time_s = np.arange(stretch.time_s[0], stretch.time_s[-1] - CHANGE_S)
    changes = ((curve(time_s + CHANGE_S, 1) - curve(time_s, 1))[:, :2] ** 2).sum(axis=1)
    of_receiver = 2 * np.median(sigma_m_s) ** 2
    of_imu = model.force_noise**2 * CHANGE_S + (GRAVITY_M_S2 * model.rate_noise) ** 2 * CHANGE_S**3 / 3
    seen = np.maximum(changes - CHANGE_SIGMAS**2 * of_receiver, 0).sum() / CHANGE_S
    return float(np.sqrt((of_receiver + of_imu) / seen)) if seen > 0 else np.inf


def _choose_model(trial: Stretch, model: Model, start: Start, is_steady: bool) -> Model:
    """The noise comes first: under too little of it, vibration passes for a delay. A steady ride shows none."""
    for steps_s in DELAY_STEPS_S:
        model = _best(trial, start, model, "force_noise", FORCE_NOISES)
        model = _best(trial, start, model, "rate_noise", RATE_NOISES)
        if is_steady:
            return model
        model = _best(trial, start, model, "delay_s", model.delay_s + steps_s)
    prompt = replace(model, delay_s=0.0)
    return model if Filter(trial, model, start).cost < Filter(trial, prompt, start).cost - CLEARLY else prompt


def _level(up: np.ndarray, ahead: np.ndarray, exact: int = 0) -> Rotation:
    """The turn that puts these along z and x: one of them exactly, and the other as nearly as it can."""
    weights = np.where(np.arange(2) == exact, np.inf, 1)
    return Rotation.align_vectors(np.eye(3)[[2, 0]], [up, ahead], weights)[0]


def _mount(
    stretch: Stretch, free: Smoothed, moving: np.ndarray, given: Rotation | None
) -> tuple[Rotation, float | None]:
    """The calibration's mount, unless the ride clearly shows another; then also how many degrees lie between them.

    A two-wheeler leans until the force on it lies along its stem, so the mean force is up even in bends.
    """
    travel_m = np.gradient(stretch.time_s)[moving] @ free.attitude.inv().apply(free.velocity_m_s)[moving]
    if np.linalg.norm(travel_m) < LEAST_TRAVEL_M and given is not None:
        return given, None
    up = stretch.imu[moving if moving.any() else ~moving, :3].mean(0) - free.end[FORCE_BIAS : FORCE_BIAS + 3]
    if np.linalg.norm(travel_m) < 1:
        return _level(up, np.eye(3)[0]), None
    found, slack_rad = _level(up, travel_m, exact=1), MOUNT_SLACK_RAD + 3 * free.yaw_sigma_rad
    if given is None:
        return found, None
    if free.yaw_sigma_rad > UNTOLD_RAD:  # only gravity can then speak against the mount
        found, slack_rad = _level(given.apply(up), np.eye(3)[0]) * given, STEEPEST_RAD
    apart_rad = float((found * given.inv()).magnitude())
    return (found, np.degrees(apart_rad)) if apart_rad > slack_rad else (given, None)


def _in_body(done: Smoothed, body_from_imu: Rotation) -> Smoothed:
    state = done.start.state.copy()
    state[FORCE_BIAS:TRAVEL] = body_from_imu.apply(state[FORCE_BIAS:TRAVEL].reshape(2, 3)).ravel()
    attitude = done.attitude * body_from_imu.inv()
    return done._replace(attitude=attitude, start=Start(state, attitude[0], TILT_RAD))


def _facing_ahead(free: Smoothed, moving: np.ndarray) -> Start:
    """Its start, turned so that the body sets off forwards: at a steady speed nothing else shows the heading."""
    first = np.flatnonzero(moving)[:500]
    if not len(first):
        return free.start
    ahead, velocity = free.attitude[first].apply([1, 0, 0]), free.velocity_m_s[first]
    off_rad = np.arctan2(np.cross(ahead, velocity)[:, 2].sum(), (ahead * velocity)[:, :2].sum())
    return free.start._replace(attitude=Rotation.from_rotvec([0, 0, off_rad]) * free.start.attitude)


def _rows(stretch: Stretch, done: Smoothed, imu_m: np.ndarray) -> np.ndarray:
    rows = np.empty(len(stretch.time_s), ROW)
    rows["time_s"], rows["still"] = stretch.time_s, stretch.still
    rows["position_m"] = done.position_m - done.attitude.apply(imu_m)
    rows["velocity_m_s"] = done.velocity_m_s - done.attitude.apply(np.cross(stretch.imu[:, 3:], imu_m))
    rows["quaternion"], rows["accuracy_m"] = done.attitude.as_quat(), done.accuracy_m
    return rows
