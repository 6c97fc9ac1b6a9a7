"""The street's map along one line, straightened out and in finer cells."""

from __future__ import annotations

import math
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from deltarig.kernels.street_map import along_line
from deltarig.perception.sidewalk_classes import CAR
from deltarig.survey.images import closed, grown, opened, summed
from deltarig.survey.line import STEP_M, Line
from deltarig.survey.street_map import LEDGE_M, ON_GROUND_M, StreetMap, ground_classes
from deltarig.survey.things import State

ALONG_M, ACROSS_M = STEP_M, 0.02  # the size of a cell
SQUARES = round(ALONG_M / ACROSS_M)  # rows of an image with square cells, for each row of the others
BEFORE_M = 3.5  # it reaches so far towards the road
IN_THE_WAY_M, SKY_M = 1.5, 3.0  # what is lower than the first stands, and up to the second it hangs
LEAST_POINTS = 4  # in 10 cm by 10, of a thing
DOOR_M = 0.6  # at this height no ray goes through a car
ON_FACE, NEAR_FACE = 0.85, 0.5


class Ribbon:
    """Images have a row for each 10 cm along the line, and a column for each 2 cm away from the road.

    `outwards` is 1 if the road lies to the line's right, and else -1. The ribbon ends `depth_m` behind the line.
    """

    def __init__(self, street: StreetMap, line: Line, outwards: int, depth_m: float) -> None:
        self.street, self.line, self.outwards = street, line, outwards
        self.shape = len(line.places_m) - 1, 10 * round((BEFORE_M + depth_m) / ACROSS_M / 10)
        self._gather(depth_m)
        is_fixed = self.state == State.FIXED
        self.stands = (self.above_m > LEDGE_M) & (self.above_m < IN_THE_WAY_M)  # of each point
        faces = self._faces(self.stands & is_fixed)
        self.solid = faces > ON_FACE  # in square cells
        self.blocked = np.asarray((faces > NEAR_FACE).reshape(self.shape[0], SQUARES, -1).any(axis=1))

        # The street's map takes the top of a kerb for a thing. So low things count as ground, but for people's feet.
        trodden = grown(self.count(self.stands & ~is_fixed), 5, 21).ravel()[self.cells]
        is_low = (self.above_m > -ON_GROUND_M) & (self.above_m <= LEDGE_M)
        is_ground = is_low & (is_fixed | (self.state == State.GROUND) | ~trodden)
        self.ground = np.flatnonzero(is_ground & ~grown(self.blocked, 1, 5).ravel()[self.cells])  # its points
        self.counts = self.count(self.ground)
        self.height_m = self.mean(self.ground, self.z_m[self.ground])  # of the ground, over `base_m`

    @cached_property
    def is_open(self) -> np.ndarray:
        """The cells with ground that nothing stands on or beside. Elsewhere a tyre or a foot may pass for ground."""
        return np.asarray((self.counts > 0) & ~grown(self.count(self.stands & (self.state == State.FIXED)) > 1, 3, 9))

    @cached_property
    def brightness(self) -> np.ndarray:
        """The logarithm of the ground's reflectivity."""
        return self.mean(self.ground, np.log(self.reflectivity[self.ground] + np.float32(4)))

    @cached_property
    def vehicles(self) -> np.ndarray:
        """The cells under parked vehicles, of which only a shell was seen. Where rays went through, there is none."""
        shell = self.count((self.label == CAR) & (self.state == State.FIXED) & (self.above_m > LEDGE_M)) > 0
        tiles = closed(shell, 15, 75)[:, SQUARES // 2 :: SQUARES]
        rows, columns = np.nonzero(tiles)
        places_m = self.place_m(rows + 0.5, (columns + 0.5) * SQUARES) - self.street.corner_m + (0, 0, DOOR_M)
        tiles[rows, columns] = ~self.street.sight.is_empty(places_m)
        return ~grown(~opened(tiles.repeat(SQUARES, axis=1), 9, 45), 3, 9)

    @cached_property
    def votes(self) -> tuple[np.ndarray, ...]:
        """How many of the ground's points the model took for sidewalk, for road, and for anything else."""
        return tuple(self.count(self.ground[each]) for each in ground_classes(self.label[self.ground]))

    def count(self, points: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells[points], minlength=math.prod(self.shape)).reshape(self.shape).astype(np.float32)

    def mean(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return each cell's mean of a value of some points, and 0 where it has none."""
        sums = np.bincount(self.cells[points], values, math.prod(self.shape)).reshape(self.shape)
        return np.asarray(sums / self.count(points).clip(1), np.float32)

    def footprint(self, points: np.ndarray) -> np.ndarray:
        """Return where some points show a thing, in square cells."""
        return self._faces(points) > ON_FACE

    def _faces(self, points: np.ndarray) -> np.ndarray:
        """Return some points' density as a share of the nearest peak. Noise blurs a face, which lies at the peak."""
        rows, columns = SQUARES * self.shape[0], self.shape[1]
        cells = (self.row[points] * SQUARES).astype(int).clip(0, rows - 1) * columns + self.cells[points] % columns
        counts = np.bincount(cells, minlength=rows * columns).reshape(rows, columns).astype(np.float32)
        density = cv2.GaussianBlur(counts, (5, 5), 0.8)
        share = density / cv2.dilate(density, np.ones((5, 5), np.uint8)).clip(1e-6)
        is_stray = density < 0.1 * cv2.dilate(density, np.ones((13, 13), np.uint8))
        return np.asarray(share * (~is_stray & (summed(counts, 5, 5) >= LEAST_POINTS)))

    def place_m(self, row: ArrayLike, column: ArrayLike) -> np.ndarray:
        """Return the ground [..., 3] in the world. A cell's middle lies half a row and half a column on."""
        along_m, out_m = np.multiply(row, ALONG_M), np.multiply(column, ACROSS_M) - BEFORE_M
        xy_m = self.line.place_m(along_m, self.outwards * out_m)
        z_m = self.street.ground_m[self.street.cell(xy_m)]
        return np.asarray(np.concatenate([xy_m, np.expand_dims(z_m, -1)], axis=-1) + self.street.corner_m)

    def row_and_column(self, places_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find where N x 2 or N x 3 places of the street's map lie."""
        guesses = self._nearest[0][self.street.cell(places_m)]
        return self._located(np.ascontiguousarray(places_m.T, np.float32), guesses)

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray]:
        return self.street.nearest(self.line.places_m)

    def _located(self, xyz_m: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        along_m, left_m = along_line(xyz_m, guesses, self.line.table, STEP_M)
        return along_m / np.float32(ALONG_M), (self.outwards * left_m + np.float32(BEFORE_M)) / np.float32(ACROSS_M)

    def _gather(self, depth_m: float) -> None:
        street, (nearest, away_m) = self.street, self._nearest
        near = np.flatnonzero((away_m < max(BEFORE_M, depth_m)).ravel()[street.cells] & (street.above_m < SKY_M))
        row, column = self._located(street.xyz_m.take(near, axis=1), nearest.ravel()[street.cells[near]])
        inside = (row >= 0) & (row < self.shape[0]) & (column >= 0) & (column < self.shape[1])
        own, self.row, self.column = near[inside], row[inside], column[inside]  # with their fractions
        self.cells = self.row.astype(np.int32) * self.shape[1] + self.column.astype(np.int32)
        self.above_m, self.state, self.label, self.look, self.reflectivity = (
            each[own] for each in (street.above_m, street.state, street.label, street.look, street.reflectivity)
        )
        # Heights are told from the line's own, so that a mean along a hill does not depend on where the points fell.
        along_m = (np.arange(self.shape[0]) + 0.5) * ALONG_M
        behind_m = self.line.place_m(along_m[:, None], self.outwards * np.arange(-1.0, 2.0, 0.2))
        levels_m = np.median(street.ground_m[street.cell(behind_m)], axis=1)
        self.base_m = ndimage.gaussian_filter1d(levels_m, 15, mode="nearest")
        self.z_m = street.xyz_m[2, own] - np.interp(self.row, along_m / ALONG_M, self.base_m).astype(np.float32)
