"""Find whole seconds by which a solution's clock is wrong, as a wrong count of leap seconds makes it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from deltarig.core.clock import SECOND_NS
from deltarig.offline.geometry import Origin
from deltarig.offline.trajectory.track import runs, within

HOLE_NS = 2 * SECOND_NS  # neither track is known in a longer one
LEAST_SECONDS = 10
WORST_STEP_M = 1.0  # a jump of either track counts no more than this
SURE_SIGMAS, BETTER = 4.0, 0.8
APART_M = 2.0


class Comparison:
    """A solution beside the receiver's own fixes, both as rows of `FIX`, at each whole second of the ride."""

    def __init__(self, fixes: np.ndarray, solved: np.ndarray) -> None:
        origin = Origin(*fixes["geodetic"][0].tolist())
        self._at_ns = np.arange(fixes["stamp_ns"][0], fixes["stamp_ns"][-1] + 1, SECOND_NS)
        self._own_m = _sampled(fixes["stamp_ns"], origin.to_world(fixes["geodetic"]), self._at_ns)
        self._solved = solved["stamp_ns"], origin.to_world(solved["geodetic"])
        self._allowed_m = max(APART_M, 3 * float(np.median(np.hypot(*fixes["sigma"][:, :2].T))))

    def late_by_motion_s(self, candidates_s: Iterable[int]) -> int:
        """Return the lateness at which the two clearly start, stop and turn together; else 0.

        Steps of a second are compared, since neither the receiver's wander nor a wrong base position changes them.
        """
        as_given = self._misfits_m2(0)
        clearly_better = {0: np.inf}
        for late_s in candidates_s:
            misfits = self._misfits_m2(late_s)
            shared = np.isfinite(misfits + as_given)
            if shared.sum() < LEAST_SECONDS:
                continue
            gains = (as_given - misfits)[shared]
            is_sure = gains.mean() > SURE_SIGMAS * gains.std() / len(gains) ** 0.5
            if is_sure and misfits[shared].mean() < BETTER * as_given[shared].mean():
                clearly_better[late_s] = misfits[shared].mean()
        return min(clearly_better, key=clearly_better.__getitem__)

    def late_by_place_s(self, candidates_s: Iterable[int]) -> int:
        """Return the lateness that alone brings the two together; else 0. A wrong base position can look the same."""
        apart_m = {late_s: np.hypot(*self._apart_m(late_s).T) for late_s in (0, *candidates_s)}
        typical_m = {late_s: np.nanmedian(each) for late_s, each in apart_m.items() if np.isfinite(each).any()}
        if typical_m.get(0, 0) <= self._allowed_m:
            return 0
        best_s = min(typical_m, key=typical_m.__getitem__)
        return best_s if typical_m[best_s] < typical_m[0] / 4 else 0

    def _apart_m(self, late_s: int) -> np.ndarray:
        return np.asarray(_sampled(*self._solved, self._at_ns + late_s * SECOND_NS) - self._own_m)

    def _misfits_m2(self, late_s: int) -> np.ndarray:
        return np.asarray(np.minimum(np.hypot(*np.diff(self._apart_m(late_s), axis=0).T), WORST_STEP_M) ** 2)


def _sampled(stamps_ns: np.ndarray, position_m: np.ndarray, at_ns: np.ndarray) -> np.ndarray:
    """Return N x 2 metres east and north, or NaN where the track is not known."""
    sampled_m = np.column_stack([np.interp(at_ns, stamps_ns, axis) for axis in position_m.T[:2]])
    return np.where(within(runs(stamps_ns, HOLE_NS), at_ns)[:, None], sampled_m, np.nan)
