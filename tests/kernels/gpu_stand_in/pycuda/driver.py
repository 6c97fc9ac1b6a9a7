"""The part of `pycuda.driver` that we call, as strict as the real one.

Calls need `init` and a context on this thread's stack; asynchronous copies need page-locked memory, and happen only
when their stream is waited for; device memory is gone once its allocation is dropped.
`STAND_IN_GPU` names the GPU; empty, there is none.
"""

import os
import threading
import weakref

import numpy as np

memory = weakref.WeakValueDictionary()  # by address
streams = weakref.WeakValueDictionary()  # by handle
_thread = threading.local()
_initialised = False


class LogicError(Exception):
    pass


class event_flags:
    DEFAULT, BLOCKING_SYNC = 0, 1


def context_stack():
    return vars(_thread).setdefault("stack", [])


def need_context():
    if not context_stack():
        raise LogicError("explicit_context_dependent failed: invalid device context - no currently active context?")


def init(flags=0):
    global _initialised
    if os.environ.get("STAND_IN_GPU") == "":
        raise RuntimeError("cuInit failed: no CUDA-capable device is detected")
    _initialised = True


class Context:
    def push(self):
        context_stack().append(self)

    @staticmethod
    def pop():
        context_stack().pop()


class Device:
    def __init__(self, number):
        if not _initialised:
            raise LogicError("cuDeviceGet failed: initialization error")

    def name(self):
        return os.environ.get("STAND_IN_GPU", "Orin")

    def compute_capability(self):
        return 8, 7

    def retain_primary_context(self):
        return Context()  # unlike `make_context`, this does not push it


class DeviceAllocation:
    def __init__(self, size):
        self.bytes = np.full(size, 0xFF, np.uint8)
        memory[int(self)] = self

    def __int__(self):
        return id(self)


class _PageLocked(np.ndarray):
    pass


def mem_alloc(size):
    need_context()
    return DeviceAllocation(size)


def pagelocked_empty(shape, dtype, order="C", mem_flags=0):
    need_context()
    return np.full(shape, np.nan, dtype).view(_PageLocked)


class Stream:
    def __init__(self, flags=0):
        need_context()
        self.handle, self.queue = id(self), []
        streams[self.handle] = self


class Event:
    def __init__(self, flags=0):
        need_context()
        self._work = []

    def record(self, stream=None):
        self._work, stream.queue = stream.queue, []
        return self

    def synchronize(self):
        need_context()
        while self._work:
            self._work.pop(0)()
        return self


def _bytes_of(host):
    need_context()
    assert isinstance(host, _PageLocked)
    return host.reshape(-1).view(np.uint8)


def memcpy_htod_async(dest, src, stream=None):
    host = _bytes_of(src)
    stream.queue.append(lambda: np.copyto(memory[int(dest)].bytes, host))


def memcpy_dtoh_async(dest, src, stream=None):
    host = _bytes_of(dest)
    stream.queue.append(lambda: np.copyto(host, memory[int(src)].bytes))
