"""The `export` command."""

import math
from pathlib import Path
from typing import Annotated

import typer

from deltarig.cli.output import print_notes, showing_progress
from deltarig.core.errors import InputError

FORMAT_HELP = (
    "raw: what the devices sent. csv: a table per stream. dataset: samples along the route. "
    "ros2: a bag. kitti: the odometry layout. geojson: the route, for a map. laz: a 3D map."
)
Anonymize = Annotated[
    bool | None,
    typer.Option(
        "--anonymize/--no-anonymize",
        "--anonymise/--no-anonymise",
        help="Blur people and vehicles, and mute speech.  [default: only for a data set]",
    ),
]


def known_format(name: str) -> str:
    """Check a name against the table of formats, which is loaded only now so that `--help` stays quick."""
    from deltarig.offline.export import FORMATS

    if name.lower() not in FORMATS:
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(FORMATS)}")
    return name.lower()


def export(
    rides: Annotated[
        list[Path], typer.Argument(metavar="RIDE...", help="A ride. A data set takes many, or a log folder.")
    ],
    form: Annotated[str, typer.Option("--format", metavar="NAME", parser=known_format, help=FORMAT_HELP)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    start: Annotated[float | None, typer.Option(metavar="SECONDS", help="Begin this far into the ride.")] = None,
    end: Annotated[float | None, typer.Option(metavar="SECONDS", help="End this far into the ride.")] = None,
    streams: Annotated[
        list[str] | None,
        typer.Option("--streams", "--stream", metavar="A,B", help="Only these streams, as `info` names them."),
    ] = None,
    spacing: Annotated[
        float | None, typer.Option(metavar="METRES", help="Between a data set's samples.  [default: 4]")
    ] = None,
    author: Annotated[str, typer.Option(metavar="NAME", help="Who made a data set.")] = "",
    licence: Annotated[
        str, typer.Option("--licence", "--license", metavar="NAME", help="A data set's terms, such as CC-BY-4.0.")
    ] = "",
    anonymize: Anonymize = None,
) -> None:
    """Write a ride out as files that other tools read."""
    from deltarig.core.heap import keep_freed_memory
    from deltarig.core.log.folder import rides_in
    from deltarig.offline import open_ride
    from deltarig.offline.export import Options
    from deltarig.offline.export import export as write

    if spacing is not None and form != "dataset":
        raise InputError("--spacing is for --format dataset")
    if (author or licence) and form != "dataset":
        raise InputError("--author and --licence are for --format dataset")
    if spacing is not None and not 0 < spacing < math.inf:
        raise InputError(f"--spacing must be above 0 metres, not {spacing:g}")
    parts = [open_ride(path) for path in rides_in(rides)]
    if start is not None or end is not None:
        if len(parts) > 1:
            raise InputError("--start and --end are for one ride")
        parts[0] = part = parts[0].between(start, end)
        if min(start or 0, end or 0) < 0:
            raise InputError("--start and --end are seconds from the ride's start, and cannot be negative")
        if not part.duration_s:
            lasts_s = part.whole.duration_s
            raise InputError(f"{rides[0]}: nothing lies in this time range; the ride lasts {lasts_s:.1f} s")
    if streams:
        names = ",".join(streams).replace(",", " ").split() or [""]
        parts = [part.only(*names) for part in parts]
    keep_freed_memory()
    with showing_progress() as progress:
        options = Options(progress, spacing or Options.spacing_m, anonymize, author.strip(), licence.strip())
        made, notes = write(parts, form, out, options)
    if not made:
        notes.append("the ride holds nothing that this format can carry")
    print_notes(notes)
    for path in made:
        print(path)
