"""The whole simulated scooter: five devices in this process, and the real daemon in processes of its own."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import tomli_w

from deltarig.core.bus import STATUS_TOPIC, Listener
from deltarig.core.errors import DeltarigError
from deltarig.core.messages_pb2 import Status
from deltarig.core.settings import load_settings
from deltarig.core.streams import KINDS, resolve
from deltarig.core.verdict import Verdict, judge
from deltarig.sim.device import Device
from deltarig.sim.reception import UNCORRECTED, Reception
from deltarig.sim.scene import Scene
from deltarig.sim.ublox import SimGnss

START_S = 180.0
DEVICES = {kind: KINDS[kind].simulator for kind in ("lidar", "camera", "gnss", "imu", "audio")}  # the usual ones


class Rig:
    """Use it as a context manager. The daemon is `deltarig record`, and knows nothing of the simulator."""

    def __init__(
        self,
        devices: Iterable[str] = DEVICES,
        *,
        seed: int = 0,
        reception: Reception = UNCORRECTED,
        device_options: Mapping[str, Any] | None = None,
        **tables: Mapping[str, Any],
    ) -> None:
        """`devices` are kinds of stream. `tables` are those of the settings file; `sensors` adds to their own."""
        self._stack = ExitStack()
        self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="deltarig-rig-")))
        self.bus = self._made("bus")
        self.scene = Scene(seed)
        self.devices: dict[str, Device] = {
            name: resolve(KINDS[name].simulator)(self.scene, self._made(name), **(device_options or {}))
            for name in devices
        }
        if isinstance(receiver := self.devices.get("gnss"), SimGnss):
            receiver.reception = reception
        sensors = {name: device.settings() for name, device in self.devices.items()}
        for name, table in tables.get("sensors", {}).items():
            sensors[name] = {**sensors.get(name, {}), **table}
        self.config = self.folder / "rig.toml"
        usual = {"log": {"dir": "rides"}, "web": {"listen": "off"}}
        unit = {"name": "simulated", **tables.get("unit", {})}
        self.config.write_text(tomli_w.dumps({**usual, **tables, "unit": unit, "sensors": sensors}), "utf-8")
        self.settings = load_settings(self.config)
        self.program = ["-m", "deltarig.cli"]  # Python's arguments
        self.daemon: subprocess.Popen[bytes] | None = None
        self._listener = Listener(self.bus, self.settings.processes, [STATUS_TOPIC])
        self._stack.callback(self._listener.close)
        self._heard: dict[str, Status] = {}
        self._ride = ""
        self._powered = self._stack.enter_context(ExitStack())
        self._stack.callback(self.stop)

    def _made(self, name: str) -> Path:
        (self.folder / name).mkdir()
        return self.folder / name

    def __enter__(self) -> Rig:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self) -> None:
        """Switch everything on at once, as the scooter's switch does."""
        self.start_daemon()
        self.power_on()

    def power_on(self, *names: str) -> None:
        """These devices, or all."""
        epoch_ns = time.monotonic_ns()
        for device in (self.devices[name] for name in names or self.devices):
            device.start(epoch_ns)
            self._powered.callback(device.stop)

    def power_off(self) -> None:
        self._powered.close()

    def start_daemon(self, **environment: str) -> None:
        """Its standard error goes to `daemon.log` in the rig's folder."""
        self.heard()
        self._heard.clear()
        self._ride = ""
        with (self.folder / "daemon.log").open("ab") as log:
            self.daemon = subprocess.Popen(
                [sys.executable, *self.program, "record", "--config", self.config],
                cwd=self.folder,
                env={**os.environ, "RUNTIME_DIRECTORY": str(self.bus), **environment},
                stderr=log,
            )

    def await_processes(self) -> None:
        """Wait until every process of the daemon has reported, which a worker does when its model is loaded."""
        until_s = time.monotonic() + START_S
        while not set(self.heard()).issuperset(self.settings.processes):
            if self.daemon is None or self.daemon.poll() is not None or time.monotonic() > until_s:
                raise DeltarigError(f"the daemon did not start: {(self.folder / 'daemon.log').read_text()[-300:]}")
            time.sleep(0.05)

    def stop(self) -> None:
        """End the ride cleanly."""
        if self.daemon:
            self.daemon.terminate()
            self.daemon.wait()

    def pid(self, process: str) -> int:
        return self.heard()[process].pid

    def heard(self) -> dict[str, Status]:
        """What each process last said."""
        while isinstance(status := self._listener.hear(0), Status):
            self._heard[status.process] = status
            self._ride = status.ride or self._ride  # a recorder that has just taken over names none yet
        return self._heard

    def verdict(self) -> Verdict:
        return judge(self.settings.processes, self.heard(), time.monotonic_ns())

    @property
    def ride(self) -> Path | None:
        self.heard()
        return self.settings.log.dir / self._ride if self._ride else None
