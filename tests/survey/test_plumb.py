import numpy as np
import pytest

from deltarig.sim.scene import rotation
from deltarig.survey.plumb import Tilt, tilt_of, wall_normals

chance = np.random.default_rng(0)


def test_walls_show_a_roll_that_the_trajectory_missed():
    along, up = chance.uniform((-8, -1), (8, 3), (40_000, 2)).T
    points = rotation(0.015, 0, 0) @ np.array([along, np.where(along > 0, 6, -7), up])
    points *= chance.normal(1, 0.002, len(along))
    tilt = tilt_of(wall_normals(points))
    assert tilt.roll_rad == pytest.approx(-0.015, abs=0.001)
    assert tilt.roll_sigma_rad < tilt.pitch_sigma_rad / 2
    assert tilt_of(wall_normals(np.array([along, up + 3, 0 * up - 1]))) == Tilt()
