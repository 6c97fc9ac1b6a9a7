"""Run perception over a stored ride. The results go beside its segments, and readers use the newest."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from deltarig.core.errors import DamageError, InputError
from deltarig.core.log import folder
from deltarig.core.log.write import RideWriter
from deltarig.core.records import Record
from deltarig.core.source import Sink, Source
from deltarig.core.streams import DEFAULT_STEPS, STEPS
from deltarig.offline import derived
from deltarig.offline.importing import SEGMENT_BYTES, SEGMENT_S
from deltarig.offline.opening import open_ride
from deltarig.offline.progress import Progress, quietly
from deltarig.offline.ride import Ride
from deltarig.perception.choice import file_for_step
from deltarig.perception.runner import Runner
from deltarig.perception.tags import model_files

BATCH = 20  # results to a chunk: a seek reads one chunk


class Outcome(NamedTuple):
    step: str
    results: int
    fresh: bool  # False: the same had been made before


def sensors_for(ride: Ride, step: str) -> list[str]:
    """List the sensors of a ride that a step reads."""
    return STEPS[step].sensors(lambda kind: [each.sensor for each in ride.streams.values() if each.role == kind])


def results(ride: Ride, step: str, model: Path | None = None, progress: Progress = quietly) -> Iterator[Record]:
    """Run a step with the unit's own runner, and yield its records and events."""
    row, now_ns = STEPS[step], ride.span_ns[0]
    source = Source(step, Sink(), lambda: now_ns)
    runner = Runner(step, source, sensors_for(ride, step), model)
    inputs = [name for name, stream in ride.streams.items() if stream.role in (*row.anchors, *row.context)]
    for record in ride.records(*inputs):
        now_ns = record.arrival_ns
        with suppress(DamageError):  # `verify` names it, and the result counts as lost
            runner.feed(record)
        if source.sink.records:
            progress(step, (now_ns - ride.span_ns[0]) / max(1, ride.span_ns[1] - ride.span_ns[0]))
            yield from source.sink.take()
    runner.finish()
    source.close()
    yield from source.sink.take()


def process(
    ride: Ride,
    steps: Iterable[str] = DEFAULT_STEPS,
    models: Mapping[str, Path] | None = None,
    *,
    again: bool = False,
    fuse: bool = False,
    progress: Progress = quietly,
) -> list[Outcome]:
    """Run those of the steps that the ride has a sensor for, unless their stored results are current.

    With `fuse`, the camera helps the objects step.
    """
    if ride.ended == "recording":
        raise InputError(f"{ride.path}: it is still being recorded; pull it, or wait for its end")
    ride = ride.whole  # readers take the results for those of the whole ride
    outcomes: list[Outcome] = []
    if fuse:
        from deltarig.offline.fusion.step import Fusion

        fusion = Fusion(ride, models or {})
    for step in (step for step in steps if sensors_for(ride, step)):
        if any(made.fresh and made.step in STEPS[step].builds_on for made in outcomes):
            ride = open_ride(ride.path)  # to read those results, and not make them twice
        model = (models or {}).get(step) or file_for_step(step)
        recipe = _recipe(ride, step, model)
        if fuse and step == "objects":
            recipe = recipe.including(model=fusion.sha256)
            records = fusion.results(progress)
        else:
            records = results(ride, step, model, progress)
        stored = derived.current(step, recipe)
        if stored and not again:
            outcomes.append(Outcome(step, derived.recipe_in(stored)["results"], fresh=False))
        else:
            outcomes.append(Outcome(step, _store(ride, step, recipe, records), fresh=True))
    return outcomes


def _recipe(ride: Ride, step: str, model: Path | None) -> derived.Recipe:
    file = model_files(model)[0] if step == "tags" else model
    sha256 = hashlib.sha256(file.read_bytes()).hexdigest() if file and (model or file.exists()) else None
    builds_on = derived.in_use(ride.path, STEPS[step].builds_on)
    read = [segment.size for segment in ride.recording.segments]  # a pull may have brought more since it was opened
    return derived.Recipe.of(ride.path, step=step, model=sha256, builds_on=builds_on, read=read)


def _store(ride: Ride, step: str, recipe: derived.Recipe, records: Iterator[Record]) -> int:
    """Write a step's records as segments of their own, and return the number of results."""
    count = 0
    with derived.adding(step, recipe) as draft:
        writer = RideWriter(draft, {"id": ride.id, "origin": "process"}, SEGMENT_BYTES, SEGMENT_S)
        while batch := list(islice(records, BATCH)):
            writer.write(batch, sync=False)
            count += sum(record.channel.kind == step for record in batch)
        writer.close("clean")
        folder.write_json(draft / derived.RECIPE_FILE, {"results": count})
    return count
