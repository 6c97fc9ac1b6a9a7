"""Which processes a unit runs, and what each one does."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

from deltarig.core.bus import Listener, topic
from deltarig.core.errors import DeltarigError
from deltarig.core.log.folder import new_token
from deltarig.core.records import Record
from deltarig.core.settings import RECORDER, Settings
from deltarig.core.streams import DRIVERS, SERVICES, STEPS, resolve, stream_name
from deltarig.daemon.child import Child
from deltarig.daemon.recorder import record
from deltarig.drivers.loop import drive
from deltarig.perception.choice import file_for_step
from deltarig.perception.runner import Runner

WORKER_NICENESS = 10  # under overload, perception gives way to capture
LOAD_S = 900.0  # a TensorRT engine can take minutes to build
FIRST_STEP_S = 120.0  # until its first result, a step may be compiling its kernels
STEP_S = 30.0
RELOAD_S = 10.0
MODEL, ON_CPU = "model", "on_cpu"  # the codes of a worker's problems


class Rank(IntEnum):
    """The order of stopping: each rank may still hand its last records to the ranks after it."""

    DRIVER = 0
    WORKER = 1
    SERVICE = 2
    RECORDER = 3


@dataclass(frozen=True)
class Job:
    name: str
    rank: Rank
    work: Callable[[Child], None]


def jobs(settings: Settings) -> list[Job]:
    """The processes of one ride, in the order of starting."""
    return [
        Job(RECORDER, Rank.RECORDER, partial(record, settings=settings, token=new_token())),
        *(Job(name, Rank.DRIVER, partial(_drive, settings=settings, name=name)) for name in settings.sensors),
        *(Job(name, Rank.WORKER, partial(_perceive, settings=settings, name=name)) for name in settings.running_steps),
    ]


def services(settings: Settings) -> list[Job]:
    return [Job(name, Rank.SERVICE, partial(_serve, settings=settings, name=name)) for name in settings.services]


def _serve(child: Child, settings: Settings, name: str) -> None:
    child.promise(time.monotonic() + STEP_S)  # to import its libraries
    try:
        resolve(SERVICES[name])(child, settings)
    finally:
        child.settle()


def _drive(child: Child, settings: Settings, name: str) -> None:
    sensor = settings.sensors[name]
    try:
        drive(resolve(f"{DRIVERS[sensor.driver].module}:run"), sensor, child.session)
    finally:
        child.settle()


def _perceive(child: Child, settings: Settings, name: str) -> None:
    os.nice(WORKER_NICENESS)
    step, session = STEPS[name], child.session
    sensors = step.sensors(settings.sensors_of)
    inputs = {(kind, sensor) for kind in step.anchors for sensor in settings.sensors_of(kind) if sensor in sensors}
    inputs |= {(kind, sensor) for kind in step.context for sensor in settings.sensors_of(kind)}
    topics = [topic(stream_name(kind, sensor), step.stamps_only) for kind, sensor in inputs]
    senders = {kind if kind in STEPS else sensor for kind, sensor in inputs}
    listener = Listener(child.bus, senders, topics, step.backlog)  # queues while we load
    runner = _started(
        child,
        listener,
        partial(Runner, name, session, sensors, file_for_step(name, settings.perception), settings.running_steps),
    )
    if runner:
        while not any(model.needs_new_process for model in runner.models):  # the supervisor will start another
            going_on = session.alive(STEP_S if any(outlet.sequence for outlet in session.outlets) else FIRST_STEP_S)
            heard = listener.hear(0.25 if going_on else 0.05)
            if isinstance(heard, Record):
                if not (child.switches.hot and step.sheds):
                    runner.feed(heard)
            elif not going_on:
                break
            session.problem(ON_CPU, _on_cpu(runner))
        runner.finish()
    child.settle()


def _started(child: Child, listener: Listener, start: Callable[[], Runner]) -> Runner | None:
    """Start a step, and try again for as long as its model does not load. None if the ride ends first."""
    session = child.session
    while True:
        child.promise(time.monotonic() + LOAD_S)
        try:
            runner = start()
        except DeltarigError as error:
            session.close()
            session.problem(MODEL, str(error))
        else:
            session.problem(MODEL, "")
            return runner
        retry_at_s = time.monotonic() + RELOAD_S
        while time.monotonic() < retry_at_s:
            if not session.alive():
                return None
            listener.hear(0.25)


def _on_cpu(runner: Runner) -> str:
    reasons = [model.fallback_reason for model in runner.models if model.is_degraded]
    return (
        f"runs on the CPU, so it may skip some readings; ride on, the GPU is tried again ({reasons[0]})"
        if reasons
        else ""
    )
