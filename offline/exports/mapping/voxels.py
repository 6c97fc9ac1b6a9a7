"""The part of a map that is still within the lidar's reach: a point for each voxel."""

import numpy as np
from scipy.ndimage import minimum_filter

from deltarig.offline.calibration import Calibration
from deltarig.offline.geometry import moved
from deltarig.offline.readers.camera import Picture
from deltarig.perception.sidewalk_classes import CLASSES

VOXEL_M = 0.1
KEY_BITS = 21  # for each axis; keys repeat only after 200 km
PAINT_M = 20.0
CELL_PX = 4  # of the picture, in which the nearest point hides the others
MOST_REACH = 16  # cells
HIDDEN_M = 0.3  # behind that point, plus 30% of the distance, since the ground is seen at a grazing angle
PRIVATE = [CLASSES.index(name) for name in ("person", "car", "bicycle")]
POINT = np.dtype(
    [
        ("key", "i8"),
        ("xyz_m", "f8", 3),
        ("range_m", "f4"),  # from which it was measured
        ("painted_m", "f4"),  # from which it was coloured; infinite if it was not
        ("rgb", "u1", 3),
        ("reflectivity", "u1"),
        ("label", "i1"),  # a place in CLASSES, or -1
    ],
    align=True,
)


class Voxels:
    def __init__(self) -> None:
        self.points = np.empty(0, POINT)  # in order of key

    def add(self, xyz_m: np.ndarray, range_m: np.ndarray, reflectivity: np.ndarray, label: np.ndarray) -> None:
        """Add a scan's points. A voxel keeps the return from the nearest scan, whose place and class are the surest."""
        cells = np.floor(xyz_m / VOXEL_M).astype(np.int64) % (1 << KEY_BITS)
        keys, first = np.unique(cells @ (1 << KEY_BITS * np.arange(3)), return_index=True)
        held = np.append(self.points["key"], -1)  # no key is negative
        before = held[:-1].searchsorted(keys)
        unseen = held[before] != keys
        fresh = np.zeros(unseen.sum(), POINT)
        fresh["key"], fresh["range_m"], fresh["painted_m"] = keys[unseen], np.inf, np.inf
        # As plain bytes, which NumPy copies many times faster than fields.
        rows = np.dtype((np.void, POINT.itemsize))
        self.points = np.insert(self.points.view(rows), before[unseen], fresh.view(rows)).view(POINT)
        places = before + unseen.cumsum() - unseen
        nearer = range_m[first] < self.points["range_m"][places]
        places, first = places[nearer], first[nearer]
        for name, values in {"xyz_m": xyz_m, "range_m": range_m, "reflectivity": reflectivity, "label": label}.items():
            self.points[name][places] = values[first]

    def paint(
        self, picture: Picture, camera_from_world: np.ndarray, calibration: Calibration, scan_m: np.ndarray
    ) -> None:
        """Colour what the picture shows, and shows from nearer than any before.

        Only the scan of that moment, `scan_m` in the world, can hide a point: the map has trails of all that moved.
        """
        rgb, camera = picture.left, picture.record.channel.stream
        seen, row, column, depth_m = _in_view(moved(camera_from_world, self.points["xyz_m"]), camera, calibration)
        lens = calibration.lens(camera)
        assert lens  # or nothing would have been projected
        _, *in_scan = _in_view(moved(camera_from_world, scan_m), camera, calibration)
        nearest_m = _nearest_m(rgb.shape, lens.fx_px, *in_scan)
        better = depth_m < 1.3 * nearest_m[row // CELL_PX, column // CELL_PX] + HIDDEN_M
        better &= depth_m < self.points["painted_m"][seen]
        better &= ~picture.hidden[row, column]
        rider = calibration.rider_mask(camera)
        if rider is not None and rider.shape == rgb.shape[:2]:
            better &= ~rider[row, column]
        self.points["rgb"][seen[better]] = rgb[row[better], column[better]]
        self.points["painted_m"][seen[better]] = depth_m[better]

    def take_beyond(self, at_m: np.ndarray, reach_m: float) -> np.ndarray:
        """Remove and return the points that are further away. Those of people and vehicles lose their colour."""
        far = np.linalg.norm(self.points["xyz_m"] - at_m, axis=1) > reach_m
        taken, self.points = self.points.compress(far), self.points.compress(~far)
        taken["painted_m"][np.isin(taken["label"], PRIVATE)] = np.inf
        return taken


def _in_view(xyz_m: np.ndarray, camera: str, calibration: Calibration) -> tuple[np.ndarray, ...]:
    """Pick the points of a camera's frame that lie in its picture, and near. Return them, rows, columns and depths."""
    ahead = np.flatnonzero((xyz_m[:, 0] > 0) & (xyz_m[:, 0] < PAINT_M))
    pixels, visible = calibration.project(camera, xyz_m[ahead])
    column, row = np.rint(pixels[visible]).astype(int).T
    return ahead[visible], row, column, xyz_m[ahead[visible], 0]


def _nearest_m(
    shape: tuple[int, ...], focal_px: float, row: np.ndarray, column: np.ndarray, depth_m: np.ndarray
) -> np.ndarray:
    """Find the least depth in each cell of a picture. A point covers as many as a voxel, so near walls have no gaps."""
    nearest_m = np.full((shape[0] // CELL_PX + 1, shape[1] // CELL_PX + 1), np.inf)
    reaches = np.minimum(np.rint(0.6 * VOXEL_M * focal_px / CELL_PX / depth_m), MOST_REACH).astype(int)
    for reach in np.unique(reaches):
        layer_m, these = np.full_like(nearest_m, np.inf), reaches == reach
        np.minimum.at(layer_m, (row[these] // CELL_PX, column[these] // CELL_PX), depth_m[these])
        nearest_m = np.minimum(nearest_m, minimum_filter(layer_m, 2 * reach + 1))
    return nearest_m
