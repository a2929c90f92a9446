"""Cross-validated errors of PLS, without starting afresh for every fold where that can be avoided.

Errors come as sums of squares: a row for X and one for Y, a column for 0 to k components.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby

import numpy as np

from mvgen.algorithms.checks import Array, require_whole, warn
from mvgen.algorithms.components import Method, fit_components
from mvgen.algorithms.moments import Moments
from mvgen.algorithms.partitions import Fold
from mvgen.algorithms.regression import (
    GRAM_NOISE,
    Regression,
    fit_moments,
    fit_regression,
    rounding_noise,
)
from mvgen.algorithms.rows import Rows
from mvgen.algorithms.simpls import kernel, simpls
from mvgen.algorithms.spectrum import Keep
from mvgen.algorithms.threads import map_threads
from mvgen.errors import InputError

BATCH_CELLS = 2**17


def cross_validated_mse(
    rows: Rows, repeats: list[list[Fold]], k: int, intercept: bool, n_jobs: int | None
) -> Array:
    """Pooled over every test row. NaN for a number of components that some fold cannot support."""
    if (n_jobs := None if n_jobs == -1 else n_jobs) is not None:
        require_whole("n_jobs", n_jobs, 1)
    (n, p), folds = rows.X.shape, [fold for repeat in repeats for fold in repeat]
    supported = min(k, min(fold.training_size(n) for fold in folds) - 1)
    if supported < 1:
        raise InputError("cv leaves a fold fewer than 2 rows to train on")
    complements = all(fold.train is None for fold in folds)
    if rows.large and complements and all(_in_tall_pieces(repeat, n, p) for repeat in repeats):
        parts = [
            part for r in repeats for part in _by_moments(rows, r, supported, intercept, n_jobs)
        ]
    elif complements and _rotation_pays(n, p, k, len(folds)):
        parts = _Rotated(rows, intercept).errors(folds, supported, n_jobs)
    else:
        parts = [_by_refit(rows, fold, supported, intercept) for fold in folds]
    mse = np.full((2, k + 1), np.nan)
    mse[:, : supported + 1] = np.sum(parts, axis=0) / sum(len(fold.test) for fold in folds)
    return mse


def warn_if_unsupported(mse: Array) -> None:
    if np.isnan(mse[1, -1]):
        most = np.isfinite(mse[1]).sum() - 1
        warn(f"a fold of cv supports only {most} components, so the error is NaN beyond that")


def _in_tall_pieces(folds: list[Fold], n: int, p: int) -> bool:
    """Whether the test sets divide the rows among them, and each is larger than its summary."""
    sizes = [len(fold.test) for fold in folds]
    if sum(sizes) != n or min(sizes) < max(2 * p, n // 100):
        return False
    return bool(np.bincount(np.concatenate([fold.test for fold in folds])).max() == 1)


def _rotation_pays(n: int, p: int, k: int, n_folds: int) -> bool:
    """Both costs are in nanoseconds, roughly."""
    order = min(n, p)
    rotating = 0.03 * n * p * order + 0.12 * order**3 + 50 * order**2 + 2e5
    return rotating < n_folds * (0.15 * (k + 10) * n * p + 1e4 * (k + 10))


def _by_refit(rows: Rows, fold: Fold, k: int, intercept: bool) -> Array:
    training = replace(rows, index=fold.training_rows(len(rows)))
    return _test_errors(rows, fold, fit_regression(training, k, intercept))


def _by_moments(
    rows: Rows, folds: list[Fold], k: int, intercept: bool, n_jobs: int | None
) -> list[Array]:
    """One pass summarises every test set, and each training set is a merger of the others."""
    pieces = map_threads(lambda fold: replace(rows, index=fold.test).moments(), folds, n_jobs)
    before = list(accumulate(pieces[:-1], Moments.__add__))
    after = list(accumulate(pieces[:0:-1], Moments.__add__))[::-1]
    merged = [after[0], *map(Moments.__add__, before, after[1:]), before[-1]]
    p, precision = rows.X.shape[1], float(np.finfo(rows.X.dtype).eps)

    def run(task: tuple[Fold, Moments]) -> Array:
        fold, moments = task
        training = replace(rows, index=fold.training_rows(len(rows)))
        return _test_errors(rows, fold, fit_moments(moments, training, p, k, intercept, precision))

    return map_threads(run, zip(folds, merged, strict=True), n_jobs)


def _test_errors(rows: Rows, fold: Fold, fit: Regression) -> Array:
    errors = np.zeros((1, 2, len(fit.weights) + 1))
    factors = fit.weights[None], fit.x_loadings[None], fit.y_loadings[None]
    for block in replace(rows, index=fold.test).blocks(BATCH_CELLS):
        assert block.Y is not None
        X, Y = (
            np.subtract(block.X, fit.x_mean, order="C"),
            np.subtract(block.Y, fit.y_mean, order="C"),
        )
        _add_errors(errors, X[None], Y[None], *factors)
    errors[0, :, fit.rank + 1 :] = np.nan
    return errors[0]


@kernel
def _add_errors(
    errors: Array, X: Array, Y: Array, weights: Array, x_loadings: Array, y_loadings: Array
) -> None:
    """For each fold, take one component after another out of its centred test rows, in place."""
    k = weights.shape[1]
    for f in range(len(X)):
        for i in range(X.shape[1]):
            score = 0.0
            for a in range(k + 1):
                last, following = max(a - 1, 0), min(a, k - 1)
                x_squares = y_squares = next_score = 0.0
                for j in range(X.shape[2]):
                    X[f, i, j] = left = X[f, i, j] - score * x_loadings[f, last, j]
                    x_squares += left * left
                    next_score += left * weights[f, following, j]
                for c in range(Y.shape[2]):
                    Y[f, i, c] = left = Y[f, i, c] - score * y_loadings[f, last, c]
                    y_squares += left * left
                errors[f, 0, a] += x_squares
                errors[f, 1, a] += y_squares
                score = next_score


class _Rotated:
    """The rows on the principal axes of X, where PLS gives the same answers.

    There X'X is diagonal, and a fold's is that diagonal less the products of its test rows. So a
    fold costs as much as its test rows, however many rows train it.
    """

    def __init__(self, rows: Rows, intercept: bool) -> None:
        assert rows.Y is not None
        self.rows, self.intercept = rows, intercept
        fit = fit_components(rows.X, Method(centered=intercept), Keep())[0]
        squares = fit.latent * fit.dof
        precision = float(np.finfo(rows.X.dtype).eps)
        noise = (
            rounding_noise(fit.coeff**2 @ squares, fit.mean, len(rows), precision) @ fit.coeff**2
        )
        real = squares > noise
        self.squares, self.noise = squares[real], (noise + GRAM_NOISE * squares)[real]
        self.X = Rows(rows.X).project(fit.mean, fit.coeff[:, real]).scores
        self.Y = rows.Y - rows.Y[0] if intercept else rows.Y
        if intercept:
            self.X -= self.X.mean(axis=0)
            self.Y -= self.Y.mean(axis=0)
        self.cross, self.y_squares = self.Y.T @ self.X, np.sum(self.Y**2, axis=0)

    def errors(self, folds: list[Fold], k: int, n_jobs: int | None) -> list[Array]:
        reach = min(k, len(self.squares))
        if not reach:
            return [_by_refit(self.rows, fold, k, self.intercept) for fold in folds]
        parts = map_threads(lambda batch: self._run(batch, reach), self._batches(folds, k), n_jobs)
        return [np.pad(part, ((0, 0), (0, k - reach)), constant_values=np.nan) for part in parts]

    def _batches(self, folds: list[Fold], k: int) -> Iterator[list[Fold]]:
        """Folds of one size, as many as fit in the cache together."""
        for size, group in groupby(sorted(folds, key=_size), _size):
            same = list(group)
            step = max(1, BATCH_CELLS // (len(self.squares) * (k + size + len(self.cross))))
            yield from (same[start : start + step] for start in range(0, len(same), step))

    def _run(self, folds: list[Fold], k: int) -> Array:
        tests = np.array([fold.test for fold in folds])
        (X, lost_x), (Y, lost_y) = self._split(self.X[tests]), self._split(self.Y[tests])

        def times(directions: Array) -> Array:
            return directions * self.squares - ((lost_x @ directions[:, :, None]).mT @ lost_x)[:, 0]

        *factors, ranks = simpls(self.cross - lost_y.mT @ lost_x, times, self.noise, k)
        errors = np.zeros((len(folds), 2, k + 1))
        _add_errors(errors, X, Y, *factors)
        # Subtraction leaves only rounding when the test rows hold nearly all of some variation.
        y_left = self.y_squares - np.sum(lost_y**2, axis=1)
        for f in np.flatnonzero((ranks < k) | (y_left < GRAM_NOISE * self.y_squares).any(axis=1)):
            errors[f] = _by_refit(self.rows, folds[f], k, self.intercept)
        return errors.sum(axis=0)

    def _split(self, tests: Array) -> tuple[Array, Array]:
        """The test rows about their fold's mean, and the rows whose products the fold lacks."""
        if not self.intercept:
            return tests.copy(), tests
        n_train = len(self.X) - tests.shape[1]
        mean = tests.sum(axis=1, keepdims=True) / -n_train
        return tests - mean, np.concatenate([tests, np.sqrt(n_train) * mean], axis=1)


def _size(fold: Fold) -> int:
    return len(fold.test)
