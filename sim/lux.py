"""A BH1750 light sensor on an Arduino, under a sky with passing shade."""

import math
from pathlib import Path
from typing import Any

from deltarig.sim.scene import Scene
from deltarig.sim.serial_line import SerialDevice, SerialLine

SHADE_LUX, SUN_LUX = 8000, 40_000


class SimLux(SerialDevice):
    TICK_MS = 200

    def __init__(self, scene: Scene, folder: Path, **timing: float) -> None:
        super().__init__(scene, folder, **timing)
        self.line = SerialLine(folder / "lux", 9600)

    def settings(self) -> dict[str, Any]:
        return {"driver": "lux", "port": str(self.line.link)}

    def tick(self, device_ms: int) -> None:
        if not device_ms:
            self.line.write(b"BH1750 Test begin\r\n")
        sun = math.sin(math.pi * self.scene_s(device_ms / 1000) / self.scene.period_s) ** 2
        self.line.write(b"Light: %.2f lx\r\n" % (SHADE_LUX + sun * (SUN_LUX - SHADE_LUX)))
        self.sent += 1
