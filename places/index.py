"""A ride's georeferenced frames, and the index of their looks."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from deltarig.core.errors import DamageError, InputError
from deltarig.offline import derived
from deltarig.offline.geometry import distance_m
from deltarig.offline.privacy import circle_names, hiding_notes, public, zones_of
from deltarig.offline.progress import Progress, counted, quietly
from deltarig.offline.readers.camera import Picture
from deltarig.offline.ride import Ride
from deltarig.offline.trajectory.track import sample_stamps
from deltarig.places.album import LEAST_SUPPORT, LOOK_SIZE, Album, Match, look_of
from deltarig.places.area import Area
from deltarig.places.dino import Dino

NAME, SPACING_M, REACH_NS = "places", 1.5, 300_000_000
FILE = "index.npz"
ELSEWHERE_M = 12.0  # frames further apart than this are of two places
BEST_FRAME_M = 6.0  # the frame that matches a picture best may be so far from where that was taken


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
    def area(self) -> Area:
        return Area(*_areas(self.ride, [self.stamp_ns])[0].tolist())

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


def _areas(ride: Ride, stamps_ns: Sequence[int]) -> np.ndarray:
    """Give a row for each stamp, with the fields of an `Area`."""
    track = ride.trajectory
    lat_deg, lon_deg, _ = track.geodetic(stamps_ns)
    return np.column_stack([lat_deg, lon_deg, np.interp(stamps_ns, track.stamps_ns, track.accuracy_m)])


class RideAlbum(Album[Frame]):
    """An album whose pages have positions."""

    @cached_property
    def _page_areas(self) -> np.ndarray:
        by_ride = groupby(self.pages, lambda frame: frame.ride)
        return np.concatenate([_areas(ride, [frame.stamp_ns for frame in frames]) for ride, frames in by_ride])

    def same_place(self, number: int) -> np.ndarray:
        lat_deg, lon_deg, _ = self._page_areas.T
        return distance_m(lat_deg, lon_deg, lat_deg[number], lon_deg[number]) <= ELSEWHERE_M

    def places_near(self, rgb: np.ndarray, area: Area | None) -> list[list[Match]]:
        """Find the `places` of a picture that was taken in this area, or with None anywhere."""
        if area is None:
            return self.places(rgb)
        lat_deg, lon_deg, accuracy_m = self._page_areas.T
        reach_m = BEST_FRAME_M + np.hypot(accuracy_m, area.accuracy_m)
        beyond_m = distance_m(lat_deg, lon_deg, area.lat_deg, area.lon_deg) - reach_m
        # With no margin, a frame at the edge would stand in for a better one just outside.
        places = [place for place in self.places(rgb, beyond_m <= ELSEWHERE_M) if beyond_m[place[0].number] <= 0]
        return places if places and places[0][0].support >= LEAST_SUPPORT else []

    def describe(self, match: Match) -> dict[str, Any]:
        frame = self.pages[match.number]
        lat_deg, lon_deg, _ = self._page_areas[match.number].round(7).tolist()
        return {"lat_deg": lat_deg, "lon_deg": lon_deg, **frame.about, "support": match.support}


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


def album_of(rides: Sequence[Ride], dino: Dino, progress: Progress = quietly) -> RideAlbum:
    """Make one album of the frames of rides that are `searchable`."""
    indexed = [(ride, *_index(ride, dino, progress)) for ride in rides]
    frames = [Frame(ride, stamp_ns) for ride, stamps_ns, _ in indexed for stamp_ns in stamps_ns.tolist()]
    if not frames:
        raise InputError(f"{rides[0].path}: no picture was taken at a known position")
    return RideAlbum(dino, frames, np.concatenate([looks for *_, looks in indexed]))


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
