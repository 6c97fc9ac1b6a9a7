"""Where each file of an import lies in the ride: by its date, by a clock that it shares, or at a given offset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import InputError
from deltarig.core.source import Sink, Source
from deltarig.drivers.files import Playback, Timing, believable

OFFSET_OPTIONS = {"camera": "--video-offset", "audio": "--audio-offset"}
UNALIGNED = "the file {}: it starts with the ride, and is marked unaligned"
HOUR_NS = 3600 * SECOND_NS
SAME_RIDE_NS = 6 * HOUR_NS  # a file that starts further than this from the others is from another day
ZONES_H = (*range(-12, 15), -9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
CLOCK_ERROR_NS = 2 * SECOND_NS  # two ways to read a date agree if they are this close
LEAST_SHARE = 0.5  # of the file or the ride, whichever is shorter, that a date must put in the other if it is not plain
RIVAL_SHARE = 0.9  # of the best overlap, from which another way to read the date is as good
USUAL_END_SHARE = 0.25  # the same, for the end that the recorder usually stamps against the other end


class Layout(NamedTuple):
    start_utc_ns: int | None
    offsets_ns: dict[str, int]  # from the ride's start, for each file that is in step
    notes: dict[str, str]  # for the user, by file


class Place(NamedTuple):
    offset_ns: int | None  # from the start of the other files; None if it cannot be told
    why: str  # for the user: how its date was read, or why it has no place


class _Fit(NamedTuple):
    """One way to read a file's date."""

    overlap_ns: int
    is_usual_end: bool
    offset_ns: int
    zone_h: float


def place(utc_ns: Mapping[str, int | None]) -> tuple[int | None, dict[str, int]]:
    """Find the UTC at which the ride starts, and how long after that each file with a believable date does."""
    dated = {name: utc for name, utc in utc_ns.items() if utc and believable(utc)}
    if not dated:
        return None, {}
    trusted = dated.get("gnss", next(iter(dated.values())))
    together = {name: utc for name, utc in dated.items() if abs(utc - trusted) <= SAME_RIDE_NS}
    start = min(together.values())
    return start, {name: utc - start for name, utc in together.items()}


def lay_out(files: Mapping[str, Playback]) -> Layout:
    """Place the files by the names of their sensors: those with dates or a shared clock, then video and sound."""
    start_utc_ns, offsets_ns = place({name: file.utc_ns for name, file in files.items()})
    offsets_ns = offsets_ns or {name: file.after_ns for name, file in files.items() if file.after_ns is not None}
    date_ns, has_clock = start_utc_ns, bool(offsets_ns)
    if has_clock:
        lead = "gnss" if "gnss" in offsets_ns else next(iter(offsets_ns))
    else:  # the rest can still be placed against one of the files
        lead = min(files, key=lambda name: _unfitness_to_lead(files[name].timing))
        offsets_ns[lead], timing = 0, files[lead].timing
        if timing and timing.starts_ns and timing.offset_s is None:
            date_ns = timing.starts_ns[0]
            start_utc_ns = date_ns if timing.is_utc else None

    placed_ns, notes = _place_video_and_sound(files, lead, date_ns, offsets_ns[lead])
    offsets_ns |= placed_ns
    if not (has_clock or start_utc_ns) and len(offsets_ns) == 1 and len(files) > 1:
        offsets_ns.clear()  # the lead is in step with nothing
    for name in files.keys() - offsets_ns.keys() - notes.keys():
        cause = "is dated far from the other files" if files[name].utc_ns else "has no date to go by"
        notes[name] = UNALIGNED.format(cause)
    earliest_ns = min(offsets_ns.values(), default=0)
    offsets_ns = {name: offset_ns - earliest_ns for name, offset_ns in offsets_ns.items()}
    return Layout(start_utc_ns and start_utc_ns + earliest_ns, offsets_ns, notes)


def _place_video_and_sound(
    files: Mapping[str, Playback], lead: str, date_ns: int | None, lead_offset_ns: int
) -> tuple[dict[str, int], dict[str, str]]:
    """Find their offsets and notes. The other files begin at `date_ns`, and are taken to end when the lead does."""
    offsets_ns, notes, span_ns = {}, {}, None
    for name, timing in ((name, file.timing) for name, file in files.items() if file.timing):
        if timing.offset_s is not None:
            offsets_ns[name] = _given_offset_ns(name, timing.offset_s)
        elif name != lead:
            if date_ns and timing.starts_ns and not span_ns:
                span_ns = date_ns, date_ns + lead_offset_ns + _duration_ns(files[lead])
            found = place_by_date(timing, span_ns)
            notes[name] = _note(name, found)
            if found.offset_ns is not None:
                offsets_ns[name] = found.offset_ns
    return offsets_ns, notes


def _unfitness_to_lead(timing: Timing | None) -> tuple[bool, ...]:
    """Order files: other sensors, then video and sound with a sure date, with any, with none, and with an offset."""
    return (timing.offset_s is not None, not timing.is_utc, not timing.starts_ns) if timing else ()


def _duration_ns(file: Playback) -> int:
    """Find how long a file lasts, if need be by playing it to nobody."""
    if file.timing:
        return file.timing.duration_ns
    if file.duration_ns is not None:
        return file.duration_ns
    sink, start_ns, end_ns = Sink(), HOUR_NS, HOUR_NS  # any uptime will do
    for now_ns in file.play(Source("import", sink), start_ns):
        end_ns = max(end_ns, now_ns)
        sink.take()
    return end_ns - start_ns


def _given_offset_ns(name: str, offset_s: float) -> int:
    if not abs(offset_s * SECOND_NS) <= SAME_RIDE_NS:
        raise InputError(
            f"{OFFSET_OPTIONS[name]} is in seconds, and must be within {SAME_RIDE_NS // HOUR_NS} hours of zero"
        )
    return round(offset_s * SECOND_NS)


def _note(name: str, found: Place) -> str:
    remedy = f"import again with {OFFSET_OPTIONS[name]} S, the seconds by which it began after the other files"
    if found.offset_ns is None:
        return f"{UNALIGNED.format(found.why)}; {remedy}"
    return f"placed at {found.offset_ns / SECOND_NS:+.1f} s by {found.why}; if its clock was off, {remedy}"


def place_by_date(timing: Timing, span_ns: tuple[int, int] | None) -> Place:
    """Place a video or sound file in a ride that lies between these dates.

    Cameras write local time as if it were UTC, and some stamp the end. So each time zone and either end is tried, and
    the file is placed only if one way fits clearly best.
    """
    if not timing.starts_ns:
        return Place(None, "carries no date")
    if not span_ns:
        return Place(None, "has a date, but the other files have none")
    fits = _fits(timing, span_ns[0], span_ns[1] - span_ns[0])
    if not fits:
        return Place(None, "is dated outside the other files")
    most_ns = max(fit.overlap_ns for fit in fits)
    best = max(fits, key=lambda fit: (fit.is_usual_end and fit.overlap_ns >= most_ns - CLOCK_ERROR_NS, fit))
    if rivals := [fit for fit in fits if _is_rival(fit, best)]:
        offsets = ", ".join(f"{fit.offset_ns / SECOND_NS:.1f}" for fit in [best, *sorted(rivals, reverse=True)[:3]])
        return Place(None, f"has a date that fits at several offsets ({offsets} s)")
    why = "its own date"
    if best.zone_h:
        why += f", taken as local time at UTC{best.zone_h:+g}"
    if not best.is_usual_end:
        why += ", taken to be of its " + ("end" if timing.starts_ns[1] < timing.starts_ns[0] else "start")
    return Place(best.offset_ns, why)


def _fits(timing: Timing, start_ns: int, duration_ns: int) -> list[_Fit]:
    fits = []
    for zone_h in [0] if timing.is_utc else ZONES_H:
        for number, stated_ns in enumerate(timing.starts_ns):
            offset_ns = stated_ns - round(zone_h * HOUR_NS) - start_ns
            overlap_ns = min(offset_ns + timing.duration_ns, duration_ns) - max(offset_ns, 0)
            is_plain = number == 0 and zone_h == 0
            if overlap_ns >= (0 if is_plain else LEAST_SHARE * min(timing.duration_ns, duration_ns)):
                fits.append(_Fit(overlap_ns, number == 0, offset_ns, zone_h))
    return fits


def _is_rival(fit: _Fit, best: _Fit) -> bool:
    if abs(fit.offset_ns - best.offset_ns) <= CLOCK_ERROR_NS or (best.is_usual_end and not fit.is_usual_end):
        return False
    share = RIVAL_SHARE if fit.is_usual_end == best.is_usual_end else USUAL_END_SHARE
    return fit.overlap_ns >= share * best.overlap_ns
