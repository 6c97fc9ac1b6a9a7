import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltarig.kernels.objects_views import CELLS, LAYERS, draw, points_around, points_in
from deltarig.perception.objects_detect import VEHICLE, find_seeds, inside, lengthened
from deltarig.perception.objects_track import Track

quickly = settings(max_examples=30, derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def cloud():
    return find_seeds(np.random.default_rng(0).uniform((-40, -40, -1.5), (40, 40, 0.5), (60_000, 3))).cloud


@quickly
@given(st.floats(-60, 60), st.floats(-60, 60), st.floats(-4, 4))
def test_the_points_about_a_place_and_in_a_box_are_those_that_a_search_finds(cloud, x, y, yaw):
    points, box = cloud[0], np.array([x, y, 0.8, 4, 2, 1.6, yaw])
    near = {*map(tuple, points_around(*cloud, x, y, 3.0))}
    apart_m = np.abs(points[:, :2] - (x, y)).max(axis=1)
    assert {*map(tuple, points[apart_m < 2.99])} <= near <= {*map(tuple, points[apart_m < 3.21])}
    assert points_in(*cloud, box) == np.sum(inside(points, box, 0.1) & (points[:, 2] > 0.22) & (points[:, 2] < 1.7))


@quickly
@given(st.tuples(st.floats(0, CELLS - 1.01), st.floats(0, CELLS - 1.01), st.floats(0, LAYERS - 1.01)))
def test_a_view_keeps_a_points_exact_place_however_often_it_is_seen(place):
    grid = np.zeros((CELLS, CELLS, LAYERS), np.float32)
    draw(np.array([place, place, (-0.5, 3, 3), (3, 3, 1e9), (np.nan, 3, 3)], np.float32), np.eye(3, 4), grid)
    assert (np.indices(grid.shape) * grid).sum(axis=(1, 2, 3)) == pytest.approx(place, abs=1e-3)


@pytest.mark.parametrize(("end_m", "centre_m", "length_m"), [(22, 14, 16), (40, 9.5, 7)])
def test_a_lorrys_box_follows_its_side_but_not_a_wall(end_m, centre_m, length_m):
    side = np.array([(x, 3.8, 2.5) for x in (*np.arange(6, end_m + 0.1, 0.25), end_m + 2)])
    box = lengthened(np.array([9.5, 5, 1.6, 7, 2.4, 3.2, 0]), side)
    assert box[[0, 1, 3]] == pytest.approx((centre_m, 5, length_m))


@pytest.mark.parametrize("speed_m_s", [0, 1.2, 10])
def test_a_car_that_comes_into_view_has_a_speed_only_if_its_points_move(speed_m_s):
    track = Track(1, VEHICLE)
    for time_s in np.arange(10) / 10:
        seen_m = 1 + 3 * time_s if not speed_m_s else 4
        outline_m = np.array([*((0, y) for y in np.arange(0, 1.8, 0.2)), *((x, 0) for x in np.arange(0, seen_m, 0.2))])
        shift_m = (10 + speed_m_s * time_s, 3)
        track.see(time_s, np.add(shift_m, (seen_m / 2, 0.9)), outline_m + shift_m)
    assert track.velocity_m_s == pytest.approx((speed_m_s, 0), abs=0.01)
