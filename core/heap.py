"""Tell the C library how to treat memory, in a process that large messages stream through."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KEPT_BYTES, LARGEST_BYTES = 64 << 20, 16 << 20


def keep_freed_memory() -> None:
    """Memory that is handed back costs a page fault for every 4 kB when the next message needs it."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # glibc's own
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        mallopt(M_MMAP_THRESHOLD, LARGEST_BYTES)
