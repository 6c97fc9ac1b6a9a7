"""From a u-blox log to a table of positions: our import and decoding beside pyubx2's full parse, in CPU time."""

import argparse
import sys
import time
from collections import deque
from functools import partial
from pathlib import Path
from statistics import median
from timeit import Timer

from pyubx2 import UBXReader

from deltarig.core.source import Sink, Source
from deltarig.drivers.ublox import driver as ublox
from deltarig.drivers.ublox.files import open_ubx
from lidar_common import DATA, verdict

TARGET, RUNS = 20, 5


def ours(path: Path) -> list[float]:
    source = Source("import", Sink())
    deque(open_ubx(path).play(source, 10**9), maxlen=0)
    records = (record for record in source.sink.records if record.channel.kind == "gnss")
    return [lat_deg for batch in ublox.table(records) for lat_deg in batch["lat_deg"]]


def pyubx2(path: Path) -> list[float]:
    with path.open("rb") as file:
        return [message.lat for _, message in UBXReader(file) if message.identity == "NAV-PVT"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, nargs="?", default=DATA / "ubx/walk/gnss_1730.ubx")
    path = parser.parse_args().log
    seconds, rows = [], []
    for decode in (ours, pyubx2):
        rows.append(len(decode(path)))  # which also warms it up
        seconds.append(median(Timer(partial(decode, path), "gc.enable()", time.process_time).repeat(RUNS, 1)))
        print(f"{decode.__name__:8} {rows[-1]} positions in {seconds[-1]:.3f} s")
    holds = rows[0] == rows[1] and seconds[1] / seconds[0] >= TARGET
    print(f"{seconds[1] / seconds[0]:.0f} times as fast; the target of {TARGET}: {verdict(holds)}")
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
