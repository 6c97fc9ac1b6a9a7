"""The `trajectory` command."""

from pathlib import Path
from typing import Annotated

import typer

from deltarig.cli.output import AsJson, duration, print_json, print_notes
from deltarig.cli.rides import RidePath


def trajectory(
    ride: RidePath,
    ppk: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An RTKLIB solution (.pos) to keep with the ride and use.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fuse a ride's lidar, IMU and GNSS, and say how good the result is."""
    import numpy as np

    from deltarig.offline import open_ride
    from deltarig.offline.trajectory.ppk import attach

    opened = open_ride(ride)
    if ppk:
        print_notes(attach(opened.recording, ppk))
    track = opened.trajectory
    notes = [*opened.calibration.notes, *track.notes]
    median_m, worst_m = np.percentile(track.accuracy_m, [50, 100]).round(3).tolist()
    edges_s = [0.0, *map(opened.seconds, track.spans_ns.ravel().tolist()), opened.duration_s]
    gaps_s = [[start, end] for start, end in np.round(edges_s, 2).reshape(-1, 2).tolist() if end > start]
    distance_m, covered_s = round(float(track.distance_m[-1]), 2), round(np.diff(track.spans_ns).sum() / 1e9, 2)
    if as_json:
        print_json(
            {
                "source": track.source,
                "origin": track.origin and track.origin._asdict(),
                "distance_m": distance_m,
                "covered_s": covered_s,
                "gaps_s": gaps_s,
                "accuracy_m": {"median": median_m, "worst": worst_m},
                "notes": notes,
            }
        )
        return
    print(f"{track.source}: {distance_m:,.0f} m in {duration(covered_s)}")
    print(f"accuracy: {median_m:.2f} m as a rule, {worst_m:.2f} m at worst")
    for start_s, end_s in gaps_s:
        print(f"no position from {start_s:.1f} to {end_s:.1f} s")
    print_notes(notes)
