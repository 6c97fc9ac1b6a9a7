"""What several formats ask of a ride."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from deltarig.core.errors import InputError
from deltarig.offline.progress import Progress
from deltarig.offline.ride import Ride

Item = TypeVar("Item")

# Optical axes, which ROS and KITTI use for a camera, are x right, y down and z ahead.
CAMERA_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def of_kind(ride: Ride, kind: str) -> list[str]:
    return [stream.name for stream in ride.streams.values() if stream.kind == kind]


def is_aligned(ride: Ride, stream: str) -> bool:
    """False for an imported file that could not be placed in time, and for what was worked out from it."""
    streams = ride.whole.streams
    return all(each.is_aligned for each in streams.values() if each.sensor == streams[stream].sensor)


def has_results(ride: Ride, lidar: str, step: str) -> bool:
    return any(ride.streams[name].sensor == ride.streams[lidar].sensor for name in of_kind(ride, step))


def has_masks(ride: Ride, lidar: str) -> bool:
    return has_results(ride, lidar, "sidewalk")


def has_position(ride: Ride) -> bool:
    try:
        return len(ride.trajectory.stamps_ns) > 0
    except InputError:
        return False


def sample_stamps(stamps_ns: np.ndarray, distance_m: np.ndarray, spacing_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The moments at which the distance first reaches each multiple of the spacing, and those multiples."""
    wanted_m = np.arange(int(distance_m[-1] // spacing_m) + 1) * spacing_m
    after = np.searchsorted(distance_m, wanted_m).clip(max=len(distance_m) - 1)
    before = np.maximum(after - 1, 0)
    step_m = distance_m[after] - distance_m[before]
    share = np.divide(wanted_m - distance_m[before], step_m, out=np.zeros(len(after)), where=step_m > 0)
    return stamps_ns[before] + np.rint(share * (stamps_ns[after] - stamps_ns[before])).astype(np.int64), wanted_m


def alignment_notes(ride: Ride, streams: Iterable[str]) -> list[str]:
    names = ", ".join(name for name in streams if not is_aligned(ride, name))
    return [f"not in step with the rest of the ride, as their files had no date: {names}"] if names else []


def damage_notes(ride: Ride) -> list[str]:
    return [f"damage was passed over: {text}" for text in ride.damage]


def mount_notes(ride: Ride, streams: Iterable[str]) -> list[str]:
    names = ", ".join(sorted({ride.streams[name].sensor for name in streams if not ride.calibration.is_known(name)}))
    return [f"no mount is known, so a default stands in (see `deltarig calibrate`): {names}"] if names else []


def counted(items: Iterable[Item], total: int, what: str, progress: Progress) -> Iterator[Item]:
    for done, item in enumerate(items):
        progress(what, min(done / max(total, 1), 1.0))
        yield item
