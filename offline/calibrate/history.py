"""Whether a mount has moved since the same unit's last ride."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from deltarig.core.errors import DeltarigError
from deltarig.core.log.folder import ride_folders
from deltarig.offline.calibration import store
from deltarig.offline.calibration.estimate import AXES, Estimate
from deltarig.offline.calibration.evidence import Evidence
from deltarig.offline.opening import open_ride
from deltarig.offline.progress import Progress
from deltarig.offline.ride import Ride

MOST_RIDES_BACK = 3  # a ride on which the unit only stood tells nothing


class Movement(NamedTuple):
    sensor: str
    axis: str
    by: float  # degrees, or metres of height


def as_findings(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {
        name: {
            "body_from_sensor": each.body_from_sensor.tolist(),
            "margin": [margin if np.isfinite(margin) else None for margin in each.margin.tolist()],
            "residual": each.residual,
        }
        for name, each in estimates.items()
    }


def since_last_ride(
    ride: Ride, estimates: Mapping[str, Estimate], progress: Progress
) -> tuple[str | None, list[Movement]]:
    """Compare with the unit's last ride. Return its name, if any, and what moved by more than the margins of both."""
    if not estimates:
        return None, []
    for earlier in islice(_earlier(ride), MOST_RIDES_BACK):
        with suppress(DeltarigError):
            before = _estimates(earlier, progress)
            in_both = [name for name in before if name in estimates]
            moves = [move for name in in_both for move in _moves(name, before[name], estimates[name])]
            if in_both:
                return earlier.path.name, moves
    return None, []


def _moves(name: str, before: Estimate, now: Estimate) -> Iterator[Movement]:
    off, margins = now.off(before.body_from_sensor), np.hypot(before.margin, now.margin)
    return (
        Movement(name, axis, float(by)) for axis, by, margin in zip(AXES, off, margins, strict=True) if abs(by) > margin
    )


def _earlier(ride: Ride) -> Iterator[Ride]:
    """Yield this unit's earlier rides in the same log folder, going back. An import is of no unit."""
    path, unit = ride.path.resolve(), _unit(ride)
    paths = ride_folders(path.parent)
    if not unit or path not in paths:
        return
    for each in reversed(paths[: paths.index(path)]):
        with suppress(DeltarigError, OSError):
            earlier = open_ride(each)
            if _unit(earlier) == unit:
                yield earlier


def _unit(ride: Ride) -> Any:
    return ride.recording.settings.get("unit", {}).get("name")


def _estimates(ride: Ride, progress: Progress) -> dict[str, Estimate]:
    """Return a ride's saved estimates. A ride that was never calibrated is measured now, and left as it is."""
    findings = store.findings(ride.recording)
    if not findings:
        evidence = Evidence(ride.recording, lambda what, share: progress(f"last ride: {what}", share))
        return evidence.measure(store.stated(ride.recording)).estimates
    return {
        name: Estimate(
            np.array(each["body_from_sensor"]),
            np.array([np.inf if margin is None else margin for margin in each["margin"]]),
            each["residual"],
        )
        for name, each in findings.items()
    }
