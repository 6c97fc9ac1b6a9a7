from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from deltarig.kernels.paths import best_path, bottlenecks

SEEDS = st.integers(0, 2**32 - 1)


def gain_of(path, gains, sidestep, leaving):
    total = sum(gains[row, column] for row, column in enumerate(path) if column >= 0)
    for one, other in pairwise(path):
        if (one < 0) != (other < 0):
            total -= leaving
        elif one >= 0:
            total -= sidestep * abs(one - other)
    return total


@settings(max_examples=40)
@given(SEEDS, st.floats(0, 1), st.sampled_from([0.3, 1.0, np.inf]))
def test_no_path_gains_more_than_the_best(seed, sidestep, leaving):
    gains = np.random.default_rng(seed).normal(size=(4, 3))
    columns = range(0 if leaving == np.inf else -1, 3)
    most = max(gain_of(path, gains, sidestep, leaving) for path in product(columns, repeat=4))
    assert gain_of(best_path(gains, sidestep, leaving), gains, sidestep, leaving) == pytest.approx(most)


@settings(max_examples=40)
@given(SEEDS)
def test_a_bottleneck_is_the_most_room_that_joins_two_rows(seed):
    room = np.random.default_rng(seed).integers(0, 9, (3, 6)).astype(np.float32)

    def is_joined(least):
        groups = ndimage.label(room >= least)[0]
        return bool((set(groups[0]) & set(groups[-1])) - {0})

    assert bottlenecks(room, np.array([1]), 1)[0] == max(filter(is_joined, range(9)))
