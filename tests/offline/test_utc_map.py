"""The map to UTC against simulated truth. Run with -s for the errors."""

import numpy as np
import pytest

from deltarig.core.messages_pb2 import UtcTime
from deltarig.core.records import Stamps
from deltarig.core.source import Sink, Source
from deltarig.offline import open_ride
from deltarig.offline.utc import UtcMap
from helpers.rides import new_ride, writer_of

S, MS, US = 10**9, 10**6, 10**3
WEEK, NOON, NEW_YEAR = 7 * 86_400 * S, 1_780_000_000 * S, 1_483_228_800 * S
HOUR = np.arange(3600)


def stamp_at(time_s):
    """A monotonic clock that runs 40 ppm fast, and wanders by 3 ppm."""
    return np.round((100 + time_s * 1.00004 + 3e-6 * 400 * np.sin(time_s / 400)) * S).astype(np.int64)


def pairs(stamp_ns, read_ns):
    return list(zip(stamp_ns.tolist(), read_ns.tolist(), strict=True))


def gnss(seconds=HOUR, start_ns=NOON, wrong_ns=0, delay_ns=30 * MS):
    late_ns = delay_ns + np.random.default_rng(0).integers(0, 5 * MS, len(seconds))
    return pairs(stamp_at(seconds) + late_ns, start_ns + seconds * S + wrong_ns)


def pps(seconds=HOUR):
    rng = np.random.default_rng(1)
    latency_ns = rng.integers(5 * US, 30 * US, len(seconds)) + 300 * US * (rng.random(len(seconds)) < 0.02)
    return pairs(stamp_at(seconds) + latency_ns, 0 * latency_ns)


def ptp(ahead_ns, ppm=0):
    reading_ns = NOON + HOUR * (S + ppm * US) + 123 * MS + ahead_ns
    return pairs(stamp_at(HOUR + 0.123) + np.random.default_rng(2).integers(-2 * US, 2 * US, len(HOUR)), reading_ns)


def worst_ns(utc, seconds=HOUR, start_ns=NOON, less_ns=0):
    truth = pairs(stamp_at(seconds + 0.5), start_ns + seconds * S + S // 2)
    return max(abs(utc(stamp_ns) + less_ns - utc_ns) for stamp_ns, utc_ns in truth)


def test_gnss_alone_follows_a_wandering_clock_apart_from_its_delay():
    utc = UtcMap.fit(gnss())
    print(f"GNSS: {worst_ns(utc) / US:.0f} us; apart from its delay, {worst_ns(utc, less_ns=30 * MS) / US:.0f} us")
    assert worst_ns(utc, less_ns=30 * MS) < 0.7 * MS  # the best straight line is off by 1.2 ms
    assert (utc.source, utc.gnss_delay_s) == ("GNSS arrival times", None)


def test_drift_of_whole_seconds_over_a_day_with_a_long_gap_is_no_leap():
    seconds = np.r_[0:30_000:10, 60_000:86_400:10]
    assert worst_ns(UtcMap.fit(gnss(seconds)), seconds, less_ns=30 * MS) < 10 * MS


@pytest.mark.parametrize(
    "wrong_ns",
    [
        pytest.param(2 * S * (HOUR < 2500), id="learnt late"),
        pytest.param(S * (HOUR > 3000), id="forgotten in a restart"),
        pytest.param(-S * (HOUR == 1000), id="one glitch"),
        pytest.param(-WEEK * (HOUR < 20) + 3 * S * (HOUR < 750), id="a wrong week too"),
    ],
)
def test_a_wrong_count_of_leap_seconds_is_put_right_for_the_whole_ride(wrong_ns):
    assert worst_ns(UtcMap.fit(gnss(wrong_ns=wrong_ns)), less_ns=30 * MS) < MS


def test_a_true_leap_second_is_kept():
    start_ns = NEW_YEAR - 1000 * S
    utc = UtcMap.fit(gnss(start_ns=start_ns, wrong_ns=-S * (HOUR > 1000))).with_pulses(pps(), "PPS")
    assert worst_ns(utc, HOUR[:1000], start_ns) < 100 * US
    assert worst_ns(utc, HOUR[1000:], start_ns - S) < 100 * US
    texts = [utc.text(int(stamp_at(time_s))) for time_s in (999.5, 1000.5, 1001.5)]
    assert texts == ["2016-12-31T23:59:59Z", "2016-12-31T23:59:59Z", "2017-01-01T00:00:00Z"]


@pytest.mark.parametrize(("source", "marks"), [("PPS", pps()), ("PTP", ptp(0)), ("PTP", ptp(37 * S))])
def test_a_pulse_takes_off_the_delay(source, marks):
    utc = UtcMap.fit(gnss()).with_pulses(marks, source)
    print(f"{source}: {worst_ns(utc) / US:.0f} us")
    assert worst_ns(utc) < 60 * US
    assert (utc.source, utc.gnss_delay_s) == (source, pytest.approx(0.030, abs=0.0003))


def test_spans_without_pulses_are_bridged():
    utc = UtcMap.fit(gnss()).with_pulses(pps(np.r_[300:1500, 2100:3300]), "PPS")
    print(f"PPS with gaps: {worst_ns(utc) / US:.0f} us")
    assert worst_ns(utc) < 0.7 * MS


@pytest.mark.parametrize(
    ("source", "marks"),
    [
        pytest.param("PTP", ptp(-NOON), id="uptime"),
        pytest.param("PTP", ptp(37 * S + 100 * MS, ppm=20), id="set once and running free"),
        pytest.param("PPS", pps(np.sort(np.random.default_rng(3).uniform(0, 3600, 3600))), id="a floating pin"),
        pytest.param("PPS", pps(np.arange(36_000) / 10), id="mains hum"),
        pytest.param("PPS", pps(HOUR * 1.00003), id="a free oscillator"),
        pytest.param("PPS", [], id="nothing"),
    ],
)
def test_a_source_that_does_not_agree_with_gnss_is_ignored(source, marks):
    assert UtcMap.fit(gnss()).with_pulses(marks, source) is None


def ride_of(log_dir, *streams, origin="record"):
    source, writer = Source("test", Sink(), lambda: 100 * S), writer_of(new_ride(log_dir, origin=origin), 60)
    for kind, name, info, marks, valid in streams:
        outlet = source.open(kind, info, stream=name)
        for stamp_ns, utc_ns in marks:
            outlet.send(UtcTime(utc_ns=utc_ns, valid=valid), Stamps.unfitted([stamp_ns]))
    writer.write(sorted(source.sink.take(), key=lambda record: record.arrival_ns), sync=False)
    writer.close("clean")
    return open_ride(writer.ride)


def test_a_ride_is_dated_by_valid_fixes_and_the_pulse_that_agrees(tmp_path):
    unsure = "gnss_time", "gnss_time", {}, gnss(HOUR[:60], wrong_ns=-WEEK), False
    fixed = "gnss_time", "gnss_time", {}, gnss(HOUR[60:100]), True
    floating = "pulse", "pin", {"source": "PPS"}, pps(HOUR[:100] * 0.7), False
    locked = "pulse", "nic", {"source": "PTP"}, ptp(37 * S)[:100], False
    utc = ride_of(tmp_path, unsure, fixed, floating, locked).utc
    assert (utc.source, utc.ignored) == ("PTP", ("pin",))
    assert worst_ns(utc, HOUR[5:95]) < 60 * US
    assert ride_of(tmp_path, unsure, locked).utc is None
    assert ride_of(tmp_path, fixed, origin="import").utc.source == "the imported file"


def test_a_passing_glitch_of_whole_seconds_dates_nothing():
    assert worst_ns(UtcMap.fit(gnss(wrong_ns=-15 * S * (abs(HOUR - 1800) < 10)))) < 31 * MS


@pytest.mark.parametrize("rate_hz", [2, 25])
def test_a_backlog_of_late_marks_moves_no_date(rate_hz):
    due_ns = np.arange(0, 20 * S, S // rate_hz)
    utc = UtcMap.fit(pairs(np.maximum(due_ns, 2800 * MS), NOON + due_ns))
    assert [utc(each) - each - NOON for each in (0, 20 * S)] == pytest.approx([0, 0], abs=MS)
