"""Score the finding of obstacles: in photos, with the sidewalk filter before and after discovery, and by stereo."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import cv2
import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from deltarig.offline import open_ride
from deltarig.offline.importing import START_NS
from deltarig.places.obstacles.discover import Filter
from deltarig.places.obstacles.photos import PhotoAnalyser, PhotoObstacle, PhotoView, obstacles, pictures
from deltarig.sim.clutter import ClutteredScene
from deltarig.sim.reception import RTK
from deltarig.sim.stored import store_ride
from deltarig.survey import stereo
from deltarig.survey.looks import stamps_at
from deltarig.training import SIMULATED
from deltarig.training.evaluate import obstacle_photos
from deltarig.training.evaluate.obstacle_photos import NEAR, LabelledPhoto
from deltarig.training.scoring import Score, Worst

SEEDS = range(200, 220)
RIDE_S, FPS, NEAR_M = 12.5, 5, 0.4  # the four stretches after the first are one whole block

Tally = dict[str, list[Any]]  # by figure, a value for each label or each reported obstacle


def score_obstacles(data: Path | None, public: str, model_file: Path | None) -> Score:
    if public == SIMULATED:
        photos = obstacle_photos.simulated(SEEDS)
    else:
        assert data
        photos = obstacle_photos.poles(data, public) if public else obstacle_photos.own(data)
    tallies: dict[str, Tally] = {f"photos, filter {when}": defaultdict(list) for when in get_args(Filter)}
    finder, count, worst = PhotoAnalyser(model_file), 0, Worst()
    for photo in photos:
        count += 1
        views = finder.views(photo.rgb)
        for when, tally in zip(get_args(Filter), tallies.values(), strict=True):
            found = obstacles(views, photo.rgb.shape, when)
            if (wrong := tally_photo(photo, found, tally, wraps=len(views) > 1)) and when == "before":
                worst.add(wrong, photo.name, partial(_drawn, views, found, photo.points / photo.rgb.shape[1]))
    if public == SIMULATED:
        tallies["stereo"] = tally_stereo(SEEDS, model_file)
    figures: dict[str, dict[str, float]] = defaultdict(dict)
    for way, tally in tallies.items():
        figures["labels"][way], figures["reported"][way] = len(tally["recall"]), len(tally["unmatched"])
        for name, values in tally.items():
            if values:
                figures[name][way] = float(np.median(values) if name.endswith("_m") else np.mean(values))
    return Score(count, dict(figures), worst=worst.cases)


def _tally_pairs(near: np.ndarray, tally: Tally, gaps: np.ndarray | float = 0) -> list[tuple[int, int]]:
    """As many labels (rows) as can have a reported obstacle (columns) to themselves, by the least gaps."""
    paired = [pair for pair in zip(*linear_sum_assignment(near * (gaps - 1e3)), strict=True) if near[pair]]
    tally["recall"] += [number < len(paired) for number in range(near.shape[0])]
    tally["unmatched"] += [number >= len(paired) for number in range(near.shape[1])]
    return paired


def tally_photo(photo: LabelledPhoto, found: Sequence[PhotoObstacle], tally: Tally, *, wraps: bool) -> int:
    """Returns the number of mistakes. A panorama is as wide as four photos."""
    height, width = photo.rgb.shape[:2]
    boxes, slack_px = np.reshape([each.box for each in found], (-1, 4)), NEAR * max(height, width) / (4 if wraps else 1)
    apart = photo.points[:, None] - (boxes[:, :2] - slack_px)
    if wraps:
        apart[..., 0] %= width
    paired = _tally_pairs(((apart >= 0) & (apart <= boxes[:, 2:] - boxes[:, :2] + 2 * slack_px)).all(axis=-1), tally)
    if photo.allowed is None:
        return len(photo.points) + len(found) - 2 * len(paired)
    off = [not photo.allowed[min(height - 1, int(each.foot[1])), int(each.foot[0])] for each in found]
    tally["off_sidewalk"] += off
    return len(photo.points) - len(paired) + sum(off)


def _drawn(views: Sequence[PhotoView], found: Sequence[PhotoObstacle], points: np.ndarray) -> Image.Image:
    """A plain photo's labels are ringed."""
    overlay = next(pictures(views, found))
    for point in points * overlay.shape[1] if len(views) == 1 else ():
        cv2.circle(overlay, point.astype(int).tolist(), overlay.shape[1] // 60, (255, 0, 255), 2, cv2.LINE_AA)
    return Image.fromarray(overlay)


def tally_stereo(seeds: Iterable[int], model_file: Path | None = None) -> Tally:
    """Everything on the ridden sidewalk has to be found. What is near to no thing on a sidewalk is off it."""
    tally: Tally = defaultdict(list)
    for scene in map(ClutteredScene, seeds):
        length_m, reported = scene.street.length_m, []
        with TemporaryDirectory() as scratch:
            ride = open_ride(
                store_ride(Path(scratch), RIDE_S, ["camera", "gnss", "imu"], scene=scene, fps=FPS, reception=RTK)
            )
            for found in stereo.measure_ride(ride, model_file=model_file).obstacles:
                if stereo.STRETCH_M < found.distance_m < stereo.STRETCH_M + length_m:
                    stamp_ns = int(stamps_at(ride.trajectory, np.array(found.distance_m)))
                    offset_m = found.place_m - ride.pose(stamp_ns)[:3, 3]
                    place_m = scene.state((stamp_ns - START_NS) / 1e9).position_m + offset_m
                    reported.append((*place_m[:2], found.size_m[1]))
        x, y, width_m = np.reshape(reported, (-1, 3)).T
        things = [each for each in scene.obstacles if each.y_m < scene.street.kerbs_y_m[0]]
        along_m = [(x - each.x_m + length_m / 2) % length_m - length_m / 2 for each in things]
        gaps = [each.distance_m(each.x_m + own_m, y) for each, own_m in zip(things, along_m, strict=True)]
        near = (gaps_m := np.reshape(gaps, (len(things), len(x)))) < NEAR_M
        tally["off_sidewalk"] += [not column.any() for column in near.T]
        for thing, report in _tally_pairs(near, tally, gaps_m):
            tally["place_error_m"].append(np.hypot(along_m[thing][report], y[report] - things[thing].y_m))
            tally["width_error_m"].append(abs(width_m[report] - things[thing].width_m))
    return tally
