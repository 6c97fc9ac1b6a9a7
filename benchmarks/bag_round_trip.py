"""Export a ride as a ROS 2 bag and import it again: the import's cost, and whether the points are the same."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from deltarig.offline import open_ride
from desk_rides import timed, usual_ride
from lidar_common import DELTARIG, verdict

EVERY = 10  # scans are compared


def dated_points(ride, scan):
    """Return the points and their UTC, in an order that depends only on their places."""
    points, times_ns = scan.points(), scan.point_stamps_ns() - scan.stamp_ns + ride.utc(scan.stamp_ns)
    order = np.lexsort([times_ns, *points[:, :3].T])
    return points[order], times_ns[order]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ride", type=Path, help="with a date, in place of a simulated one")
    parser.add_argument("--minutes", type=float, default=1, help="of the simulated ride")
    parser.add_argument("--topics", default="", help="to import; by default, all")
    arguments = parser.parse_args()
    first = open_ride(arguments.ride or usual_ride(arguments.minutes))
    with tempfile.TemporaryDirectory() as scratch:
        bag, log_dir = Path(scratch, "bag"), Path(scratch, "rides")
        timed(DELTARIG, "export", first.path, "--format", "ros2", "--out", bag)
        cost = timed(DELTARIG, "import", "--bag", bag, "--topics", arguments.topics, "--out", log_dir)
        second = open_ride(next(log_dir.glob("*/ride.json")).parent)
        bag_mb, ride_mb = (sum(each.stat().st_size for each in path.glob("*")) / 1e6 for path in (bag, second.path))
        errors = []
        for number in range(0, len(first.scans()), EVERY):
            (points, times_ns), (copy, copy_ns) = (dated_points(each, each.scans()[number]) for each in (first, second))
            apart = np.abs(points - copy)
            errors.append((apart[:, :3].max(), apart[:, 3].max(), np.abs(times_ns - copy_ns).max()))
        place_m, brightness, time_ns = np.max(errors, axis=0)
        same = len(first.scans()) == len(second.scans()) and not place_m and brightness < 1e-6 and time_ns < 10_000
        print(f"a bag of {bag_mb:.0f} MB became a ride of {ride_mb:.0f} MB with {len(second.scans())} scans")
    print(f"import: {cost.wall_s:.1f} s ({cost.cpu_s:.1f} s of CPU), {cost.peak_mb:.0f} MB")
    print(f"points differ by {place_m:g} m, {brightness:.1g} of brightness and {time_ns:.0f} ns: {verdict(same)}")
    sys.exit(not same)


if __name__ == "__main__":
    main()
