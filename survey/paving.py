"""Tell paving from road and grass: by the model's votes, and by how bright this street's own paving and grass are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deltarig.survey.images import averaged, opened, summed
from deltarig.survey.ribbon import Ribbon

# The model hardly ever calls a road sidewalk, but often the reverse. So a small share of its votes is enough.
AGAINST_ROAD = 0.15
# Brightness is the logarithm of reflectivity. Grass is bright to a lidar, though some paving is as bright.
ALIKE, BRIGHTER, FAR_BRIGHTER = 0.1, 0.15, 0.3
LEAST_CELLS = 200  # that show what grass or paving looks like
BAND_ROWS, BAND_COLUMNS, GRASS_VOTES = 201, 21, 0.05  # a bright band is grass if it has this share of votes for that


class Paving(NamedTuple):
    """Images of a ribbon."""

    evidence: np.ndarray  # from 1 for sidewalk to -1 for other ground, and 0 where none was seen
    is_verge: np.ndarray  # neither road nor sidewalk
    is_doubtful: np.ndarray  # a patch that may be no paving
    like_grass: np.ndarray  # as bright as the grass nearby

    @classmethod
    def of(cls, ribbon: Ribbon) -> Paving:
        walk, road, other = (summed(each, 5, 3) for each in ribbon.votes)
        paved = evidence(walk, road, other)
        is_verge = (paved < 0) & (other > road)
        brightness = averaged(ribbon.brightness, ribbon.is_open, 9, 7)
        grass, paving = (_usual(brightness[own & ribbon.is_open]) for own in (is_verge, paved > 0.9))
        if grass - paving > BRIGHTER:
            # A mown verge is flat, and the model takes most of it for sidewalk.
            is_bright = opened(brightness > (grass + paving) / 2, 5, BAND_COLUMNS) & (paved != 0)
            share = other / (walk + road + other + 1e-6)
            is_grass = is_bright & (averaged(share, is_bright & ribbon.is_open, BAND_ROWS, BAND_COLUMNS) > GRASS_VOTES)
            paved, is_verge = np.where(is_grass, -1, paved), is_verge | is_grass
        is_doubtful = opened(is_verge | (brightness > paving + FAR_BRIGHTER), 7, BAND_COLUMNS)
        return cls(paved, is_verge, is_doubtful, np.abs(brightness - grass) < ALIKE)


def evidence(walk: np.ndarray, road: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Turn the model's votes into evidence: from 1 for sidewalk to -1 for other ground, and 0 where there are none."""
    against_road = (walk - AGAINST_ROAD * (walk + road)) / (AGAINST_ROAD * (walk + road) + 1e-6)
    against_other = 2 * (walk + road - other) / (walk + road + other + 1e-6)
    return np.asarray(np.minimum(against_road, against_other).clip(-1, 1) * (walk + road + other > 0.5))


def _usual(brightness: np.ndarray) -> float:
    return float(np.median(brightness)) if len(brightness) >= LEAST_CELLS else np.nan
