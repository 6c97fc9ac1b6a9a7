"""Notice lidar data that flows but is wrong: datagrams that the metadata does not describe, or a blinded window."""

from collections.abc import Sequence

import numpy as np

from deltarig.drivers.ouster.packets import Sensor

NEAR_MM = 500  # an echo from nearer than this is of something on the window
LEAST_SHARE = 0.05  # of pixels with an echo from further: a street gives 0.8, the poorest indoor capture 0.16
LEAST_OF_USUAL = 0.4  # leaving a street for an open square halves the share, since the ground remains
USUAL_LOOKS = 300  # the usual share follows the scene this slowly
LOOK_PERIOD_NS = 1_000_000_000
BLIND_LOOKS = 4  # in a row: longer than someone takes to walk past
PACKETS_PER_LOOK = 8


def wrong_size(what: str, size: int, expected: int) -> str:
    return f"{what} packets do not match the metadata: they have {size} bytes, and it says {expected}"


def wrong_serial(sensor: Sensor, datagram: bytes | memoryview) -> str:
    """What is wrong, or "" if nothing is or one of the two does not say."""
    serial, expected = sensor.serial(datagram), sensor.info.sn
    if serial and expected and serial != expected:
        return f"lidar packets do not match the metadata: they come from sensor {serial}, and it describes {expected}"
    return ""


class Window:
    """Judges the window by how many beams get through it. The lidar brings its own light, so night changes nothing."""

    def __init__(self, sensor: Sensor) -> None:
        self._format = sensor.packet_format
        self._usual = 0.0
        self._blind_looks = self._due_ns = 0

    @property
    def problem(self) -> str:
        blind = self._blind_looks >= BLIND_LOOKS
        return "the lidar sees almost nothing: its window is wet, dirty or covered; wipe it" if blind else ""

    def due(self, now_ns: int) -> bool:
        return now_ns >= self._due_ns

    def look(self, packets: Sequence[memoryview], now_ns: int) -> None:
        """Sample one scan, all the way round."""
        self._due_ns = now_ns + LOOK_PERIOD_NS
        sample = packets[:: max(1, len(packets) // PACKETS_PER_LOOK)]
        range_mm = np.hstack([self._format.packet_field("RANGE", np.frombuffer(each, np.uint8)) for each in sample])
        share = np.count_nonzero(range_mm > NEAR_MM) / range_mm.size
        self._blind_looks = self._blind_looks + 1 if share < max(LEAST_SHARE, LEAST_OF_USUAL * self._usual) else 0
        self._usual += (share - self._usual) / (USUAL_LOOKS if self._usual > LEAST_SHARE else 1)
