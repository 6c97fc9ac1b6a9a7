"""What the model's second stage sees of a box: the voxels around it, in the box's own axes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from deltarig.kernels.objects_views import CELLS, LAYERS, draw

FACTS = 4  # whether it is a vehicle's view, its range, and the cosine and sine of the line of sight
VIEW = CELLS * CELLS * LAYERS + FACTS
SMALL_M, LARGE_M, LAYER_M, GROUND_LAYER = 0.1, 0.3, 0.18, 1.5


class Poses(NamedTuple):
    """Where views stand in the levelled scan."""

    foot_m: np.ndarray  # N x 3
    axes: np.ndarray  # N x 2 x 2: the view's x and y, each as a row
    large: np.ndarray  # a vehicle's

    @property
    def cell_m(self) -> np.ndarray:
        return np.where(self.large, LARGE_M, SMALL_M)

    @property
    def reach_m(self) -> np.ndarray:
        return self.cell_m * CELLS * 0.68


def poses_of(boxes: np.ndarray, large: np.ndarray) -> Poses:
    """Both axes point away from the sensor, so that the model need not learn a box's four corners one by one."""
    cos, sin = np.cos(boxes[:, 6]), np.sin(boxes[:, 6])
    axes = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
    axes *= np.where(axes @ boxes[:, :2, None] < 0, -1, 1)
    return Poses(np.column_stack([boxes[:, :2], boxes[:, 2] - boxes[:, 5] / 2]), axes, large)


def views_of(poses: Poses, clouds: Iterable[np.ndarray], stretch: np.ndarray | float = 1.0) -> np.ndarray:
    """`VIEW` values for each pose, from the points around it. Training stretches them, by N x 3 factors."""
    to_grid, views = np.zeros((len(poses.axes), 3, 4)), np.zeros((len(poses.axes), VIEW), np.float32)
    to_grid[:, :2, :2], to_grid[:, 2, 2] = poses.axes / poses.cell_m[:, None, None], 1 / LAYER_M
    to_grid *= np.asarray(stretch)[..., None]
    middle = np.array([(CELLS - 1) / 2, (CELLS - 1) / 2, GROUND_LAYER])
    to_grid[:, :, 3] = middle - (to_grid[:, :, :3] @ poses.foot_m[..., None])[..., 0]
    for cloud, matrix, view in zip(clouds, to_grid, views, strict=True):
        draw(cloud, matrix, view[:-FACTS].reshape(CELLS, CELLS, LAYERS))
    range_m = np.hypot(*poses.foot_m[:, :2].T).clip(0.1)
    sight = (poses.axes @ poses.foot_m[:, :2, None])[..., 0] / range_m[:, None]
    views[:, -FACTS:] = np.column_stack([poses.large, range_m / 20, sight])
    return views
