"""Cross-validation in which a fold's X'X is that of all the rows, less the products of its own.

PLS gives the same answers on any rotation of X. Wide data are therefore first written in as many
coordinates as they have rows; and for many folds, on their principal axes, where X'X is diagonal
and a fold costs only as much as its test rows.
"""

from itertools import chain

import numpy as np

from mvgen.data.folds import Fold
from mvgen.linalg.eigen import PARTIAL_ORDER
from mvgen.linalg.floats import Array
from mvgen.linalg.jit import kernel
from mvgen.linalg.passes import Rows, in_row_space, row_products
from mvgen.linalg.threads import map_threads, serial_blas, split_evenly
from mvgen.solvers.pca import Method, fit_components
from mvgen.solvers.pls import GRAM_NOISE, centre_columns, rounding_noise
from mvgen.solvers.simpls import NO_MATRIX, NO_VECTOR, simpls

THREAD_FLOPS = 3e5  # a smaller fold would spend its time waiting for the interpreter

Coordinates = tuple[Array, Array, Array, Array]
"""Centred rows, X'X as a matrix or else as a diagonal, and the noise in each column."""


def downdated_errors(
    errors: Array, rows: Rows, folds: list[Fold], intercept: bool, n_jobs: int | None
) -> list[Fold]:
    """Add the errors of those folds for which this pays and is accurate, and return the others."""
    (n, p), k = rows.X.shape, errors.shape[1] - 1
    order = min(n, p)
    # Rough costs in nanoseconds.
    refitting = 0.1 * (k + 10) * n * p + 1.5e5
    products = (0.007 * order + 1) * n * p + 1e5
    rotating = 0.12 * order**3 + 50 * order**2 + 0.02 * n * order**2 + 3e5
    multiplying = 0.08 * k * order**2
    if len(folds) * refitting < products + min(rotating, len(folds) * multiplying):
        return folds
    with serial_blas(rows.large and order < 2 * PARTIAL_ORDER):
        Y = _centred(np.asarray(rows.Y), intercept)[0]
        shrunk = in_row_space(rows, intercept) if n < p else rows.X
        source = rows if shrunk is None else Rows(shrunk)
        if shrunk is not None and len(folds) * multiplying < rotating:
            folds = _add_folds(errors, _as_given(source, intercept), Y, folds, intercept, n_jobs)
        if len(folds) * refitting > rotating:
            folds = _add_folds(errors, _rotated(source, intercept), Y, folds, intercept, n_jobs)
    return folds


def _centred(matrix: Array, intercept: bool) -> tuple[Array, Array, Array]:
    matrix = np.array(matrix, np.float64, order="C")
    mean, squares = np.zeros((2, matrix.shape[1]))
    centre_columns(matrix, intercept, mean, squares)
    return matrix, mean, squares


def _as_given(rows: Rows, intercept: bool) -> Coordinates:
    X, mean, squares = _centred(rows.X, intercept)
    noise = rounding_noise(squares, mean, len(X), rows.precision) + GRAM_NOISE * squares
    return X, row_products(X.T), NO_VECTOR, noise


def _rotated(rows: Rows, intercept: bool) -> Coordinates:
    fit = fit_components(rows.X, Method(centered=intercept))[0]
    squares, shares = fit.latent * fit.dof, fit.coeff**2
    noise = rounding_noise(shares @ squares, fit.mean, len(rows), rows.precision) @ shares
    real = squares > noise
    X = _centred(rows.project(fit.mean, fit.coeff[:, real]).scores, intercept)[0]
    return X, NO_MATRIX, squares[real], (noise + GRAM_NOISE * squares)[real]


def _add_folds(
    errors: Array,
    coordinates: Coordinates,
    Y: Array,
    folds: list[Fold],
    intercept: bool,
    n_jobs: int | None,
) -> list[Fold]:
    X, matrix, diagonal, noise = coordinates
    if not (k := min(errors.shape[1] - 1, X.shape[1])):
        return folds
    all_cross, y_squares = Y.T @ X, np.einsum("ij,ij->j", Y, Y)

    def run(part: slice) -> tuple[Array, list[Fold]]:
        """A fold is left undone if its test rows hold so nearly all of some variation, in X or
        in Y, that subtracting them leaves only rounding."""
        sums, undone, cross = np.zeros((2, k + 1)), [], np.empty_like(all_cross)
        for fold in folds[part]:
            test_x, lost_x = _test_and_lost_rows(X, fold.test, bool(intercept))
            test_y, lost_y = _test_and_lost_rows(Y, fold.test, bool(intercept))
            if _downdate(cross, all_cross, lost_x, lost_y, y_squares):
                *factors, rank = simpls(cross, (matrix, diagonal, lost_x, -1.0), noise, k)
                if rank == k:
                    add_errors(sums, test_x, test_y, *factors)
                    continue
            undone.append(fold)
        return sums, undone

    n_tests = sum(len(fold.test) for fold in folds)
    flops = k * (matrix.size + 4 * (k + n_tests / len(folds)) * X.shape[1])
    parts = split_evenly(len(folds), 32 if flops > THREAD_FLOPS else 1)
    sums, undone = zip(*map_threads(run, parts, n_jobs), strict=True)
    errors[:, : k + 1] += np.sum(sums, axis=0)
    left = list(chain.from_iterable(undone))
    if len(left) < len(folds):
        errors[:, k + 1 :] = np.nan
    return left


@kernel
def _test_and_lost_rows(X: Array, test: Array, intercept: bool) -> tuple[Array, Array]:
    """The test rows about their fold's mean, and the rows whose products the fold lacks: the test
    rows, and last the row whose product moves the others to their own mean."""
    size, p = len(test), X.shape[1]
    centred, lost = np.empty((size, p)), np.empty((size + 1, p))
    share = 1 / np.sqrt(len(X) - size) if intercept else 0.0
    for j in range(p):
        lost[size, j] = 0.0
    for i in range(size):
        for j in range(p):
            lost[i, j] = cell = X[test[i], j]
            lost[size, j] += share * cell
    for i in range(size):
        for j in range(p):
            centred[i, j] = lost[i, j] + share * lost[size, j]
    return centred, lost


@kernel
def _downdate(cross: Array, whole: Array, lost_x: Array, lost_y: Array, y_squares: Array) -> bool:
    """Set the fold's Y'X. False if too little is left of some response."""
    for c in range(len(cross)):
        left = y_squares[c]
        for j in range(cross.shape[1]):
            cross[c, j] = whole[c, j]
        for i in range(len(lost_x)):
            left -= lost_y[i, c] * lost_y[i, c]
            for j in range(cross.shape[1]):
                cross[c, j] -= lost_y[i, c] * lost_x[i, j]
        if left < GRAM_NOISE * y_squares[c]:
            return False
    return True


@kernel
def add_errors(
    errors: Array, X: Array, Y: Array, weights: Array, x_loadings: Array, y_loadings: Array
) -> None:
    """Take one component after another out of centred test rows, in place."""
    k = len(weights)
    for i in range(len(X)):
        score = 0.0
        for a in range(k + 1):
            last, following = max(a - 1, 0), min(a, k - 1)
            x_squares = y_squares = next_score = 0.0
            for j in range(X.shape[1]):
                X[i, j] = left = X[i, j] - score * x_loadings[last, j]
                x_squares += left * left
                next_score += left * weights[following, j]
            for c in range(Y.shape[1]):
                Y[i, c] = left = Y[i, c] - score * y_loadings[last, c]
                y_squares += left * left
            errors[0, a] += x_squares
            errors[1, a] += y_squares
            score = next_score
