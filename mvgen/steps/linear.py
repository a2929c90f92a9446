"""Least squares and linear discriminant analysis."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from mvgen.data.checks import as_numbers
from mvgen.data.inputs import row_blocks
from mvgen.data.training import Training, TrainingRows
from mvgen.errors import InputError, warn
from mvgen.limits import MAX_CHANNELS
from mvgen.linalg.floats import Array
from mvgen.linalg.tsqr import Triangle, safe_inverse
from mvgen.steps.base import Imported, LinearPredictor, Pass

DEPENDENT = 1e-10
"""Directions with less than this share of the largest singular value are rounding noise."""


class Linear(LinearPredictor):
    """Least squares with an intercept. After `PCA` it is principal component regression."""

    example = "linear"

    @classmethod
    def from_arrays(cls, beta: Any, intercept: bool = True) -> Self:
        """From coefficients with a column for each response, and intercepts in the first row."""
        beta = as_numbers(beta, "beta").astype(np.float64)
        if beta.ndim not in (1, 2) or not beta.size or len(beta) == int(bool(intercept)):
            raise InputError(f"beta needs a row for each input, but has shape {beta.shape}")
        if not np.isfinite(beta).all():
            raise InputError("beta holds NaN or infinity")
        matrix = beta.reshape(len(beta), -1)
        weights, bias = (matrix[1:], matrix[0]) if intercept else (matrix, 0 * np.abs(matrix[0]))
        if len(weights) > MAX_CHANNELS:
            raise InputError(f"beta has {len(weights):,} inputs; the limit is {MAX_CHANNELS:,}")
        fitted = {"mean_": np.zeros(len(weights)), "weights_": weights, "bias_": bias}
        return cls().with_arrays(len(weights), y_is_vector=beta.ndim == 1, **fitted)

    def passes(self, raw: bool) -> tuple[Pass, ...]:
        return Pass.SUMS, Pass.SQUARE

    def learn(self, data: TrainingRows) -> None:
        columns, y_total = data.total(lambda part: (part.summarised(), part.Y.sum(axis=0)))
        self.mean_, self.bias_ = columns.mean, y_total / columns.n_rows
        triangle = data.total(self._triangle)
        left, whitening = _whiten(triangle.matrix, columns.n_rows, data, self)
        self.weights_ = whitening @ (left.T @ triangle.responses)

    def _triangle(self, data: Training) -> Triangle:
        X, Y = data.X, data.Y
        return Triangle.of(lambda rows: (X[rows] - self.mean_, Y[rows] - self.bias_), len(X))


class LDA(LinearPredictor):
    """Linear discriminant analysis: one pooled covariance, and the classes' shares as priors."""

    example = "lda"
    classifies = True
    link_ = "softmax"

    def passes(self, raw: bool) -> tuple[Pass, ...]:
        return Pass.SUMS, Pass.SUMS, Pass.SQUARE

    def learn(self, data: TrainingRows) -> None:
        self.mean_ = data.summarised().mean
        sizes, totals = data.total(self._class_totals)
        n, centres = sizes.sum(), totals / sizes[:, None]
        if not 1 < len(sizes) < n:
            raise InputError("it needs at least 2 classes, and more rows than classes")
        within = data.total(partial(self._within_factor, centres)).matrix
        _, whitening = _whiten(within / np.sqrt(n - len(sizes)), 1, data, self)
        white_centres = centres @ whitening
        self.weights_ = whitening @ white_centres.T
        self.bias_ = np.log(sizes / n) - (white_centres**2).sum(axis=1) / 2

    def _class_totals(self, data: Training) -> tuple[Array, Array]:
        X, codes, m = data.X, data.truth, len(self.classes_)
        totals = np.zeros((m, X.shape[1]))
        for rows in row_blocks(len(X), max(X.shape[1], m)):
            totals += (np.arange(m)[:, None] == codes[rows]) @ (X[rows] - self.mean_)
        return np.bincount(codes, minlength=m), totals

    def _within_factor(self, centres: Array, data: Training) -> Triangle:
        def from_centres(rows: slice) -> tuple[Array, Array]:
            X = data.X[rows] - self.mean_ - centres[data.truth[rows]]
            return X, X[:, :0]

        return Triangle.of(from_centres, len(data.X))


class LinearClassifier(Imported, LinearPredictor):
    """A logistic model, linear SVM or discriminant that another library fitted."""

    classifies = True
    saved: ClassVar = {"link_": str | None}

    def check_arrays(self) -> None:
        super().check_arrays()
        if self.link_ not in (None, "softmax"):
            raise InputError(f"unknown link {self.link_!r:.60}")


def _whiten(
    factor: Array, n_rows: int, data: TrainingRows, step: LinearPredictor
) -> tuple[Array, Array]:
    """Orthonormal U and a matrix W with `factor @ W == U`, over the independent directions.

    The factor is an upper triangle, whose cross-products are the covariances times `n_rows`.
    """
    # Judge dependence on columns of one size, so that it does not turn on their units.
    units = np.hypot.reduce(factor, axis=0, initial=0.0)
    units[data.constant_columns(step.mean_, units / np.sqrt(n_rows))] = np.inf
    factor = factor / units
    if (inverse := safe_inverse(factor, 1 / DEPENDENT)) is not None:
        return np.eye(len(factor)), inverse / units[:, None]
    left, sizes, right = np.linalg.svd(factor, full_matrices=False)
    rank = int((sizes > DEPENDENT * sizes[0]).sum())
    if rank < len(units):
        warn(
            f"{step.describe()}: only {rank} of its {len(units)} input columns are independent, "
            "so the rest are left out of account; PCA or PLS before it would be steadier"
        )
    return left[:, :rank], right[:rank].T / sizes[:rank] / units[:, None]
