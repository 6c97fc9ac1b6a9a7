"""Bytes stored for the lidar packets of three real street captures, by deltarig and by its peers.

One rule for all: what a file holds however short the ride (its header, schemas and sensor metadata) is left out, and
all that grows with the ride is counted. No capture is looped. OSF keeps images, and cannot give the packets back.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from rich.console import Console
from rich.table import Table

from deltarig.offline import open_ride
from lidar_common import DELTARIG, STREETS, capture, peer_command, verdict

TARGETS = {"mcap": ("MCAP, zstd 3", 2.0), "osf": ("OSF, ZPNG", 1.5)}
# MCAP's records around a scan that has a chunk to itself: message, chunk, message index and chunk index.
FRAMING_BYTES = 31 + 49 + 31 + 83


def ours(pcap: Path, metadata: Path, folder: Path) -> tuple[int, int]:
    """The bytes of the packets, and the bytes stored."""
    command = [DELTARIG, "import", "--out", folder / "rides", "--pcap", pcap, "--metadata", metadata]
    ride = subprocess.check_output(command, text=True).strip()
    lidar = json.loads(subprocess.check_output([DELTARIG, "info", ride, "--json"]))["streams"]["lidar"]
    raw = sum(sum(record.message.sizes) for record in open_ride(ride).records("lidar"))
    return raw, lidar["bytes"] + lidar["messages"] * FRAMING_BYTES


def main() -> int:
    titles = [title for title, _ in TARGETS.values()]
    table = Table("capture", "raw", "deltarig", *titles, *(f"{title} / ours" for title in titles), title="Bytes stored")
    ratios: dict[str, list[float]] = {peer: [] for peer in TARGETS}
    for name in STREETS:
        pcap, metadata = capture(name)
        with tempfile.TemporaryDirectory() as scratch:
            raw, stored = ours(pcap, metadata, Path(scratch))
            commands = (peer_command(peer, metadata, Path(scratch, f"out.{peer}"), pcap) for peer in TARGETS)
            sizes = [int(subprocess.check_output(command).split()[-1]) for command in commands]
        for peer, size in zip(TARGETS, sizes, strict=True):
            ratios[peer].append(size / stored)
        table.add_row(name, *(f"{size:,}" for size in (raw, stored, *sizes)), *(f"{s / stored:.2f}" for s in sizes))
    Console(width=120).print(table)
    means = {peer: geometric_mean(each) for peer, each in ratios.items()}
    for peer, (title, target) in TARGETS.items():
        holds = verdict(means[peer] >= target)
        print(f"Geometric mean: {means[peer]:.2f} times smaller than {title}; the target of {target}: {holds}")
    return int(any(means[peer] < target for peer, (_, target) in TARGETS.items()))


if __name__ == "__main__":
    sys.exit(main())
