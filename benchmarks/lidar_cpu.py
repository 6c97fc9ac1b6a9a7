"""CPU while recording a real street capture live, replayed over UDP at 10 Hz to each recorder in turn.

The figure is user and system time, summed over all of a recorder's processes, after it has settled. Only deltarig calls
fsync. `lidar_replay.py` says how the loop's repeats are hidden. Run this when nothing else does.
"""

import argparse
import sys
from contextlib import closing

from rich.console import Console
from rich.table import Table

from lidar_common import STREETS, verdict
from lidar_trial import OURS, TITLES, Stage

TARGETS = {"osf": 1.0, "foxglove": 0.5}  # of each peer's CPU
MOST_REPEAT_GAIN = 1.03


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=8, help="measured, for each recorder and capture")
    parser.add_argument("--capture", action="append", choices=STREETS, help="default: all")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    columns = "capture", "recorder", "% of a core", "ours / it", "target", "memory, MB", "packets stored"
    table, faults, holds = Table(*columns, title="CPU while recording"), [], True
    for name in arguments.capture or STREETS:
        with closing(Stage(name)) as stage:
            trials = {
                each: stage.run(each, stage.sensor.info.format.fps, arguments.seconds) for each in (OURS, *TARGETS)
            }
        for recorder, trial in trials.items():
            ratio, target = trials[OURS].cores / trial.cores, TARGETS.get(recorder)
            holds &= not target or ratio <= target
            figures = (
                f"{trial.cores * 100:.1f}",
                f"{ratio:.2f}",
                f"{target}: {verdict(ratio <= target)}" if target else "",
            )
            table.add_row(name, TITLES[recorder], *figures, f"{trial.memory_mb:.0f}", f"{trial.stored} of {trial.sent}")
        table.add_section()
        if trials[OURS].codec_share < 1 or trials[OURS].stored != trials[OURS].sent:
            faults.append(f"{name}: NOT VALID: we lost packets, or some scans missed our codec")
        if (gain := stage.replay.repeat_gain()) > MOST_REPEAT_GAIN:
            faults.append(f"{name}: NOT VALID: zstd does {gain:.2f} times as well on the loop as on real scans")
    Console(width=120).print(table, *faults, sep="\n")
    return int(bool(faults) or not holds)


if __name__ == "__main__":
    sys.exit(main())
