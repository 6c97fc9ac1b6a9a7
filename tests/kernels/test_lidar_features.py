import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from deltarig.kernels.lidar_features import FEATURES, LAYERS_M, SIZE, classes_at, levelling, view_from_above
from deltarig.sim.scene import rotation

KERB_Y_M, KERB_M = 3.0, 0.1


def street(height_m=1.5):
    """A dark road, a bright sidewalk a kerb higher, and a wall behind it."""
    chance = np.random.default_rng(0)
    ground = chance.uniform((-20, -12, 0), (20, 5, 0), (60_000, 3))
    ground[:, 2] = KERB_M * (ground[:, 1] > KERB_Y_M)
    xyz = np.vstack([ground, chance.uniform((-20, 5, KERB_M), (20, 5, 4), (20_000, 3))]) - (0, 0, height_m)
    return xyz.astype(np.float32), chance.uniform(0, 0.1, len(xyz)) + 0.3 * (xyz[:, 1] > KERB_Y_M)


def feature_at(view, name, points):
    rows, columns = view.places[points, :2].astype(int).T
    return view.grid[FEATURES.index(name), rows, columns]


@settings(max_examples=20)
@given(st.floats(0.5, 6), st.floats(-0.3, 0.3), st.floats(-0.3, 0.3))
def test_the_road_is_levelled_at_any_lean_and_mounting_height(height_m, roll, pitch):
    xyz, _ = street(height_m)
    road = (xyz[:, 1] < KERB_Y_M) & (np.abs(xyz[:, 0]) < 15)
    xyz = (xyz @ rotation(roll, pitch, 0)).astype(np.float32)
    level = levelling(xyz)
    assert np.abs(xyz[road] @ level[2, :3] + level[2, 3]).max() < KERB_M
    assert level[:, :3] @ level[:, :3].T == pytest.approx(np.eye(3))


def test_a_kerb_shows_as_a_step_and_a_wall_as_height():
    xyz, shine = street()
    view, y = view_from_above(xyz, shine), xyz[:, 1]
    assert np.median(feature_at(view, "floor_step", (y > KERB_Y_M + 0.1) & (y < KERB_Y_M + 0.2))) > 0.4
    assert np.median(feature_at(view, "floor_step", (y < KERB_Y_M - 0.05) & (y > KERB_Y_M - 0.2))) < -0.4
    assert np.median(np.abs(feature_at(view, "floor_step", y < 0))) < 0.05
    assert np.median(feature_at(view, "top_height", y == 5)) > 0.7
    assert np.median(feature_at(view, "floor_reflectivity", (y > 3.5) & (y < 4.5))) > 0.5
    assert view.places[y < 2, 2].max() < 0.1
    assert view.places[xyz[:, 2] > 1.5, 2].min() == len(LAYERS_M) - 1


def rings(chance):
    """Flat ground as 24 beams of unequal gain and height see it. To the left it is rough, and ahead it is bright."""
    down, around = np.meshgrid(np.linspace(0.12, 0.4, 24), np.linspace(0, 2 * np.pi, 1500, endpoint=False))
    rays = np.stack([np.cos(down) * np.cos(around), np.cos(down) * np.sin(around), -np.sin(down)], axis=-1)
    range_m = chance.normal(1.5, 0.015, 24) / np.sin(down) + chance.normal(0, np.where(rays[..., 1] > 0, 0.04, 0.005))
    shine = chance.uniform(0, 0.4, 24) + 0.05 * (rays[..., 0] > 0) + chance.normal(0, 0.005, down.shape)
    return (rays * range_m[..., None]).reshape(-1, 3).astype(np.float32), shine.ravel()


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_texture_shows_along_beams_that_disagree_whatever_the_order_of_points(seed):
    chance = np.random.default_rng(seed)
    xyz, shine = rings(chance)
    order = chance.permutation(len(xyz))
    view, (x, y, _) = view_from_above(xyz[order], shine[order]), xyz[order].T
    assert np.median(feature_at(view, "beam_scatter", y > 1)) > 2 * np.median(feature_at(view, "beam_scatter", y < -1))
    assert np.mean(feature_at(view, "beam_reflectivity", x > 1) > 0) > 0.9
    assert np.mean(feature_at(view, "beam_reflectivity", x < -1) < 0) > 0.9


def test_a_pole_is_taller_and_thinner_than_a_person():
    xyz, _ = street()
    chance = np.random.default_rng(1)
    pole = chance.uniform((6, -2, -1.5), (6.05, -1.95, 2), (300, 3))
    person = chance.uniform((-6, -2, -1.5), (-5.6, -1.6, 0.3), (300, 3))
    view = view_from_above(np.vstack([pole, person, xyz]), np.ones(len(xyz) + 600))
    on_pole, on_person = slice(300), slice(300, 600)
    assert np.median(feature_at(view, "tall_height", on_pole)) > 0.9
    assert np.median(feature_at(view, "tall_height", on_person)) == pytest.approx(0.6, abs=0.03)
    assert np.median(feature_at(view, "standing_width", on_pole)) < 0.2
    assert np.median(feature_at(view, "standing_width", on_person)) > 0.4


def test_point_order_and_the_scale_of_reflectivity_make_no_difference():
    xyz, shine = street()
    xyz[:, 2] += np.random.default_rng(1).normal(0, 0.003, len(xyz))
    order = np.random.default_rng(2).permutation(len(xyz))
    view, other = view_from_above(xyz, shine), view_from_above(xyz[order], 255 * shine[order] + 7)
    np.testing.assert_allclose(other.grid, view.grid, atol=0.01)
    np.testing.assert_allclose(other.places, view.places[order], atol=1e-3)


@given(
    arrays(
        np.float32,
        st.tuples(st.integers(0, 60), st.just(4)),
        elements=st.floats(-40, 40, width=32) | st.floats(width=32),
    )
)
def test_any_points_give_bounded_features(points):
    view = view_from_above(points[:, :3], points[:, 3])
    assert np.abs(view.grid).max() <= 1
    on_grid = view.places[:, 0] >= 0
    assert ((view.places[on_grid] >= 0) & (view.places[on_grid] <= (SIZE, SIZE, len(LAYERS_M) - 1))).all()
    assert np.isfinite(points[on_grid, :3]).all()


@given(st.integers(0, 1000))
def test_each_point_takes_the_class_whose_interpolated_score_is_best(seed):
    chance, side = np.random.default_rng(seed), 8
    slopes = chance.normal(size=(3, 9))  # scores that are linear in space interpolate exactly
    nodes = np.moveaxis(np.indices((side, side, 4)), 0, -1)
    at = chance.uniform(0, (side - 1.01, side - 1.01, 2.99), (200, 3))
    places = ((at + np.array([0.5, 0.5, 0])) * (SIZE / side, SIZE / side, 1)).astype(np.float32)
    places[0] = -1
    classes = classes_at(((nodes - 2.5) @ slopes).astype(np.float32), places)
    scores = (at - 2.5) @ slopes
    assert classes[0] == 0
    assert scores[np.arange(200), classes][1:] == pytest.approx(scores.max(axis=1)[1:], abs=1e-4)
