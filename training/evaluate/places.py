"""Scores of `locate` and `landmarks`, through the commands' own code."""

import math
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from deltarig.core.errors import InputError
from deltarig.offline import open_ride
from deltarig.offline.geometry import Origin
from deltarig.offline.importing import START_NS
from deltarig.offline.labels.layers import Click
from deltarig.perception.files import read_photo
from deltarig.places import SAM
from deltarig.places.album import Album, look_of
from deltarig.places.dino import Dino
from deltarig.places.examples import Example
from deltarig.places.index import album_of, searchable
from deltarig.places.landmarks import SearchResult, find, outlined
from deltarig.places.locate import locate
from deltarig.places.sam import Sam
from deltarig.places.spotting import SAM_PX, overlap_of
from deltarig.sim.scene import SPEED_M_S, START_LAT_DEG, START_LON_DEG
from deltarig.sim.visits import FIRST_LANDMARK, Light, Visit
from deltarig.training import LOOK_ALIKES
from deltarig.training.evaluate import look_alikes
from deltarig.training.scoring import WORST, Draw, Named, Score

SEEDS, OTHER_SEEDS = range(200, 204), range(210, 220)
STREET_M, RIDDEN_M, NEAR_M = 100.0, 40.0, 8.0
PHOTOS, PHOTOS_BEYOND, OTHER_PHOTOS = 20, 4, 4  # of each street
LEAST_PIXELS = 300  # of a landmark that someone would click


def score_locate(data: Path, public: str, model_file: Path | None) -> Score:
    dino = _dino(model_file)
    if public == "camvid":
        return camvid(dino, data, "0006R0", "0016E5")
    if public == LOOK_ALIKES:
        return look_alikes.score_photos(dino)
    with TemporaryDirectory() as scratch:
        return _simulated_photos(dino, Path(scratch))


def _dino(model_file: Path | None) -> Dino:
    if model_file:
        raise InputError("this task takes no --model: it uses DINOv2 and SAM 2 as they are published")
    return Dino()


def _simulated_photos(dino: Dino, scratch: Path) -> Score:
    """All streets are in one album. They lie on the same spot of the globe, so only a ride's name tells them apart."""
    rides = {seed: open_ride(Visit(seed, 0, STREET_M).store(scratch, RIDDEN_M / SPEED_M_S)) for seed in SEEDS}
    album = album_of(searchable(list(rides.values()))[0], dino)
    errors_m: dict[str, list[float]] = {"on": [], "beyond": [], "other": []}
    worst: list[Named] = []
    for kind, seed, rgb, place_m in _snapshots():
        answer, error_m = locate(album, rgb), math.nan
        if not answer["unknown"]:
            right = seed in rides and answer["ride"] == rides[seed].id
            error_m = math.dist(_east_north_m(answer["lat_deg"], answer["lon_deg"]), place_m) if right else math.inf
        errors_m[kind].append(error_m)
        if error_m > NEAR_M or (kind == "on" and answer["unknown"]):
            name = f"street {seed} at {place_m[0]:.0f} m: {answer['unknown'] or f'{error_m:.0f} m off'}"
            worst.insert(len(worst) if answer["unknown"] else 0, (name, partial(Image.fromarray, rgb)))
    on, beyond, other = map(np.array, errors_m.values())
    figures = {
        "within_8_m": float(np.mean(on <= NEAR_M)),
        "unknown": float(np.isnan(on).mean()),
        "wrong": float(np.mean(on > NEAR_M)),
        "median_error_m": float(np.nanmedian(on)),
        "photos_beyond_the_ride": len(beyond),
        "of_those_answered": int(np.sum(~np.isnan(beyond))),
        "photos_of_other_streets": len(other),
        "of_these_answered": int(np.sum(~np.isnan(other))),
    }
    return Score(len(on), figures, worst=worst[:WORST])


def _snapshots() -> Iterator[tuple[str, int, np.ndarray, tuple[float, float]]]:
    """Every fourth is of a new day."""
    for seed in [*SEEDS, *OTHER_SEEDS]:
        chance = random.Random(f"{seed} photos")
        kinds = ["on"] * PHOTOS + ["beyond"] * PHOTOS_BEYOND if seed in SEEDS else ["other"] * OTHER_PHOTOS
        for number, kind in enumerate(kinds):
            if number % 4 == 0:
                visit = Visit(seed, 1 + number // 4, STREET_M)
            outside_m = chance.uniform(NEAR_M + 1, 20)
            east_m = (-outside_m, RIDDEN_M + outside_m)[number % 2] if kind == "beyond" else chance.uniform(0, RIDDEN_M)
            yield kind, seed, *visit.snapshot(east_m, chance)


def _east_north_m(lat_deg: float, lon_deg: float) -> np.ndarray:
    return Origin(START_LAT_DEG, START_LON_DEG, 0).to_world(np.array([[lat_deg, lon_deg, 0]]))[0, :2]


class Photo(NamedTuple):
    path: Path

    def rgb(self) -> np.ndarray:
        return read_photo(self.path)

    def ignored(self) -> None:
        return None


def camvid(dino: Dino, data: Path, sequence: str, other: str) -> Score:
    """Frames are a second apart. Every other one is in the album, so the best possible error is one frame."""
    frames, strangers = (sorted(data.glob(f"images/camvid/train/images/{name}*")) for name in (sequence, other))
    if len(frames) < 2 or not strangers:
        raise InputError(f"{data / 'images/camvid'}: it lacks the sequences {sequence} and {other}")
    pages, chance = [Photo(path) for path in frames[::2]], random.Random(0)
    album = Album(dino, pages, np.array([look_of(dino, page.rgb()) for page in pages]))

    def answer(path: Path) -> float:
        rgb = read_photo(path)
        turn = cv2.getRotationMatrix2D((rgb.shape[1] / 2, rgb.shape[0] / 2), chance.uniform(-4, 4), 1.15)
        places = album.places(Light.of(chance).exposed(cv2.warpAffine(rgb, turn, rgb.shape[1::-1])))
        return 2 * places[0][0].number if len(places) == 1 else math.nan

    errors = np.abs([answer(path) for path in frames[1::2]] - np.arange(1, len(frames), 2))
    answered = ~np.isnan([answer(path) for path in strangers[::5]])
    figures = {
        "next_frame": float(np.mean(errors == 1)),
        "within_3_frames": float(np.mean(errors <= 3)),
        "unknown": float(np.isnan(errors).mean()),
        "further_off": float(np.mean(errors > 3)),
        "photos_of_other_streets": len(answered),
        "of_these_answered": int(answered.sum()),
    }
    off = sorted(((error, path) for error, path in zip(errors, frames[1::2], strict=True) if error > 1), reverse=True)
    worst: list[Named] = [(f"{path.stem}: {error:.0f} frames off", partial(Image.open, path)) for error, path in off]
    return Score(len(errors), figures, worst=worst[:WORST])


def score_landmarks(data: Path | None, public: str, model_file: Path | None) -> Score:
    """Each is clicked on day 0, and sought on day 1 of its own street and of the next. Every other ride has a lidar."""
    dino, sam = _dino(model_file), Sam(SAM, SAM_PX)
    if public == LOOK_ALIKES:
        return look_alikes.score_things(dino, sam)
    clicked = {seed: dict(_clicked(Visit(seed, 0, STREET_M), sam)) for seed in SEEDS}
    said: dict[str, list[bool]] = {"still there": [], "gone or replaced": [], "of another street": []}
    errors_m: dict[str | None, list[float]] = {"lidar": [], "stereo": []}
    overlaps: list[float] = []
    worst: list[Named] = []
    for seed, other in zip(SEEDS, [*SEEDS[1:], SEEDS[0]], strict=True):
        with TemporaryDirectory() as scratch:
            visit = Visit(seed, 1, STREET_M)
            more_sensors = ["lidar"] if seed % 2 else []
            ride = open_ride(visit.store(Path(scratch), RIDDEN_M / SPEED_M_S, *more_sensors))
            album = album_of(searchable([ride])[0], dino)
            standing = {each.material.label for each in visit.world.street.solids}
            said["of another street"] += [bool(find(album, sam, [each]).seen) for each in clicked[other].values()]
            for number, example in clicked[seed].items():
                result, there = find(album, sam, [example]), FIRST_LANDMARK + number in standing
                said["still there" if there else "gone or replaced"].append(bool(result.seen))
                if there != bool(result.seen):
                    worst.append((f"street {seed}, landmark {number}: {result.status}", _drawn(example, result)))
                elif there:
                    overlaps += _overlaps(visit, number, result)
                    if (place := result.place) is not None:
                        error_m = math.dist(_east_north_m(*place[:2]), visit.world.street.landmarks_m[number])
                        errors_m[result.seen[0].depth_from].append(error_m)
    figures = {
        "mean_mask_iou": float(np.mean(overlaps)),
        "masks": len(overlaps),
        **{f"{name}_median_error_m": float(np.median(each)) for name, each in errors_m.items() if each},
        **{f"{name}_worst_error_m": max(each) for name, each in errors_m.items() if each},
        "sought": {name: len(each) for name, each in said.items()},
        "found": {name: sum(each) for name, each in said.items()},
    }
    return Score(sum(map(len, said.values())), figures, worst=worst[:WORST])


def _clicked(visit: Visit, sam: Sam) -> Iterator[tuple[int, Example]]:
    """From 4 to 8 m, with three clicks, each in the middle of the largest error that is left."""
    chance = random.Random(f"{visit.seed} clicks")
    for number, (east_m, _) in enumerate(visit.world.street.landmarks_m):
        if east_m > RIDDEN_M:
            break
        rgb, labels = visit.eye((east_m - chance.uniform(4, 8)) / SPEED_M_S)
        if (truth := labels == FIRST_LANDMARK + number).sum() < LEAST_PIXELS:
            continue
        mask, clicks = np.zeros_like(truth), []
        for _ in range(3):
            depth = cv2.distanceTransform((mask != truth).view(np.uint8), cv2.DIST_L2, 3)
            row, column = divmod(int(depth.argmax()), depth.shape[1])
            clicks.append(Click(column, row, bool(truth[row, column])))
            mask = sam.mask(rgb, clicks)
        yield number, Example(rgb, mask)


def _overlaps(visit: Visit, number: int, result: SearchResult) -> Iterator[float]:
    for each in result.seen:
        truth = visit.eye((each.frame.stamp_ns - START_NS) / 1e9)[1] == FIRST_LANDMARK + number
        yield overlap_of(truth, each.mask)


def _drawn(example: Example, result: SearchResult) -> Draw:
    pictures = [
        outlined(example.rgb, example.mask),
        *(outlined(each.frame.rgb(), each.mask) for each in result.seen[:1]),
    ]
    return partial(Image.fromarray, np.hstack([*map(np.asarray, pictures)]))
