"""A lidar's scans as a folder of .bin or .pcd files: imported, and exported."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from deltarig.core import limits
from deltarig.core.errors import DamageError, InputError
from deltarig.core.records import Record
from deltarig.core.source import Source
from deltarig.core.streams import POINTS
from deltarig.drivers.files import Playback, ToUtc, believable
from deltarig.drivers.folders import TIMES_FILES, listed, read_sound, read_text, scan_times, time_text
from deltarig.drivers.points import codec
from deltarig.drivers.points.log import FURTHEST_M, PointLog, plain
from deltarig.drivers.points.pcd import read_pcd, write_pcd
from deltarig.drivers.radar.bins import FIELDS_FILE, parse_fields

KITTI_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])
NUSCENES_POINT = np.dtype([*KITTI_POINT.descr, ("ring", "<f4")])
USUAL_SWEEP_NS, LONGEST_SWEEP_NS = 100_000_000, 210_000_000  # scans further apart than the second were thinned out
LONGEST_NS = 24 * 3600 * 10**9
FILES_TRIED = 5


def open_scans(
    folder: Path, rate_hz: float | None = None, fields: str | None = "", corrected: bool = False
) -> Playback:
    """Open a folder for import. `fields` is for .bin files; `corrected` scans have had their motion taken out."""
    files = _find_files(folder)
    notes: list[str] = []
    reader: Callable[[Path], np.ndarray] = _read_pcd
    if files[0].suffix.lower() == ".bin":
        reader = partial(read_bin, layout=_layout(folder, files, fields))
    elif fields:
        raise InputError(f"{folder}: a .pcd file names its own fields; leave out --scan-fields")
    times_ns = scan_times(folder, files, rate_hz, "--scan-rate", notes)
    if times_ns[-1] - times_ns[0] > LONGEST_NS:
        raise InputError(f"{folder}: its scans span more than a day, which is too long for one ride")
    if not corrected and all((folder.resolve().parent / name).exists() for name in ("calib.txt", "times.txt")):
        corrected = True
        notes.append("this is KITTI's odometry layout, so the scans are taken to have their motion taken out")
    period_ns = int(np.median(np.diff(times_ns))) if len(files) > 1 else USUAL_SWEEP_NS
    sweep_ns = period_ns if period_ns <= LONGEST_SWEEP_NS else USUAL_SWEEP_NS

    def play(source: Source, start_ns: int) -> Iterator[int]:
        log = PointLog(source, info={"file": folder.resolve().name}, corrected=corrected)
        for note in notes:
            source.note(note)
        for number, points in read_sound(dict(enumerate(files)), reader, source.note):
            yield log.send(points, start_ns + times_ns[number] - times_ns[0], sweep_ns, times_ns[number])

    return Playback(believable(times_ns[0]), play)


def _find_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        cause = "this is a file; name the folder that holds the scans" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {cause}")
    bins, pcds = listed(folder, ".bin"), listed(folder, ".pcd")
    if bins and pcds:
        raise InputError(f"{folder}: holds both .bin and .pcd files; keep one kind in it")
    if bins or pcds:
        return bins or pcds
    if (folder / "velodyne_points").is_dir():
        raise InputError(f"{folder}: this is a KITTI raw drive; use --kitti")
    below = (each for pattern in ("[!.]*/", "[!.]*/*/") for each in sorted(folder.glob(pattern)))
    holder = next((each for each in below if listed(each, ".bin") or listed(each, ".pcd")), None)
    raise InputError(f"{folder}: holds no .bin or .pcd files" + (f"; name {holder}" if holder else ""))


def _layout(folder: Path, files: Sequence[Path], fields: str | None) -> np.dtype:
    """Take the layout that was given, or that the folder names, or else a usual one in which the numbers make sense."""
    if fields:
        return parse_fields(fields, "--scan-fields")
    if (folder / FIELDS_FILE).exists():
        return parse_fields(read_text(folder / FIELDS_FILE), folder / FIELDS_FILE)
    for file in files[:: 1 + len(files) // FILES_TRIED]:
        data = limits.read_file(file, limits.MESSAGE_BYTES, "a scan")
        for layout in KITTI_POINT, NUSCENES_POINT:
            if data and not len(data) % layout.itemsize and _makes_sense(np.frombuffer(data, layout)):
                return layout
    advice = "if they are scans, say what a point holds, as in --scan-fields x,y,z,intensity,ring:uint16,time"
    raise InputError(f"{folder}: its .bin files are not points of x, y, z and intensity; {advice}")


def _makes_sense(points: np.ndarray) -> bool:
    """In a wrong layout the columns mix, so an intensity is often negative and a ring no whole number."""
    values = points.view("<f4").reshape(len(points), -1)
    with np.errstate(invalid="ignore"):
        values = values[~np.isnan(values).any(axis=1)]
        reach_m = abs(values[:, :3]).max(axis=1, initial=0)
        sound = (reach_m < FURTHEST_M) & (values[:, 3:] >= 0).all(axis=1) & (values[:, 4:] % 1 == 0).all(axis=1)
    return bool((reach_m > 0.1).any() and sound.mean() > 0.99)


def read_bin(file: Path, layout: np.dtype) -> np.ndarray:
    data = limits.read_file(file, limits.MESSAGE_BYTES, "a scan")
    if not data or len(data) % layout.itemsize:
        raise InputError(f"{file}: {len(data)} bytes are no scan of {layout.itemsize}-byte points; it may be cut short")
    return _checked(np.frombuffer(data, layout), file)


def _read_pcd(file: Path) -> np.ndarray:
    return _checked(read_pcd(file), file)


def _checked(points: np.ndarray, file: Path) -> np.ndarray:
    """Refuse a part of a map, or points in millimetres: most of a scan lies near its lidar."""
    points = plain(points, file)
    with np.errstate(invalid="ignore"):
        level_m = np.hypot(points["x"], points["y"], dtype=np.float64)
        level_m = level_m[np.isfinite(level_m) & (level_m > 0)]
    if np.count_nonzero(level_m > POINTS.sees_m) > len(level_m) / 2:
        raise InputError(f"{file}: most points are over {POINTS.sees_m:g} m away; give metres from the lidar")
    return points


def export_raw(records: Iterable[Record], folder: Path, sensor: str, utc: ToUtc | None = None) -> list[str]:
    """Write a folder that `--scans` reads back, bit for bit: .bin files for KITTI's points, and else .pcd."""
    folder, damaged = folder / sensor, 0
    folder.mkdir()
    with (folder / TIMES_FILES[0]).open("w") as times:
        for number, record in enumerate(each for each in records if each.channel.kind == "points"):
            try:
                points = codec.unpack(record.message)
            except DamageError:
                damaged += 1
                continue
            if points.dtype == KITTI_POINT:
                points.tofile(folder / f"{number:06d}.bin")
            else:
                write_pcd(folder / f"{number:06d}.pcd", points)
            print(time_text(record.stamp_ns, utc), file=times)
    return [f"{sensor}: left out {damaged} damaged messages"] if damaged else []
