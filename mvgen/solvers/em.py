"""The maximum-likelihood PPCA of data with gaps, by exact EM with parameter expansion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mvgen.linalg.eigen import Keep
from mvgen.linalg.floats import Array
from mvgen.solvers.gaps import Observed, zero_filled
from mvgen.solvers.iteration import Iteration, Outcome
from mvgen.solvers.pca import Method, fit_components
from mvgen.solvers.posterior import Gaussian, Posterior, outer_products, sum_over_blocks, unpacked

LEAST_NOISE = 1e-13  # of the mean variance: on exact data the likelihood has no maximum
SAMPLE_ROWS = 1500


def first_guess(X: Array, observed: Observed, k: int) -> Gaussian:
    """The PCA of some rows with the means in their gaps; then, if there are many more, rough EM."""
    stride = max(1, len(X) // max(SAMPLE_ROWS, 20 * k))
    sample = X[::stride]
    fit = fit_components(zero_filled(sample, observed.mean)[0], Method(Keep(k), centered=False))[0]
    noise = max(fit.tail[0] * fit.total / (X.shape[1] - k), 1e-6 * observed.variance.mean())
    guess = Gaussian(observed.mean, fit.coeff * np.sqrt(fit.latent[:k].clip(noise)), noise)
    if stride < 4 or np.count_nonzero(~np.isnan(sample), axis=0).min() < 10 * k:
        return guess
    rough = maximise(sample, observed, guess, Iteration(20, 1e-2, 1e-2))[0]
    return rough._replace(noise=max(rough.noise, 1e3 * LEAST_NOISE * observed.variance.mean()))


def maximise(
    X: Array, observed: Observed, start: Gaussian, iteration: Iteration, name: str | None = None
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

    outcome = iteration.minimise(name, improve, flat(start))
    return shaped(outcome.point), outcome


def em_step(X: Array, model: Gaussian) -> tuple[float, Gaussian]:
    """The negative log-likelihood for each observed cell, and a better model."""
    k, n, noise = model.loadings.shape[1], len(X), model.noise

    def sums(block: Posterior) -> tuple[Any, ...]:
        expected = outer_products(block.scores)
        expected[: len(block.inverses)] += noise * block.inverses
        return (
            (expected @ block.seen).T,
            (block.inverses @ block.seen).T,
            block.residuals.T @ block.scores.T,
            expected.sum(axis=1),
            *_likelihood_terms(block),
        )

    products, inverses, pull, overall, *likelihood = sum_over_blocks(sums, X, model)
    cells = products[:, -1].sum()
    cost = negative_log_likelihood(likelihood, cells, n * k, noise)

    # Each column is regressed on the scores. Solving for the change keeps a small noise accurate.
    doubt = noise * (unpacked(inverses, k) @ model.loadings[:, :, None])[:, :, 0]
    pull[:, :k] -= doubt
    change = damped_solve(unpacked(products, k + 1), pull)
    squares = likelihood[0] + float(np.vdot(doubt, model.loadings) - np.vdot(change, pull))
    loadings = model.loadings + change[:, :k]

    # Moving the scores' own mean and covariance into the model is what makes EM quick.
    second = unpacked(overall / n, k + 1)
    centre = second[:k, k]
    values, vectors = np.linalg.eigh(second[:k, :k] - np.outer(centre, centre))
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    mean = model.mean + change[:, k] + loadings @ centre
    return float(cost / cells), Gaussian(mean, loadings @ root, squares / cells)


def expectations(X: Array, model: Gaussian) -> tuple[Array, Sequence[float]]:
    """The rows' posterior means, and the sums from which their likelihood follows."""
    scores = np.empty((len(X), model.loadings.shape[1]))

    def keep(block: Posterior) -> tuple[float, float]:
        scores[block.rows] = block.scores[:-1].T
        return _likelihood_terms(block)

    return scores, sum_over_blocks(keep, X, model)


def _likelihood_terms(block: Posterior) -> tuple[float, float]:
    residuals, scores = block.residuals.ravel(), block.scores[:-1].ravel()
    return float(residuals @ residuals), block.log_determinant + float(scores @ scores)


def negative_log_likelihood(
    sums: Sequence[float], cells: int, n_scores: int, noise: float
) -> float:
    squares, terms = sums
    logs = cells * np.log(2 * np.pi) + (cells - n_scores) * np.log(noise)
    return float(logs + squares / noise + terms) / 2


def damped_solve(matrices: Array, right: Array) -> Array:
    """Solutions that stay near zero in any direction that a singular matrix leaves open."""
    diagonal = np.einsum("ijj->ij", matrices)
    diagonal += np.where(diagonal > 0, 1e-10 * diagonal, 1.0)
    return np.linalg.solve(matrices, right[:, :, None])[:, :, 0]
