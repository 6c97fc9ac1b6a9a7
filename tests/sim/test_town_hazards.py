import numpy as np
import pytest
from scipy.spatial import KDTree

from deltarig.offline.importing import START_NS
from deltarig.perception.sidewalk_classes import BACKGROUND, SIDEWALK
from deltarig.sim.town import Town, TownRide
from deltarig.sim.town.room import SKY_M
from deltarig.sim.town.sections import SECTION_M
from deltarig.sim.town.truth import truth_near

UP, DOWN = [(0, 0, 1)], [(0, 0, -1)]


@pytest.fixture(scope="module")
def town():
    return Town(1, size=3, hazards=True)


@pytest.fixture(scope="module")
def poses(town):
    ride = TownRide(town, 300)
    return ride.world_from_body(START_NS + np.arange(0, ride.seconds * 1e9, 2e7).astype(np.int64))


@pytest.fixture(scope="module")
def truth(town, poses):
    return truth_near(town, poses[:, :3, 3])


def cast(town, place_m, directions):
    return town.world.cast(place_m, np.eye(3), directions)


def test_the_scooter_keeps_to_sidewalks_and_passes_every_gap_without_touching(town, poses, truth):
    apart_m = KDTree(poses[:, :2, 3]).query([gap.middle_m for gap in town.gaps])[0]
    assert (apart_m < 1).sum() >= 5 and apart_m[apart_m < 1].max() < 0.05
    for left_m in (-0.2, 0, 0.2):
        handlebar_m = poses[:, :3, 3] + left_m * poses[:, :3, 1] + (0, 0, 1.5)
        assert np.abs(town.world.heights_m(handlebar_m) - poses[:, 2, 3]).max() < 0.14
    verges_m = truth.sections.places_m(truth.sections.walkway_m + 0.65)[~truth.is_paved]
    assert KDTree(verges_m).query(poses[:, :3, 3])[0].min() > 1.5


def test_a_gaps_true_width_is_what_rays_find_across_it(town, truth):
    gaps = [gap for gap in town.gaps if KDTree(truth.middle_m[:, :2]).query(gap.middle_m)[0] < 2]
    errors_m = []
    for middle_m, across in gaps:
        row = KDTree(truth.sections.places_m(truth.sections.walkway_m + 0.65)[:, :2]).query(middle_m)[1]
        hits = cast(town, np.r_[middle_m, truth.middle_m[row, 2] + 0.3], [(*across, 0), (*-across, 0)])
        if hits.range_m.max() < 0.7 and BACKGROUND not in hits.label:  # not beside a verge, nor leaves
            errors_m.append(truth.ranges["clear_width_m"][row - 8 : row + 9].min() - hits.range_m.sum())
    assert len(errors_m) >= 5 and np.abs(errors_m).max() < 0.015
    assert 0.48 < np.nanmin(truth.ranges["clear_width_m"]) < 0.7


def test_the_towns_own_poles_and_trees_narrow_it_too():
    town = Town(1, size=3)
    ranges = truth_near(town, town.blocks[4].sidewalks[0].kerb_m).ranges
    taken_m = ranges["width_m"] - ranges["clear_width_m"]
    assert np.median(taken_m) < 0.03 and 0.5 < taken_m.max() < 1.5 and taken_m.min() >= 0
    assert ranges["step_m"][:, 0].max() < 0.002


def test_steps_are_low_and_high_and_some_come_in_pairs(truth):
    low_m, high_m = truth.ranges["step_m"].T
    rows = np.flatnonzero(low_m > 0.003)
    assert (high_m - low_m)[rows].max() < 0.006
    assert high_m[rows].min() < 0.013 and 0.07 < high_m[rows].max() < 0.105
    assert 0.15 < np.mean(np.diff(rows) * SECTION_M < 5) < 0.5


def test_a_signs_true_headroom_is_what_a_ray_finds_above_the_paving(town, truth):
    rows = np.flatnonzero(truth.ranges["headroom_m"][:, 1] < 2.5)
    assert len(rows) >= 3
    for row, place_m in zip(rows, truth.sections.at(rows).places_m(truth.sections.back_m[rows] - 0.5), strict=True):
        assert cast(town, np.add(place_m, (0, 0, 0.2)), UP).range_m + 0.2 == pytest.approx(
            truth.ranges["headroom_m"][row, 1], abs=0.03
        )
    assert np.nanmedian(truth.ranges["headroom_m"]) == SKY_M


def test_slopes_by_rays_agree_with_the_lines_that_the_town_is_built_on(town):
    sidewalk = next(each for each in town.blocks[4].sidewalks if each.is_paved)
    truth = truth_near(town, sidewalk.kerb_m)
    rows = KDTree(truth.sections.places_m(truth.sections.walkway_m)).query(sidewalk.walkway_m[1:-1])[1]
    for name, built in (("cross_slope_percent", sidewalk.cross_slope), ("slope_percent", sidewalk.slope)):
        assert np.median(np.abs(truth.ranges[name][rows, 0] - 100 * np.abs(built[1:-1]))) < 0.15
        assert np.nanmax(truth.ranges[name]) < 15


def test_a_side_with_no_sidewalk_is_grass_and_has_no_measures(town, truth):
    places_m = truth.sections.places_m(truth.sections.walkway_m + 0.3)
    for is_paved, label in ((False, BACKGROUND), (True, SIDEWALK)):
        own_m = places_m[(truth.is_paved == is_paved) & ~truth.is_corner][::50]
        assert np.mean([cast(town, np.add(each, (0, 0, 0.15)), DOWN).label == label for each in own_m]) > 0.95
    assert all(np.isnan(each[~truth.is_paved]).all() for each in truth.ranges.values())
