"""Import radar scans: a folder of .bin files, or a ROS 2 bag."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import InputError
from deltarig.core.records import Stamps
from deltarig.core.source import Source
from deltarig.drivers.files import Playback, believable
from deltarig.drivers.folders import listed, scan_times
from deltarig.drivers.radar import bags, bins
from deltarig.drivers.radar.points import SENSOR, pack

LONGEST_NS = 24 * 3600 * SECOND_NS


def open_radar(path: Path, fields: str = "", topic: str = "", rate_hz: float | None = None) -> Playback:
    """Open radar scans for import. `fields` and `rate_hz` are for .bin files, and `topic` for a bag."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if files := listed(path, ".bin"):
        if topic:
            raise InputError(f"{path}: --radar-topic is for a ROS 2 bag, not for .bin files")
        return _open_bins(path, files, fields, rate_hz)
    if path.is_file() and path.suffix.lower() == ".bin":
        raise InputError(f"{path}: this is one scan; name the folder that holds them all")
    if not (files := listed(path, ".mcap") if path.is_dir() else [path]):
        below = [str(folder) for folder in sorted(path.glob("[!.]*/")) if listed(folder, ".bin")]
        hint = f"; name {' or '.join(below)}" if below else ""
        raise InputError(f"{path}: holds no .bin or .mcap files{hint}")
    if fields or rate_hz is not None:
        raise InputError(f"{path}: a bag has its own fields and times; leave out --radar-fields and --radar-rate")
    return _open_bag(path, files, bags.choose_topic(path, files, topic))


def _open_bins(folder: Path, files: Sequence[Path], fields: str, rate_hz: float | None) -> Playback:
    layout, notes = bins.find_layout(folder, files, fields)
    times_ns = scan_times(folder, files, rate_hz, "--radar-rate", notes)
    return _playback(folder, times_ns, lambda: bins.read_scans(files, layout), notes)


def _open_bag(path: Path, files: Sequence[Path], topic: str) -> Playback:
    headers_ns, logged_ns, layouts = [], [], {}
    for cloud in bags.read_clouds(files, topic):
        headers_ns.append(cloud.header_ns)
        logged_ns.append(cloud.logged_ns)
        if cloud.points is not None and len(cloud.points):
            layouts[cloud.points.dtype] = bins.fields_text(cloud.points.dtype).strip()
    if len(layouts) != 1:
        cause = f"changes its fields, from {' to '.join(layouts.values())}" if layouts else "has no points"
        raise InputError(f"{path}: {topic} {cause}")
    (layout,) = layouts
    # A radar's own clock may count from its start, or be stepped.
    usable = _rises(headers_ns) and bool(believable(headers_ns[0]) or not believable(logged_ns[0]))
    if not usable and sorted(logged_ns) != logged_ns:
        raise InputError(f"{path}: its files overlap in time; name one bag")
    notes = [] if usable else ["the headers' stamps are not rising dates, so scans are timed by when they were logged"]

    def scans() -> Iterator[np.ndarray]:
        for cloud in bags.read_clouds(files, topic):
            yield cloud.points if cloud.points is not None and len(cloud.points) else np.empty(0, layout)

    return _playback(path, headers_ns if usable else logged_ns, scans, notes)


def _rises(times_ns: Sequence[int]) -> bool:
    in_order = all(one <= after for one, after in pairwise(times_ns))
    return in_order and len(set(times_ns)) > len(times_ns) / 2 and times_ns[-1] - times_ns[0] <= LONGEST_NS


def _playback(
    path: Path, times_ns: Sequence[int], scans: Callable[[], Iterable[np.ndarray]], notes: list[str]
) -> Playback:
    if times_ns[-1] - times_ns[0] > LONGEST_NS:
        raise InputError(f"{path}: its scans span more than a day, which is too long for one ride")

    def play(source: Source, start_ns: int) -> Iterator[int]:
        outlet = source.open("radar", {"file": path.name}, sensor=SENSOR)
        for note in notes:
            source.note(note)
        for time_ns, points in zip(times_ns, scans(), strict=True):
            stamp_ns = start_ns + time_ns - times_ns[0]
            outlet.send(pack(points, stamp_ns), Stamps.unfitted([stamp_ns]))
            yield stamp_ns

    return Playback(believable(times_ns[0]), play)
