"""Each row's scores given its observed cells: the pass over the data that EM and ALS share.

Row i solves (W'W over its observed cells + noise) x = W'd. The matrices of a whole block are one
product of its mask with the outer products of W's rows. They are kept as packed triangles with
the rows along the last axis, so that one instruction works on several rows' systems.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mvgen.data.checks import require_room
from mvgen.linalg.floats import Array
from mvgen.linalg.jit import helper, kernel
from mvgen.linalg.threads import map_threads, split_evenly

BLOCK_CELLS = 2**16
LEAST_HEIGHT = 128
MOST_PARTIAL_CELLS = 2**18  # in the partial sums of all the tasks together


class Gaussian(NamedTuple):
    """A row is `mean + loadings @ x` for standard normal x, plus noise of this variance."""

    mean: Array
    loadings: Array
    noise: float


class Posterior(NamedTuple):
    rows: slice
    seen: Array
    """1 in the observed cells, and 0 in the gaps."""
    residuals: Array
    """0 in the gaps."""
    scores: Array
    """A column for each row, and a last row of ones that stands for the mean."""
    inverses: Array
    """The packed inverse of each row's matrix."""
    log_determinant: float


def sum_over_blocks(
    terms: Callable[[Posterior], Sequence[Any]], X: Array, model: Gaussian
) -> Sequence[Any]:
    """Each of the terms, added up over all the blocks in an order that the shape alone decides."""
    mean, loadings, noise = model
    p, k = loadings.shape
    require_room(p * k * k, f"fitting {k} components around gaps")
    outer = outer_products(loadings.T)
    height = max(LEAST_HEIGHT, BLOCK_CELLS // max(p, k * k // 2))
    blocks = split_evenly(len(X), -(-len(X) // height))

    def solve(rows: slice) -> Posterior:
        cells = np.subtract(X[rows], mean, order="C")
        seen = np.empty_like(cells)
        _open_gaps(cells, seen)
        matrices, scores = outer @ seen.T, np.ones((k + 1, len(cells)))
        pivots = np.empty((k, len(cells)))
        _solve(matrices, loadings.T @ cells.T, noise, pivots, scores)
        residuals = scores[:k].T @ loadings.T
        _subtract_from(residuals, cells, seen)
        return Posterior(rows, seen, residuals, scores, matrices, -2 * float(np.log(pivots).sum()))

    def add(totals: Sequence[Any], more: Sequence[Any]) -> Sequence[Any]:
        return list(map(operator.iadd, totals, more))

    def run(part: slice) -> Sequence[Any]:
        return reduce(add, (terms(solve(rows)) for rows in blocks[part]))

    n_parts = min(8, max(2, MOST_PARTIAL_CELLS // (p * k * k)))
    return reduce(add, map_threads(run, split_evenly(len(blocks), n_parts)))


def outer_products(scores: Array) -> Array:
    """The packed outer product of each column with itself."""
    packed = np.empty((len(scores) * (len(scores) + 1) // 2, scores.shape[1]))
    for i, row in enumerate(scores):
        np.multiply(scores[: i + 1], row, out=packed[i * (i + 1) // 2 :][: i + 1])
    return packed


def unpacked(packed: Array, k: int) -> Array:
    """Symmetric k x k matrices from packed triangles along the last axis."""
    place = np.zeros((k, k), np.intp)
    place[np.tril_indices(k)] = np.arange(k * (k + 1) // 2)
    return packed[..., np.maximum(place, place.T)]


@kernel
def _open_gaps(cells: Array, seen: Array) -> None:
    for i in range(len(cells)):
        for j in range(cells.shape[1]):
            value = cells[i, j]
            seen[i, j] = 1.0 if value == value else 0.0
            cells[i, j] = value if value == value else 0.0


@kernel
def _subtract_from(fitted: Array, cells: Array, seen: Array) -> None:
    for i in range(len(cells)):
        for j in range(cells.shape[1]):
            fitted[i, j] = cells[i, j] - fitted[i, j] * seen[i, j]


@helper
def _add_product(total: Array, sign: float, a: Array, b: Array) -> None:
    for row in range(len(total)):
        total[row] += sign * a[row] * b[row]


@helper
def _scale(values: Array, sign: float, factors: Array) -> None:
    for row in range(len(values)):
        values[row] *= sign * factors[row]


@helper
def _at(i: int, j: int) -> int:
    return i * (i + 1) // 2 + j


@kernel
def _solve(M: Array, right: Array, ridge: float, pivots: Array, scores: Array) -> None:
    """Solve (M + ridge) scores = right, and leave the inverse in M. `pivots` are reciprocals."""
    k, n = right.shape
    for i in range(k):  # M = L L', with the reciprocal of L's diagonal
        for j in range(i + 1):
            for c in range(j):
                _add_product(M[_at(i, j)], -1.0, M[_at(i, c)], M[_at(j, c)])
            if j < i:
                _scale(M[_at(i, j)], 1.0, pivots[j])
        for row in range(n):
            pivots[i, row] = M[_at(i, i), row] = 1 / np.sqrt(max(M[_at(i, i), row], 0.0) + ridge)
    for i in range(k):
        for j in range(i):
            _add_product(right[i], -1.0, M[_at(i, j)], right[j])
        _scale(right[i], 1.0, pivots[i])
    for i in range(k - 1, -1, -1):
        _scale(right[i], 1.0, pivots[i])
        for j in range(i):
            _add_product(right[j], -1.0, M[_at(i, j)], right[i])
        _scale(scores[i], 1.0, right[i])
    for i in range(k):  # L's inverse
        for j in range(i):
            _scale(M[_at(i, j)], 1.0, pivots[j])
            for c in range(j + 1, i):
                _add_product(M[_at(i, j)], 1.0, M[_at(i, c)], M[_at(c, j)])
            _scale(M[_at(i, j)], -1.0, pivots[i])
    for i in range(k):  # that inverse's transpose times itself
        for j in range(i + 1):
            _scale(M[_at(i, j)], 1.0, pivots[i])
            for c in range(i + 1, k):
                _add_product(M[_at(i, j)], 1.0, M[_at(c, i)], M[_at(c, j)])
