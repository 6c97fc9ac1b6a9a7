"""Look for named landmarks along rides, and say where they stand."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from deltarig.core.drafts import whole_folder
from deltarig.core.errors import DamageError, InputError
from deltarig.offline import derived
from deltarig.offline.geojson import feature, position, write_features
from deltarig.offline.geometry import depth_to_points, distance_m, moved
from deltarig.offline.notes import mount_notes
from deltarig.offline.outputs import check_room
from deltarig.offline.privacy import ANONYMOUS, public
from deltarig.offline.progress import Progress, counted, quietly
from deltarig.offline.readers.lidar import HALF_SCAN_NS
from deltarig.offline.ride import Ride
from deltarig.places.album import SEVERAL
from deltarig.places.area import Area
from deltarig.places.dino import Dino
from deltarig.places.examples import Example, read_examples
from deltarig.places.index import Frame, RideAlbum, album_of, searchable
from deltarig.places.sam import Sam
from deltarig.places.spotting import SAM_PX, sightings

FOUND, MISSING, UNSEEN = "found", "not found at its place", "its place was not seen"
GEOJSON, PICTURES = "landmarks.geojson", "pictures"
VIEWS = 3
LEAST_POINTS = 5  # under a mask, for a position
LEAST_DISPARITY_PX = 2.5
NEAREST_M = 0.8
SAME_M = 3.0  # sightings further apart than this are of two things


class PlacedSighting(NamedTuple):
    frame: Frame
    mask: np.ndarray
    likeness: float
    world_m: np.ndarray | None
    depth_from: str | None


@dataclass
class SearchResult:
    """What the search for one landmark on one ride found."""

    status: str
    seen: list[PlacedSighting] = field(default_factory=list)  # the surest first
    candidates: list[dict[str, Any]] = field(default_factory=list)  # with SEVERAL, the best frame of each place

    @property
    def place(self) -> np.ndarray | None:
        """Latitude, longitude and height of the middle of the side that was seen."""
        if not (placed_m := [each.world_m for each in self.seen if each.world_m is not None]):
            return None
        return np.asarray(self.seen[0].frame.ride.trajectory.on_earth.to_geodetic(np.median(placed_m, 0)[None])[0])


def find(album: RideAlbum, sam: Sam, shown: Sequence[Example], views: int = VIEWS) -> SearchResult:
    """Search one ride's album, from each example of the landmark, and near where that was taken if it is known."""
    found: dict[int, PlacedSighting] = {}
    unfound = SearchResult(UNSEEN)
    for rgb, mask, frame in shown:
        places = album.places_near(rgb, frame.area if frame else None)
        if len(places) == 1:
            unfound = SearchResult(MISSING)
            new = [match for match in places[0] if match.number not in found][:views]
            for number, own, likeness in sightings(album, sam, rgb, mask, new):
                found[number] = PlacedSighting(album.pages[number], own, likeness, *_position(album.pages[number], own))
        elif places and unfound.status == UNSEEN:
            unfound = SearchResult(SEVERAL, candidates=[album.describe(place[0]) for place in places])
    seen = sorted(_where_clicked([*found.values()], shown), key=lambda each: (each.world_m is None, -each.likeness))
    seen = [each for each in seen if each.world_m is None or np.linalg.norm(each.world_m - seen[0].world_m) < SAME_M]
    return SearchResult(FOUND, seen) if seen else unfound


def _where_clicked(seen: list[PlacedSighting], shown: Sequence[Example]) -> list[PlacedSighting]:
    """Drop the sightings that stand elsewhere than the clicked thing did: one frame may show its twin too."""
    if not seen or not (clicked := list(filter(None, map(_clicked_area, shown)))):
        return seen
    kept = []
    for each in seen:
        if each.world_m is None or any(_is_same(_area(each.frame, each.world_m), area) for area in clicked):
            kept.append(each)
    return kept


def _clicked_area(example: Example) -> Area | None:
    """Work out where the clicked thing stood, if its frame is at hand and depth reaches it."""
    if example.frame is None:
        return None
    world_m, _ = _position(example.frame, example.mask)
    return None if world_m is None else _area(example.frame, world_m)


def _area(frame: Frame, world_m: np.ndarray) -> Area:
    lat_deg, lon_deg, _ = frame.ride.trajectory.on_earth.to_geodetic(world_m[None])[0]
    return Area(lat_deg, lon_deg, frame.area.accuracy_m)


def _is_same(one: Area, other: Area) -> bool:
    apart_m = distance_m(one.lat_deg, one.lon_deg, other.lat_deg, other.lon_deg)
    return bool(apart_m < SAME_M + one.accuracy_m + other.accuracy_m)


def _position(frame: Frame, mask: np.ndarray) -> tuple[np.ndarray | None, str | None]:
    """Place a masked thing in the world, and name the sensor that gave its depth."""
    inner = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    for source, points_of in (("lidar", _from_lidar), ("stereo", _from_stereo)):
        try:
            points_m = points_of(frame, inner)
        except (InputError, DamageError):  # no lens, a single eye, or a lost reading
            continue
        points_m = points_m[points_m[:, 0] > NEAREST_M]
        if len(points_m) >= LEAST_POINTS:
            # The lidar looks past the camera's edges, so some of what is behind falls into the mask.
            ahead_m = np.percentile(points_m[:, 0], 30, method="nearest")
            front_m = points_m[abs(points_m[:, 0] - ahead_m) < 0.5 + 0.1 * ahead_m]
            return moved(frame.world_from_camera(), np.median(front_m, axis=0)), source
    return None, None


def _from_lidar(frame: Frame, mask: np.ndarray) -> np.ndarray:
    """Return the lidar's points under a mask, in the camera's frame."""
    ride = frame.ride
    calibration = ride.calibration
    for lidar in ride.of_kind("lidar"):
        if not (ride.is_aligned(lidar) and calibration.is_known(lidar) and calibration.is_known(frame.stream)):
            continue
        if scan := ride.scans(lidar).near(frame.stamp_ns - HALF_SCAN_NS, 3 * HALF_SCAN_NS):
            world_from_lidar = ride.pose(scan.stamp_ns) @ calibration.body_from(lidar)
            points_m = moved(np.linalg.inv(frame.world_from_camera()) @ world_from_lidar, scan.corrected()[:, :3])
            pixels, visible = calibration.project(frame.stream, points_m)
            columns, rows = pixels[visible].round().astype(int).T
            return np.asarray(points_m[visible][mask[rows, columns]])
    return np.zeros((0, 3))


def _from_stereo(frame: Frame, mask: np.ndarray) -> np.ndarray:
    """Return stereo's points under a mask, or none unless most of them are near enough."""
    if lens := frame.ride.calibration.lens(frame.stream):
        points_m = depth_to_points(frame.picture.depth_mm(), lens)[mask]
        near = points_m[:, 0] < lens.fx_px * lens.baseline_m / LEAST_DISPARITY_PX
        if near.sum() > len(near) / 2:
            return np.asarray(points_m[near])
    return np.zeros((0, 3))


def write_landmarks(
    labels: Path,
    rides: Sequence[Ride],
    out: Path,
    sam_name: str,
    views: int = VIEWS,
    progress: Progress = quietly,
    clicked_on: Sequence[Ride] = (),
) -> tuple[list[dict[str, Any]], list[str]]:
    """Search the rides and write `out`. Returns a feature for each landmark and ride, and notes for the user.

    `clicked_on` are more rides, which are not searched and only tell where examples were taken.
    """
    check_room(out, (GEOJSON, PICTURES))
    named, example_notes = read_examples(labels, [*rides, *clicked_on])
    rides, notes = searchable(rides)
    notes += example_notes
    recipes = [derived.Recipe.of(ride.path, "places", names=[*named], sam=sam_name, views=views) for ride in rides]
    dino, sam = Dino(), Sam(sam_name, SAM_PX)
    features: list[dict[str, Any]] = []
    with whole_folder(out) as draft:
        (draft / PICTURES).mkdir()
        for ride, recipe in zip(rides, recipes, strict=True):
            album = album_of([ride], dino, progress)
            first = len(features)
            for name, shown in counted(named.items(), len(named), f"searching {ride.id}", progress):
                result = _outside_zones(ride, find(album, sam, shown, views))
                features.append(_feature(name, ride, result, draft, len(features) + 1))
            notes += [f"{ride.id}: {note}" for note in mount_notes(ride, [ride.pictures().stream])]
            try:
                _keep_with_ride(recipe, [each for each in features[first:] if each["geometry"]], draft)
            except (InputError, OSError) as error:
                notes.append(f"{ride.id}: its landmarks are not kept beside it: {error}")
        write_features(draft / GEOJSON, features)
    return features, notes


def _outside_zones(ride: Ride, result: SearchResult) -> SearchResult:
    """Drop a landmark that stands in a privacy zone, into which a camera sees from outside."""
    place = result.place
    return SearchResult(UNSEEN) if place is not None and not ride.shows_place(place[0], place[1]) else result


def outlined(rgb: np.ndarray, mask: np.ndarray) -> Image.Image:
    edges = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return Image.fromarray(cv2.drawContours(rgb.copy(), edges, -1, (255, 220, 0), 2))


def _feature(name: str, ride: Ride, result: SearchResult, folder: Path, number: int) -> dict[str, Any]:
    """Make a GeoJSON feature and write its pictures, named by number since the name is anybody's text."""
    listed = []
    pictures = public(ride, hide=ANONYMOUS).pictures()
    for count, (frame, mask, likeness, _, depth_from) in enumerate(result.seen, 1):
        files = {"picture": f"{PICTURES}/{number}-{count}.jpg", "mask": f"{PICTURES}/{number}-{count}.png"}
        outlined(pictures.at(frame.stamp_ns).left, mask).save(folder / files["picture"], quality=85)
        Image.fromarray(mask).save(folder / files["mask"])
        listed.append({**frame.about, **files, "likeness": round(likeness, 2), "depth_from": depth_from})
    about = {"name": name, "status": result.status, "ride": ride.id, **next(iter(listed), {}), "seen": listed}
    about["candidates"] = result.candidates
    return feature(None if result.place is None else position(*result.place[:2]), about)


def _keep_with_ride(recipe: derived.Recipe, features: list[dict[str, Any]], folder: Path) -> None:
    with derived.adding("landmarks", recipe) as draft:
        (draft / PICTURES).mkdir()
        for seen in (seen for each in features for seen in each["properties"]["seen"]):
            for file in (seen["picture"], seen["mask"]):
                shutil.copyfile(folder / file, draft / file)
        write_features(draft / GEOJSON, features)
