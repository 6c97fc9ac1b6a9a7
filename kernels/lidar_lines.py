"""Take lidar packets apart for the codec, and put them together again.

`packets` is uint32[packets, words per packet]. `words` is uint32[words per pixel, lines, beams], with as
many lines as the packets have columns: the destaggered image, with each beam two columns behind the one above.
"""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
from numba import uint64

from deltarig.kernels.jit import kernel
from deltarig.kernels.lidar_layout import Layout

Bytes = bytes | bytearray | memoryview


def sort_out(data: Bytes, sizes: Sequence[int], packet_size: int) -> tuple[np.ndarray, bytes]:
    """The datagrams that have the size of a packet as `packets`, and the others end to end."""
    array, odd = np.frombuffer(data, np.uint8), b""
    if any(size != packet_size for size in sizes):
        whole = np.repeat(np.equal(sizes, packet_size), sizes)
        array, odd = array[whole], array[~whole].tobytes()
    array.flags.writeable = False  # or Numba would compile once for bytes and once for a bytearray
    return array.view(np.uint32).reshape(-1, packet_size // 4), odd


def interleave(packets: np.ndarray, odd: bytes, sizes: Sequence[int]) -> bytes:
    """The reverse of `sort_out`."""
    whole, others = iter(packets), BytesIO(odd)
    return b"".join([next(whole).data if size == 4 * packets.shape[1] else others.read(size) for size in sizes])


def frames(packets: np.ndarray, layout: Layout) -> list[tuple[np.ndarray, np.ndarray]]:
    """Views of all that is not pixels: the packets' headers and footers, then the columns'."""
    header, body, footer = np.split(
        packets, [layout.packet_header // 4, packets.shape[1] - layout.packet_footer // 4], 1
    )
    columns = body.reshape(len(packets), layout.columns, layout.column_size // 4)
    footer_at = columns.shape[2] - layout.column_footer // 4
    return [(header, footer), (columns[..., : layout.column_header // 4], columns[..., footer_at:])]


def places(layout: Layout, packets: int, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each column's pixels begin, in words, twice over to spare a modulo; and each beam's column in line 0."""
    packet_at = np.arange(packets)[:, None] * layout.packet_size + layout.packet_header
    pixels_at = (packet_at + np.arange(layout.columns) * layout.column_size + layout.column_header).ravel() // 4
    firsts = -(shifts + 2 * np.arange(layout.beams)) % max(len(pixels_at), 1)
    return np.tile(pixels_at, 2).astype(np.uint32), firsts.astype(np.uint32)


@kernel(_nrt=False)
def gather(flat_packets: np.ndarray, pixels_at: np.ndarray, firsts: np.ndarray, words: np.ndarray) -> None:
    depth, lines, beams = words.shape
    for line in range(lines):
        for word in range(depth):
            out = words[word, line]
            for beam in range(beams):
                out[beam] = flat_packets[uint64(pixels_at[uint64(firsts[beam] + line)] + beam * depth + word)]


@kernel(_nrt=False)
def scatter(flat_packets: np.ndarray, pixels_at: np.ndarray, firsts: np.ndarray, words: np.ndarray) -> None:
    depth, lines, beams = words.shape
    for line in range(lines):
        for word in range(depth):
            source = words[word, line]
            for beam in range(beams):
                flat_packets[uint64(pixels_at[uint64(firsts[beam] + line)] + beam * depth + word)] = source[beam]
