"""The `laz` export against the simulator's truth: poses, points and colours, on streets that nothing was tuned on."""

import argparse
import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np
from pyproj import Transformer
from scipy.spatial import KDTree

from deltarig.offline import open_ride
from deltarig.offline.export import export
from deltarig.offline.importing import START_NS
from deltarig.sim import scene as sim
from deltarig.sim.reception import RTK
from deltarig.sim.stored import store_ride

MOST_M = 0.10  # the median from a point to the true surface, once the receiver's offset is taken out


def in_scene(lat_deg: np.ndarray, lon_deg: np.ndarray, height_m: np.ndarray) -> np.ndarray:
    east_m = (lon_deg - sim.START_LON_DEG) * sim.EAST_M_PER_DEG
    return np.c_[east_m, (lat_deg - sim.START_LAT_DEG) * sim.NORTH_M_PER_DEG, height_m - sim.START_HEIGHT_M]


def surface(scene: sim.Scene, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """True points, and their colours, by random rays from along the route."""
    chance, points, colours = np.random.default_rng(0), [], []
    for time_s in np.arange(-4, seconds + 4, 0.5):
        rays = chance.normal(size=(60_000, 3)) * (1, 1, 0.35)
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        origin_m = np.add(scene.state(time_s).position_m, (0, 0, 1.2))
        hits = scene.world.cast(origin_m, np.eye(3), rays)
        met = hits.range_m < 35
        points.append(origin_m + rays[met] * hits.range_m[met, None])
        colours.append(hits.rgb[met])
    return np.concatenate(points), np.concatenate(colours)


def measure(seed: int, seconds: float, scratch: Path) -> float:
    scene = sim.Scene(seed)
    ride = open_ride(store_ride(scratch, seconds, ["lidar", "camera", "gnss", "imu"], scene=scene, reception=RTK))
    track, stamps_ns = ride.trajectory, np.array([scan.stamp_ns for scan in ride.scans()])
    true_m = np.array([scene.state((each - START_NS) / 1e9).position_m for each in stamps_ns])
    error_m = in_scene(*track.geodetic(stamps_ns)) - true_m
    offset_m, spread_m = error_m.mean(axis=0), np.sqrt(error_m.var(axis=0).sum())
    print(f"seed {seed}, poses: offset {np.linalg.norm(offset_m):.2f} m, and {spread_m:.3f} m rms about it")
    cloud = laspy.read(export(ride, "laz", scratch / "map")[0][0])
    lat_deg, lon_deg = Transformer.from_crs(cloud.header.parse_crs(), 4326).transform(*cloud.xyz[::10].T[:2])
    points, colours = surface(scene, seconds)
    apart_m, nearest = KDTree(points).query(in_scene(lat_deg, lon_deg, cloud.xyz[::10, 2]) - offset_m)
    painted = cloud.user_data[::10] > 0
    levels = abs(np.c_[cloud.red, cloud.green, cloud.blue][::10] / 257 - colours[nearest]).mean(axis=1)[painted]
    print(
        f"  to the surface: median {np.median(apart_m):.3f} m, 95th percentile {np.percentile(apart_m, 95):.3f} m; "
        f"{painted.mean():.0%} coloured, off by a median of {np.median(levels):.0f} of 255"
    )
    return float(np.median(apart_m))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101])
    parser.add_argument("--seconds", type=float, default=16)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        medians_m = [measure(seed, arguments.seconds, Path(folder, str(seed))) for seed in arguments.seeds]
    sys.exit(max(medians_m) > MOST_M)
