"""The facts of a ride, and of a log folder's rides, as plain data."""

from pathlib import Path
from typing import Any

from deltarig.core.errors import InputError
from deltarig.core.log import folder
from deltarig.offline.events import falls
from deltarig.offline.ride import Ride, Stream, open_ride


def outline(ride: Ride) -> dict[str, Any]:
    return {
        "id": ride.id,
        "path": str(ride.path),
        "unit": ride.about.get("unit"),
        "start_utc": ride.utc.text(ride.span_ns[0]) if ride.utc else None,
        "duration_s": round(ride.duration_s, 3),
        "ended": ride.ended,
        "bytes": sum(segment.size for segment in ride.segments),
        "segments": len(ride.segments),
        "evicted_segments": ride.evicted,
        "missing_files": ride.missing,
        "damage": ride.damage,
        "kept": ride.kept,
    }


def info(ride: Ride) -> dict[str, Any]:
    return {
        **outline(ride),
        "format_version": ride.about.get("format_version"),
        "absent_sensors": ride.absent,
        "marks": [{"at_s": round(ride.seconds(stamp_ns), 3), "note": note} for stamp_ns, note in ride.marks],
        "falls": [{"at_s": round(ride.seconds(ns), 3), "distance_m": round(far_m, 1)} for ns, far_m in falls(ride)],
        "start_ns": ride.span_ns[0],
        "streams": {name: _stream(ride, stream) for name, stream in ride.streams.items()},
    }


def _stream(ride: Ride, stream: Stream) -> dict[str, Any]:
    total, losses = stream.total, [loss for loss in ride.losses if loss.stream == stream.name]
    return {
        "kind": stream.kind,
        "messages": total.messages,
        "readings": total.readings,
        "bytes": total.bytes,
        "lost": sum(loss.readings for loss in losses),
        "lost_is_estimate": any(loss.estimated for loss in losses),
        "withheld": sum(each.readings for each in ride.withheld if each.stream == stream.name),
        "rate_hz": ride.rate_hz(stream.name),
        "runs": len(stream.runs),
        "interrupted_s": round(sum(end - start for start, end in stream.interruptions_ns) / 1e9, 3) * stream.is_data,
        "aligned": stream.is_aligned,
    }


def rides(log_dir: Path) -> list[dict[str, Any]]:
    """Oldest first. A folder that cannot be opened is listed with its `error`."""
    if not log_dir.is_dir():
        raise InputError(f"{log_dir}: no such log folder")
    if (log_dir / folder.RIDE_FILE).exists():
        raise InputError(f"{log_dir}: this is one ride; name the log folder that holds it, or use `deltarig info`")
    listed = []
    for path in folder.ride_folders(log_dir):
        try:
            listed.append(outline(open_ride(path)))
        except (InputError, OSError) as error:
            listed.append({"id": path.name, "path": str(path), "error": str(error)})
    return listed
