"""Account for every message: produced = logged + counted losses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from deltarig.core.log.segment import Tally
from deltarig.core.messages_pb2 import Loss
from deltarig.core.records import Channel
from deltarig.core.streams import EVENTS

if TYPE_CHECKING:
    from deltarig.offline.ride import Ride

KILLED, UNEXPLAINED = "killed", "unexplained"


def account(ride: Ride) -> list[Loss]:
    """The losses that were logged, and those that the numbering shows but that nobody lived to log."""
    logged = [event.loss for _, event in ride.events if event.HasField("loss")]
    produced = {event.run_end.run: event.run_end.messages for _, event in ride.events if event.HasField("run_end")}
    dropped: Counter[str] = Counter()
    for loss in logged:
        dropped[loss.run] += loss.messages
    whole = [segment.path.stem for segment in ride.segments] == [f"{n:06d}" for n in range(len(ride.files))]
    found = list(logged)
    for stream in ride.streams.values():
        for channel, tally in stream.runs.items() if stream.name != EVENTS else ():
            # Where segments are gone, so are messages, and the events that told of losses among them.
            missing = produced.get(channel.run, tally.last_sequence + 1) - tally.messages - dropped[channel.run]
            if whole and missing > 0:
                stage = UNEXPLAINED if channel.run in produced and ride.ended == "clean" else "disk"
                found.append(_estimate(channel, tally, missing, tally.first_ns, tally.last_ns, stage))
        if stream.name != EVENTS:
            found += _tails(ride, stream.runs, set(produced))
    return sorted(found, key=lambda loss: loss.first_ns)


def _tails(ride: Ride, runs: dict[Channel, Tally], ended: set[str]) -> Iterator[Loss]:
    """A run with no end was killed. It would have gone on at its own rate, until the next run or the ride's end."""
    in_order = sorted(runs.items(), key=lambda run: run[1].first_ns)
    ends_ns = [later.first_ns for (_, _), (_, later) in pairwise(in_order)]
    if ride.ended != "recording":
        ends_ns.append(max([ride.span_ns[1], *(stamp_ns for stamp_ns, _ in ride.events)]))
    rate_hz = ride.streams[in_order[0][0].stream].rate_hz or 0
    for (channel, tally), end_ns in zip(in_order, ends_ns, strict=False):
        readings = round((end_ns - tally.last_ns) / 1e9 * rate_hz) - 1
        if channel.run not in ended and readings > 0:
            loss = _estimate(channel, tally, 0, tally.last_ns, end_ns, KILLED)
            loss.readings = readings
            yield loss


def _estimate(channel: Channel, tally: Tally, messages: int, first_ns: int, last_ns: int, stage: str) -> Loss:
    return Loss(
        stream=channel.stream,
        run=channel.run,
        stage=stage,
        readings=round(messages * tally.readings / tally.messages),
        messages=messages,
        first_ns=first_ns,
        last_ns=last_ns,
        estimated=True,
    )
