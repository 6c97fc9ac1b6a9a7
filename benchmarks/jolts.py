"""How well the IMU tells steps: on a real scooter's recordings, and with modelled wheels over known ground.

The recordings have no speeds, and no truth about steps. Their shaking is added to that of the model. Exits with 1 if
under 95% of the ranges hold a modelled step's height, or a step of over 6 mm is proven at over 5% of the things that
are none.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.offline.trajectory.imu import Imu
from deltarig.sim.scene import GRAVITY_M_S2
from deltarig.sim.wheels import PROFILE_M, TICK_HZ, Scooter, roll_over
from deltarig.survey.jolts import combined, steps_from_imu
from deltarig.survey.pieces import PIECE_M
from deltarig.survey.stations import STATION_M, Profile, Reason
from deltarig.training.surface.data import TEST_DAYS, as_on_unit
from lidar_common import DATA

RATE_HZ, STATED_AHEAD_M = 100, 0.1  # the second is where the estimator is told that the IMU is
HEIGHTS_MM, SPEEDS_M_S, LIMITS_MM = (0, 3, 6, 10, 13, 20, 40), (1.5, 2.5, 3.5, 4.2), (6, 13)
# The recordings' y points backwards, as their lean in turns shows, and their z down.
BODY_FROM_CLIP = np.array([[0, -1, 0], [-1, 0, 0], [0, 0, -1]])
Ground = Callable[[np.ndarray], np.ndarray]  # from the distance past the thing to the height


def ramp(rise_m: float) -> Ground:
    return lambda past_m: (past_m / 12 + rise_m / 2).clip(0, rise_m)


def hump(height_m: float, length_m: float) -> Ground:
    return lambda past_m: height_m * np.cos(np.pi * (past_m / length_m).clip(-0.5, 0.5)) ** 2


def kerb(height_m: float) -> Ground:
    return lambda past_m: -height_m * (past_m > 0)


def setts(length_m: float) -> Ground:
    """Stones of 12 cm, domed by 8 mm, whose tops differ by up to 6 mm."""
    tops_m = np.random.default_rng(0).uniform(-0.003, 0.003, 100)

    def ground(past_m: np.ndarray) -> np.ndarray:
        stone, share = np.divmod(past_m / 0.12, 1)
        height_m = tops_m.take(stone.astype(int), mode="wrap") - 0.008 * (2 * share - 1) ** 4
        return height_m * (abs(past_m) < length_m / 2)

    return ground


NO_STEPS = {
    "1:12 ramp, 20 mm": ramp(0.02),
    "1:12 ramp, 40 mm": ramp(0.04),
    "1:12 ramp, 120 mm": ramp(0.12),
    "root, 15 mm by 0.3 m": hump(0.015, 0.3),
    "hump, 50 mm by 0.9 m": hump(0.05, 0.9),
    "joint, 30 mm wide": lambda past_m: -0.02 * (abs(past_m) < 0.015),
    "twig, 10 mm": lambda past_m: 0.01 * (abs(past_m) < 0.005),
    "setts, 0.7 m of them": setts(0.7),
    "setts all the way": setts(np.inf),
}


class Trial(NamedTuple):
    shaking: np.ndarray  # N x 6
    speed_m_s: float
    scooter: Scooter
    place_share: float  # how far into the recording the thing lies
    upwards: int
    odometer: float  # the distance that the estimator is told, for each true metre


def read_shaking(folder: Path, surface: str, tuning: bool) -> list[np.ndarray]:
    """Read a surface's clips, as the unit's IMU would have felt them: those of the test day, or of the other days."""
    clips = []
    for path in sorted((folder / surface).glob("*.csv")):
        if path.name.startswith(TEST_DAYS[surface]) != tuning:
            rows = np.loadtxt(path, delimiter=",")
            values = np.hstack([rows[:, 4:] @ BODY_FROM_CLIP.T, np.radians(rows[:, 1:4]) @ BODY_FROM_CLIP.T])
            clips.append(as_on_unit(values))
    return clips


def some_trial(shaking: np.ndarray, speed_m_s: float, chance: np.random.Generator) -> Trial:
    scooter = Scooter(
        wheelbase_m=chance.uniform(0.8, 1.1),
        wheel_radius_m=chance.uniform(0.1, 0.125),
        tyre_n_m=chance.uniform(30e3, 120e3),  # the recorded scooter takes about 45 ms over a step, as with 50e3
        tyre_n_s_m=chance.uniform(120, 300),
        frame_kg=chance.uniform(15, 25),
        rider_kg=chance.uniform(55, 95),
        imu_ahead_m=STATED_AHEAD_M + chance.uniform(-0.2, 0.3),
        mount_hz=chance.uniform(12, 40),
    )
    return Trial(shaking, speed_m_s, scooter, chance.uniform(0.4, 0.6), chance.choice((-1, 1)), chance.normal(1, 0.02))


def felt_mm(values: np.ndarray, ridden_m: np.ndarray) -> np.ndarray:
    stations_m = np.arange(STATION_M / 2, ridden_m[-1], STATION_M)
    return 1000 * steps_from_imu(Imu(np.arange(len(values)) / RATE_HZ, values), ridden_m, STATED_AHEAD_M, stations_m)


def ride_over(trial: Trial, ground: Ground) -> tuple[np.ndarray, int]:
    """Return what was felt at each station, and the number of the one at which the thing lies."""
    ridden_m = np.arange(len(trial.shaking) * TICK_HZ // RATE_HZ) / TICK_HZ * trial.speed_m_s
    place_m = trial.place_share * ridden_m[-1]
    values = roll_over(trial.scooter, ground(np.arange(0, ridden_m[-1], PROFILE_M) - place_m), ridden_m)
    values[:, 2] -= GRAVITY_M_S2  # the recording has its own
    steps_mm = felt_mm(values + trial.shaking, ridden_m[:: TICK_HZ // RATE_HZ] * trial.odometer)
    return steps_mm, int(place_m * trial.odometer / STATION_M)


def over_step(trial: Trial, height_mm: float) -> np.ndarray:
    """Ride over a step, and return the highest guess and bounds within a station of it."""
    steps_mm, station = ride_over(trial, lambda past_m: trial.upwards * height_mm / 1000 * (past_m > 0))
    return steps_mm[station - 1 : station + 2].max(axis=0)


def proven_mm(trial: Trial, ground: Ground, sidewalk_ends_m: float = np.inf) -> float:
    """Ride over a thing, and return the highest low bound within 2 m that the survey gets, where the lidar is blind."""
    steps_mm, station = ride_over(trial, ground)
    past_m = (np.arange(len(steps_mm)) - station) * STATION_M
    unseen = Profile.unknown(len(steps_mm), Reason.NOT_SEEN)
    both = combined(unseen, unseen._replace(values=steps_mm / 1000), past_m < sidewalk_ends_m)
    return 1000 * float(np.nan_to_num(both.values[abs(past_m) <= 2, 1]).max())


def felt_alone_mm(clips: list[np.ndarray], speed_m_s: float) -> np.ndarray:
    """Return the stations of all these recordings at which the IMU can tell."""
    steps_mm = np.vstack([felt_mm(clip, np.arange(len(clip)) / RATE_HZ * speed_m_s) for clip in clips])
    return steps_mm[np.isfinite(steps_mm[:, 0])]


def show_recordings(surfaces: dict[str, list[np.ndarray]]) -> None:
    print("Real recordings alone, as if ridden at each speed. Some of the steps that are felt may be real.")
    print(
        "surface          m/s  rms m/s2    km  median high mm  5 m under 6, 13 mm   a km: felt, guess > 6, low > 6 mm"
    )
    per_piece = round(PIECE_M / STATION_M)
    for name, clips in surfaces.items():
        rms_m_s2 = np.median([clip[:, 2].std() for clip in clips])
        for speed_m_s in SPEEDS_M_S[1:]:
            guess_mm, low_mm, high_mm = felt_alone_mm(clips, speed_m_s).T
            km = len(low_mm) * STATION_M / 1000
            pieces_mm = high_mm[len(high_mm) % per_piece :].reshape(-1, per_piece).max(axis=1)
            passed = "".join(f"{np.mean(pieces_mm <= limit):6.0%}" for limit in LIMITS_MM)
            counted = low_mm > 0, guess_mm > LIMITS_MM[0], low_mm > LIMITS_MM[0]
            felt = "".join(f"{np.sum(each) / km:10.1f}" for each in counted)
            print(f"{name:16}{speed_m_s:4}{rms_m_s2:10.1f}{km:6.2f}{np.median(high_mm):16.1f}{passed:>20}{felt:>36}")


def show_standing(clips: list[np.ndarray]) -> None:
    measured = len(felt_alone_mm(clips, 0.3))
    proven = np.sum(felt_alone_mm(clips, 1.5)[:, 1] > 0)
    print(
        f"\n{len(clips)} real recordings of standing. If the route drifts at 0.3 m/s, {measured} stations are measured."
    )
    print(f"If it drifts at 1.5 m/s, {proven} steps are felt.")


def show_steps(trials: list[Trial]) -> bool:
    print(f"\nModelled steps, up or down, in real shaking: {len(trials)} trials each. Medians, within a station of it.")
    print("step mm  guess   low  high  unknown  in range  felt  low > 6, 13 mm   felt at", *SPEEDS_M_S, "m/s")
    speeds_m_s, held = np.array([trial.speed_m_s for trial in trials]), []
    for height_mm in HEIGHTS_MM:
        found_mm = np.array([over_step(trial, height_mm) for trial in trials])
        _, low_mm, high_mm = found_mm.T
        known = np.isfinite(low_mm)
        held.append(np.mean(((low_mm <= height_mm) & (height_mm <= high_mm))[known]))
        medians = "".join(f"{each:6.1f}" for each in np.median(found_mm[known], axis=0))
        failed = "".join(f"{np.mean(low_mm > limit):6.0%}" for limit in LIMITS_MM)
        by_speed = "".join(f"{np.mean(low_mm[speeds_m_s == each] > 0):6.0%}" for each in SPEEDS_M_S)
        shares = f"{np.mean(~known):9.0%}{held[-1]:10.1%}{np.mean(low_mm > 0):6.0%}"
        print(f"{height_mm:7} {medians}{shares}{failed:>16}{by_speed:>29}")
    return bool(min(held) >= 0.95)


def show_others(trials: list[Trial]) -> bool:
    print("\nModelled things that are no step: how often one is proven within 2 m.")
    print("thing                  low > 0, 6, 13 mm   low > 6 mm at", *SPEEDS_M_S, "m/s")
    speeds_m_s, mistaken = np.array([trial.speed_m_s for trial in trials]), []
    for name, ground in NO_STEPS.items():
        low_mm = np.array([proven_mm(trial, ground) for trial in trials])
        felt = "".join(f"{np.mean(low_mm > limit):6.0%}" for limit in (0, *LIMITS_MM))
        by_speed = "".join(f"{np.mean(low_mm[speeds_m_s == each] > LIMITS_MM[0]):6.0%}" for each in SPEEDS_M_S)
        print(f"{name:22}{felt}{by_speed:>35}")
        mistaken.append(np.mean(low_mm > LIMITS_MM[0]))
    return bool(np.mean(mistaken) <= 0.05)


def show_kerbs(trials: list[Trial]) -> None:
    print("\nModelled kerbs that are ridden down: how often a step of over 6 mm is proven on the sidewalk.")
    print("kerb mm   the sidewalk ends: there  1 m late  never")
    for height_mm in 30, 60, 120:
        shares = [
            np.mean([proven_mm(trial, kerb(height_mm / 1000), late_m) > LIMITS_MM[0] for trial in trials])
            for late_m in (0, 1, np.inf)
        ]
        print(f"{height_mm:7}{shares[0]:28.0%}{shares[1]:10.0%}{shares[2]:7.0%}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--tuning", action="store_true", help="use the days that the estimator was tuned on")
    parser.add_argument("--seed", type=int, default=100, help="tune on those under 100")
    options = parser.parse_args()
    surfaces = {}
    for surface in "sidewalk", "street":
        clips = sorted(read_shaking(options.data / "imu/scooter", surface, options.tuning), key=lambda c: c[:, 2].std())
        if not clips:
            parser.error(f"{options.data} has no recordings in imu/scooter/{surface}")
        surfaces[f"{surface}, calm"], surfaces[f"{surface}, rough"] = clips[: len(clips) // 2], clips[len(clips) // 2 :]
    show_recordings(surfaces)
    show_standing(read_shaking(options.data / "imu/scooter", "standing", options.tuning))
    chance, clips = np.random.default_rng(options.seed), [clip for each in surfaces.values() for clip in each]
    trials = [some_trial(clip, speed_m_s, chance) for clip in clips for speed_m_s in SPEEDS_M_S]
    holds = show_steps(trials)
    spares_others = show_others(trials)
    show_kerbs(trials[::3])
    long_ride, start_s = np.resize(np.vstack(clips), (26 * 60 * RATE_HZ, 6)), time.process_time()
    felt_mm(long_ride, np.linspace(0, 3800, len(long_ride)))
    print(f"\n26 minutes and 3.8 km take {time.process_time() - start_s:.1f} s of CPU, without reading the ride")
    return int(not (holds and spares_others))


if __name__ == "__main__":
    sys.exit(main())
