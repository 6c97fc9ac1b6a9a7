"""A post-processed (PPK) solution: checked against its ride, kept beside it, and used in place of the receiver's."""

from __future__ import annotations

from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from deltarig.core import drafts
from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import InputError
from deltarig.core.spans import Spans
from deltarig.drivers.ublox.ubx import GPS_EPOCH_NS, WEEK_MS
from deltarig.offline import given
from deltarig.offline.geometry import Origin
from deltarig.offline.recording import Recording
from deltarig.offline.trajectory.inputs import FIX, read_fixes
from deltarig.offline.trajectory.leap_error import Comparison
from deltarig.offline.trajectory.pos import Solution, marked_late, read_pos, without_epochs
from deltarig.offline.trajectory.track import runs, within
from deltarig.offline.wrong_fixes import possible_fixes

SPARE_LEAP_S = 3  # by which a program may count too many
SINGLE = 5
LEAST_SIGMA_M = np.array([np.inf, 0.01, 0.1, 1.0, 0.5, 2.0, 0.1, 5.0])  # by quality; RTKLIB's own are optimistic
STEP_NS = 2 * SECOND_NS  # over a longer hole in the solution, the receiver's positions are used
SAME_EPOCH_NS = 10_000_000
FURTHEST_M = 10.0  # from the receiver's positions, beyond what both admit to


def attach(ride: Recording, path: Path) -> list[str]:
    """Keep a copy of a solution with the ride, and return notes for the user. One of another ride is refused."""
    _, late_s = _merged(ride, read_fixes(ride), path)
    with given.adding(ride.path, given.PPK, ".pos") as draft:
        draft.write_bytes(marked_late(path.read_bytes(), late_s) if late_s else path.read_bytes())
    erase_epochs(ride, ride.erased_ns)
    if not late_s:
        return []
    return [f"{path.name}: its times are {_off(late_s)}, as wrong leap seconds make them, and were put right"]


def _off(late_s: int) -> str:
    return f"{abs(late_s)} s {'late' if late_s > 0 else 'early'}"


def erase_epochs(ride: Recording, spans_ns: Spans) -> None:
    """Take the epochs of this time out of every solution that is kept with the ride, and leave all other lines."""
    if ride.utc is None or not spans_ns:
        return
    utc_spans_ns = [(ride.utc(start_ns), ride.utc(end_ns)) for start_ns, end_ns in spans_ns]
    leap_s = _leap_s(ride, read_fixes(ride))
    for path in given.versions(ride.path, given.PPK):
        text = path.read_bytes().decode(errors="surrogateescape")
        left = without_epochs(text, utc_spans_ns, leap_s)
        if left is None:
            path.unlink()
        elif left != text:
            with drafts.whole_file(path) as draft:
                draft.write_bytes(left.encode(errors="surrogateescape"))


def merged(ride: Recording, fixes: np.ndarray, path: Path) -> np.ndarray:
    """Merge a solution into the receiver's fixes, which keep their velocities, and their positions where it is poor."""
    return _merged(ride, fixes, path)[0]


def _merged(ride: Recording, fixes: np.ndarray, path: Path) -> tuple[np.ndarray, int]:
    """Also return the seconds by which the solution's clock was late."""
    solution = read_pos(path)
    solved = np.zeros(len(solution.time_ns), FIX)
    solved["stamp_ns"], solved["geodetic"] = _stamps_ns(ride, fixes, solution, path), solution.geodetic
    solved["sigma"] = np.inf
    solved["sigma"][:, :3] = np.maximum(solution.sigma_m, LEAST_SIGMA_M[solution.quality, None])
    late_s = _late_s(ride, fixes, solved, solution, path)
    solved["stamp_ns"] -= late_s * SECOND_NS
    inside = within(np.array([ride.span_ns]) + np.array([-SAME_EPOCH_NS, SAME_EPOCH_NS]), solved["stamp_ns"])
    inside &= ~within(np.array(ride.erased_ns, np.int64).reshape(-1, 2), solved["stamp_ns"])
    inside[inside] = possible_fixes(solved["stamp_ns"][inside], *solved["geodetic"][inside, :2].T)
    solved, quality = solved[inside], solution.quality[inside]
    if not len(solved) and ride.erased_ns and path in given.versions(ride.path, given.PPK):
        return fixes, 0
    if not len(solved):
        first, last = np.datetime_as_string(solution.time_ns[[0, -1]].astype("datetime64[ns]"), "s")
        start = ride.utc and ride.utc.text(ride.span_ns[0])
        raise InputError(
            f"{path}: it runs from {first} to {last}, but this ride of {ride.duration_s:.0f} s began {start}"
        )
    if solution.above_geoid:
        if np.isnan(fixes["geoid_m"]).all():
            raise InputError(f"{path}: its heights are geodetic; have RTKLIB write ellipsoidal ones")
        solved["geodetic"][:, 2] += np.nanmedian(fixes["geoid_m"])
    _check_place(fixes, solved, path)
    better_ns = runs(solved["stamp_ns"][quality != SINGLE], STEP_NS) + np.array([-STEP_NS, STEP_NS]) // 2
    fixes = fixes.copy()
    fixes["sigma"][within(better_ns, fixes["stamp_ns"]), :3] = np.inf
    both = np.concatenate([solved, fixes])
    return np.asarray(both[np.argsort(both["stamp_ns"], kind="stable")]), late_s


def _late_s(ride: Recording, fixes: np.ndarray, solved: np.ndarray, solution: Solution, path: Path) -> int:
    """Find how late a solution's clock is. Its UTC may go by an old count of leap seconds, or be GPS time."""
    if not len(fixes) or ride.utc is None:
        return 0
    leap_s, comparison = _leap_s(ride, fixes), Comparison(fixes, solved)
    candidates_s = [-leap_s] if solution.is_gps_time else range(-SPARE_LEAP_S, leap_s + 1)
    late_s = comparison.late_by_motion_s(candidates_s)
    if not late_s and (doubt_s := comparison.late_by_place_s(candidates_s)):
        cause = f"either its times are {_off(doubt_s)} (wrong leap seconds), or its base's position is wrong"
        raise InputError(f"{path}: {cause}; check the base, and have RTKLIB write GPST")
    return late_s


def _stamps_ns(ride: Recording, fixes: np.ndarray, solution: Solution, path: Path) -> np.ndarray:
    """Put a solution's times on the ride's clock."""
    utc = ride.utc
    if utc is None:
        raise InputError(f"{path}: the ride has no date, so a solution cannot be placed in it")
    leap_s = _leap_s(ride, fixes)
    utc_ns = solution.time_ns - leap_s * SECOND_NS if solution.is_gps_time else solution.time_ns
    grid_ns = np.arange(ride.span_ns[0], ride.span_ns[1] + SECOND_NS, SECOND_NS)
    dated_ns = np.array([utc(each) for each in grid_ns.tolist()])
    near = np.minimum(np.searchsorted(dated_ns, utc_ns), len(grid_ns) - 1)
    return np.asarray(grid_ns[near] + (utc_ns - dated_ns[near]))


def _leap_s(ride: Recording, fixes: np.ndarray) -> int:
    """Tell how far GPS time is ahead of a dated ride's UTC: by its receiver, or else by its date."""
    utc = ride.utc
    assert utc
    if np.isnan(fixes["week_s"]).all():
        from pynmeagps import leapsecond

        return int(leapsecond(datetime.fromtimestamp(utc(ride.span_ns[0]) // SECOND_NS, timezone.utc)))
    middle = fixes[len(fixes) // 2]
    return int(round(middle["week_s"] - (utc(middle["stamp_ns"]) - GPS_EPOCH_NS) / 1e9) % (WEEK_MS // 1000))


def _check_place(fixes: np.ndarray, solved: np.ndarray, path: Path) -> None:
    """Refuse a solution that lies far from the receiver's own fixes."""
    shared = solved[within(runs(fixes["stamp_ns"], 2 * STEP_NS), solved["stamp_ns"])]
    if not len(shared):
        return
    origin = Origin(*fixes["geodetic"][0].tolist())
    own = np.c_[origin.to_world(fixes["geodetic"]), fixes["sigma"][:, 0]]
    own = np.column_stack([np.interp(shared["stamp_ns"], fixes["stamp_ns"], each) for each in own.T])
    apart_m = np.hypot(*(origin.to_world(shared["geodetic"]) - own[:, :3]).T[:2])
    if np.median(apart_m - 3 * np.hypot(own[:, 3], shared["sigma"][:, 0])) > FURTHEST_M:
        raise InputError(
            f"{path}: it lies {np.median(apart_m):.0f} m from this ride's own fixes: "
            "is it another unit's, or is its clock (GPST or UTC) or its base's position wrong?"
        )
