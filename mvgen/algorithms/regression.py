"""Fitting PLS, for the function `plsregress` and the steps alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mvgen.algorithms.checks import Array, Names, require_finite, too_large, warn
from mvgen.algorithms.moments import Moments
from mvgen.algorithms.rows import Rows, Source, accurate_root
from mvgen.algorithms.simpls import simpls
from mvgen.errors import InputError

GRAM_NOISE = 1e-7  # scores this small a share of their columns' squares still have nine digits
DATA_NOISE = 1e-26


@dataclass(frozen=True)
class Regression:
    """A PLS model, with nothing in it about any single row. Matrices have a row per component."""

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

    @property
    def slopes(self) -> Array:
        return self.weights.T @ self.y_loadings

    @property
    def pctvar(self) -> Array:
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
        return replace(self, rank=min(self.rank, k), **first)

    def warn_if_short(self) -> None:
        if self.rank < len(self.weights):
            warn(
                f"X has rank {self.rank}, so PLS stops there: "
                f"the rest of the {len(self.weights)} components are zero"
            )


@dataclass(frozen=True)
class _Columns:
    """What SIMPLS needs to know of [X Y], about the centre that the fit uses."""

    n: int
    p: int
    mean: Array
    centre: Array
    squares: Array
    precision: float
    bounds: Array | None = None

    def fit(
        self, cross: Array, times: Callable[[Array], Array], k: int, gram: bool = False
    ) -> Regression:
        n, p = self.n, self.p
        squares = self.squares[:p]
        x_squares, y_squares = float(squares.sum()), float(self.squares[p:].sum())
        noise = rounding_noise(squares, self.centre[:p], n, self.precision)
        if gram:
            noise += GRAM_NOISE * squares
        factors = simpls(np.array(cross[None], order="C"), times, noise, k)
        weights, x_loadings, y_loadings, rank = (part[0] for part in factors)
        score_mean = weights @ (self.mean[:p] - self.centre[:p])
        variance = (1 - n * score_mean**2) / (n - 1)
        variance[rank:] = 0
        variance[variance <= 1e-14 / n] = np.inf
        extent = None if self.bounds is None else np.vstack([self.mean, self.bounds])[:, :p]
        return Regression(
            self.centre[:p],
            self.centre[p:],
            weights,
            x_loadings,
            y_loadings,
            int(rank),
            n,
            x_squares,
            y_squares,
            variance,
            extent,
        )


def rounding_noise(squares: Array, centre: Array, n: int, precision: float) -> Array:
    """The sum of squares that rounding alone, of the readings or in the fit, gives each column."""
    widest = max(1, len(squares) / n)  # among many columns, the noise has directions to choose from
    return widest * precision**2 * (squares + n * centre**2) + DATA_NOISE * squares.sum()


def most_components(n: int, p: int, wanted: int | None = None) -> int:
    most = min(n - 1, p)
    if most < 1:
        raise InputError("PLS needs at least 2 rows")
    if wanted is not None and wanted > most:
        raise InputError(f"{wanted} components are too many: {n} rows and {p} columns allow {most}")
    return most


def fit_regression(rows: Rows, k: int, intercept: bool, names: Names = None) -> Regression:
    """By whichever route suits the shape. `rows.Y` is finite float64."""
    n, p = len(rows), rows.X.shape[1]
    precision = float(np.finfo(rows.X.dtype).eps)
    streams = rows.index is None and rows.X.flags.c_contiguous
    with np.errstate(all="ignore"):
        if not rows.large:
            fit = _fit_copy(rows, k, intercept, precision)
        elif n > p and (p <= 30 * k + 100 or not streams):
            moments = rows.moments()
            fit = fit_moments(moments, rows, p, k, intercept, precision) if moments.finite else None
        else:
            fit = _fit_streaming(rows.pick(slice(None)), k, intercept, precision)
    if fit is None:
        require_finite(rows.X, "X", names)
        raise too_large("X or Y")
    return fit


def fit_moments(
    moments: Moments, source: Source, p: int, k: int, intercept: bool, precision: float
) -> Regression:
    """From the summary of [X Y], where X has p columns that were rounded to `precision`.

    The rows are visited again only if a component is too faint for cross-products to show.
    """
    centre = None if intercept else np.zeros(len(moments.origin))
    scatter, mean = moments.scatter_about(centre), moments.mean
    columns = _Columns(
        moments.count,
        p,
        mean,
        mean if centre is None else centre,
        scatter.diagonal(),
        precision,
        moments.bounds,
    )
    fit = columns.fit(scatter[p:, :p], lambda r: r @ scatter[:p, :p], k, gram=True)
    if fit.rank == k:
        return fit
    root = accurate_root(source, moments, centre)
    X, Y = root[:, :p], root[:, p:]
    return columns.fit(Y.T @ X, lambda r: r @ X.T @ X, k)


def _fit_copy(rows: Rows, k: int, intercept: bool, precision: float) -> Regression | None:
    cells, n, p = rows.joined(), len(rows), rows.X.shape[1]
    origin = cells[0].copy() if intercept else np.zeros(cells.shape[1])
    cells -= origin
    offset = np.full(n, 1 / n) @ cells
    if intercept:
        cells -= offset
    squares = np.einsum("ij,ij->j", cells, cells)
    if not np.isfinite(squares.sum()):
        return None
    X, Y, mean = cells[:, :p], cells[:, p:], origin + offset
    columns = _Columns(n, p, mean, mean if intercept else origin, squares, precision)
    return columns.fit(Y.T @ X, lambda r: r @ X.T @ X, k)


def _fit_streaming(rows: Rows, k: int, intercept: bool, precision: float) -> Regression | None:
    """One reading of X for each component, which beats X'X when the columns are many."""
    from mvgen.algorithms.kernels import cross_products, scatter_times

    assert rows.Y is not None
    X, (n, p) = np.ascontiguousarray(rows.X), rows.X.shape
    origin = rows.origin() if intercept else np.zeros(p + rows.Y.shape[1])
    cross, totals = cross_products(X, np.ascontiguousarray(rows.Y), None, origin, True)
    sums, squares = totals[:2]
    if not np.isfinite(squares.sum()):
        return None
    mean = origin + sums / n
    if intercept:
        cross, squares = cross - np.outer(sums[p:], sums / n), squares - sums**2 / n
    centre = mean if intercept else origin
    columns = _Columns(n, p, mean, centre, squares, precision, origin + totals[2:])
    return columns.fit(cross[:, :p], lambda r: scatter_times(X, centre[:p], r[0])[None], k)
