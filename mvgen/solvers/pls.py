"""Fitting PLS, for the function `plsregress` and the steps alike."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mvgen.data.checks import require_finite
from mvgen.data.frames import Names
from mvgen.errors import InputError, warn
from mvgen.linalg.floats import Array, too_large
from mvgen.linalg.jit import kernel
from mvgen.linalg.moments import Moments
from mvgen.linalg.passes import LARGE_CELLS, Rows, Source, accurate_root, read_once
from mvgen.linalg.threads import serial_blas
from mvgen.solvers.simpls import NO_MATRIX, NO_VECTOR, Multiply, Scatter, simpls

GRAM_NOISE = 1e-7  # scores this small a share of their columns' squares still have nine digits
DATA_NOISE = 1e-26


@dataclass(frozen=True)
class Regression:
    """A PLS model. Matrices have a row per component."""

    x_mean: Array
    y_mean: Array
    weights: Array
    x_loadings: Array
    y_loadings: Array
    rank: int
    """Components beyond this are zero."""
    n_samples: int
    x_squares: float
    y_squares: float
    score_variance: Array
    extent: Array | None
    """The mean, least and greatest value of each column of X, if they came free."""
    scores: Array | None = None
    """Those of the training rows, a column for each component, if they came free."""
    mse: Array | None = None
    """Of X and Y under cross-validation, for 0 to k components; NaN where a fold falls short."""

    @property
    def slopes(self) -> Array:
        return self.weights.T @ self.y_loadings

    @property
    def pctvar(self) -> Array:
        """The share of the variance of X (first row) and of Y that each component explains."""
        pairs = (self.x_loadings, self.x_squares), (self.y_loadings, self.y_squares)
        return np.array([np.vecdot(rows, rows) / (total or 1.0) for rows, total in pairs])

    @property
    def vip(self) -> Array:
        explained = np.vecdot(self.y_loadings, self.y_loadings)[: self.rank]
        squares = self.weights[: self.rank] ** 2
        shares = explained / (explained.sum() or 1.0)
        return np.sqrt(len(self.x_mean) * (shares / squares.sum(axis=1)) @ squares)

    def cut(self, k: int) -> "Regression":
        names = ("weights", "x_loadings", "y_loadings", "score_variance")
        first = {name: getattr(self, name)[:k].copy() for name in names}
        scores = None if self.scores is None else self.scores[:, :k].copy()
        return replace(self, rank=min(self.rank, k), scores=scores, **first)

    def warn_if_short(self) -> None:
        if self.mse is not None and np.isnan(self.mse[1, self.rank]):
            most = np.isfinite(self.mse[1, : self.rank]).sum() - 1
            warn(f"a fold of cv supports only {most} components, so the error is NaN beyond that")
        if self.rank < len(self.weights):
            warn(
                f"PLS stops at rank {self.rank}, as nothing more in X bears on Y: "
                f"the rest of the {len(self.weights)} components are zero"
            )


@dataclass(frozen=True)
class _Columns:
    """What SIMPLS needs to know of [X Y]. Squares are about the mean, or else about zero."""

    n: int
    mean: Array
    squares: Array
    intercept: bool
    precision: float
    bounds: Array | None = None

    def fit(
        self, cross: Array, scatter: Scatter | Multiply, k: int, gram: bool = False
    ) -> Regression:
        n, p = self.n, cross.shape[1]
        centre = self.mean if self.intercept else np.zeros_like(self.mean)
        x_mean, y_mean, squares = centre[:p], centre[p:], self.squares[:p]
        noise = rounding_noise(squares, x_mean, n, self.precision)
        if gram:
            noise += GRAM_NOISE * squares
        weights, x_loadings, y_loadings, rank = simpls(cross, scatter, noise, k)
        variance = np.full(k, 1 / (n - 1))
        if not self.intercept:
            variance *= 1 - n * (weights @ self.mean[:p]) ** 2
            variance[variance <= 1e-14 / n] = np.inf
        variance[rank:] = np.inf
        extent = None if self.bounds is None else np.vstack([self.mean[:p], self.bounds[:, :p]])
        totals = float(squares.sum()), float(self.squares[p:].sum())
        return Regression(
            x_mean, y_mean, weights, x_loadings, y_loadings, rank, n, *totals, variance, extent
        )


def rounding_noise(squares: Array, centre: Array, n: int, precision: float) -> Array:
    """The sum of squares that rounding alone, of the readings or in the fit, gives each column."""
    widest = max(1, len(squares) / n)  # among many columns, the noise has directions to choose from
    return widest * precision**2 * (squares + n * centre**2) + DATA_NOISE * squares.sum()


def component_count(n: int, p: int, wanted: int | None = None) -> int:
    """Those wanted, or else as many as the shape allows."""
    most = min(n - 1, p)
    if most < 1:
        raise InputError("PLS needs at least 2 rows")
    if wanted is not None and wanted > most:
        raise InputError(f"{wanted} components are too many: {n} rows and {p} columns allow {most}")
    return int(wanted or most)


def fit_regression(rows: Rows, k: int, intercept: bool, names: Names | None = None) -> Regression:
    """By whichever route suits the shape. `rows.Y` is finite float64."""
    assert rows.Y is not None
    n, p, m = len(rows), rows.X.shape[1], rows.Y.shape[1]
    mostly_y = m > p and m * m > 16 * k * p  # Y'Y, which is of no use, would be most of the work
    with np.errstate(all="ignore"), serial_blas(rows.large):
        if mostly_y or not rows.large:
            fit = _fit_copy(rows, k, intercept)
        elif n <= p or _streams(rows, k):
            fit = _fit_streaming(rows.pick(slice(None)), k, intercept)
        elif (moments := rows.moments()).finite:
            fit = fit_moments(moments, rows.total, p, k, intercept, rows.precision)
        else:
            fit = None
    if fit is None:
        require_finite(rows.X, "X", names)
        raise too_large("X or Y")
    return fit


def _streams(rows: Rows, k: int) -> bool:
    """Whether reading tall rows for each component is possible in place, and beats X'X."""
    assert rows.Y is not None
    readings = (k if rows.X.flags.c_contiguous else 2 * k) + rows.Y.shape[1] / 3
    return rows.index is None and rows.X.flags.forc and rows.X.shape[1] > 30 * readings - 15


def fit_moments(
    moments: Moments, source: Source, p: int, k: int, intercept: bool, precision: float
) -> Regression:
    """From the summary of [X Y], where X has p columns that were rounded to `precision`.

    The rows are visited again only if a component is too faint for cross-products to show.
    """
    origin = None if intercept else np.zeros(len(moments.origin))
    n, scatter = moments.count, moments.scatter_about(origin)
    columns = _Columns(n, moments.mean, scatter.diagonal(), intercept, precision, moments.bounds)
    products = scatter[:p, :p].copy(), NO_VECTOR, NO_MATRIX, 1.0
    fit = columns.fit(scatter[p:, :p], products, k, gram=True)
    if fit.rank == k:
        return fit
    root = accurate_root(source, moments, origin)
    X, Y = root[:, :p].copy(), root[:, p:]
    return columns.fit(Y.T @ X, (NO_MATRIX, NO_VECTOR, X, 1.0), k)


def _fit_copy(rows: Rows, k: int, intercept: bool) -> Regression | None:
    rows = rows if rows.index is None else rows.pick(slice(None))
    assert rows.Y is not None
    X, Y, (n, p) = np.array(rows.X, np.float64, order="C"), rows.Y, rows.X.shape
    mean, squares = np.zeros((2, p + Y.shape[1]))
    centre_columns(X, intercept, mean[:p], squares[:p])
    if Y.size > LARGE_CELLS:
        reading = read_once(Y, X, intercept)
        cross, mean[p:], squares[p:] = reading.products.T, reading.mean, reading.squares
    else:
        centre_columns(Y := Y.copy(), intercept, mean[p:], squares[p:])
        cross = Y.T @ X
    if not math.isfinite(squares.sum()):
        return None
    columns = _Columns(n, mean, squares, intercept, rows.precision)
    return columns.fit(cross, (NO_MATRIX, NO_VECTOR, X, 1.0), k)


@kernel
def centre_columns(X: Array, wanted: bool, mean: Array, squares: Array) -> None:
    """In place, if wanted. `mean` and `squares` are zero at first; a constant's mean is exact."""
    n, p = X.shape
    for i in range(1, n):
        for j in range(p):
            squares[j] += X[i, j] - X[0, j]
    for j in range(p):
        mean[j], squares[j] = X[0, j] + squares[j] / n, 0.0
    for i in range(n):
        for j in range(p):
            X[i, j] = cell = X[i, j] - mean[j] if wanted else X[i, j]
            squares[j] += cell * cell


def _fit_streaming(rows: Rows, k: int, intercept: bool) -> Regression | None:
    """A reading of X for each component, which beats X'X when the columns are many."""
    from mvgen.linalg.matvec import Multiplier, in_reading_order

    X, Y, (n, p) = in_reading_order(rows.X, k), np.array(rows.Y, order="C"), rows.X.shape
    mean, squares = np.zeros((2, p + Y.shape[1]))
    centre_columns(Y, intercept, mean[p:], squares[p:])
    reading = read_once(X, Y, intercept)
    mean[:p], squares[:p] = reading.mean, reading.squares
    if not math.isfinite(squares.sum()):
        return None
    columns = _Columns(n, mean, squares, intercept, rows.precision, reading.bounds)
    multiplier = Multiplier(X, mean[:p] if intercept else np.zeros(p), k)
    fit = columns.fit(reading.products, multiplier, k)
    return replace(fit, scores=multiplier.scores(fit.weights))
