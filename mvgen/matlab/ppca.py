"""Probabilistic PCA, with MATLAB's options and results."""

from dataclasses import dataclass
from typing import Any

from mvgen.data.checks import as_matrix
from mvgen.data.frames import Names
from mvgen.data.subsample import Subsample, for_limits
from mvgen.errors import warn
from mvgen.linalg.floats import Array
from mvgen.matlab.results import Result, Struct
from mvgen.solvers.iteration import Iteration
from mvgen.solvers.ppca import Probabilistic, fit_ppca, residual_sizes


@dataclass(frozen=True, repr=False, eq=False)
class PPCAState(Struct):
    w: Array
    xexp: Array
    recon: Array
    v: float
    num_iter: int
    rms_resid: float
    nloglk: float
    converged: bool


@dataclass(frozen=True, repr=False, eq=False)
class PPCAResult(Result):
    outputs = ("coeff", "score", "pcvar", "mu", "v", "s")

    coeff: Array
    score: Array
    pcvar: Array
    mu: Array
    v: float
    s: PPCAState
    model: Probabilistic
    """The float64 fit, from which `PPCA.from_result` makes a step."""
    distances: Array
    """Each row's squared residual over its observed cells, scaled up to all the cells."""
    names: Names | None
    subsample: Subsample
    """Rows from which the step gets its limits."""


def ppca(
    Y: Any,
    k: int,
    *,
    w0: Any = None,
    v0: float | None = None,
    max_iter: int = 1000,
    tol_fun: float = 1e-6,
    tol_x: float = 1e-6,
    display: str = "off",
) -> PPCAResult:
    """`coeff, score, pcvar, mu, v, s` for the model y = W x + mu + noise of variance v.

    Complete data have a closed form. With NaN, EM maximises the likelihood of the observed cells,
    starting from `w0` and `v0` if they are given.
    """
    iteration = Iteration(max_iter, tol_fun, tol_x, display)
    Y, names = as_matrix(Y, "Y")
    fit, score = fit_ppca(Y, k, w0, v0, iteration, names, "Y")
    axes = fit.components
    if axes.rank < len(axes.latent):
        warn(f"the columns of Y are linearly dependent: only {axes.rank} components have variance")
    distances, rms_resid = residual_sizes(Y, axes, score)
    recon = score @ axes.coeff.T
    recon += axes.mean
    xexp = score * (fit.lengths / (fit.lengths**2 + fit.noise))
    coeff, pcvar, mu = (part.astype(Y.dtype) for part in (axes.coeff, axes.latent, axes.mean))
    w, xexp, recon, score = (
        part.astype(Y.dtype, copy=False) for part in (axes.coeff * fit.lengths, xexp, recon, score)
    )
    v = Y.dtype.type(fit.noise)
    state = PPCAState(w, xexp, recon, v, fit.num_iter, rms_resid, fit.nloglk, fit.converged)
    subsample = Subsample.of(Y, None, for_limits(k))
    return PPCAResult(coeff, score, pcvar, mu, v, state, fit, distances, names, subsample)
