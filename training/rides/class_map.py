"""What a section of the survey's map is sure of, as classes: of its ground, and of what stands on it for good."""

import math

import numpy as np

from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import BACKGROUND, BIKE_LANE, CAR, ROAD, SIDEWALK
from deltarig.survey.street_map import CELL_M, LEDGE_M, ON_GROUND_M, StreetMap
from deltarig.survey.things import LAYER_M, LAYERS, State
from deltarig.training.rides.ground import ground_classes

GROUND = [ROAD, SIDEWALK, BIKE_LANE]
NAMED = [BACKGROUND, CAR]  # the model mistakes poles, people and bicycles for each other in every scan alike
SURE_VOTES = 0.8
TALLEST_M = LAYERS * LAYER_M
TILT_RAD = 0.002  # by which a scan may lie askew in the map


class ClassMap:
    """Places are in the ride's world. What stands is kept in voxels, each a cell of the map wide and a layer high."""

    def __init__(self, street: StreetMap) -> None:
        self.street, self.ground = street, ground_classes(street)
        raised = np.flatnonzero((street.state == State.FIXED) & (street.above_m > LEDGE_M))
        self._keys, voxel = np.unique(_keys(street.cells[raised], street.above_m[raised]), return_inverse=True)
        label = street.label[raised]
        label[np.isin(label, GROUND)] = BACKGROUND
        points = np.bincount(voxel)
        self.things = np.full(len(points), UNKNOWN, np.uint8)  # the class of each voxel
        for each in NAMED:
            self.things[np.bincount(voxel, label == each) > SURE_VOTES * points] = each
        sums_m = np.column_stack([np.bincount(voxel, axis[raised]) for axis in street.xyz_m])
        self.things_m = sums_m / points[:, None] + street.corner_m  # the middle of each voxel's points

    def cells(self, places_m: np.ndarray) -> np.ndarray:
        """Number the cells under places [..., 3]. Those outside the map get its border."""
        return np.ravel_multi_index(self.street.cell(places_m - self.street.corner_m), self.street.shape)

    def above_m(self, places_m: np.ndarray) -> np.ndarray:
        """Tell how high places [..., 3] are over the ground. NaN outside the map."""
        within_m = places_m - self.street.corner_m
        inside = ((within_m[..., :2] >= 0) & (within_m[..., 1::-1] < np.multiply(self.street.shape, CELL_M))).all(-1)
        return np.where(inside, within_m[..., 2] - self.street.ground_m.ravel()[self.cells(places_m)], math.nan)

    def classes_at(self, places_m: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        """Class N x 3 returns of a scan, each so far from the lidar. What was only passing is `UNKNOWN`."""
        cells, above_m = self.cells(places_m), self.above_m(places_m)
        on_ground = np.abs(above_m) < ON_GROUND_M + TILT_RAD * range_m
        classes = np.where(on_ground, self.ground.ravel()[cells], np.uint8(UNKNOWN))
        stays, voxels = self._voxels_at(cells, above_m)
        classes[stays] = self.things[voxels]
        return classes

    def is_passing(self, places_m: np.ndarray) -> np.ndarray:
        """Tell which of N x 3 returns are over the ground where nothing stands for good."""
        above_m = self.above_m(places_m)
        return (above_m > LEDGE_M) & (above_m < TALLEST_M) & ~self._voxels_at(self.cells(places_m), above_m)[0]

    def _voxels_at(self, cells: np.ndarray, above_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tell which places lie in a voxel, and the numbers of those voxels."""
        keys = np.where((above_m > LEDGE_M) & (above_m < TALLEST_M), _keys(cells, np.nan_to_num(above_m)), -1)
        stays = np.isin(keys, self._keys)
        return stays, np.searchsorted(self._keys, keys[stays])


def _keys(cells: np.ndarray, above_m: np.ndarray) -> np.ndarray:
    return np.asarray(cells * LAYERS + (above_m / LAYER_M).astype(int).clip(0, LAYERS - 1))
