"""A BH1750 light sensor on an Arduino, under a sky with passing shade."""

import math

from deltarig.sim.serial_line import Talker

SHADE_LUX, SUN_LUX = 8000, 40_000


class SimLux(Talker):
    DRIVER = "lux"
    TICK_MS = 200

    def tick(self, device_ms: int) -> None:
        if not device_ms:
            self.line.write(b"BH1750 Test begin\r\n")
        sun = math.sin(math.pi * self.scene_s(device_ms / 1000) / self.scene.period_s) ** 2
        self.line.write(b"Light: %.2f lx\r\n" % (SHADE_LUX + sun * (SUN_LUX - SHADE_LUX)))
        self.sent += 1
