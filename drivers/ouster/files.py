"""An Ouster's data as the files that its maker's tools use: a pcap, and the metadata beside it."""

import heapq
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from deltarig.core.errors import DamageError, InputError
from deltarig.core.records import Record
from deltarig.core.source import Source
from deltarig.drivers.files import Playback, ToUtc, believable
from deltarig.drivers.ouster.batches import Batches
from deltarig.drivers.ouster.checks import wrong_serial, wrong_size
from deltarig.drivers.ouster.host import load_sensor
from deltarig.drivers.ouster.packets import LIDAR, Sensor, sensor_of, unpack
from deltarig.drivers.ouster.pcap import Datagram, read_datagrams, write_datagrams, write_header
from deltarig.drivers.ouster.scans import ImuBatches, Scans

IMPORTED_NAME = "lidar"


def export_raw(records: Iterable[Record], folder: Path, sensor: str, utc: ToUtc | None = None) -> list[str]:
    """Write SENSOR.pcap and SENSOR.json, then SENSOR-2 and so on for each other metadata.

    Times are arrivals: in UTC if the ride has a date, else on the monotonic clock.
    """
    damaged = 0
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        # The two streams may come in any interleaving, so each goes to a file of its own before they are merged.
        parts: dict[str, dict[str, BinaryIO]] = {}
        with ExitStack() as files:
            for record in records:
                kind = record.channel.kind
                if kind not in (Scans.kind, ImuBatches.kind):
                    continue
                described = sensor_of(record.channel)
                try:
                    payloads = unpack(described, record.message)
                except DamageError:
                    damaged += 1
                    continue
                kinds = parts.setdefault(described.metadata, {})
                if kind not in kinds:
                    path = Path(scratch, f"{list(parts).index(described.metadata)}-{kind}")
                    kinds[kind] = files.enter_context(path.open("wb"))
                    write_header(kinds[kind])
                port = described.lidar_port if kind == Scans.kind else described.imu_port
                timed = zip(map(utc or int, record.stamps.arrival_ns), payloads, strict=True)
                write_datagrams(kinds[kind], (Datagram(time_ns, port, payload) for time_ns, payload in timed))
        names = [f"{sensor}-{number}" if number > 1 else sensor for number in range(1, len(parts) + 1)]
        for name, (metadata, kinds) in zip(names, parts.items(), strict=True):
            (folder / f"{name}.json").write_bytes(metadata.encode())
            with (folder / f"{name}.pcap").open("wb") as file:
                write_header(file)
                streams = (read_datagrams(Path(part.name)) for part in kinds.values())
                write_datagrams(file, heapq.merge(*streams, key=lambda datagram: datagram.time_ns))
    notes = [f"{sensor}: left out {damaged} damaged messages"] if damaged else []
    if len(names) > 1:
        notes.append(f"{sensor}: its metadata changed, so there is a pcap for each: {', '.join(names)}")
    return notes


def open_capture(pcap: Path, metadata: Path) -> Playback:
    """Read the whole capture once, so that whatever is wrong with it shows before anything is stored."""
    sensor = load_sensor(metadata)
    traffic: Counter[tuple[int, int]] = Counter()  # by port and size
    strangers: Counter[tuple[int, str]] = Counter()  # by port and what is wrong
    first_ns: dict[int, int] = {}
    for time_ns, port, payload in read_datagrams(pcap):
        traffic[port, len(payload)] += 1
        first_ns.setdefault(port, time_ns)
        if len(payload) == sensor.lidar_packet_size:
            strangers[port, wrong_serial(sensor, payload)] += 1
    if not traffic:
        raise InputError(f"{pcap}: holds no UDP datagrams")

    lidar_port = _port(traffic, sensor.lidar_port, sensor.lidar_packet_size)
    imu_port = _port(traffic, sensor.imu_port, sensor.imu_packet_size)
    on_port = [each for each in traffic if each[0] == lidar_port] or traffic
    _, size = max(on_port, key=lambda each: traffic[each] * each[1])
    if size != sensor.lidar_packet_size:
        raise InputError(f"{pcap} and {metadata}: {wrong_size('lidar', size, sensor.lidar_packet_size)}")
    if text := next(text for (port, text), _ in strangers.most_common() if port == lidar_port):
        raise InputError(f"{pcap} and {metadata}: {text}")

    start_ns = min(first_ns[port] for port in (lidar_port, imu_port) if port in first_ns)
    others = sum(count for (port, _), count in traffic.items() if port not in (lidar_port, imu_port))

    def play(source: Source, at_ns: int) -> Iterator[int]:
        if others:
            source.note(f"{pcap.name}: left out {others} datagrams to other ports than {lidar_port} and {imu_port}")
        datagrams = (each._replace(time_ns=each.time_ns - start_ns + at_ns) for each in read_datagrams(pcap))
        yield from _play(datagrams, source, sensor, lidar_port, imu_port)

    return Playback(believable(start_ns), play)


def _port(traffic: Counter[tuple[int, int]], stated: int, size: int) -> int:
    """The metadata's port, unless packets of this size went only to another: old metadata names none."""
    ports = [port for (port, each), _ in traffic.most_common() if each == size]
    return ports[0] if ports and stated not in ports else stated


def _play(
    datagrams: Iterable[Datagram], source: Source, sensor: Sensor, lidar_port: int, imu_port: int
) -> Iterator[int]:
    streams: dict[int, Batches] = {imu_port: ImuBatches(source, sensor, name=IMPORTED_NAME)}
    streams[lidar_port] = Scans(source, sensor, lambda arrival_ns: LIDAR, name=IMPORTED_NAME)
    now_ns = setback_ns = 0
    for time_ns, port, payload in datagrams:
        if stream := streams.get(port):
            if time_ns + setback_ns < now_ns - stream.longest_ns:  # the capturing computer's clock was set back
                setback_ns = now_ns - time_ns
            now_ns, sent = max(now_ns, time_ns + setback_ns), stream.outlet.sequence
            stream.put(payload, now_ns)
            if stream.outlet.sequence != sent:
                yield now_ns
    for stream in streams.values():
        stream.settle()
    source.close(*(stream.outlet for stream in streams.values()))
    yield now_ns
