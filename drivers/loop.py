"""The loop that every driver runs on: open the device, read it, and try again when it fails.

A driver file has `Settings`, a subclass of `SensorSettings`, and `run(settings, session)`. That opens the device,
reads it `while session.alive()`, and raises `DeviceError` when it cannot. Each call of `run` is one run.
"""

import time
from collections.abc import Callable

from deltarig.core.errors import DeviceError
from deltarig.core.session import Session
from deltarig.core.settings import SensorSettings

RETRY_S = 0.5


def drive(run: Callable[..., None], settings: SensorSettings, session: Session) -> None:
    """Keep a driver running until the session ends. A missing device is a state, not a failure."""
    while session.alive():
        try:
            run(settings, session)
        except DeviceError as error:
            session.absent(str(error))
        finally:
            session.close()
        retry_at = time.monotonic() + RETRY_S
        while session.alive() and time.monotonic() < retry_at:
            time.sleep(0.1)
