"""Partial least squares regression, with MATLAB's options and results."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvgen.data.checks import as_matrix, require_choice, require_finite, require_whole
from mvgen.data.folds import partitions
from mvgen.data.frames import Names, in_row_order, row_labels
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.linalg.passes import Rows
from mvgen.linalg.threads import serial_blas, split_evenly
from mvgen.matlab.results import Result, Struct
from mvgen.solvers.crossval import fit_and_validate
from mvgen.solvers.pls import Regression, component_count


@dataclass(frozen=True, repr=False, eq=False)
class PLSStats(Struct):
    w: Array
    t2: Array
    xresiduals: Array
    yresiduals: Array


@dataclass(frozen=True, repr=False, eq=False)
class PLSResult(Result):
    outputs = ("xl", "yl", "xs", "ys", "beta", "pctvar", "mse", "stats")

    xl: Array
    yl: Array
    xs: Array
    ys: Array
    beta: Array
    pctvar: Array
    mse: Array
    stats: PLSStats
    vip: Array
    """Each column's importance in the projection; their squares average 1."""
    regression: Regression
    """The float64 fit, from which `PLS.from_result` makes a step."""
    intercept: bool
    y_is_vector: bool
    names: Names | None
    response_names: Names | None


def plsregress(
    X: Any,
    Y: Any,
    ncomp: int | None = None,
    *,
    intercept: bool = True,
    cv: Any = "resubstitution",
    mcreps: int = 1,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> PLSResult:
    """`xl, yl, xs, ys, beta, pctvar, mse, stats` by SIMPLS, on centred but unscaled X and Y.

    ncomp: the number of components; by default as many as the shape of X allows.
    intercept: False centres nothing, and leaves the first row out of `beta`.
    cv: how `mse` is estimated. "resubstitution", a number of shuffled folds, `holdout(0.3)`,
        a scikit-learn splitter, or (train, test) pairs of row indices.
    mcreps: how often a random partition is drawn. seed: what decides the draws.
    n_jobs: the most folds to work on at once; None or -1 is one for each core.
    """
    Y = in_row_order(Y, row_labels(X), "Y")
    y_is_vector = np.ndim(Y) == 1
    (X, names), (Y, response_names) = as_matrix(X, "X"), as_matrix(Y, "Y")
    if len(X) != len(Y):
        raise InputError(f"X has {len(X)} rows, but Y has {len(Y)}")
    require_finite(Y, "Y", response_names)
    require_choice("intercept", intercept, (True, False))
    if ncomp is not None:
        require_whole("ncomp", ncomp, 1)
    k = component_count(len(X), X.shape[1], ncomp)
    rows = Rows(X, np.ascontiguousarray(Y, np.float64))
    assert rows.Y is not None
    repeats = partitions(cv, X, rows.Y, mcreps, seed)

    fit = fit_and_validate(rows, k, intercept, repeats, n_jobs, names)
    fit.warn_if_short()
    for_step: Any = replace(fit, scores=None), bool(intercept), y_is_vector, names, response_names
    with serial_blas(rows.large):
        return PLSResult(*_outputs(rows, fit, intercept), *for_step)


def _outputs(rows: Rows, fit: Regression, intercept: bool) -> tuple[Any, ...]:
    """MATLAB's eight and the VIP scores, in the type of X."""
    assert rows.Y is not None
    xs, distances, xresiduals = rows.project(
        fit.x_mean, fit.weights.T, fit.x_loadings, residuals=True, known=fit.scores
    )
    centred = rows.Y - fit.y_mean
    yresiduals = centred - xs @ fit.y_loadings
    if (mse := fit.mse) is None:
        mse = _training_mse(fit, distances.sum(), np.vdot(yresiduals, yresiduals))
    beta = fit.slopes
    if intercept:
        beta = np.vstack([fit.y_mean - fit.x_mean @ beta, beta])
    t2 = np.einsum("ij,ij,j->i", xs, xs, 1 / fit.score_variance)
    dtype, ys = rows.X.dtype, _y_scores(fit, xs, centred)
    xl, yl, w = (part.T.astype(dtype) for part in (fit.x_loadings, fit.y_loadings, fit.weights))
    others = (part.astype(dtype, copy=False) for part in (xs, ys, beta, fit.pctvar, mse))
    stats = (part.astype(dtype, copy=False) for part in (t2, xresiduals, yresiduals))
    return xl, yl, *others, PLSStats(w, *stats), fit.vip.astype(dtype)


def _training_mse(fit: Regression, x_left: float, y_left: float) -> Array:
    """Added up from the last residuals, since subtracting from the total would cancel."""
    pairs = (fit.x_loadings, x_left), (fit.y_loadings, y_left)
    steps = np.array([np.append(np.vecdot(rows, rows), left) for rows, left in pairs])
    return np.cumsum(steps[:, ::-1], axis=1)[:, ::-1] / fit.n_samples


def _y_scores(fit: Regression, xs: Array, centred: Array) -> Array:
    """`Y0 yl`, with each column made orthogonal to the earlier columns of `xs`."""
    ys = xs @ -np.triu(fit.y_loadings @ fit.y_loadings.T, 1)
    for part in split_evenly(len(ys), ys.size // 2**15):
        ys[part] += centred[part] @ fit.y_loadings.T
    return ys
