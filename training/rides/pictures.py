"""Project a map's classes onto a picture, leaving unknown what stands in front of them or was only passing."""

from typing import NamedTuple

import cv2
import numpy as np

from deltarig.core.settings import Lens
from deltarig.offline.geometry import moved, pixels_of, rays_of
from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import BACKGROUND, BICYCLE, CAR, OBSTACLE, PERSON, TRAFFIC_LIGHT
from deltarig.survey.images import grown
from deltarig.training.rides.class_map import GROUND, ClassMap

WIDTH_PX = 512  # of the picture that is worked on
NEAREST_M, REACH_M = 0.5, 25.0  # further off, a small error of the mount moves an edge by metres
STEPS, ON_GROUND_M = 6, 0.03  # of the search for where a ray meets the ground
THING_M, AROUND_THING_M, AROUND_PASSING_M = 0.08, 0.12, 0.3  # radii: what a point shows, and what it may hide
SAME_THING_M = 1.0
RADII_PX = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48
THINGS = CAR, OBSTACLE, TRAFFIC_LIGHT, BICYCLE, PERSON
SKYWARD = 0.15  # no street climbs as steeply as this


class ClassedScan(NamedTuple):
    places_m: np.ndarray  # N x 3, in the world
    classes: np.ndarray  # N: the lidar model's own answer


def picture_classes(
    known: ClassMap, world_from_camera: np.ndarray, lens: Lens, scan: ClassedScan, guess: np.ndarray
) -> np.ndarray:
    """Class each pixel. `guess` is the camera model's own answer, and `scan` was taken at the same moment.

    The guess never makes road or sidewalk. It names a thing where the scan agrees, or outlines a person who moves.
    """
    scale = min(1, WIDTH_PX / guess.shape[1])
    size = round(guess.shape[1] * scale), round(guess.shape[0] * scale)
    small = Lens(
        fx_px=lens.fx_px * scale,
        fy_px=lens.fy_px * scale,
        cx_px=(lens.cx_px + 0.5) * scale - 0.5,
        cy_px=(lens.cy_px + 0.5) * scale - 0.5,
    )
    own = cv2.resize(guess, size, interpolation=cv2.INTER_NEAREST_EXACT)
    rays = rays_of(small, own.shape) @ world_from_camera[:3, :3].T
    classes, ground_m = _ground(known, world_from_camera[:3, 3], rays)

    def nearest_m(places_m: np.ndarray, radius_m: float) -> np.ndarray:
        return _depth_m(moved(np.linalg.inv(world_from_camera), places_m), radius_m, small, own.shape)

    passing, no_thing = known.is_passing(scan.places_m), np.isin(own, [*GROUND, BACKGROUND])
    standing_m = nearest_m(known.things_m, AROUND_THING_M)
    classes[standing_m < ground_m] = UNKNOWN
    classes[(rays[..., 2] > SKYWARD) & no_thing] = BACKGROUND
    walls_m = nearest_m(known.things_m[known.things == BACKGROUND], THING_M)
    is_wall = ~grown((walls_m >= ground_m) | (walls_m > standing_m + SAME_THING_M), 5, 5)
    classes[is_wall & (no_thing | (own == CAR))] = BACKGROUND  # the map may have taken a pole for a wall, but no car
    classes[nearest_m(scan.places_m[passing], AROUND_PASSING_M) < np.minimum(ground_m, standing_m)] = UNKNOWN
    # With no labels of people and poles, a model would unlearn them.
    for each in THINGS:
        is_there = nearest_m(scan.places_m[scan.classes == each], AROUND_THING_M) < ground_m
        classes[is_there & (own == each)] = each
    walkers_m = nearest_m(scan.places_m[passing & (scan.classes == PERSON)], THING_M)
    classes[(walkers_m < np.minimum(ground_m, standing_m)) & ~no_thing] = PERSON
    return cv2.resize(classes, guess.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _ground(known: ClassMap, eye_m: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find where rays meet the ground: its class, and how far ahead that is, or infinity."""
    classes, depth_m = np.full(rays.shape[:2], UNKNOWN, np.uint8), np.full(rays.shape[:2], np.inf)
    rows, columns = np.nonzero(rays[..., 2] < -0.01)
    down = rays[rows, columns]
    ahead_m, above_m = np.zeros(len(down)), np.full(len(down), known.above_m(eye_m))
    for _ in range(STEPS):
        ahead_m = np.nan_to_num(ahead_m - above_m / down[:, 2], nan=REACH_M).clip(NEAREST_M, REACH_M)
        places_m = eye_m + ahead_m[:, None] * down
        above_m = known.above_m(places_m)
    met = (np.abs(above_m) < ON_GROUND_M) & (ahead_m < REACH_M)
    classes[rows[met], columns[met]] = known.ground.ravel()[known.cells(places_m[met])]
    depth_m[rows, columns] = np.where(ahead_m < REACH_M, ahead_m, np.inf)
    return classes, depth_m


def _depth_m(xyz_m: np.ndarray, radius_m: float, lens: Lens, shape: tuple[int, ...]) -> np.ndarray:
    """Draw N x 3 points of the camera's frame as squares, and return how far ahead the nearest is at each pixel."""
    xyz_m, border = xyz_m[xyz_m[:, 0] > NEAREST_M], RADII_PX[-1]
    height, width = shape[0] + 2 * border, shape[1] + 2 * border
    column, row = np.rint(pixels_of(lens, xyz_m) + border).astype(int).T
    sizes = np.searchsorted(RADII_PX[:-1], radius_m * lens.fx_px / xyz_m[:, 0])
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    far_m = np.finfo(np.float32).max
    depth_m = np.full((height, width), far_m, np.float32)
    for size in np.unique(sizes[inside]):
        own, layer_m = inside & (sizes == size), np.full((height, width), far_m, np.float32)
        np.minimum.at(layer_m, (row[own], column[own]), xyz_m[own, 0].astype(np.float32))
        depth_m = np.minimum(depth_m, cv2.erode(layer_m, np.ones((2 * RADII_PX[size] + 1,) * 2, np.uint8)))
    return np.where(depth_m < far_m, depth_m, np.inf)[border:-border, border:-border]
