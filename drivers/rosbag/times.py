"""Put a bag's messages on one clock.

A header's stamp says best when a reading was taken, but it may be on a sensor's own clock, or not be set at all. The
time at which a message was logged is late, but is on the same clock for all topics.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import InputError
from deltarig.core.source import Source
from deltarig.drivers.files import believable
from deltarig.drivers.rosbag.bag import PACKET, Bag, Topic

SAME_CLOCK_NS = SECOND_NS  # more than a message takes to reach the recorder
WINDOW_NS = 30 * SECOND_NS  # two clocks drift apart by a millisecond or so in this time
USUAL_PERIOD_NS = SECOND_NS // 10
LONGEST_NS = 24 * 3600 * SECOND_NS


Item = TypeVar("Item")


class Series(NamedTuple):
    """A topic, with a stamp for each of its messages."""

    topic: Topic
    stamps_ns: np.ndarray
    notes: list[str]

    @property
    def first_ns(self) -> int:
        return int(self.stamps_ns.min())

    @property
    def period_ns(self) -> int:
        steps_ns = np.diff(np.unique(self.stamps_ns))
        return int(np.median(steps_ns)) if len(steps_ns) else USUAL_PERIOD_NS

    def read(self, decode: Callable[[Any], Item], source: Source, start_ns: int) -> Iterator[tuple[int, Item]]:
        """Yield stamps from `start_ns` on, each with what `decode` makes of its message. Bad ones get a note."""
        for note in self.notes:
            source.note(note)
        faults, first_fault, shift_ns = 0, "", start_ns - self.first_ns
        for number in self.stamps_ns.argsort(kind="stable"):
            try:
                item = decode(self.topic.message(number))
            except ValueError as error:
                faults, first_fault = faults + 1, first_fault or f"the first is number {number + 1}: {error}"
            else:
                yield int(self.stamps_ns[number]) + shift_ns, item
        if faults:
            source.note(f"left out {faults} of the {len(self.topic)} messages of {self.topic.name}; {first_fault}")


def series_of(bag: Bag, topics: Sequence[Topic], lasting_ns: Mapping[Topic, int]) -> dict[Topic, Series]:
    """Stamp these topics' messages. `lasting_ns` is how long after its header's stamp a scan is complete."""
    headers = {topic: stamps_ns for topic in topics if (stamps_ns := _headers(topic)) is not None}
    lags = {topic: topic.rows["logged_ns"] - headers[topic] - lasting_ns.get(topic, 0) for topic in headers}
    least_lags_ns = {topic: int(np.percentile(lags_ns, 10, method="lower")) for topic, lags_ns in lags.items()}
    replayed_ns = 0  # how long after the ride the bag was recorded again from another
    if len(headers) == len(topics):
        nearest = min(headers, key=lambda topic: abs(least_lags_ns[topic]))
        if believable(headers[nearest][0]) or not believable(nearest.rows["logged_ns"][0]):
            replayed_ns = least_lags_ns[nearest] if abs(least_lags_ns[nearest]) >= SAME_CLOCK_NS else 0

    def series(topic: Topic) -> Series:
        if topic not in headers:
            note = f"the headers of {topic.name} have no rising stamps, so its messages go by when they were logged"
            return Series(topic, topic.rows["logged_ns"] - lasting_ns.get(topic, 0), [note])
        if abs(least_lags_ns[topic] - replayed_ns) < SAME_CLOCK_NS:
            return Series(topic, headers[topic], [])
        peers = [each for each in headers if abs(least_lags_ns[each] - least_lags_ns[topic]) < SAME_CLOCK_NS]
        stamps_ns, lags_ns = (np.concatenate([column[each] for each in peers]) for column in (headers, lags))
        note = f"{topic.name} has a clock of its own, so its stamps are moved to fit when they were logged"
        return Series(topic, headers[topic] + _least_lag_ns(headers[topic], stamps_ns, lags_ns) - replayed_ns, [note])

    found = {topic: series(topic) for topic in topics}
    if np.ptp(np.concatenate([each.stamps_ns for each in found.values()])) > LONGEST_NS:
        raise InputError(f"{bag.path}: its messages span more than a day, which is too long for one ride; name one bag")
    for files in (topic.rows["file"] for topic in topics):
        if np.count_nonzero(np.diff(files)) > 2 * len(np.unique(files)):
            raise InputError(f"{bag.path}: its files overlap in time; name one bag")
    return found


def _headers(topic: Topic) -> np.ndarray | None:
    """Return the headers' stamps, with the few that were not set filled in; or None if they do not tell the time."""
    stamps_ns, logged_ns = topic.rows["header_ns"], topic.rows["logged_ns"]
    if topic.type == PACKET:  # it has no header, and its driver fits the sensor's clock to the arrivals
        return logged_ns
    is_set = (stamps_ns > 0) & (np.abs(stamps_ns - np.median(stamps_ns)) < LONGEST_NS)
    if is_set.mean() <= 0.5:
        return None
    lag_ns = np.percentile((logged_ns - stamps_ns)[is_set], 50, method="lower")
    stamps_ns = np.where(is_set, stamps_ns, logged_ns - lag_ns)
    rises = np.diff(stamps_ns).min(initial=0) > -SAME_CLOCK_NS and len(np.unique(stamps_ns)) > len(stamps_ns) / 2
    return stamps_ns if rises else None


def _least_lag_ns(at_ns: np.ndarray, stamps_ns: np.ndarray, lags_ns: np.ndarray) -> np.ndarray:
    """Follow the lag of the quickest message in each window, since delay only ever adds to it."""
    first_ns, least_ns = stamps_ns.min(), lags_ns.min()
    by_lag = lags_ns.argsort()
    quickest = by_lag[np.unique((stamps_ns[by_lag] - first_ns) // WINDOW_NS, return_index=True)[1]]
    more_ns = np.interp(at_ns - first_ns, stamps_ns[quickest] - first_ns, lags_ns[quickest] - least_ns)
    return np.asarray(least_ns + np.rint(more_ns).astype(np.int64))
