"""The share of one core that the surface and light steps take, on a simulated ride at the rig's real rates."""

import sys
import tempfile
import time
from pathlib import Path

from deltarig.core.source import Sink, Source
from deltarig.core.streams import STEPS
from deltarig.offline import open_ride
from deltarig.perception.runner import Runner
from deltarig.sim import camera
from deltarig.sim.stored import store_ride

MOST_PERCENT = 2.0
RIDES = {"surface": (30, ["imu", "gnss"]), "light": (3, ["camera"])}  # seconds, and the anchor's device first


def core_percent(step: str, folder: Path) -> float:
    seconds, devices = RIDES[step]
    ride, row = open_ride(store_ride(folder, seconds, devices, fps=58, eye=camera.STORED)), STEPS[step]
    names = [name for name, stream in ride.streams.items() if stream.kind in (row.anchor, *row.context)]
    spent_s = []
    for _ in range(3):  # the first imports libraries
        records, runner = list(ride.records(*names)), Runner(step, Source(step, Sink()), devices[:1])
        started_s = time.process_time()
        for record in records:
            runner.feed(record)
        spent_s.append(time.process_time() - started_s)
    return 100 * min(spent_s) / seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shares = {step: core_percent(step, Path(scratch)) for step in RIDES}
    for step, percent in shares.items():
        print(f"{step}: {percent:.2f}% of a core (at most {MOST_PERCENT:.0f}%)")
    sys.exit(max(shares.values()) > MOST_PERCENT)
