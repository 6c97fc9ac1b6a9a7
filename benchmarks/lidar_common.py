"""What the lidar benchmarks share: the captures, the peers' environment, and our own command."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("DELTARIG_DATA", ROOT.parent / "shared" / "data")).absolute()
BIN = Path(sys.executable).parent
DELTARIG = BIN / "deltarig"
PEERS = ("mcap==1.6.0", "zstandard==0.26.0", "foxglove-sdk==0.30.3", "ouster-sdk==1.0.1")
STREETS = {
    "OS-2-128": "OS-2-128-U1_v2.3.0_1024x10",
    "OS-1-128": "OS-1-128_v2.3.0_1024x10_lb_n3",
    "OS-1-32": "OS-1-32-G_v2.1.1_1024x10",
}


def capture(name: str) -> tuple[Path, Path]:
    """A street capture's pcap and metadata."""
    pcap = DATA / "ouster" / f"{STREETS[name]}.pcap"
    if not pcap.exists():
        sys.exit(f"{pcap} is missing; set DELTARIG_DATA to the data folder")
    return pcap, pcap.with_suffix(".json")


@cache
def peers_python(name: str, *packages: str) -> Path:
    """That of an environment of their own."""
    folder = ROOT / "build" / name
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([BIN / "uv", "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
    subprocess.run([BIN / "uv", "pip", "install", "--quiet", "--python", python, *packages], check=True)
    return python


def peer_command(peer: str, *files: Path) -> list[str | Path]:
    return [peers_python("lidar-peers", *PEERS), Path(__file__).with_name("lidar_peers.py"), peer, *files]


def verdict(holds: bool) -> str:
    return "holds" if holds else "MISSED"
