"""What the street model sees where each of the lidar's boxes is."""

from typing import NamedTuple

import numpy as np

from deltarig.core.settings import Lens
from deltarig.offline.geometry import NEAREST_M, moved, pixels_of
from deltarig.perception.model import Model, softmax
from deltarig.perception.objects_detect import Found, inside
from deltarig.perception.sidewalk_classes import BACKGROUND, CAR, OBSTACLE, PERSON, TRAFFIC_LIGHT
from deltarig.perception.street import fitted

SPEAKS_FOR = PERSON, PERSON, CAR  # the street's class for a pedestrian, a cyclist and a vehicle
SPEAK_AGAINST = [BACKGROUND, OBSTACLE, TRAFFIC_LIGHT]  # the ground and other road users are only near a box
GRID = 96, 128  # cells down and across a picture, whichever street model looks at it
HALF_CELLS = 24  # a box that shows in this many cells counts half
LIT_LEVEL = 80  # of 255: a darker box counts less, as the street model takes deep shade for a wall
TEMPERATURE = 2  # softens the chances, so that the second choice for a small, far thing still counts
MARGIN_M, ANKLE_M, IN_FRONT_M = 0.1, 0.15, 0.5


class Evidence(NamedTuple):
    """A value of each for every box."""

    vote: np.ndarray  # from -1, a wall, plant or post for sure, to 1, the box's class for sure
    shown: np.ndarray  # from 0, hidden, black or outside the picture, towards 1, large and lit


class Camera(NamedTuple):
    from_lidar: np.ndarray
    lens: Lens
    eye_px: tuple[int, int]
    rider: np.ndarray | None = None

    def look(self, xyz_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Place lidar points from 0 to 1 across and down the picture, and tell how far ahead. NaN if outside."""
        own_m = moved(self.from_lidar, xyz_m)
        place = (pixels_of(self.lens, own_m) + 0.5) / self.eye_px
        in_view = ((place >= 0) & (place < 1)).all(axis=1) & (own_m[:, 0] > NEAREST_M)
        return place, np.where(in_view, own_m[:, 0], np.nan)


def within(xyz_m: np.ndarray, box: np.ndarray, margin_m: float = MARGIN_M) -> np.ndarray:
    """Find the indices of the points in a box, less the ground that it stands on."""
    near = np.flatnonzero(np.abs(xyz_m[:, 0] - box[0]) < np.hypot(*box[3:5]) / 2 + 2 * margin_m)
    up_m = xyz_m[near, 2] - box[2] + box[5] / 2
    return near[inside(xyz_m[near], box, margin_m) & (up_m > ANKLE_M) & (up_m < box[5] + margin_m)]


def _cells(place: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.ravel_multi_index(tuple((place[:, ::-1] * shape).astype(int).T), shape)


def chances(street: Model, rgb: np.ndarray) -> np.ndarray:
    """Give the chance of each of the street's classes: [row, column, class], on the model's own coarse grid."""
    scores = street.run(fitted(rgb, *street.input_shape[2:])[None] / np.float32(255))[0]
    return softmax(scores.transpose(1, 2, 0) / TEMPERATURE)


def evidence(camera: Camera, rgb: np.ndarray, seen: np.ndarray, xyz_m: np.ndarray, found: Found) -> Evidence:
    """Average the chances `seen` over the returns in the upper two thirds of each box.

    A return counts only if it is the nearest in its cell, and the rider does not cover it. So neither what hides a box
    nor what lies behind it speaks for it. Chances are not taken as odds, so an overconfident model does no more harm.
    """
    place, ahead_m = camera.look(xyz_m)
    in_view = ahead_m > 0
    if camera.rider is not None:
        in_view[in_view] = ~camera.rider.ravel()[_cells(place[in_view], camera.rider.shape)]
    xyz_m, ahead_m, place = xyz_m[in_view], ahead_m[in_view], place[in_view]
    cells, nearest_m = _cells(place, GRID), np.full(np.prod(GRID), np.inf)
    np.minimum.at(nearest_m, cells, ahead_m)
    clear = ahead_m < nearest_m[cells] + IN_FRONT_M
    at_returns = seen.reshape(-1, seen.shape[2])[_cells(place, seen.shape[:2])]
    levels = rgb.reshape(-1, 3)[_cells(place, rgb.shape[:2])].max(axis=1)
    vote, shown = np.zeros((2, len(found.box)))
    for number, (kind, box) in enumerate(zip(found.kind, found.box, strict=True)):
        own = within(xyz_m, box)
        own = own[clear[own] & (xyz_m[own, 2] > box[2] - box[5] / 6)]
        if count := len(np.unique(cells[own])):
            chance = at_returns[own].mean(axis=0)
            vote[number] = chance[SPEAKS_FOR[kind]] - chance[SPEAK_AGAINST].sum()
            shown[number] = count / (count + HALF_CELLS) * min(1, levels[own].mean() / LIT_LEVEL)
    return Evidence(vote, shown)
