"""Read every byte of a ride, and say whether it is what was written."""

from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from deltarig.core.errors import DamageError
from deltarig.core.messages_pb2 import Packets
from deltarig.core.records import Record
from deltarig.drivers.ouster.packets import unpack
from deltarig.offline.events import describe_loss
from deltarig.offline.losses import UNEXPLAINED
from deltarig.offline.ride import Ride


@dataclass
class Findings:
    messages: int = 0
    damage: list[str] = field(default_factory=list)  # stored data that is missing, altered or doubled
    notes: list[str] = field(default_factory=list)  # what went wrong on the ride, and was recorded as such


def verify(ride: Ride) -> Findings:
    findings = Findings()
    last: dict[str, int] = {}
    for segment in ride.segments:
        for record in segment.records(ride.streams):
            findings.messages += 1
            name = f"{record.channel.stream} message {record.sequence}"
            if record.sequence <= last.get(record.channel.run, -1):
                findings.damage.append(f"{segment.path.name}: {name} is doubled or out of order")
            last[record.channel.run] = record.sequence
            if fault := _undecodable(record):
                findings.damage.append(f"{segment.path.name}: {name}: {fault}")
        segment.check()
    findings.damage += ride.damage
    if ride.ended != "clean":
        findings.notes.append("still being recorded" if ride.ended == "recording" else f"the ride was {ride.ended}")
    findings.notes += [f"nothing was recorded of {name}" for name in ride.absent]
    if ride.evicted:
        findings.notes.append(f"the ring has overwritten {ride.evicted} of its {len(ride.files)} segments")
    for loss in ride.losses:
        first_s, last_s = ((time_ns - ride.span_ns[0]) / 1e9 for time_ns in (loss.first_ns, loss.last_ns))
        text = f"{first_s:.1f} to {last_s:.1f} s: {describe_loss(loss)}"
        (findings.damage if loss.stage == UNEXPLAINED else findings.notes).append(text)
    return findings


def _undecodable(record: Record) -> str:
    """Checksums cover the disk. This covers our own codec, whose output carries the checksum of its input."""
    try:
        if isinstance(message := record.message, Packets):
            unpack(record.channel, message)
    except (DamageError, DecodeError) as error:
        return str(error)
    return ""
