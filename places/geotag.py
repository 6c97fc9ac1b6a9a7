"""Where a photo's GPS tags say that it was taken."""

import math
from pathlib import Path
from typing import Any

from PIL.ExifTags import GPS, IFD

from deltarig.core import limits
from deltarig.perception.files import PHOTO_FORMATS
from deltarig.places.area import Area

USUAL_ERROR_M = 15.0  # for a phone between houses that states no error of its own
LEAST_ERROR_M = 3.0


def read_geotag(path: Path) -> Area | None:
    """Read a photo's position. Tags that are missing, damaged or void give None."""
    try:
        with limits.open_picture(path, PHOTO_FORMATS) as photo:
            tags = photo.getexif().get_ifd(IFD.GPSInfo)
        lat_deg = _degrees(tags[GPS.GPSLatitude]) * {"N": 1, "S": -1}[tags[GPS.GPSLatitudeRef]]
        lon_deg = _degrees(tags[GPS.GPSLongitude]) * {"E": 1, "W": -1}[tags[GPS.GPSLongitudeRef]]
        error_m = float(tags.get(GPS.GPSHPositioningError, 0))
    except (OSError, SyntaxError, KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    has_fix = tags.get(GPS.GPSStatus) != "V" and (lat_deg, lon_deg) != (0, 0)  # a camera with no fix may write zeros
    if not (has_fix and abs(lat_deg) <= 90 and abs(lon_deg) <= 180):
        return None
    if not 0 < error_m < math.inf:
        error_m = USUAL_ERROR_M
    return Area(lat_deg, lon_deg, 2 * max(error_m, LEAST_ERROR_M))  # phones state about one standard deviation


def _degrees(parts: Any) -> float:
    degrees, minutes, seconds = map(float, parts)
    return degrees + minutes / 60 + seconds / 3600
