import random

import numpy as np
import pytest

from deltarig.offline import open_ride
from deltarig.sim.reception import RTK, UNCORRECTED, Jump, Reception
from deltarig.sim.scene import EAST_M_PER_DEG, NORTH_M_PER_DEG, Scene
from deltarig.sim.stored import store_ride

STATE = Scene().state(0)


def errors_m(reception, times_s, seed=0):
    """East, north and up, and the claim on the map."""
    chance = random.Random(seed)
    fixes = [reception.fix(STATE, time_s, seed, chance) for time_s in times_s]
    north, east, up = (np.array([fix[:3] for fix in fixes]) - STATE[-3:]).T
    return np.array([east * EAST_M_PER_DEG, north * NORTH_M_PER_DEG, up, [fix.accuracy_m[0] for fix in fixes]])


def test_fixes_wander_by_a_metre_over_a_minute_and_claim_about_that():
    east, north, up, claim = np.stack([errors_m(UNCORRECTED, (0, 1, 60, 600), seed) for seed in range(400)], axis=1)
    assert np.sqrt(np.mean(east**2 + north**2)) == pytest.approx(1, abs=0.05)
    assert up.std() == pytest.approx(1.5, abs=0.1)
    assert np.corrcoef(np.vstack([east, north]).T)[0] == pytest.approx([1, 0.98, 1 / np.e, 0], abs=0.08)
    assert np.percentile(claim, [5, 95]) == pytest.approx([0.65, 1.26], abs=0.05)


def test_rtk_is_good_to_two_centimetres():
    east, north, _, claim = errors_m(RTK, range(300))
    assert np.hypot(east, north).max() < 0.08
    assert claim == pytest.approx(0.028)


def test_a_jump_moves_the_fixes_and_not_their_claim():
    jumping = Reception(jumps=[Jump(2, 4, 10, -5)])
    change = errors_m(jumping, (1, 2, 3, 4)) - errors_m(UNCORRECTED, (1, 2, 3, 4))
    assert pytest.approx(np.outer([0, 1, 1, 0], [10, -5, 0, 0]), abs=1e-6) == change.T


def test_wrong_first_fixes_and_an_outage_reach_the_log(tmp_path):
    reception = Reception(wrong_first_s=1, outages_s=[(2, 3)])
    fixes = open_ride(store_ride(tmp_path, 4, ["gnss"], reception=reception)).table("gnss").to_pydict()
    assert fixes["fix_type"] == [3] * 4 + [0] * 2 + [3] * 2
    assert [round(lat) for lat, ok in zip(fixes["lat_deg"], fixes["fix_ok"], strict=True) if ok] == [0, 0, *[52] * 4]
    assert set(fixes["carrier_solution"]) == {0}
