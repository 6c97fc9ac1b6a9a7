"""The loop of a serial driver: find the device, then log every byte while configuring and watching it."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Protocol

from deltarig.core.errors import DeviceError
from deltarig.core.session import DEVICE, Session
from deltarig.drivers.serial.log import SerialLog
from deltarig.drivers.serial.port import Port
from deltarig.drivers.serial.search import Search, SerialSettings

BATCH_S = 0.1  # at most
DRAIN_S = 0.02
QUIET_S = 2.5  # this long without an intact frame, and the device is no longer taken to be there
SIGNAL, CONFIGURATION = "signal", "configuration"
DEAF = "answers no command, so it is recorded as it is; check the wire to its RX pin"

Steps = Iterator[None]  # yields whenever it has to wait, so that reading never pauses


class Device(Protocol):
    @property
    def log(self) -> SerialLog: ...

    def tend(self) -> Steps:
        """Configure the device, then keep an eye on it."""

    def wake(self) -> None:
        """Make a silent device speak, if there is a way."""


def wait(timeout_s: float, until: Callable[[], object] = lambda: False) -> Steps:
    deadline_s = time.monotonic() + timeout_s
    while not until() and time.monotonic() < deadline_s:
        yield


def read_device(settings: SerialSettings, baud: int, session: Session, begin: Callable[[Port], Device]) -> None:
    """Record the device until it is unplugged or the session ends. `begin` opens a run on a port."""
    with closing(Search(settings, baud)) as search:
        port = None
        while session.alive():
            try:
                port = port or search.poll() or search.open_named()
            except DeviceError as error:
                session.absent(str(error))
                time.sleep(BATCH_S)
                continue
            if port.path != settings.port:
                session.note(f"found at {port.path}")
            with closing(port) as used:
                try:
                    port = _record(used, begin(used), settings.driver, search, session)
                except DeviceError:
                    if used.path == settings.port:
                        raise
                    return  # the next try tells the rider, in the words that will then stand
            session.close()
        if port:
            port.close()


def _record(port: Port, device: Device, driver: str, search: Search, session: Session) -> Port | None:
    """One run. It ends early if the port is another device's, or with the port on which ours has turned up."""
    steps = device.tend()
    frames, framed_s = 0, time.monotonic()
    wake_s = framed_s + QUIET_S / 2
    try:
        while session.alive():
            port.read(BATCH_S, device.log.ends_batch)
            now_s = time.monotonic()
            if port.driver not in (None, driver):
                port.take()
                search.reject(port)
                return None
            device.log.take(port.take())
            if device.log.frames > frames:
                frames, framed_s = device.log.frames, now_s
            if port.driver:
                search.close()
                session.problem(SIGNAL, "")
                next(steps, None)
                if now_s - framed_s > QUIET_S:
                    # It may have lost power, and its baud rate and settings with it.
                    port.forget()
                    steps, framed_s = device.tend(), now_s
            elif found := search.poll():
                return found
            elif port.silent and now_s >= wake_s:
                wake_s = now_s + QUIET_S
                device.wake()
            if not port.driver and now_s - framed_s > QUIET_S:
                _complain(port, session)
        port.read(DRAIN_S)
        return None
    finally:
        device.log.take(port.take())
        device.log.finish()


def _complain(port: Port, session: Session) -> None:
    cause = "is silent; check its power and cable" if port.silent else "sends only garbage; check its baud rate"
    session.problem(DEVICE, "")
    session.problem(SIGNAL, f"the device at {port.path} {cause}")
