"""The highest lidar rate that each recorder holds without losing a packet, with the sender on the same two cores.

A real street capture is replayed over UDP ever faster or slower, until the rates that hold and fail are close. Every
packet is counted in the finished file. No buffer can hide a deficit: the rate held is the scans sent, over the time
from the first packet until the file stops growing. Only deltarig calls fsync. Run this when nothing else does.
"""

import argparse
import math
import os
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from lidar_common import STREETS, verdict
from lidar_trial import OURS, TITLES, Stage, Trial

PEERS = ("foxglove", "osf-async")  # each as its makers' own tools use it
TARGET = 2.0
FIRST_MB_S = {"foxglove": 220, "mcap": 150}  # where the search begins
USUAL_FIRST_MB_S = 600
CLOSE = 1.12  # the search ends when the rate that failed is within this of the one that held
USUAL_TRIALS, MOST_TRIALS = 4, 8  # more than usual only while none has held, or none has failed
PROBE_BYTES = 200_000_000


class Held(NamedTuple):
    hertz: float  # with the backlog counted against it
    offered: int
    trial: Trial


def search(stage: Stage, recorder: str, hertz: int, seconds: float) -> tuple[Held | None, float]:
    """The best trial without loss, and the lowest rate that was too much."""
    best, low, high = None, 0.0, math.inf
    for number in range(1, MOST_TRIALS + 1):
        trial = stage.run(recorder, hertz, seconds)
        rate = hertz * seconds / (trial.sending_s + trial.backlog_s) * trial.stored / trial.sent
        print(
            f"{TITLES[recorder]} at {hertz} Hz: lost {trial.sent - trial.stored}, stored {rate:.0f} a second",
            flush=True,
        )
        whole = trial.stored == trial.sent
        if whole and (not best or rate > best.hertz):
            best = Held(rate, hertz, trial)
        if whole:
            low = max(low, hertz if rate * CLOSE > hertz else rate)
        if not whole or rate * CLOSE <= hertz:
            high = hertz
        if high <= low * CLOSE or (best and high < math.inf and number >= USUAL_TRIALS):
            break
        # What an overloaded recorder stores is a hint, but some collapse.
        hertz = math.ceil(
            min(math.sqrt(low * high), low * 1.22) if best else min(max(rate, hertz * 0.75), hertz / CLOSE)
        )
    return best, high


def disk_mb_s(folder: Path) -> float:
    """Of plain writes, each followed by fdatasync."""
    block, began_s = os.urandom(PROBE_BYTES // 10), time.monotonic()
    with (folder / "probe").open("wb", buffering=0) as file:
        for _ in range(10):
            file.write(block)
            os.fdatasync(file.fileno())
    return PROBE_BYTES / 1e6 / (time.monotonic() - began_s)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=4, help="of each trial")
    parser.add_argument("--capture", choices=STREETS, default="OS-2-128")
    parser.add_argument("--peer", action="append", choices=list(TITLES)[1:], help=f"default: {', '.join(PEERS)}")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with closing(Stage(arguments.capture)) as stage:
        packet_mb = stage.sensor.lidar_packet_size / 1e6
        scan_mb = packet_mb * stage.sensor.packets_per_scan
        found = {
            each: search(stage, each, round(FIRST_MB_S.get(each, USUAL_FIRST_MB_S) / scan_mb), arguments.seconds)
            for each in (OURS, *(arguments.peer or PEERS))
        }
        disk = disk_mb_s(stage.folder)
    rates = {recorder: best.hertz for recorder, (best, _) in found.items() if best}
    if unheld := [TITLES[recorder] for recorder in found if recorder not in rates]:
        sys.exit(f"NOT VALID: {' and '.join(unheld)} lost packets at every rate; is the machine busy?")

    columns = "scans a second", "too many", "ours / it", "MB/s in", "times smaller", "cores", "sender's", "memory, MB"
    table = Table("recorder", *columns, "limit", title=f"Highest rate without loss: {arguments.capture}")
    for recorder, ((hertz, _, trial), high) in found.items():
        smaller = trial.stored * packet_mb * 1e6 / trial.file_bytes
        limit = "the disk" if recorder == OURS and hertz * scan_mb / smaller > 0.8 * disk else "the recorder"
        figures = (hertz, 0), (high, 0), (rates[OURS] / hertz, 2), (hertz * scan_mb, 0), (smaller, 2)
        figures += (trial.cores, 2), (trial.sender_cores, 2), (trial.memory_mb, 0)
        late = trial.sending_s > arguments.seconds * 1.05
        table.add_row(TITLES[recorder], *(f"{x:.{digits}f}" for x, digits in figures), "the sender" if late else limit)
    Console(width=140).print(table)
    share, ratio = found[OURS][0].trial.codec_share, rates.pop(OURS) / max(rates.values())
    print(f"At our rate, {share:.0%} of scans went through our codec. The disk takes {disk:.0f} MB/s with fdatasync.")
    print(f"{ratio:.2f} times the best peer; the target of {TARGET}: {verdict(ratio >= TARGET)}")
    return int(ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
