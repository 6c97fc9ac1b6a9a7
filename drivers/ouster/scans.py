"""Gather an Ouster's datagrams into messages, live or from a file: every one, in order, whatever it holds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from itertools import accumulate

from deltarig.core.clock import JUMP_NS, SECOND_NS, DeviceClock
from deltarig.core.records import Stamps
from deltarig.core.source import Source
from deltarig.drivers.ouster.bursts import MAX_DATAGRAM_BYTES, Burst
from deltarig.drivers.ouster.checks import Window, wrong_serial, wrong_size
from deltarig.drivers.ouster.gaps import Gaps
from deltarig.drivers.ouster.packer import Packer
from deltarig.drivers.ouster.packets import ZSTD, pack
from deltarig.drivers.ouster.sensor import Bytes, Sensor

MISMATCH_NS = 2_000_000_000  # a mismatch is over after this long without one
LEGACY_IMU_PERIOD_NS = 10_000_000
STORABLE_NS = 1 << 62  # stamps are stored as signed differences, which the bytes of a damaged packet can overflow


class Batches(ABC):
    """One port's stream. A message that came within one burst is a slice of it, and is not copied."""

    kind: str
    longest_ns: int  # that a message may span, since a power cut loses what is not yet sent
    gaps: Gaps

    def __init__(self, source: Source, sensor: Sensor, delay_s: float, most_bytes: int, name: str) -> None:
        self.outlet = source.open(
            self.kind, {**sensor.channel_info, "nominal_hz": self.nominal_hz(sensor)}, sensor=name
        )
        self.newest_ns = 0  # the latest arrival
        self._source, self._sensor, self._clock = source, sensor, DeviceClock(delay_s)
        self._clock.serves(self.outlet)
        self._most_bytes = most_bytes
        self._kept = bytearray()  # the message being gathered begins with this, from earlier bursts,
        self._data, self._start, self._end = memoryview(b""), 0, 0  # and goes on with this part of the present one
        self._sizes: list[int] = []
        self._arrival_ns: list[int] = []
        self._device_ns: list[int | None] = []
        self._whole = False  # it needs no more datagrams
        self._mismatch_ns: int | None = None

    @property
    def mismatched(self) -> bool:
        return self._mismatch_ns is not None

    def put(self, datagram: bytes, arrival_ns: int, drops: int = 0) -> None:
        """Add one datagram, before which the socket dropped `drops`."""
        self.extend(Burst(memoryview(datagram), [len(datagram)], [arrival_ns], [drops]))

    def extend(self, burst: Burst) -> None:
        self._data, self._start, self._end = burst.data, 0, 0
        row = 0
        while row < len(burst.sizes):
            row += self._add(burst, row)
        self._kept += self._data[self._start : self._end]
        self._start = self._end

    def _add(self, burst: Burst, row: int) -> int:
        """Add this datagram, and any that simply follow on from it. Returns how many that was."""
        arrival_ns = burst.arrival_ns[row]
        if burst.drops[row]:
            self.dropped(burst.drops[row], arrival_ns)
        if self._sizes and arrival_ns - self._arrival_ns[0] > self.longest_ns:
            self.flush()
        device_ns = self._place(burst, row, self._data[self._end : self._end + burst.sizes[row]])
        rows = slice(row, row + len(device_ns))
        self._sizes += burst.sizes[rows]
        self._arrival_ns += burst.arrival_ns[rows]
        self._device_ns += device_ns
        self._end += sum(burst.sizes[rows])
        self.newest_ns = self._arrival_ns[-1]
        if self._whole or len(self._kept) + self._end - self._start > self._most_bytes:
            self.flush()
        return len(device_ns)

    def dropped(self, count: int, until_ns: int) -> None:
        self.gaps.dropped(count, self.newest_ns or until_ns, until_ns)

    def flush(self, begun_before_ns: int | None = None) -> None:
        """Send what has been gathered, or only if it has waited since before a time."""
        if not self._sizes or (begun_before_ns is not None and self._arrival_ns[0] >= begun_before_ns):
            return
        data = self._data[self._start : self._end]
        self._send(b"".join([self._kept, data]) if self._kept else data, self._stamps())
        self._kept, self._whole = bytearray(), False
        self._start, self._sizes, self._arrival_ns, self._device_ns = self._end, [], [], []
        if self._mismatch_ns is None or self.newest_ns - self._mismatch_ns > MISMATCH_NS:
            self._mismatch_ns = None
            self._source.problem(f"{self.kind} metadata", "")

    def settle(self) -> None:
        """Nothing more is coming for now."""
        self.flush()
        self.gaps.settle()

    @staticmethod
    @abstractmethod
    def nominal_hz(sensor: Sensor) -> float:
        """Datagrams a second."""

    @abstractmethod
    def _place(self, burst: Burst, row: int, datagram: memoryview) -> Sequence[int | None]:
        """Find its place in the series, and maybe that of the next ones. Returns the device time of each, or None."""

    @abstractmethod
    def _send(self, data: Bytes, stamps: Stamps) -> None: ...

    def _mismatch(self, text: str, arrival_ns: int) -> None:
        if self._mismatch_ns is None:
            self._source.problem(f"{self.kind} metadata", f"{text}; they are stored as they are")
        self._mismatch_ns = arrival_ns

    def _stamps(self) -> Stamps:
        """A datagram with no time of its own is stamped with its arrival."""
        device_ns = [each for each in self._device_ns if each is not None]
        if len(device_ns) == len(self._sizes):
            return self._clock.stamp(device_ns, self._arrival_ns)
        timed = [row for row, each in enumerate(self._device_ns) if each is not None]
        fitted = self._clock.stamp(device_ns, [self._arrival_ns[row] for row in timed])
        rows = list(zip(*Stamps.unfitted(self._arrival_ns), strict=True))
        for row, stamps in zip(timed, zip(*fitted, strict=True), strict=True):
            rows[row] = stamps
        return Stamps(*zip(*rows, strict=True))


def _storable(device_ns: int | None) -> int | None:
    return device_ns if device_ns is not None and device_ns < STORABLE_NS else None


class Scans(Batches):
    """A message per scan. A packet that comes late stays where it came, in the message then being gathered."""

    kind, longest_ns = "lidar", 300_000_000

    def __init__(
        self,
        source: Source,
        sensor: Sensor,
        codec: Callable[[int], str],
        delay_s: float = 0.0,
        name: str = "",
        threads: Executor | None = None,
    ) -> None:
        """`codec` and `threads` are for the `Packer`."""
        super().__init__(source, sensor, delay_s, sensor.lidar_packet_size * sensor.packets_per_scan * 3 // 2, name)
        width, (first, last) = sensor.info.w, sensor.info.format.column_window
        columns = (column % width for column in range(first, first + (last - first) % width + 1))
        indexes = sorted({column // sensor.columns_per_packet for column in columns})
        self._ranks = {index: rank for rank, index in enumerate(indexes)}  # of the packets in the azimuth window
        self._columns = [index * sensor.columns_per_packet for index in indexes]  # the first of each, by rank
        self._packet_ns = sensor.scan_period_ns * sensor.columns_per_packet // width
        self.gaps = Gaps(self.outlet, patience=len(indexes))
        self.packer, self._window = Packer(self.outlet, sensor, codec, threads), Window(sensor)
        self._frame = self._rank = self._time_ns = 0  # of the furthest packet
        self._seen: set[int] = set()  # the ranks of its frame
        self._in_step = self._begun = False  # the count is to be trusted; this message has a packet of that frame

    @staticmethod
    def nominal_hz(sensor: Sensor) -> float:
        return sensor.packets_per_scan * SECOND_NS / sensor.scan_period_ns

    @property
    def due_ns(self) -> int:
        """When the last packet of this scan, or of the next, should have come."""
        remaining = len(self._ranks) - 1 - self._rank
        return self.newest_ns + (remaining * self._packet_ns if self._sizes else self._sensor.scan_period_ns)

    def settle(self) -> None:
        super().settle()
        while self.packer.busy:
            self.packer.collect(None)

    def _place(self, burst: Burst, row: int, datagram: memoryview) -> Sequence[int | None]:
        furthest = self._frame, self._rank
        time_ns = self._place_one(datagram, burst.arrival_ns[row])
        return [time_ns, *self._following(burst, row + 1)] if (self._frame, self._rank) != furthest else [time_ns]

    def _following(self, burst: Burst, row: int) -> list[int]:
        """The usual case, taken in one stride: the furthest packet is followed by more of its scan, all in order."""
        size, columns = self._sensor.lidar_packet_size, self._columns[self._rank + 1 :]
        sizes, drops, arrivals_ns = (
            each[row : row + len(columns)] for each in (burst.sizes, burst.drops, burst.arrival_ns)
        )
        begun_ns = self._arrival_ns[0] if self._sizes else burst.arrival_ns[row - 1]
        if set(sizes) != {size} or any(drops) or arrivals_ns[-1] - begun_ns > self.longest_ns:
            return []
        packets, times_ns = self._data[self._end + size :][: sum(sizes)], []
        for (frame, column, status, time_ns), expected in zip(self._sensor.marks(packets), columns, strict=False):
            if frame != self._frame or column != expected or not status & 1 or not 0 < time_ns < STORABLE_NS:
                break
            times_ns.append(time_ns)
        if count := len(times_ns):
            self.gaps.advance(1, arrivals_ns[count - 1], count)
            self._seen.update(range(self._rank + 1, self._rank + 1 + count))
            self._rank, self._time_ns, self._in_step = self._rank + count, times_ns[-1], True
            self._whole = len(self._seen) == len(self._ranks)
        return times_ns

    def _place_one(self, datagram: memoryview, arrival_ns: int) -> int | None:
        sensor = self._sensor
        if len(datagram) != sensor.lidar_packet_size:
            self._mismatch(wrong_size("lidar", len(datagram), sensor.lidar_packet_size), arrival_ns)
            return None
        rank = self._ranks.get(sensor.packet_index(datagram))
        if rank is None:
            self._mismatch("lidar packets do not match the metadata: it has no such columns", arrival_ns)
            return None
        frame, time_ns = sensor.frame_id(datagram), _storable(sensor.lidar_time_ns(datagram))
        frames = (frame - self._frame + sensor.frame_ids // 2) % sensor.frame_ids - sensor.frame_ids // 2
        step = frames * len(self._ranks) + rank - self._rank
        if self._seen and step <= 0 and self._is_late(step, frames, rank):
            if frames or rank in self._seen:
                return time_ns
        else:
            follows = bool(self._seen) and (step == 1 or (step > 1 and self._is_gap(frames, time_ns)))
            if frames or not follows:
                if self._begun:
                    self.flush()
                self._seen.clear()
                if text := wrong_serial(sensor, datagram):
                    self._mismatch(text, arrival_ns)
            # One stray packet breaks the count twice: on coming, and when the series goes on.
            self._in_step = follows or not self.newest_ns
            self.gaps.advance(step if follows else None, arrival_ns)
            self._frame, self._rank, self._time_ns = frame, rank, time_ns or self._time_ns
        self._seen.add(rank)
        self._begun, self._whole = True, len(self._seen) == len(self._ranks)
        return time_ns

    def _is_late(self, step: int, frames: int, rank: int) -> bool:
        """Reordered or repeated, as against the start of a replay's next loop, or of a sensor that restarted."""
        return self.gaps.fill(step) or (not frames and rank not in self._seen) or -step <= len(self._ranks) // 4

    def _is_gap(self, frames: int, time_ns: int | None) -> bool:
        """Over a gap the sensor's clock goes on with its count of frames; over a restart it does not."""
        period_ns = self._sensor.scan_period_ns
        error_ns = abs(time_ns - self._time_ns - frames * period_ns) if time_ns else 0
        return self._in_step and error_ns < (2.5 + frames / 100) * period_ns

    def _send(self, data: Bytes, stamps: Stamps) -> None:
        sizes, size = self._sizes, self._sensor.lidar_packet_size
        self.packer.send(data, sizes, stamps)
        if self._begun and self._window.due(self.newest_ns):
            ends = (end for end, each in zip(accumulate(sizes), sizes, strict=True) if each == size)
            self._window.look([memoryview(data)[end - size : end] for end in ends], self.newest_ns)
            self._source.problem("window", self._window.problem)
        self._begun = False


class ImuBatches(Batches):
    """The lidar's own IMU. Its packets carry no count, so what is missing is estimated from their times."""

    kind, longest_ns = "lidar_imu", 150_000_000
    LATE_PACKETS = 4

    def __init__(self, source: Source, sensor: Sensor, delay_s: float = 0.0, name: str = "") -> None:
        super().__init__(source, sensor, delay_s, MAX_DATAGRAM_BYTES, name)
        self.gaps = Gaps(self.outlet, patience=self.LATE_PACKETS, estimated=True)
        self._period_ns = round(SECOND_NS / self.nominal_hz(sensor))
        self._time_ns = self._time_arrival_ns = 0  # of the furthest packet

    @staticmethod
    def nominal_hz(sensor: Sensor) -> float:
        per_scan: int = sensor.info.format.imu_packets_per_frame
        return per_scan * SECOND_NS / sensor.scan_period_ns or SECOND_NS / LEGACY_IMU_PERIOD_NS

    def _place(self, burst: Burst, row: int, datagram: memoryview) -> Sequence[int | None]:
        arrival_ns = burst.arrival_ns[row]
        if len(datagram) != self._sensor.imu_packet_size:
            self._mismatch(wrong_size("the lidar's IMU", len(datagram), self._sensor.imu_packet_size), arrival_ns)
            return [None]
        if time_ns := _storable(self._sensor.imu_time_ns(datagram)):
            step = round((time_ns - self._time_ns) / self._period_ns)
            if self._time_ns and -self.LATE_PACKETS <= step <= 0:
                self.gaps.fill(step)
            else:
                clock_set = time_ns - self._time_ns > arrival_ns - self._time_arrival_ns + JUMP_NS
                self.gaps.advance(step if self._time_ns and step > 0 and not clock_set else None, arrival_ns)
                self._time_ns, self._time_arrival_ns = time_ns, arrival_ns
        return [time_ns]

    def _send(self, data: Bytes, stamps: Stamps) -> None:
        self.outlet.send(pack(self._sensor, data, self._sizes, ZSTD), stamps)
