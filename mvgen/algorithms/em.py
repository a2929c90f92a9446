"""The maximum-likelihood PPCA of data with gaps, by exact EM with parameter expansion."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mvgen.algorithms.checks import Array
from mvgen.algorithms.components import Method, fit_components
from mvgen.algorithms.gaps import Observed, zero_filled
from mvgen.algorithms.iteration import Outcome
from mvgen.algorithms.posterior import Block, outer_products, sum_over_blocks, unpacked
from mvgen.algorithms.spectrum import Keep

LEAST_NOISE = 1e-13  # of the mean variance: on exact data the likelihood has no maximum
START_ROWS = 4096

Minimiser = Callable[[Callable[[Array], tuple[float, Array]], Array], Outcome]


class Gaussian(NamedTuple):
    """A row is `mean + loadings @ x` for standard normal x, plus noise of this variance."""

    mean: Array
    loadings: Array
    noise: float


def pca_start(X: Array, observed: Observed, k: int) -> Gaussian:
    """From a sample of the rows, with the means in their gaps."""
    sample = zero_filled(X[:: max(1, len(X) // max(START_ROWS, 2 * k))], observed.mean)[0]
    fit = fit_components(sample, Method(centered=False), Keep(k))[0]
    variance = float(observed.variance.mean())
    noise = max(fit.tail[0] * fit.total / (X.shape[1] - k), 1e-6 * variance)
    return Gaussian(observed.mean, fit.coeff * np.sqrt(fit.latent[:k].clip(noise)), noise)


def maximise(
    X: Array, observed: Observed, start: Gaussian, minimise: Minimiser
) -> tuple[Gaussian, Outcome]:
    p, k = start.loadings.shape
    unit = float(np.sqrt(observed.variance.mean()))

    def flat(model: Gaussian) -> Array:
        cells = np.column_stack([model.loadings, model.mean - start.mean]) / unit
        return np.append(cells, np.log(max(model.noise / unit**2, LEAST_NOISE)))

    def shaped(point: Array) -> Gaussian:
        cells = point[:-1].reshape(p, k + 1) * unit
        noise = np.exp(np.clip(point[-1], np.log(LEAST_NOISE), 50)) * unit**2
        return Gaussian(start.mean + cells[:, k], cells[:, :k], float(noise))

    def improve(point: Array) -> tuple[float, Array]:
        cost, better = em_step(X, shaped(point))
        exact = max(shaped(point).noise, better.noise) <= 1.01 * LEAST_NOISE * unit**2
        return cost, point if exact else flat(better)

    outcome = minimise(improve, flat(start))
    return shaped(outcome.point), outcome


def em_step(X: Array, model: Gaussian) -> tuple[float, Gaussian]:
    """The negative log-likelihood for each observed cell, and a better model."""
    k, n, noise = model.loadings.shape[1], len(X), model.noise

    def sums(block: Block) -> tuple[Any, ...]:
        expected, scores = outer_products(block.scores), block.scores[:k]
        expected[: len(block.inverses)] += noise * block.inverses
        return (
            block.seen.T @ expected.T,
            block.seen.T @ block.inverses.T,
            block.residuals.T @ block.scores.T,
            expected.sum(axis=1),
            np.vdot(block.residuals, block.residuals),
            block.log_determinant + np.vdot(scores, scores),
        )

    products, inverses, pull, overall, squares, terms = sum_over_blocks(sums, X, *model)
    cells = products[:, -1].sum()
    cost = cells * np.log(2 * np.pi) + (cells - n * k) * np.log(noise) + squares / noise + terms

    # Each column is regressed on the scores. Solving for the change keeps a small noise accurate.
    doubt = noise * (unpacked(inverses, k) @ model.loadings[:, :, None])[:, :, 0]
    pull[:, :k] -= doubt
    change = damped_solve(unpacked(products, k + 1), pull)
    squares += float(np.vdot(doubt, model.loadings) - np.vdot(change, pull))
    loadings = model.loadings + change[:, :k]

    # Moving the scores' own mean and covariance into the model is what makes EM quick.
    second = unpacked(overall / n, k + 1)
    centre = second[:k, k]
    values, vectors = np.linalg.eigh(second[:k, :k] - np.outer(centre, centre))
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    mean = model.mean + change[:, k] + loadings @ centre
    return float(cost / (2 * cells)), Gaussian(mean, loadings @ root, squares / cells)


def damped_solve(matrices: Array, right: Array) -> Array:
    """Solutions that stay near zero in any direction that a singular matrix leaves open."""
    diagonal = np.einsum("ijj->ij", matrices)
    diagonal += np.where(diagonal > 0, 1e-10 * diagonal, 1.0)
    return np.linalg.solve(matrices, right[:, :, None])[:, :, 0]
