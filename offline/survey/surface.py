"""Find the sidewalks in a stretch's points, and measure their surface: slopes, steps and the kerb."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from deltarig.offline.survey.limits import Measure
from deltarig.offline.survey.stretches import ACROSS_M, MARGIN_M, STRETCH_M, Cloud
from deltarig.perception.sidewalk_classes import BIKE_LANE, ROAD, SIDEWALK

HALF_M = STRETCH_M / 2 + MARGIN_M
BIN_M, KERB_BIN_M = 0.1, 0.5
ALONG_M = np.arange(-HALF_M + BIN_M / 2, HALF_M, BIN_M)  # the middles of the slices
OWN = np.abs(ALONG_M) < STRETCH_M / 2
LEVEL_M = 0.025  # what is this near to the surface is part of it
LEAST_POINTS, MOST_POINTS = 200, 15_000
RAMP_LIP_M, RAMP_DROP_M = 0.04, 0.04


class Band(NamedTuple):
    right_m: float
    left_m: float
    to_road: int  # the sign of y towards the road

    @property
    def ridden(self) -> bool:
        return self.right_m < 0 < self.left_m


class Surface(NamedTuple):
    """A height for each slice along the stretch, NaN where it was not seen, and one slope across."""

    profile_m: np.ndarray
    across: float
    middle_m: float
    is_road: np.ndarray  # the slices where a road crosses
    error: float  # of the slope across

    def above_m(self, cloud: Cloud) -> np.ndarray:
        seen = np.isfinite(self.profile_m)
        whole_m = np.interp(ALONG_M, ALONG_M[seen], self.profile_m[seen]).astype(np.float32)
        return np.asarray(cloud.z - whole_m[_slices(cloud.x)] - self.across * (cloud.y - self.middle_m))


def _slices(x: np.ndarray) -> np.ndarray:
    return ((x + HALF_M) / BIN_M).astype(int).clip(0, len(ALONG_M) - 1)


def _is_road(label: np.ndarray) -> np.ndarray:
    return np.asarray((label == ROAD) | (label == BIKE_LANE))


def medians(bins: np.ndarray, values: np.ndarray, count: int, least: int) -> np.ndarray:
    """The median of each bin's values, or NaN where it has too few."""
    sizes = np.bincount(bins, minlength=count)
    rising = np.append(values[np.lexsort((values, bins))], np.nan)
    return np.where(sizes >= least, rising[np.cumsum(sizes) - sizes + sizes // 2], np.nan)


def bands(cloud: Cloud) -> dict[str, Band]:
    """The nearest sidewalk on each side of the street. One with no road in sight counts as on the right."""
    count = round(2 * ACROSS_M / BIN_M)
    bins = ((cloud.y + ACROSS_M) / BIN_M).astype(int).clip(0, count - 1)
    cells = bins * len(ALONG_M) + _slices(cloud.x)
    walk, road = (  # in slices and not in points, of which a kerb's face has very many
        np.count_nonzero(np.bincount(cells[own], minlength=count * len(ALONG_M)).reshape(count, -1), axis=1)
        for own in (cloud.label == SIDEWALK, _is_road(cloud.label))
    )
    roads_m = np.flatnonzero((road > walk) & (road >= 5)) * BIN_M - ACROSS_M
    paved = (walk > 0.8 * road) & (walk >= 5) & (walk > 0.3 * ndimage.maximum_filter1d(walk, 21))
    runs = [run for (run,) in ndimage.find_objects(ndimage.label(ndimage.binary_closing(paved, np.ones(3)))[0])]
    found: dict[str, Band] = {}
    for run in sorted(runs, key=lambda run: abs(run.start + run.stop - count)):
        right_m, left_m = run.start * BIN_M - ACROSS_M, run.stop * BIN_M - ACROSS_M
        if left_m - right_m > 0.55 and walk[run].sum() >= LEAST_POINTS:
            near_m = roads_m[(roads_m > right_m - 6) & (roads_m < left_m + 6)]
            to_road = 1 if 2 * np.sum(near_m > right_m) >= len(near_m) else -1
            found.setdefault("right" if to_road > 0 else "left", Band(right_m, left_m, to_road))
    return found


def fit(cloud: Cloud, band: Band) -> Surface | None:
    """None if too little of it was seen, or the scans do not agree on it."""
    inside = (cloud.y > band.right_m + BIN_M) & (cloud.y < band.left_m - BIN_M)
    ground = cloud.where(inside & ((cloud.label == SIDEWALK) | _is_road(cloud.label)))
    ground = Cloud(*(column[:: 1 + len(ground.x) // MOST_POINTS] for column in ground))
    middle_m, slices, walk = (band.right_m + band.left_m) / 2, _slices(ground.x), ground.label == SIDEWALK
    y, across = ground.y - middle_m, 0.0
    for tolerance_m in (0.08, 0.04, 0.02, 0.012):
        profile_m = medians(slices, ground.z - across * y, len(ALONG_M), 4)
        off_m = ground.z - across * y - profile_m[slices]
        if (used := walk & (np.abs(off_m) < tolerance_m)).sum() < LEAST_POINTS / 2:
            return None
        across += float(np.polyfit(y[used], off_m[used], 1)[0])
    # Scans that disagree about the ground would make steps and obstacles of it.
    scattered = medians(slices, np.nan_to_num(np.abs(off_m)), len(ALONG_M), 4) > LEVEL_M
    apart = walk & (np.abs(off_m) > LEVEL_M)
    if scattered.mean() > 0.1 or apart.sum() > 0.35 * walk.sum() or np.mean(off_m[walk] > 3 * LEVEL_M) > 0.06:
        return None
    profile_m[scattered] = np.nan
    # The views from before and from after differ by the trajectory's errors; what they share is the mount's.
    halves = [used & (ground.time_s < 0), used & (ground.time_s >= 0)]
    slopes = [np.polyfit(y[half], off_m[half], 1)[0] for half in halves if half.sum() > 30]
    error = 0.002 + np.ptp(slopes) / 2 + 0.0015 / y[used].std() + 0.01 * (1 - used.sum() / walk.sum())
    is_road = np.bincount(slices, ~walk, len(ALONG_M)) > 0.7 * np.bincount(slices, minlength=len(ALONG_M))
    return Surface(profile_m, across, middle_m, is_road, float(error))


def slopes(surface: Surface) -> dict[str, Measure]:
    metre = round(1 / BIN_M)
    rises = (surface.profile_m[metre:] - surface.profile_m[:-metre])[OWN[metre // 2 : -metre // 2]]
    found = {"cross_slope_percent": Measure.about(100 * abs(surface.across), 100 * surface.error)}
    if len(rises := rises[np.isfinite(rises)]) >= metre:
        spread = np.median(np.abs(rises - np.median(rises)))
        found["slope_percent"] = Measure.about(100 * abs(np.median(rises)), 100 * (0.004 + 2 * spread))
    return found


def step(surface: Surface) -> tuple[str, Measure, float] | None:
    """The highest step along the way, and its x. Where the way meets a road, it is a kerb with no ramp."""
    seen = np.flatnonzero(np.isfinite(surface.profile_m))
    if OWN[seen].sum() < 0.8 * OWN.sum():
        return None
    before, after = seen[:-2], seen[2:]  # the slice between them holds some of both levels
    rises_m, runs_m = surface.profile_m[after] - surface.profile_m[before], ALONG_M[after] - ALONG_M[before]
    grades = rises_m / runs_m
    jumps_m = np.abs(rises_m - ndimage.median_filter(grades, 9, mode="mirror") * runs_m)
    worst = int(np.argmax(jumps_m * OWN[seen[1:-1]]))
    crossing = surface.is_road[max(0, before[worst] - 5) : after[worst] + 6].sum() >= 3
    error_m = 0.008 + 0.004 * abs(surface.middle_m) + 2 * np.median(jumps_m) + 0.1 * (runs_m[worst] - 2 * BIN_M)
    measure = Measure.about(jumps_m[worst], error_m)
    return "crossing_kerb_m" if crossing else "step_m", measure, float(ALONG_M[seen[worst + 1]])


def kerb(cloud: Cloud, above_m: np.ndarray, band: Band) -> tuple[Measure, tuple[float, float] | None]:
    """The kerb's median height over the gutter, and the place of a ramp in it."""
    out_m = cloud.y * band.to_road
    inner_m = max(band.right_m * band.to_road, band.left_m * band.to_road)
    low = (np.abs(cloud.x) < STRETCH_M / 2) & (above_m < 0.06) & (above_m > -0.4) & (out_m > inner_m - 0.6)
    if (road := low & _is_road(cloud.label) & (above_m < -LEVEL_M)).sum() < 50:
        return Measure(), None
    gutter_m = np.percentile(out_m[road], 3)
    if (top := low & (np.abs(above_m) < LEVEL_M) & (np.abs(out_m - gutter_m + 0.25) < 0.4)).sum() < 30:
        return Measure(), None
    beyond_m = out_m - np.percentile(out_m[top], 98)
    road &= (beyond_m > 0.15) & (beyond_m < 1.5)
    count = round(STRETCH_M / KERB_BIN_M)
    bins = ((cloud.x + STRETCH_M / 2) / KERB_BIN_M).astype(int).clip(0, count - 1)
    if road.sum() < 50:
        return Measure(), None
    level_m = above_m[road] - medians(bins[road], above_m[road], count, 1)[bins[road]]
    camber = np.clip(np.polyfit(beyond_m[road], level_m, 1)[0], -0.06, 0.06)
    stone = low & (beyond_m > -0.15) & (beyond_m < -0.03)
    tops_m = medians(bins[stone], above_m[stone], count, 3)
    heights_m = tops_m - medians(bins[road], above_m[road] - camber * beyond_m[road], count, 4)
    dropped = ndimage.binary_opening((heights_m < RAMP_LIP_M) & (tops_m < -RAMP_DROP_M), np.ones(2))
    ramp = (float(cloud.x[stone & dropped[bins]].mean()), float(gutter_m * band.to_road)) if dropped.any() else None
    if len(raised_m := heights_m[np.isfinite(heights_m) & ~dropped]) < 3:
        return Measure(), ramp
    return Measure.about(np.median(raised_m), 0.008 + raised_m.std()), ramp
