"""The facts of a ride, as plain data."""

from typing import Any

from deltarig.offline.events import falls
from deltarig.offline.ride import Ride, Stream


def start_utc(ride: Ride) -> str | None:
    """To the second, for which three of the segments that tell the time are as good as all."""
    streams = [name for name, stream in ride.whole.streams.items() if stream.kind == "gnss_time"]
    dated = sorted({segment.path for name in streams for segment, _ in ride.holding(name)})
    few = dict(enumerate([dated[0], dated[len(dated) // 2], dated[-1]])) if len(dated) > 3 else {}
    utc = (few and Ride(ride.path, few).utc) or ride.utc
    return utc.text(ride.span_ns[0]) if utc else None


def outline(ride: Ride) -> dict[str, Any]:
    return {
        "id": ride.id,
        "path": str(ride.path),
        "unit": ride.about.get("unit"),
        "start_utc": start_utc(ride),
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
