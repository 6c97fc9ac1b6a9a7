"""Where a photo was taken."""

from typing import Any

import numpy as np

from deltarig.places.album import SEVERAL
from deltarig.places.area import Area
from deltarig.places.index import RideAlbum

NOWHERE, NOT_NEAR = "no frame shows this scene", "no frame near its GPS position shows this scene"


def locate(album: RideAlbum, rgb: np.ndarray, geotag: Area | None = None) -> dict[str, Any]:
    """Give the place of the frame that matches a photo best. `unknown` is None, or says why there is no place."""
    answer: dict[str, Any] = dict.fromkeys(("lat_deg", "lon_deg", "ride", "seconds", "stamp_ns", "support", "unknown"))
    answer |= {"gps_used": geotag is not None, "candidates": []}
    places = [album.describe(matches[0]) for matches in album.places_near(rgb, geotag)]
    if not places:
        return answer | {"unknown": NOT_NEAR if geotag else NOWHERE}
    if len(places) > 1:
        return answer | {"unknown": SEVERAL, "candidates": places}
    return answer | places[0]
