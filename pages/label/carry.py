"""Carry labels from one view to another. What is in doubt stays unknown: a wrong label costs more than none."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from scipy.spatial import KDTree

from deltarig.core.settings import Lens
from deltarig.offline.calibration.camera import unhidden
from deltarig.offline.geometry import pixels_of
from deltarig.offline.labels.folder import UNKNOWN

FLOW_WIDTH_PX = 320
ROUND_TRIP_PX = 2.0  # how far the flow there and back may miss
BORDER_SHARE = 0.006  # of a picture's width, to each side of the border between two classes
SAME_PLACE_M = 0.3
VOTERS = 4  # the neighbours that must agree on a point's class
PATH_HALF_WIDTH_M, PATH_HEIGHT_M = 0.25, 0.06


def without_borders(classes: np.ndarray) -> np.ndarray:
    square = np.ones((2 * max(1, round(BORDER_SHARE * classes.shape[1])) + 1,) * 2, np.uint8)
    return np.where(cv2.erode(classes, square) == cv2.dilate(classes, square), classes, UNKNOWN).astype(np.uint8)


def along_video(classes: np.ndarray, first: np.ndarray, others: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the classes of the first RGB picture in each of the others, by optical flow from one to the next."""
    size = FLOW_WIDTH_PX, round(FLOW_WIDTH_PX * first.shape[0] / first.shape[1])
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    sure = without_borders(classes)

    def grey(rgb: np.ndarray) -> np.ndarray:
        return cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)

    here = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1).astype(np.float32)
    origin = (here + 0.5) * np.divide(classes.shape[::-1], size, dtype=np.float32)  # of each pixel, in the first
    before = grey(first)
    for now in map(grey, others):
        back, forth = (flow.calc(*pair, None) for pair in ((now, before), (before, now)))  # type: ignore[call-overload]
        before = now
        origin = _sampled(origin, here + back)
        origin[~(np.linalg.norm(back + _sampled(forth, here + back), axis=-1) < ROUND_TRIP_PX)] = np.nan
        columns, rows = cv2.resize(origin, classes.shape[::-1]).transpose(2, 0, 1)
        found = ~np.isnan(rows)
        carried = np.full_like(classes, UNKNOWN)
        carried[found] = sure[rows[found].astype(int), columns[found].astype(int)]
        yield carried


def _sampled(field: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(field, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderValue=(np.nan, np.nan))


def onto_points(classes: np.ndarray, lens: Lens, xyz_m: np.ndarray) -> np.ndarray:
    """Look up a picture's classes for N x 3 points in its camera's frame."""
    seen = unhidden(xyz_m, lens, classes.shape)
    columns, rows = np.rint(pixels_of(lens, xyz_m[seen])).astype(int).T
    found = np.full(len(xyz_m), UNKNOWN, np.uint8)
    found[seen] = without_borders(classes)[rows, columns]
    return found


def between_clouds(classes: np.ndarray, from_m: np.ndarray, to_m: np.ndarray) -> np.ndarray:
    """Give each point the class of its nearest neighbours in the other cloud, if there are some and they agree."""
    _, nearest = KDTree(from_m).query(to_m, VOTERS, distance_upper_bound=SAME_PLACE_M)
    votes = np.append(classes, UNKNOWN)[nearest]
    return np.where((votes == votes[:, :1]).all(axis=1), votes[:, 0], UNKNOWN).astype(np.uint8)


def on_path(xyz_m: np.ndarray, path_m: np.ndarray) -> np.ndarray:
    """Tell which points are ground that the wheels went over. The path has a point every few centimetres."""
    squeeze = 1 / np.array([PATH_HALF_WIDTH_M, PATH_HALF_WIDTH_M, PATH_HEIGHT_M])
    return np.isfinite(KDTree(path_m * squeeze).query(xyz_m * squeeze, distance_upper_bound=1)[0])
