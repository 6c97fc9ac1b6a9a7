"""Lidar points over the camera's picture: the way to judge a calibration by eye."""

from __future__ import annotations

import cv2
import numpy as np

from deltarig.core.errors import InputError
from deltarig.offline.calibration.camera import unhidden
from deltarig.offline.calibration.model import Calibration
from deltarig.offline.calibration.moments import Moments
from deltarig.offline.geometry import moved, pixels_of
from deltarig.offline.readers.lidar import HALF_SCAN_NS
from deltarig.offline.ride import Ride

PLACES = 0.3, 0.7  # through the ride
WIDTH_PX = 1440
NEAR_M, FAR_M = 2.0, 30.0  # red, and blue
MOST_APART_NS = 200_000_000
RIDER_RGB = 255, 0, 255


def overlay(ride: Ride, calibration: Calibration) -> np.ndarray:
    """Draw the first lidar's points over the first camera's picture: two moments, one above the other, as RGB."""
    scans, pictures = ride.scans(), ride.pictures()
    lidar, camera = (readings[0].record.channel.sensor for readings in (scans, pictures))
    lens, rider = calibration.lens(camera), calibration.rider_mask(camera)
    if not lens:
        raise InputError(f"{camera}: {calibration.sensors[camera].why_no_lens}")
    camera_from_lidar, panels = np.linalg.inv(calibration.body_from(camera)) @ calibration.body_from(lidar), []
    for index in (int(place * len(scans)) for place in PLACES):
        scan = scans[index]
        picture = pictures.at(scan.stamp_ns + HALF_SCAN_NS)
        if abs(picture.stamp_ns - scan.stamp_ns) > MOST_APART_NS:
            continue
        moment = Moments(ride.recording, lidar).at(index)
        xyz_m = moved(camera_from_lidar, moment.seen_at(picture.stamp_ns) if moment else scan.points()[:, :3])
        xyz_m, rgb = xyz_m[unhidden(xyz_m, lens, picture.left.shape)], picture.left.copy()
        if rider is not None:
            rgb[rider] = (rgb[rider] + np.array(RIDER_RGB)) // 2
        panels.append(_draw_points(rgb, pixels_of(lens, xyz_m), xyz_m[:, 0]))
    if not panels:
        raise InputError(f"{ride.path}: {camera} took no picture at the time of the scans that are drawn")
    return np.vstack(panels)


def _draw_points(rgb: np.ndarray, pixels: np.ndarray, ahead_m: np.ndarray) -> np.ndarray:
    scale = WIDTH_PX / rgb.shape[1]
    canvas = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(-1, 3)[:, ::-1]
    nearness = np.interp(np.log(ahead_m), np.log([NEAR_M, FAR_M]), [240, 15]).astype(int)
    for place, colour in zip(((pixels + 0.5) * scale).astype(int).tolist(), palette[nearness].tolist(), strict=True):
        cv2.circle(canvas, place, 1, colour, cv2.FILLED)
    return canvas
