"""The other writers under power cuts, in their own environment: `python power_cuts_peers.py METADATA PCAP`.

It answers a line with a line. `write FOLDER` forks both writers, which store the capture's first scan ten times a
second. `kill` ends them. `read FOLDER` gives the seconds of scans that each way of reading gets back, as JSON.
"""

import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

from mcap.reader import make_reader
from mcap.records import Message
from mcap.stream_reader import StreamReader
from ouster.sdk import core, open_source, osf, pcap

from lidar_peers import mcap_log

SCAN_S = 0.1
WRITE_BACK_S = 30  # Linux's default age for writing dirty pages back. We do it, since a machine may be set otherwise
forks = multiprocessing.get_context("fork")


def paced(path: Path) -> Iterator[None]:
    began_s = time.monotonic()
    for scan in count(1):
        time.sleep(max(0.0, began_s + scan * SCAN_S - time.monotonic()))
        yield
        if scan % round(WRITE_BACK_S / SCAN_S) == 0:
            with path.open("rb") as file:
                os.fsync(file.fileno())


def write_mcap(path: Path, scan: bytes) -> None:
    with suppress(OSError), mcap_log(path) as log:
        for _ in paced(path):
            log("lidar", scan, time.time_ns())


def write_osf(path: Path, info: Any, frame: Any) -> None:
    with suppress(OSError, RuntimeError), osf.Writer(str(path), info) as writer:
        for _ in paced(path):
            frame.timestamp[:] += round(SCAN_S * 1e9)
            frame.packet_timestamp[:] += round(SCAN_S * 1e9)
            writer.save(0, frame)


def mcap_by_index(path: Path) -> Iterator[Any]:
    yield from make_reader(path.open("rb")).iter_messages()


def mcap_from_the_start(path: Path) -> Iterator[Any]:
    """Every whole chunk, which is what `mcap recover` keeps."""
    yield from (each for each in StreamReader(path.open("rb")).records if isinstance(each, Message))


def osf_by_index(path: Path) -> Iterator[Any]:
    yield from open_source(str(path))


def readable_s(read: Callable[[Path], Iterator[Any]], path: Path) -> float:
    scans = 0
    with suppress(Exception):  # however a reader gives up, what it gave before counts
        for _ in read(path):
            scans += 1
    return scans * SCAN_S


def main(metadata: str, capture: str) -> None:
    info = core.SensorInfo(Path(metadata).read_text(encoding="utf-8"))
    packets = (each for _, each in pcap.PcapPacketSource(capture, sensor_info=[info]))
    lidar = (packet.buf.tobytes() for packet in packets if isinstance(packet, core.LidarPacket))
    scan = b"".join(islice(lidar, info.w // info.format.columns_per_packet))
    (frame,) = next(iter(open_source(capture, sensor_info=[info])))
    writers: list[Any] = []
    for line in sys.stdin:
        command, _, folder = line.strip().partition(" ")
        mcap_file, osf_file, answer = Path(folder, "peer.mcap"), Path(folder, "peer.osf"), {}
        if command == "write":
            if not Path(folder).is_mount():
                sys.exit(f"{folder}: the disk is not mounted here")
            writers = [
                forks.Process(target=write_mcap, args=(mcap_file, scan), daemon=True),
                forks.Process(target=write_osf, args=(osf_file, info, frame), daemon=True),
            ]
            for writer in writers:
                writer.start()
        elif command == "kill":
            for writer in writers:
                writer.kill()
                writer.join()
        else:
            answer = {
                "mcap, stock reader": readable_s(mcap_by_index, mcap_file),
                "mcap, recovered": readable_s(mcap_from_the_start, mcap_file),
                "OSF, stock reader": readable_s(osf_by_index, osf_file),
            }
            mcap_file.unlink(missing_ok=True)
            osf_file.unlink(missing_ok=True)
            folder_descriptor = os.open(folder, os.O_RDONLY)
            os.fsync(folder_descriptor)  # else the next cut could bring them back
            os.close(folder_descriptor)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
