"""SIMPLS (de Jong 1993).

It needs of X only its cross-products with Y, and a way to multiply a vector by X'X. Whoever calls
it chooses that way to suit the shape of the data.
"""

from collections.abc import Callable

import numpy as np

from mvgen.linalg.eigen import signs_of
from mvgen.linalg.floats import Array
from mvgen.linalg.jit import cached, helper, kernel

SPENT = 1e-28  # of the first squared covariance: what is left is rounding
WEIGHTS, LOADINGS, BASIS = range(3)
RANK, UNIT, STAGE = range(3)
STARTING, MEASURING, SEARCHING = range(3)
NO_MATRIX, NO_VECTOR = np.empty((0, 0)), np.empty(0)

Scatter = tuple[Array, Array, Array, float]
"""X'X as `matrix + diag(vector) + sign * rows' rows`. Any of the three may be empty."""
Multiply = Callable[[Array, int], Array]
"""X'X times a unit direction. The last one that is tried for a component is its own."""
State = tuple[Array, Array, Array, Array, Array, Array, Array]
"""The factors, the Y loadings, Y'X, the noise, a direction, its image, and the progress."""


def simpls(
    cross: Array, scatter: Scatter | Multiply, noise: Array, k: int
) -> tuple[Array, Array, Array, int]:
    """Weights, X loadings and Y loadings, with a row for each component; and how many are not zero.

    `cross` is Y'X. It stops at a direction r whose scores' squares sum to `noise @ r**2` or less.
    """
    (m, p), cross = cross.shape, np.array(cross, order="C")
    if m > p:  # only p mixtures of the responses have any covariance with X
        mixtures, cross = np.linalg.qr(cross)
        weights, x_loadings, y_loadings, rank = simpls(cross, scatter, noise, k)
        y_loadings = y_loadings @ mixtures.T
        signs = signs_of(y_loadings.T)[:, None]
        return weights * signs, x_loadings * signs, y_loadings * signs, rank
    factors, y_loadings = np.zeros((3, k, p)), np.zeros((k, m))
    direction, image = np.empty((2, p))
    # For one response, None spares Numba the compiling of what several need.
    scratch, progress = None if m == 1 else np.empty((3, m, m)), np.zeros(3)
    state = factors, y_loadings, cross, noise, direction, image, progress
    if callable(scatter):
        while _advance(state, scratch):
            image[:] = scatter(direction, int(progress[RANK]))
    else:
        _run(state, scratch, scatter)
    return factors[WEIGHTS], factors[LOADINGS], y_loadings, int(progress[RANK])


@kernel
def _run(state: State, scratch: Array | None, scatter: Scatter) -> None:
    direction, image = state[4:6]
    matrix, diagonal, rows, sign = scatter
    while _advance(state, scratch):
        for j in range(len(image)):
            image[j] = diagonal[j] * direction[j] if len(diagonal) else 0.0
        for j in range(len(matrix)):
            image[j] += _dot(matrix[j], direction)
        _add_rows(image, rows, sign, direction)


@kernel
def _advance(state: State, scratch: Array | None) -> bool:
    """Use the image of the last direction under X'X, and set the next. False when all is done."""
    factors, y_loadings, cross, _, direction, image, progress = state
    a, basis = int(progress[RANK]), factors[BASIS]
    if progress[STAGE] == STARTING:
        progress[UNIT] = _rescale(cross)
    elif progress[STAGE] == SEARCHING:
        # Y is explained, but X is not: go on along an image, in which X is sure to vary.
        _set(direction, 1.0, image)
        _rescale(direction[None])
        _orthonormalise(direction, basis, a)
        progress[STAGE] = MEASURING
        return True
    elif _absorb(state, a):
        progress[RANK] = a = a + 1
        if a == len(y_loadings):
            return False
    else:
        return False
    if scratch is None:
        _set(direction, 1.0, cross[0])
    else:  # the direction of greatest covariance with any unit mixture of the responses
        mixture = _dominant_mixture(cross, scratch)
        _set(direction, mixture[0], cross[0])
        for c in range(1, len(cross)):
            _add(direction, mixture[c], cross[c])
    progress[STAGE] = MEASURING
    if _orthonormalise(direction, basis, a) <= SPENT:
        _scramble(direction, a)
        _orthonormalise(direction, basis, a)
        progress[STAGE] = SEARCHING
    return True


@helper
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@helper
def _add(total: Array, factor: float, b: Array) -> None:
    for j in range(len(b)):
        total[j] += factor * b[j]


@helper
def _set(result: Array, factor: float, b: Array) -> None:
    for j in range(len(b)):
        result[j] = factor * b[j]


@helper
def _rescale(values: Array) -> float:
    """Divide by the largest, so that no power of them can overflow, and return it."""
    largest = 1e-300
    for i in range(len(values)):
        for j in range(values.shape[1]):
            largest = max(largest, abs(values[i, j]))
    for i in range(len(values)):
        for j in range(values.shape[1]):
            values[i, j] /= largest
    return largest


@helper
def _add_rows(total: Array, rows: Array, sign: float, vector: Array) -> None:
    """`total += sign * rows.T @ (rows @ vector)`. Four rows at a time share each reading."""
    whole = len(rows) - len(rows) % 4
    for i in range(0, whole, 4):
        a, b, c, d = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        ta = tb = tc = td = 0.0
        for j in range(len(vector)):
            ta += a[j] * vector[j]
            tb += b[j] * vector[j]
            tc += c[j] * vector[j]
            td += d[j] * vector[j]
        ta, tb, tc, td = sign * ta, sign * tb, sign * tc, sign * td
        for j in range(len(vector)):
            total[j] += ta * a[j] + tb * b[j] + tc * c[j] + td * d[j]
    for i in range(whole, len(rows)):
        _add(total, sign * _dot(rows[i], vector), rows[i])


@helper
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
    factor = 1 / np.sqrt(left) if left > 0 else 0.0
    for j in range(len(vector)):
        vector[j] *= factor
    return left


@helper
def _scramble(vector: Array, seed: int) -> None:
    """A start that no structure in the data can cancel."""
    for j in range(len(vector)):
        turns = (seed + 1.0) * 0.6180339887498949 * (j + 1.0) * (j + 1.0)
        vector[j] = turns - np.floor(turns) - 0.5


@helper
def _dominant_mixture(cross: Array, scratch: Array) -> Array:
    """The leading left singular vector, by the power method. Whenever its steps have cost as much
    as squaring the matrix would, that is done, so that a narrow gap costs only its logarithm."""
    m = len(cross)
    power, square, mixture, image = scratch[0], scratch[1], scratch[2, 0], scratch[2, 1]
    _set_products(power, cross)
    _scramble(mixture, m)
    for _ in range(64):
        for _ in range(max(2, m // 2)):
            for c in range(m):
                image[c] = _dot(power[c], mixture)
            length, change = np.sqrt(_dot(image, image)) + 1e-300, 0.0
            for c in range(m):
                change = max(change, abs(image[c] / length - mixture[c]))
                mixture[c] = image[c] / length
            if change < 1e-15:
                return mixture
        _set_products(square, power)
        power, square = square, power
    return mixture


@helper
def _set_products(products: Array, rows: Array) -> None:
    """`rows @ rows.T`, up to a factor. Four rows at a time share each reading of the others."""
    end = len(rows) - 1
    for a in range(0, len(rows), 4):
        b, c, d = min(a + 1, end), min(a + 2, end), min(a + 3, end)
        for i in range(d + 1):
            ta = tb = tc = td = 0.0
            for j in range(rows.shape[1]):
                ta += rows[a, j] * rows[i, j]
                tb += rows[b, j] * rows[i, j]
                tc += rows[c, j] * rows[i, j]
                td += rows[d, j] * rows[i, j]
            for row, product in (a, ta), (b, tb), (c, tc), (d, td):
                products[row, i] = products[i, row] = product
    _rescale(products)


@cached(inline="always")  # a call would count references to all of the state
def _absorb(state: State, a: int) -> bool:
    """Record component a, and deflate the cross-products by its loading. False if it is noise."""
    factors, y_loadings, cross, noise, direction, image, progress = state
    squares, floor, largest = _dot(direction, image), 0.0, 0.0
    for j in range(len(noise)):
        floor += noise[j] * direction[j] * direction[j]
    if not squares > floor:
        return False
    for c in range(len(cross)):
        y_loadings[a, c] = loading = _dot(cross[c], direction)
        if abs(loading) > abs(largest) * (1 + 1e-11):
            largest = loading
    factor, axis = (1.0 if largest >= 0 else -1.0) / np.sqrt(squares), factors[BASIS, a]
    _set(factors[WEIGHTS, a], factor, direction)
    _set(factors[LOADINGS, a], factor, image)
    _set(axis, factor, image)
    _orthonormalise(axis, factors[BASIS], a)
    for c in range(len(cross)):
        y_loadings[a, c] *= factor * progress[UNIT]
        _add(cross[c], -_dot(cross[c], axis), axis)
    return True
