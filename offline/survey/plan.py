"""A sidewalk seen from above: where it is free, what stands on it, and how wide a thing can pass."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from deltarig.offline.survey import surface
from deltarig.offline.survey.limits import Measure
from deltarig.offline.survey.stretches import MARGIN_M, STRETCH_M, Cloud
from deltarig.offline.survey.surface import HALF_M, LEVEL_M, Band
from deltarig.perception.sidewalk_classes import PERSON, SIDEWALK

CELL_M, COARSE = 0.02, 4  # what moves is told in cells that are four times as wide
BORDER_M = 0.6  # looked at on each side of the points that are classed as sidewalk
OWN = slice(round(MARGIN_M / CELL_M), round((MARGIN_M + STRETCH_M) / CELL_M))
LOW_M, HIGH_M, SKY_M = 0.07, 1.5, 3.0  # obstacles stand between the first two; headroom is sought up to the third
STAYS_S = 1.0  # a walker has left a cell by then
WALKING_M_S, PERSON_M = 1.3, 1.4  # the model takes some lower things for people
SPARSE_M = 0.05  # where points are further apart, their classes are in doubt
HIDDEN_M = 0.2  # a width with more doubt than this has only a lower bound


class Obstacle(NamedTuple):
    x_m: float
    y_m: float
    length_m: float
    width_m: float
    height_m: float


class Sidewalk(NamedTuple):
    """One side of one stretch. Places are x and y in the stretch's frame."""

    band: Band
    z_m: float
    measures: dict[str, Measure]
    places: dict[str, tuple[float, float]]  # of the measures that are worst at one spot
    obstacles: list[Obstacle]
    ramp: tuple[float, float] | None


class Plan:
    """Images with a row for each cell along the stretch, and a column for each across it."""

    def __init__(self, cloud: Cloud, above_m: np.ndarray, band: Band) -> None:
        self.right_m, self.ridden = band.right_m - BORDER_M, band.ridden
        across = COARSE * math.ceil((band.left_m + BORDER_M - self.right_m) / CELL_M / COARSE)
        self.shape = round(2 * HALF_M / CELL_M), across
        self.cloud, self.above_m = cloud, above_m
        self.rows = ((cloud.x + HALF_M) / CELL_M).astype(int).clip(0, self.shape[0] - 1)
        self.columns = ((cloud.y - self.right_m) / CELL_M).astype(int).clip(0, across - 1)
        self.cells = self.rows * across + self.columns

        raised = (above_m > LOW_M) & (above_m < SKY_M)
        self.person = self._people(raised & (above_m < 2.0))
        self.fixed = self._staying(raised & ~self.person)
        hits = self._count(self.fixed & (above_m < HIGH_M))
        # Range noise blurs a face, so its cells are those with a fair share of the hits around them.
        self.solid = (hits > 0) & (hits >= 0.4 * cv2.dilate(hits, _box(0.1, 0.1)))
        self.solid &= _summed(hits, 0.1, 0.1) >= 3

        level = np.abs(above_m) < LEVEL_M
        ground, paved = self._count(level), self._count(level & (cloud.label == SIDEWALK))
        # The model's borders are coarser than the lidar's, so a thin strip of another class is still sidewalk.
        other = _opened(_summed(paved, 0.5, 0.1) < 0.5 * _summed(ground, 0.5, 0.1), 0.5, 0.26)
        density = np.median(_summed(ground, 1, 0.5)[ground > 0]) / 0.5 if ground.any() else 1.0
        self.spacing_m = 1 / math.sqrt(density)
        reach_m = float(np.clip(15 * self.spacing_m, 0.3, 0.8))
        self.seen = _closed(ground > 0, reach_m, reach_m / 2) & ~other
        self.extent = _closed(self.seen, 2.6, 0.1)  # the sidewalk with what stands on it
        self.off = other | _closed(self._count(above_m < -2 * LEVEL_M) > 0, reach_m, reach_m / 2) & ~self.seen

    def _count(self, chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells[chosen], minlength=math.prod(self.shape)).reshape(self.shape).astype(np.float32)

    def _people(self, raised: np.ndarray) -> np.ndarray:
        """The points of whatever is mostly classed as a person, with those near that the model missed."""
        named = _summed(self._count(raised & (self.cloud.label == PERSON)), 0.4, 0.4)
        tall = _summed(self._count(raised & (self.cloud.label == PERSON) & (self.above_m > PERSON_M)), 0.8, 0.8) > 0
        crowd = tall & (named > 0.3 * _summed(self._count(raised), 0.4, 0.4))
        crowd = cv2.dilate(crowd.astype(np.uint8), _box(0.3, 0.3)) > 0
        return np.asarray(raised & crowd.ravel()[self.cells])

    def _staying(self, chosen: np.ndarray) -> np.ndarray:
        cells = self.rows // COARSE * self.shape[1] + self.columns // COARSE
        first_s, last_s = (np.full(self.shape[0] // COARSE * self.shape[1], np.nan, np.float32) for _ in range(2))
        own, times_s = cells[chosen], self.cloud.time_s[chosen]  # in order of time
        last_s[own], first_s[own[::-1]] = times_s, times_s[::-1]
        stays = np.nan_to_num(last_s - first_s).reshape(-1, self.shape[1]) >= STAYS_S
        return np.asarray(chosen & ndimage.maximum_filter(stays, 3).ravel()[cells])

    def place(self, row: float, column: float) -> tuple[float, float]:
        return float((row + 0.5) * CELL_M - HALF_M), float((column + 0.5) * CELL_M + self.right_m)

    def widths(self) -> tuple[dict[str, Measure], tuple[float, float]]:
        """The width, the clear width, and where that is least. What was hidden widens the range, and never passes."""
        error_m = 0.03 + self.spacing_m
        hidden = ~self.seen & ~self.solid & ~self.off
        if self.ridden:  # then a thin shadow is that of the kerb
            hopeful = self.seen | _opened(hidden, 0.4, 0.3) & self.extent.any(axis=0)
        else:  # unseen ground could reach as far as a wall or the road
            hopeful = ~self.off if self.spacing_m < SPARSE_M else np.ones_like(hidden)
        (sure_m, spot), (hopeful_m, _) = _passage(self.seen & ~self.solid), _passage(hopeful & ~self.solid)
        if hopeful_m - sure_m < HIDDEN_M:
            found = {"clear_width_m": Measure(sure_m, max(0.0, sure_m - error_m), hopeful_m + error_m)}
        else:
            found = {"clear_width_m": Measure(low=sure_m - error_m) if sure_m > 0.3 else Measure()}
        across_m = (_opened(self.extent, 0.1, 0.3)[OWN].sum(axis=1)) * CELL_M
        if np.mean(across_m > 0) > 0.5 and hopeful_m - sure_m < HIDDEN_M:
            low_m, usual_m, high_m = np.percentile(across_m[across_m > 0], [10, 50, 90]).tolist()
            found["width_m"] = Measure(usual_m, low_m - error_m, max(high_m, hopeful_m) + error_m)
        return found, self.place(*spot)

    def headroom(self) -> tuple[Measure, tuple[float, float] | None]:
        """Under the lowest thing that hangs over the free sidewalk. With none, it is known to be at least `SKY_M`."""
        free = cv2.erode((self.seen & ~self.solid).astype(np.uint8), _box(0.4, 0.4))[OWN]
        under = np.pad(free, ((OWN.start, self.shape[0] - OWN.stop), (0, 0))).ravel()[self.cells] > 0
        over = np.flatnonzero(self.fixed & under & (self.above_m >= HIGH_M))
        if len(over) < 10:
            return Measure(low=SKY_M) if free.any() else Measure(), None
        lowest = over[np.argsort(self.above_m[over])[2]]
        return Measure.about(self.above_m[lowest], 0.08), self.place(self.rows[lowest], self.columns[lowest])

    def obstacles(self) -> list[Obstacle]:
        within = cv2.erode(_opened(self.extent, 0.1, 0.4).astype(np.uint8), _box(0.02, 0.14)) > 0
        things = ndimage.label(_closed(self.solid & within, 0.5, 0.3), np.ones((3, 3)))[0]
        clear = self.extent & (_summed(self.solid.astype(np.float32), 0.2, 0.1) == 0)
        owner, found = np.where(self.fixed, things.ravel()[self.cells], 0), []
        for number, (rows, columns) in enumerate(ndimage.find_objects(things), 1):
            row, column = (rows.start + rows.stop - 1) / 2, (columns.start + columns.stop - 1) / 2
            if OWN.start <= row < OWN.stop and len(heights_m := self.above_m[owner == number]) >= 25:
                size_m = (rows.stop - rows.start) * CELL_M, (columns.stop - columns.start) * CELL_M
                # A sliver or a corner of the wall that bounds the way has more of that wall before or after it.
                ends = clear[[max(rows.start - 15, 0), min(rows.stop + 15, self.shape[0] - 1)], columns]
                if min(size_m) > 0.05 and (size_m[1] > 0.4 or ends.mean(axis=1).min() > 0.8):
                    found.append(Obstacle(*self.place(row, column), *size_m, float(np.percentile(heights_m, 99))))
        return found

    def people_per_minute(self) -> Measure:
        """The flow that those present would make at walking pace, with a 95% Poisson range."""
        chosen = self.person & (np.abs(self.cloud.x) < STRETCH_M / 2) & self.extent.max(axis=0)[self.columns]
        counts = []
        for time_s in np.unique(self.cloud.time_s[chosen]):
            own = chosen & (self.cloud.time_s == time_s)
            image = np.zeros((self.shape[0] // 12 + 1, self.shape[1] // 12 + 1), int)
            np.add.at(image, (self.rows[own] // 12, self.columns[own] // 12), 1)
            counts.append(ndimage.label(image >= 3, np.ones((3, 3)))[1])
        present = float(np.median(counts)) if len(counts) >= 3 else 0.0
        each = 60 * WALKING_M_S / STRETCH_M
        low, high = max(0.0, math.sqrt(present) - 0.98) ** 2, (math.sqrt(present + 1) + 0.98) ** 2
        return Measure(each * present, each * low, each * high)


def _box(along_m: float, across_m: float) -> np.ndarray:
    return np.ones((int(along_m / CELL_M) | 1, int(across_m / CELL_M) | 1), np.uint8)


def _summed(counts: np.ndarray, along_m: float, across_m: float) -> np.ndarray:
    return cv2.boxFilter(counts, -1, _box(along_m, across_m).shape[::-1], normalize=False)


def _closed(image: np.ndarray, along_m: float, across_m: float) -> np.ndarray:
    return cv2.morphologyEx(image.astype(np.uint8), cv2.MORPH_CLOSE, _box(along_m, across_m)) > 0


def _opened(image: np.ndarray, along_m: float, across_m: float) -> np.ndarray:
    return cv2.morphologyEx(image.astype(np.uint8), cv2.MORPH_OPEN, _box(along_m, across_m)) > 0


def _passage(free: np.ndarray) -> tuple[float, tuple[int, int]]:
    """The widest disc that can go from one end of the stretch to the other, and the cell where it is tightest."""
    walled = np.pad(free, ((0, 0), (1, 1))).astype(np.uint8)
    room = cv2.distanceTransform(walled, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[OWN, 1:-1]
    row = int(np.argmin(room.max(axis=1)))
    fits, too_wide = 0.0, float(room[row].max()) + 0.1
    while too_wide - fits > 0.1:
        radius = (fits + too_wide) / 2
        parts = cv2.connectedComponents((room >= radius).astype(np.uint8))[1]
        fits, too_wide = (radius, too_wide) if np.intersect1d(parts[0], parts[-1]).any() else (fits, radius)
    column = int(np.argmax(room[row])) if room[row].any() else free.shape[1] // 2
    return 2 * fits * CELL_M, (OWN.start + row, column)


def measure(cloud: Cloud) -> dict[str, Sidewalk]:
    """By side of the street, the sidewalks that can be seen in a stretch's points."""
    found = {}
    for side, band in surface.bands(cloud).items():
        near = cloud.where((cloud.y > band.right_m - 3) & (cloud.y < band.left_m + 3))
        if not (ground := surface.fit(near, band)):
            continue
        above_m = ground.above_m(near)
        inside = (near.y > band.right_m - BORDER_M) & (near.y < band.left_m + BORDER_M) & (above_m < SKY_M)
        plan, measures, places = Plan(near.where(inside), above_m[inside], band), surface.slopes(ground), {}
        measures["kerb_m"], ramp = surface.kerb(near, above_m, band)
        if step := surface.step(ground):
            measures[step[0]], places[step[0]] = step[1], (step[2], ground.middle_m)
        if ground.is_road[surface.OWN].sum() < 5:  # a crossing has no width
            widths, places["clear_width_m"] = plan.widths()
            measures |= widths
        measures["headroom_m"], lowest = plan.headroom()
        places |= {"headroom_m": lowest} if lowest else {}
        measures["people_per_minute"] = plan.people_per_minute()
        found[side] = Sidewalk(band, float(np.nanmedian(ground.profile_m)), measures, places, plan.obstacles(), ramp)
    return found
