"""CPU while recording a real street capture live, replayed over UDP to each recorder in turn.

The figure is user and system time, summed over all of a recorder's processes, after it has settled. Only deltarig calls
fsync. `lidar_replay.py` says how the loop's repeats are hidden. Run this when nothing else does.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from ouster.sdk import core
from rich.console import Console
from rich.table import Table

from deltarig.drivers.ouster.packets import LIDAR, Sensor, unpack, warm_up
from deltarig.offline import open_ride
from deltarig.sim.ouster import free_ports
from lidar_common import DELTARIG, ROOT, STREETS, capture, peer_command, verdict
from lidar_replay import Replay

PEERS = {"foxglove": "foxglove-sdk, MCAP with zstd", "mcap": "mcap, zstd 3", "osf": "ouster-sdk, OSF"}
TARGET, TARGET_CAPTURE = 0.6, "OS-2-128"  # of foxglove-sdk's CPU
SETTLE_S, PEER_SETTLE_S = 10, 2  # we load our codec meanwhile
MOST_REPEAT_GAIN = 1.03
SETTINGS = """
[log]
dir = "rides"
[perception]
steps = []
[sensors.lidar]
driver = "ouster"
listen = "127.0.0.1"
metadata = "lidar.json"
"""


class Result(NamedTuple):
    cores: float
    sent: int
    stored: int
    fault: str = ""


class Bench:
    def __init__(self, name: str, folder: Path, seconds: int) -> None:
        pcap, metadata = capture(name)
        info = core.SensorInfo(metadata.read_text(encoding="utf-8"))
        self._ports = free_ports(2)
        info.config.udp_port_lidar, info.config.udp_port_imu = self._ports
        self._sensor = Sensor(info.to_json_string())
        self._folder, self._metadata, self._seconds = folder, folder / "lidar.json", seconds
        self._metadata.write_text(self._sensor.metadata, encoding="utf-8")
        self.replay = Replay(pcap, self._sensor)

    def ours(self) -> Result:
        warm_up(self._sensor)  # fills the cache, as any earlier ride would have
        (self._folder / "rig.toml").write_text(SETTINGS, encoding="utf-8")
        with _started([DELTARIG, "record", "--config", self._folder / "rig.toml"]) as process:
            while not any(each.laddr.port == self._ports[1] for each in psutil.net_connections("udp4")):
                if process.poll() is not None:
                    sys.exit("deltarig record ended before it listened")
                time.sleep(0.1)
            cores, sent, measured_from_ns = self._measure(process, SETTLE_S)
            process.terminate()
            process.wait()
        stored, codecs = 0, set()
        for record in open_ride(next((self._folder / "rides").glob("[0-9]*"))).records("lidar"):
            stored += len(unpack(record.channel, record.message))
            if record.arrival_ns > measured_from_ns:
                codecs.add(record.message.codec)
        return Result(cores, sent, stored, "" if codecs == {LIDAR} else "some scans missed our codec")

    def peer(self, peer: str) -> Result:
        out = self._folder / f"out.{peer}"
        with _started(peer_command(peer, self._metadata, out)) as process:
            if b"ready\n" not in process.stdout:
                sys.exit(f"{peer} ended before it listened")
            cores, sent, _ = self._measure(process, PEER_SETTLE_S)
            stored = int(process.stdout.read().split()[-1])
        out.unlink()
        return Result(cores, sent, stored)

    def _measure(self, process: psutil.Process, settle_s: int) -> tuple[float, int, int]:
        """Returns the cores used, the packets sent, and when measuring began."""
        hertz, epoch_ns = self._sensor.info.format.fps, time.monotonic_ns()
        sent = self.replay.send(self._ports, range(settle_s * hertz), epoch_ns)
        start_s, start_ns = _cpu_s(process), time.monotonic_ns()
        sent += self.replay.send(self._ports, range(settle_s * hertz, (settle_s + self._seconds) * hertz), epoch_ns)
        return (_cpu_s(process) - start_s) / (time.monotonic_ns() - start_ns) * 1e9, sent, start_ns


@contextmanager
def _started(command: list[str | Path]) -> Iterator[psutil.Popen]:
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.terminate()


def _cpu_s(process: psutil.Process) -> float:
    """User and system time, with that of children, living and ended."""
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="measured, for each recorder and capture")
    parser.add_argument("--capture", action="append", choices=STREETS, help="default: all")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    table = Table("capture", "recorder", "% of a core", "ours / it", "packets stored", title="CPU while recording")
    lines, holds = [], True
    (ROOT / "build").mkdir(exist_ok=True)
    for name in arguments.capture or STREETS:
        with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:  # /tmp may be memory, where fsync is free
            bench = Bench(name, Path(folder), arguments.seconds)
            ours = bench.ours()
            results = {"deltarig": ours} | {title: bench.peer(peer) for peer, title in PEERS.items()}
        for title, (cores, sent, stored, _) in results.items():
            table.add_row(name, title, f"{cores * 100:.1f}", f"{ours.cores / cores:.2f}", f"{stored} of {sent}")
        table.add_section()
        rival, gain = results[PEERS["foxglove"]], bench.replay.repeat_gain()
        ratio = ours.cores / rival.cores
        line = f"{name}: {ratio:.2f} of foxglove-sdk; zstd does {gain:.2f} times as well on the loop as on real scans"
        if ours.fault or ours.stored != ours.sent or rival.stored != rival.sent or gain > MOST_REPEAT_GAIN:
            line, holds = f"{line}; NOT VALID: {ours.fault or 'packets were lost, or repeats showed'}", False
        elif name == TARGET_CAPTURE:
            line, holds = f"{line}; the target of {TARGET}: {verdict(ratio <= TARGET)}", holds and ratio <= TARGET
        lines.append(line)
    Console(width=120).print(table)
    print(*lines, sep="\n")
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
