"""Which times of a ride lie in a privacy zone, and the trajectory without them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from deltarig.core.settings import PrivacySettings, Zone, load_settings
from deltarig.offline.ride import ALWAYS, Ride
from deltarig.offline.spans import Spans, merged, outside
from deltarig.offline.trajectory.track import Origin, Trajectory, runs, within

MARGIN_NS = 1_000_000_000  # for the readings of a message after its first, and for clocks that differ
TOP_SPEED_M_S = 10.0


def desk_zones() -> list[Zone]:
    """Those that hold for every ride that this user exports. The file may be a copy of a unit's settings."""
    file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "deltarig", "privacy.toml")
    return load_settings(file).privacy.zones if os.path.lexists(file) else []


def logged_zones(ride: Ride) -> list[Zone]:
    return PrivacySettings.model_validate(ride.settings.get("privacy", {})).zones


def zones_of(*rides: Ride) -> list[Zone]:
    """All that hold for something made of these rides together."""
    return [*desk_zones(), *(zone for ride in rides for zone in logged_zones(ride))]


def clearance_m(zones: Sequence[Zone], lat_deg: np.ndarray, lon_deg: np.ndarray) -> np.ndarray:
    """From each place to the edge of the nearest zone; negative inside one."""
    from pyproj import Geod

    earth, ones = Geod(ellps="WGS84"), np.ones(len(lat_deg))
    places = lon_deg.tolist(), lat_deg.tolist()
    apart_m = [earth.inv(*places, (ones * zone.lon_deg).tolist(), (ones * zone.lat_deg).tolist())[2] for zone in zones]
    return np.asarray(np.min(np.array(apart_m) - [[zone.radius_m] for zone in zones], axis=0))


def named_within(ride: Ride, zones: Sequence[Zone]) -> np.ndarray:
    """When a receiver named a place in a zone. One without a fix may repeat where it last was, so every row counts."""
    stamps_ns = [np.zeros(0, np.int64)]
    for stream in (name for name, stream in ride.streams.items() if stream.kind == "gnss"):
        for batch in filter(len, ride.batches(stream)):
            place = (batch[name].to_numpy(zero_copy_only=False) for name in ("lat_deg", "lon_deg"))
            stamps_ns.append(batch["stamp_ns"].to_numpy()[clearance_m(zones, *place) <= 0])
    return np.concatenate(stamps_ns)


def hidden_spans(ride: Ride, zones: Sequence[Zone]) -> Spans:
    """When the trajectory or any receiver was in a zone, and each time without a position that may have been."""
    track, (first_ns, last_ns) = ride.trajectory, ride.span_ns
    clear_m = clearance_m(zones, *track.geodetic(track.stamps_ns)[:2]) - track.accuracy_m
    inside_ns = [track.stamps_ns[~(clear_m > 0)], named_within(ride, zones)]
    spans = runs(np.unique(np.concatenate(inside_ns)), 2 * MARGIN_NS).tolist()

    for start_ns, end_ns in outside(track.spans_ns.tolist()):
        known_ns = [each for each in (start_ns, end_ns) if each not in ALWAYS]
        unknown_s = (min(end_ns, last_ns) - max(start_ns, first_ns)) / 1e9
        there_and_back_m = np.interp(known_ns, track.stamps_ns, clear_m).sum()
        if there_and_back_m <= TOP_SPEED_M_S * max(unknown_s, 0):
            spans.append([start_ns, end_ns])
    return merged((max(start - MARGIN_NS, ALWAYS[0]), min(end + MARGIN_NS, ALWAYS[1])) for start, end in spans)


def cut(track: Trajectory, hidden_ns: Spans) -> Trajectory | None:
    """Nothing in it leads back to what is hidden: not its origin, nor its distances. None if nothing is left."""
    shown = outside([*hidden_ns, *outside(track.spans_ns.tolist())])
    spans_ns = np.array([(start, end - 1) for start, end in shown], np.int64).reshape(-1, 2)
    if (kept := within(spans_ns, track.stamps_ns)).sum() < 2:
        return None
    ridden_m = np.diff(track.distance_m, prepend=0) * (kept & np.r_[False, kept[:-1]])
    rows = ("stamps_ns", "position_m", "velocity_m_s", "quaternion", "accuracy_m")
    left = {name: getattr(track, name)[kept] for name in rows}
    return _from_its_start(replace(track, **left, distance_m=np.cumsum(ridden_m)[kept], spans_ns=spans_ns))


def _from_its_start(track: Trajectory) -> Trajectory:
    from scipy.spatial.transform import Rotation

    start_m = track.position_m[0]
    origin = Origin(*track.origin.to_geodetic(start_m[None])[0].tolist())
    axes = origin.to_world(track.origin.to_geodetic(start_m + 1000 * np.eye(3))) / 1000
    turn = Rotation.from_matrix(axes.T)  # north and up are not quite the same there
    return replace(
        track,
        origin=origin,
        position_m=turn.apply(track.position_m - start_m),
        velocity_m_s=turn.apply(track.velocity_m_s),
        quaternion=(turn * Rotation.from_quat(track.quaternion)).as_quat().astype(track.quaternion.dtype),
    )
