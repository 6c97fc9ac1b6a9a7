"""Show each scan to listeners, then compress it: on the spot as a rule, and on two cores when we are behind."""

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait

from deltarig.core.messages_pb2 import Packets
from deltarig.core.records import Record, Stamps
from deltarig.core.source import Outlet
from deltarig.drivers.ouster.packets import RAW, pack
from deltarig.drivers.ouster.sensor import Bytes, Sensor

THREADS = 2
WAITING_BYTES = 100 * 10**6  # of scans that wait for the threads; then the socket must hold the rest


def packing_threads() -> Executor:
    """Each keeps to cores of its own: Linux would gather threads that hand each other the GIL on one core."""
    numbers = iter(range(THREADS))

    def keep_apart() -> None:
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[next(numbers) :: THREADS] or cores)

    return ThreadPoolExecutor(THREADS, "pack", keep_apart)


class Packer:
    def __init__(self, outlet: Outlet, sensor: Sensor, codec: Callable[[int], str], threads: Executor | None) -> None:
        """`codec` chooses one, given when the oldest scan that is not yet stored arrived."""
        self._outlet, self._sensor, self._codec, self._threads = outlet, sensor, codec, threads
        self._most_waiting = max(THREADS, WAITING_BYTES // (sensor.lidar_packet_size * sensor.packets_per_scan))
        self._waiting: deque[tuple[Record, Future[Packets]]] = deque()

    def send(self, data: Bytes, sizes: Sequence[int], stamps: Stamps) -> None:
        shown = self._outlet.show(stamps, lambda: pack(self._sensor, data, sizes, RAW).SerializeToString())
        self.collect(None if len(self._waiting) >= self._most_waiting else 0)
        oldest = self._waiting[0][0] if self._waiting else shown
        codec = self._codec(oldest.arrival_ns) if self._outlet.has_room else RAW  # it is about to be dropped
        if self._threads and (self._waiting or time.monotonic_ns() - shown.arrival_ns > self._sensor.scan_period_ns):
            self._waiting.append((shown, self._threads.submit(pack, self._sensor, bytes(data), sizes, codec)))
        else:
            self._outlet.store(shown, pack(self._sensor, data, sizes, codec).SerializeToString())

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def collect(self, timeout_s: float | None) -> None:
        """Wait so long for the oldest scan that the threads have, and store those that are ready, in order."""
        if self._waiting and timeout_s != 0:
            wait([self._waiting[0][1]], timeout_s)
        while self._waiting and self._waiting[0][1].done():
            shown, packed = self._waiting.popleft()
            self._outlet.store(shown, packed.result().SerializeToString())
