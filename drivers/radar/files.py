"""Import radar scans: a folder of .bin files, or a ROS bag."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from deltarig.core.clock import SECOND_NS
from deltarig.core.errors import InputError
from deltarig.core.records import Stamps
from deltarig.core.source import Source
from deltarig.drivers.files import Playback, believable
from deltarig.drivers.folders import listed, scan_times
from deltarig.drivers.radar import bins
from deltarig.drivers.radar.points import SENSOR, pack

LONGEST_NS = 24 * 3600 * SECOND_NS


def open_radar(path: Path, fields: str = "", topic: str = "", rate_hz: float | None = None) -> Playback:
    """Open radar scans for import. `fields` and `rate_hz` are for .bin files, and `topic` for a bag."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if files := listed(path, ".bin"):
        if topic:
            raise InputError(f"{path}: --radar-topic is for a ROS bag, not for .bin files")
        return _open_bins(path, files, fields, rate_hz)
    if path.is_file() and path.suffix.lower() == ".bin":
        raise InputError(f"{path}: this is one scan; name the folder that holds them all")
    if path.is_dir() and not any(listed(path, suffix) for suffix in (".mcap", ".db3", ".bag", ".zstd")):
        below = [str(folder) for folder in sorted(path.glob("[!.]*/")) if listed(folder, ".bin")]
        hint = f"; name {' or '.join(below)}" if below else ""
        raise InputError(f"{path}: holds no .bin files and no bag{hint}")
    if fields or rate_hz is not None:
        raise InputError(f"{path}: a bag has its own fields and times; leave out --radar-fields and --radar-rate")
    return _open_bag(path, topic)


def _open_bins(folder: Path, files: Sequence[Path], fields: str, rate_hz: float | None) -> Playback:
    layout, notes = bins.find_layout(folder, files, fields)
    times_ns = scan_times(folder, files, rate_hz, "--radar-rate", notes)
    if times_ns[-1] - times_ns[0] > LONGEST_NS:
        raise InputError(f"{folder}: its scans span more than a day, which is too long for one ride")

    def play(source: Source, start_ns: int) -> Iterator[int]:
        outlet = source.open("radar", {"file": folder.name}, sensor=SENSOR)
        for note in notes:
            source.note(note)
        for time_ns, points in zip(times_ns, bins.read_scans(files, layout), strict=True):
            stamp_ns = start_ns + time_ns - times_ns[0]
            outlet.send(pack(points, stamp_ns), Stamps.unfitted([stamp_ns]))
            yield stamp_ns

    return Playback(believable(times_ns[0]), play)


def _open_bag(path: Path, wanted: str) -> Playback:
    from deltarig.drivers.radar.bags import choose_topic, play_radar
    from deltarig.drivers.rosbag.bag import Bag
    from deltarig.drivers.rosbag.times import series_of

    bag = Bag(path)
    (series,) = series_of(bag, [choose_topic(bag, wanted)], {}).values()
    series.notes.extend(bag.notes)
    return Playback(believable(series.first_ns), partial(play_radar, bag, series, SENSOR))
