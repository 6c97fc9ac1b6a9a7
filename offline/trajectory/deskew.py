"""Take the scooter's own motion out of a scan."""

import numpy as np

from deltarig.offline.trajectory.track import Trajectory


def deskew(
    xyz_m: np.ndarray, pixel_stamp_ns: np.ndarray, at_ns: int, trajectory: Trajectory, body_from_lidar: np.ndarray
) -> np.ndarray:
    """Points [..., 3], each measured at its own stamp, as the lidar would have seen them all at `at_ns`.

    Pixels with no return (all zero) stay zero, and points whose stamps the trajectory does not cover stay as they are.
    """
    points = xyz_m.reshape(-1, 3)
    stamps_ns, column = np.unique(np.broadcast_to(pixel_stamp_ns, xyz_m.shape[:-1]).ravel(), return_inverse=True)
    moves = np.linalg.inv(trajectory.pose(at_ns) @ body_from_lidar) @ trajectory.pose(stamps_ns) @ body_from_lidar
    moves[~(trajectory.covers(stamps_ns) & trajectory.covers(at_ns))] = np.eye(4)
    each = moves[:, :3].astype(xyz_m.dtype).take(column, axis=0)
    moved = np.einsum("nij,nj->ni", each[:, :, :3], points) + each[:, :, 3]
    return np.where(points.any(axis=1, keepdims=True), moved, points).reshape(xyz_m.shape)
