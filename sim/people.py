"""One body for every animated person, and what a lidar's rays meet of it.

A motion is an array [frame, 15, 3], in axes that face with the person: x ahead, y left, z up. Row 0 is their travel:
m/s ahead and to the left, and rad/s of turn. Every other row is the direction of the bone that ends at that joint.
"""

from __future__ import annotations

import math

import numpy as np

from deltarig.kernels.jit import kernel
from deltarig.perception.objects_detect import turned

RATE_HZ = 30
PELVIS, NECK, HEAD = 0, 1, 2
SHOULDERS, ELBOWS, WRISTS, HIPS, KNEES, ANKLES = ([left, left + 3] for left in (3, 4, 5, 9, 10, 11))
PARENT = np.array([0, 0, 1, 1, 3, 4, 1, 6, 7, 0, 9, 10, 0, 12, 13])
LENGTH_M = np.array([0, 0.5, 0.2, *[0.17, 0.28, 0.31] * 2, *[0.09, 0.43, 0.42] * 2])
RADIUS_M = np.array([0.1, 0.11, 0.095, *[0.06, 0.048, 0.04] * 2, *[0.11, 0.08, 0.058] * 2])
MIRRORED = [0, 1, 2, 6, 7, 8, 3, 4, 5, 12, 13, 14, 9, 10, 11]
_CHAINS = np.linalg.inv(np.eye(15) - np.eye(15)[PARENT] * (np.arange(15) > 0)[:, None])  # the bones up to each joint


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))


def pose_m(motion: np.ndarray) -> np.ndarray:
    """The joints about the pelvis, in the person's own axes."""
    return np.asarray(_CHAINS @ (unit(motion) * LENGTH_M[:, None]))


def joints_m(motion: np.ndarray, step_s: float, yaw_rad: float = 0.0, size: float = 1.0) -> np.ndarray:
    """The joints over the ground, of which the lowest touches it. The pelvis sets out from above the origin."""
    heading_rad, joints = yaw_rad + np.cumsum(motion[:, 0, 2]) * step_s, pose_m(motion)
    path_m = np.cumsum(turned(motion[:, 0], heading_rad), axis=0) * step_s
    joints[..., :2] = turned(joints, heading_rad[:, None]) + path_m[:, None]
    joints[..., 2] -= (joints[..., 2] - RADIUS_M).min(axis=1, keepdims=True)
    return joints * size


def capsules(joints: np.ndarray, girth: float = 1.0, bag: bool = False) -> np.ndarray:
    """[frame, capsule, 7]: both ends and the radius. The trunk is two capsules side by side."""
    starts, ends, radii_m = joints[:, PARENT], joints.copy(), RADIUS_M * girth
    across = (joints[:, SHOULDERS[0]] - joints[:, SHOULDERS[1]]) * 0.2
    spine = joints[:, NECK] - joints[:, PELVIS]
    for row, side in ((PELVIS, 1), (NECK, -1)):
        starts[:, row], ends[:, row] = (joints[:, PELVIS] + side * across + share * spine for share in (0.1, 0.85))
    starts[:, HEAD] += 0.75 * (ends[:, HEAD] - starts[:, HEAD])
    radii_m[PELVIS], radii_m[HEAD] = radii_m[NECK], RADIUS_M[HEAD]
    body = np.concatenate([starts, ends, np.broadcast_to(radii_m[:, None], (len(joints), 15, 1))], axis=2)
    if not bag:
        return body
    back = joints[:, PELVIS] + 0.18 * unit(np.cross(spine, across))
    rucksack = np.column_stack([back + 0.4 * spine, back + 0.75 * spine, np.full(len(joints), 0.13)])
    return np.concatenate([body, rucksack[:, None]], axis=1)


@kernel(fastmath=True)
def _entry(x: float, y: float, z: float, capsule: tuple[float, ...]) -> float:
    """How far along a unit ray from the origin it enters a capsule; negative if it does not."""
    ax, ay, az, radius = capsule[0], capsule[1], capsule[2], capsule[6]
    ux, uy, uz = capsule[3] - ax, capsule[4] - ay, capsule[5] - az
    square, along, start = ux * ux + uy * uy + uz * uz, ux * x + uy * y + uz * z, ux * ax + uy * ay + uz * az
    a, b = square - along * along + 1e-12, square * (ax * x + ay * y + az * z) - start * along
    root = b * b - a * (square * (ax * ax + ay * ay + az * az - radius * radius) - start * start)
    if root < -1e-9:
        return -1.0
    side = (b - math.sqrt(max(root, 0.0))) / a
    if 0 < side * along - start < square:
        return side
    best = -1.0
    for end in (0, 3):
        ax, ay, az = capsule[end], capsule[end + 1], capsule[end + 2]
        b = ax * x + ay * y + az * z
        root = b * b - (ax * ax + ay * ay + az * az - radius * radius)
        if root >= 0 and (best < 0 or b - math.sqrt(root) < best):
            best = b - math.sqrt(root)
    return best


@kernel(fastmath=True)
def _cone(solids: np.ndarray) -> tuple[float, float, float, float]:
    """The centre of a ball around these capsules, and the least product with it of a ray that touches the ball."""
    x = y = z = reach = 0.0
    for index in range(len(solids)):
        for end in (0, 3):
            x, y, z = x + solids[index, end], y + solids[index, end + 1], z + solids[index, end + 2]
    x, y, z = x / (2 * len(solids)), y / (2 * len(solids)), z / (2 * len(solids))
    for index in range(len(solids)):
        for end in (0, 3):
            dx, dy, dz = solids[index, end] - x, solids[index, end + 1] - y, solids[index, end + 2] - z
            reach = max(reach, math.sqrt(dx * dx + dy * dy + dz * dz) + solids[index, 6])
    outside = x * x + y * y + z * z - reach**2
    return x, y, z, math.sqrt(outside) if outside > 0 else -1e9


@kernel(fastmath=True)
def meet(rays: np.ndarray, range_m: np.ndarray, solids: np.ndarray) -> None:
    """Shorten the ranges of those unit `rays` [N, 3] from the origin that meet one of the capsules [M, 7] sooner."""
    if not len(solids):
        return
    near, count = np.empty(len(rays), np.int32), 0
    x, y, z, least = _cone(solids)
    for ray in range(len(rays)):
        near[count] = ray
        count += rays[ray, 0] * x + rays[ray, 1] * y + rays[ray, 2] * z >= least
    for index in range(len(solids)):
        x, y, z, least = _cone(solids[index : index + 1])
        ax, ay, az, bx, by, bz, radius = solids[index]
        for at in range(count):
            u, v, w = rays[near[at], 0], rays[near[at], 1], rays[near[at], 2]
            if u * x + v * y + w * z >= least:
                entry = _entry(u, v, w, (ax, ay, az, bx, by, bz, radius))
                if 0 < entry < range_m[near[at]]:
                    range_m[near[at]] = entry


@kernel(fastmath=True)
def rays_near(x: float, y: float, height_m: float, altitudes_rad: np.ndarray, columns: int) -> np.ndarray:
    """The rays of a level lidar above the origin that pass within 1.2 m of a place, at a person's height."""
    far_m, step = math.hypot(x, y), math.tau / columns
    half = math.asin(1.2 / max(far_m, 2.0))
    low = math.atan2(-height_m, max(far_m - 1.2, 0.1))
    high = max(math.atan2(2.3 - height_m, max(far_m - 1.2, 0.1)), math.atan2(2.3 - height_m, far_m + 1.2))
    rows = altitudes_rad[(altitudes_rad > low) & (altitudes_rad < high)]
    first, count = int((math.atan2(y, x) - half) / step), int(2 * half / step) + 1
    rays, flat, up = np.empty((count, len(rows), 3)), np.cos(rows), np.sin(rows)
    for column in range(count):
        cos, sin = math.cos((first + column) * step), math.sin((first + column) * step)
        for row in range(len(rows)):
            rays[column, row, 0], rays[column, row, 1], rays[column, row, 2] = flat[row] * cos, flat[row] * sin, up[row]
    return rays.reshape(-1, 3)
