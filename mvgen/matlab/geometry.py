"""Angles between subspaces, and distances from a sample."""

from typing import Any

import numpy as np

from mvgen.data.checks import as_finite, as_matrix, column_label, require_finite
from mvgen.data.frames import in_column_order
from mvgen.errors import InputError
from mvgen.linalg.floats import EPS, Array
from mvgen.linalg.passes import Rows
from mvgen.solvers.pca import Method, fit_components


def subspace(A: Any, B: Any) -> float:
    """The largest principal angle between the column spaces of A and B, in radians."""
    A = as_finite(A, "A")
    bases = _basis(A, "A"), _basis(as_finite(B, "B", (len(A), None)), "B")
    narrow, wide = sorted(bases, key=lambda basis: basis.shape[1])
    within = wide.T @ narrow
    # The sine is accurate for a small angle, and the cosine for one near a right angle.
    sine = np.linalg.norm(narrow - wide @ within, 2)
    return float(np.arctan2(sine, np.linalg.norm(within, -2)))


def _basis(matrix: Array, what: str) -> Array:
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
    if values[0] == 0:
        raise InputError(f"{what} is all zeros, so it spans no subspace")
    return vectors[:, values > max(matrix.shape) * EPS * values[0]]


def mahal(Y: Any, X: Any) -> Array:
    """The squared Mahalanobis distance of each row of Y from the sample X. NaN in Y gives NaN."""
    is_vector = np.ndim(Y) == 1
    X, names = as_matrix(X, "X")
    Y, _ = as_matrix(in_column_order(Y, names, "Y"), "Y")
    n, p = X.shape
    Y = Y.T if is_vector and p > 1 else Y
    if Y.shape[1] != p:
        raise InputError(f"X has {p} columns, but Y has {Y.shape[1]}")
    if n <= p:
        raise InputError(f"X needs more rows than columns, but has shape {X.shape}")
    require_finite(X, "X", names)
    if (constant := np.ptp(X, axis=0) == 0).any():
        column = column_label(int(constant.argmax()), names)
        raise InputError(f"{column} of X is constant, so its covariance has no inverse")
    fit = fit_components(X, Method(names=names, variable_weights="variance"))[0]
    if fit.rank < p:
        raise InputError(
            "the columns of X are linearly dependent, so its covariance has no inverse"
        )
    with np.errstate(all="ignore"):
        scores = Rows(Y).project(fit.mean, fit.projection / np.sqrt(fit.latent)).scores
        return np.vecdot(scores, scores).astype(np.result_type(X, Y), copy=False)
