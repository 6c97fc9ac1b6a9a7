"""What the rider and the monitor can tell every process: a few bytes of memory that all of them share."""

import time
from ctypes import Structure, c_bool, c_int64

from deltarig.core.records import Record
from deltarig.core.streams import KINDS
from deltarig.core.withholding import PARKED, PAUSED, Reason

NEVER_NS = 2**63 - 1
PAUSED_FILE = "paused"  # in the bus's folder, so that a pause outlasts the supervisor but not the power


class Switches(Structure):
    """The supervisor owns the memory, so a switch stays as it is when any other process dies."""

    _fields_ = (
        ("paused_ns", c_int64),  # the latest pause, from its start to its end
        ("resumed_ns", c_int64),
        ("marked_ns", c_int64),  # the latest mark
        ("tended_ns", c_int64),  # when the supervisor last looked after its processes
        ("parked", c_bool),
        ("hot", c_bool),
        ("new_ride", c_bool),  # asked for, and not yet begun
    )

    @property
    def paused(self) -> bool:
        return bool(self.resumed_ns == NEVER_NS)

    def pause(self, paused: bool) -> None:
        if paused and not self.paused:
            self.paused_ns, self.resumed_ns = time.monotonic_ns(), NEVER_NS
        elif self.paused and not paused:
            self.resumed_ns = time.monotonic_ns()

    def withholds(self, record: Record) -> Reason | None:
        """A pause goes by the record's own times, since results and blocks of sound come after what they tell of."""
        kind = KINDS[record.channel.kind]
        if kind.sensor and record.arrival_ns >= self.paused_ns and record.stamp_ns < self.resumed_ns:
            return PAUSED
        return PARKED if self.parked and kind.heavy else None
