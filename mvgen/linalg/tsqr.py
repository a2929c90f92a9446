"""A tall matrix as an upper triangle with the same cross-products: all that least squares needs."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mvgen.linalg.eigen import GRAM_REACH
from mvgen.linalg.floats import TINY, Array
from mvgen.linalg.passes import LARGE_CELLS
from mvgen.linalg.threads import map_threads, serial_blas, split_evenly

ROUGH_REACH = 1e-12  # a root of such a Gram matrix still makes the columns nearly orthonormal
MOST_PARTS = 8

RowsOf = Callable[[slice], tuple[Array, Array]]


@dataclass(frozen=True)
class Triangle:
    """`R` and `Q'Y`, where `X = QR`. It merges with that of other rows."""

    matrix: Array
    """Cut short if X has fewer rows than columns."""
    responses: Array

    @classmethod
    def of(cls, rows_of: RowsOf, n: int) -> "Triangle":
        """Of the n rows of X and Y that `rows_of` gives in parts. Y may have no columns."""
        p, m = (part.shape[1] for part in rows_of(slice(0)))
        height = max(LARGE_CELLS // (p + m), 2 * p)
        if n > 2 * p:
            with serial_blas(n * (p + m) > LARGE_CELLS), np.errstate(all="ignore"):
                if found := _through_products(rows_of, n, height):
                    return found
        blocks = split_evenly(n, n // (2 * height))
        return reduce(operator.add, (_by_reflections(*rows_of(rows)) for rows in blocks))

    def __add__(self, other: "Triangle") -> "Triangle":
        X, Y = np.vstack([self.matrix, other.matrix]), np.vstack([self.responses, other.responses])
        return _by_reflections(X, Y)


def safe_inverse(triangle: Array, most_condition: float) -> Array | None:
    """Of one with columns of unit length; None unless it is surely conditioned that well."""
    height, p = triangle.shape
    if height < p or np.abs(triangle.diagonal()).min() * most_condition <= 1:
        return None
    inverse = _inverse(triangle)
    with np.errstate(all="ignore"):
        return inverse if np.sqrt(p) * np.linalg.norm(inverse) < most_condition else None


def _by_reflections(X: Array, Y: Array) -> Triangle:
    p = X.shape[1]
    if Y.shape[1] > p:
        basis, matrix = np.linalg.qr(X)
        return Triangle(matrix, basis.T @ Y)
    both = np.asarray(np.linalg.qr(np.hstack([X, Y]), mode="r"))  # cheaper than forming Q
    return Triangle(both[:p, :p], both[:p, p:])


def _through_products(rows_of: RowsOf, n: int, height: int) -> Triangle | None:
    """Cholesky QR, which is several times faster than reflections; None if it would lose digits."""
    gram, cross = _products(rows_of, n, height)
    if (root := _cholesky(gram, GRAM_REACH)) is not None:
        return Triangle(root, _inverse(root).T @ cross)
    if (rough := _cholesky(gram, ROUGH_REACH)) is None:
        return None
    inverse = _inverse(rough)

    def nearly_orthonormal(rows: slice) -> tuple[Array, Array]:
        X, Y = rows_of(rows)
        return X @ inverse, Y

    gram, cross = _products(nearly_orthonormal, n, height)
    if (correction := _cholesky(gram, GRAM_REACH)) is None:
        return None
    return Triangle(correction @ rough, _inverse(correction).T @ cross)


def _products(rows_of: RowsOf, n: int, height: int) -> list[Array]:
    """X'X and X'Y."""

    def of_part(part: slice) -> Array:
        starts = range(part.start, part.stop, height)
        blocks = (rows_of(slice(start, min(start + height, part.stop))) for start in starts)
        with np.errstate(all="ignore"):
            return reduce(operator.iadd, (np.hstack([X.T @ X, X.T @ Y]) for X, Y in blocks))

    parts = split_evenly(n, min(MOST_PARTS, n // (2 * height) * 2))
    products = reduce(operator.iadd, map_threads(of_part, parts))
    return np.hsplit(products, [len(products)])


def _cholesky(gram: Array, least_share: float) -> Array | None:
    """None if, with columns of one size, an eigenvalue is below that share of the largest."""
    lengths = np.sqrt(gram.diagonal())
    correlation = gram / lengths / lengths[:, None]
    if not (np.isfinite(correlation).all() and lengths.min() > TINY):
        return None
    least = least_share * np.linalg.norm(correlation)
    try:  # far cheaper than finding the eigenvalues
        np.linalg.cholesky(correlation - least * np.eye(len(gram)))
    except np.linalg.LinAlgError:
        return None
    return np.linalg.cholesky(correlation, upper=True) * lengths


def _inverse(triangle: Array) -> Array:
    if triangle.size <= LARGE_CELLS:  # a small job does not wait for SciPy to load
        return np.linalg.inv(triangle)
    from scipy.linalg import lapack

    with serial_blas():  # SciPy's threads would fight NumPy's
        return lapack.dtrtri(triangle)[0]
