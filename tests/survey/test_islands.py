import numpy as np
import pytest

from deltarig.survey.islands import drop_islands
from deltarig.survey.stations import RIGHT, Presence
from helpers.made_up_streets import Street, measured


@pytest.mark.parametrize(
    ("missing_m", "ridden", "expected"),
    [
        ([(0, 45), (55, 100)], False, Presence.NO_SIDEWALK),
        ([(0, 45), (55, 100)], True, Presence.SIDEWALK),
        ([(0, 25), (75, 100)], False, Presence.SIDEWALK),
        ([(0, 45)], False, Presence.SIDEWALK),
        ([(30, 35), (65, 70)], False, Presence.SIDEWALK),
    ],
    ids=["a lay-by", "ridden on", "long", "goes on", "between two short gaps"],
)
def test_only_short_paving_on_a_side_that_has_no_sidewalk_is_dropped(missing_m, ridden, expected):
    measures = measured(Street(missing_m=missing_m, bins_m=[50]), (0, 100))
    side = measures.sides[RIGHT]
    side.ridden[:] = ridden
    drop_islands(measures)
    middle, stays = np.abs(measures.distance_m - 50) < 4, expected == Presence.SIDEWALK
    assert set(side.presence[middle]) == {expected}
    assert np.isfinite(side.profiles["width_m"].values[middle]).any() == stays
    assert len(measures.obstacles) == stays
