"""What a user is told about the ride that a result was made from."""

from collections.abc import Iterable

from deltarig.offline.ride import Ride


def alignment_notes(ride: Ride, streams: Iterable[str]) -> list[str]:
    names = ", ".join(name for name in streams if not ride.is_aligned(name))
    return [f"not in step with the rest of the ride, as their files had no date: {names}"] if names else []


def damage_notes(ride: Ride, earlier: Iterable[str] = ()) -> list[str]:
    """`earlier` is the damage that was met when something that is used here was made of the ride."""
    return [f"damage was passed over: {text}" for text in dict.fromkeys([*earlier, *ride.damage])]


def mount_notes(ride: Ride, streams: Iterable[str]) -> list[str]:
    """Name the streams' sensors that have no mount, and say what the ride's own check found of any mount."""
    names = ", ".join(sorted({ride.streams[name].sensor for name in streams if not ride.calibration.is_known(name)}))
    unknown = [f"no mount is known, so a default stands in (see `deltarig calibrate`): {names}"] if names else []
    return [*ride.calibration.notes, *unknown]
