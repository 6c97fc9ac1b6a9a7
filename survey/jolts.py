"""The steps that the wheels went over, from the jolts that the IMU felt.

The IMU's height and pitch give the path of each wheel. A step is a sudden rise or fall that lasts, that the slopes
before and after it do not explain, and that the rear wheel meets a wheelbase after the front one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d
from scipy.signal import butter, sosfiltfilt
from scipy.spatial.transform import Rotation

from deltarig.core.streams import KINDS
from deltarig.offline.ride import Ride
from deltarig.offline.trajectory.imu import TURN_S, Imu
from deltarig.offline.trajectory.inputs import imus, read_motion
from deltarig.offline.trajectory.track import Trajectory, runs, within
from deltarig.survey.stations import STATION_M, Profile, Reason

# When an IMU can tell.
LEAST_HZ = 95.0  # a clock of 100 Hz may run a little slow
SPEEDS_M_S = (1.0, 4.5)
FULL_SCALE_M_S2 = 150.0  # nearly 16 g
HOLE_S, SETTLED_S = 0.015, 0.5  # between samples; and how long before and after a hole nothing is known
MOST_MISFIT = 0.8  # between its pitching and the trajectory's, as a share of that

# The paths of the wheels.
DRIFT_HZ = 0.3  # what is slower is the accelerometer's drift, or a hill
CELLS = 10  # to a station
CELL_M = STATION_M / CELLS
WHEELBASES_M = np.arange(0.75, 1.16, 0.05)

# The shape of a step.
CLIMB_M, CLIMB_S = 0.02, 0.01  # on each side of it, the wheel is on its way: over so far, and so long
LEVEL_M, LEVEL_S = 0.1, 0.06  # a level is a mean over at least so far, and so long: about one bounce of a tyre
SUDDEN_M, SUDDEN_S = 0.02, 0.015  # on each side of it: what rises within this is sudden
MOST_SUDDEN_M = 0.065  # or at speed, a short ramp would be sudden too
GIVEN_BACK_SHARE = 0.6  # of a fall just before or after a rise, that counts against it
ONE_WHEEL_SHARE = 0.4  # of a step, that each wheel must show
APART_M = 0.3  # steps that are nearer to each other count as one

# Its range.
SHAKING_M = (0.75, 2.75)  # the shaking is judged from so far to so far from a station, on either side
LEAST_SHAKE_M = 0.0005
LEAST_PROVEN_M = 0.0005  # the bounces after a step can prove less
SCALE_SHARE = 0.2  # of the height: each bound lies out by this, and by the shaking

# Beside the lidar.
SAME_STEP_M = 0.5  # along the route, between a jolt and what the lidar saw of it
KERB_M = 0.06  # a jolt that may be so high is left to the lidar, which can tell a kerb from a step
KERB_REACH_M = 1.5  # the scooter may leave the ground at a kerb, and its landing is a jolt too


class Rises(NamedTuple):
    """How the ground rises or falls at each cell, as sizes."""

    likely_m: np.ndarray  # beyond the mean of the slopes before and after
    proven_m: np.ndarray  # what of that is sudden, lasts, shows at both wheels, and is explained by neither slope


def felt_steps(ride: Ride, distance_m: np.ndarray) -> Profile:
    """Measure the step that the wheels went over at each station, given by its distance along the route.

    Steps up and down count alike. The range holds for the line of the wheels alone, wherever that ran. Where a step is
    proven, its ends are its foot and its top. Elsewhere the best guess and the low bound are 0.
    """
    # The IMU in a lidar or a camera sways on the mast, and an Ouster's ends at 2 g.
    streams = [each for each in imus(ride) if KINDS[each.kind].sensor == "imu"]
    if not streams or not len(distance_m) or not ride.has_trajectory:
        return Profile.unknown(len(distance_m), Reason.NO_SENSOR)
    track, mount = ride.trajectory, ride.calibration.body_from(streams[0].name)
    stamp_ns, values = read_motion(ride, streams[0])
    usable = np.isfinite(values).all(axis=1) & track.covers(stamp_ns)
    imu = Imu((stamp_ns[usable] - track.stamps_ns[0]) / 1e9, values[usable]).turned(mount[:3, :3])
    if not _is_quick(imu) or not _pitches_with(imu, track):
        return Profile.unknown(len(distance_m), Reason.NO_SENSOR)

    ridden_m = np.interp(imu.time_s, (track.stamps_ns - track.stamps_ns[0]) / 1e9, track.distance_m)
    felt = Profile.unknown(len(distance_m), Reason.NOT_RIDDEN)
    felt.values[:] = steps_from_imu(imu, ridden_m, mount[0, 3], distance_m)
    felt.reasons[np.isfinite(felt.values[:, 0])] = Reason.NONE
    proven = felt.values[:, 1] > 0
    felt.ends_m[proven] = track.position_m[np.searchsorted(track.distance_m, distance_m[proven]), None]
    felt.ends_m[proven, 1, 2] += felt.values[proven, 0]
    return felt


def combined(seen: Profile, felt: Profile, ridden: np.ndarray) -> Profile:
    """Add what the wheels felt to the highest step that the lidar saw across one sidewalk.

    `ridden` tells at which stations the scooter was on that sidewalk. A jolt raises the low bound. It never lowers the
    high one, and nor does its absence: beside the wheels, a step may be higher. Where the lidar rules out so high a
    step, one of the two is wrong: the lidar's best guess stays, and the range takes in both.
    """
    both = Profile(*(column.copy() for column in seen))
    reach = round(SAME_STEP_M / STATION_M)
    for station in np.flatnonzero((felt.values[:, 1] > 0) & _is_clear_of_kerbs(felt, ridden)).tolist():
        guess_m, low_m, high_m = felt.values[station]
        near = range(max(station - reach, 0), min(station + reach + 1, len(ridden)))
        agreeing = [each for each in near if not seen.values[each, 2] < low_m]
        if not agreeing:
            both.values[station, 2] = high_m
            continue
        showing = [each for each in agreeing if seen.values[each, 0] >= low_m / 2]
        same = min(showing or agreeing, key=lambda each: abs(each - station))
        both.values[same, :2] = np.fmax(both.values[same, :2], [np.fmin(guess_m, seen.values[same, 2]), low_m])
        if not showing:
            both.reasons[same], both.ends_m[same] = Reason.ONLY_FELT, felt.ends_m[station]
    return both


def _is_clear_of_kerbs(felt: Profile, ridden: np.ndarray) -> np.ndarray:
    """Tell which stations are well away from where the scooter came on or left the sidewalk, and from huge jolts."""
    may_be_kerb = ~ridden | (felt.values[:, 2] > KERB_M)
    return np.asarray(~maximum_filter1d(may_be_kerb, 2 * round(KERB_REACH_M / STATION_M) + 1))


def steps_from_imu(imu: Imu, ridden_m: np.ndarray, imu_ahead_m: float, distance_m: np.ndarray) -> np.ndarray:
    """Return N x 3 for the stations at these distances: the step's height, and its low and high bound, or NaN.

    The IMU is in the body's axes, and `ridden_m` is the distance along the route at each of its samples.
    """
    steps_m = np.full((len(distance_m), 3), np.nan)
    if not _is_quick(imu) or not imu.feels_gravity:
        return steps_m
    stations = (np.asarray(distance_m) // STATION_M).astype(int)
    first, last = int(ridden_m[0] // STATION_M), int(ridden_m[-1] // STATION_M)
    cells_m = (np.arange(first * CELLS, (last + 1) * CELLS) + 0.5) * CELL_M
    time_s = np.interp(cells_m, ridden_m, imu.time_s)
    speed_m_s = CELL_M / np.maximum(np.gradient(time_s), 1e-6)
    known = _is_felt(imu, time_s, speed_m_s)
    height_m, pitch_rad = (np.interp(time_s, imu.time_s, each) for each in _height_and_pitch(imu))
    rises = _rises(height_m - imu_ahead_m * pitch_rad, pitch_rad, speed_m_s.clip(*SPEEDS_M_S))
    found_m = _by_station(rises, known)
    ridden = (stations >= first) & (stations <= last)
    steps_m[ridden] = found_m[stations[ridden] - first]
    return steps_m


def _is_quick(imu: Imu) -> bool:
    """Whether it has a second of samples or more, at a rate that shows a jolt."""
    return len(imu.time_s) > LEAST_HZ and _rate_hz(imu) > LEAST_HZ


def _rate_hz(imu: Imu) -> float:
    return 1 / float(np.median(np.diff(imu.time_s)))


def _pitches_with(imu: Imu, track: Trajectory) -> bool:
    """Whether the IMU pitches as the trajectory does. With a wrong mount or clock, it does not."""
    time_s = np.arange(imu.time_s[0], imu.time_s[-1], TURN_S)
    whole = imu.covers(time_s[:-1]) & imu.covers(time_s[1:])
    attitude = Rotation.from_matrix(track.pose(track.stamps_ns[0] + (time_s * 1e9).astype(np.int64))[:, :3, :3])
    if whole.sum() < 3:
        return False
    seen_rad = (attitude[:-1].inv() * attitude[1:]).as_rotvec()[whole, 1]
    pitch_rad = cumulative_trapezoid(imu.values[:, 4], imu.time_s, initial=0)
    felt_rad = np.diff(np.interp(time_s, imu.time_s, pitch_rad))[whole]
    return bool((felt_rad - seen_rad).std() < MOST_MISFIT * seen_rad.std())


def _is_felt(imu: Imu, time_s: np.ndarray, speed_m_s: np.ndarray) -> np.ndarray:
    """Tell for each cell whether both wheels passed it at a fit speed, with the IMU at work."""
    alive = np.r_[True, np.diff(imu.values, axis=0).any(axis=1)]  # one that repeats itself has hung
    in_range = (abs(imu.values[:, :3]) < FULL_SCALE_M_S2).all(axis=1)
    runs_s = runs(imu.time_s[alive & in_range], HOLE_S)
    runs_s = runs_s[runs_s[:, 1] - runs_s[:, 0] > 2 * SETTLED_S] + np.array([SETTLED_S, -SETTLED_S])
    fit = within(runs_s, time_s) & (speed_m_s > SPEEDS_M_S[0]) & (speed_m_s < SPEEDS_M_S[1])
    return np.asarray(minimum_filter1d(fit, round((WHEELBASES_M[-1] + 4 * LEVEL_M) / CELL_M), mode="constant"))


def _height_and_pitch(imu: Imu) -> tuple[np.ndarray, np.ndarray]:
    """Add up the samples to the IMU's height and its nose-up angle, both without their slow changes."""
    time_s = np.r_[0, np.cumsum(np.diff(imu.time_s).clip(max=HOLE_S))]
    rate_hz = _rate_hz(imu)
    steady = butter(2, DRIFT_HZ, "highpass", fs=rate_hz, output="sos")
    padding = min(len(time_s) - 1, int(rate_hz / DRIFT_HZ))

    def summed(rate: np.ndarray) -> np.ndarray:
        total = cumulative_trapezoid(rate - rate.mean(), time_s, initial=0)
        return np.asarray(sosfiltfilt(steady, total, padtype="even", padlen=padding))

    return summed(summed(imu.values[:, 2])), summed(-imu.values[:, 4])


def _levels(path: np.ndarray, speed_m_s: np.ndarray) -> np.ndarray:
    """Return 5 x N for the cells of a path.

    The rows are the rise, what the slopes before and after would rise, the sudden rise, and the rise right beside that.
    """
    cells, total = np.arange(len(path)), np.cumsum(path) - path / 2

    def mean(start: np.ndarray | float, length: np.ndarray) -> np.ndarray:
        ends = [np.interp(cells + start + share * length, cells, total) for share in (0, 1)]
        return np.asarray((ends[1] - ends[0]) / length)

    climb = (CLIMB_M + CLIMB_S * speed_m_s) / CELL_M
    level = np.maximum(LEVEL_M, LEVEL_S * speed_m_s) / CELL_M
    sudden = np.minimum(SUDDEN_M + SUDDEN_S * speed_m_s, MOST_SUDDEN_M) / CELL_M
    starts = -climb - 2 * level, -climb - level, climb, climb + level
    earlier, before, after, later = (mean(start, level) for start in starts)
    span = (2 * climb + level) / level
    heights = [np.interp(cells + away * sudden, cells, path) for away in (-3, -1, 1, 3)]
    leading, sudden_rise, trailing = np.diff(heights, axis=0)
    slopes = (before - earlier) * span, (later - after) * span
    return np.array([after - before, *slopes, sudden_rise, leading + trailing])


def _rises(height_m: np.ndarray, pitch_rad: np.ndarray, speed_m_s: np.ndarray) -> Rises:
    """Judge the ground at each cell, by the wheelbase that suits it best. The height is of the body's middle."""
    heights_m, pitches_rad = _levels(height_m, speed_m_s), _levels(pitch_rad, speed_m_s)
    best = Rises(np.zeros(len(height_m)), np.full(len(height_m), -np.inf))
    for wheelbase_m in WHEELBASES_M:
        half = round(wheelbase_m / 2 / CELL_M)
        front_m = np.roll(heights_m + pitches_rad * wheelbase_m / 2, half, axis=1)
        rear_m = np.roll(heights_m - pitches_rad * wheelbase_m / 2, -half, axis=1)
        upwards = np.sign(front_m[0] + rear_m[0])
        rise_m, before_m, after_m, sudden_m, beside_m = (front_m + rear_m) / 2 * upwards
        likely_m = rise_m - (before_m + after_m) / 2
        beyond_slopes_m = rise_m - np.maximum(before_m, after_m)
        lasting_m = rise_m + np.minimum(before_m, after_m).clip(max=0) * GIVEN_BACK_SHARE
        sharp_m = sudden_m - beside_m.clip(0)  # a ramp or a hump goes on rising
        each_wheel_m = np.minimum(front_m[3] * upwards, rear_m[3] * upwards) / ONE_WHEEL_SHARE
        proven_m = np.min([beyond_slopes_m, lasting_m, sharp_m, each_wheel_m], axis=0)
        better = proven_m > best.proven_m
        best.likely_m[better], best.proven_m[better] = abs(likely_m[better]), proven_m[better]
    return best


def _by_station(rises: Rises, known: np.ndarray) -> np.ndarray:
    """Turn the cells into a row for each station, with a range that follows the shaking around it."""
    likely_m = np.where(known, rises.likely_m, 0)
    most_m = likely_m.reshape(-1, CELLS).max(axis=1)
    is_known = np.asarray(known.reshape(-1, CELLS).all(axis=1))
    shake_m = _shaking_m(most_m, is_known)
    is_peak = rises.proven_m == maximum_filter1d(rises.proven_m, 2 * round(APART_M / CELL_M) + 1)
    proven_m = np.where(is_peak, rises.proven_m, 0).reshape(-1, CELLS)
    at_peak_m = likely_m.reshape(-1, CELLS)[np.arange(len(most_m)), proven_m.argmax(axis=1)]
    low_m = (1 - SCALE_SHARE) * proven_m.max(axis=1) - shake_m
    low_m[low_m < LEAST_PROVEN_M] = 0
    high_m = (1 + SCALE_SHARE) * most_m + shake_m
    guess_m = np.where(low_m > 0, np.maximum(at_peak_m, low_m), 0)
    return np.where(is_known[:, None], np.column_stack([guess_m, low_m, np.maximum(high_m, guess_m)]), np.nan)


def _shaking_m(most_m: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Measure how large a rise is usual before each station, or after it if that is more. Its own does not count."""
    shake_m = np.full(len(most_m), LEAST_SHAKE_M)
    if is_known.any():
        near, far = (round(each / STATION_M) for each in SHAKING_M)
        usual_m = median_filter(most_m[is_known], far - near + 1)
        for away in -(near + far) // 2, (near + far) // 2:
            beside_m = usual_m.take(np.arange(len(usual_m)) + away, mode="clip")
            shake_m[is_known] = np.maximum(shake_m[is_known], beside_m)
    return shake_m
