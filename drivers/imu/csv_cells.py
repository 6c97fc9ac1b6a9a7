"""Numbers and times as people and spreadsheets write them. What cannot be read for certain raises `ValueError`."""

import math
import re
from datetime import datetime, timezone
from decimal import Decimal

BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
COARSEST_DIGIT_NS = 1000  # a spreadsheet keeps 15 digits, which is fine; what it shows of them is not
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?\d{1,3}(?:([,.'\u2019\s])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]0+)?")
_TIME = re.compile(
    r"(?P<date>.+?)[T_,\s]+(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?\s*(?P<half>[AP]M)?"
    r"\s*(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"(?:^|[T_,\s])(\d\d?):(\d\d?):(\d\d?)(?:[.,](\d+)|:(\d{1,3}))?(?!\d|:)\s*([AP]M)?", re.IGNORECASE)
_ISO = "write it like 2026-05-28T20:26:40.123Z"


def _plain(text: str) -> str:
    """Measurements here stay far below a thousand, so a comma is a decimal one."""
    text = text.replace(",", ".").replace("\u2212", "-")
    if not _NUMBER.fullmatch(text):
        raise ValueError("is not a number")
    return text


def number(text: str) -> float:
    value = float(_plain(text))
    if math.isinf(value):
        raise ValueError("is too large")
    return value


def nanoseconds(text: str) -> int:
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    value = Decimal(_plain(text))
    if 10 ** int(value.as_tuple().exponent) > COARSEST_DIGIT_NS:
        raise ValueError("was rounded by a spreadsheet; format the column as a whole number, or use the original file")
    if abs(value) >= 2**62:
        raise ValueError("is too large for nanoseconds")
    if "e" not in text.lower() and value != round(value):
        raise ValueError("is not a whole number of nanoseconds")
    return round(value)


def utc_ns(text: str) -> int:
    """Parse a date and time. One with no zone is UTC."""
    match = _TIME.fullmatch(text)
    if not match:
        raise ValueError(f"is not a date and time with seconds; {_ISO}")
    hour, minute, second = map(int, match.group(2, 3, 4))
    hour = _hour_of_24(hour, match["half"])
    year, month, day = _date(match["date"])
    try:
        seconds = int(datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp())
    except (ValueError, OverflowError):
        raise ValueError(f"is no real date and time; {_ISO}") from None
    if match["sign"]:
        seconds -= int(match["sign"] + "60") * (60 * int(match["hours"]) + int(match["minutes"] or 0))
    if not 0 <= seconds < 2**62 // 10**9:
        raise ValueError("is not between 1970 and 2116")
    return seconds * 10**9 + int((match[5] or "").ljust(9, "0")[:9])


def counted_ns(text: str, unit_ns: int) -> int:
    """Parse a time that counts in some unit."""
    return nanoseconds(str(round(Decimal(_plain(text)) * unit_ns)))


def of_day_ns(text: str) -> int:
    """Parse a time of day, whatever date and zone it has. WitMotion may write 9:5:3:70 for 09:05:03.070."""
    match = _CLOCK.search(text)
    if not match:
        raise ValueError(f"is no time of day with seconds; {_ISO}")
    hour, minute, second = map(int, match.group(1, 2, 3))
    fraction = match[5].zfill(3) if match[5] else match[4] or ""
    return ((_hour_of_24(hour, match[6]) * 60 + minute) * 60 + second) * 10**9 + int(fraction.ljust(9, "0")[:9])


def has_zone(text: str) -> bool:
    match = _TIME.fullmatch(text)
    return bool(match and (match["sign"] or text.upper().endswith(("Z", "UTC", "GMT"))))


def _hour_of_24(hour: int, half: str | None) -> int:
    return hour % 12 + (12 if half.upper() == "PM" else 0) if half else hour


def _date(text: str) -> tuple[int, int, int]:
    numbers = re.findall(r"\d+", text)
    named = [_MONTHS.index(word[:3]) + 1 for word in re.findall(r"[a-z]+", text.lower()) if word[:3] in _MONTHS]
    years = [part for part in numbers if len(part) == 4]
    if len(years) != 1 or len(numbers) + len(named) != 3 or len(named) > 1:
        raise ValueError(f"has no day, month and four-digit year; {_ISO}")
    first, second = named + [int(part) for part in numbers if len(part) != 4]
    if named or numbers[0] == years[0]:
        return int(years[0]), first, second
    if "." not in text and first != second and max(first, second) <= 12:
        raise ValueError(f"could have the day or the month first; {_ISO}")
    return (int(years[0]), first, second) if second > 12 else (int(years[0]), second, first)
