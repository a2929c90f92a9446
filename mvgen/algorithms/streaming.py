"""Multiplying a vector by X'X in one reading of X, without forming X'X or centring a copy."""

from collections.abc import Callable
from functools import reduce
from itertools import cycle

import numpy as np

from mvgen.algorithms.checks import Array
from mvgen.algorithms.jit import kernel, strict_helper
from mvgen.algorithms.kernels import TASKS, read_only, row_parts
from mvgen.algorithms.threads import map_threads


def scatter_multiplier(X: Array, mean: Array) -> Callable[[Array], Array]:
    """A function that multiplies a vector by D'D, for D = X - mean. X is in C order."""
    X, mean = read_only(X), mean.copy()
    parts = row_parts(len(X), len(mean), max(2, min(TASKS, X.size // 2**22)))
    turns = cycle([False, True])  # a pass starts with the rows that the last one left in cache

    def multiply(direction: Array) -> Array:
        def run(part: slice) -> Array:
            image = np.zeros(len(mean))
            _add_images(image, X[part], mean, direction, backwards)
            return image

        backwards = next(turns)
        return reduce(np.add, map_threads(run, parts))

    return multiply


@strict_helper
def _less(value: float, mean: float) -> float:
    return value - mean


@kernel
def _add_images(image: Array, X: Array, mean: Array, direction: Array, backwards: bool) -> None:
    """Four rows at a time, so that the three vectors are read a quarter as often."""
    n = len(X)
    first, step = (n - 1, -1) if backwards else (0, 1)
    for i in range(0, n, 4):
        a, b = X[first + step * i], X[first + step * min(i + 1, n - 1)]
        c, d = X[first + step * min(i + 2, n - 1)], X[first + step * min(i + 3, n - 1)]
        ta = tb = tc = td = 0.0
        for j in range(len(mean)):
            ta += _less(a[j], mean[j]) * direction[j]
            tb += _less(b[j], mean[j]) * direction[j]
            tc += _less(c[j], mean[j]) * direction[j]
            td += _less(d[j], mean[j]) * direction[j]
        tb, tc, td = tb * (i + 1 < n), tc * (i + 2 < n), td * (i + 3 < n)
        for j in range(len(mean)):
            image[j] += (
                ta * _less(a[j], mean[j])
                + tb * _less(b[j], mean[j])
                + tc * _less(c[j], mean[j])
                + td * _less(d[j], mean[j])
            )
