"""SIMPLS (de Jong 1993), for one problem or for a batch of folds at once.

It needs of X only its cross-products with Y, and a way to multiply a vector by X'X. Whoever calls
it chooses that way to suit the shape of the data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from mvgen.algorithms.checks import Array

kernel = njit(nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")

SPENT = 1e-28  # of the first squared covariance: what is left is rounding
GOLDEN = 0.6180339887498949  # its multiples make a start that no structure in the data can cancel


class Factors(NamedTuple):
    """Each array runs over problems, then components. Components beyond `ranks` are zero."""

    weights: Array
    x_loadings: Array
    y_loadings: Array
    ranks: Array


def simpls(cross: Array, times: Callable[[Array], Array], noise: Array, k: int) -> Factors:
    """`cross` holds Y'X for each problem, and is used up. `times` maps a row r for each to X'X r.

    A problem stops when its scores' sum of squares is no more than `noise @ r**2`.
    """
    count, m, p = cross.shape
    weights, x_loadings, basis = np.zeros((3, count, k, p))
    y_loadings, ranks = np.zeros((count, k, m)), np.zeros(count, np.intp)
    largest = np.abs(cross).max(axis=(1, 2), keepdims=True)
    unit = np.where(largest > 0, largest, 1.0)
    cross /= unit  # so that no power of it can overflow
    directions, spent = np.empty((count, p)), np.zeros(count, np.bool_)
    mixtures = np.ones((count, 1))
    for a in range(k):
        if m > 1:
            mixtures = _dominant_mixtures(cross)
        if _choose(directions, spent, cross, mixtures, basis, a):
            _restart(directions, spent, times, basis, a)
        images = times(directions)
        _absorb(weights, x_loadings, y_loadings, ranks, basis, cross, directions, images, noise, a)
    y_loadings *= unit
    return Factors(weights, x_loadings, y_loadings, ranks)


def _restart(
    directions: Array, spent: Array, times: Callable[[Array], Array], basis: Array, a: int
) -> None:
    """Y is explained, but X is not: go on in a direction in which X still varies."""

    def beyond_basis(rows: Array) -> Array:
        for f in np.flatnonzero(spent):
            _orthonormalise(rows[f], basis[f], a)
        return rows

    start = np.sin((a + GOLDEN) * np.arange(1, basis.shape[2] + 1) ** 2)
    images = times(beyond_basis(np.tile(start, (len(basis), 1))))
    images /= np.abs(images).max() or 1.0
    directions[spent] = beyond_basis(images)[spent]


@kernel
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@kernel
def _add(total: Array, factor: float, b: Array) -> None:
    for j in range(len(b)):
        total[j] += factor * b[j]


@kernel
def _set(result: Array, factor: float, b: Array) -> None:
    for j in range(len(b)):
        result[j] = factor * b[j]


@kernel
def _orthonormalise(vector: Array, basis: Array, count: int) -> float:
    """Returns the squared length that was left. Only cancellation needs a second sweep."""
    left = _dot(vector, vector)
    for _ in range(2):
        before = left
        for b in range(count):
            _add(vector, -_dot(vector, basis[b]), basis[b])
        left = _dot(vector, vector)
        if left > 0.01 * before:
            break
    else:
        left = 0.0  # even the rounding lay within the basis
    factor = left**-0.5 if left > 0 else 0.0
    for j in range(len(vector)):
        vector[j] *= factor
    return left


@kernel
def _choose(
    directions: Array, spent: Array, cross: Array, mixtures: Array, basis: Array, a: int
) -> bool:
    """The unit directions of greatest covariance. Returns whether any problem has none left."""
    any_spent = False
    for f in range(len(cross)):
        _set(directions[f], mixtures[f, 0], cross[f, 0])
        for c in range(1, cross.shape[1]):
            _add(directions[f], mixtures[f, c], cross[f, c])
        spent[f] = _orthonormalise(directions[f], basis[f], a) <= SPENT
        any_spent |= spent[f]
    return any_spent


@kernel
def _absorb(
    weights: Array,
    x_loadings: Array,
    y_loadings: Array,
    ranks: Array,
    basis: Array,
    cross: Array,
    directions: Array,
    images: Array,
    noise: Array,
    a: int,
) -> None:
    """Record component a, and deflate the cross-products by its loading."""
    for f in range(len(cross)):
        direction, axis = directions[f], basis[f, a]
        squares, floor = _dot(direction, images[f]), 0.0
        for j in range(len(noise)):
            floor += noise[j] * direction[j] * direction[j]
        if ranks[f] < a or not squares > floor:
            continue
        ranks[f] += 1
        largest = 0.0
        for c in range(cross.shape[1]):
            y_loadings[f, a, c] = loading = _dot(cross[f, c], direction)
            if abs(loading) > abs(largest) * (1 + 1e-11):
                largest = loading
        factor = squares**-0.5 if largest >= 0 else -(squares**-0.5)
        _set(weights[f, a], factor, direction)
        _set(x_loadings[f, a], factor, images[f])
        _set(axis, factor, images[f])
        _orthonormalise(axis, basis[f], a)
        for c in range(cross.shape[1]):
            y_loadings[f, a, c] *= factor
            _add(cross[f, c], -_dot(cross[f, c], axis), axis)


def _dominant_mixtures(cross: Array) -> Array:
    """For each problem, the unit mixture of responses that has the greatest covariance with X."""
    if cross.shape[1] <= cross.shape[2]:
        return np.ascontiguousarray(np.linalg.eigh(cross @ cross.mT)[1][:, :, -1])
    mixtures = (cross @ np.linalg.eigh(cross.mT @ cross)[1][:, :, -1:])[:, :, 0]
    lengths = np.linalg.norm(mixtures, axis=1, keepdims=True)
    return mixtures / np.where(lengths > 0, lengths, 1.0)
