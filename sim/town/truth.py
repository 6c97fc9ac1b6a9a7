"""The true value of all that a survey measures, in each section of a town's sidewalks.

It is read off the solids that rays are cast at. Each value is a range, whose ends differ only where the measure can
fairly be taken in two ways:

| measure | from | to |
| --- | --- | --- |
| `width_m`, `clear_width_m` | without the paving that crosses a verge at a lowered kerb | with it |
| `headroom_m` | over what is 10 cm from edges and standing things | over what is 30 cm from them |
| `kerb_m` | as it is | as it would be if it were not lowered |
| `step_m` | the least across the walkway | the most |
| `crossing_kerb_m` | the lowest kerb of a corner or crossing | the kerb in this section |
| `slope_percent`, `cross_slope_percent` | at a corner, which is crossed any way: 0 | the steepest way's |
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial import KDTree

from deltarig.sim.town.block import FLARE_M, Block
from deltarig.sim.town.hazards import STEPS_M
from deltarig.sim.town.ride import Town
from deltarig.sim.town.room import Room
from deltarig.sim.town.sections import SECTION_M, Sections
from deltarig.sim.town.sidewalks import Ramp, Sidewalk

REACH_M = 18.0  # over the widest street, from the back of one sidewalk to the kerb of the other
HEAD_MARGINS_M = 0.1, 0.3
SHARES = np.linspace(0.05, 0.95, 7)  # of the way across the walkway, at which its height is taken
SLOPE_ROWS = 11


class TrueRamp(NamedTuple):
    kind: str  # "corner", "crossing" or "driveway"
    rows: range  # of `Truth`, in which its kerb is down
    measures: dict[str, float]


class Truth(NamedTuple):
    """A row for each section, sidewalk after sidewalk."""

    sections: Sections
    sidewalk: np.ndarray  # a number that the rows of one side or corner share
    middle_m: np.ndarray  # [N, 3], of the paving; the kerb where there is none
    is_paved: np.ndarray
    is_corner: np.ndarray
    ranges: dict[str, np.ndarray]  # [N, 2] by measure; NaN where there is nothing to measure
    ramps: list[TrueRamp]


def truth_near(town: Town, places_m: np.ndarray) -> Truth:
    """Work out the truth of each side and corner that comes within `REACH_M` of these places [N, 3]."""
    near, rows = KDTree(places_m[:, :2]), 0
    parts: list[Truth] = []
    ramps: list[TrueRamp] = []
    for block in town.blocks:
        for sidewalk in block.sidewalks:
            if near.query(sidewalk.kerb_m[:, :2])[0].min() < REACH_M:
                part = _truth_of(town, block, sidewalk, len(parts))
                ramps += [
                    each._replace(rows=range(rows + each.rows.start, rows + each.rows.stop)) for each in part.ramps
                ]
                rows += len(part.sidewalk)
                parts.append(part)
    sections, *columns, ranges, _ = zip(*parts, strict=True)
    return Truth._make(
        [
            Sections(*map(np.concatenate, zip(*sections, strict=True))),
            *map(np.concatenate, columns),
            {name: np.concatenate([each[name] for each in ranges]) for name in ranges[0]},
            ramps,
        ]
    )


def _truth_of(town: Town, block: Block, sidewalk: Sidewalk, number: int) -> Truth:
    sections = Sections.of(block, sidewalk)
    count = len(sections.back_m)
    is_lowered = np.zeros(count, bool)
    for ramp in sidewalk.ramps:
        is_lowered[sections.rows_of(ramp, FLARE_M)] = True
    front_m = sections.walkway_m if sidewalk.has_verge else np.zeros(count)
    fronts_m, room = (front_m, np.where(is_lowered, 0, front_m)), Room(sections, block.solids)
    ends = {
        "width_m": [sections.back_m - each for each in fronts_m],
        "clear_width_m": [room.clear_width_m(each) for each in fronts_m],
        "headroom_m": [room.headroom_m(*each) for each in zip(fronts_m[::-1], HEAD_MARGINS_M, strict=True)],
        **_kerb(town, sections, sidewalk, is_lowered),
        **_surface(town, sections, sidewalk),
    }
    ranges = {name: np.column_stack(each) for name, each in ends.items()}
    middle_m = sections.places_m((front_m + sections.back_m) / 2)
    if not sidewalk.is_paved:
        ranges, middle_m = {name: np.full((count, 2), np.nan) for name in ranges}, sections.kerb_m
    flags = np.full(count, sidewalk.is_paved), np.full(count, sidewalk.is_corner)
    ramps = [_ramp(sections, ramp) for ramp in sidewalk.ramps]
    return Truth(sections, np.full(count, number), middle_m, *flags, ranges, ramps)


def _heights_m(town: Town, sections: Sections, offsets_m: np.ndarray | float) -> np.ndarray:
    """Find the ground's height at an offset in each section, by a ray from just above the highest step."""
    return town.world.heights_m(np.add(sections.places_m(offsets_m), (0, 0, STEPS_M[1] + 0.03)))


def _kerb(town: Town, sections: Sections, sidewalk: Sidewalk, is_lowered: np.ndarray) -> dict[str, list[np.ndarray]]:
    kerb_m, rows = _heights_m(town, sections, 0.008) - _heights_m(town, sections, -0.008), np.arange(len(is_lowered))
    full_m = np.full(len(rows), sidewalk.kerb_height_m.max())
    if not is_lowered.all():
        full_m = np.interp(rows, rows[~is_lowered], kerb_m[~is_lowered])
    crossings = [sections.rows_of(ramp, FLARE_M) for ramp in sidewalk.ramps if ramp.kind == "crossing"]
    lowest_m = np.full(len(rows), np.nan)
    for own in [slice(None)] if sidewalk.is_corner else crossings:
        lowest_m[own] = kerb_m[own].min()
    here_m = np.where(np.isnan(lowest_m), np.nan, kerb_m)
    return {"kerb_m": [kerb_m, np.maximum(kerb_m, full_m)], "crossing_kerb_m": [lowest_m, here_m]}


def _surface(town: Town, sections: Sections, sidewalk: Sidewalk) -> dict[str, list[np.ndarray]]:
    """Find the walkway's steps, and its slopes without them."""
    width_m = sections.back_m - sections.walkway_m
    offsets_m = [sections.walkway_m + share * width_m for share in SHARES]
    heights_m = np.column_stack([_heights_m(town, sections, each) for each in offsets_m])
    across = 100 * np.abs(np.polyfit(SHARES, heights_m.T, 1)[0]) / width_m
    rises_m = np.diff(heights_m, axis=0, append=2 * heights_m[-1:] - heights_m[-2:-1])
    usual_m = median_filter(rises_m, (SLOPE_ROWS, 1), mode="mirror")
    runs_m = np.linalg.norm(np.gradient(sections.places_m(np.mean(offsets_m, axis=0))[:, :2], axis=0), axis=1)
    along, steps_m = 100 * np.abs(usual_m.mean(axis=1)) / runs_m, np.abs(rises_m - usual_m)
    if sidewalk.is_corner:  # which has no steps, and whose sections run together at its back
        zero, steepest = np.zeros(len(along)), np.hypot(across, 100 * np.abs(sidewalk.slope).max())
        return {"step_m": [zero, zero], "slope_percent": [zero, steepest], "cross_slope_percent": [zero, steepest]}
    return {
        "step_m": [steps_m.min(axis=1), steps_m.max(axis=1)],
        "slope_percent": [along, along],
        "cross_slope_percent": [across, across],
    }


def _ramp(sections: Sections, ramp: Ramp) -> TrueRamp:
    """Measure a ramp in its middle. Its width is that of the lowered kerb, and its landing is the walkway behind it."""
    rows = range(len(sections.back_m))[sections.rows_of(ramp)]
    middle = rows[len(rows) // 2]
    near = sections.at([middle - 5, middle, middle + 5])
    before_m, _, after_m = near.places_m(near.walkway_m / 2)
    measures = {
        "slope_percent": 100 * abs(near.heights_m[1, 0] - near.kerb_m[1, 2]) / near.walkway_m[1],
        "cross_slope_percent": 100 * abs(after_m[2] - before_m[2]) / math.dist(before_m[:2], after_m[:2]),
        "width_m": (len(rows) - 1) * SECTION_M,
        "lip_m": ramp.lip_m,
        "landing_m": near.back_m[1] - near.walkway_m[1],
    }
    return TrueRamp(ramp.kind, rows, {name: float(value) for name, value in measures.items()})
