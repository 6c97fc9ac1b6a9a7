"""Events in words."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from deltarig.core.clock import SECOND_NS
from deltarig.core.messages_pb2 import Event, Loss
from deltarig.core.records import Record
from deltarig.core.streams import EVENTS
from deltarig.core.withholding import ON_PURPOSE

if TYPE_CHECKING:
    from deltarig.offline.ride import Ride

JUDGED_NS = 3 * SECOND_NS  # what a judgement of activity looks back on
FALL_RAISED_NS = 10 * SECOND_NS  # the same for a fall's event, which is stamped only once the queues have drained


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
        case "fall":
            return f"{event.fall} saw somebody fall"
    return event.note


def falls(ride: "Ride") -> list[tuple[int, float]]:
    """The stamp of each fall, and its distance in metres: from the activity step's results, on board or made later."""
    streams = [name for name, stream in ride.streams.items() if stream.kind == "activity"]
    return [
        (record.stamp_ns, math.hypot(person.x_m, person.y_m))
        for record in (ride.records(*streams) if streams else ())
        for person in record.message.people
        if person.fell
    ]


def earliest_ns(record: Record) -> int:
    """The start of what a record tells of. For most, that is their stamp."""
    if record.channel.kind == EVENTS and record.message.HasField("fall"):
        return record.stamp_ns - FALL_RAISED_NS
    return record.stamp_ns - JUDGED_NS * (record.channel.kind == "activity")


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
