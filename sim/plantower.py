"""A PMS5003 in clean air, which passes through a plume of exhaust once in each period of the street."""

import math
import struct

from deltarig.drivers.plantower import HEAD, checksum
from deltarig.sim.serial_line import Talker

CLEAN_UG_M3, PLUME_UG_M3 = 8, 60  # of PM2.5
SHARES = 0.6, 1, 1.3, 0.6, 1, 1.3, 150, 45, 6, 0.6, 0.2, 0.1  # each value of a frame, for 1 ug/m3 of it


class SimAir(Talker):
    DRIVER = "plantower"
    TICK_MS = 800

    def tick(self, device_ms: int) -> None:
        plume = math.sin(math.pi * self.scene_s(device_ms / 1000) / self.scene.period_s) ** 8
        level_ug_m3 = CLEAN_UG_M3 + plume * (PLUME_UG_M3 - CLEAN_UG_M3)
        body = HEAD + struct.pack(">12H2x", *(round(share * level_ug_m3) for share in SHARES))
        self.line.write(body + checksum(body))
        self.sent += 1
