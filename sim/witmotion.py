"""A WitMotion IMU as it leaves the factory: 9,600 baud and 10 Hz, until it is told otherwise."""

import math
import re
import struct
from pathlib import Path
from typing import Any

from deltarig.drivers.witmotion import frames as wit
from deltarig.drivers.witmotion.frames import Register, Type
from deltarig.sim.scene import Scene
from deltarig.sim.serial_line import SerialDevice, SerialLine

ACCELERATION_NOISE_M_S2, ANGULAR_RATE_NOISE_RAD_S = 0.02, 0.002
FIELD_NORTH, FIELD_UP = 1500, -3000  # counts
UNLOCKED_MS = 10_000
_COMMAND = re.compile(rb"\xff\xaa(...)", re.DOTALL)
_RATES_HZ = {code: hz for hz, code in wit.RATE_CODES.items()}
_BAUDS = {code: baud for baud, code in wit.BAUD_CODES.items()}


class SimImu(SerialDevice):
    TICK_MS = 5

    def __init__(self, scene: Scene, folder: Path, *, baud: int = 9600, rate_hz: int = 10, **timing: float) -> None:
        super().__init__(scene, folder, **timing)
        self.line = SerialLine(folder / "witmotion", baud)
        self.registers: dict[int, int] = {
            Register.CONTENT: wit.USUAL_CONTENT,
            Register.RATE: wit.RATE_CODES[rate_hz],
            Register.BAUD: wit.BAUD_CODES[baud],
            Register.BANDWIDTH: wit.BANDWIDTH_CODES[21],
        }
        self.saves = 0
        self.deaf = False  # as if its RX wire were cut
        self.defers = False  # as an HWT905, which takes up a new rate or baud rate only when it is switched on
        self._period_ms = 1000 // rate_hz
        self._input = b""
        self._device_ms = self._locks_at_ms = 0

    def settings(self) -> dict[str, Any]:
        return {"driver": "witmotion", "port": str(self.line.link), "search": [str(self.folder / "*")]}

    def obey(self, data: bytes) -> None:
        *parts, rest = _COMMAND.split(self._input + data)
        self._input = rest[-4:]
        for command in () if self.deaf else parts[1::2]:
            register, value = struct.unpack("<BH", command)
            if register == Register.READ:
                self.line.write(wit.frame(Type.REGISTERS, *(self.registers.get(value + i, 0) for i in range(4))))
            elif (register, value) == (Register.KEY, wit.UNLOCK):
                self._locks_at_ms = self._device_ms + UNLOCKED_MS
            elif self._device_ms < self._locks_at_ms:
                self.saves += register == Register.SAVE
                self.registers[register] = value
                if not self.defers:
                    self.power_cycle()

    def power_cycle(self) -> None:
        """Take up what the registers say."""
        self.line.baud = _BAUDS[self.registers[Register.BAUD]]
        self._period_ms = 1000 // _RATES_HZ[self.registers[Register.RATE]]

    def tick(self, device_ms: int) -> None:
        self._device_ms = device_ms
        if device_ms % self._period_ms == 0:
            self.line.write(self.sample(device_ms / 1000))
            self.sent += 1

    def sample(self, device_s: float) -> bytes:
        state = self.scene.sensed("imu", self.scene_s(device_s))
        gauss, yaw = self._random.gauss, state.attitude_rad[2]
        acceleration = [gauss(a, ACCELERATION_NOISE_M_S2) / wit.ACCELERATION_STEP for a in state.acceleration_m_s2]
        rate = [gauss(w, ANGULAR_RATE_NOISE_RAD_S) / wit.ANGULAR_RATE_STEP for w in state.angular_rate_rad_s]
        words = {
            Type.ACCELERATION: [*acceleration, 2500],
            Type.ANGULAR_RATE: [*rate, 0],
            Type.ANGLE: [*(math.remainder(angle, math.tau) / wit.ANGLE_STEP for angle in state.attitude_rad), 0],
            Type.MAGNETIC: [FIELD_NORTH * math.sin(yaw), FIELD_NORTH * math.cos(yaw), FIELD_UP, 0],
        }
        return b"".join(
            wit.frame(kind, *(max(-32768, min(32767, round(word))) for word in values))
            for kind, values in words.items()
            if self.registers[Register.CONTENT] >> kind - Type.TIME & 1
        )
