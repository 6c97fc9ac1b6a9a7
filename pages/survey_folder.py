"""Survey rides, and write the result into a folder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deltarig.core.drafts import whole_folder
from deltarig.core.errors import InputError
from deltarig.offline.notes import damage_notes, mount_notes
from deltarig.offline.outputs import check_room
from deltarig.offline.privacy import ANONYMOUS, hiding_notes, public, zones_of
from deltarig.offline.progress import Progress, quietly
from deltarig.offline.ride import Ride
from deltarig.pages.survey_page import page
from deltarig.survey import stereo
from deltarig.survey.files import write_geojson, write_geopackage
from deltarig.survey.findings import Finding, Row, merged, survey_ride
from deltarig.survey.limits import Limits
from deltarig.survey.pictures import add_pictures, picture_notes
from deltarig.survey.stretches import STRETCH_M

NAMES = ("pictures", "survey.gpkg", "survey.geojson", "survey.html")
MOST_PICTURES = 500


def write_survey(
    rides: Sequence[Ride], out: Path, limits: Limits, progress: Progress = quietly
) -> tuple[list[Finding], list[str]]:
    """Returns the findings in order of rank, and notes for the user. No file appears until all are whole."""
    check_room(out, NAMES)
    zones = zones_of(*rides)
    rides = [public(ride, zones, ANONYMOUS) for ride in sorted({ride.id: ride for ride in rides}.values(), key=_age)]
    notes = [f"{ride.id}: {note}" for ride in rides for note in _checked(ride)]
    out.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    findings: list[Finding] = []
    for number, ride in enumerate(rides):
        own_rows, own_findings = survey_ride(ride, number, limits, progress)
        rows += [row for row in own_rows if _is_shown(ride, row.line)]
        findings += [each for each in own_findings if _is_shown(ride, np.vstack([each.row.line, each.place]))]
        if stereo.is_needed(ride):
            notes.append(f"{ride.id}: it has no lidar, so obstacles are from stereo, and widths and slopes are unknown")
        elif own_rows and sum(row.seen for row in own_rows) < len(own_rows) / 4:
            notes.append(f"{ride.id}: most stretches show no sidewalk; if they have one, check the mounts")
        notes += [f"{ride.id}: {note}" for note in damage_notes(ride)]
    if not rows:
        raise InputError(f"nothing to survey: no ride has scans along {STRETCH_M:g} m of route outside privacy zones")
    rows, findings = merged(rows, findings, limits)
    for number, ride in enumerate(rides):
        add_pictures(ride, [each for each in findings[:MOST_PICTURES] if each.row.ride == number], progress)
    if len(findings) > MOST_PICTURES:
        notes.append(f"only the first {MOST_PICTURES} findings have pictures")
    names = [ride.id for ride in rides]
    with whole_folder(out) as draft:
        pictures, package, labels, html = (draft / name for name in NAMES)
        pictures.mkdir()
        for rank, finding in enumerate(findings, 1):
            if finding.jpeg:
                (pictures / f"{rank}.jpg").write_bytes(finding.jpeg)
        write_geopackage(package, rows, findings, names, limits)
        write_geojson(labels, findings, names)
        html.write_text(page(rows, findings, names, limits), "utf-8")
    return findings, notes


def _is_shown(ride: Ride, places: np.ndarray) -> bool:
    """Whether all these rows of latitude and longitude are outside the zones. A line may run on past the points."""
    return bool(ride.shows_place(places[:, 0], places[:, 1]).all())


def _age(ride: Ride) -> int:
    """Rides with no date count as the oldest, in the order given."""
    return int(ride.utc(ride.span_ns[0])) if ride.utc else 0


def _checked(ride: Ride) -> list[str]:
    """Refuses a ride that cannot be surveyed, before any work is done."""
    if by_stereo := stereo.is_needed(ride):
        stereo.lens_of(ride)
    stream, track = ride.stream_of("camera" if by_stereo else "lidar").name, ride.trajectory
    if not ride.is_aligned(stream):
        raise InputError(f"{ride.path}: its {stream} readings had no date, so they are not in step with its route")
    if track.origin is None:
        raise InputError(f"{ride.path}: no position: the ride has no GNSS fix")
    if not track.has_imu:
        raise InputError(f"{ride.path}: a survey needs an IMU to take out the lean, and the route is {track.source}")
    return mount_notes(ride, [stream]) + hiding_notes(ride) + picture_notes(ride)
