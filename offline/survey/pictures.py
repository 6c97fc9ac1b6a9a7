"""A picture of each finding, with people and vehicles blurred."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from deltarig.offline.calibration.model import moved
from deltarig.offline.exports.common import counted, is_aligned, of_kind
from deltarig.offline.privacy import blurred
from deltarig.offline.progress import Progress
from deltarig.offline.ride import Ride
from deltarig.offline.survey.findings import Finding
from deltarig.offline.survey.stretches import stamps_at

BACK_M = np.array([5, 7, 9, 12, 15, 20])  # before the stretch's middle, in the order in which they are tried
NEAREST_M, WIDTH_PX, REACH_NS = 3.0, 480, 200_000_000


def add_pictures(ride: Ride, findings: Sequence[Finding], progress: Progress) -> None:
    """A ring marks the spot. A finding that no camera faced keeps no picture."""
    track, calibration = ride.trajectory, ride.calibration
    cameras = [name for name in of_kind(ride, "camera") if is_aligned(ride, name) and calibration.lens(name)]
    if not cameras:
        return
    camera, pictures = cameras[0], ride.pictures(cameras[0])
    in_order = sorted(findings, key=lambda finding: finding.row.distance_m)
    for finding in counted(in_order, len(in_order), "pictures", progress):
        for stamp_ns in stamps_at(track, finding.row.distance_m - BACK_M).tolist():
            if not (picture := pictures.near(stamp_ns, REACH_NS)) or not track.covers(picture.stamp_ns):
                continue
            world_from_camera = track.pose(picture.stamp_ns) @ calibration.body_from(camera)
            spot_m = moved(np.linalg.inv(world_from_camera), finding.world_m[None] + (0, 0, 0.3))
            pixels, visible = calibration.project(camera, spot_m)
            if visible[0] and spot_m[0, 0] > NEAREST_M:
                scale = WIDTH_PX / picture.left.shape[1]
                bgr = cv2.resize(blurred(picture.left)[..., ::-1], None, None, scale, scale, cv2.INTER_AREA)
                cv2.circle(bgr, (pixels[0] * scale).astype(int).tolist(), 22, (0, 220, 255), 2, cv2.LINE_AA)
                finding.jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
                break
