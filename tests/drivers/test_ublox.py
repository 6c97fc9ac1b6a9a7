import json
from datetime import datetime

import pytest
from pydantic import ValidationError

from deltarig.core.errors import InputError
from deltarig.drivers.ublox import driver as ublox
from deltarig.drivers.ublox import ubx
from deltarig.drivers.ublox.files import open_ubx
from deltarig.sim.reception import RTK
from deltarig.sim.scene import Scene
from deltarig.sim.serial_line import SerialLine
from deltarig.sim.ublox import SimGnss
from helpers.serial_support import START_NS, events, logged, played, pour, reading, running, told, whole
from helpers.support import real_data, records_of, wait_for

SOLUTIONS = {
    "pygpsdata-MIXED-RTCM3.log": 1,
    "pygpsdata-RXMRAWX.log": 0,
    "pygpsdata_testobsdata.log": 0,
    "ublox-aek-4t.log": 0,
    "ublox-f9p-rtcm.log": 2,
    "ublox-glo.log": 299,
    "ublox-zed-f9p-hp.log": 29,
    "ublox-zed-f9p-rtk.log": 10,
    "ublox-zed-f9t-ubx_nmea_l5.log": 9,
    "ucenter-ZEDF9P-configdebug.log": 2,
    "walk/gnss_1730.ubx": 536,
}


@pytest.fixture(scope="module")
def scene():
    return Scene()


def gpsd_positions(path):
    """By UTC second."""
    reports = [json.loads(line) for line in path.read_text().splitlines() if line.startswith('{"class":"TPV"')]
    return {
        round(datetime.fromisoformat(tpv["time"].replace("Z", "+00:00")).timestamp()): (tpv["lat"], tpv["lon"])
        for tpv in reports
        if "lat" in tpv and "time" in tpv
    }


@pytest.mark.parametrize("name", SOLUTIONS)
def test_a_real_log_comes_back_identical_with_the_positions_that_gpsd_finds(name, tmp_path):
    path = real_data(f"ubx/{name}")
    data = path.read_bytes()
    line = SerialLine(tmp_path / "port")
    line.write(data[:100])  # before the driver is there
    with reading({"driver": "ublox", "port": line.link}) as session:
        pour(line, data[100:])
        wait_for(lambda: len(logged(session, "gnss")) >= len(data))
    line.unplug()
    assert ublox.export_raw(session.sink.records, tmp_path, "gnss") == []
    assert (tmp_path / "gnss.ubx").read_bytes() == data
    table = whole(ublox.table(records_of(session, "gnss")))
    assert len(table.get("lat_deg", [])) == SOLUTIONS[name]
    assert not events(session, "loss")
    if name.startswith("ublox-") and table:
        theirs = gpsd_positions(path.with_suffix(".log.chk"))
        seconds = [round(record.message.utc_ns / 1e9) for record in records_of(session, "gnss_time")]
        rows = zip(seconds, table["lat_deg"], table["lon_deg"], table["fix_type"], strict=True)
        ours = {second: (lat, lon) for second, lat, lon, fix_type in rows if fix_type}
        assert ours.keys() - theirs.keys() <= {seconds[0]}  # gpsd may spend the first on recognising the receiver
        for second in ours.keys() & theirs.keys():
            assert ours[second] == pytest.approx(theirs[second], abs=1.5e-7)  # one step: gpsd also reads NMEA


def has_raw(session):
    return any(name == ubx.RXM_RAWX for name, _ in ubx.Framer().feed(logged(session, "gnss")))


@pytest.mark.parametrize("baud", [None, 38_400])
def test_a_factory_receiver_is_configured_and_follows_the_scene(scene, tmp_path, baud):
    with running(SimGnss(scene, tmp_path, baud=baud, reception=RTK)) as device, reading(device.settings()) as session:
        wait_for(lambda: has_raw(session))
    assert (device.values["CFG_RATE_MEAS"], device.line.baud) == (500, baud and 115_200)
    fix, utc = records_of(session, "gnss_fix")[-1].message, records_of(session, "gnss_time")[-1].message
    state = scene.state((utc.utc_ns - scene.start_utc_ns) / 1e9)
    assert (fix.latitude, fix.longitude) == pytest.approx((state.lat_deg, state.lon_deg), abs=2e-6)
    assert utc.valid
    assert 0 < fix.position_covariance[0] < 0.01


@pytest.mark.parametrize(("baud", "key", "cause"), [(None, "RAWX", "rejected"), (38_400, "BAUDRATE", "38400 baud")])
def test_a_rejected_setting_leaves_position_only_and_says_so(scene, tmp_path, monkeypatch, baud, key, cause):
    monkeypatch.setattr(ublox, "WATCH_S", 0.6)
    device = SimGnss(scene, tmp_path, baud=baud)
    device.rejects = (key,)
    with running(device), reading(device.settings()) as session:
        assert cause in told(session, "position only, no raw data")[0]
    assert records_of(session, "gnss_fix")
    assert not has_raw(session)


def test_a_receiver_that_answers_no_command_is_recorded_with_a_warning(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(ublox, "ANSWER_S", 0.1)
    device = SimGnss(scene, tmp_path)
    device.values["CFG_MSGOUT_UBX_NAV_PVT_USB"] = 1
    device.obey = lambda data: None
    with running(device), reading(device.settings()) as session:
        told(session, "answers no command")
    assert records_of(session, "gnss_fix")


def test_only_positions_that_the_receiver_vouches_for_are_fixes():
    assert len(records_of(played(open_ubx(real_data("ubx/ublox-glo.log"))), "gnss_fix")) == 16


def test_a_receiver_that_was_saved_as_a_stationary_base_is_made_to_move(scene, tmp_path):
    device = SimGnss(scene, tmp_path)
    device.values |= {"CFG_NAVSPG_DYNMODEL": ubx.STATIONARY, "CFG_TMODE_MODE": 2, "CFG_MOT_GNSSSPEED_THRS": 200}
    with running(device), reading(device.settings()):
        wait_for(lambda: device.values["CFG_NAVSPG_DYNMODEL"] == ubx.PORTABLE)
    assert device.values["CFG_TMODE_MODE"] == device.values["CFG_MOT_GNSSSPEED_THRS"] == 0


def test_a_receiver_that_stays_stationary_is_reported(scene, tmp_path):
    device = SimGnss(scene, tmp_path)
    device.values["CFG_NAVSPG_DYNMODEL"], device.rejects = ubx.STATIONARY, ("DYNMODEL", "TMODE")
    with running(device), reading(device.settings()) as session:
        wait_for(lambda: ublox.STATIONARY in session.status.problems)


def test_a_model_that_suits_a_scooter_is_left_alone(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(ublox, "WATCH_S", 0.1)
    device, automotive = SimGnss(scene, tmp_path), 4
    device.values["CFG_NAVSPG_DYNMODEL"], device.rejects = automotive, ("RAWX",)
    with running(device), reading(device.settings()) as session:
        told(session, "position only")  # it is watched only once it is configured
    assert device.values["CFG_NAVSPG_DYNMODEL"] == automotive


def test_the_settings_refuse_a_line_that_cannot_carry_the_messages():
    with pytest.raises(ValidationError, match="38400 baud cannot carry raw measurements at 2 Hz; set baud = 115200"):
        ublox.Settings(driver="ublox", baud=38_400)
    assert ublox.Settings(driver="ublox", baud=9600, raw=False).line_baud == 9600
    assert ublox.Settings(driver="ublox", rate_hz=20).line_baud == 921_600


@pytest.mark.parametrize(
    ("name", "seconds", "dated"),
    [("walk/gnss_1730.ubx", 133.75, True), ("pygpsdata-RXMRAWX.log", 13, True), ("ublox-aek-4t.log", 0, False)],
)
def test_an_import_keeps_every_byte_and_the_pace_of_the_receiver(name, seconds, dated):
    path = real_data(f"ubx/{name}")
    playback = open_ubx(path)
    source = played(playback)
    assert logged(source, "gnss") == path.read_bytes()
    assert records_of(source, "gnss")[-1].arrival_ns - START_NS == seconds * 10**9
    assert (playback.utc_ns is not None) == dated
    for record in records_of(source, "gnss_time"):
        assert abs(playback.utc_ns + record.stamp_ns - START_NS - record.message.utc_ns) < 2 * 10**6


def test_an_import_takes_the_date_that_most_fixes_agree_on(scene, tmp_path):
    device = SimGnss(scene, tmp_path)
    device.unplug()
    week_early = Scene()
    week_early.start_utc_ns = scene.start_utc_ns - ubx.WEEK_MS * 10**6
    frames = []
    for index in range(7):
        device.scene = week_early if index < 2 else scene
        frames.append(device.solution(500 * index))
    (tmp_path / "log").write_bytes(b"".join(frames)[30:-30])
    playback = open_ubx(tmp_path / "log")
    assert playback.utc_ns == scene.start_utc_ns + 500 * 10**6
    assert [note[:22] for note in events(played(playback), "note")] == [
        "70 bad bytes, in no in",
        "the data ends 70 bytes",
    ]


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "empty"), (b"hello\n", "no whole UBX frame"), (b"\xb5\x62\x01\x07\x5c\0\0", "no whole")]
)
def test_a_file_that_is_no_log_is_refused(tmp_path, data, cause):
    (tmp_path / "log").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        open_ubx(tmp_path / "log")
