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

CONTEXTS, TOKENS = 96, 80
SLOT_BITS = 12
SLOTS = 1 << SLOT_BITS  # what a context's frequencies add up to
LOWEST_STATE = 1 << 31
_EXTRA_BITS = 18  # the most that follow a token
_LEAST_COUNTS = (2 * np.arange(255, dtype=np.int32) + 1) ** 2  # for roots of 1 to 255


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
    """A number below 2**21 as `put` takes it: its context and token, above its extra bits."""
    extra = int32(29 - leading_zeros(uint32(number | 4)))
    token = int32(uint32(number) >> uint32(extra & 31)) + 4 * extra
    return uint32((context * TOKENS + token) << _EXTRA_BITS | number & (1 << (extra & 31)) - 1)


@kernel(inline="always")
def _extra_bits(token: int) -> int:
    return max(token // 4 - 1, 0)


def count(codes: np.ndarray) -> np.ndarray:
    """How often each token occurs in each context, as stored: uint8[CONTEXTS, TOKENS].

    That is half the square root of its count, which is as exact as counting statistics warrant.
    """
    counts = np.zeros(CONTEXTS * TOKENS, np.int32)
    _tally(codes, counts)
    return np.searchsorted(_LEAST_COUNTS, counts, side="right").astype(np.uint8).reshape(CONTEXTS, TOKENS)


@kernel(_nrt=False)
def _tally(codes: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(codes)):
        counts[uint64(codes[i] >> _EXTRA_BITS)] += 1


def share_slots(roots: np.ndarray) -> np.ndarray:
    """From what `count` gives, each token's first slot, and then the end: uint16[CONTEXTS, TOKENS + 1]."""
    starts = np.empty((CONTEXTS, TOKENS + 1), np.uint16)
    _share_slots(roots, starts)
    return starts


@kernel(_nrt=False)
def _share_slots(roots: np.ndarray, starts: np.ndarray) -> None:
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


@kernel(_nrt=False)
def prepare_put(starts: np.ndarray, table: np.ndarray) -> None:
    """Fill `table`, uint64[CONTEXTS * TOKENS * 5], with what `put` needs of each token."""
    for context in range(CONTEXTS):
        for token in range(TOKENS):
            frequency = uint64(starts[context, token + 1] - starts[context, token])
            if frequency:
                row, bits = (context * TOKENS + token) * 5, SLOT_BITS + _extra_bits(token)
                table[row] = frequency << uint64(63 - bits)
                table[row + 1] = ~uint64(0) // frequency
                table[row + 2] = frequency
                table[row + 3] = 1 << bits
                table[row + 4] = starts[context, token]


@kernel(_nrt=False)
def put(codes: np.ndarray, table: np.ndarray, coder: np.ndarray, stream: np.ndarray) -> None:
    """Encode `codes`, uint32[n], ahead of what `stream` holds, where n words must be free."""
    a, b, c, d, at = coder[0], coder[1], coder[2], coder[3], coder[4]
    one = uint64(1)
    for i in range(len(codes)):
        code = uint64(codes[uint64(len(codes) - 1 - i)])
        row = (code >> uint64(_EXTRA_BITS)) * uint64(5)
        limit, reciprocal, frequency = table[row], table[row + one], table[row + uint64(2)]
        scale, start = table[row + uint64(3)], table[row + uint64(4)]
        full = uint64(d >= limit)
        stream[at - one] = d  # always stored and only sometimes kept, since a branch here cannot be predicted
        at -= full
        d >>= full << uint64(5)
        quotient = _high_product(d, reciprocal)
        quotient += uint64(d - quotient * frequency >= frequency)
        extra = code & uint64((1 << _EXTRA_BITS) - 1)
        a, b, c, d = quotient * (scale - frequency) + d + (extra << uint64(SLOT_BITS)) + start, a, b, c
    coder[0], coder[1], coder[2], coder[3], coder[4] = a, b, c, d, at


@kernel(_nrt=False)
def prepare_get(starts: np.ndarray, tokens: np.ndarray) -> None:
    """Fill `tokens`, uint8[CONTEXTS, SLOTS], with the owner of each slot."""
    for context in range(CONTEXTS):
        for token in range(TOKENS):
            for slot in range(starts[context, token], starts[context, token + 1]):
                tokens[context, uint64(slot)] = token


@kernel(_nrt=False)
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
