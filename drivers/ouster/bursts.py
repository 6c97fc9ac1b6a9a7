"""Read all the datagrams that wait in a socket with one system call, recvmmsg, which Python's own module lacks."""

import ctypes
import errno
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

MAX_DATAGRAM_BYTES = 65_535

# C's structures. Each datagram has two places to go to, and is followed by a stamp and then a count of drops.
_MSGHDR = np.dtype(
    [(name, np.uintp) for name in ("name", "name_bytes", "iov", "iovs", "notes", "note_bytes", "flags")], align=True
)
_MMSGHDR = np.dtype([("header", _MSGHDR), ("size", np.uint32)], align=True)
_CMSGHDR = np.dtype([("size", np.uintp), ("level", np.intc), ("type", np.intc)])
_NOTES = np.dtype(
    [("first", _CMSGHDR), ("s", np.int64), ("ns", np.int64), ("second", _CMSGHDR), ("drops", np.uint32)], align=True
)

_recvmmsg = ctypes.CDLL(None, use_errno=True).recvmmsg
_recvmmsg.argtypes = ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_int, ctypes.c_void_p


class Burst(NamedTuple):
    """Datagrams that were read together."""

    data: memoryview  # end to end, and good only until the next read
    sizes: Sequence[int]
    arrival_ns: Sequence[int]
    drops: Sequence[int]  # by the kernel, between the one before and each

    def apart(self) -> Iterator[tuple[bytes, int, int]]:
        """A copy of each datagram, with its arrival and the drops before it."""
        for end, size, arrival_ns, drops in zip(accumulate(self.sizes), *self[1:], strict=True):
            yield bytes(self.data[end - size : end]), arrival_ns, drops


class Slots:
    """Room for `count` datagrams. Those of the usual size land end to end, so that a scan needs no copying."""

    def __init__(self, usual_bytes: int, count: int) -> None:
        self.count = count
        self._usual = np.empty((count, usual_bytes), np.uint8)
        self._excess = np.empty((count, MAX_DATAGRAM_BYTES), np.uint8)  # takes no memory until it is written
        self._notes = np.zeros(count, _NOTES)  # the count of drops comes only once it has left zero
        places = [(_addresses(rows), np.full(count, rows.shape[1])) for rows in (self._usual, self._excess)]
        self._places = np.column_stack([*places[0], *places[1]]).astype(np.uintp)
        messages = np.zeros(count, _MMSGHDR)
        headers = messages["header"]
        headers["iov"], headers["iovs"], headers["notes"] = _addresses(self._places), 2, _addresses(self._notes)
        self._address, self._note_bytes, self._sizes = messages.ctypes.data, headers["note_bytes"], messages["size"]

    def fill(self, fileno: int) -> tuple[memoryview, list[int], list[int], list[int]]:
        """From a socket that does not block: the data, then each datagram's size, wall-clock stamp and drop count."""
        self._note_bytes.fill(_NOTES.itemsize)
        count = _recvmmsg(fileno, self._address, self.count, 0, None)
        if count < 0:
            if (number := ctypes.get_errno()) != errno.EAGAIN:
                raise OSError(number, os.strerror(number))
            return memoryview(b""), [], [], []
        sizes, notes, usual_bytes = self._sizes[:count].tolist(), self._notes[:count], self._usual.shape[1]
        data = self._usual[:count].reshape(-1)
        if sizes.count(usual_bytes) < count:
            rows = zip(sizes, self._usual, self._excess, strict=False)
            parts = ((usual[:size], excess[: max(0, size - usual_bytes)]) for size, usual, excess in rows)
            data = np.concatenate([part for pair in parts for part in pair])
        return data.data, sizes, (notes["s"] * 1_000_000_000 + notes["ns"]).tolist(), notes["drops"].tolist()


def _addresses(rows: np.ndarray) -> np.ndarray:
    return rows.ctypes.data + rows.strides[0] * np.arange(len(rows))
