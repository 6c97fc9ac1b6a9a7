"""Find the fixes that the rest of a ride shows to be impossible. It needs only NumPy, so it runs on a unit too."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

EARTH_M = 6_371_000.0
NULL_DEG = 1e-5  # 0,0 is at sea, and is what a receiver with no position may say
SLACK_M = 30.0  # a smaller jump is left to the trajectory to weigh
SLOWEST_M_S, FASTEST_M_S = 15.0, 100.0  # bounds on the speed that a ride is allowed, which is twice its own
PACE_STEPS = 9  # over which its own speed is taken
TRAVELLED_M, TRAVELLED_WEIGHT = 50.0, 10  # a stale place never goes so far, and is less believed than what does
CARRIED_S = 5.0  # in a longer gap between two travels, the rig may have been on a train
LASTING_S = 60.0
PIECES_BACK = 1000  # bounds the work on a log of noise


class _Path(NamedTuple):
    time_s: np.ndarray
    at_m: np.ndarray  # N x 3, Earth-centred
    allowed_m_s: np.ndarray

    def can_join(self, these: np.ndarray, those: np.ndarray | int, carried: np.ndarray | bool = False) -> np.ndarray:
        """Tell whether one can get from these fixes to those, or back, in the time between them."""
        apart_s = abs(self.time_s[those] - self.time_s[these])
        speed_m_s = np.maximum(self.allowed_m_s[these], self.allowed_m_s[those])
        speed_m_s = np.where(carried & (apart_s > CARRIED_S), FASTEST_M_S, speed_m_s)
        return np.asarray(np.linalg.norm(self.at_m[those] - self.at_m[these], axis=1) <= SLACK_M + speed_m_s * apart_s)


def possible_fixes(stamp_ns: np.ndarray, lat_deg: np.ndarray, lon_deg: np.ndarray) -> np.ndarray:
    """Tell which of one receiver's fixes, in order of time, can be true.

    The ride is cut wherever it jumps. The weightiest pieces that can follow each other are kept.
    """
    possible = (abs(lat_deg) <= 90) & (abs(lon_deg) <= 180) & (np.hypot(lat_deg, lon_deg) > NULL_DEG)
    if possible.sum() > 1:
        possible[possible] = _joined(_path(stamp_ns[possible], lat_deg[possible], lon_deg[possible]))
    return np.asarray(possible)


def _path(stamp_ns: np.ndarray, lat_deg: np.ndarray, lon_deg: np.ndarray) -> _Path:
    time_s, lat, lon = (stamp_ns - stamp_ns[0]) / 1e9, np.radians(lat_deg), np.radians(lon_deg)
    at_m = EARTH_M * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    speed_m_s = np.linalg.norm(np.diff(at_m, axis=0), axis=1) / np.maximum(np.diff(time_s), 1e-3)
    speed_m_s[speed_m_s > FASTEST_M_S] = 0  # that is no pace, but a jump
    padded = np.pad(speed_m_s, (PACE_STEPS // 2 + 1, PACE_STEPS // 2), "reflect")
    pace_m_s = np.median(np.lib.stride_tricks.sliding_window_view(padded, PACE_STEPS), axis=1)
    return _Path(time_s, at_m, np.clip(2 * pace_m_s, SLOWEST_M_S, FASTEST_M_S))


def _joined(path: _Path) -> np.ndarray:
    every = np.arange(len(path.time_s))
    firsts = np.r_[0, every[1:][~path.can_join(every[:-1], every[1:])]]
    lasts = np.r_[firsts[1:] - 1, every[-1]]
    extent_m = np.maximum.reduceat(path.at_m, firsts) - np.minimum.reduceat(path.at_m, firsts)
    travelled = np.linalg.norm(extent_m, axis=1) > TRAVELLED_M
    is_new = np.r_[True, np.diff(path.at_m, axis=0).any(axis=1)]  # a place that is only repeated counts once
    weights = np.add.reduceat(is_new.astype(int), firsts) * np.where(travelled, TRAVELLED_WEIGHT, 1)
    chosen = _best_chain(path, firsts, lasts, weights, travelled)
    kept = np.repeat(chosen, lasts - firsts + 1)
    lasting = travelled & (path.time_s[lasts] - path.time_s[firsts] >= LASTING_S)
    for first, last in zip(firsts[lasting & ~chosen], lasts[lasting & ~chosen], strict=True):
        kept[first : last + 1] = _apart_from_its_jumps(path, first, last, kept)
    return kept


def _best_chain(
    path: _Path, firsts: np.ndarray, lasts: np.ndarray, weights: np.ndarray, travelled: np.ndarray
) -> np.ndarray:
    """Choose the pieces with the most weight, of which each can follow the last. A tie goes to the later ones."""
    totals, follows, best = weights.copy(), np.full(len(firsts), -1), 0
    for piece in range(1, len(firsts)):
        earlier = np.r_[piece - 1 : max(piece - PIECES_BACK, -1) : -1, best]
        earlier = earlier[path.can_join(lasts[earlier], firsts[piece], travelled[earlier] & travelled[piece])]
        if len(earlier):
            follows[piece] = earlier[totals[earlier].argmax()]
            totals[piece] += totals[follows[piece]]
        if totals[piece] >= totals[best]:
            best = piece
    chosen = np.zeros(len(firsts), bool)
    while best >= 0:
        chosen[best], best = True, follows[best]
    return chosen


def _apart_from_its_jumps(path: _Path, first: int, last: int, kept: np.ndarray) -> np.ndarray:
    """Tell which fixes of a long piece to keep all the same: a receiver may drift in a tunnel, and then snap back.

    A piece that is left by the reverse of the jump that began it is wrong throughout.
    """
    own = np.arange(first, last + 1)
    before, after = np.flatnonzero(kept[:first])[-1:], last + np.flatnonzero(kept[last:])[:1]
    if len(before) and len(after):
        out_m, back_m = path.at_m[first] - path.at_m[before], path.at_m[after] - path.at_m[last]
        if np.linalg.norm(out_m + back_m) < np.linalg.norm(out_m) / 2:
            return np.zeros(len(own), bool)
    return np.asarray(np.all([path.can_join(own, neighbour) for neighbour in (*before, *after)], axis=0))
