import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltarig.perception.sidewalk_classes import BACKGROUND, CAR, OBSTACLE, ROAD, SIDEWALK
from deltarig.sim import relief
from deltarig.sim.district import District

ACROSS_M = np.arange(relief.SIDE) * relief.CELL_M - relief.REACH_M


def fan(low_rad, high_rad):
    around, up = np.meshgrid(np.linspace(0, 2 * np.pi, 180), np.linspace(low_rad, high_rad, 16), indexing="ij")
    return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=-1)


@settings(max_examples=10)
@given(st.floats(-0.05, 0.05), st.floats(-0.05, 0.05), st.floats(0.7, 2))
def test_rays_end_on_a_sloping_plane_and_name_its_cells(along, across, height_m):
    heights_m, rays = (along * ACROSS_M[:, None] + across * ACROSS_M).astype(np.float32), fan(-0.5, -0.15)
    ranges_m, cells = relief.cast(heights_m, np.array([0, 0, height_m]), rays)
    x, y, z = np.moveaxis(rays * ranges_m[..., None], -1, 0)
    assert z + height_m == pytest.approx(along * x + across * y, abs=1e-3)
    assert ACROSS_M[cells // relief.SIDE] == pytest.approx(x, abs=0.25)
    assert ACROSS_M[cells % relief.SIDE] == pytest.approx(y, abs=0.25)


def test_a_wall_stops_the_rays_that_would_leave_the_map():
    heights_m, rays = np.zeros((relief.SIDE, relief.SIDE), np.float32), fan(0, 0.1)
    heights_m[ACROSS_M > 5] = 8
    ranges_m, cells = relief.cast(heights_m, np.array([0, 0, 1.5]), rays)
    ahead = rays[..., 0] > 0.5
    assert (ranges_m * rays[..., 0])[ahead] == pytest.approx(5, abs=0.15)
    assert (heights_m.take(cells[ahead]) == 8).all()
    assert np.isinf(ranges_m[rays[..., 0] < 0]).all()


def seen(seed):
    district, chance = District(seed), np.random.default_rng(0)
    origin_m = district.spot_m(ROAD, chance) + np.array([0, 0, 1.7])
    return district.cast(origin_m, fan(-0.6, 0.05), chance)


def test_districts_repeat_with_their_seed_and_hold_a_streets_classes():
    scans = [seen(seed) for seed in range(4)]
    np.testing.assert_array_equal(seen(0), scans[0])
    assert all(np.mean(scan.label[:, 0] == ROAD) > 0.4 for scan in scans)
    assert {BACKGROUND, ROAD, SIDEWALK, CAR, OBSTACLE} <= set(np.unique([scan.label for scan in scans]))
