import pytest

from deltarig.offline.placing import place
from deltarig.offline.utc import UtcMap

S, WEEK, NOON = 10**9, 7 * 86_400 * 10**9, 1_780_000_000 * 10**9


def test_the_date_that_most_fixes_agree_on_wins():
    marks = [(round((100 + t * 1.00005) * S), NOON + t * S - WEEK * (t < 200)) for t in range(1000)]
    utc = UtcMap.fit(marks)
    assert utc(100 * S) == pytest.approx(NOON, abs=1000)
    assert utc(marks[-1][0]) - NOON == pytest.approx(999 * S, abs=1000)
    assert utc.text(101 * S + S // 2) == "2026-05-28T20:26:41Z"


def test_no_fix_means_no_date():
    assert UtcMap.fit([]) is None


def test_files_are_placed_by_dates_that_can_be_believed():
    dates = {"lidar": NOON - 5 * S, "gnss": NOON, "imu": NOON + WEEK, "audio": None, "camera": 3 * S}
    assert place(dates) == (NOON - 5 * S, {"lidar": 0, "gnss": 5 * S})
    assert place({"audio": None}) == (None, {})
