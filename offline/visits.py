"""When a ride was at a place, or may have been, by its receivers' fixes alone. It runs on a unit too."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from deltarig.core.records import Record
from deltarig.core.spans import ALWAYS, Spans, merged, outside, without
from deltarig.core.streams import KINDS, resolve
from deltarig.drivers.gnss.fixes import is_satellite_fix
from deltarig.offline.wrong_fixes import possible_fixes

TOP_SPEED_M_S = 10.0  # at which the scooter may have gone anywhere while it had no position
OUTAGE_NS = 2_000_000_000  # a shorter time between fixes is taken to be a straight line
EQUATOR_M, ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438  # WGS 84
NAMED = np.dtype([("stamp_ns", "i8"), ("lat_deg", "f8"), ("lon_deg", "f8"), ("is_fix", "?"), ("is_wrong", "?")])


class Circle(NamedTuple):
    lat_deg: float
    lon_deg: float
    radius_m: float


def places_named_in(receivers: Iterable[tuple[str, Iterable[Record]]]) -> np.ndarray:
    """List each place that receivers named, given the kind and the records of each, as rows of `NAMED`.

    One without a fix may repeat where it last was. A fix that cannot be true `is_wrong`, and is no fix.
    """
    return np.concatenate([np.zeros(0, NAMED), *(_named_by(kind, records) for kind, records in receivers)])


def _named_by(kind: str, records: Iterable[Record]) -> np.ndarray:
    rows: list[tuple[int, float, float, bool]] = []
    for batch in resolve(KINDS[kind].table)(records):
        is_fix = is_satellite_fix(batch["fix_ok"], batch["fix_type"])
        rows += zip(batch["stamp_ns"], batch["lat_deg"], batch["lon_deg"], is_fix, strict=True)
    named = np.sort(np.array([(*row, False) for row in rows if row[1] is not None], NAMED), order="stamp_ns")
    fixes = named[named["is_fix"]]
    named["is_wrong"][named["is_fix"]] = ~possible_fixes(fixes["stamp_ns"], fixes["lat_deg"], fixes["lon_deg"])
    named["is_fix"] &= ~named["is_wrong"]
    return named


def visits(named: np.ndarray, circle: Circle, held_ns: Spans) -> Spans:
    """Find the held time that was spent in a circle, from the last fix before each visit to the first after it.

    As for a privacy zone, time without a position counts if the circle could be reached in it: before the first fix,
    after the last, and in an outage. Time that is not held, because it is erased or not pulled yet, is never given.
    To be safe, a visit counts whether the wrong fixes are believed or not.
    """
    named = np.sort(named, order="stamp_ns")
    believed = named["is_fix"], named["is_fix"] | named["is_wrong"]
    return merged(span for fixed in believed for span in _visits(named, fixed, circle, held_ns))


def _visits(named: np.ndarray, fixed: np.ndarray, circle: Circle, held_ns: Spans) -> Spans:
    at_m = _offsets_m(named, circle)
    clear_m = np.hypot(*at_m.T) - circle.radius_m
    not_held_ns = outside(held_ns)
    found = [(stamp_ns, stamp_ns + 1) for stamp_ns in named["stamp_ns"][clear_m <= 0].tolist()]
    if not fixed.any():
        return without(found, not_held_ns)

    # A leg leads to each fix, and one more away from the last.
    stamps_ns = [ALWAYS[0], *named["stamp_ns"][fixed].tolist(), ALWAYS[1]]
    to_circle_ns = [0, *(clear_m[fixed] / TOP_SPEED_M_S * 1e9).astype(np.int64).tolist(), 0]
    inside = [False, *(clear_m[fixed] <= 0), False]
    crosses = [False, *(_nearest_m(at_m[fixed]) <= circle.radius_m), False]
    for leg, is_across in enumerate(crosses):
        left_ns, back_ns = stamps_ns[leg : leg + 2]
        earliest_ns, latest_ns = left_ns + to_circle_ns[leg], back_ns - to_circle_ns[leg + 1]
        if earliest_ns > latest_ns and not is_across:
            continue
        for start_ns, end_ns in without([(left_ns, back_ns)], not_held_ns):
            from_fix, to_fix = start_ns == left_ns, end_ns == back_ns
            seen = (from_fix and inside[leg]) or (to_fix and inside[leg + 1]) or (from_fix and to_fix and is_across)
            possible = end_ns - start_ns > OUTAGE_NS and earliest_ns < end_ns and start_ns < latest_ns
            if seen or possible:
                found.append((start_ns, end_ns))
    return without(found, not_held_ns)


def _offsets_m(named: np.ndarray, circle: Circle) -> np.ndarray:
    """Return N x 2 metres east and north of the centre. A unit has no pyproj; at 1 km this is good to 10 cm."""
    lat = np.radians(circle.lat_deg)
    flattened = 1 - ECCENTRICITY_SQUARED * np.sin(lat) ** 2
    east_deg = (named["lon_deg"] - circle.lon_deg + 180) % 360 - 180
    east_m = np.radians(east_deg) * EQUATOR_M * np.cos(lat) / flattened**0.5
    north_m = np.radians(named["lat_deg"] - circle.lat_deg) * EQUATOR_M * (1 - ECCENTRICITY_SQUARED) / flattened**1.5
    return np.column_stack([east_m, north_m])


def _nearest_m(at_m: np.ndarray) -> np.ndarray:
    """Measure how near to the centre the straight line from each point to the next comes."""
    start_m, step_m = at_m[:-1], np.diff(at_m, axis=0)
    share = np.clip(-(start_m * step_m).sum(axis=1) / np.maximum((step_m**2).sum(axis=1), 1e-9), 0, 1)
    return np.asarray(np.linalg.norm(start_m + share[:, None] * step_m, axis=1))
