"""Principal component analysis, with MATLAB's options and results."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvgen.data.checks import as_matrix, require_choice, require_room, require_whole
from mvgen.data.frames import Names, in_row_order, row_labels
from mvgen.data.subsample import Subsample, for_limits
from mvgen.errors import warn
from mvgen.linalg.eigen import Keep, signs_of
from mvgen.linalg.floats import Array
from mvgen.linalg.passes import Rows
from mvgen.linalg.threads import map_threads, serial_blas, split_evenly
from mvgen.matlab.results import Result
from mvgen.solvers.iteration import Iteration
from mvgen.solvers.pca import Components, Method, fit_components


@dataclass(frozen=True, repr=False, eq=False)
class PCAResult(Result):
    outputs = ("coeff", "score", "latent", "tsquared", "explained", "mu")

    coeff: Array
    score: Array
    latent: Array
    tsquared: Array
    explained: Array
    mu: Array
    tsquared_reduced: Array
    """T² within the kept components."""
    tsquared_discarded: Array
    components: Components
    """The float64 fit, from which `PCA.from_result` makes a step."""
    residual_variance: Array
    """What the kept components leave of each column's variance."""
    options: dict[str, Any]
    """Those of the step that are not about the rows."""
    names: Names | None
    subsample: Subsample
    """Rows and their weights, from which the step gets its limits."""


def pca(
    X: Any,
    *,
    algorithm: str | None = None,
    centered: bool = True,
    economy: bool = True,
    num_components: int | None = None,
    rows: str = "complete",
    weights: Any = None,
    variable_weights: Any = None,
    coeff0: Any = None,
    score0: Any = None,
    max_iter: int = 1000,
    tol_fun: float = 1e-6,
    tol_x: float = 1e-6,
    display: str = "off",
) -> PCAResult:
    """`coeff, score, latent, tsquared, explained, mu` for observations in the rows of X.

    algorithm: "svd" (the default) and "eig" both give an SVD's accuracy; "als" fits around NaN.
    economy: False gives p components, however few the degrees of freedom.
    num_components: cuts `coeff` and `score`; the other outputs stay whole.
    rows: with NaN, use the "complete" rows, "pairwise" covariances, or "all" and so fail.
    weights: a positive number for each row.
    variable_weights: a positive number for each column, or "variance" for inverse variances.
    coeff0, score0, max_iter, tol_fun, tol_x, display: the starts and stopping rules of ALS.
    """
    iteration = Iteration(max_iter, tol_fun, tol_x, display)
    weights = in_row_order(weights, row_labels(X), "weights")
    score0 = in_row_order(score0, row_labels(X), "score0")
    X, names = as_matrix(X, "X")
    keep = Keep(num_components if algorithm == "als" else None)
    method = Method(
        keep, names, algorithm, centered, rows, weights, variable_weights, coeff0, score0, iteration
    )
    p = X.shape[1]
    require_choice("economy", economy, (True, False))
    if not economy:
        require_room(p * p, "economy=False")
    if num_components is not None:
        require_whole("num_components", num_components, 1, p)
    if algorithm == "als":
        from mvgen.solvers.als import fit_als

        fit, scores, residual_variance = fit_als(X, method)
    else:
        fit, scores = fit_components(X, method)[0], None
        if economy:
            replace(method, keep=Keep(num_components)).dof(fit.n_samples, p)
        dropped = slice(num_components or p, None)
        residual_variance = fit.coeff[:, dropped] ** 2 @ fit.latent[dropped]
    if fit.rank < len(fit.latent):
        warn(
            f"the columns of X are linearly dependent: only {fit.rank} of "
            f"{len(fit.latent)} components have any variance, and only they count in tsquared"
        )
    k = num_components or (len(fit.latent) if economy else p)
    score, reduced, discarded = _scores(X, fit, k, scores)
    whole = fit if economy or (algorithm == "als" and num_components) else _completed(fit)
    explained = 100 * whole.latent / (whole.latent.sum() or 1.0)
    coeff, latent, mu = map(np.array, (whole.coeff[:, :k], whole.latent, fit.mean))  # copies
    outputs = coeff, score, latent, reduced + discarded, explained, mu, reduced, discarded
    if fit.scale is not None and not method.by_variance:
        variable_weights = fit.scale**2  # not the caller's array, which may change
    options = {"algorithm": algorithm, "centered": centered, "rows": rows}
    options["variable_weights"] = variable_weights
    subsample = Subsample.of(X, method.rows_of(X).weights, for_limits(k))
    for_step: Any = fit.cut(k), residual_variance, options, names, subsample
    typed: Any = (output.astype(X.dtype, copy=False) for output in outputs)
    return PCAResult(*typed, *for_step)


def _scores(X: Array, fit: Components, k: int, known: Array | None) -> tuple[Array, Array, Array]:
    """k scores of each row, and its T² within them and beyond them."""
    n, width = len(X), len(fit.latent)
    precision = np.zeros((2, width))
    if fit.dof > 1:
        precision[:, : fit.rank] = 1 / fit.latent[: fit.rank]
    precision[0, k:] = precision[1, :k] = 0
    score, t2, projection = np.zeros((n, k), X.dtype), np.empty((2, n)), fit.projection

    def fill(part: slice) -> None:
        block = Rows(X[part]).project(fit.mean, projection).scores if known is None else known[part]
        score[part, :width] = block[:, :k]
        t2[:, part] = precision @ np.square(block).T

    with serial_blas(Rows(X).large):
        map_threads(fill, split_evenly(n, min(n // 512, X.size // 2**17)))
    score[np.isnan(t2[0])] = np.nan
    return score, t2[0], t2[1]


def _completed(fit: Components) -> Components:
    """With axes of no variance added, up to the number of columns."""
    p, k = fit.coeff.shape
    scale = np.ones((p, 1)) if fit.scale is None else fit.scale[:, None]
    extra = np.linalg.qr(fit.coeff * scale, mode="complete")[0][:, k:] / scale
    coeff = np.hstack([fit.coeff, extra * signs_of(extra)])
    return replace(fit, coeff=coeff, latent=np.pad(fit.latent, (0, p - k)))
