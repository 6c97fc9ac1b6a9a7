"""Where things are in an Ouster's lidar packet, and how the codec is to predict each field of a pixel.

An encoded scan carries its layout and fields, so the decoder uses none of the profiles below.
"""

from typing import NamedTuple

MAX_FIELD_BITS = 20

# The models. A hole is a pixel with no return: its range is zero.
RANGE = 0  # from its neighbours, with a symbol for a hole
ECHO = 1  # from its neighbours, but expected to be zero in a hole
AMBIENT = 2  # from its neighbours, hole or not
CALIBRATED = 3  # reflectivity, which the sensor computes from signal and range


class Span(NamedTuple):
    """Some bits of a pixel, within one of its little-endian 32-bit words."""

    at: int = 0
    bits: int = 0

    def overlaps(self, other: "Span") -> bool:
        return self.at < other.at + other.bits and other.at < self.at + self.bits


class Field(NamedTuple):
    model: int
    at: int
    bits: int
    range_at: int = 0  # the range that says where its holes are
    range_bits: int = 0
    signal_at: int = 0  # CALIBRATED only
    signal_bits: int = 0
    # In 32nds: the weight of each neighbour in the prediction. The median predictor has the rest.
    west: int = 0
    north: int = 0
    north_west: int = 0
    north_east: int = 0
    west_west: int = 0
    # In 8ths: how much the context follows the errors nearby, and how much the prediction, as shot noise does.
    by_error: int = 12
    by_level: int = 0

    @property
    def mask(self) -> int:
        """Its bits within its word."""
        return (1 << self.bits) - 1 << self.at % 32

    def fits(self, pixel_size: int) -> bool:
        spans = (self.at, self.bits), (self.range_at, self.range_bits), (self.signal_at, self.signal_bits)
        return (
            RANGE <= self.model <= CALIBRATED
            and (self.model != CALIBRATED or self.bits == 8)
            and all(0 <= at < 8 * pixel_size and 0 <= bits <= min(MAX_FIELD_BITS, 32 - at % 32) for at, bits in spans)
            and all(-128 <= weight < 128 for weight in self[Field._fields.index("west") :])
        )


class Layout(NamedTuple):
    """A packet is a header, columns and a footer; a column is a header, a pixel per beam and a footer. In bytes."""

    packet_header: int
    packet_footer: int
    column_header: int
    column_footer: int
    pixel_size: int
    columns: int
    beams: int

    @property
    def column_size(self) -> int:
        return self.column_header + self.beams * self.pixel_size + self.column_footer

    @property
    def packet_size(self) -> int:
        return self.packet_header + self.columns * self.column_size + self.packet_footer

    @property
    def usable(self) -> bool:
        whole_words = all(size >= 0 and size % 4 == 0 for size in self[:5])
        return (
            whole_words and 0 < self.pixel_size <= 32 and self.columns * self.beams > 0 and self.packet_size < 1 << 16
        )


_SHARP = {"west": -1, "north": -3, "north_west": 3, "north_east": 2, "west_west": 1}
_ALONG_THE_BEAM = {"west": 15, "north": 1, "north_west": -2, "north_east": 2, "west_west": 7}  # beams differ in gain


def _return(distance: Span, reflectivity_at: int, signal_at: int | None = None) -> list[Field]:
    """One return's range, signal and reflectivity, each after those that it is predicted from."""
    first = Field(RANGE, *distance, *distance, by_error=7, by_level=1)
    if signal_at is None:
        return [first, Field(ECHO, reflectivity_at, 8, *distance, **_SHARP, by_error=10, by_level=8)]
    signal = Field(ECHO, signal_at, 16, *distance, **_SHARP, by_error=6, by_level=5)
    return [first, signal, Field(CALIBRATED, reflectivity_at, 8, *distance, signal_at, 16, by_error=7, by_level=9)]


def _light(at: int, bits: int, distance: Span) -> Field:
    return Field(AMBIENT, at, bits, *distance, **_ALONG_THE_BEAM, by_error=10, by_level=6)


_R15, _R19, _R20 = Span(0, 15), Span(0, 19), Span(0, 20)
_LOW = [*_return(_R15, 16), _light(24, 8, _R15)]
_LOW_DUAL = [*_LOW, *_return(Span(32, 15), 48)]
_SINGLE = [*_return(_R19, 32, 48), _light(64, 16, _R19)]
_TWO_RETURNS = [*_return(_R19, 24, 64), *_return(Span(32, 19), 56, 80)]
_DUAL = [*_TWO_RETURNS, _light(96, 16, _R19)]

_PROFILES = {
    "LEGACY": [*_return(_R20, 32, 48), _light(64, 16, _R20)],
    "RNG15_RFL8_NIR8": _LOW,
    "RNG15_RFL8_NIR8_ZONE16": _LOW,
    "RNG15_RFL8_WIN8": _LOW,
    "RNG15_RFL8_NIR8_DUAL": _LOW_DUAL,
    "FUSA_RNG15_RFL8_NIR8_DUAL": _LOW_DUAL,
    "RNG19_RFL8_SIG16_NIR16": _SINGLE,
    "RNG19_RFL8_SIG16_NIR16_ZONE16": _SINGLE,
    "RNG19_RFL8_SIG16_NIR16_DUAL": _DUAL,
    "RNG19_RFL8_SIG16_ZONE16_DUAL": _TWO_RETURNS,
    "FIVE_WORD_PIXEL": _DUAL,
    "RNG19_RFL8_SIG16_NIR16_RGB16": [*_return(_R19, 24, 32), *(_light(at, 16, _R19) for at in (48, 64, 80, 96))],
    "RNG19_RFL8_SIG16_NIR16_RGB16_DUAL": [*_DUAL, *(_light(at, 16, _R19) for at in (112, 128, 144))],
}


def fields_of(profile: str, pixel_size: int) -> list[Field]:
    """Fields that cover every bit of a pixel. Flags, zones and unknown bits are taken a byte at a time."""
    fields = list(_PROFILES.get(profile, []))
    known = {bit for field in fields for bit in range(field.at, field.at + field.bits)}
    distance = Span(fields[0].at, fields[0].bits) if fields else Span()
    for byte in range(0, 8 * pixel_size, 8):
        if rest := [bit for bit in range(byte, byte + 8) if bit not in known]:
            fields.append(Field(AMBIENT, rest[0], len(rest), *distance))
    return fields


def first_return(profile: str) -> tuple[Span, int, Span] | None:
    """Where a known profile has the range, its step in mm, and where it has the reflectivity."""
    if not (fields := _PROFILES.get(profile)):
        return None
    distance, reflectivity = (Span(each.at, each.bits) for each in (fields[0], next(f for f in fields if f.bits == 8)))
    return distance, 8 if distance == _R15 else 1, reflectivity
