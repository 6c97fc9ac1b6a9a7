"""The `locate` and `landmarks` commands."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deltarig.cli.output import AsJson, print_json, print_notes, print_table, showing_progress
from deltarig.places import SAM

if TYPE_CHECKING:
    from deltarig.offline.ride import Ride


def locate(
    photos: Annotated[list[Path], typer.Argument(metavar="PHOTO...", help="Photos that look along a street.")],
    rides: Annotated[list[Path], typer.Option(metavar="RIDE|LOGDIR", help="Where to look; may be given again.")],
    gps: Annotated[bool, typer.Option(help="Look only near the position in a photo's GPS tags.")] = True,
    as_json: AsJson = False,
) -> None:
    """Find where photos were taken among the rides' frames. Exits with 1 if it does not know of some."""
    from deltarig.perception.files import read_photo

    for photo in photos:
        read_photo(photo)  # a bad one is refused before any ride is indexed
    opened = _opened(rides)

    from deltarig.offline.progress import counted
    from deltarig.places.dino import Dino
    from deltarig.places.geotag import read_geotag
    from deltarig.places.index import album_of, searchable
    from deltarig.places.locate import locate as place_of

    opened, notes = searchable(opened)
    print_notes(notes)
    with showing_progress() as progress:
        album = album_of(opened, Dino(), progress)
        answers = []
        for photo in counted(photos, len(photos), "locating", progress):
            geotag = read_geotag(photo) if gps else None
            answers.append({"photo": str(photo), **place_of(album, read_photo(photo), geotag)})
    if as_json:
        print_json(answers)
    else:
        rows = []
        for each in answers:
            rows.append(
                [each["photo"], f"unknown: {each['unknown']}"] if each["unknown"] else _row(each["photo"], each)
            )
            rows += [_row("  perhaps", candidate) for candidate in each["candidates"]]
        print_table(["photo", "place", "ride", ">at s"], rows)
    raise typer.Exit(int(any(each["unknown"] for each in answers)))


def landmarks(
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="The folder that `label --out` was given.")],
    rides: Annotated[list[Path], typer.Argument(metavar="RIDE|LOGDIR...", help="Rides, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For landmarks.geojson and its pictures.")],
    views: Annotated[int, typer.Option(min=1, max=12, help="Frames of a ride to try for each clicked one.")] = 3,
    sam: Annotated[str, typer.Option(metavar="NAME", help="SAM 2, as a hub name or a folder.")] = SAM,
    as_json: AsJson = False,
) -> None:
    """Find the landmarks that were named in `label` along rides, with their masks and positions."""
    opened = _opened(rides)

    from deltarig.places.landmarks import write_landmarks

    with showing_progress() as progress:
        features, notes = write_landmarks(labels, opened, out, sam, views, progress, _clicked_on(labels, opened))
    print_notes(notes)
    if as_json:
        return print_json(features)
    rows = []
    for feature in features:
        about, point = feature["properties"], feature["geometry"]
        if point:
            place = _place(*point["coordinates"])
        elif about["seen"]:
            place = "no depth reaches it"
        else:
            place = ""
        rows.append([about["name"], about["ride"], about["status"], len(about["seen"]), place])
        for each in about["candidates"]:
            rows.append(
                ["", "", f"  perhaps seen at {each['seconds']} s", "", _place(each["lon_deg"], each["lat_deg"])]
            )
    print_table(["landmark", "ride", "", ">frames", "place"], rows)


def _opened(paths: list[Path]) -> list["Ride"]:
    from deltarig.core.log.folder import rides_in
    from deltarig.offline import open_ride

    return [open_ride(path) for path in rides_in(paths)]


def _clicked_on(labels: Path, rides: list["Ride"]) -> list["Ride"]:
    """Open the other rides in these rides' folders on which landmarks were clicked."""
    from deltarig.core.errors import DamageError, InputError
    from deltarig.core.log.folder import ride_folders
    from deltarig.offline import open_ride
    from deltarig.offline.labels.landmarks import examples

    wanted = {example.ride for example in examples(labels)} - {ride.id for ride in rides}
    found = []
    for log_dir in dict.fromkeys(ride.path.resolve().parent for ride in rides):
        with suppress(OSError, InputError, DamageError):  # `landmarks` notes each example that has no ride
            for path in ride_folders(log_dir):
                if path.name in wanted:
                    found.append(open_ride(path))
    return found


def _row(name: str, frame: dict[str, Any]) -> list[Any]:
    return [name, _place(frame["lon_deg"], frame["lat_deg"]), frame["ride"], frame["seconds"]]


def _place(lon_deg: float, lat_deg: float) -> str:
    return f"{lat_deg:.6f}, {lon_deg:.6f}"
