"""Sets of time, as lists of spans."""

from collections.abc import Iterable, Sequence

from deltarig.offline.ride import ALWAYS

Span = tuple[int, int]  # stamps: from, and up to
Spans = list[Span]  # rising and apart


def outside(spans: Iterable[Sequence[int]]) -> Spans:
    """All other time. The given spans may overlap, and be in any order."""
    others, reached = [], ALWAYS[0]
    for start, end in [*sorted(map(tuple, spans)), (ALWAYS[1], ALWAYS[1])]:
        if start > reached:
            others.append((reached, start))
        reached = max(reached, end)
    return others


def merged(spans: Iterable[Sequence[int]]) -> Spans:
    return outside(outside(spans))
