"""A ride's georeferenced frames, and the index of their looks."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltarig.core.errors import DamageError, InputError
from deltarig.offline import derived
from deltarig.offline.privacy import circle_names, hiding_notes, public, zones_of
from deltarig.offline.progress import Progress, counted, quietly
from deltarig.offline.readers.camera import Picture
from deltarig.offline.ride import Ride
from deltarig.offline.trajectory.track import sample_stamps
from deltarig.places.album import LOOK_SIZE, Album, look_of
from deltarig.places.dino import Dino

NAME, SPACING_M, REACH_NS = "places", 1.5, 300_000_000
FILE = "index.npz"


@dataclass(frozen=True)
class Frame:
    ride: Ride
    stamp_ns: int

    @property
    def picture(self) -> Picture:
        return self.ride.pictures().at(self.stamp_ns)

    @property
    def stream(self) -> str:
        return self.ride.pictures().stream

    @property
    def place(self) -> np.ndarray:
        """1 x 3: latitude, longitude and height."""
        return np.column_stack(self.ride.trajectory.geodetic([self.stamp_ns]))

    @property
    def about(self) -> dict[str, Any]:
        return {"ride": self.ride.id, "seconds": round(self.ride.seconds(self.stamp_ns), 1), "stamp_ns": self.stamp_ns}

    def rgb(self) -> np.ndarray:
        return self.picture.left

    def ignored(self) -> np.ndarray | None:
        """Mask the rider and the scooter, which are in every place."""
        return self.ride.calibration.rider_mask(self.stream)

    def world_from_camera(self) -> np.ndarray:
        return np.asarray(self.ride.pose(self.stamp_ns) @ self.ride.calibration.body_from(self.stream))


def searchable(rides: Sequence[Ride]) -> tuple[list[Ride], list[str]]:
    """Return the public part of each ride that has pictures with a position, and notes on what is left out."""
    fit, notes, reasons = [], [], []
    zones = zones_of(*rides)
    for whole in rides:
        try:
            ride = public(whole, zones)
            if not ride.is_aligned(ride.pictures().stream):
                raise InputError(f"{ride.path}: its pictures had no date, so they are not in step with its route")
            _ = ride.trajectory.on_earth
        except InputError as error:
            reasons.append(str(error))
        else:
            fit.append(ride)
            notes += [f"{ride.id}: {note}" for note in hiding_notes(ride)]
    if not fit:
        raise InputError(reasons[0] if len(reasons) == 1 else f"none of these rides can be searched: {reasons[0]}")
    return fit, notes + [f"not searched: {reason}" for reason in reasons]


def album_of(rides: Sequence[Ride], dino: Dino, progress: Progress = quietly) -> Album[Frame]:
    """Make one album of the frames of rides that are `searchable`."""
    indexed = [(ride, *_index(ride, dino, progress)) for ride in rides]
    frames = [Frame(ride, stamp_ns) for ride, stamps_ns, _ in indexed for stamp_ns in stamps_ns.tolist()]
    if not frames:
        raise InputError(f"{rides[0].path}: no picture was taken at a known position")
    return Album(dino, frames, np.concatenate([looks for *_, looks in indexed]))


def _index(ride: Ride, dino: Dino, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Return the stamps and looks of a ride's frames, from its stored index if that is current."""
    recipe = derived.Recipe.of(ride.path, "places", "offline/privacy", hidden=circle_names(ride), part=ride.window_ns)
    recipe = recipe.including(placed_ns=ride.trajectory.spans_ns.tolist(), camera=ride.pictures().stream)
    if entry := derived.current(NAME, recipe):
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(entry / FILE) as kept:
            return kept["stamps_ns"], kept["looks"]
    stamps_ns, looks = _looks(ride, dino, progress)
    # A ride that is read-only, one segment or still growing is indexed each time.
    with suppress(OSError, InputError), derived.adding(NAME, recipe, replace=True) as draft:
        np.savez(draft / FILE, stamps_ns=stamps_ns, looks=looks)
    return stamps_ns, looks


def _looks(ride: Ride, dino: Dino, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Describe a picture for every `SPACING_M` of the route."""
    track, looks = ride.trajectory, {}
    wanted_ns = sample_stamps(track.stamps_ns, track.distance_m, SPACING_M)[0].tolist()
    for stamp_ns in counted(wanted_ns, len(wanted_ns), f"indexing {ride.id}", progress):
        picture = ride.pictures().near(stamp_ns, REACH_NS)
        if picture and track.covers(picture.stamp_ns) and picture.stamp_ns not in looks:
            with suppress(DamageError):
                looks[picture.stamp_ns] = look_of(dino, picture.left)
    return np.array(list(looks), np.int64), np.array(list(looks.values()), np.float16).reshape(-1, LOOK_SIZE)
