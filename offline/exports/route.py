"""The route as evenly spaced points, each with what was measured there: the layers of a map."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from deltarig.core.errors import InputError
from deltarig.core.streams import RECEIVER_KINDS
from deltarig.offline.progress import Progress, counted, quietly
from deltarig.offline.ride import Ride
from deltarig.offline.trajectory.roughness import roughness
from deltarig.offline.trajectory.track import sample_stamps
from deltarig.perception.sidewalk_classes import BIKE_LANE, ROAD, SIDEWALK

REACH_NS = 1_500_000_000  # a reading from further off says nothing of a point
NEAR_M = 6.0  # from the lidar; its lowest beams meet the ground at about half of this
AROUND_M = 15.0  # road users are counted within this
ROAD_USERS = {"people": "pedestrian", "cyclists": "cyclist", "vehicles": "vehicle"}
NO_FIX = "no fix"
FIX_TYPES = {1: "dead reckoning", 2: "2D", 3: "3D", 4: "3D", None: None}  # a file may not say
CARRIER_SOLUTIONS = {1: "RTK float", 2: "RTK fixed"}


def route_table(ride: Ride, every_m: float = 2, progress: Progress = quietly) -> pa.Table:
    """A row every `every_m`, and at both ends of each part. A new part begins after a pause or a long outage.

    A layer is null where its stream has nothing near. Raises InputError for a ride with no position.
    """
    track = ride.trajectory
    if track.origin is None:
        raise InputError(f"{ride.path}: no position: the ride has no GNSS fix")
    stamps_ns, parts = _points(ride, every_m)
    lat_deg, lon_deg, _ = track.geodetic(stamps_ns)

    def along(values: np.ndarray) -> np.ndarray:
        return np.interp(stamps_ns, track.stamps_ns, values)

    return pa.table(
        {
            "stamp_ns": stamps_ns,
            "lat_deg": lat_deg,
            "lon_deg": lon_deg,
            "distance_m": along(track.distance_m),
            "part": parts,
            "speed_m_s": along(np.hypot(*track.velocity_m_s[:, :2].T)),
            "accuracy_m": pa.array(along(track.accuracy_m), from_pandas=True),
            "gnss_quality": _gnss_quality(ride, stamps_ns),
            "sidewalk_share": _sidewalk_share(ride, stamps_ns, progress),
            **sound_at(ride, stamps_ns),
            **_road_users(ride, stamps_ns),
            "roughness_m_s2": roughness_at(ride, stamps_ns),
        }
    )


def _points(ride: Ride, every_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's stamp and part."""
    track, (start_ns, end_ns) = ride.trajectory, ride.span_ns
    usable = (track.stamps_ns >= start_ns) & (track.stamps_ns <= end_ns) & track.covers(track.stamps_ns)
    stamps_ns, distance_m = track.stamps_ns[usable], track.distance_m[usable]
    if not len(stamps_ns):
        return stamps_ns, np.zeros(0, np.int64)
    gaps = np.flatnonzero(~track.covers((stamps_ns[:-1] + stamps_ns[1:]) // 2)) + 1
    parts = zip(np.split(stamps_ns, gaps), np.split(distance_m, gaps), strict=True)
    points = [np.union1d(part_ns[[0, -1]], sample_stamps(part_ns, part_m, every_m)[0]) for part_ns, part_m in parts]
    return np.concatenate(points), np.repeat(np.arange(len(points)), list(map(len, points)))


def _nearest(
    stamps_ns: np.ndarray,
    theirs_ns: np.ndarray,
    values: Sequence | np.ndarray,
    kind: pa.DataType,
    reach_ns: int = REACH_NS,
) -> pa.Array:
    """For each stamp the value that is nearest in time, or null."""
    if not len(theirs_ns):
        return pa.nulls(len(stamps_ns), kind)
    order = np.argsort(theirs_ns)
    rising_ns = theirs_ns[order]
    nearest = order[np.searchsorted((rising_ns[:-1] + rising_ns[1:]) // 2, stamps_ns)]
    too_far = np.abs(theirs_ns[nearest] - stamps_ns) > reach_ns
    return pa.array(values, kind, from_pandas=True).take(pa.array(nearest, mask=too_far))


def _layer(ride: Ride, kind: str) -> str | None:
    """The first stream of a kind, if it is in step with the route."""
    return next((name for name in ride.of_kind(kind) if ride.is_aligned(name)), None)


def _gnss_quality(ride: Ride, stamps_ns: np.ndarray) -> pa.Array:
    streams = filter(None, (_layer(ride, kind) for kind in RECEIVER_KINDS))
    if not (fixes := next(filter(None, map(ride.table, streams)), None)):
        return pa.nulls(len(stamps_ns), pa.string())
    columns = (fixes[name].to_pylist() for name in ("fix_ok", "fix_type", "carrier_solution"))
    words = [
        CARRIER_SOLUTIONS.get(carrier, FIX_TYPES.get(fix, NO_FIX)) if ok else NO_FIX
        for ok, fix, carrier in zip(*columns, strict=True)
    ]
    return _nearest(stamps_ns, fixes["stamp_ns"].to_numpy(), words, pa.string())


def sound_at(ride: Ride, stamps_ns: np.ndarray) -> dict[str, pa.Array]:
    stream = _layer(ride, "sound")
    clips = list(ride.whole.records(stream)) if stream else []  # a clip from before the range may reach into it
    halves_ns = np.array([clip.message.duration_s * 5e8 for clip in clips], np.int64)
    middles_ns = np.array([clip.stamp_ns for clip in clips], np.int64) + halves_ns
    labels, levels = [clip.message.label or None for clip in clips], [clip.message.level_dbfs for clip in clips]
    reach_ns = int(halves_ns.max(initial=0)) + REACH_NS // 10
    return {
        "sound": _nearest(stamps_ns, middles_ns, labels, pa.string(), reach_ns),
        "level_dbfs": _nearest(stamps_ns, middles_ns, levels, pa.float64(), reach_ns),
    }


def roughness_at(ride: Ride, stamps_ns: np.ndarray) -> pa.Array:
    return _nearest(stamps_ns, *roughness(ride.whole), pa.float64())


def _road_users(ride: Ride, stamps_ns: np.ndarray) -> dict[str, pa.Array]:
    stream = _layer(ride, "objects")
    found = [ride.objects(stream).near(stamp_ns, REACH_NS) if stream else None for stamp_ns in stamps_ns.tolist()]
    around = [np.array(f.labels, str)[np.hypot(*f.boxes.T[:2]) <= AROUND_M] if f else None for f in found]
    return {
        column: pa.array([None if labels is None else int((labels == label).sum()) for labels in around], pa.int64())
        for column, label in ROAD_USERS.items()
    }


def _sidewalk_share(ride: Ride, stamps_ns: np.ndarray, progress: Progress) -> pa.Array:
    """Of the returns from road, sidewalk and bike lane near the scooter, the share that is sidewalk."""
    stream = _layer(ride, "sidewalk")
    if stream is None or ride.streams[stream].sensor not in ride.whole.streams:
        return pa.nulls(len(stamps_ns), pa.float64())
    masks, scans = ride.masks(stream), ride.whole.scans(ride.streams[stream].sensor)

    def share(stamp_ns: int) -> float | None:
        mask = masks.near(stamp_ns, REACH_NS)  # not every scan has one
        scan = scans.near(mask.stamp_ns) if mask else None
        if scan is None or scan.mask is None:
            return None
        counts = np.bincount(scan.mask[(scan.range_mm > 0) & (scan.range_mm < 1000 * NEAR_M)], minlength=BIKE_LANE + 1)
        ground = counts[[ROAD, SIDEWALK, BIKE_LANE]].sum()
        return counts[SIDEWALK] / ground if ground else None

    return pa.array(map(share, counted(stamps_ns.tolist(), len(stamps_ns), "sidewalk", progress)), pa.float64())
