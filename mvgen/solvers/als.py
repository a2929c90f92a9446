"""PCA of data with gaps by alternating least squares over the observed cells."""

from dataclasses import replace

import numpy as np

from mvgen.data.checks import as_finite, column_label
from mvgen.data.frames import Names
from mvgen.errors import InputError, warn
from mvgen.linalg.eigen import Keep, Spectrum
from mvgen.linalg.floats import Array
from mvgen.linalg.passes import Rows
from mvgen.linalg.threads import serial_blas
from mvgen.solvers.em import damped_solve, expectations, first_guess, maximise
from mvgen.solvers.gaps import observe, zero_filled
from mvgen.solvers.iteration import Iteration
from mvgen.solvers.pca import Components, Method, components_of, fit_components
from mvgen.solvers.posterior import Gaussian, Posterior, outer_products, sum_over_blocks, unpacked

WILD = 100
RIDGE = 1e-12  # beside orthonormal loadings, this picks the solution of least norm
MOST_START_COMPONENTS = 30
START_ITERATION = Iteration(200, 1e-4, 1e-3)


def fit_als(X: Array, method: Method) -> tuple[Components, Array, Array]:
    """The fit, the rows' scores, and what they leave of each column's variance."""
    rows, (n, p) = method.rows_of(X), X.shape
    observed = observe(rows, "X", method.names)
    coeff0, score0, count = _starts(method, n, p)
    dof = replace(method, keep=Keep(count)).dof(n, p)
    k, scale = count or min(dof, p), method.scale(p, observed.variance)
    centre = observed.mean if method.centered else np.zeros(p)
    units = np.ones(p) if scale is None else scale
    Z, weights = (X - centre) * units, np.ones(n) if rows.weights is None else rows.weights
    plain = Method(Keep(k), centered=method.centered, weights=rows.weights)
    gappy = observed.cells < X.size

    with serial_blas(rows.large):
        filled = _ppca_filled(Z, k) if gappy else Z
        if gappy and k < min(dof, p):
            guess = fit_components(filled, plain)[0]
            loadings = guess.coeff if coeff0 is None else coeff0 * units[:, None]
            if coeff0 is None and score0 is not None:
                loadings = (score0.T * weights @ (filled - guess.mean)).T
            mean, axes = _alternate(Z, weights, guess.mean, loadings, method)
            filled = _closest_in_model(Z, filled, mean, axes)
            _warn_of_wild_cells(filled, Z, method.names)
        else:
            method.iteration.report("ALS", 0, True)  # the filled rows' own PCA is the optimum

    inner = fit_components(filled, plain)[0]
    spectrum = Spectrum(inner.latent[:k] * dof, inner.coeff, inner.tail, inner.total * dof)
    fit = components_of(spectrum, centre + inner.mean / units, scale, n, dof, weights.sum())
    axes = fit.coeff * units[:, None]
    scores = (filled - inner.mean) @ axes
    residuals, seen = zero_filled(Z - scores @ axes.T, inner.mean)
    variances = weights @ residuals**2 * (n / dof) / seen.sum(axis=0)
    if gappy:
        fit = _with_residuals(fit, residuals * np.sqrt(weights)[:, None], seen)
    return fit, scores, variances / units**2


def _starts(method: Method, n: int, p: int) -> tuple[Array | None, Array | None, int | None]:
    """coeff0 and score0, and the number of components, which either of them settles."""
    starts: list[Array | None] = []
    k = method.keep.count
    for name, start, length in ("coeff0", method.coeff0, p), ("score0", method.score0, n):
        if start is not None:
            start = as_finite(start, name, (length, k))
            if np.linalg.matrix_rank(start) < (k := start.shape[1]):
                raise InputError(f"the columns of {name} must be linearly independent")
        starts.append(start)
    return starts[0], starts[1], k


def _ppca_filled(Z: Array, k: int) -> Array:
    """The gaps at their expected values. From here ALS stays put where other starts run away."""
    observed = observe(Rows(Z), "X", None)
    p, counts = Z.shape[1], np.count_nonzero(~np.isnan(Z), axis=1)
    k = min(k, p - 1, MOST_START_COMPONENTS)
    while k and (counts - k).clip(0).sum() <= (p - k) * (k + 1):  # it would fit the noise exactly
        k -= 1
    if k < 1 or not observed.variance.any():
        return np.where(np.isnan(Z), observed.mean, Z)
    model = maximise(Z, observed, first_guess(Z, observed, k), START_ITERATION)[0]
    return np.where(np.isnan(Z), model.mean + expectations(Z, model)[0] @ model.loadings.T, Z)


def _alternate(
    Z: Array, weights: Array, mean: Array, loadings: Array, method: Method
) -> tuple[Array, Array]:
    """The mean and orthonormal axes of least squared error, from this start."""
    (p, k), n_cells = loadings.shape, Z.size
    # Any model fits the other rows exactly, so they would only hold it back.
    telling = np.count_nonzero(~np.isnan(Z), axis=1) > k
    unit = float(np.sqrt(np.nanmean(Z**2))) or 1.0
    Z, weights = Z[telling] / unit, weights[telling] / weights.mean()

    def sums(block: Posterior) -> tuple[Array, Array, float]:
        block.scores[k] = method.centered
        some, residuals = weights[block.rows], block.residuals
        products = block.seen.T @ (outer_products(block.scores) * some).T
        pull = residuals.T @ (block.scores * some).T
        return products, pull, some @ np.vecdot(residuals, residuals)

    def improve(point: Array) -> tuple[float, Array]:
        cells = point.reshape(p, k + 1)
        mean, axes = cells[:, k], _orthonormal(cells[:, :k])
        products, pull, squares = sum_over_blocks(sums, Z, Gaussian(mean, axes, RIDGE))
        change = damped_solve(unpacked(products, k + 1), pull)
        axes, mean = _orthonormal(axes + change[:, :k]), mean + change[:, k]
        cost = float(np.log(squares / n_cells + 1e-14))
        return cost, np.column_stack([axes, mean - axes @ (mean @ axes)]).ravel()

    start = np.column_stack([_orthonormal(loadings), mean / unit]).ravel()
    cells = method.iteration.minimise("ALS", improve, start).point.reshape(p, k + 1)
    return cells[:, k] * unit, cells[:, :k]


def _orthonormal(columns: Array) -> Array:
    """The nearest orthonormal columns, which turn smoothly as the given ones do."""
    left, _, right = np.linalg.svd(columns, full_matrices=False)
    return left @ right


def _closest_in_model(Z: Array, guess: Array, mean: Array, axes: Array) -> Array:
    """Each row's least-squares fit; where its cells leave that open, the one nearest the guess."""
    fitted = mean + (guess - mean) @ axes @ axes.T
    for _ in range(2):  # the second round removes the ridge's bias
        fitted += expectations(Z - fitted, Gaussian(np.zeros(len(mean)), axes, RIDGE))[0] @ axes.T
    return fitted


def _warn_of_wild_cells(filled: Array, Z: Array, names: Names | None) -> None:
    sizes = np.sqrt(np.nanmean(Z**2, axis=0))
    excess = np.abs(filled) / np.where(sizes > 0, sizes, np.inf) * np.isnan(Z)
    if excess.max() > WILD:
        row, column = divmod(int(excess.argmax()), Z.shape[1])
        warn(
            f"ALS fills row {row}, {column_label(column, names)} with a value {excess.max():.0f} "
            "deviations out: the observed cells hardly determine it. Use fewer components, or ppca"
        )


def _with_residuals(fit: Components, residuals: Array, seen: Array) -> Components:
    """With the variances beyond the kept ones, scaled up for the cells that could not show them."""
    p, k = fit.coeff.shape
    freedom = (seen.sum(axis=1) - k).clip(0).sum()
    if not freedom:
        return fit
    variances = np.linalg.svd(residuals, compute_uv=False) ** 2 / fit.dof
    variances *= len(seen) * (p - k) / freedom
    total = float(fit.latent.sum() + variances.sum()) or 1.0
    return replace(fit, total=total, tail=np.sum((variances / total) ** [[1], [2], [3]], axis=1))
