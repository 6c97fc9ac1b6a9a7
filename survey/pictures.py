"""A picture of each finding, with people and vehicles blurred."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

import cv2
import numpy as np

from deltarig.offline.exports.images import jpeg
from deltarig.offline.geometry import moved
from deltarig.offline.progress import Progress, counted
from deltarig.offline.readers.camera import Picture
from deltarig.offline.ride import Ride
from deltarig.survey.findings import Finding
from deltarig.survey.stretches import stamps_at

BACK_M = np.array([0, 1, 2, 3, 4, 5, 6, 7, 9, 12, 15, 20, 25])  # before the stretch's middle
NEAREST_M, SPOT_M, REACH_NS = 2.0, 0.3, 200_000_000
WIDTH_PX, RING_PX = 480, 22
TRIES, SHARP = 3, 0.25  # a view will do if no more than this share of its ring is blurred

SpotPicture = tuple[Picture, np.ndarray]  # a picture, and the spot's column and row in it


def add_pictures(ride: Ride, findings: Sequence[Finding], progress: Progress) -> None:
    """A ring marks the spot. A finding that no camera faced keeps no picture."""
    cameras = [name for name in ride.of_kind("camera") if not _why_unfit(ride, name)]
    if not cameras:
        return
    in_order = sorted(findings, key=lambda finding: finding.row.distance_m)
    for finding in counted(in_order, len(in_order), "pictures", progress):
        if view := sharpest(_views(ride, cameras[0], finding)):
            rgb, pixel = view[0].left, view[1]
            scale = WIDTH_PX / rgb.shape[1]
            small = cv2.resize(rgb, None, None, scale, scale, cv2.INTER_AREA)
            cv2.circle(small, (pixel * scale).astype(int).tolist(), RING_PX, (255, 220, 0), 2, cv2.LINE_AA)
            finding.jpeg = jpeg(small, 75)


def picture_notes(ride: Ride) -> list[str]:
    """Say why a ride with a camera gives no pictures, and what to do."""
    causes = {name: _why_unfit(ride, name) for name in ride.of_kind("camera")}
    if not all(causes.values()):
        return []
    return [f"findings have no pictures from {name}: {cause}" for name, cause in causes.items()]


def _why_unfit(ride: Ride, camera: str) -> str:
    causes = []
    if not ride.is_aligned(camera):
        causes.append("it is unaligned; import it again with --video-offset")
    if not ride.calibration.lens(camera):
        causes.append(ride.calibration.sensors[ride.streams[camera].sensor].why_no_lens)
    return ", and ".join(causes)


def sharpest(views: Iterator[SpotPicture]) -> SpotPicture | None:
    """Choose the first view that leaves the spot sharp. No blur is ever taken back: a person may stand there."""
    best, least = None, np.inf
    for picture, pixel in islice(views, TRIES):
        obscured = picture.obscured
        radius_px = RING_PX * obscured.shape[1] / WIDTH_PX
        (left, top), (right, bottom) = (pixel + np.array([[-radius_px], [radius_px]])).astype(int).clip(0)
        smudged = obscured[top:bottom, left:right].mean()
        if smudged < least - SHARP:  # a farther view has to be clearly better
            best, least = (picture, pixel), smudged
        if least <= SHARP:
            break
    return best


def _views(ride: Ride, camera: str, finding: Finding) -> Iterator[SpotPicture]:
    """Those that hold the whole ring, the nearest first."""
    track, calibration, last_ns = ride.trajectory, ride.calibration, None
    world_m = finding.world_m[None] + (0, 0, finding.measure.value if finding.kind == "headroom_m" else SPOT_M)
    for stamp_ns in stamps_at(track, finding.row.distance_m - BACK_M).tolist():
        picture = ride.pictures(camera).near(stamp_ns, REACH_NS)
        if not picture or picture.stamp_ns == last_ns or not track.covers(last_ns := picture.stamp_ns):
            continue
        spot_m = moved(np.linalg.inv(track.pose(picture.stamp_ns) @ calibration.body_from(camera)), world_m)
        pixels, visible = calibration.project(camera, spot_m)
        if visible[0] and spot_m[0, 0] > NEAREST_M:
            column, row = pixels[0].round().astype(int)
            if picture.hidden[row, column]:
                continue
            size_px = np.array(picture.hidden.shape[::-1])
            if np.minimum(pixels[0], size_px - pixels[0]).min() > RING_PX * size_px[0] / WIDTH_PX:
                yield picture, pixels[0]
