"""WitMotion's serial protocol: 11-byte frames out, 5-byte commands in. A sample is a burst of frames."""

import math
import re
import struct
from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from deltarig.drivers.serial.framer import FixedFramer

SYNC = 0x55
FRAME_BYTES = 11
G_M_S2 = 9.80665


class Type(IntEnum):
    TIME = 0x50
    ACCELERATION = 0x51
    ANGULAR_RATE = 0x52
    ANGLE = 0x53
    MAGNETIC = 0x54
    PRESSURE = 0x56
    QUATERNION = 0x59
    REGISTERS = 0x5F  # the answer to a read


class Register(IntEnum):
    SAVE = 0x00
    CONTENT = 0x02
    RATE = 0x03
    BAUD = 0x04
    BANDWIDTH = 0x1F
    READ = 0x27
    KEY = 0x69


UNLOCK = 0xB588
USUAL_TYPES = (Type.ACCELERATION, Type.ANGULAR_RATE, Type.ANGLE, Type.MAGNETIC)
USUAL_CONTENT = sum(1 << kind - Type.TIME for kind in USUAL_TYPES)
RATE_CODES = {1: 0x03, 2: 0x04, 5: 0x05, 10: 0x06, 20: 0x07, 50: 0x08, 100: 0x09, 200: 0x0B}  # by Hz
BAUD_CODES = {4800: 1, 9600: 2, 19_200: 3, 38_400: 4, 57_600: 5, 115_200: 6, 230_400: 7}
BANDWIDTH_CODES = {256: 0, 184: 1, 94: 2, 44: 3, 21: 4, 10: 5, 5: 6}  # by Hz

ACCELERATION_STEP = 16 * G_M_S2 / 32768
ANGULAR_RATE_STEP = math.radians(2000) / 32768
ANGLE_STEP = math.pi / 32768

# By type: how its eight bytes divide, and each value's column and step.
_VALUES: dict[int, tuple[str, dict[str, float]]] = {
    Type.ACCELERATION: ("<i2", dict.fromkeys(("ax", "ay", "az"), ACCELERATION_STEP) | {"temperature_c": 0.01}),
    Type.ANGULAR_RATE: ("<i2", dict.fromkeys(("gx", "gy", "gz"), ANGULAR_RATE_STEP)),
    Type.ANGLE: ("<i2", dict.fromkeys(("roll_rad", "pitch_rad", "yaw_rad"), ANGLE_STEP)),
    Type.MAGNETIC: ("<i2", dict.fromkeys(("mx_counts", "my_counts", "mz_counts"), 1.0)),
    Type.PRESSURE: ("<i4", {"pressure_pa": 1.0, "pressure_height_m": 0.01}),
    Type.QUATERNION: ("<i2", dict.fromkeys(("qw", "qx", "qy", "qz"), 1 / 32768)),
}
_FIRST_COLUMNS = ("ax", "ay", "az", "gx", "gy", "gz")
_LAST_HEAD = bytes([SYNC, USUAL_TYPES[-1]])
_THREE_FRAMES = re.compile(rb"(?=(\x55.{10})(\x55.{10})(\x55.{10}))", re.DOTALL)
_BLUETOOTH_FRAMES = re.compile(rb"(?:\x55\x61.{18}){3}", re.DOTALL)

Sample = dict[int, bytes]  # the eight bytes of each of its frames, by type


class Frame(NamedTuple):
    type: int
    payload: bytes


def frame(kind: int, *words: int) -> bytes:
    body = struct.pack("<BB4h", SYNC, kind, *words)
    return body + bytes([sum(body) & 0xFF])


def command(register: Register, value: int) -> bytes:
    return struct.pack("<BBBH", 0xFF, 0xAA, register, value)


def _intact(data: bytes) -> bool:
    return sum(data[:-1]) & 0xFF == data[-1]


def frame_type(data: bytes) -> int | None:
    """What a run of WitMotion frames holds: acceleration, or else any type, known or not. None if there is no run."""
    runs = (match.groups() for match in _THREE_FRAMES.finditer(data))
    if types := {found[1] for run in runs if all(map(_intact, run)) for found in run}:
        return Type.ACCELERATION if Type.ACCELERATION in types else min(types)
    return 0x61 if _BLUETOOTH_FRAMES.search(data) else None


def recognise(data: bytes) -> bool:
    return frame_type(data) is not None


def ends_burst(data: bytes) -> bool:
    """Whether these bytes end with the last frame of a usual sample."""
    return data[-FRAME_BYTES:].startswith(_LAST_HEAD)


class Framer(FixedFramer):
    def __init__(self) -> None:
        super().__init__(bytes([SYNC]), FRAME_BYTES, lambda frame: 0x50 <= frame[1] <= 0x5F and _intact(frame))

    def feed(self, data: bytes) -> list[Frame]:
        return [Frame(found[1], found[2:-1]) for found in self.cut(data)]


class Sampler:
    """Groups frames into samples. Types rise within a burst, so one that does not begins the next."""

    def __init__(self) -> None:
        self._burst: Sample = {}
        self._type = Type.REGISTERS.value
        self._number = -1

    def feed(self, frames: Sequence[Frame]) -> list[tuple[int, Sample]]:
        """The samples whose acceleration is in these frames. The last one grows as the rest of its burst is fed.

        Each comes after its number. A burst whose acceleration was damaged is no sample, but uses up a number.
        """
        samples = []
        for kind, payload in frames:
            if kind == Type.REGISTERS:
                continue
            if kind <= self._type:
                self._burst = {}
                self._number += 1
            self._burst[kind] = payload
            self._type = kind
            if kind == Type.ACCELERATION:
                samples.append((self._number, self._burst))
        return samples


def columns(samples: Sequence[Sample], types: Collection[int]) -> dict[str, Any]:
    """The values in these types of frame as named columns in SI units; NaN where a sample lacks the frame."""
    named = {}
    for kind, (word, steps) in _VALUES.items():
        if kind in types:
            payloads = b"".join([sample.get(kind, bytes(8)) for sample in samples])
            words = np.frombuffer(payloads, word).reshape(len(samples), -1)
            present = np.array([kind in sample for sample in samples])
            for index, (name, step) in enumerate(steps.items()):
                named[name] = np.where(present, words[:, index] * step, np.nan)
    return {name: named.pop(name) for name in _FIRST_COLUMNS} | named
