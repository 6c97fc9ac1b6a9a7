"""The route so far, in bounded memory: the longer it gets, the coarser it is drawn."""

from __future__ import annotations

import json
import math
from typing import NamedTuple

MAX_POINTS = 1000
STEP_M = 2.0
WORST_FIX_M = 25.0
DEGREE_M = 111_195.0


class Point(NamedTuple):
    lat_deg: float
    lon_deg: float
    line: int  # a pause ends a line


def metres_between(a: Point, b: Point) -> float:
    east_deg = (b.lon_deg - a.lon_deg + 180) % 360 - 180
    return DEGREE_M * math.hypot(b.lat_deg - a.lat_deg, east_deg * math.cos(math.radians(a.lat_deg)))


class Route:
    """One thread adds; any may read `as_json`, which is made once for all viewers."""

    def __init__(self) -> None:
        self._points: list[Point] = []  # the last is where we are; the others stay
        self._line = 0
        self._spacing_m = STEP_M
        self._length_m = 0.0
        self._made: tuple[list[Point] | None, bytes] = None, b""

    def lift_pen(self) -> None:
        self._line += 1

    def add(self, lat_deg: float, lon_deg: float, accuracy_m: float) -> None:
        if accuracy_m > WORST_FIX_M:
            return
        points, here = self._points, Point(round(lat_deg, 6), round(lon_deg, 6), self._line)
        if points and points[-1].line == here.line:
            if (step_m := metres_between(points[-1], here)) < max(STEP_M, 2 * accuracy_m):
                return  # a fix wanders while the scooter stands
            self._length_m += step_m
            if len(points) > 1 and points[-2].line == here.line and metres_between(*points[-2:]) < self._spacing_m:
                points = points[:-1]
        if len(points) >= MAX_POINTS:
            points, self._spacing_m = points[::2], 2 * self._spacing_m
        self._points = [*points, here]

    def as_json(self) -> bytes:
        if (points := self._points) is not self._made[0]:
            lines: dict[int, list[tuple[float, float]]] = {}
            for point in points:
                lines.setdefault(point.line, []).append((point.lon_deg, point.lat_deg))
            route = {"length_m": round(self._length_m), "lines": list(lines.values())}
            self._made = points, json.dumps(route, separators=(",", ":")).encode()
        return self._made[1]
