"""Events in words."""

from collections.abc import Iterable, Iterator
from typing import Any

from deltarig.core.messages_pb2 import Event, Loss
from deltarig.core.records import Record
from deltarig.core.withholding import ON_PURPOSE


def describe_loss(loss: Loss) -> str:
    if loss.stage in ON_PURPOSE:
        return f"{loss.readings} readings of {loss.stream} withheld ({loss.stage})"
    return f"{'about ' * loss.estimated}{loss.readings} readings of {loss.stream} lost (stage: {loss.stage})"


def describe(event: Event) -> str:
    match event.WhichOneof("what"):
        case "loss":
            return describe_loss(event.loss)
        case "run_end":
            return f"run {event.run_end.run} of {event.run_end.stream} ended after {event.run_end.messages} messages"
        case "problem":
            return event.problem.text or f"the {event.problem.subject} problem is over"
        case "mark":
            return event.mark or "marked"
    return event.note


def table(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for record in records:
        event = record.message
        yield {
            "stamp_ns": [record.stamp_ns],
            "arrival_ns": [record.arrival_ns],
            "process": [event.process],
            "what": [event.WhichOneof("what")],
            "text": [describe(event)],
        }
