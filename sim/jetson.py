"""A stand-in for tegrastats: a program that prints, at the interval asked for, a line that we keep fresh."""

from itertools import count
from pathlib import Path
from typing import Any

from deltarig.sim.device import Device
from deltarig.sim.scene import Scene

PERIOD_S = 0.1
CORES = 12
PROGRAM = """#!/bin/sh
while cat "${0%/*}/line" 2>/dev/null; do sleep "${2}e-3"; done
"""


class SimJetson(Device):
    """Set `temperature_c`, that of the hottest part, at any time."""

    def __init__(self, scene: Scene, folder: Path, **timing: float) -> None:
        super().__init__(scene, folder, **timing)
        self.temperature_c = 55.0
        self.program = folder / "tegrastats"
        self.program.write_text(PROGRAM, "ascii")
        self.program.chmod(0o755)

    def settings(self) -> dict[str, Any]:
        return {"driver": "jetson", "jetson_stats": False, "tegrastats": str(self.program)}

    def run(self) -> None:
        draft, line = self.folder / "draft", self.folder / "line"
        for tick in count():
            if not self.deliver(tick * PERIOD_S):
                break
            draft.write_text(self._line(), "ascii")
            draft.replace(line)
        line.unlink(missing_ok=True)

    def _line(self) -> str:
        cores = ",".join(f"{self._random.randint(5, 40)}%@2201" for _ in range(CORES))
        hottest_c, gpu_mw = self.temperature_c, self._random.randint(4000, 6000)
        return (
            f"01-01-1970 00:00:00 RAM 3100/62841MB (lfb 9x4MB) SWAP 0/31421MB (cached 0MB) CPU [{cores}] "
            f"GR3D_FREQ {self._random.randint(10, 30)}% cpu@{hottest_c:g}C cv0@-256C gpu@{hottest_c - 4:g}C "
            f"tj@{hottest_c:g}C VDD_GPU_SOC {gpu_mw}mW/5000mW VDD_CPU_CV 2400mW/2400mW VIN_SYS_5V0 4600mW/4600mW\n"
        )
