"""The circles that are hidden, the time that a ride spent in or near them, and its trajectory without that time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.settings import PrivacySettings, Zone
from deltarig.core.spans import ALWAYS, Span, Spans, merged, outside, without
from deltarig.core.zones import SECRETS_FILE, desk_folder, desk_zones, disguise, name_of, with_secrets
from deltarig.offline.geometry import Origin, distance_m, walked
from deltarig.offline.storage import Storage
from deltarig.offline.trajectory.track import Trajectory, runs, within
from deltarig.offline.visits import TOP_SPEED_M_S, Circle

MARGIN_NS = 1_000_000_000  # for clocks that differ


def gather_zones(recordings: Iterable[Storage], more: Sequence[Zone] = ()) -> list[Zone]:
    """List the desk's zones, those of these rides and `more`, each once and with its secret.

    A secret that is typed at this desk holds, as does one in `more`, so a cluster's workers hide what the desk would.
    """
    zones = [*desk_zones(), *more]
    settled = {name_of(zone): zone for zone in zones if zone.secret}
    for recording in recordings:
        zones += PrivacySettings.model_validate(recording.settings.get("privacy", {})).zones
    others = [zone for zone in zones if name_of(zone) not in settled]
    try:
        others = with_secrets(others, desk_folder())
    except OSError as error:
        if not all(zone.secret for zone in others) or os.path.lexists(desk_folder() / SECRETS_FILE):
            cause = f"a privacy zone's secret cannot be kept there ({error.strerror}); make it writable"
            raise InputError(f"{desk_folder() / SECRETS_FILE}: {cause}, or type a `secret` for the zone") from error
    return list(({name_of(zone): zone for zone in others} | settled).values())


def hidden_circle(zone: Zone) -> Circle:
    bearing_deg, shift_m, radius_m = disguise(zone)
    return Circle(*walked(zone.lat_deg, zone.lon_deg, bearing_deg, shift_m), radius_m)


def clearance_m(circles: Sequence[Circle], lat_deg: np.ndarray, lon_deg: np.ndarray) -> np.ndarray:
    """Measure from each place to the edge of the nearest circle; negative inside one."""
    clear_m = np.full(np.shape(lat_deg), np.inf)
    for circle in circles:
        clear_m = np.minimum(clear_m, distance_m(lat_deg, lon_deg, circle.lat_deg, circle.lon_deg) - circle.radius_m)
    return clear_m


def spans_inside(track: Trajectory, clear_m: np.ndarray, ride_ns: Span, also_ns: Sequence[int] = ()) -> Spans:
    """Find when the rows' clearance was used up, and each time without a position in which it may have been."""
    inside_ns = np.union1d(track.stamps_ns[~(clear_m > 0)], np.array(also_ns, np.int64))
    spans = runs(inside_ns, 2 * MARGIN_NS).tolist()
    for start_ns, end_ns in outside(track.spans_ns.tolist()):
        known_ns = [each for each in (start_ns, end_ns) if each not in ALWAYS]
        unknown_s = (min(end_ns, ride_ns[1]) - max(start_ns, ride_ns[0])) / 1e9
        there_and_back_m = np.interp(known_ns, track.stamps_ns, clear_m).sum()
        if there_and_back_m <= TOP_SPEED_M_S * max(unknown_s, 0):
            spans.append([start_ns, end_ns])
    return merged((max(start - MARGIN_NS, ALWAYS[0]), min(end + MARGIN_NS, ALWAYS[1])) for start, end in spans)


def cut(track: Trajectory, hidden_ns: Spans) -> Trajectory | None:
    """Take the hidden time out of a trajectory, and out of its origin and distances. None if nothing is left."""
    shown = without(track.spans_ns.tolist(), hidden_ns)
    spans_ns = np.array([(start, end - 1) for start, end in shown], np.int64).reshape(-1, 2)
    kept = within(spans_ns, track.stamps_ns)
    if kept.sum() < 2:
        return None
    ridden_m = np.diff(track.distance_m, prepend=0) * (kept & np.r_[False, kept[:-1]])
    rows = ("stamps_ns", "position_m", "velocity_m_s", "quaternion", "accuracy_m", "heading_accuracy_deg")
    left = {name: getattr(track, name)[kept] for name in rows if getattr(track, name) is not None}
    return _from_its_start(replace(track, **left, distance_m=np.cumsum(ridden_m)[kept], spans_ns=spans_ns))


def _from_its_start(track: Trajectory) -> Trajectory:
    from scipy.spatial.transform import Rotation

    start_m = track.position_m[0]
    origin = Origin(*track.on_earth.to_geodetic(start_m[None])[0].tolist())
    turn = Rotation.from_matrix(origin.axes().T @ track.on_earth.axes())  # north and up are not quite the same there
    return replace(
        track,
        origin=origin,
        position_m=turn.apply(track.position_m - start_m),
        velocity_m_s=turn.apply(track.velocity_m_s),
        quaternion=(turn * Rotation.from_quat(track.quaternion)).as_quat().astype(track.quaternion.dtype),
    )
