"""From a reading at its driver to a subscriber in another process, beside dora-rs.

First the bus alone. An IMU sample and a raw 64-beam scan go at their rates, each from a sender to a subscriber of its
own: through our Outlet and Listener while the real recorder stores them, and through dora-rs's Python nodes, which
store nothing. Then the real daemon on the simulated rig, where the drivers' own work and batching count too.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from deltarig.core.live import subscribe
from deltarig.offline import open_ride
from deltarig.sim.rig import DEVICES, Rig
from lidar_common import peers_python, verdict
from rig_cpu import await_steady

TARGET_MS = 2.0
DORA = "dora-rs==1.1.0", "dora-rs-cli==1.1.0", "numpy"
NODES = Path(__file__).with_name("latency_nodes.py").absolute()
PAYLOADS = {"sample": (44, 100.3), "scan": (802_816, 10.0)}  # bytes and Hz; the two drift through every phase


def node(role: str, bus: str, folder: Path, name: str, seconds: float) -> list[str]:
    return list(map(str, [NODES, role, bus, folder, name, PAYLOADS[name][1], seconds]))


def run_ours(rig: Rig, seconds: float) -> None:
    rig.start_daemon()
    rig.await_processes()
    commands = [node(role, "deltarig", rig.folder, name, seconds) for role in ("hear", "send") for name in PAYLOADS]
    nodes = [subprocess.Popen([sys.executable, *command]) for command in commands]
    if sum(each.wait() != 0 for each in nodes):
        sys.exit("one of our nodes failed")
    rig.stop()
    streams = open_ride(rig.ride).streams
    if any(streams[name].total.readings < rate_hz * seconds for name, (_, rate_hz) in PAYLOADS.items()):
        sys.exit("the recorder did not store everything")


def run_dora(folder: Path, seconds: float) -> None:
    programs = peers_python("dora", *DORA).parent
    nodes = [
        {"id": f"{role}-{name}", "path": str(programs / "python"), **ports}
        | {"args": " ".join(node(role, "dora", folder, name, seconds))}
        for name in PAYLOADS
        for role, ports in (("send", {"outputs": ["data"]}), ("hear", {"inputs": {"data": f"send-{name}/data"}}))
    ]
    (folder / "flow.yml").write_text(json.dumps({"nodes": nodes}))
    # With no multicast it stays on loopback, and it sends telemetry only to an endpoint that these variables name.
    quiet = {name: value for name, value in os.environ.items() if not name.startswith(("DORA_", "OTEL_"))}
    command = [programs / "dora", "run", "flow.yml"]
    done = subprocess.run(command, cwd=folder, env=quiet | {"DORA_ZENOH_MULTICAST": "off"}, capture_output=True)
    if done.returncode:
        sys.exit(f"dora-rs failed: {(done.stdout + done.stderr)[-2000:].decode()}")


def spread(delays_ms: list[float]) -> str:
    return " | ".join(f"{each:.2f}" for each in np.percentile(delays_ms, [50, 99]))


def compare_buses(seconds: float) -> bool:
    with Rig([]) as rig:
        for name, (size, _) in PAYLOADS.items():
            (rig.folder / name).write_bytes(np.random.default_rng(0).bytes(size))
        run_ours(rig, seconds)
        run_dora(rig.folder, seconds)
        told = {file.stem: json.loads(file.read_text()) for file in rig.folder.glob("*.json")}
    print(
        "| payload | bus | messages | median ms | p99 ms | p99 / dora-rs's | peak MB, both ends |\n"
        + "| --- " * 7
        + "|"
    )
    holds = True
    for name, (size, _) in PAYLOADS.items():
        delays_ms = {bus: told[f"hear-{bus}-{name}"]["delays_ms"] for bus in ("deltarig", "dora")}
        p99_ms = {bus: np.percentile(each, 99) for bus, each in delays_ms.items()}
        holds &= p99_ms["deltarig"] < TARGET_MS
        for bus, each in delays_ms.items():
            peak_mb = sum(told[f"{role}-{bus}-{name}"]["peak_mb"] for role in ("send", "hear"))
            ratio = p99_ms[bus] / p99_ms["dora"]
            print(f"| {name}, {size:,} bytes | {bus} | {len(each)} | {spread(each)} | {ratio:.2f} | {peak_mb:.0f} |")
    print(verdict(holds), f"p99 under {TARGET_MS:g} ms, and every message heard\n")
    return holds


def follow_rig(seconds: float) -> None:
    newest_ms, oldest_ms = defaultdict(list), defaultdict(list)
    with Rig(perception={"steps": []}) as rig:
        rig.start()
        await_steady(rig, psutil.Process(rig.daemon.pid))
        times = subprocess.check_output([sys.executable, __file__, "--follow", rig.bus, "--seconds", str(seconds)])
    for stream, heard_ns, arrivals_ns in json.loads(times):
        newest_ms[stream].append((heard_ns - arrivals_ns[-1]) / 1e6)
        oldest_ms[stream].append((heard_ns - arrivals_ns[0]) / 1e6)
    print("| stream | messages | from its last arrival: median ms | p99 | from its first: median ms | p99 |")
    print("| --- " * 6 + "|")
    for stream, delays_ms in sorted(newest_ms.items()):
        print(f"| {stream} | {len(delays_ms)} | {spread(delays_ms)} | {spread(oldest_ms[stream])} |")


def follow(bus: Path, seconds: float) -> None:
    """In a process of its own, away from the simulator's threads."""
    times, until_ns = [], time.monotonic_ns() + seconds * 1e9
    with closing(subscribe(*DEVICES, "lidar_imu", bus=bus)) as records:
        for record in records:
            heard_ns = time.monotonic_ns()
            if arrivals_ns := record.stamps.arrival_ns:
                times.append((record.channel.stream, heard_ns, (arrivals_ns[0], arrivals_ns[-1])))
            if heard_ns > until_ns:
                break
    print(json.dumps(times))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="for each bus, and for the rig")
    parser.add_argument("--only", choices=("buses", "rig"))
    parser.add_argument("--follow", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.follow:
        follow(arguments.follow, arguments.seconds)
        return 0
    holds = arguments.only == "rig" or compare_buses(arguments.seconds)
    if arguments.only != "buses":
        follow_rig(arguments.seconds)
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
