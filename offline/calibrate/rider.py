"""Which pixels show the rider or the scooter: those that keep finding something in the space that the two take up."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from deltarig.offline.calibration.estimate import LEAST_SAMPLES
from deltarig.offline.calibration.evidence import Evidence
from deltarig.offline.calibration.measurements import Measurements
from deltarig.offline.calibration.model import Calibration
from deltarig.offline.geometry import depth_to_points, moved
from deltarig.offline.readers.stereo import match_depth_mm

LOW_M, HIGH_M = (-1.3, -0.45, 0.2), (1.0, 0.45, 2.3)  # the corners of that space, in the body frame
LEAST_SHARE = 0.3  # of the moments; a passer-by is in fewer, and a rider who sways is in more
NEAREST_M = 0.25  # for stereo matching
RIM = 0.01  # of the image's height; the mask grows by this, or by a pixel
PICTURES = 10


def with_camera_masks(calibration: Calibration, evidence: Evidence, cameras: Iterable[str]) -> Calibration:
    """Learn each stereo camera's mask, at the moments at which the first lidar moved."""
    sensors, moments = dict(calibration.sensors), evidence.moments(evidence.lidars[0]) if evidence.lidars else []
    for name in cameras:
        lens = calibration.lens(name)
        if not lens:
            continue
        pictures = evidence.pictures(name, moments[:: max(1, len(moments) // PICTURES)])
        pairs = [(each.left, each.right) for _, each in pictures if each.right is not None]
        if len(pairs) >= LEAST_SAMPLES:
            images_m = (depth_to_points(match_depth_mm(*pair, lens, NEAREST_M), lens) for pair in pairs)
            sensors[name] = replace(sensors[name], rider=_rider_mask(images_m, calibration.body_from(name)))
    return replace(calibration, sensors=sensors)


def with_lidar_masks(calibration: Calibration, evidence: Evidence, found: Measurements) -> Calibration:
    """Learn the mask of each lidar whose mount was measured."""
    sensors = dict(calibration.sensors)
    for name, estimate in found.estimates.items():
        if sensors[name].kind == "lidar":
            scans = (moment.scan for moment in evidence.moments(name))
            images_m = (np.where(scan.range_mm[..., None] > 0, scan.xyz_m, np.nan) for scan in scans)
            sensors[name] = replace(sensors[name], rider=_rider_mask(images_m, estimate.body_from_sensor))
    return replace(calibration, sensors=sensors)


def _rider_mask(images_m: Iterable[np.ndarray], body_from_sensor: np.ndarray) -> np.ndarray:
    """Mark the rider's pixels, from H x W x 3 images of points in the sensor's frame (NaN where unknown)."""
    in_body = (moved(body_from_sensor, xyz_m) for xyz_m in images_m)
    share = np.mean([((xyz_m > LOW_M) & (xyz_m < HIGH_M)).all(axis=-1) for xyz_m in in_body], axis=0)
    side = 2 * max(1, round(RIM * len(share))) + 1
    return cv2.dilate((share >= LEAST_SHARE).astype(np.uint8), np.ones((side, side), np.uint8)) > 0
