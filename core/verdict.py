"""One verdict for the whole unit, from what its processes last said."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from deltarig.core.messages_pb2 import Status
from deltarig.core.settings import RECORDER
from deltarig.core.streams import KINDS, SERVICES, STEPS

SILENT_NS = 1_500_000_000  # three missed reports
STARTED = "recorder started"  # the note with which every ride begins
RESTARTED = "started again"  # how the note begins with which a process takes over from one that died
HUNG = "not answering; if this lasts, switch the unit off and on"
NO_DATA = "has sent nothing yet; if this lasts, replug it"


class Verdict(NamedTuple):
    colour: Literal["green", "amber", "red"]
    headline: str
    problems: list[str]


def judge(processes: Sequence[str], heard: Mapping[str, Status], now_ns: int) -> Verdict:
    """Red: nothing reaches the disk. Amber: recording, but something is missing or wrong."""
    problems = {name: _problems(heard[name], now_ns) if name in heard else ["starting"] for name in processes}
    lines = [f"{name}: {text}" for name, texts in problems.items() for text in texts]
    if problems[RECORDER]:
        return Verdict("red", "not recording", lines)
    return Verdict("amber" if lines else "green", "recording", lines)


def _problems(status: Status, now_ns: int) -> list[str]:
    """A process that has fallen silent keeps its last words: they may name the cause."""
    said = [text for _, text in sorted(status.problems.items())]
    if now_ns - status.sent_ns > SILENT_NS:
        return [*said, HUNG]
    is_driver = status.process not in (RECORDER, *STEPS, *SERVICES)
    has_data = any(counts.offered_messages for stream, counts in status.streams.items() if KINDS[stream].sensor)
    return said or [NO_DATA] * (is_driver and not has_data)
