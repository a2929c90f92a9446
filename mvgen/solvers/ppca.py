"""Fitting probabilistic PCA (Tipping and Bishop 1999), for `ppca` and the step `PPCA` alike."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvgen.data.checks import as_finite, require_positive, require_whole
from mvgen.data.frames import Names
from mvgen.errors import InputError, warn
from mvgen.linalg.eigen import Keep, signs_of
from mvgen.linalg.floats import EPS, Array
from mvgen.linalg.passes import Rows
from mvgen.linalg.threads import serial_blas
from mvgen.solvers.gaps import Observed, observe, zero_filled
from mvgen.solvers.iteration import Iteration
from mvgen.solvers.pca import Components, Method, fit_components


@dataclass(frozen=True)
class Probabilistic:
    """A PPCA, with nothing in it about any single row."""

    components: Components
    lengths: Array
    """The loadings W are `coeff * lengths`."""
    noise: float
    nloglk: float
    num_iter: int = 0
    converged: bool = True


def residual_sizes(Y: Array, fit: Components, score: Array) -> tuple[Array, float]:
    """Q of each row that has at least half its cells, and the RMS residual of observed cells."""
    squares, counts, done = np.empty(len(Y)), np.empty(len(Y)), 0
    for block in Rows(Y).blocks(2**15):
        part = slice(done, done := done + len(block))
        residuals, seen = zero_filled(block.X - fit.mean, score[part] @ fit.coeff.T)
        squares[part], counts[part] = np.vecdot(residuals, residuals), seen.sum(axis=1)
    usable = 2 * counts >= Y.shape[1]
    rms = float(np.sqrt(squares.sum() / counts.sum()))
    return squares[usable] * Y.shape[1] / counts[usable], rms


def fit_ppca(
    Y: Array,
    k: int,
    w0: Any,
    v0: float | None,
    iteration: Iteration,
    names: Names | None,
    what: str,
) -> tuple[Probabilistic, Array]:
    """The model and the rows' scores."""
    n, p = Y.shape
    if min(n, p) < 2:
        raise InputError(
            f"PPCA needs at least 2 rows and 2 columns, but {what} has shape {Y.shape}"
        )
    require_whole("the number of components", k, 1, min(n, p))
    if w0 is not None:
        w0 = as_finite(w0, "w0", (p, k))
    if v0 is not None:
        require_positive("v0", v0)
    if k == min(n, p):
        k -= 1
        warn(f"PPCA needs a dimension for its noise, so it fits {k} components and not {k + 1}")
    with np.errstate(all="ignore"), serial_blas(Rows(Y).large):
        observed = None if np.isfinite(Y.sum()) else observe(Rows(Y), what, names)
    if observed is None or observed.complete.all():
        fit = closed_form(fit_components(Y, Method(Keep(k), names))[0], what)
        iteration.report("PPCA", 0, True)
        return fit, Rows(Y).project(fit.components.mean, fit.components.coeff).scores
    _require_variance(observed.variance.sum(), what)
    with serial_blas(Rows(Y).large):
        return _fit_gaps(Y, observed, k, None if w0 is None else w0[:, :k], v0, iteration)


def _require_variance(total: float, what: str) -> None:
    if not total > 0:
        raise InputError(f"every column of {what} is constant")


def closed_form(fit: Components, what: str) -> Probabilistic:
    _require_variance(fit.total, what)
    (p, k), n, rest = fit.coeff.shape, fit.n_samples, fit.tail[0] * fit.total
    noise = float(max(rest / (p - k), EPS * fit.latent[0]))
    latent = fit.latent[:k]
    variances = np.maximum(latent, noise)
    log_determinant = np.log(variances).sum() + (p - k) * np.log(noise)
    trace = (latent / variances).sum() + rest / noise
    nloglk = float(n / 2 * (p * np.log(2 * np.pi) + log_determinant + trace))
    return Probabilistic(replace(fit, latent=latent), np.sqrt(variances - noise), noise, nloglk)


def _fit_gaps(
    Y: Array, observed: Observed, k: int, w0: Array | None, v0: float | None, iteration: Iteration
) -> tuple[Probabilistic, Array]:
    from mvgen.solvers.em import expectations, first_guess, maximise, negative_log_likelihood

    (n, p), guess = Y.shape, first_guess(Y, observed, k)
    if w0 is not None and np.linalg.matrix_rank(w0) < k:
        raise InputError("the columns of w0 must be linearly independent")
    start = guess._replace(loadings=guess.loadings if w0 is None else w0, noise=v0 or guess.noise)
    model, outcome = maximise(Y, observed, start, iteration, "PPCA")
    coeff, lengths, _ = np.linalg.svd(model.loadings, full_matrices=False)
    coeff *= signs_of(coeff)
    xexp, sums = expectations(Y, model._replace(loadings=coeff * lengths))
    nloglk = negative_log_likelihood(sums, observed.cells, xexp.size, model.noise)
    centre = xexp.mean(axis=0)
    faint = lengths**2 < EPS * lengths[0] ** 2
    score = (xexp - centre) * ((lengths**2 + model.noise) / np.where(faint, np.inf, lengths))
    latent = np.linalg.eigvalsh(score.T @ score / (n - 1))[::-1].clip(0)
    rest = model.noise * (p - k)
    total = float(latent.sum() + rest)
    tail = (p - k) * (model.noise / total) ** np.arange(1, 4)
    mean = model.mean + coeff @ (lengths * centre)
    fit = Components(mean, coeff, None, latent, total, tail, n, n - 1)
    return Probabilistic(fit, lengths, model.noise, nloglk, *outcome[1:]), score
