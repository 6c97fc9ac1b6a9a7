"""Scores of `locate` and `landmarks` on simulated streets whose houses and landmarks repeat."""

import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from deltarig.offline import open_ride
from deltarig.offline.geometry import distance_m
from deltarig.offline.importing import START_NS
from deltarig.offline.ride import Ride
from deltarig.places.album import SEVERAL
from deltarig.places.area import Area
from deltarig.places.dino import Dino
from deltarig.places.examples import Example
from deltarig.places.index import Frame, album_of, searchable
from deltarig.places.landmarks import SAME_M, find
from deltarig.places.locate import locate
from deltarig.places.sam import Sam
from deltarig.sim.scene import EAST_M_PER_DEG, NORTH_M_PER_DEG, SPEED_M_S, START_LAT_DEG, START_LON_DEG
from deltarig.sim.visits import FIRST_LANDMARK, Visit
from deltarig.training.scoring import Score

REPEATS_M = {300: 20.0, 301: 20.0, 302: 25.0, 303: 30.0}  # by the street's seed
STREET_M, RIDDEN_M, NEAR_M = 100.0, 60.0, 8.0
PHOTOS = 10  # of each street
GPS_ERROR_M = 5.0  # one standard deviation, east and north alike, which the photo's tags state
CLICKED_FROM_M = 5.0
OUTCOMES = "right", "wrong", "several", "unknown"


def score_photos(dino: Dino) -> Score:
    """Each photo is of another day, and is sought with and without its GPS position."""
    counts: dict[str, Counter[str]] = {"without_gps": Counter(), "with_gps": Counter()}
    for seed, repeat_m in REPEATS_M.items():
        chance = random.Random(f"{seed} photos")
        with TemporaryDirectory() as scratch:
            album = album_of([_ridden(Visit(seed, 1, STREET_M, repeat_m), Path(scratch))], dino)
            for number in range(PHOTOS):
                visit = Visit(seed, 2 + number // 4, STREET_M, repeat_m)
                rgb, place_m = visit.snapshot(chance.uniform(0, RIDDEN_M), chance)
                geotag = Area(*_degrees(*(chance.gauss(each, GPS_ERROR_M) for each in place_m)), 2 * GPS_ERROR_M)
                for kind, area in (("without_gps", None), ("with_gps", geotag)):
                    answer = locate(album, rgb, area)
                    place = None if answer["unknown"] else (answer["lat_deg"], answer["lon_deg"])
                    counts[kind][_outcome(place, answer["unknown"], place_m, NEAR_M)] += 1
    return _score(counts)


def score_things(dino: Dino, sam: Sam) -> Score:
    """Each has its true mask on day 0, and is sought on day 1, with and without the ride of day 0."""
    counts: dict[str, Counter[str]] = {"without_its_ride": Counter(), "with_its_ride": Counter()}
    for seed, repeat_m in REPEATS_M.items():
        before, today = (Visit(seed, day, STREET_M, repeat_m) for day in (0, 1))
        with TemporaryDirectory() as scratch:
            album = album_of([_ridden(today, Path(scratch))], dino)
            for example, place_m in _examples(before, today, _ridden(before, Path(scratch))):
                for kind, shown in (("without_its_ride", example._replace(frame=None)), ("with_its_ride", example)):
                    result = find(album, sam, [shown])
                    place = None if result.place is None else (result.place[0], result.place[1])
                    counts[kind][_outcome(place, result.status, place_m, SAME_M)] += 1
    return _score(counts)


def _ridden(visit: Visit, log_dir: Path) -> Ride:
    return searchable([open_ride(visit.store(log_dir, RIDDEN_M / SPEED_M_S))])[0][0]


def _examples(before: Visit, today: Visit, ride: Ride) -> Iterator[tuple[Example, tuple[float, float]]]:
    """Give every repeat of the street's first landmark that stands on both days, and its true place."""
    standing = {each.material.label for each in today.street.solids}
    label = min(each for each in standing if each >= FIRST_LANDMARK)
    first_m, north_m = before.street.landmarks_m[label - FIRST_LANDMARK]
    for east_m in np.arange(first_m, RIDDEN_M, before.street.length_m).tolist():
        picture = ride.pictures().near(START_NS + round((east_m - CLICKED_FROM_M) / SPEED_M_S * 1e9), 10**9)
        assert picture
        mask = before.eye((picture.stamp_ns - START_NS) / 1e9)[1] == label
        yield Example(picture.left, _largest_part(mask), Frame(ride, picture.stamp_ns)), (east_m, north_m)


def _largest_part(mask: np.ndarray) -> np.ndarray:
    """Keep the nearest of the twins, which all have one label."""
    parts = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.asarray(parts == np.bincount(parts[mask]).argmax())


def _degrees(east_m: float, north_m: float) -> tuple[float, float]:
    return START_LAT_DEG + north_m / NORTH_M_PER_DEG, START_LON_DEG + east_m / EAST_M_PER_DEG


def _outcome(place: tuple[float, float] | None, said: str, true_m: tuple[float, float], near_m: float) -> str:
    if place is None:
        return "several" if said == SEVERAL else "unknown"
    return "right" if distance_m(*place, *_degrees(*true_m)) <= near_m else "wrong"


def _score(counts: dict[str, Counter[str]]) -> Score:
    figures = {kind: {outcome: each[outcome] for outcome in OUTCOMES} for kind, each in counts.items()}
    return Score(next(iter(counts.values())).total(), figures)
