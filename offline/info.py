"""The facts of a ride, as plain data."""

from typing import Any

from deltarig.core.errors import DeltarigError
from deltarig.offline.events import falls
from deltarig.offline.recording import Recording
from deltarig.offline.storage import Stream

OWN_SECONDS = "this copy lacks the ride's start, so its seconds count from its own first reading, unlike other copies'"


def outline(ride: Recording) -> dict[str, Any]:
    return {
        "id": ride.id,
        "path": str(ride.path),
        "unit": ride.about.get("unit"),
        "start_utc": ride.start_utc,
        "duration_s": round(ride.duration_s, 3),
        "ended": ride.ended,
        "bytes": ride.size_bytes,
        "segments": len(ride.segments),
        "evicted_segments": ride.evicted,
        "missing_files": ride.missing,
        "damage": ride.damage,
        "kept": ride.kept,
    }


def info(ride: Recording) -> dict[str, Any]:
    mount_notes = _mount_notes(ride)  # first, as it may come upon damage
    return {
        **outline(ride),
        "format_version": ride.about.get("format_version"),
        "absent_sensors": ride.absent,
        "marks": [
            {"at_s": round(ride.seconds(stamp_ns), 3), "note": event.mark}
            for stamp_ns, event in ride.events
            if event.HasField("mark")
        ],
        "falls": [{"at_s": round(ride.seconds(ns), 3), "distance_m": round(far_m, 1)} for ns, far_m in falls(ride)],
        "mount_notes": mount_notes,
        "start_ns": ride.span_ns[0],
        "start_is_known": ride.start_ns is not None,
        "streams": {name: _stream(ride, stream) for name, stream in ride.streams.items()},
    }


def _mount_notes(ride: Recording) -> list[str]:
    if not any(stream.role == "lidar" for stream in ride.streams.values()):
        return []
    from deltarig.offline.calibration import load

    try:
        return list(load(ride).notes)
    except DeltarigError as error:
        return [f"the mounts could not be checked: {error}"]


def _stream(ride: Recording, stream: Stream) -> dict[str, Any]:
    total, losses = stream.total, [loss for loss in ride.losses if loss.stream == stream.name]
    interrupted_ns = sum(end - start for start, end in stream.interruptions_ns) if stream.is_data else 0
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
        "interrupted_s": round(interrupted_ns / 1e9, 3),
        "aligned": stream.is_aligned,
    }
