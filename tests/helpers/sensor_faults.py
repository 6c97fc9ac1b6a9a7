"""Faults of devices and of the wall clock, live through the daemon. They have the form of those in process_faults."""

import json
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from deltarig.drivers.ouster.packets import sensor_of, unpack
from deltarig.offline import open_ride
from deltarig.offline.verify import verify
from helpers.commands import more_on_disk, on_disk, produced
from helpers.process_faults import TESTS, idle, lidar_errors_ms, lost, make_rig, says, seconds_until
from helpers.process_rig import Truth, process
from helpers.support import needs_root, wait_for

# What a camera does is scripted by the environment, and it fails to open only for the first process.
SDK = """
import os, pathlib, sys, time
from helpers import fake_pyzed

def frames():
    began_ns = time.monotonic_ns()
    return [(number, began_ns + number * 10**9 // 60) for number in range(30)]

def grabbed(number):
    time.sleep(1 / 60)
    if not number:
        script.frames[:] = frames()[1:]

seen = pathlib.Path(__file__).with_name("seen")
script = fake_pyzed.Script(frames(), 0 if seen.exists() else int(os.environ["FAILED_OPENS"]), grabbed, imu=False)
seen.touch()
globals().update(vars(fake_pyzed.module(script)))
"""
# From Python 3.11, sleep waits for an absolute time, which libfaketime garbles. This is how 3.10 sleeps.
SLEEP = "import select, time\ntime.sleep = lambda seconds: select.select([], [], [], seconds) and None\n"


def with_sdk(folder, code):
    """The environment in which the daemon finds this code as the camera's SDK."""
    (folder / "pyzed").mkdir()
    (folder / "pyzed/__init__.py").touch()
    (folder / "pyzed/sl.py").write_text(code)
    return {"PYTHONPATH": f"{folder}:{TESTS}", "XDG_CACHE_HOME": str(folder / "cache")}


def problems(ride, name):
    return [event.problem.text for _, event in ride.events if event.process == name and event.problem.text]


def longest_pause_s(ride, stream):
    return max(after.arrival_ns - before.arrival_ns for before, after in pairwise(ride.records(stream))) / 1e9


def a_late_and_restarting_lidar(folder, full):
    """Row 8."""
    needs_root("HTTP on port 80")
    with make_rig(folder, ["lidar"], device_options={"http": True}) as donor:
        lidar = donor.devices["lidar"]
        with make_rig(folder, ["imu"], sensors={"lidar": lidar.settings()}) as rig:
            Truth(rig)
            lidar.cut_power()
            donor.power_on()
            rig.start()
            for when, away_s in {"a late start": 60, "a restart": 10}.items():
                lidar.cut_power()
                wait_for(lambda: says(rig, "check its power") or says(rig, "check the lidar's power"))
                idle(rig, away_s * full)
                sent, stored = lidar.sent, on_disk(rig, "lidar")
                lidar.restart()
                yield f"from power to first packet after {when}, s", seconds_until(lambda n=sent: lidar.sent > n), 10
                yield "from there to the disk, s", seconds_until(lambda n=stored: on_disk(rig, "lidar") > n), 5
                wait_for(lambda: not says(rig, "lidar: "))
            lidar.fall_silent()
            rig.stop()
            ride = open_ride(rig.ride)
    assert len(ride.streams["lidar"].runs) >= 2 and len(problems(ride, "lidar")) >= 2
    for record in ride.records("lidar"):
        sensor = sensor_of(record.channel)
        assert {sensor.init_id(packet) for packet in unpack(sensor, record.message)} == {sensor.info.init_id}
    yield "lidar packets sent and not logged", lidar.sent - ride.streams["lidar"].total.readings, 0
    yield "the IMU's longest pause, s", longest_pause_s(ride, "imu"), 0.3


def a_stepping_wall_clock(folder, full):
    """Row 11. Only the daemon's processes see the steps, through libfaketime."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None) or pytest.skip("needs faketime")
    (folder / "sitecustomize.py").write_text(SLEEP)
    faked = {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(folder / "offset"), "PYTHONPATH": str(folder)}
    faked |= {"FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
    faked["FAKETIME_FORCE_MONOTONIC_FIX"] = "0"  # with it, a thread that waits for the GIL spins, and starves the rest

    def step(offset_s):
        (folder / "next").write_text(f"{offset_s:+.0f}\n")
        (folder / "next").replace(folder / "offset")

    def record(*offsets_s):
        step(offsets_s[0])
        rig.start_daemon(**faked)
        for offset_s in offsets_s:
            step(offset_s)
            more_on_disk(rig, "lidar", "gnss_time")
            idle(rig, 5 * full)
        assert str(library) in Path(f"/proc/{rig.pid('lidar')}/maps").read_text()
        rig.stop()
        return open_ride(rig.ride)

    to_1970_s = 1000 - time.time()
    with make_rig(folder, ["lidar", "gnss"], log={"max_size": "9 GB", "segment_s": 1}) as rig:
        rig.power_on()
        first, ride = record(3e8), record(-86_400, to_1970_s, 0)
        errors_ms = lidar_errors_ms(rig, ride)
        epoch_ns = rig.devices["gnss"].epoch_ns
        date_errors_s = [abs(ride.utc(ns) - rig.scene.start_utc_ns - (ns - epoch_ns)) / 1e9 for ns in ride.span_ns]
        assert max(date_errors_s) < 60 and np.abs(errors_ms).max() < 60_000
        assert [len(ride.streams[name].runs) for name in rig.devices] == [1, 1]
        yield "spread of the lidar stamps' errors, ms", np.ptp(errors_ms[10 * full :]), 5
        yield "error of the date at the ride's ends, s", max(date_errors_s), 0.1
        yield "readings lost", lost(ride, *rig.devices), 0

        rig.config.write_text(rig.config.read_text().replace("9 GB", "3 MB"))
        step(to_1970_s)
        rig.start_daemon(**faked)
        wait_for(lambda: not ride.path.exists())
        rig.stop()
        assert [path.name[:6] for path in (first.path, ride.path, rig.ride)] == ["000001", "000002", "000003"]
    evictions = map(json.loads, (folder / "rides/evictions.jsonl").read_text().splitlines())
    order = [(each["ride"], each["segment"]) for each in evictions]
    assert order == sorted(order) and order[0][0] == first.path.name


def a_camera_that_fails_and_hangs(folder, full):
    """Row 15. The SDK is a stand-in; its grab really blocks for good."""
    camera = {"driver": "zed", "eye_width": 128, "eye_height": 72, "depth_hz": 0}
    with make_rig(folder, [], sensors={"camera": camera}) as rig:
        rig.start_daemon(**with_sdk(folder, SDK), FAILED_OPENS="10" if full else "2")
        wait_for(lambda: "camera" in rig.heard() and "device" in rig.heard()["camera"].problems)
        for _ in range(4 if full else 1):
            wait_for(lambda: produced(rig, "camera"))
            hung = process(rig, "camera")
            yield "from a hang to the advice, s", seconds_until(lambda: says(rig, "no pictures: replug it")), 5
            colours = set()

            def replaced(hung=hung, colours=colours):
                verdict = rig.verdict()
                if rig.pid("camera") == hung.pid:
                    colours.add((verdict.colour != "green", "replug it" in str(verdict.problems)))
                return rig.pid("camera") != hung.pid

            yield "from there to a new driver, s", seconds_until(replaced), 7
            assert colours <= {(True, True)}
        wait_for(lambda: produced(rig, "camera") and (says(rig, "keeps failing") or not full))
        process(rig, "camera").kill()  # or the stop would wait for it
        rig.stop()
        ride = open_ride(rig.ride)
    assert sum("replug" in text or "plug it" in text for text in problems(ride, "camera")) >= 2
    assert "started again: it stopped answering" in [event.note for _, event in ride.events]


def swapped_serial_devices(folder, full):
    """Row 16."""
    names = {"gnss": folder / "by-id/first", "imu": folder / "by-id/second"}
    moves = {"swapped": [names["imu"], names["gnss"]], "renamed": [folder / "by-id/third", folder / "by-id/fourth"]}
    with make_rig(folder, names, sensors={name: {"port": str(link)} for name, link in names.items()}) as rig:
        for name, link in names.items():
            rig.devices[name].replug(link)
        Truth(rig).start()
        for move, links in list(moves.items())[: 1 + full]:
            for device in rig.devices.values():
                device.unplug()
            wait_for(lambda: says(rig, "gnss: not connected") and says(rig, "imu: not connected"))
            drivers, began_s = [process(rig, name) for name in names], time.monotonic()
            before_s = [sum(driver.cpu_times()[:2]) for driver in drivers]
            idle(rig, 10 * full)
            used_s = np.subtract([sum(driver.cpu_times()[:2]) for driver in drivers], before_s)
            yield "waiting, % of a core", 100 * used_s.max() / (time.monotonic() - began_s), 2
            counts, replugged_ns = {name: produced(rig, name) for name in names}, time.monotonic_ns()
            for device, link in zip(rig.devices.values(), links, strict=True):
                device.replug(link)
            wait_for(lambda counts=counts: all(produced(rig, name) > count for name, count in counts.items()))
            more_on_disk(rig, *names)
            ride = open_ride(rig.ride)
            firsts = [next(r for r in ride.records(name, start_ns=replugged_ns) if r.stamps.stamp_ns) for name in names]
            yield f"until both are found, {move}, s", (max(r.arrival_ns for r in firsts) - replugged_ns) / 1e9, 3
        rig.stop()
        ride = open_ride(rig.ride)
    for name in names:
        away = [ns for ns, event in ride.events if event.process == name and "not connected" in event.problem.text]
        assert len([ns for ns in away if ns < replugged_ns]) == 1 + full
        assert any(event.process == name and event.note.startswith("found at") for _, event in ride.events)


def devices_that_send_the_wrong_thing(folder, full):
    """Rows 17, 19 and 27: no raw GNSS data, an IMU that is ten times too fast and frozen, and a silent microphone."""
    words = ["position only, no raw data", "samples a second, not 10;", "the IMU is frozen", "the microphone is silent"]
    with make_rig(folder, ["gnss", "imu", "audio"], sensors={"imu": {"rate_hz": 10}}) as rig:
        Truth(rig)
        gnss, imu, microphone = rig.devices.values()
        gnss.rejects, imu.deaf, microphone.sound[:] = ("RAWX",), True, 0
        imu.sample = lambda device_s, frozen=imu.sample(0): frozen  # noqa: B008
        rig.start_daemon()
        rig.await_processes()
        rig.power_on()
        yield "until all are named, s", seconds_until(lambda: all(says(rig, each) for each in words)), 10
        assert rig.verdict().colour != "green"
        idle(rig, 10 * full)
        status = rig.heard()["imu"]
        rig.stop()
        ride = open_ride(rig.ride)
    spans = [flaw for flaw in verify(ride.recording).flaws if " s: " in flaw]
    assert all(any(each in span for span in spans) for each in words)
    lags_ms = [(record.arrival_ns - record.stamp_ns) / 1e6 for record in ride.records("imu")]
    yield "error of the rate shown, Hz", abs(int(status.problems["rate"].split()[1]) - 100), 2
    yield "age of an IMU batch's first sample when it is sent, p99, ms", np.percentile(lags_ms, 99), 100
