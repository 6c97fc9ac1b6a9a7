"""Feed the lidar decoder damaged scans. Run it with NUMBA_BOUNDSCHECK=1 and a cache of its own: see its test."""

import struct
import sys
from collections import Counter

import numpy as np
import pytest
import zstandard

from deltarig.kernels.lidar_ans import count
from deltarig.kernels.lidar_codec import decode, encode
from deltarig.kernels.lidar_layout import fields_of
from lidar_support import PIXEL_SIZES, layout_of, scan

HEAD = 24


def scramble(data, rng, within=None):
    data = bytearray(data)
    for at in rng.integers(0, min(within or len(data), len(data)), rng.choice([1, 1, 4, 200])):
        data[at] = rng.choice([0, 1, 3, 20, 127, 128, 255, rng.integers(256)])
    return bytes(data)


def damage(encoded, rng):
    """Mostly inside the side data: damage to its compressed form seldom gets past zstd."""
    end = HEAD + struct.unpack_from("<I", encoded, HEAD - 4)[0]
    head, stream = encoded[: HEAD - 4], encoded[end:]
    side = zstandard.ZstdDecompressor().decompressobj().decompress(encoded[HEAD:end])
    match rng.integers(8):
        case 0:
            return scramble(encoded, rng)[: rng.choice([len(encoded), rng.integers(len(encoded))])]
        case 1:
            head = scramble(head, rng)
        case 2:
            stream = rng.bytes(4 * rng.integers(40))
        case 3:
            stream = scramble(stream, rng)
        case 4 | 5:
            side = scramble(side, rng, within=200)  # the shifts and fields
        case 6:
            side = scramble(side, rng)
        case 7:
            side = side[:500] + rng.bytes(len(side))
    side = zstandard.compress(side)
    return head + struct.pack("<I", len(side)) + side + stream


def fuzz(scans):
    with pytest.raises(IndexError):  # or the bounds are not being checked
        count(np.ones(1, np.uint32), np.zeros(1, np.int32), np.zeros(1, np.uint8))
    rng, outcomes = np.random.default_rng(0), Counter()
    for _ in range(scans):
        profile = rng.choice(list(PIXEL_SIZES))
        layout = layout_of(profile, int(rng.integers(1, 5)), int(rng.integers(1, 20)))
        packets = scan(profile, layout, rng.integers(1, 4), rng, stray=rng.choice([0, 0.03, 1]))
        data, sizes = b"".join(packets), list(map(len, packets))
        encoded = encode(
            data, sizes, layout, rng.integers(-40, 40, layout.beams), fields_of(profile, layout.pixel_size)
        )
        assert decode(encoded, sizes) == data
        for _ in range(20):
            claimed = sizes if rng.integers(10) else sizes[1:] * rng.integers(3)
            try:
                assert len(decode(damage(encoded, rng), claimed)) == sum(claimed)
                outcomes["decoded"] += 1
            except ValueError as error:
                outcomes[str(error)] += 1
    return outcomes


if __name__ == "__main__":
    for outcome, times in fuzz(int(sys.argv[1])).most_common():
        print(times, outcome)
