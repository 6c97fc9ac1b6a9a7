"""How far a trajectory is from the truth of a simulated ride."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from deltarig.sim.town import geodetic

STEP_NS, ENDS_NS = 53_000_000, 300_000_000
SAME_PLACE_M, OTHER_PASS_M = 3.0, 60.0


class Errors(NamedTuple):
    """Each has a value for every moment, or pair of moments."""

    in_10_m: np.ndarray
    tilt_deg: np.ndarray
    between_passes_m: np.ndarray
    on_earth_m: np.ndarray
    stated_m: np.ndarray


def relative_m(poses, truth, first, second):
    """How far off the second poses are, as seen from the first."""
    seen, true = (np.linalg.inv(each[first]) @ each[second] for each in (poses, truth))
    return np.linalg.norm((seen - true)[:, :3, 3], axis=1)


def travelled_m(truth):
    return np.r_[0, np.linalg.norm(np.diff(truth[:, :2, 3], axis=0), axis=1).cumsum()]


def drift_m(poses, truth, apart_m):
    along_m = travelled_m(truth)
    first = np.flatnonzero(along_m + apart_m <= along_m[-1])
    return relative_m(poses, truth, first, np.searchsorted(along_m, along_m[first] + apart_m))


def errors_of(track, town_ride):
    stamps_ns = np.arange(track.spans_ns[0, 0] + ENDS_NS, track.spans_ns[-1, 1] - ENDS_NS, STEP_NS)
    stamps_ns = stamps_ns[track.covers(stamps_ns)]
    poses, truth = track.pose(stamps_ns), town_ride.world_from_body(stamps_ns)
    tilt_deg = np.degrees(np.linalg.norm(np.cross(poses[:, 2, :3], truth[:, 2, :3]), axis=1))
    along_m, pairs = (
        travelled_m(truth),
        10 * KDTree(truth[::10, :2, 3]).query_pairs(SAME_PLACE_M, output_type="ndarray"),
    )
    pairs = pairs[np.diff(along_m[pairs])[:, 0] > OTHER_PASS_M]
    on_earth_m = np.zeros(0)
    if track.origin:
        true_m = track.origin.to_world(np.column_stack(geodetic(*truth[:, :3, 3].T)))
        on_earth_m = np.hypot(*(true_m - poses[:, :3, 3]).T[:2])
    stated_m = np.interp(stamps_ns, track.stamps_ns, track.accuracy_m)
    return Errors(drift_m(poses, truth, 10), tilt_deg, relative_m(poses, truth, *pairs.T), on_earth_m, stated_m)
