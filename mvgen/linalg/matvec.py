"""Multiplying a vector by X'X without forming X'X or centring a copy."""

from functools import reduce

import numpy as np

from mvgen.linalg.floats import Array
from mvgen.linalg.gemm import long_parts, read_only
from mvgen.linalg.jit import kernel, strict_helper
from mvgen.linalg.threads import map_threads, row_parts

FEW_READINGS = 4  # so many second readings of X cost less than a copy


def in_reading_order(X: Array, k: int) -> Array:
    """X, or a copy in C order if that pays over k products. Tall columns stay where they are."""
    n, p = X.shape
    if X.flags.c_contiguous or (X.flags.f_contiguous and (n > p or k <= FEW_READINGS)):
        return X
    copy = np.empty(X.shape, X.dtype)
    map_threads(lambda part: np.copyto(copy[:, part], X[:, part]), row_parts(p, n))
    return copy


class Multiplier:
    """Multiplies the direction of each of k components by D'D, for D = X - mean.

    X in C order is read once for each product, and X in Fortran order twice.
    """

    def __init__(self, X: Array, mean: Array, k: int) -> None:
        self.by_rows = X.flags.c_contiguous
        self.lines, self.mean = read_only(X if self.by_rows else X.T), mean.copy()
        self.parts = long_parts(self.lines)
        self.directions, self.along = np.zeros((k, len(mean))), np.zeros((k, len(X)))

    def __call__(self, direction: Array, component: int) -> Array:
        lines, mean, along = self.lines, self.mean, self.along[component]
        self.directions[component] = direction

        def through_rows(part: slice) -> Array:
            image = np.zeros(len(mean))
            backwards = component % 2 == 0  # start with what the last pass left in cache
            _add_images(image, along[part], lines[part], mean, direction, backwards)
            return image

        if self.by_rows:
            return reduce(np.add, map_threads(through_rows, self.parts))
        mixtures = map_threads(lambda j: _mix_columns(lines[j], mean[j], direction[j]), self.parts)
        along[:] = reduce(np.add, mixtures)
        images = map_threads(lambda j: _measure_columns(lines[j], mean[j], along), self.parts)
        return np.concatenate(images)

    def scores(self, weights: Array) -> Array:
        """`D @ weights.T` without reading D, for weights along the unit directions given."""
        return np.multiply(self.along.T, np.vecdot(weights, self.directions), order="C")


@strict_helper
def _less(value: float, mean: float) -> float:
    return value - mean


@kernel
def _add_images(
    image: Array, along: Array, X: Array, mean: Array, direction: Array, backwards: bool
) -> None:
    """Four rows at a time, so that the three vectors are read a quarter as often."""
    n = len(X)
    first, step = (n - 1, -1) if backwards else (0, 1)
    for i in range(0, n, 4):
        a, b = first + step * i, first + step * min(i + 1, n - 1)
        c, d = first + step * min(i + 2, n - 1), first + step * min(i + 3, n - 1)
        ta = tb = tc = td = 0.0
        for j in range(len(mean)):
            ta += _less(X[a, j], mean[j]) * direction[j]
            tb += _less(X[b, j], mean[j]) * direction[j]
            tc += _less(X[c, j], mean[j]) * direction[j]
            td += _less(X[d, j], mean[j]) * direction[j]
        along[a], along[b], along[c], along[d] = ta, tb, tc, td
        tb, tc, td = tb * (i + 1 < n), tc * (i + 2 < n), td * (i + 3 < n)
        for j in range(len(mean)):
            image[j] += (
                ta * _less(X[a, j], mean[j])
                + tb * _less(X[b, j], mean[j])
                + tc * _less(X[c, j], mean[j])
                + td * _less(X[d, j], mean[j])
            )


@kernel
def _mix_columns(columns: Array, mean: Array, weights: Array) -> Array:
    mixture = np.zeros(columns.shape[1])
    for j in range(len(columns)):
        centre, weight = mean[j], weights[j]
        for i in range(len(mixture)):
            mixture[i] += _less(columns[j, i], centre) * weight
    return mixture


@kernel
def _measure_columns(columns: Array, mean: Array, vector: Array) -> Array:
    products = np.zeros(len(columns))
    for j in range(len(columns) - 1, -1, -1):
        total = 0.0
        for i in range(len(vector)):
            total += _less(columns[j, i], mean[j]) * vector[i]
        products[j] = total
    return products
