"""The limits of T² and Q that normal rows stay under, with a given confidence."""

import numpy as np

from mvgen.linalg.floats import Array
from mvgen.linalg.moments import Moments

NO_RESIDUAL = 1e-13  # of the total variance: the rows lie in the model, to within rounding
LEAST_Q = 1e-9  # of the total variance: then well above the Q that float32 rounding gives
MARGIN = 1e-3  # keeps a limit clear of a value that every good row has
DEVIATES = np.linspace(-4, 8.4, 63)
"""The confidences, as standard normal deviates, at which a model keeps its validated limits."""


def tabulated_limits(table: Array, confidence: float) -> tuple[float, float]:
    from scipy import special

    t2, q = (float(np.interp(special.ndtri(confidence), DEVIATES, row)) for row in table)
    return t2, q


def t2_limit(k: int, n: int | None, confidence: float) -> float:
    """For a new row, when the k variances were estimated from n rows; None takes them as exact."""
    from scipy import special

    if k == 0 or (n is not None and n <= k):
        return np.inf
    if n is None:
        return float(special.chdtri(k, 1 - confidence))
    return float(k * (n * n - 1) / (n * (n - k)) * special.fdtri(k, n - k, confidence))


def q_shape_from_variances(tail: Array, total: float) -> Array | None:
    """The mean of Q, then the sums of the squares and cubes of the residual variances over it.

    `tail` holds the sums of the first three powers of those variances, as shares of the total.
    """
    if tail[0] <= NO_RESIDUAL:
        return _rounding_only(total)
    return np.array([tail[0] * total, tail[1] / tail[0] ** 2, tail[2] / tail[0] ** 3])


def q_shape_from_rows(q: Moments, total: float) -> Array | None:
    """The same from the training rows' own Q as shares of the total. The cubes stay unknown."""
    mean = float(q.mean[0])
    if mean <= NO_RESIDUAL:
        return _rounding_only(total)
    return np.array([mean * total, q.scatter[0, 0] / max(q.count - 1, 1) / (2 * mean**2), np.nan])


def q_shape_left_out(variances: Array) -> Array:
    """For a fit with a component for each degree of freedom, whose rows leave no residual.

    A new row then lies about as far from them as each of them does from the others, which these
    variances tell. The spread is taken as the widest that Gaussian residuals can have.
    """
    return np.array([len(variances) / np.mean(1 / variances), 1.0, np.nan])


def q_shape_from_total(total: float, modelled: float, k: int, n: int | None) -> Array | None:
    """When only the training rows' mean Q is known. The spread is taken as the widest again.

    The mean is raised as in generalised cross-validation, since the fit has seen those rows.
    """
    if n is None or n <= k + 1 or not total - modelled > 1e-6 * total:  # these may be float32
        return None
    return np.array([(total - modelled) * (n / (n - k - 1)) ** 2, 1.0, np.nan])


def _rounding_only(total: float) -> Array | None:
    return np.array([LEAST_Q * total, 0.0, np.nan]) if total > 0 else None


def rounding_limit(shape: Array | None) -> float:
    """The limit of Q where the rows lie in the model, and only rounding is left; else 0."""
    return q_limit(shape, 0.5) if shape is not None and shape[1] == 0 else 0.0


def q_limit(shape: Array | None, confidence: float) -> float:
    """Jackson and Mudholkar's where it holds, else a chi-square that matches the known moments."""
    from scipy import special

    if shape is None:
        return np.inf
    mean, squares, cubes = map(float, shape)
    if squares < 1e-12:
        return mean * (1 + MARGIN)
    # Their exponent h0 is not positive when one residual variance towers over the rest.
    exponent = 1 - 2 * cubes / (3 * squares**2)
    rise = special.ndtri(confidence) * np.sqrt(2 * squares) + squares * (exponent - 1)
    if exponent > 0 and exponent * rise > -1:
        return mean * float(np.exp(np.log1p(exponent * rise) / exponent))
    scale = cubes / squares if cubes > 0 else squares  # Pearson's three moments, or Box's two
    dof = squares / scale**2
    return mean * max(0.0, 1 + scale * (float(special.chdtri(dof, 1 - confidence)) - dof))
