"""When a video began, as its container's tags tell it."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from deltarig.core.clock import SECOND_NS
from deltarig.drivers.files import Timing, believable

APPLE_DATE, ANDROID_TAGS = "com.apple.quicktime.creationdate", "com.android."


def _date_ns(text: str) -> int | None:
    """Read an ISO 8601 date that ends with its zone, as FFmpeg gives them."""
    for seconds in ("%S", "%S.%f"):
        with suppress(ValueError):
            return believable(round(datetime.strptime(text, f"%Y-%m-%dT%H:%M:{seconds}%z").timestamp() * 1e6) * 1000)
    return None


def timing_of(tags: Mapping[str, str], duration_s: float) -> Timing:
    """Read a video's date. Apple's tag is of the start, and Android's of the end; only these two are surely UTC."""
    duration_ns = round(duration_s * SECOND_NS)
    tags = {name.lower(): text for name, text in tags.items()}
    if start_ns := _date_ns(tags.get(APPLE_DATE, "")):
        return Timing(duration_ns, (start_ns,), is_utc=True)
    date_ns = _date_ns(tags.get("creation_time", ""))
    if not date_ns:
        return Timing(duration_ns)
    if any(name.startswith(ANDROID_TAGS) for name in tags):
        return Timing(duration_ns, (date_ns - duration_ns, date_ns), is_utc=True)
    return Timing(duration_ns, (date_ns, date_ns - duration_ns))
