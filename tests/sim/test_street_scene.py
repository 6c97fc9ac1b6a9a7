import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltarig.perception.sidewalk_classes import BIKE_LANE, CAR, OBSTACLE, PERSON, ROAD, SIDEWALK
from deltarig.sim.raycast import World
from deltarig.sim.scene import GRAVITY_M_S2, Scene, rotation
from deltarig.sim.street import Street
from deltarig.sim.street_parts import BALL, BOX, CYLINDER, Material

MOUNT_M = (0.1, 0, 1.2)
DOWN = (0, 0, -1)
RAYS = np.random.default_rng(0).normal(size=(40, 500, 3)) * (1, 1, 0.25)
RAYS /= np.linalg.norm(RAYS, axis=-1, keepdims=True)
seeds, times = st.integers(0, 1000), st.floats(0, 2000)


@given(seeds, times)
def test_the_imu_and_the_velocity_agree_with_the_motion(seed, time_s):
    scene, step_s = Scene(seed), 1e-4
    before, now, after = (scene.state(time_s + shift) for shift in (-step_s, 0, step_s))
    turn = rotation(*now.attitude_rad)
    assert np.subtract(after.position_m, before.position_m) / (2 * step_s) == pytest.approx(now.velocity_m_s, abs=1e-4)
    acceleration = np.subtract(after.velocity_m_s, before.velocity_m_s) / (2 * step_s)
    assert turn @ now.acceleration_m_s2 - (0, 0, GRAVITY_M_S2) == pytest.approx(acceleration, abs=1e-3)
    spin = turn.T @ (rotation(*after.attitude_rad) - rotation(*before.attitude_rad)) / (2 * step_s)
    assert (spin[2, 1], spin[0, 2], spin[1, 0]) == pytest.approx(now.angular_rate_rad_s, abs=1e-4)


def test_the_rider_leans_into_turns():
    states = [Scene().state(time_s) for time_s in np.arange(0, 8, 0.01)]
    roll, turning_left = np.array([(state.attitude_rad[0], state.angular_rate_rad_s[2]) for state in states]).T
    assert np.corrcoef(roll, turning_left)[0, 1] < -0.9


def test_the_state_needs_no_numba():
    code = "import sys; from deltarig.sim.scene import Scene; Scene().state(1); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-I", "-c", code], check=True)


@pytest.mark.parametrize("period_s", [1.0, 8.0])
def test_the_view_repeats_exactly_while_the_position_goes_on(period_s):
    scene = Scene(4, period_s)
    first, later, between = (scene.cast(0.3 + periods * period_s, RAYS, MOUNT_M) for periods in (0, 37, 0.5))
    for one, other in zip(first, later, strict=True):
        np.testing.assert_array_equal(one, other)
    assert np.mean(first.range_m != between.range_m) > 0.5
    assert scene.state(37 * period_s).position_m[0] == pytest.approx(37 * period_s * 2.5)


@settings(max_examples=15)
@given(seeds)
def test_the_scooter_has_a_clear_way_along_the_sidewalk(seed):
    scene = Scene(seed)
    for time_s in np.arange(0, scene.period_s, 0.1):
        hits = scene.cast(time_s, [DOWN], (0, 0, 2.0))
        assert (hits.label[0], hits.range_m[0]) == (SIDEWALK, pytest.approx(2.0, abs=0.005))


def test_a_seed_fixes_a_street_with_something_of_everything():
    hits, same, other = (Scene(seed).cast(1, RAYS, MOUNT_M) for seed in (0, 0, 1))
    assert {ROAD, SIDEWALK, BIKE_LANE, PERSON, CAR, OBSTACLE} <= set(hits.label.ravel())
    assert hits.rgb.shape == RAYS.shape
    assert np.isinf(hits.range_m).any()
    assert 0 <= hits.reflectivity.min() < hits.reflectivity.max() <= 1
    assert np.array_equal(hits.rgb, same.rgb)
    assert not np.array_equal(hits.rgb, other.rgb)


def test_kerbs_vary_in_height_and_have_ramps():
    world = Scene(1).world
    kerb_y = world.street.kerbs_y_m[0]

    def ground(y):
        return np.array([-world.cast((x, y, 0.01), np.eye(3), DOWN).range_m for x in np.arange(0.05, 20, 0.1)])

    steps_m = ground(kerb_y - 0.01) - ground(kerb_y + 0.01)
    assert 0 < steps_m.min() < 0.035
    assert np.ptp(steps_m[steps_m > 0.04]) > 0.005
    assert steps_m.max() < 0.2


@pytest.mark.parametrize(("shape", "norms"), [(BOX, (np.inf, np.inf)), (CYLINDER, (2, np.inf)), (BALL, (2, 2))])
def test_rays_end_on_the_near_surface_of_a_solid_and_of_its_repeats(shape, norms):
    street = Street(0, 20.0)
    street.solids.clear()
    street.put(BOX, 10, 0, -50, (20, 20, 1), Material(ROAD, 0.1, (0, 0, 0)))  # only to span the grid
    street.put(shape, 19.5, 3, -1, (4, 2, 2), Material(CAR, 0.5, (0, 0, 0)))
    origin = np.array([5.0, 0.5, 1.5])
    hits = World(street).cast(origin, np.eye(3), RAYS)
    met = hits.label == CAR

    def size(short_m):
        points = origin + RAYS[met] * (hits.range_m[met, None] - short_m) - (19.5, 3, 0)
        x, y, z = (points[:, 0] + 10) % 20 - 10, points[:, 1], points[:, 2]
        return np.linalg.norm([np.linalg.norm([x / 2, y], norms[0], axis=0), z], norms[1], axis=0)

    assert size(0) == pytest.approx(1, abs=1e-4)
    assert (size(0.01) > 1).all()
    assert set(np.sign(RAYS[met][:, 0])) == {-1, 1}
