"""Fit a device's clock to ours. Delay is one-sided, so the truth is the lower envelope of the arrivals.

The one function is plain Python that Numba can compile: drivers run it as it is, on a few hundred points and
without loading Numba, and whole rides go through `compiled`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any


def lower_envelope(x: Any, y: Any, max_slope: float) -> tuple[float, float]:
    """The line under all points that is nearest to them on average, as (slope, y at x = 0).

    `x` is device time, rising; `y` is arrival minus device time; both are floats. The answer is the edge of the
    lower convex hull that spans the mean of `x`. Its slope is then held within what the oscillator can do.
    """
    hull = [0]
    mean = x[0] / len(x)
    for i in range(1, len(x)):
        mean += x[i] / len(x)
        while len(hull) > 1:
            a, b = hull[-2], hull[-1]
            if (y[b] - y[a]) * (x[i] - x[a]) < (y[i] - y[a]) * (x[b] - x[a]):
                break
            hull.pop()
        hull.append(i)
    slope = 0.0
    for edge in range(1, len(hull)):
        a, b = hull[edge - 1], hull[edge]
        if x[a] <= mean and x[a] < x[b]:
            slope = min(max((y[b] - y[a]) / (x[b] - x[a]), -max_slope), max_slope)
    return slope, min([y[i] - slope * x[i] for i in hull])


@cache
def compiled() -> Callable[[Any, Any, float], tuple[float, float]]:
    """`lower_envelope` for float64 arrays."""
    from deltarig.kernels.jit import kernel

    return kernel()(lower_envelope)
