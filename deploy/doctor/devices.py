"""Try the sensors with their real drivers: all at once, as on a ride, and each in a process that can be killed."""

import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from deltarig.core.messages_pb2 import Status
from deltarig.core.records import Record
from deltarig.core.session import Session
from deltarig.core.settings import SensorSettings, Settings
from deltarig.core.source import Sink
from deltarig.core.streams import DRIVERS, KINDS, resolve
from deltarig.deploy.doctor.finding import Finding
from deltarig.drivers.loop import drive

FIRST_DATA_S = 30.0  # a lidar that was configured afresh takes most of this to spin up
WATCH_S = 6.0  # from the first data: long enough for each driver's own checks of its signal
HUNG_S = 120.0
GRACE_S = 2.0  # for a driver to let go of its device


class _Trial(Sink):
    """Stores nothing, and sends the findings once it has seen enough."""

    def __init__(self, name: str, answer: Connection) -> None:
        super().__init__()
        self.session = Session(name, self)
        self._answer = answer
        self._until_s = time.monotonic() + FIRST_DATA_S
        self._streams: set[str] = set()

    def store(self, record: Record) -> None:
        if KINDS[record.channel.kind].sensor:
            if not self._streams:
                self._until_s = time.monotonic() + WATCH_S
            self._streams.add(record.channel.stream)

    def report(self, status: Status) -> None:
        if time.monotonic() > self._until_s and not self.session.stopping:
            self.session.stopping = True
            self._answer.send(self._judge(status))

    def _judge(self, status: Status) -> list[Finding]:
        name, counts = status.process, {stream: status.streams[stream] for stream in sorted(self._streams)}
        if status.problems:
            return [Finding.of_problem(name, text) for text in status.problems.values()]
        if not counts:
            return [Finding(name, "fail", f"sent nothing in {FIRST_DATA_S:g} s", "check its power, and replug it")]
        sent = ", ".join(f"{stream} {each.readings:,}" for stream, each in counts.items())
        found = f"readings in {WATCH_S:g} s: {sent}"
        if lost := sum(each.lost for each in counts.values()):
            return [Finding(name, "warn", f"{found}; {lost:,} lost", "check its cable, and what else loads the unit")]
        return [Finding(name, "ok", found)]


def _try(name: str, sensor: SensorSettings, answer: Connection) -> None:
    os.setpgid(0, 0)  # so that its helpers end with it
    logging.disable()
    drive(resolve(f"{DRIVERS[sensor.driver].module}:run"), sensor, _Trial(name, answer).session)


def _end(process: BaseProcess) -> None:
    process.join(GRACE_S)
    assert process.pid
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join(GRACE_S)


def try_sensors(settings: Settings) -> Iterator[Finding]:
    context, answers = multiprocessing.get_context("fork"), {}
    with ExitStack() as stack:
        for name, sensor in settings.sensors.items():
            answers[name], inlet = context.Pipe(duplex=False)
            with inlet:
                process = context.Process(target=_try, args=(name, sensor, inlet))
                process.start()
            stack.callback(_end, process)
        until_s = time.monotonic() + HUNG_S
        findings = [each for name, answer in answers.items() for each in _await(name, answer, until_s)]
    yield from findings


def _await(name: str, answer: Connection, until_s: float) -> list[Finding]:
    with answer:
        if not answer.poll(max(0.0, until_s - time.monotonic())):
            return [Finding(name, "fail", "its driver hangs", "replug it, or switch the unit off and on")]
        try:
            return list(answer.recv())
        except EOFError:
            return [Finding(name, "fail", "its driver crashed", "see the error above, and replug it")]
