"""Fitting principal components, for the function `pca` and the step `PCA` alike."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mvgen.data.checks import as_vector, column_label, require_choice, require_finite
from mvgen.data.frames import Names, in_column_order
from mvgen.errors import InputError, warn
from mvgen.linalg.eigen import Keep, Spectrum, cut_spectrum, signs_of, tall_spectrum, wide_spectrum
from mvgen.linalg.floats import EPS, Array
from mvgen.linalg.moments import Moments
from mvgen.linalg.passes import Rows, Source
from mvgen.linalg.threads import serial_blas
from mvgen.solvers.gaps import Observed, observe, pairwise_covariance
from mvgen.solvers.iteration import Iteration


@dataclass(frozen=True)
class Method:
    """The options of `pca` that decide the fit, and the names of the columns that they are for."""

    keep: Keep = field(default=Keep())
    names: Names | None = None
    algorithm: str | None = None
    centered: bool = True
    rows: str = "complete"
    weights: Any = None
    variable_weights: Any = None
    coeff0: Any = None
    score0: Any = None
    iteration: Iteration = field(default=Iteration())

    def __post_init__(self) -> None:
        require_choice("algorithm", self.algorithm, (None, "svd", "eig", "als"))
        require_choice("centered", self.centered, (True, False))
        require_choice("rows", self.rows, ("complete", "pairwise", "all"))
        if isinstance(self.variable_weights, str):
            require_choice("variable_weights", self.variable_weights, ("variance",))
        if self.algorithm != "als" and not (self.coeff0 is None and self.score0 is None):
            raise InputError('coeff0 and score0 are starts for algorithm="als" only')

    @property
    def by_variance(self) -> bool:
        return isinstance(self.variable_weights, str)

    def rows_of(self, X: Array) -> Rows:
        if self.weights is None:
            return Rows(X)
        return Rows(X, weights=as_vector(self.weights, "weights", len(X), positive=True))

    def scale(self, p: int, variance: Array | None) -> Array | None:
        """The square roots of the variable weights."""
        if self.variable_weights is None:
            return None
        if not self.by_variance:
            weights = in_column_order(self.variable_weights, self.names, "variable_weights")
            return np.sqrt(as_vector(weights, "variable_weights", p, positive=True))
        assert variance is not None
        if variance.min() <= 0:
            column = column_label(int(variance.argmin()), self.names)
            raise InputError(f'{column} of X is constant, so variable_weights="variance" fails')
        return variance**-0.5

    def dof(self, n: int, p: int, rows: str = "rows") -> int:
        """The degrees of freedom of n rows, once it is clear that they are enough."""
        dof = n - bool(self.centered)
        if dof < 1:
            raise InputError(f"X has too few {rows} for PCA: {n}")
        if (count := self.keep.count) and count > min(dof, p):
            raise InputError(
                f"{count} components are too many: {n} {rows} and {p} columns allow {min(dof, p)}"
            )
        return dof


@dataclass(frozen=True)
class Components:
    """A PCA, with nothing in it about any single row."""

    mean: Array
    coeff: Array
    scale: Array | None
    """The square roots of the variable weights: `coeff * scale[:, None]` is orthonormal."""
    latent: Array
    """Every variance; but of a large matrix, or from ALS, only those that are kept."""
    total: float
    """The sum of every variance, kept or not."""
    tail: Array
    """The sums of the first three powers of the dropped variances, taken as shares of `total`."""
    n_samples: int
    dof: int
    mean_weight: float = 1.0

    @property
    def projection(self) -> Array:
        return self.coeff if self.scale is None else self.coeff * self.scale[:, None] ** 2

    @property
    def rank(self) -> int:
        """The number of variances that are more than rounding."""
        floor = max(self.dof, len(self.mean)) * math.ulp(self.latent[0])
        return len(self.latent) - int(self.latent[::-1].searchsorted(floor, "right"))

    def cut(self, k: int) -> "Components":
        """The first k components of a fit that kept them all."""
        if k >= self.coeff.shape[1]:
            return self
        spectrum = cut_spectrum(self.latent, self.coeff, Keep(k))
        return replace(self, coeff=spectrum.axes.copy(), tail=spectrum.tail)


def components_of(
    spectrum: Spectrum, mean: Array, scale: Array | None, n: int, dof: int, weight: float
) -> Components:
    coeff = spectrum.axes if scale is None else spectrum.axes / scale[:, None]
    coeff = np.multiply(coeff, signs_of(coeff), order="C")
    latent, total = spectrum.squares / dof, spectrum.total / dof
    return Components(mean, coeff, scale, latent, total, spectrum.tail, n, dof, weight / n)


def fit_moments(
    moments: Moments, source: Source, method: Method, observed: tuple[Array, Array] | None = None
) -> Components:
    """From the summary of complete rows. They are visited again only if it is ill-conditioned.

    If other rows have gaps, `observed` is each column's mean and variance over all its cells.
    """
    n, p = moments.count, len(moments.origin)
    dof = method.dof(n, p)
    variance = moments.scatter.diagonal() / max(n - 1, 1) if method.by_variance else None
    centre, variance = observed or (None, variance)
    scale, centre = method.scale(p, variance), centre if method.centered else np.zeros(p)
    spectrum = tall_spectrum(moments, source, centre, scale, method.keep, dof)
    mean = moments.mean if centre is None else centre
    return components_of(spectrum, mean, scale, n, dof, moments.weight)


def fit_components(X: Array, method: Method) -> tuple[Components, Moments | None]:
    """Every algorithm but ALS. Also gives the summary of the rows, if one was made."""
    rows = method.rows_of(X)
    with serial_blas(rows.large and not method.keep.gains_from_threads(min(X.shape))):
        return _fit(rows, method)


def _fit(rows: Rows, method: Method) -> tuple[Components, Moments | None]:
    n, p = rows.X.shape
    if method.rows == "pairwise" and method.algorithm == "svd":
        warn('rows="pairwise" needs the covariance matrix, so algorithm="eig" is used')
    tall = n > p and not method.keep.is_all_of_square(n, p)
    if not (method.by_variance and (not tall or rows.weights is not None)):
        method.dof(n, p)
        if tall:
            if (moments := rows.moments()).finite:
                return fit_moments(moments, rows.total, method), moments
        elif fit := _fit_wide(rows, None, method.scale(p, None), method):
            return fit, None
    if method.rows == "all":
        require_finite(rows.X, 'X, under rows="all",', method.names)
    return _fit_observed(rows, observe(rows, "X", method.names), method), None


def _fit_wide(
    rows: Rows, centre: Array | None, scale: Array | None, method: Method
) -> Components | None:
    """None if a cell is not finite. Without a centre, the method decides it."""
    X, (n, p) = rows.X, rows.X.shape
    weights = np.ones(n) if rows.weights is None else rows.weights
    mean = centre if centre is not None else X[0] if method.centered else np.zeros(p)
    with np.errstate(all="ignore"):
        centred = np.subtract(X, mean, dtype=np.float64)
        offset = weights @ centred / weights.sum()
        if not np.isfinite(offset @ offset):
            return None
        if centre is None and method.centered:
            centred -= offset
            mean = mean + offset
        if scale is not None:
            centred *= scale
        if rows.weights is not None:
            centred *= np.sqrt(weights)[:, None]
        dof = n - bool(method.centered)
        spectrum = wide_spectrum(centred, method.keep, dof)
    return components_of(spectrum, mean, scale, n, dof, weights.sum())


def _fit_observed(rows: Rows, observed: Observed, method: Method) -> Components:
    """Each column is centred and scaled on all its observed cells, before any row is dropped."""
    p, gappy = len(observed.mean), not observed.complete.all()
    scale = method.scale(p, observed.variance)
    centre = observed.mean if method.centered else np.zeros(p)
    if gappy and method.rows == "pairwise":
        return _fit_pairwise(rows, centre, scale, method)
    rows = replace(rows, index=np.flatnonzero(observed.complete)) if gappy else rows
    n = len(rows)
    method.dof(n, p, "complete rows")
    if n <= p and (fit := _fit_wide(rows.pick(slice(None)), centre, scale, method)):
        return fit
    return fit_moments(rows.moments(), rows.total, method, (observed.mean, observed.variance))


def _fit_pairwise(rows: Rows, centre: Array, scale: Array | None, method: Method) -> Components:
    covariance, n = pairwise_covariance(rows, centre, bool(method.centered), method.names)
    dof = method.dof(n, len(centre))
    if scale is not None:
        covariance *= np.outer(scale, scale)
    values, axes = np.linalg.eigh(covariance)
    if values[0] < -8 * len(centre) * EPS * values[-1]:
        raise InputError(
            'under rows="pairwise" the covariance of X is not positive semidefinite: '
            'use rows="complete", algorithm="als" or ppca'
        )
    spectrum = cut_spectrum(dof * values[::-1][:dof].clip(0), axes[:, ::-1], method.keep)
    weight = n * (1.0 if rows.weights is None else rows.weights.mean())
    return components_of(spectrum, centre, scale, n, dof, weight)
