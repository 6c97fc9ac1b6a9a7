"""The lidar codec's entropy coder: four interleaved rANS states, with a table per context.

A number is a token, which is coded by its frequency, and some low bits, which are not. The encoder
works backwards, so that the decoder reads forwards. A `coder` is uint64[5]: the four states, the one
for the next number first, and the position in the stream of 32-bit words.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int32, uint32, uint64
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from deltarig.kernels.jit import kernel

CONTEXTS, TOKENS = 48, 80  # no more pairs of them than SLOTS
SLOT_BITS = 12
SLOTS = 1 << SLOT_BITS  # what a context's frequencies add up to
LOWEST_STATE = 1 << 31
# Where each part of `put`'s table begins. A state that has reached LIMIT spills a word. Then it gains GROWTH for
# each time that the frequency goes into it, and the code, which OFFSET turns into extra bits and a first slot.
_LIMIT, _RECIPROCAL, _SHIFT, _GROWTH, _OFFSET, PUT_TABLE = (part * CONTEXTS * TOKENS for part in range(6))
# n // f is the high half of n * _RECIPROCALS[f], shifted by _SHIFTS[f], for n below 2**63. For f = 1 that is one short.
_SHIFTS = np.array([0, 0, *((f - 1).bit_length() - 1 for f in range(2, SLOTS + 1))], np.uint64)
_RECIPROCALS = np.array([0, 2**64 - 1, *(-(-(2**64 << int(_SHIFTS[f])) // f) for f in range(2, SLOTS + 1))], np.uint64)


@intrinsic
def _high_product(_typing: Any, a: Any, b: Any) -> Any:
    """The upper half of a 64 x 64 bit product: one instruction, where a division takes ten times as long."""

    def generate(_context: Any, builder: Any, _signature: Any, factors: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in factors))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return uint64(uint64, uint64), generate


@kernel(inline="always")
def to_code(number: int, context: int) -> int:
    """A number below 2**21 as `put` takes it: its extra bits, above its row: context * TOKENS + token."""
    extra = int32(29 - leading_zeros(uint32(number | 4)))
    kept = uint32(number) >> uint32(extra & 31)
    return uint32((number - (kept << (extra & 31)) << SLOT_BITS) + context * TOKENS + 4 * extra + kept)


@kernel(inline="always")
def _extra_bits(token: int) -> int:
    return max(token // 4 - 1, 0)


@kernel(_nrt=False)
def count(codes: np.ndarray, counts: np.ndarray, roots: np.ndarray) -> None:
    """Count each token in each context. `counts`, int32, must be zero; both have CONTEXTS * TOKENS entries.

    `roots` gets half the square root of each count, which is as exact as counting statistics warrant.
    """
    for i in range(len(codes)):
        counts[codes[i] & SLOTS - 1] += 1
    for i in range(len(counts)):
        root = 0
        while root < 255 and (2 * root + 1) * (2 * root + 1) <= counts[i]:
            root += 1
        roots[i] = root


@kernel()
def share_slots(roots: np.ndarray) -> np.ndarray:
    """From what `count` gives, each token's first slot, and then the end: uint16[CONTEXTS, TOKENS + 1]."""
    starts = np.empty((CONTEXTS, TOKENS + 1), np.uint16)
    for context in range(CONTEXTS):
        total = used = 0
        for token in range(TOKENS):
            total += int32(roots[context, token]) * int32(roots[context, token])
            used += roots[context, token] > 0
        weight = rank = start = 0
        for token in range(TOKENS):
            starts[context, token] = start
            root = int32(roots[context, token])
            if root:
                weight, rank = weight + root * root, rank + 1
                start = rank + weight * (SLOTS - used) // total
        starts[context, TOKENS] = SLOTS
    return starts


@kernel(_nrt=False)
def prepare_put(starts: np.ndarray, table: np.ndarray) -> None:
    """Fill `table`, uint64[PUT_TABLE], with what `put` needs of each row."""
    for context in range(CONTEXTS):
        for token in range(TOKENS):
            start, frequency = starts[context, token], starts[context, token + 1] - starts[context, token]
            if frequency:
                row, bits = context * TOKENS + token, SLOT_BITS + _extra_bits(token)
                table[_LIMIT + row] = int32(frequency) << 63 - bits
                table[_RECIPROCAL + row], table[_SHIFT + row] = _RECIPROCALS[frequency], _SHIFTS[frequency]
                table[_GROWTH + row] = (1 << bits) - int32(frequency)
                table[_OFFSET + row] = start - row + ((1 << bits) - 1 if frequency == 1 else 0)


@kernel(_nrt=False)
def put(codes: np.ndarray, table: np.ndarray, coder: np.ndarray, stream: np.ndarray) -> None:
    """Encode `codes`, uint32[n], ahead of what `stream` holds, where n words must be free."""
    a, b, c, d, at = coder[0], coder[1], coder[2], coder[3], coder[4]
    for i in range(len(codes)):
        code = codes[uint64(len(codes) - 1 - i)]
        row = code & SLOTS - 1
        full = uint64(d >= table[_LIMIT + row])
        stream[at - uint64(1)] = d  # always stored and only sometimes kept: a branch here could not be predicted
        at -= full
        d >>= full << uint64(5)
        quotient = _high_product(d, table[_RECIPROCAL + row]) >> (table[_SHIFT + row] & uint64(63))
        a, b, c, d = d + code + table[_OFFSET + row] + quotient * table[_GROWTH + row], a, b, c
    coder[0], coder[1], coder[2], coder[3], coder[4] = a, b, c, d, at


@kernel(_nrt=False)
def prepare_get(starts: np.ndarray, tokens: np.ndarray) -> None:
    """Fill `tokens`, uint8[CONTEXTS, SLOTS], with the owner of each slot."""
    for context in range(CONTEXTS):
        for token in range(TOKENS):
            for slot in range(starts[context, token], starts[context, token + 1]):
                tokens[context, uint64(slot)] = token


@kernel(_nrt=False, forceinline=True)
def get(
    contexts: np.ndarray, starts: np.ndarray, tokens: np.ndarray, coder: np.ndarray, stream: np.ndarray, out: np.ndarray
) -> None:
    """Decode a number for each of `contexts` into `out`. Past the end of `stream`, its last word repeats."""
    a, b, c, d, at = coder[0], coder[1], coder[2], coder[3], coder[4]
    last = uint64(len(stream) - 1)
    for i in range(len(contexts)):
        context, slot = uint64(contexts[i]), a & uint64(SLOTS - 1)
        token = int32(tokens[context, slot])
        start, end, bits = uint64(starts[context, token]), uint64(starts[context, token + 1]), _extra_bits(token)
        a >>= uint64(SLOT_BITS)
        out[i] = (token - 4 * bits) << bits | int32(a) & (1 << bits) - 1
        a = (a >> uint64(bits)) * (end - start) + slot - start
        low = uint64(a < uint64(LOWEST_STATE))
        a = a << (low << uint64(5)) | uint64(stream[min(at, last)]) * low
        at += low
        a, b, c, d = b, c, d, a
    coder[0], coder[1], coder[2], coder[3], coder[4] = a, b, c, d, at
