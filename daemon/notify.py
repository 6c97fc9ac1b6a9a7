"""Tell systemd that the service is ready, alive or stopping."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress

log = logging.getLogger("deltarig")


def notifier() -> Callable[[str], object]:
    """systemd-python's `notify` when systemd is listening, else a function that does nothing."""
    if "NOTIFY_SOCKET" not in os.environ:
        return lambda state: None
    try:
        from systemd.daemon import notify
    except ImportError:
        log.warning("systemd cannot be notified: install python3-systemd, or deltarig's `systemd` extra")
        return lambda state: None

    def tell(state: str) -> None:
        with suppress(OSError):  # no trouble of systemd's may end a ride
            notify(state)

    return tell
