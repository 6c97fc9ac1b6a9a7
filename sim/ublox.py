"""A u-blox ZED-F9P as it leaves the factory: NMEA at 1 Hz, until it is told otherwise.

Positions follow the scene, with the errors of its `reception`. Raw measurements have the right form and size,
but no orbits behind them.
"""

import math
import struct
from datetime import datetime, timezone
from functools import reduce
from operator import xor
from pathlib import Path
from typing import Any

from pyubx2 import SET, UBXMessage, UBXReader

from deltarig.drivers.ublox import ubx
from deltarig.sim.reception import UNCORRECTED, Fix, Reception
from deltarig.sim.scene import Scene
from deltarig.sim.serial_line import SerialDevice, SerialLine

LEAP_S = 18
SATELLITES = 16  # each on two bands
FIXED_3D, OK, RTK_FIXED_AND_OK, ALL_VALID = 3, 0b1, 0b1000_0011, 0b111
GEOID_M, LIGHT_M_S = 43.0, 299_792_458
BANDS_HZ = {0: 1575.42e6, 3: 1227.6e6}  # by signal id: GPS L1 C/A and L2 CL
MODEL_POLL = UBXMessage.config_poll(0, 0, ["CFG_NAVSPG_DYNMODEL"]).serialize()


class SimGnss(SerialDevice):
    TICK_MS = 25

    def __init__(
        self,
        scene: Scene,
        folder: Path,
        *,
        baud: int | None = None,
        reception: Reception = UNCORRECTED,
        **timing: float,
    ) -> None:
        """With a `baud` it is wired by UART1, otherwise by USB."""
        super().__init__(scene, folder, **timing)
        self.line = SerialLine(folder / "u-blox", baud)
        self._output = "UART1" if baud else "USB"
        self.values = {"CFG_RATE_MEAS": 1000, f"CFG_{self._output}OUTPROT_NMEA": 1}
        self.reception = reception
        self.rejects: tuple[str, ...] = ()  # parts of the names of keys that this model lacks
        self.corrections: list[bytes] = []  # the RTCM 3 frames that it has taken
        self._framer = ubx.Framer()

    def settings(self) -> dict[str, Any]:
        return {"driver": "ublox", "port": str(self.line.link), "search": [str(self.folder / "*")]}

    def obey(self, data: bytes) -> None:
        for name, frame in self._framer.feed(data):
            if name == ubx.RTCM and self.values.get(f"CFG_{self._output}INPROT_RTCM3X", 1):
                self.corrections.append(frame)
            if frame == MODEL_POLL:
                model = self.values.get("CFG_NAVSPG_DYNMODEL", ubx.PORTABLE)
                answer = ubx.frame(name, bytes([1, 0, 0, 0, *ubx.DYNAMIC_MODEL_KEY, model]))
                self.line.write(answer + ubx.frame(ubx.ACK_ACK, name))
            if name != ubx.CFG_VALSET:
                continue
            values = {key: value for key, value in vars(UBXReader.parse(frame, SET)).items() if key.startswith("CFG_")}
            accepted = not any(part in key for key in values for part in self.rejects)
            self.line.write(ubx.frame(ubx.ACK_ACK if accepted else ubx.ACK_NAK, name))
            if accepted:
                self.values |= values
                self.line.baud = self.line.baud and self.values.get("CFG_UART1_BAUDRATE", self.line.baud)

    def tick(self, device_ms: int) -> None:
        if device_ms % self.values["CFG_RATE_MEAS"] >= self.TICK_MS:
            return
        messages = {"NAV_PVT": self.solution, "RXM_RAWX": self.measurements, "RXM_SFRBX": self._subframe}
        due = [make for name, make in messages.items() if self.values.get(f"CFG_MSGOUT_UBX_{name}_{self._output}")]
        self.sent += self.solution in due
        if self.values[f"CFG_{self._output}OUTPROT_NMEA"]:
            due.append(self._sentences)
        self.line.write(b"".join(make(device_ms) for make in due))

    def _utc(self, device_ms: int) -> tuple[datetime, int]:
        """Whole seconds, and nanoseconds."""
        seconds, nano = divmod(self.scene.start_utc_ns + device_ms * 10**6, 10**9)
        return datetime.fromtimestamp(seconds, timezone.utc), nano

    def _gps_week_and_ms(self, device_ms: int) -> tuple[int, int]:
        return divmod((self.scene.start_utc_ns - ubx.GPS_EPOCH_NS) // 10**6 + LEAP_S * 1000 + device_ms, ubx.WEEK_MS)

    def _fix(self, device_ms: int) -> Fix:
        held = self.values.get("CFG_NAVSPG_DYNMODEL") == ubx.STATIONARY or self.values.get("CFG_TMODE_MODE")
        time_s = self.scene_s(device_ms / 1000)
        antenna = self.scene.sensed("gnss", 0 if held else time_s)
        return self.reception.fix(antenna, time_s, self.scene.seed, self._random)

    def solution(self, device_ms: int) -> bytes:
        fix = self._fix(device_ms)
        east, north, up = fix.velocity_m_s
        utc, nano = self._utc(device_ms)
        time = struct.pack("<IH6BIi", self._gps_week_and_ms(device_ms)[1], *utc.timetuple()[:6], ALL_VALID, 20, nano)
        status = bytes([FIXED_3D, RTK_FIXED_AND_OK if self.reception.corrected else OK, 0, SATELLITES])
        degrees = [fix.lon_deg, fix.lat_deg]
        metres = [fix.height_m, fix.height_m - GEOID_M, *fix.accuracy_m, north, east, -up, math.hypot(east, north)]
        heading_deg, speed_mm_s = math.degrees(math.atan2(east, north)) % 360, fix.accuracy_m_s * 1e3
        words = [*(v * 1e7 for v in degrees), *(v * 1e3 for v in metres), heading_deg * 1e5, speed_mm_s, 1e5, 120]
        if not fix.found:
            status = bytes(4)
        return ubx.frame(ubx.NAV_PVT, time + status + struct.pack("<13iH14x", *map(round, words)))

    def measurements(self, device_ms: int) -> bytes:
        week, tow_ms = self._gps_week_and_ms(device_ms)
        payload = struct.pack("<dHbBBB2x", tow_ms / 1000, week, LEAP_S, SATELLITES * len(BANDS_HZ), 1, 1)
        for satellite in range(1, SATELLITES + 1):
            receding_m_s = 700 * math.sin(satellite)
            range_m = 2.25e7 + 2e6 * math.cos(satellite) + receding_m_s * device_ms / 1000
            for signal, hz in BANDS_HZ.items():
                measured = self._random.gauss(range_m, 0.5), range_m * hz / LIGHT_M_S, -receding_m_s * hz / LIGHT_M_S
                lock_ms = min(device_ms, 64_500)
                payload += struct.pack("<ddf4BH5Bx", *measured, 0, satellite, signal, 0, lock_ms, 42, 5, 1, 6, 0b111)
        return ubx.frame(ubx.RXM_RAWX, payload)

    def _subframe(self, device_ms: int) -> bytes:
        satellite = 1 + device_ms // 500 % SATELLITES
        return ubx.frame(ubx.RXM_SFRBX, bytes([0, satellite, 0, 0, 10, 0, 2, 0]) + self._random.randbytes(40))

    def _sentences(self, device_ms: int) -> bytes:
        fix, (utc, nano) = self._fix(device_ms), self._utc(device_ms)
        time = f"{utc:%H%M%S}.{nano // 10**7:02}"
        place = f"{_minutes(fix.lat_deg, 2, 'NS')},{_minutes(fix.lon_deg, 3, 'EW')}"
        quality, status = (4, "A,D") if self.reception.corrected else (1, "A,A")
        if not fix.found:
            place, quality, status = ",,,", 0, "V,N"
        bodies = [
            f"GNGGA,{time},{place},{quality},12,0.60,{fix.height_m - GEOID_M:.1f},M,{GEOID_M},M,,",
            f"GNGLL,{place},{time},{status}",
            f"GNZDA,{time},{utc:%d,%m,%Y},00,00",
        ]
        return b"".join(b"$%s*%02X\r\n" % (body, reduce(xor, body)) for body in map(str.encode, bodies))


def _minutes(angle_deg: float, digits: int, sides: str) -> str:
    degrees, minutes = divmod(abs(angle_deg) * 60, 60)
    return f"{degrees:0{digits}.0f}{minutes:08.5f},{sides[int(angle_deg < 0)]}"
