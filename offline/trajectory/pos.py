"""RTKLIB's solution files (.pos), in each layout that its tools write positions in."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.limits import MB, TABLE_BYTES
from deltarig.core.spans import Spans, overlaps
from deltarig.drivers.ublox.ubx import GPS_EPOCH_NS, WEEK_MS
from deltarig.offline.geometry import Origin, geodetic_of

JST_NS = 9 * 3600 * 10**9
QUALITIES = 7  # 0 none, 1 fixed, 2 float, 3 SBAS, 4 DGPS, 5 single, 6 PPP, 7 dead reckoning
LAST_WEEK, HIGHEST_M = 9999, 20_000

_FIELD = re.compile(r'[^\s,;|"]+')
_DATE = re.compile(r"(\d{4})[/-](\d\d?)[/-](\d\d?)")
_CLOCK = re.compile(r"(\d\d?):(\d\d):([0-5]\d(?:\.\d*)?|60(?:\.0*)?)")
_LATE = re.compile(r"% deltarig: these times are (-?\d{1,2}) s late")
_FORMS = {"latitude(deg)": "degrees", "latitude(d'": "dms", "x-ecef(m)": "ecef"}


class Solution(NamedTuple):
    time_ns: np.ndarray  # since 1970, as its clock reads
    is_gps_time: bool  # else UTC
    geodetic: np.ndarray  # N x 3: latitude, longitude, height
    above_geoid: bool  # else above the ellipsoid
    quality: np.ndarray
    sigma_m: np.ndarray  # N x 3: east, north, up


class _Layout(NamedTuple):
    clock: str
    form: str
    fields: int


def read_pos(path: Path) -> Solution:
    """Its epochs that have a position, in order of time."""
    if path.stat().st_size > TABLE_BYTES:
        raise InputError(f"{path}: over {TABLE_BYTES // MB} MB; cut the solution to the ride with RTKLIB's -ts and -te")
    text = path.read_text("utf-8-sig", "replace")
    layout, above_geoid, times_ns, rows = None, False, [], []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            # Where semicolons part the fields, a comma can only be a decimal one.
            words = _FIELD.findall(line.replace(",", ".") if ";" in line else line)
            if words and words[0][0] in "%#":
                if "=tokyo" in line.lower():
                    raise ValueError("the datum is Tokyo; have RTKLIB write WGS84")
                above_geoid |= "/geodetic" in line.lower()
                layout = _layout(line, layout)
            elif words and layout:
                time_ns, row = _epoch(words, layout)
                times_ns.append(time_ns)
                rows.append(row)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    if layout is None:
        raise InputError(
            f"{path}: not an RTKLIB solution in UTF-8 with its heading (% GPST latitude...), which names the clock"
        )
    table = np.array(rows).reshape(-1, 7)
    epochs_ns, order = np.unique(np.array(times_ns, np.int64)[table[:, 3] > 0], return_index=True)
    if not len(epochs_ns):
        raise InputError(f"{path}: no epoch has a position")
    table = table[table[:, 3] > 0][order]
    geodetic, sigma_m = table[:, :3], table[:, [5, 4, 6]]
    if layout.form == "ecef":
        geodetic = geodetic_of(table[:, :3])
        sigma_m = np.sqrt(table[:, 4:] ** 2 @ Origin(*geodetic[0]).axes() ** 2)
    epochs_ns -= JST_NS * (layout.clock == "JST") + _late_ns(text)
    return Solution(epochs_ns, layout.clock == "GPST", geodetic, above_geoid, table[:, 3].astype(int), sigma_m)


def marked_late(data: bytes, late_s: int) -> bytes:
    """Add the comment by which a solution's times are read as so many seconds earlier."""
    return data.rstrip() + f"\n% deltarig: these times are {late_s} s late\n".encode()


def _late_ns(text: str) -> int:
    return sum(map(int, _LATE.findall(text))) * 10**9


def without_epochs(text: str, utc_spans_ns: Spans, leap_s: int) -> str | None:
    """Take the lines of the epochs in these spans of UTC out of a solution. None if it has no other epoch."""
    layout, kept, epochs = None, [], 0
    late_ns = _late_ns(text)
    for line in text.splitlines(keepends=True):
        words = _FIELD.findall(line.replace(",", ".") if ";" in line else line.lstrip("\ufeff"))
        with suppress(ValueError):
            if words and words[0][0] in "%#":
                layout = _layout(line.lstrip("\ufeff"), layout)
            elif layout and len(words) >= 2:
                utc_ns = _time_ns(*words[:2]) - {"GPST": leap_s * 10**9, "JST": JST_NS, "UTC": 0}[layout.clock]
                if overlaps(utc_spans_ns, utc_ns - late_ns, utc_ns - late_ns):
                    continue
                epochs += 1
        kept.append(line)
    return "".join(kept) if epochs or not layout else None


def _layout(line: str, before: _Layout | None) -> _Layout | None:
    """That of a heading; other comments leave it as it was."""
    clock, *names = _FIELD.findall(line.lstrip('%#" \t').lower().replace('"', "")) or [""]
    if clock.upper() not in ("GPST", "UTC", "JST") or len(names) < 3:
        return before
    form = next((form for start, form in _FORMS.items() if names[0].startswith(start)), None)
    if form is None:
        raise ValueError(f"the positions are as {names[0]}; have RTKLIB write latitude and longitude, or ECEF")
    expected = ["q", "ns", *(f"sd{axis}(m)" for axis in ("xyz" if form == "ecef" else "neu"))]
    if names[3:8] != expected or not names[1].startswith(("longitude", "y-ecef")):
        raise ValueError(
            f"the columns are not RTKLIB's: three of position should come first, then {' '.join(expected)}"
        )
    layout = _Layout(clock.upper(), form, 2 + len(names) + 4 * (form == "dms"))
    if before not in (None, layout):
        raise ValueError("a second heading, unlike the first; give one solution")
    return layout


def _epoch(words: list[str], layout: _Layout) -> tuple[int, list[float]]:
    """Its time; and three of position, the quality and three sigmas."""
    time_ns = _time_ns(*(*words, "")[:2])
    if len(words) != layout.fields:
        raise ValueError(f"{len(words)} values where the heading has {layout.fields}: cut short, or decimal commas?")
    values = [float(word) for word in words[2 : 14 if layout.form == "dms" else 10]]
    if layout.form == "dms":  # the sign is on the degrees, even where they are -0
        values[:6] = [float(np.copysign(abs(d) + m / 60 + s / 3600, d)) for d, m, s in (values[:3], values[3:6])]
    *place, quality, _, sigma_a, sigma_b, sigma_c = values
    if not np.isfinite(values).all() or quality not in range(QUALITIES + 1) or min(sigma_a, sigma_b, sigma_c) < 0:
        raise ValueError(f"Q must be 0 to {QUALITIES}, every value a number, and no sigma negative")
    if layout.form == "ecef":
        on_earth = abs(np.linalg.norm(place) - 6_368_000) < 2 * HIGHEST_M
    else:
        on_earth = abs(place[0]) <= 90 and abs(place[1]) <= 360 and abs(place[2]) < HIGHEST_M
    if quality and not on_earth:
        raise ValueError(f"{place} is no place on the Earth")
    return time_ns, [*place, quality, sigma_a, sigma_b, sigma_c]


def _time_ns(first: str, second: str) -> int:
    if (date := _DATE.fullmatch(first)) and (clock := _CLOCK.fullmatch(second)) and 1980 <= int(date[1]) < 2200:
        year, month, day, hour, minute = map(int, (*date.groups(), clock[1], clock[2]))
        since = datetime(year, month, day, hour, minute) - datetime(1970, 1, 1)
        return since // timedelta(seconds=1) * 10**9 + round(float(clock[3]) * 1e9)
    if first.isdecimal() and int(first) <= LAST_WEEK and re.fullmatch(r"\d{1,6}(\.\d*)?", second):
        return GPS_EPOCH_NS + int(first) * WEEK_MS * 10**6 + round(float(second) * 1e9)
    raise ValueError(f"{f'{first} {second}'[:40]!r} is neither YYYY/MM/DD HH:MM:SS nor a week and its seconds")
