"""Cross-validated errors of PLS, without starting afresh for every fold where that can be avoided.

Errors come as sums of squares: a row for X and one for Y, a column for 0 to k components.
"""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from mvgen.data.checks import require_whole
from mvgen.data.folds import Fold
from mvgen.data.frames import Names
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.linalg.moments import Moments
from mvgen.linalg.passes import Rows
from mvgen.linalg.threads import map_threads, serial_blas
from mvgen.solvers.downdating import add_errors, downdated_errors
from mvgen.solvers.pls import Regression, fit_moments, fit_regression

CLEAR_ERROR = 1e-6  # of the total squares: an error found by subtraction still has nine digits


def fit_and_validate(
    rows: Rows,
    k: int,
    intercept: bool,
    repeats: list[list[Fold]],
    n_jobs: int | None,
    names: Names | None,
) -> Regression:
    """The fit to all the rows, with its `mse` if there are folds."""
    if (n_jobs := None if n_jobs == -1 else n_jobs) is not None:
        require_whole("n_jobs", n_jobs, 1)
    if not repeats:
        return fit_regression(rows, k, intercept, names)
    (n, p), folds = rows.X.shape, [fold for repeat in repeats for fold in repeat]
    fewest = min(n - len(fold.test) if fold.train is None else len(fold.train) for fold in folds)
    supported = min(k, fewest - 1)
    if supported < 1:
        raise InputError("cv leaves a fold fewer than 2 rows to train on")
    fit, errors = None, np.zeros((2, supported + 1))
    if rows.large and all(_in_tall_pieces(repeat, n, p) for repeat in repeats):
        with serial_blas(), np.errstate(all="ignore"):
            for repeat in repeats:
                pieces = map_threads(
                    lambda f: replace(rows, index=f.test).moments(), repeat, n_jobs
                )
                others, whole = _leave_each_out(pieces)
                if fit is None and whole.finite:
                    fit = fit_moments(whole, rows.total, p, k, intercept, rows.precision)
                fit = fit or fit_regression(rows, k, intercept, names)  # this names the bad cell
                for fold, test, training in zip(repeat, pieces, others, strict=True):
                    errors += _by_moments(rows, fold, training, test, supported, intercept)
    else:
        fit, pending = fit_regression(rows, k, intercept, names), folds
        if all(fold.train is None for fold in folds):
            pending = downdated_errors(errors, rows, folds, intercept, n_jobs)
        for fold in pending:
            refit = fit_regression(_training_rows(rows, fold), supported, intercept)
            errors += _test_errors(rows, fold, refit)
    assert fit is not None
    mse = np.full((2, k + 1), np.nan)
    mse[:, : supported + 1] = errors / sum(len(fold.test) for fold in folds)
    return replace(fit, mse=mse)


def _training_rows(rows: Rows, fold: Fold) -> Rows:
    return replace(rows, index=fold.training_rows(len(rows)))


def _in_tall_pieces(folds: list[Fold], n: int, p: int) -> bool:
    """Whether the test sets divide the rows among them, and each is larger than its summary."""
    sizes = [len(fold.test) for fold in folds]
    if sum(sizes) != n or min(sizes) < max(4 * p, n // 100):
        return False
    uses = np.bincount(np.concatenate([fold.test for fold in folds]))
    return len(folds) > 1 and uses.max() == 1 and all(fold.train is None for fold in folds)


def _leave_each_out(pieces: list[Moments]) -> tuple[list[Moments], Moments]:
    """For each piece the merger of the others, found without subtracting; and that of them all."""
    before = list(accumulate(pieces, Moments.__add__))
    after = list(accumulate(pieces[:0:-1], Moments.__add__))[::-1]
    return [after[0], *map(Moments.__add__, before, after[1:]), before[-2]], before[-1]


def _by_moments(
    rows: Rows, fold: Fold, training: Moments, test: Moments, k: int, intercept: bool
) -> Array:
    """The test rows' summary gives their errors too, unless those are lost in its rounding."""
    p = rows.X.shape[1]
    fit = fit_moments(training, _training_rows(rows, fold).total, p, k, intercept, rows.precision)
    scatter = test.scatter_about(np.append(fit.x_mean, fit.y_mean))
    with_scores = fit.weights @ scatter[:p]
    among_scores, errors = with_scores[:, :p] @ fit.weights.T, []
    for loadings, columns in (fit.x_loadings, slice(p)), (fit.y_loadings, slice(p, None)):
        overlaps = among_scores * (loadings @ loadings.T)
        gains = 2 * np.vecdot(with_scores[:, columns], loadings)
        gains -= 2 * np.tril(overlaps, -1).sum(axis=1) + overlaps.diagonal()
        errors.append(scatter.diagonal()[columns].sum() - np.cumsum([0, *gains]))
    if fit.rank == k and all(path.min() > CLEAR_ERROR * path[0] for path in errors):
        return np.array(errors)
    return _test_errors(rows, fold, fit)


def _test_errors(rows: Rows, fold: Fold, fit: Regression) -> Array:
    errors = np.zeros((2, len(fit.weights) + 1))
    for block in replace(rows, index=fold.test).blocks():
        assert block.Y is not None
        X = np.subtract(block.X, fit.x_mean, order="C")
        Y = np.subtract(block.Y, fit.y_mean, order="C")
        add_errors(errors, X, Y, fit.weights, fit.x_loadings, fit.y_loadings)
    errors[:, fit.rank + 1 :] = np.nan
    return errors
