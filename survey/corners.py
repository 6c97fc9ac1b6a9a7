"""Follow a kerb round the corner where its sidewalk ends at another road."""

from __future__ import annotations

from itertools import product

import numpy as np

from deltarig.survey import paving
from deltarig.survey.images import summed
from deltarig.survey.line import STEP_M, Line
from deltarig.survey.street_map import StreetMap

BACK_M = 7.0  # from where a sidewalk seems to end, to where its kerb is surely straight
STRAIGHTS_M, RADII_M, TURNS_DEG = np.arange(0, 9.1, 0.5), (1.0, 2.0, 3.0, 4.0, 5.0, 6.5, 8.0), (60, 75, 90, 105)
AROUND_M, RAMP_WITHIN_M = 1.5, 4.0  # of straight kerb at each end of an arc: what is fitted, and where a ramp may be
SPACING_M = 0.25
OFFSETS_M = np.array([0.3, 0.6])
LEAST_FIT = 0.45


def corner(street: StreetMap, front_m: np.ndarray, outwards: int) -> Line | None:
    """Try arcs at the end of a sidewalk's front (N x 2), for the one with most paving inside it and road outside."""
    front = Line(front_m, 1.5)
    start_m = max(front.length_m - BACK_M, min(2.0, front.length_m / 2))
    before_m, here_m = front.place_m([max(0.0, start_m - 4), start_m], 0) @ (1, 1j)
    forward = (here_m - before_m) / abs(here_m - before_m)
    walk, road, other = (summed(each, 3, 3) for each in (street.walk, street.road, street.other))
    paved = paving.evidence(walk, road, other)
    is_road = (paved < 0) & (road > other)

    best_fit, best_m = LEAST_FIT, None
    for radius_m, turn_deg in product(RADII_M, TURNS_DEG):
        arc_m, ahead = _arc(radius_m, np.radians(turn_deg), outwards, AROUND_M)
        kerbs_m = here_m + forward * (STRAIGHTS_M[:, None] + arc_m)
        across_m = (forward * ahead * 1j * outwards)[:, None] * OFFSETS_M
        inside, outside = (street.cell(_xy(kerbs_m[..., None] + sign * across_m)) for sign in (1, -1))
        fits = np.minimum(paved[inside].mean(axis=(1, 2)), (1.0 * is_road - (paved > 0))[outside].mean(axis=(1, 2)))
        if fits.max() > best_fit:
            arc_m = _arc(radius_m, np.radians(turn_deg), outwards, RAMP_WITHIN_M)[0]
            best_fit, best_m = fits.max(), here_m + forward * (STRAIGHTS_M[np.argmax(fits)] + arc_m)
    return None if best_m is None else Line(_xy(best_m), 3 * STEP_M)


def _arc(radius_m: float, turn_rad: float, outwards: int, straight_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the places and directions, as complex numbers, of a kerb that runs along x and then turns outwards."""
    along_m = np.arange(-straight_m, radius_m * turn_rad + straight_m, SPACING_M)
    ahead = np.exp(1j * outwards * (along_m / radius_m).clip(0, turn_rad))
    return np.cumsum(ahead) * SPACING_M - straight_m, ahead


def _xy(places_m: np.ndarray) -> np.ndarray:
    return np.stack([places_m.real, places_m.imag], axis=-1)
