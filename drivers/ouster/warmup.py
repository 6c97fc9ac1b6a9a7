"""Get the lidar codec ready while capture goes on without it."""

import gc
import sys
import threading
from collections.abc import Iterator

from deltarig.drivers.ouster.child import Child
from deltarig.drivers.ouster.packets import Sensor, warm_up

NICENESS = 10
# Every read of the socket gives up the GIL. At Python's usual 5 ms to get it back, 200 packets a second get through.
SWITCH_INTERVAL_S = 0.0001

_one_at_a_time = threading.Lock()  # each changes, and restores, settings of the whole interpreter


class Warmup:
    """A child process compiles the codec into the cache, and a thread then loads it from there."""

    def __init__(self, sensor: Sensor) -> None:
        self.ready = False
        self.failure = ""
        threading.Thread(target=self._take_turn, args=(sensor,), name="lidar codec", daemon=True).start()

    def _take_turn(self, sensor: Sensor) -> None:
        with _one_at_a_time:
            self._prepare(sensor)

    def _prepare(self, sensor: Sensor) -> None:
        child = Child(compile_codec, sensor.metadata, NICENESS)
        child.wait()
        if not child.latest:
            self.failure = "the lidar codec did not compile, so scans take twice the space; see the system log"
            return
        usual_s = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        gc.disable()  # a full collection among Numba's objects holds the GIL for tens of milliseconds
        try:
            warm_up(sensor)
        finally:
            gc.freeze()
            gc.enable()
            sys.setswitchinterval(usual_s)
        self.ready = True


_warmups: dict[str, Warmup] = {}


def warmup_of(sensor: Sensor) -> Warmup:
    """Begun at the first call for a profile, and kept for the life of the process."""
    if sensor.profile not in _warmups:
        _warmups[sensor.profile] = Warmup(sensor)
    return _warmups[sensor.profile]


def compile_codec(metadata: str) -> Iterator[bool]:
    warm_up(Sensor(metadata))
    yield True
