"""A folder with a .bin file for each scan, as KITTI and View-of-Delft have them: read, and written."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from deltarig.core.errors import InputError
from deltarig.core.records import Record
from deltarig.drivers.files import ToUtc
from deltarig.drivers.folders import TIMES_FILES, read_text, time_text
from deltarig.drivers.radar.points import LARGEST_BYTES, fields_of, layout_of, unpack

FIELDS_FILE = "fields.txt"
USUAL_FIELDS = {28: "x,y,z,rcs,v_r,v_r_compensated,time", 16: "x,y,z,intensity"}  # by the bytes of a point


def parse_fields(text: str, source: object) -> np.dtype:
    """Such as `x,y,z,id:uint16`. A field with no type is a float32."""
    words = re.findall(r"[^\s,;]+", re.sub(r"\s*:\s*", ":", text))
    fields = ((name, kind.lower() or "float32") for name, _, kind in (word.partition(":") for word in words))
    try:
        return layout_of((name.lower() if name in ("X", "Y", "Z") else name, kind) for name, kind in fields)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


def fields_text(layout: np.dtype) -> str:
    return ",".join(f"{name}:{kind}".removesuffix(":float32") for name, kind, _ in fields_of(layout)) + "\n"


def find_layout(folder: Path, files: Sequence[Path], fields: str) -> tuple[np.dtype, list[str]]:
    """As it was given, or as the folder says, or else the one usual layout that alone fits every file. And notes."""
    sizes, notes = [file.stat().st_size for file in files], []
    if fields:
        layout = parse_fields(fields, "--radar-fields")
    elif (folder / FIELDS_FILE).exists():
        layout = parse_fields(read_text(folder / FIELDS_FILE), folder / FIELDS_FILE)
    elif usual := USUAL_FIELDS.get(math.gcd(*sizes)):
        layout, notes = parse_fields(usual, folder), [f"by the files' sizes, a point is the floats {usual}"]
    else:
        example = f"--radar-fields {USUAL_FIELDS[28]}"
        raise InputError(f"{folder}: the files' sizes do not tell what a point holds; say so, as in {example}")
    for file, size in zip(files, sizes, strict=True):
        if size > LARGEST_BYTES:
            raise InputError(f"{file}: a scan has at most {LARGEST_BYTES // 10**6} MB")
        if size % layout.itemsize:
            cause = "it is cut short, or has other fields"
            raise InputError(f"{file}: {size} bytes are no whole number of {layout.itemsize}-byte points; {cause}")
    return layout, notes


def read_scans(files: Iterable[Path], layout: np.dtype) -> Iterator[np.ndarray]:
    return (np.frombuffer(file.read_bytes(), layout) for file in files)


def export_raw(records: Iterable[Record], folder: Path, sensor: str, utc: ToUtc | None = None) -> list[str]:
    """A folder that `import` reads back, bit for bit."""
    folder = folder / sensor
    folder.mkdir()
    with (folder / TIMES_FILES[0]).open("w") as times:
        for number, record in enumerate(records):
            points = unpack(record.message)
            if not number:
                (folder / FIELDS_FILE).write_text(fields_text(points.dtype), "ascii")
            (folder / f"{number:06d}.bin").write_bytes(points.tobytes())
            print(time_text(record.stamp_ns, utc), file=times)
    return []
