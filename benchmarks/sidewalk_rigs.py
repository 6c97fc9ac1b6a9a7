"""The sidewalk model's two-class mean IoU with other beams, heights, places and reflectivity scales, and a rider."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from deltarig.perception.model import load_model
from deltarig.perception.sidewalk import segment
from deltarig.perception.sidewalk_classes import BIKE_LANE, ROAD, SIDEWALK
from deltarig.training.public_scans import TEST_FOLDERS
from deltarig.training.sidewalk.data import Cloud, joined, overlaid, semantic_kitti
from deltarig.training.sidewalk.scans import Rig, seen_from, with_rider
from deltarig.training.sidewalk.score import confusion, figures, unseen_streets

SPOTS = 10  # from which each real place is resampled
STREETS = 20
CHANGES: dict[str, Callable[[Cloud, np.random.Generator], Cloud]] = {
    "as recorded": lambda cloud, _: cloud,
    "32 beams": lambda cloud, _: cloud.pick(cloud.ring % 2 == 0),
    "16 beams": lambda cloud, _: cloud.pick(cloud.ring % 4 == 0),
    "reflectivity times 600": lambda cloud, _: cloud._replace(reflectivity=cloud.reflectivity * 600),
    "reflectivity squared": lambda cloud, _: cloud._replace(reflectivity=cloud.reflectivity**2),
    "no reflectivity": lambda cloud, _: cloud._replace(reflectivity=cloud.reflectivity * 0),
    "a rider": with_rider,
}


def rig(beams: int = 64, height_m: float = 1.3, over: int = SIDEWALK) -> Rig:
    return Rig(np.radians(np.linspace(-22.5, 22.5, beams)), height_m, over)


RIGS = {
    "64 beams, 1.3 m over the sidewalk": rig(),
    **{f"{beams} beams": rig(beams) for beams in (16, 32, 128)},
    **{f"{height_m} m high": rig(height_m=height_m) for height_m in (0.8, 2.0)},
    "over the bike lane": rig(over=BIKE_LANE),
    "over the road": rig(over=ROAD),
}


def resampled(places: list[Cloud], sensor: Rig) -> Iterator[Cloud]:
    for seed in range(SPOTS):
        yield from (seen_from(place, sensor, np.random.default_rng(seed), thin=True) for place in places)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--model", type=Path)
    parser.add_argument("--folders", nargs="+", default=TEST_FOLDERS)
    given = parser.parse_args()
    model = load_model("sidewalk", given.model)

    def score(clouds: Iterator[Cloud]) -> str:
        return f"{figures(confusion(clouds, partial(segment, model)))['sidewalk_mean_iou']:.3f}"

    scans = [scan for folder in given.folders for scan in semantic_kitti(given.data, folder)]
    for name, change in CHANGES.items():
        chance = np.random.default_rng(0)
        print(f"real, {name}: {score(change(scan, chance) for scan in scans)}")
    places = [joined(overlaid(given.data, folder)[::2]) for folder in given.folders]
    for name, sensor in RIGS.items():
        real = "none" if sensor.over == BIKE_LANE else score(resampled(places, sensor))
        print(f"{name}: resampled {real}, simulated {score(unseen_streets(STREETS, sensor))}")


if __name__ == "__main__":
    main()
