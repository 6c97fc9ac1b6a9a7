"""One verdict for the whole unit, from what its processes last said."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from deltarig.core.messages_pb2 import Status
from deltarig.core.settings import RECORDER

SILENT_NS = 1_500_000_000  # three missed reports


class Verdict(NamedTuple):
    colour: Literal["green", "amber", "red"]
    headline: str
    problems: list[str]


def judge(processes: Sequence[str], heard: Mapping[str, Status], now_ns: int) -> Verdict:
    """Red: nothing reaches the disk. Amber: recording, but something is missing or wrong."""
    problems: dict[str, list[str]] = {}
    for name in processes:
        status = heard.get(name)
        if status is None:
            problems[name] = ["starting"]
        elif now_ns - status.sent_ns > SILENT_NS:
            problems[name] = ["not answering"]
        else:
            problems[name] = [text for _, text in sorted(status.problems.items())]
    lines = [f"{name}: {text}" for name, texts in problems.items() for text in texts]
    if problems[RECORDER]:
        return Verdict("red", "not recording", lines)
    return Verdict("amber" if lines else "green", "recording", lines)
