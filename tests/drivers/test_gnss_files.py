from contextlib import suppress
from functools import reduce
from operator import xor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltarig.core.errors import InputError
from deltarig.drivers.gnss import fixes
from deltarig.drivers.gnss.gpx import open_gpx
from deltarig.drivers.gnss.nmea import open_nmea
from deltarig.drivers.ublox import ubx
from deltarig.drivers.ublox.files import open_ubx
from deltarig.offline import open_ride
from deltarig.offline.export import export
from deltarig.offline.exports.route import route_table
from deltarig.offline.importing import import_ride, open_files
from deltarig.sim.scene import Scene
from deltarig.sim.ublox import SimGnss
from helpers.serial_support import START_NS, events, played, whole
from helpers.support import real_data, records_of

S = 10**9
MIDNIGHT_NS = 1_780_012_800 * S  # 2026-05-29


def sentences(*bodies):
    return "".join(f"${body}*{reduce(xor, body.encode()):02X}\r\n" for body in bodies)


def epoch(time, day="280526", place="3330.0000,S,07015.0000,W"):
    return sentences(
        f"GNGGA,{time},{place},4,11,0.8,500.5,M,30.0,M,,",
        "GNGSA,A,3,13,16,21,15,,,,,,,,,1.5,0.8,1.2",
        f"GNRMC,{time},A,{place},3.6,90.0,{day},,,R",
        f"GNGST,{time},10,,,,0.3,0.4,0.9",
    )


NMEA = epoch("235959.00") + epoch("235959.50") + epoch("000000.00", "290526")
POINTS = [
    f'<trkpt lat="-33.5" lon="-70.25"><ele>500.5</ele><time>{time}</time><geoidheight>30</geoidheight></trkpt>\n'
    for time in ("2026-05-28T23:59:59Z", "2026-05-28T23:59:59.5", "2026-05-29T02:00:00+02:00")
]
GPX = (
    '<?xml version="1.0" encoding="UTF-8"?>\n<gpx xmlns="http://www.topografix.com/GPX/1/1"><wpt lat="1" lon="2"/>'
    f"<trk><name>Café</name><trkseg>{''.join(POINTS)}</trkseg></trk></gpx>"
)


def load(folder, opener, content):
    (folder / "log").write_bytes(content.encode() if isinstance(content, str) else content)
    playback = opener(folder / "log")
    source = played(playback)
    table = whole(fixes.table(records_of(source, "gnss")))
    return playback.utc_ns, {name: list(column) for name, column in table.items()}, events(source, "note")


@pytest.mark.parametrize(
    ("opener", "content", "note"),
    [
        (open_nmea, NMEA, None),
        (open_nmea, "\ufeff# a title\n" + NMEA.replace("\r\n", "\r"), None),
        (open_nmea, NMEA.replace("$", "NMEA,$").replace("\r", ",1780012799000"), None),
        (open_nmea, "".join(line.partition("*")[0] + "\n" for line in NMEA.splitlines()), None),
        (open_nmea, sentences("GPRMC,000012.80,V,,,,,,,060180,,,N", "GPGGA,,,,,,0,00,99.9,,,,,,") + NMEA, None),
        (open_nmea, NMEA + epoch("000000.50").replace("3330", "3331")[:-30], "3 sentences are cut or altered"),
        (open_nmea, epoch("101010.00", "210526") + NMEA, "1 fixes are dated far from the rest"),
        (open_gpx, GPX, None),
        (
            open_gpx,
            "\n" + GPX.replace("".join(POINTS), "".join(POINTS[::-1])).replace("500.5", "500,5"),
            None,
        ),
        (open_gpx, GPX.replace("UTF-8", "ISO-8859-1").encode("latin-1"), None),
        (open_gpx, GPX.replace("UTF-8", "UTF-16").encode("utf-16"), None),
        (open_gpx, GPX[:-15], "the 3 points before that"),
        (open_gpx, GPX.replace(POINTS[1], POINTS[1] * 2), "1 fixes repeat the time"),
        (open_gpx, GPX.replace("<trkseg>", '<trkseg><trkpt lat="1" lon="2"/>'), "1 points have no time"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_track_over_midnight_reads_alike_however_it_was_saved(tmp_path, opener, content, note):
    utc_ns, table, notes = load(tmp_path, opener, content)
    assert (utc_ns, table["stamp_ns"]) == (MIDNIGHT_NS - S, [START_NS, START_NS + S // 2, START_NS + S])
    rows = zip(table["lat_deg"], table["lon_deg"], table["height_msl_m"], table["height_m"], strict=True)
    assert set(rows) == {(-33.5, -70.25, 500.5, 530.5)}
    assert [note in each for each in notes] == ([True] if note else [])


def test_nmea_gives_speed_accuracy_and_the_kind_of_fix(tmp_path):
    place = "3330.0000,S,07015.0000,W"
    more = sentences(
        f"GPRMC,000001,V,{place},,,290526,,",
        f"GPGGA,000002,{place},6,00,,1.0,M,,M,,",
        f"GNGNS,000003,{place},NFA,09,1.0,2.0,,,",
        "GNVTG,180.0,T,,M,3.6,N,6.7,K,A",
    )
    _, table, _ = load(tmp_path, open_nmea, NMEA + more)
    first = [table[name][0] for name in ("east_m_s", "horizontal_accuracy_m", "vertical_accuracy_m", "satellites")]
    assert first == pytest.approx([1.852, 0.5, 0.9, 11])
    assert (table["fix_type"][2:], table["fix_ok"][2:]) == ([3, 0, 1, None], [1, 0, 1, 1])
    assert (table["carrier_solution"][2:], table["height_m"][2:]) == ([2, 0, 0, 1], [530.5, None, None, None])
    assert table["north_m_s"][-1] == pytest.approx(-1.852)


def test_gga_alone_keeps_its_pace_over_midnight_and_dates_nothing(tmp_path):
    utc_ns, table, notes = load(tmp_path, open_nmea, "\n".join(NMEA.splitlines()[::4]))
    assert (utc_ns, table["stamp_ns"][-1] - START_NS, "does not date" in notes[0]) == (None, S, True)


@pytest.mark.parametrize(
    ("opener", "content", "cause"),
    [
        (open_nmea, GPX, "holds no NMEA fix"),
        (open_nmea, NMEA + "".join(epoch(f"10000{s}", "010826") for s in range(3)), "64 days"),
        (open_gpx, NMEA, "not GPX"),
        (open_gpx, GPX.replace("trkpt", "rtept"), "no track points"),
        (open_gpx, GPX.replace("time>", "desc>"), "have no times"),
        (open_gpx, GPX.replace("2026-05-29T", "05/06/2026 "), "track point 3: time .* day or the month"),
        (open_gpx, GPX.replace("-33.5", "-133.5"), "track point 1: .* no latitude"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_file_that_gives_no_ride_is_refused_with_the_cause(tmp_path, opener, content, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, opener, content)


@given(st.integers(0, 89 * 600_000), st.integers(0, 179 * 600_000), st.sampled_from("NS"), st.sampled_from("EW"))
def test_any_place_is_read_from_nmea(tmp_path, lat, lon, north, east):
    place = (
        f"{lat // 600_000:02}{lat % 600_000 / 1e4:07.4f},{north},{lon // 600_000:03}{lon % 600_000 / 1e4:07.4f},{east}"
    )
    _, table, _ = load(tmp_path, open_nmea, epoch("120000", place=place))
    expected = [lat / 6e5 * (1 if north == "N" else -1), lon / 6e5 * (1 if east == "E" else -1)]
    assert table["lat_deg"] + table["lon_deg"] == pytest.approx(expected, abs=1e-9)


@given(st.data(), st.integers(0, 12), st.text("0123456789.,-eTN<>/$*\n", max_size=12))
def test_any_damage_gives_rising_fixes_on_earth_or_one_line(tmp_path, data, cut, put):
    unchecked = "".join(line.partition("*")[0] + "\n" for line in NMEA.splitlines())
    for opener, text in ((open_nmea, NMEA), (open_nmea, unchecked), (open_gpx, GPX)):
        at = data.draw(st.integers(0, len(text)))
        with suppress(InputError):
            _, table, _ = load(tmp_path, opener, text[:at] + put + text[at + cut :])
            assert (np.diff(table["stamp_ns"]) > 0).all()
            assert all(abs(lat_deg) <= 90 for lat_deg, ok in zip(table["lat_deg"], table["fix_ok"], strict=True) if ok)


@pytest.mark.parametrize(
    ("option", "name", "count", "start", "place"),
    [
        ("nmea", "ublox-zed-f9p-nmea.log", 29, "2019-04-12T00:39:56Z", (-45.8775672, 170.5001113)),
        ("gpx", "cerknicko-jezero.gpx", 296, "2010-08-05T14:23:59Z", (45.7721750, 14.3576592)),
    ],
)
def test_real_files_become_rides(tmp_path, option, name, count, start, place):
    ride = open_ride(import_ride(open_files(**{option: real_data(f"gnss/{name}")}), tmp_path)[0])
    assert (len(ride.table("gnss")), ride.recording.start_utc) == (count, start)
    assert ride.trajectory.origin[:2] == pytest.approx(place, abs=1e-7)


def receiver(tmp_path, scene):
    device = SimGnss(scene, tmp_path)
    device.unplug()
    return device


def test_raw_measurements_alone_date_a_ride_and_nmea_beside_them_places_it(tmp_path):
    raw = receiver(tmp_path, Scene()).measurements(0)
    (tmp_path / "a.ubx").write_bytes(raw)
    ride = open_ride(import_ride({"gnss": open_ubx(tmp_path / "a.ubx")}, tmp_path / "rides")[0])
    assert ride.utc(ride.span_ns[0]) == Scene.start_utc_ns
    data = b"".join(raw + epoch(f"12000{s}", place=f"3330.00{s}0,S,07015.0000,W").encode() for s in range(9))
    (tmp_path / "a.ubx").write_bytes(data)
    ride = open_ride(import_ride({"gnss": open_ubx(tmp_path / "a.ubx")}, tmp_path / "rides")[0])
    assert (ride.streams["gnss_fix"].total.readings, ride.recording.start_utc) == (9, "2026-05-28T12:00:00Z")
    assert ride.trajectory.origin == (-33.5, -70.25, 530.5)
    assert set(route_table(ride)["gnss_quality"].to_pylist()) == {"RTK fixed"}
    for form in ("raw", "csv", "ros2"):
        export(ride, form, tmp_path / form)
    assert (tmp_path / "raw/gnss.ubx").read_bytes() == data


def test_first_fixes_with_the_last_rides_date_do_not_move_this_one(tmp_path):
    last_ride = Scene()
    last_ride.start_utc_ns -= ubx.WEEK_MS // 5 * 10**6
    device, frames = receiver(tmp_path, last_ride), []
    for second in range(20):
        device.scene = last_ride if second < 5 else Scene()
        frames.append(device.solution(1000 * second))
    (tmp_path / "a.ubx").write_bytes(b"".join(frames))
    ride = open_ride(import_ride({"gnss": open_ubx(tmp_path / "a.ubx")}, tmp_path / "rides")[0])
    assert (ride.duration_s, ride.utc(ride.span_ns[0])) == (19, Scene.start_utc_ns)
