"""Import an IMU file: raw WitMotion bytes, or CSV."""

import mmap
import struct
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from statistics import median_low

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import InputError
from deltarig.core.messages_pb2 import ImuSamples
from deltarig.core.records import Stamps
from deltarig.core.source import Source
from deltarig.drivers.files import Playback
from deltarig.drivers.imu import csv_file as imu_csv
from deltarig.drivers.serial.files import PIECE_BYTES, mapped, pieces
from deltarig.drivers.serial.port import Chunk
from deltarig.drivers.witmotion import frames as wit
from deltarig.drivers.witmotion.log import ImuLog

SENSOR = "imu"
USUAL_RATE_HZ = 100
SAMPLES_PER_MESSAGE = 10


def open_imu(path: Path) -> Playback:
    with mapped(path) as data:
        kind = wit.frame_type(data[:PIECE_BYTES])
        return _open_csv(path) if kind is None else _open_raw(path, data, kind)


def _open_raw(path: Path, data: mmap.mmap, kind: int) -> Playback:
    samples = [sample for _, sample in wit.Sampler().feed(wit.Framer().feed(data[:PIECE_BYTES]))]
    if not samples:
        raise InputError(f"{path}: holds WitMotion frames of type 0x{kind:02X}, but none of acceleration (0x51)")
    own_period_ns = _period_ns(samples)
    period_ns = own_period_ns or SECOND_NS // USUAL_RATE_HZ
    message_bytes = SAMPLES_PER_MESSAGE * wit.FRAME_BYTES * max(map(len, samples))

    def play(source: Source, start_ns: int) -> Iterator[int]:
        first: list[int] = []

        def stamp(numbers: Sequence[int], _: Sequence[int]) -> Stamps:
            first[:] = first or numbers[:1]
            return Stamps.unfitted([start_ns + (number - first[0]) * period_ns for number in numbers])

        if not own_period_ns:
            source.note(f"{path.name} holds no times: its samples are taken to be {USUAL_RATE_HZ} a second")
        log = ImuLog(source, SENSOR, {"file": path.name}, stamp)
        with mapped(path) as data:
            for piece in pieces(data, size=message_bytes):
                log.take([Chunk(max(start_ns, log.reached_ns), piece)])
                yield log.reached_ns
        log.finish()

    return Playback(None, play)  # its clock, if it sends one, is set by hand or not at all


def _period_ns(samples: Sequence[wit.Sample]) -> int | None:
    """Find the sample period from the device's time frames, where it was set to send them."""
    clocks = (struct.unpack("<5xBH", sample[wit.Type.TIME]) for sample in samples if wit.Type.TIME in sample)
    steps_ms = [(b - a) % 60_000 for a, b in pairwise(1000 * second + ms for second, ms in clocks)]
    return median_low(steps_ms) * 10**6 if steps_ms else None


def _open_csv(path: Path) -> Playback:
    table = imu_csv.check(path)

    def play(source: Source, start_ns: int) -> Iterator[int]:
        outlet = source.open("imu_samples", {"file": path.name}, sensor=SENSOR, stream=SENSOR)
        for note in table.notes:
            source.note(note)
        rows = imu_csv.read(path, table.tick_ns)
        shift_ns, reached_ns = None, start_ns
        while batch := list(islice(rows, SAMPLES_PER_MESSAGE)):
            shift_ns = start_ns - batch[0].stamp_ns if shift_ns is None else shift_ns
            message = ImuSamples(
                acceleration_m_s2=[value * table.acceleration_m_s2 for row in batch for value in row.acceleration],
                angular_rate_rad_s=[value * table.rate_rad_s for row in batch for value in row.angular_rate],
            )
            arrival_ns = [row.arrival_ns + shift_ns for row in batch]
            reached_ns = max(reached_ns, *arrival_ns)
            stamps = Stamps.unfitted([row.stamp_ns + shift_ns for row in batch], arrival_ns)
            outlet.send(message, stamps, arrival_ns=reached_ns)
            yield reached_ns

    return Playback(table.utc_ns, play)
