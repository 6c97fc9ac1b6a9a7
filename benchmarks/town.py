"""What it costs to simulate a ride through the town."""

import argparse
import tempfile
import time
from pathlib import Path

from deltarig.sim.stored import store_ride
from deltarig.sim.town import Town, TownRide


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length-m", type=float, default=150)
    length_m, began_s = parser.parse_args().length_m, time.process_time()
    ride = TownRide(Town(1), length_m)
    print(f"the town, and the truth of {ride.seconds:.0f} s: {time.process_time() - began_s:.1f} s of CPU")
    with tempfile.TemporaryDirectory() as scratch:
        store_ride(Path(scratch), 0.2, scene=ride)  # which loads the kernels
        for devices, seconds in ((["lidar", "gnss", "imu"], ride.seconds), (["camera"], 5)):
            began_s = time.process_time()
            folder = store_ride(Path(scratch), seconds, devices, scene=ride)
            ms, kb = (time.process_time() - began_s) * 1e3, sum(each.stat().st_size for each in folder.iterdir()) / 1e3
            print(f"{', '.join(devices)}: {ms / seconds / 10:.1f} ms of CPU and {kb / seconds / 10:.0f} kB a frame")


if __name__ == "__main__":
    main()
