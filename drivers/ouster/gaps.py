"""Count what is missing from a numbered series of datagrams: each once, and none that is merely late."""

from dataclasses import dataclass, field

from deltarig.core.source import Outlet


@dataclass
class _Hole:
    places: range
    dropped: int  # of these, already counted at the socket
    first_ns: int
    last_ns: int
    filled: set[int] = field(default_factory=set)


class Gaps:
    def __init__(self, outlet: Outlet, patience: int, *, estimated: bool = False) -> None:
        """A datagram is lost once `patience` later ones have come. `estimated`: they have times, but no numbers."""
        self._outlet = outlet
        self._patience = patience
        self._estimated = estimated
        self._holes: list[_Hole] = []
        self._place = self._place_ns = self._dropped = 0

    def dropped(self, count: int, first_ns: int, last_ns: int) -> None:
        """The socket lost these, so the next hole is not the sensor's doing."""
        self._outlet.lose(count, first_ns, last_ns, "socket")
        self._dropped += count

    def advance(self, step: int | None, arrival_ns: int, count: int = 1) -> None:
        """`count` in a row came, `step` places after the furthest so far; None if the numbers have begun again."""
        if step is None:
            self.settle()
        elif step > 1:
            places = range(self._place + 1, self._place + step)
            self._holes.append(_Hole(places, self._dropped, self._place_ns, arrival_ns))
        self._place, self._place_ns, self._dropped = self._place + (step or 0) + count - 1, arrival_ns, 0
        while self._holes and self._place - self._holes[0].places.stop >= self._patience:
            self._count(self._holes.pop(0))

    def fill(self, step: int) -> bool:
        """A datagram came, `-step` places before the furthest. True if it was awaited."""
        place = self._place + step
        for hole in self._holes:
            if place in hole.places and place not in hole.filled:
                hole.filled.add(place)
                return True
        return False

    def settle(self) -> None:
        """Wait for no more late ones."""
        while self._holes:
            self._count(self._holes.pop(0))

    def _count(self, hole: _Hole) -> None:
        if (missing := len(hole.places) - len(hole.filled) - hole.dropped) > 0:
            self._outlet.lose(missing, hole.first_ns, hole.last_ns, "sensor", estimated=self._estimated)
