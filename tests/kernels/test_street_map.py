import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltarig.kernels import street_map
from deltarig.survey.line import STEP_M, Line

SEEDS = st.integers(0, 2**32 - 1)


@settings(max_examples=20)
@given(SEEDS, st.floats(3, 9))
def test_rays_go_through_what_is_before_a_wall_and_tell_nothing_of_what_is_behind(seed, radius_m):
    azimuth, elevation = np.meshgrid(np.linspace(-np.pi, np.pi, 1024), np.radians(np.linspace(-20, 20, 64)))
    rays = np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], axis=-1).reshape(-1, 3).astype(np.float32)
    image = street_map.range_image(rays * np.float32(radius_m))
    asked = rays[np.random.default_rng(seed).choice(len(rays), 50)]
    for off_m, expected in (-0.6, [0, 1]), (0, [1, 0]), (0.6, [0, 0]):
        counts = np.zeros((len(asked), 2), np.int32)
        street_map.add_sightings(image, np.zeros(3), 255, asked * np.float32(radius_m + off_m), 13.0, counts)
        assert counts.tolist() == [expected] * len(asked)


def test_the_sky_is_empty_only_as_far_up_as_the_lidar_looks():
    image, counts = street_map.range_image(np.zeros((0, 3), np.float32)), np.zeros((3, 2), np.int32)
    places_m = np.array([[10, 0, 1], [10, 0, 5], [10, 0, -1]], np.float32)
    street_map.add_sightings(image, np.zeros(3), street_map.ELEVATIONS // 2 + 30, places_m, 13.0, counts)
    assert counts.tolist() == [[0, 1], [0, 0], [0, 0]]


@settings(max_examples=30)
@given(SEEDS)
def test_cells_get_their_lowest_point_and_the_mean_of_those_near_a_height(seed):
    chance = np.random.default_rng(seed)
    cells, z_m = chance.integers(0, 5, 200).astype(np.int32), chance.normal(size=200).astype(np.float32)
    assert street_map.lowest_in(cells, z_m, 6).tolist() == [z_m[cells == each].min(initial=np.inf) for each in range(6)]
    means_m, counts = street_map.level_in(cells, z_m, np.zeros(6, np.float32), 1.0)
    near = [z_m[(cells == each) & (abs(z_m) < 1)] for each in range(6)]
    assert counts.tolist() == [len(each) for each in near]
    assert means_m[:5] == pytest.approx([each.mean() for each in near[:5]], abs=1e-5)


@settings(max_examples=30)
@given(SEEDS)
def test_the_surface_under_cones_rises_from_a_pit_at_its_slope(seed):
    row, column = np.random.default_rng(seed).integers(1, 19, 2)
    heights_m = np.full((20, 20), 9, np.float32)
    heights_m[row, column] = 0
    away = np.hypot(*(np.indices((20, 20)) - np.array([row, column])[:, None, None]))
    assert street_map.under_cones(heights_m, 0.1)[1:-1, 1:-1] == pytest.approx(0.1 * away[1:-1, 1:-1], rel=0.09)


@settings(max_examples=30)
@given(SEEDS)
def test_a_voxel_has_the_mean_of_its_points_and_counts_each_look_once(seed):
    chance = np.random.default_rng(seed)
    keys, look = chance.integers(0, 30, 100).astype(np.int32), np.sort(chance.integers(0, 9, 100)).astype(np.int16)
    xyz_m = chance.normal(size=(3, 100)).astype(np.float32)
    voxel, table = street_map.voxels_of(keys, 30, xyz_m, look)
    for point, key in enumerate(keys):
        own = keys == key
        expected = [*xyz_m[:, own].mean(axis=1), own.sum(), len(set(look[own])), look[own].min(), look[own].max()]
        assert table[voxel[point]] == pytest.approx(expected, abs=1e-5)


@settings(max_examples=30)
@given(SEEDS, st.floats(-0.1, 0.1))
def test_a_place_beside_a_bent_line_is_found_again(seed, bend_per_m):
    chance, angles = np.random.default_rng(seed), bend_per_m * np.arange(0, 30, 0.25)
    line = Line(np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0) * 0.25, 1.5)
    along_m, left_m = chance.uniform(6, 24, 50), chance.uniform(-4, 4, 50)
    xyz_m = np.ascontiguousarray(np.pad(line.place_m(along_m, left_m), ((0, 0), (0, 1))).T, np.float32)
    guesses = (along_m / STEP_M + chance.integers(-5, 6, 50)).astype(np.int32)
    assert street_map.along_line(xyz_m, guesses, line.table, STEP_M) == pytest.approx(
        np.array([along_m, left_m]), abs=0.01
    )
