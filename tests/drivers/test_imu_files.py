import struct
from datetime import datetime, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltarig.core.errors import InputError
from deltarig.drivers.imu import csv_cells
from deltarig.drivers.imu import samples as imu_samples
from deltarig.drivers.imu.files import open_imu
from deltarig.drivers.witmotion import driver as witmotion
from deltarig.drivers.witmotion import frames as wit
from helpers.serial_support import START_NS, burst, events, logged, played, whole
from helpers.support import records_of

UTC_NS = 1_780_000_000_123_456_789
CSV = """stamp_ns,arrival_ns,utc,ax,ay,az,gx,gy,gz
1234567890000000,1234567892000000,2026-05-28T20:26:40.123456789Z,0.5,-1.25,9.81,0.1,0.2,0.3
1234567900000000,1234567901000000,2026-05-28T20:26:40.133456789Z,1.5,-2.25,9.5,0.4,0.5,0.6
1234567910000000,1234567913000000,2026-05-28T20:26:40.143456789Z,2.5,-3.25,9.25,0.7,0.8,0.9
"""


def load(tmp_path, content):
    (tmp_path / "imu").write_bytes(content.encode() if isinstance(content, str) else content)
    playback = open_imu(tmp_path / "imu")
    return playback.utc_ns, played(playback)


def table_of(source):
    return {name: list(column) for name, column in whole(imu_samples.table(records_of(source, "imu"))).items()}


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").upper(),
        "Ride to work\n\n" + CSV.replace("\n", "\n,,,\n\n"),
        CSV.replace("2026-05-28T", "28.05.2026 ").replace("Z", ""),
        CSV.replace("2026-05-28T20", "5/28/2026 8").replace("Z", " PM"),
        CSV.replace("2026-05-28T20", "28 May 2026 22").replace("Z", "+02:00"),
        CSV.replace("1234567890000000", '"1,234,567,890,000,000"'),
        CSV.replace("1234567890000000", "1.23456789000000E+15"),
    ],
)
def test_csv_gives_the_same_samples_however_it_was_saved(tmp_path, text):
    utc_ns, source = load(tmp_path, text)
    table = table_of(source)
    assert utc_ns == UTC_NS
    assert table["stamp_ns"] == [START_NS + ms * 10**6 for ms in (0, 10, 20)]
    assert table["arrival_ns"] == [START_NS + ms * 10**6 for ms in (2, 11, 23)]
    assert (table["ay"], table["gz"]) == ([-1.25, -2.25, -3.25], [0.3, 0.6, 0.9])


def test_a_time_column_and_acceleration_suffice(tmp_path):
    utc_ns, source = load(tmp_path, "az,ay,ax,stamp_ns\n3,2,1,0\n6,5,4,10000000\n")
    assert (utc_ns, table_of(source)["ax"]) == (None, [1, 4])
    assert np.isnan(table_of(source)["gx"]).all()
    utc_ns, source = load(tmp_path, "\n".join(line.split(",", 2)[2] for line in CSV.splitlines()))
    assert (utc_ns, table_of(source)["stamp_ns"][-1]) == (UTC_NS, START_NS + 20 * 10**6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (CSV.splitlines()[0], "no samples"),
        (CSV[:-30], "line 4: 3 of 9 values; is the file cut short"),
        (CSV.replace("1234567890000000", "1.23E+15"), "line 2: stamp_ns '1.23E.15' was rounded by a spreadsheet"),
        (CSV.replace("2026-05-28T", "05/06/2026 "), "line 2: utc .* the day or the month first"),
        (CSV.replace(".123456789", "").replace(".133456789", ""), "line 3: utc has lost its fractions"),
        (CSV.replace("-2.25", "oops"), "line 3: ay 'oops' is not a number"),
        (CSV.replace("-2.25", ""), "line 3: ay has no value"),
        (CSV.replace("-2.25", "-2,25"), "line 3: 10 of 9 values"),
        (CSV.replace("1234567910000000", "5"), "line 4: time goes backwards"),
        ("stamp_ns,ax,ay,az\n" + "5,1,2,3\n" * 4, "line 3: time does not advance"),
        ("t,ax,ay,az\n0,1,2,3\n", "line 1: no time column"),
        ("1,2,3,4\n", "header"),
        (CSV.encode("utf-16"), "save it as UTF-8"),
        ((b"\x55\x61" + bytes(18)) * 5, "type 0x61"),
    ],
    ids=lambda value: "" if len(value) > 60 else None,
)
def test_a_file_that_cannot_be_read_for_certain_is_refused_on_opening(tmp_path, content, message):
    (tmp_path / "imu").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError, match=message):
        open_imu(tmp_path / "imu")


def samples(header, times, gravity=9.80665, rate=0.5, separator=","):
    return header + "".join(
        f"\n{time}{separator}0{separator}0{separator}{gravity}{f'{separator}{rate}' * 3}" for time in times
    )


OURS, WITMOTION = "stamp_ns,ax,ay,az,gx,gy,gz", "time\tAccX(g)\tAccY(g)\tAccZ(g)\tAsX(°/s)\tAsY(°/s)\tAsZ(°/s)"
STAMPS_NS, DEGREES = range(0, 10**9, 10**7), np.degrees(0.5)
OVER_MIDNIGHT = [f"23:59:59.{ms}" for ms in range(500, 1000, 10)] + [f"00:00:00.{ms:03}" for ms in range(0, 500, 10)]
IN_BURSTS = [f"2026-5-8 9:5:3:{ms // 50 * 50}" for ms in range(0, 1000, 10)]


@pytest.mark.parametrize(
    ("content", "notes"),
    [
        (samples(OURS, STAMPS_NS, 1, DEGREES), ["in g", "in deg/s"]),
        (samples(OURS, STAMPS_NS, rate=DEGREES), ["in deg/s"]),
        (samples(OURS, range(5000, 1_005_000, 10_000)), ["in microseconds"]),
        (samples(OURS, range(0, 1000, 10)), ["in milliseconds"]),
        (samples("Time (s),acc_x [mg],acc_y,acc_z,wx(rad/s),wy,wz", np.arange(100) / 100, 1000), []),
        (samples(WITMOTION, OVER_MIDNIGHT, 1, DEGREES, "\t"), []),
        (samples(WITMOTION, IN_BURSTS, 1, DEGREES, "\t").encode("gbk"), []),
    ],
    ids=lambda value: "",
)
def test_a_table_in_other_units_is_stored_in_si(tmp_path, content, notes):
    utc_ns, source = load(tmp_path, content)
    table = table_of(source)
    assert (utc_ns, table["stamp_ns"]) == (None, [START_NS + each for each in STAMPS_NS])
    assert table["az"] + table["gx"] == pytest.approx([9.80665] * 100 + [0.5] * 100)
    assert all(words in note for words, note in zip(notes, events(source, "note"), strict=True))


def test_a_computers_clock_dates_a_table_only_with_its_zone(tmp_path):
    times = [f"2026-05-28T22:26:40.{ms:03}" for ms in range(0, 100, 10)]
    assert load(tmp_path, samples(WITMOTION, times, 1, 0, "\t"))[0] is None
    assert (
        load(tmp_path, samples(WITMOTION, [f"{each}+02:00" for each in times], 1, 0, "\t"))[0] == 1_780_000_000 * 10**9
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (samples(OURS, STAMPS_NS, 1), "unit of the angular rates cannot be told"),
        (samples(OURS, STAMPS_NS, 16384), "gravity reads 1.64e.04, which is neither"),
        (samples(OURS.replace("ax", "ax(g)"), STAMPS_NS), "gravity reads 9.81, which does not fit"),
        (samples(OURS.replace("gx", "gx(rpm)"), STAMPS_NS), "gx 'rpm' has a unit that is not known"),
        (samples(OURS.replace("stamp_ns", "time"), STAMPS_NS), r"name the unit, as in time\(s\)"),
        ("time,Device name,ax,ay,az\n9:00:00.0,left,0,0,9\n9:00:00.1,right,0,0,9", "line 3: a second device"),
    ],
    ids=lambda value: "",
)
def test_a_table_whose_units_are_in_doubt_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


@given(st.integers(0, len(CSV)), st.integers(0, 20), st.binary(max_size=6) | st.text(',;"\r\n.-eE0 ').map(str.encode))
def test_any_damage_to_csv_gives_samples_or_one_line(tmp_path_factory, at, removed, inserted):
    try:
        _, source = load(tmp_path_factory.mktemp("csv"), CSV[:at].encode() + inserted + CSV[at + removed :].encode())
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert table_of(source)["stamp_ns"][0] == START_NS


@given(st.integers(0, 2**61))
def test_exported_times_are_read_to_the_nanosecond(ns):
    text = f"{datetime.fromtimestamp(ns // 10**9, timezone.utc):%Y-%m-%dT%H:%M:%S}.{ns % 10**9:09}Z"
    assert csv_cells.utc_ns(text) == csv_cells.nanoseconds(str(ns)) == csv_cells.nanoseconds(f"{ns:,}") == ns


def test_a_raw_capture_that_begins_and_ends_mid_frame_is_imported_with_notes(tmp_path):
    data = b"".join(map(burst, range(50)))[15:-4]
    utc_ns, source = load(tmp_path, data)
    table = whole(witmotion.table(records_of(source, "imu")))
    assert (utc_ns, logged(source, "imu")) == (None, data)
    assert list(table["stamp_ns"]) == [START_NS + index * 10**7 for index in range(49)]
    assert [note[:12] for note in events(source, "note")] == ["imu holds no", "7 bad bytes,", "the data end"]


def test_a_raw_capture_with_time_frames_keeps_their_pace(tmp_path):
    clocks = (struct.unpack("<4h", struct.pack("<6BH", 15, 1, 1, 0, 0, *divmod(50 * n, 1000))) for n in range(30))
    _, source = load(tmp_path, b"".join(wit.frame(wit.Type.TIME, *clock) + burst(1) for clock in clocks))
    assert set(np.diff(whole(witmotion.table(records_of(source, "imu")))["stamp_ns"])) == {50 * 10**6}
