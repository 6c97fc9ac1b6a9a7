"""Errors that drift: random, correlated in time, and known at any moment without a history."""

from __future__ import annotations

import math
import random
from functools import lru_cache

import numpy as np

SINES = 64


@lru_cache(maxsize=64)
def _sines(name: str, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Rates, one from each equal share of a Cauchy distribution, and phases."""
    chance = np.random.default_rng(random.Random(name).getrandbits(64))
    shares = (np.arange(SINES) + chance.random((axes, SINES))) / SINES
    return np.tan(shares * math.pi / 2), chance.uniform(0, math.tau, (axes, SINES))


def wander(name: str, axes: int, time_s: float, memory_s: float) -> np.ndarray:
    """A value for each axis, of variance 1. Values `memory_s` apart correlate by 1/e, as in a Gauss-Markov process."""
    rates, phases = _sines(name, axes)
    return np.asarray(np.sin(rates * (time_s / memory_s) + phases).sum(axis=1) * math.sqrt(2 / SINES))
