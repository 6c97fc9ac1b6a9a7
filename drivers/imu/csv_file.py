"""Read IMU samples from a table: as `export` or WitMotion's software writes it, also after a spreadsheet saved it."""

import csv
import math
import re
from array import array
from collections.abc import Callable, Iterator
from itertools import chain, groupby, islice, pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TextIO, TypeVar

import numpy as np

from deltarig.core.clock import DAY_NS, JUMP_NS, SECOND_NS, nearest_in_day
from deltarig.core.errors import InputError
from deltarig.drivers.imu import csv_cells, units
from deltarig.drivers.imu.samples import ACCELERATION, ANGULAR_RATE

STAMPS = {"stamp_ns": csv_cells.nanoseconds, "utc": csv_cells.utc_ns, "arrival_ns": csv_cells.nanoseconds}
CLOCKS = "time", "chiptime"  # of a computer or the device, in a zone that is seldom named
TIMES = (*STAMPS, *CLOCKS)  # best first
OTHER_NAMES = {
    r"(?:acc|accel|acceleration)_?([xyz])": r"a\1",
    r"(?:as|w|gyr|gyro|gyroscope|angular_velocity)_?([xyz])": r"g\1",
    r"(chip|device)_(time|name)": r"\1\2",
}
SEPARATORS = ",;\t| "
TITLE_LINES, PACE_ROWS = 50, 1000
LONGEST_LINE = 100_000

Value = TypeVar("Value")


class Row(NamedTuple):
    line: int
    stamp_ns: int
    arrival_ns: int
    acceleration: list[float]
    angular_rate: list[float]  # empty if the file has none
    utc: str


class Table(NamedTuple):
    """What reading a whole file has shown."""

    utc_ns: int | None  # of its first row
    tick_ns: int  # the sizes of its units
    acceleration_m_s2: float
    rate_rad_s: float
    notes: list[str]


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    units: dict[str, str]  # by column, where it states one


def check(path: Path) -> Table:
    """Read the whole file, so that a fault shows before anything is stored."""
    head = list(islice(read(path), PACE_ROWS))
    if not head:
        raise InputError(f"{path}: has a header, but no samples")
    tick_ns = units.tick_ns([row.stamp_ns for row in head])
    first_ns = latest_ns = head[0].stamp_ns * tick_ns
    dated: list[Row] = []
    values = array("d")
    count = stalls = stall_line = 0
    for count, row in enumerate(read(path, tick_ns), 1):
        if count > 1 and row.stamp_ns <= latest_ns:
            if row.stamp_ns < latest_ns - JUMP_NS:  # a fitted stamp may step back a little
                raise InputError(f"{path}: line {row.line}: time goes backwards; sort the rows by time")
            stalls, stall_line = stalls + 1, stall_line or row.line
        latest_ns = max(latest_ns, row.stamp_ns)
        values.extend(row.acceleration + row.angular_rate)
        if row.utc and len(dated) < 2:
            dated.append(row)
    if 2 * stalls >= count:
        raise InputError(f"{path}: line {stall_line}: time does not advance; the rows are out of order or rounded")
    utc_ns = [_parse(path, row.line, "utc", row.utc, csv_cells.utc_ns) for row in dated]
    if len(dated) == 2 and utc_ns[0] == utc_ns[1] and dated[0].stamp_ns != dated[1].stamp_ns:
        raise InputError(f"{path}: line {dated[1].line}: utc has lost its fractions of a second; restore or empty it")
    acceleration_m_s2, rate_rad_s, shown = _units(path, np.reshape(values, (count, -1)))
    if tick_ns != 1:
        shown.append(f"times are in {units.TIME_WORDS[tick_ns]}")
    notes = [f"{path.name}: by their size, its {words}, and were converted" for words in shown]
    start_ns = utc_ns[0] - (dated[0].stamp_ns - first_ns) if dated else None
    return Table(start_ns, tick_ns, acceleration_m_s2, rate_rad_s, notes)


def _units(path: Path, values: np.ndarray) -> tuple[float, float, list[str]]:
    """Find the sizes of the units of acceleration and rate, and word those that are neither SI nor in the header."""
    with _open(path) as file:
        header = _header(path, file)
    stated_m_s2 = _stated(path, header, ACCELERATION, units.ACCELERATIONS)
    stated_rad_s = _stated(path, header, ANGULAR_RATE, units.RATES)
    try:
        acceleration_m_s2 = units.acceleration_unit(values[:, :3], stated_m_s2)
        rate_rad_s = stated_rad_s or units.rate_unit(values[:, 3:], acceleration_m_s2 == 1)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    shown = []
    if not stated_m_s2 and acceleration_m_s2 != 1:
        shown.append("accelerations are in g")
    if not stated_rad_s and rate_rad_s != 1:
        shown.append("angular rates are in deg/s")
    return acceleration_m_s2, rate_rad_s, shown


def _stated(path: Path, header: _Header, names: tuple[str, ...], sizes: dict[str, float]) -> float | None:
    """Return the size of the unit that the header gives any of these columns."""
    stated = {
        _parse(path, header.line, name, header.units[name], lambda unit: units.size_of(unit, sizes))
        for name in names
        if name in header.units
    }
    if len(stated) > 1:
        raise InputError(f"{path}: line {header.line}: {', '.join(names)} have different units")
    return stated.pop() if stated else None


def read(path: Path, tick_ns: int = 1) -> Iterator[Row]:
    """Yield each row, with its values in the file's own units. A count of its stamps is `tick_ns`."""
    with _open(path) as file:
        header = _header(path, file)
        lines = _cells(path, file, header)
        for line, cells in islice(lines, 1):
            time = next((name for name in TIMES if cells.get(name)), "")
            if not time:
                raise InputError(f"{path}: line {line}: no time; remove the line, or fill one of {', '.join(TIMES)}")
            rows = _rows(path, header, chain([(line, cells)], lines), time, tick_ns)
            yield from _spread(rows) if time in CLOCKS else rows


def _rows(
    path: Path, header: _Header, lines: Iterator[tuple[int, dict[str, str]]], time: str, tick_ns: int
) -> Iterator[Row]:
    def value(name: str, parse: Callable[[str], Value]) -> Value:
        return _parse(path, line, name, cells[name], parse)

    def clock_ns(text: str) -> int:
        if ":" in text:
            return nearest_in_day(csv_cells.of_day_ns(text), before_ns)
        if time not in header.units:
            raise ValueError(f"is no time of day; if it counts, name the unit, as in {time}(s)")
        return csv_cells.counted_ns(text, int(units.size_of(header.units[time], units.TIMES_NS)))

    before_ns, devices = DAY_NS // 2, set()
    for line, cells in lines:
        devices.add(cells.get("devicename"))
        if len(devices) > 1:
            raise InputError(f"{path}: line {line}: a second device; export one at a time")
        stamp_ns = before_ns = value(time, STAMPS.get(time, clock_ns)) * tick_ns
        arrived = time == "stamp_ns" and tick_ns == 1 and cells.get("arrival_ns")
        utc = cells.get("utc", "")
        if not utc and time in CLOCKS and csv_cells.has_zone(cells[time]):
            utc = cells[time]
        yield Row(
            line,
            stamp_ns,
            value("arrival_ns", csv_cells.nanoseconds) if arrived else stamp_ns,
            [value(name, csv_cells.number) for name in ACCELERATION],
            [value(name, csv_cells.number) if cells[name] else math.nan for name in ANGULAR_RATE if name in cells],
            utc,
        )


def _spread(rows: Iterator[Row]) -> Iterator[Row]:
    """Spread rows that share a time up to the next time: a computer stamps a radio's whole burst at once."""
    bursts = (list(burst) for _, burst in groupby(rows, attrgetter("stamp_ns")))
    step_ns = 0
    for burst, following in pairwise(chain(bursts, [[]])):
        if following and 0 < (until_ns := following[0].stamp_ns - burst[0].stamp_ns) <= SECOND_NS:
            step_ns = until_ns // len(burst)
        yield burst[0]
        for number, row in enumerate(burst[1:], 1):
            stamp_ns = row.stamp_ns + number * step_ns
            yield row._replace(stamp_ns=stamp_ns, arrival_ns=stamp_ns, utc="")


def _parse(path: Path, line: int, name: str, text: str, parse: Callable[[str], Value]) -> Value:
    if not text:
        raise InputError(f"{path}: line {line}: {name} has no value")
    try:
        return parse(text)
    except ValueError as error:
        raise InputError(f"{path}: line {line}: {name} {text!r:.50} {error}") from None


def _open(path: Path) -> TextIO:
    """Only numbers and our own column names matter, so a title in another encoding does no harm."""
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def _cells(path: Path, file: TextIO, header: _Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row of data, by column, after its line's number."""
    names, rows = header.names, csv.reader(file, delimiter=header.separator, skipinitialspace=True)
    try:
        for row in rows:
            cells, line = [cell.strip().lstrip("'") for cell in row], header.line + rows.line_num
            if not any(cells) or cells[0].startswith("# ") or _is_heading(cells[0], names[0]):
                continue
            if len(cells) < len(names) or any(cells[len(names) :]):
                cause = "is the file cut short?" if len(cells) < len(names) else "is a decimal comma unquoted?"
                raise InputError(f"{path}: line {line}: {len(cells)} of {len(names)} values; {cause}")
            pairs = zip(names, cells, strict=False)
            yield line, {name: "" if cell.lower() in csv_cells.BLANKS else cell for name, cell in pairs}
    except csv.Error as error:
        raise InputError(f"{path}: line {header.line + rows.line_num}: not CSV: {error}") from error


def _is_heading(cell: str, name: str) -> bool:
    return bool(name) and not cell[:1].isdigit() and _columns([cell])[0] == [name]


def _columns(cells: list[str]) -> tuple[list[str], dict[str, str]]:
    """Read a header's cells as our names for the columns, and the units that follow some in brackets."""
    parts = [re.split(r"[(\[\uff08]", cell.strip("#\ufeff \t\xa0").lower(), maxsplit=1) for cell in cells]
    names = [re.sub(r"[\s_-]+", "_", name.strip()) for name, *_ in parts]
    for index, name in enumerate(names):
        for pattern, template in OTHER_NAMES.items():
            if (match := re.fullmatch(pattern, name)) and match.expand(template) not in names:
                names[index] = match.expand(template)
    stated = {name: "".join(part[1:]).strip(")]\uff09 ") for name, part in zip(names, parts, strict=True)}
    while names and not names[-1]:
        names.pop()
    return names, {name: unit for name, unit in stated.items() if unit}


def _header(path: Path, file: TextIO) -> _Header:
    """Find the header, and leave the file just after it."""
    for line, text in enumerate(islice(iter(lambda: file.readline(LONGEST_LINE), ""), TITLE_LINES), 1):
        if "\0" in text:
            raise InputError(f"{path}: neither WitMotion frames nor UTF-8 text; if it is a table, save it as UTF-8 CSV")
        for separator in SEPARATORS:
            names, stated = _columns(next(csv.reader([text], delimiter=separator, skipinitialspace=True)))
            if set(ACCELERATION) <= set(names):
                _check_names(f"{path}: line {line}", names)
                return _Header(line, separator, names, stated)
    raise InputError(f"{path}: neither WitMotion frames nor CSV with a header that names a time, ax, ay and az")


def _check_names(place: str, names: list[str]) -> None:
    if not set(TIMES) & set(names):
        raise InputError(f"{place}: no time column; name one of {', '.join(TIMES)}")
    if twice := [name for name in (*STAMPS, *ACCELERATION, *ANGULAR_RATE) if names.count(name) > 1]:
        raise InputError(f"{place}: two columns are named {twice[0]}")
    missing = [name for name in ANGULAR_RATE if name not in names]
    if 0 < len(missing) < len(ANGULAR_RATE):
        raise InputError(f"{place}: the column {missing[0]} is missing; give all of gx, gy, gz or none")
