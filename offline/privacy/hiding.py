"""A ride as others may see it: its readers give nothing of the time that it spent in privacy zones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from deltarig.core.errors import InputError
from deltarig.core.records import Record
from deltarig.core.settings import Zone
from deltarig.offline.align.video import AlignedVideo
from deltarig.offline.events import earliest_ns
from deltarig.offline.exports.common import has_position, is_aligned
from deltarig.offline.privacy.zones import cut, desk_zones, hidden_spans, logged_zones
from deltarig.offline.ride import Ride, Stream
from deltarig.offline.spans import Spans, outside

if TYPE_CHECKING:
    from deltarig.offline.trajectory import Trajectory


def public(ride: Ride, more: Sequence[Zone] | None = None) -> Ride:
    """The ride without its time in the zones that were logged with it, and in `more`: by default, the desk's.

    It is the same ride if it met no zone. Raises InputError if nothing is left.
    """
    if ride.hidden_ns or not (zones := [*logged_zones(ride), *(desk_zones() if more is None else more)]):
        return ride
    if not has_position(ride):
        raise InputError(f"{ride.path}: it has no position, so all of it may lie in a privacy zone")
    if not (hidden_ns := hidden_spans(ride.whole, zones)):
        return ride
    return _hiding(ride, hidden_ns)


def _hiding(ride: Ride, hidden_ns: Spans) -> Ride:
    if track := cut(ride.trajectory, hidden_ns):
        part = _PublicRide(ride.whole, hidden_ns, track)._part(ride.window_ns, ride._chosen)
        if any(start_ns <= part.span_ns[1] and part.span_ns[0] < end_ns for start_ns, end_ns in part.shown_ns):
            return part
    raise InputError(f"{ride.path}: all of this lies in a privacy zone")


def hiding_notes(ride: Ride) -> list[str]:
    """What `public` took out, in words that say nothing of where."""
    if not isinstance(ride, _PublicRide):
        return []
    first_ns, last_ns = ride.span_ns
    hidden_s = sum(max(0, min(end, last_ns) - max(start, first_ns)) for start, end in ride.hidden_ns) / 1e9
    unplaced = [f"{name} is left out: it is not aligned, so it may be of a privacy zone" for name in ride.unplaced]
    return [f"{hidden_s:.0f} s in or next to privacy zones are left out"] * bool(hidden_s) + unplaced


class _PublicRide(Ride):
    """It is its own `whole`, so that nothing hidden is reached by way of that."""

    def __init__(self, stored: Ride, hidden_ns: Spans, track: Trajectory) -> None:
        # Clocks, mounts and losses tell of no place, and need the whole ride.
        vars(self).update(vars(stored), utc=stored.utc, calibration=stored.calibration, _absences=stored._absences)
        for name in ("streams", "_frames", "videos", "events"):
            vars(self).pop(name, None)
        self.whole, self._readers, self._source = self, {}, stored
        self.hidden_ns, self.trajectory = hidden_ns, track
        self.unplaced = [name for name in stored.streams if not is_aligned(stored, name)]
        self.about = stored.about | {"settings": {k: v for k, v in stored.settings.items() if k != "privacy"}}
        self.event_records = [each for each in stored.event_records if self.shows(earliest_ns(each), each.stamp_ns)]

    def __reduce__(self) -> tuple[Any, ...]:
        return _hiding, (self._source._part(self.window_ns, self._chosen), self.hidden_ns)

    @property
    def shown_ns(self) -> Spans:
        return outside([*self.hidden_ns, *outside([self.window_ns])])

    @property
    def _offered(self) -> dict[str, Stream]:
        return {name: each for name, each in super()._offered.items() if name not in self.unplaced}

    def _records(self, stream: str, start_ns: int, end_ns: int) -> Iterator[Record]:
        """Video goes on at a key frame, since the frames before one hold parts of the hidden ones."""
        shown = True
        for record in super()._records(stream, start_ns, end_ns):
            if shown := (shown or record.key) and self.shows(earliest_ns(record), _last_ns(record)):
                yield record

    @cached_property
    def videos(self) -> list[AlignedVideo]:
        return [_PublicVideo(**asdict(video), ride=self) for video in self._source.videos]


def _last_ns(record: Record) -> int:
    """The end of what a record tells of, where that may be further on than a zone's margin."""
    if record.channel.kind in ("sound", "tags"):
        return record.stamp_ns + round(float(record.message.duration_s) * 1e9)
    return max(record.stamps.stamp_ns, default=record.stamp_ns) if record.channel.kind == "gnss" else record.stamp_ns


@dataclass(frozen=True, kw_only=True)
class _PublicVideo(AlignedVideo):
    ride: Ride

    def covers(self, stamp_ns: int) -> bool:
        return super().covers(stamp_ns) and self.ride.shows(stamp_ns)

    def frames_at(self, stamps_ns: Any) -> Iterator[Any]:
        return (frame if frame and self.ride.shows(frame[0]) else None for frame in super().frames_at(stamps_ns))
