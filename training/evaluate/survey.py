"""The survey's score: against the truth of simulated streets, or on the labelled scans of SemanticKITTI."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from deltarig.core.errors import InputError
from deltarig.offline import open_ride
from deltarig.offline.importing import START_NS
from deltarig.offline.progress import quietly
from deltarig.perception.model import load_model
from deltarig.sim.barriers import BarrierScene, BarrierStreet
from deltarig.sim.hazards import HazardScene
from deltarig.sim.reception import RTK
from deltarig.sim.stored import store_ride
from deltarig.survey.measures import Measure
from deltarig.survey.plan import measure
from deltarig.survey.stretches import STRETCH_M, Cloud, Stretch, clouds
from deltarig.training import SIMULATED
from deltarig.training.evaluate.survey_real import score_real
from deltarig.training.evaluate.survey_tally import Tally, picture
from deltarig.training.scoring import WORST, Score

PERIOD_S, SECONDS = 8, 12.5  # the four stretches after the first are one whole block
SAME_THING_M, SAME_RAMP_M = 0.25, 1.0


def score_survey(data: Path | None, public: str, model_file: Path | None) -> Score:
    """`model_file` is a sidewalk model."""
    if public != SIMULATED and data:
        return score_real(data, load_model("sidewalk", model_file))
    if model_file:
        raise InputError("simulated streets are surveyed with our own sidewalk model; --model is for semantickitti")
    parts = {
        "sidewalk": (BarrierScene(seed, PERIOD_S) for seed in range(300, 320)),
        "road": (BarrierScene(seed, PERIOD_S, from_road=True) for seed in range(320, 340)),
        "hills": (HazardScene(seed, PERIOD_S, from_road=seed % 2 == 1) for seed in range(340, 352)),
    }
    tallies = {name: Tally() for name in parts}
    for name, scenes in parts.items():
        for scene in scenes:
            tally_street(tallies[name], scene, _ridden(scene))
    worst = [case for tally in tallies.values() for case in tally.worst[: WORST // 2]][:WORST]
    figures = {name: tally.figures() for name, tally in tallies.items()}
    return Score(sum(tally.cases for tally in tallies.values()), figures, worst=worst)


def _ridden(scene: BarrierScene) -> Iterator[tuple[Stretch, Cloud]]:
    with TemporaryDirectory() as log_dir:
        yield from clouds(
            open_ride(store_ride(Path(log_dir), SECONDS, ["lidar", "gnss", "imu"], scene=scene, reception=RTK)), quietly
        )


def tally_street(tally: Tally, scene: BarrierScene, stretches: Iterable[tuple[Stretch, Cloud]]) -> None:
    street, things, ramps_x_m = scene.street, [], []
    for stretch, cloud in stretches:
        if not STRETCH_M < stretch.distance_m < STRETCH_M + street.length_m:
            continue
        in_street = partial(_in_street, scene, stretch)
        found = measure(cloud, stretch.tilt).get("right")
        for name, true in _truth(street, in_street((0, -scene.line_y_m))[0]).items():
            got = found.measures.get(name, Measure()) if found else Measure()
            tally.judge(name, got, true)
            if true < math.inf:
                draw = partial(picture, cloud, [found]) if found and name == "clear_width_m" else None
                tally.add(name, got, true, f"seed {scene.seed} at {stretch.distance_m:g} m", draw)
        if found:
            things += [in_street(thing[:2]) for thing in found.obstacles]
            ramps_x_m += [in_street(found.ramp)[0]] if found.ramp else []
    near = np.array(
        [thing.distance_m(*np.array(place)) < SAME_THING_M for thing in street.obstacles for place in things]
    )
    _count(tally, "obstacles", near.reshape(len(street.obstacles), len(things)))
    south_m, north_m = street.sidewalk_y_m
    tally.counts["obstacles off the sidewalk"] += sum(not south_m <= y <= north_m for _, y in things)
    _count(tally, "ramps", np.abs(np.subtract.outer(street.ramps_x_m, ramps_x_m)) < SAME_RAMP_M)


def _in_street(scene: BarrierScene, stretch: Stretch, place: tuple[float, float]) -> tuple[float, float]:
    east, north, _ = scene.state((int(stretch.stamps_ns[1]) - START_NS) / 1e9).position_m
    dx, dy = (stretch.world_from_stretch[:2, :2] @ place).tolist()
    return (east + dx) * math.hypot(1, scene.street.slope) % scene.street.length_m, north + dy + scene.line_y_m


def _truth(street: BarrierStreet, x: float) -> dict[str, float]:
    """Of the stretch around x. The kerb of a street with steps has no one height."""
    step_m = max((m for at, m in street.steps.items() if abs(at - x) < STRETCH_M / 2), default=0.0)
    headroom_m = min((m for at, m in street.signs.items() if abs(at - x) < STRETCH_M / 2), default=math.inf)
    truth = {
        "clear_width_m": street.clear_width_m((x - STRETCH_M / 2, x + STRETCH_M / 2)),
        "cross_slope_percent": 100 * street.cross_slope,
    }
    if not street.steps:
        return truth | {"kerb_m": street.kerb_m(x)}
    return truth | {"slope_percent": 100 * abs(street.slope), "step_m": step_m, "headroom_m": headroom_m}


def _count(tally: Tally, name: str, near: np.ndarray) -> None:
    """`near` has a row for each true thing, and a column for each reported one."""
    found, false = int(near.any(axis=1).sum()), int((~near.any(axis=0)).sum())
    tally.counts.update({name: len(near), f"{name} found": found, f"{name} reported": near.shape[1]})
    tally.counts[f"{name} imagined"] += false
