"""The trajectory on a real drive: how sharp its walls are, and how far its kerbs lie from surveyed ones."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.optimize import brute
from scipy.spatial import KDTree
from scipy.stats import binned_statistic_2d

from deltarig.offline import Ride
from deltarig.offline.geometry import moved, turn
from deltarig.offline.readers.lidar import Scan
from deltarig.training.survey_drives import imported, spoil_fixes, unpacked

DRIVE = "kitti_raw_0005"
CUBE_M, WALL_RANGE_M, WALL_ABOVE_M = 0.6, (3, 25), -1.2
LEAST_IN_A_SCAN, LEAST_IN_ALL, THICKEST_M, NARROWEST_M, MOST_RISE = 15, 100, 0.03, 0.1, 0.2
GRIDS = 4
MOST_CM = 2.5, 4.0
JUMP_M = 10.0
CELL_M, KERB_REACH_M, SIDE_M, LEAST_STEP_M = 0.1, 12.0, 0.2, 0.03
Placer = Callable[[int, Scan], np.ndarray]  # from a scan and its number to its points in the world


def cubes(xyz_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each point's cube; and each cube's count, its rms along its three axes from the thinnest, and its normal."""
    keys = np.floor(xyz_m / CUBE_M).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    _, cube, counts = np.unique(keys, return_inverse=True, return_counts=True)
    apart_m = xyz_m.T - np.array([np.bincount(cube, axis) / counts for axis in xyz_m.T])[:, cube]
    scatter = np.array([[np.bincount(cube, one * other) / counts for one in apart_m] for other in apart_m])
    variances, axes = np.linalg.eigh(scatter.T)
    return cube, counts, np.sqrt(abs(variances)), axes[:, :, 0]


def wall_points(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """The points that one scan alone shows to lie on a wall, and the thickness of their cubes."""
    xyz_m = scan.points()[:, :3].astype(float)
    range_m = np.linalg.norm(xyz_m, axis=1)
    near = np.flatnonzero((range_m > WALL_RANGE_M[0]) & (range_m < WALL_RANGE_M[1]) & (xyz_m[:, 2] > WALL_ABOVE_M))
    cube, counts, rms_m, normals = cubes(xyz_m[near])
    flat = (counts >= LEAST_IN_A_SCAN) & (rms_m[:, 0] < THICKEST_M) & (rms_m[:, 1] > NARROWEST_M)
    walls = flat & (abs(normals[:, 2]) < MOST_RISE)
    return near[walls[cube]], rms_m[walls, 0]


def thickness_cm(scans: list[Scan], walls: list[np.ndarray], place: Placer) -> np.ndarray:
    """The median cube and the 90th percentile, with all scans laid over each other, on several grids of cubes."""
    xyz_m, found_m = np.concatenate([place(number, scan)[walls[number]] for number, scan in enumerate(scans)]), []
    for shift_m in np.random.default_rng(0).uniform(0, CUBE_M, (GRIDS, 3)):
        _, counts, rms_m, _ = cubes(xyz_m + shift_m)
        found_m += rms_m[counts >= LEAST_IN_ALL, 0].tolist()
    return 100 * np.percentile(found_m, [50, 90])


def by_trajectory(ride: Ride) -> Placer:
    mount = ride.calibration.body_from("lidar")
    return lambda _, scan: moved(ride.pose(scan.stamp_ns) @ mount, scan.corrected()[:, :3])


def by_file(file: Path) -> Placer:
    poses = np.loadtxt(file)[:, :12].reshape(-1, 3, 4)
    return lambda number, scan: moved(poses[number], scan.points()[:, :3])


def surveyed_kerbs(file: Path, ride: Ride) -> tuple[np.ndarray, np.ndarray]:
    """Points half a metre apart on the kerbs near the drive, and the way across each."""
    root, track = ElementTree.parse(file).getroot(), ride.trajectory
    places = {node.get("id"): (float(node.get("lat")), float(node.get("lon"))) for node in root.iter("node")}
    points, across = [], []
    for way in root.iter("way"):
        if way.find("tag[@v='curbstone']") is not None:
            geodetic = [(*places[each.get("ref")], track.origin.height_m) for each in way.iter("nd")]
            line_m = track.origin.to_world(np.array(geodetic))[:, :2]
            for start_m, step_m in zip(line_m, np.diff(line_m, axis=0), strict=False):
                length_m = np.linalg.norm(step_m)
                for along_m in np.arange(0.25, length_m, 0.5):
                    points.append(start_m + step_m * along_m / length_m)
                    across.append(step_m[::-1] * (1, -1) / length_m)
    near = KDTree(track.position_m[:, :2]).query(points)[0] < KERB_REACH_M
    return np.array(points)[near], np.array(across)[near]


def kerb_distances(ride: Ride, file: Path) -> str:
    """Fit the surveyed lines to the steps in the map's ground, and then find the highest step across each point."""
    place, ground = by_trajectory(ride), []
    for scan in ride.scans():
        xyz_m = scan.points()[:, :3]
        ground.append(place(0, scan)[(xyz_m[:, 2] < -1.3) & (np.hypot(*xyz_m.T[:2]) < 1.5 * KERB_REACH_M)])
    x_m, y_m, z_m = np.concatenate(ground).T
    edges_m = [np.arange(each.min(), each.max(), CELL_M) for each in (x_m, y_m)]
    heights_m = binned_statistic_2d(x_m, y_m, z_m, "median", edges_m).statistic  # not moved by what drove past
    points_m, across = surveyed_kerbs(file, ride)
    middle_m = points_m.mean(axis=0)

    def steps_m(fit: np.ndarray, off_m: float = 0.0) -> np.ndarray:
        turned = turn([0, 0, np.radians(fit[2])])[:2, :2].T
        sides_m = [
            (points_m - middle_m + across * (off_m + side)) @ turned + middle_m + fit[:2] for side in (-SIDE_M, SIDE_M)
        ]
        cells = [((each - (edges_m[0][0], edges_m[1][0])) / CELL_M - 0.5).T for each in sides_m]
        one_m, other_m = (map_coordinates(heights_m, each, order=1, cval=np.nan) for each in cells)
        step_m = np.nan_to_num(abs(one_m - other_m))
        return step_m * (step_m < 0.2)  # what is higher is a car or a wall

    fit = brute(
        lambda fit: -steps_m(fit).clip(max=2 * LEAST_STEP_M).sum(),
        [slice(-3, 3, 0.15), slice(-3, 3, 0.15), slice(-3, 3, 0.3)],
    )
    offs_m = np.arange(-0.6, 0.61, 0.02)
    profiles_m = np.array([steps_m(fit, off_m) for off_m in offs_m])
    found = profiles_m.max(axis=0) > LEAST_STEP_M
    top = profiles_m[:, found] > 0.8 * profiles_m[:, found].max(axis=0)
    median_cm, most_cm = 100 * np.percentile(abs(offs_m @ top / top.sum(axis=0)), [50, 90])
    return (
        f"a step shows at {found.sum()} of {len(found)} surveyed points, {median_cm:.0f} cm away at the median and "
        f"{most_cm:.0f} at the 90th percentile, after a shift of {np.hypot(*fit[:2]):.2f} m and {fit[2]:.1f} degrees; "
        f"the stated accuracy is {np.median(ride.trajectory.accuracy_m):.2f} m"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of real captures")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as name:
        scratch, packed = Path(name), data / "drives" / DRIVE
        drive = unpacked(data, DRIVE, scratch)
        shutil.copytree(drive / "oxts", scratch / "oxts")
        ride = imported(drive, scratch / "rides")
        scans = list(ride.scans())
        walls, alone_m = zip(*map(wall_points, scans), strict=True)
        print(f"wall points about their plane, cm: {100 * np.median(np.concatenate(alone_m)):.2f} in one scan")
        ours = {"ours": by_trajectory(ride)}
        for seed in range(3):
            shutil.copytree(scratch / "oxts", drive / "oxts", dirs_exist_ok=True)
            spoil_fixes(drive, seed, JUMP_M)
            ours[f"ours, with wander {seed} and a jump"] = by_trajectory(spoilt := imported(drive, scratch / "rides"))
            off_m = ride.trajectory.origin.to_world(np.column_stack(spoilt.trajectory.geodetic(ride.span_ns[0])))
            off_m = np.linalg.norm((off_m[0] - ride.pose(ride.span_ns[0])[:3, 3])[:2])
            print(f"  wander {seed} moves the start {off_m:.1f} m; it states {spoilt.trajectory.accuracy_m[0]:.1f} m")
        peers = {"its GNSS": by_file(packed / "poses_oxts.txt"), "KISS-ICP": by_file(packed / "poses_icp.txt")}
        figures_cm = {name: thickness_cm(scans, list(walls), place) for name, place in (peers | ours).items()}
        for name, (median_cm, most_cm) in figures_cm.items():
            print(f"  {name}: {median_cm:.2f} in the median cube, {most_cm:.2f} at the 90th percentile")
        print("kerbs:", kerb_distances(ride, data / "maps/lanelet2_karlsruhe.osm"))
    return int(any((figures_cm[name] > MOST_CM).any() for name in ours))


if __name__ == "__main__":
    sys.exit(main())
