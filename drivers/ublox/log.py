"""A u-blox receiver's three streams: its bytes, its positions and its time."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from statistics import median_low
from typing import Any

from deltarig.core.clock import DeviceClock
from deltarig.core.messages_pb2 import Fix, SerialBytes, UtcTime
from deltarig.core.records import Stamps
from deltarig.core.source import Source
from deltarig.drivers.gnss.fixes import location
from deltarig.drivers.serial.log import SerialLog
from deltarig.drivers.serial.port import Chunk
from deltarig.drivers.ublox import ubx

MS_NS = 1_000_000
CLOCK_SET_NS = 10_000_000_000  # a gap that much longer than we waited is the receiver setting its clock


class GnssLog(SerialLog):
    def __init__(self, source: Source, sensor: str, info: Mapping[str, Any], delay_s: float = 0.0) -> None:
        self._framer = ubx.Framer()
        super().__init__(source, self._framer)
        self.solutions = self.raw_epochs = 0
        self.accepted: bool | None = None  # the receiver's answer to the latest settings
        self.dynamic_model: int | None = None  # as it last told
        self.on_solution: Callable[[int, ubx.Solution], None] | None = None  # with its arrival
        self._bytes = source.open("gnss", info, sensor=sensor)
        self._fixes = source.open("gnss_fix", sensor=sensor)
        self._times = source.open("gnss_time", sensor=sensor)
        self._finder, self._lookout = ubx.SolutionFinder(), ubx.SolutionFinder()
        self._clock = DeviceClock(delay_s)
        self._clock.serves(self._bytes, self._fixes, self._times)
        self._device_ms: int | None = None
        self._before: Stamps | None = None
        self._steps_ns: deque[int] = deque(maxlen=5)

    def ends_batch(self, chunk: Chunk) -> bool:
        return any(self._lookout.feed(chunk.data))

    def date(self, stamp_ns: int, utc_ns: int) -> None:
        """Log a date that no NAV-PVT gave."""
        self._times.send(UtcTime(utc_ns=utc_ns, valid=True), Stamps.unfitted([stamp_ns]))

    def _send(self, chunks: Sequence[Chunk]) -> None:
        data = b"".join([chunk.data for chunk in chunks])
        for name, frame in self._framer.feed(data):
            self.frames += 1
            self.raw_epochs += name == ubx.RXM_RAWX
            if name == ubx.CFG_VALGET:
                self.dynamic_model = ubx.dynamic_model(frame)
            if name in (ubx.ACK_ACK, ubx.ACK_NAK) and frame[ubx.HEADER_BYTES : -2] == ubx.CFG_VALSET:
                self.accepted = name == ubx.ACK_ACK
                self._steps_ns.clear()  # the rate may have changed
                self._before = None
        found = [(chunk.arrival_ns, solution) for chunk in chunks for _, solution in self._finder.feed(chunk.data)]
        self.solutions += len(found)
        stamps = self._clock.stamp([self._unwrap(solution) for _, solution in found], [ns for ns, _ in found])
        self._bytes.send(SerialBytes(data=data), stamps, arrival_ns=chunks[-1].arrival_ns)
        for index, (arrival_ns, solution) in enumerate(found):
            if self.on_solution:
                self.on_solution(arrival_ns, solution)
            own = Stamps(*([column[index]] for column in stamps))
            self._count_missed(own)
            if solution.has_position:
                self._fixes.send(location(_as_fix(solution), own.stamp_ns[0], self._bytes.channel.sensor), own)
            if (utc_ns := solution.utc_ns) is not None:
                self._times.send(UtcTime(utc_ns=utc_ns, valid=solution.time_is_valid), own)

    def _unwrap(self, solution: ubx.Solution) -> int:
        before_ms = solution.itow_ms if self._device_ms is None else self._device_ms
        self._device_ms = before_ms + ubx.week_step_ms(before_ms, solution.itow_ms)
        return self._device_ms * MS_NS

    def _count_missed(self, epoch: Stamps) -> None:
        """Go by the rate that the receiver keeps, which need not be the one that we asked for."""
        before, self._before = self._before, epoch
        if before is None:
            return
        step_ns = epoch.device_ns[0] - before.device_ns[0]
        if not 0 < step_ns < epoch.arrival_ns[0] - before.arrival_ns[0] + CLOCK_SET_NS:
            return
        self._steps_ns.append(step_ns)
        period_ns = median_low(self._steps_ns)
        if (missed := round(step_ns / period_ns) - 1) > 0:
            first_ns, last_ns = sorted([before.stamp_ns[0] + period_ns, epoch.stamp_ns[0] - period_ns])
            self._bytes.lose(missed, first_ns, last_ns, "sensor")


def _as_fix(solution: ubx.Solution) -> Fix:
    return Fix(
        lat_deg=solution.lat_e7 / 1e7,
        lon_deg=solution.lon_e7 / 1e7,
        height_m=solution.height_mm / 1e3,
        horizontal_accuracy_m=solution.horizontal_accuracy_mm / 1e3,
        vertical_accuracy_m=solution.vertical_accuracy_mm / 1e3,
        heading_deg=solution.heading_e5 / 1e5,
        east_m_s=solution.east_mm_s / 1e3,
        north_m_s=solution.north_mm_s / 1e3,
        up_m_s=-solution.down_mm_s / 1e3,
    )
