"""What the rays of some looks tell of a place: that something is there, or that it is empty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deltarig.kernels.street_map import add_sightings, range_image
from deltarig.survey.looks import Look

REACH_M = 13.0  # from further off, a thin post may stand between two rays
LEAST_IN_ROW, LEAN_ROWS = 8, 3


class Rays(NamedTuple):
    origin_m: np.ndarray
    image: np.ndarray  # see `range_image`
    top_row: int  # the highest that has returns

    @classmethod
    def of(cls, look: Look) -> Rays:
        image = range_image(look.offsets_m)
        rows = np.flatnonzero(np.count_nonzero(image, axis=1) >= LEAST_IN_ROW)
        return cls(look.origin_m, image, int(rows.max(initial=0)))


class Sight:
    """Places are given from `corner_m` of the world."""

    def __init__(self, rays: Sequence[Rays], corner_m: np.ndarray) -> None:
        self._rays, self._corner_m = rays, corner_m
        self._top_row = int(np.median([each.top_row for each in rays])) - LEAN_ROWS

    def counts(self, places_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count the looks whose rays ended at each of N x 3 places, and those whose rays went through."""
        counts, places_m = np.zeros((len(places_m), 2), np.int32), np.ascontiguousarray(places_m, np.float32)
        for rays in self._rays:
            add_sightings(rays.image, rays.origin_m - self._corner_m, self._top_row, places_m, REACH_M, counts)
        return counts[:, 0], counts[:, 1]

    def is_empty(self, places_m: np.ndarray) -> np.ndarray:
        """Tell which of places [..., 3] were seen to be empty."""
        ended, through = self.counts(places_m.reshape(-1, 3))
        return np.asarray((through >= 2) & (through > 2 * ended)).reshape(places_m.shape[:-1])
