"""What was found beside the route, as pins: a survey's barriers, and named landmarks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from deltarig.core import limits
from deltarig.core.errors import InputError
from deltarig.offline import derived
from deltarig.offline.geometry import distance_m
from deltarig.offline.ride import Ride

BARRIER, OBSTACLE, LANDMARK = "barrier", "obstacle", "landmark"
REACH_M = {BARRIER: 20, OBSTACLE: 20, LANDMARK: 100}  # from the route: a survey may be of other streets too
MOST_OF_A_KIND = 300

Pin = tuple[str, str, float, float]  # kind, text, longitude and latitude


def read_pins(ride: Ride, survey: Path | None) -> list[Pin]:
    """List a survey's findings by rank, then the ride's landmarks. Those in a zone stay out, however old they are."""
    pins = list(_survey_pins(survey)) if survey else []
    folder = derived.newest(ride.path, "landmarks")
    if folder:
        pins += [(LANDMARK, about["name"], *place) for about, place in _points(folder / "landmarks.geojson")]
    lon_deg, lat_deg = np.array([pin[2:] for pin in pins]).reshape(-1, 2).T
    return list(compress(pins, ride.shows_place(lat_deg, lon_deg)))


def pin_events(pins: list[Pin], route: dict[str, Any]) -> tuple[list[dict[str, Any]], list[str]]:
    """Put each pin at the moment when the scooter came nearest to it. Also returns notes on those left out."""
    lon_deg, lat_deg = np.array([route["lon_deg"], route["lat_deg"]])
    found: dict[str, list[dict[str, Any]]] = {kind: [] for kind in REACH_M}
    for kind, text, *place in pins:
        away_m = distance_m(lat_deg, lon_deg, place[1], place[0])
        point = int(np.argmin(away_m))
        if away_m[point] <= REACH_M[kind]:
            east_deg = (place[0] - lon_deg[point] + 180) % 360 - 180  # the route does not leap at the date line
            event = {"kind": kind, "stream": None, "span": [route["at_s"][point]] * 2, "text": text}
            found[kind].append(event | {"place": [lon_deg[point] + east_deg, place[1]]})
    notes = [
        f"Only the first {MOST_OF_A_KIND} of {len(events)} {kind}s are shown."
        for kind, events in found.items()
        if len(events) > MOST_OF_A_KIND
    ]
    return [event for events in found.values() for event in events[:MOST_OF_A_KIND]], notes


def _survey_pins(folder: Path) -> Iterator[Pin]:
    try:
        for about, place in _points(folder / "survey.geojson"):
            if about["status"] != "passing" and about["kind"] != "ramp":
                kind = OBSTACLE if about["kind"] == OBSTACLE else BARRIER
                doubt = " (uncertain)" if about["verdict"] == "uncertain" else ""
                yield kind, f"{about['title']}{doubt}, rank {about['rank']}", *place
    except (InputError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: not a folder that `deltarig survey --out` wrote") from error


def _points(file: Path) -> Iterator[tuple[dict[str, Any], tuple[float, float]]]:
    for feature in json.loads(limits.read_file(file, limits.TABLE_BYTES, "a list of findings"))["features"]:
        if feature["geometry"]:
            lon_deg, lat_deg = feature["geometry"]["coordinates"][:2]
            yield feature["properties"], (float(lon_deg), float(lat_deg))
