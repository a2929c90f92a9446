"""A tall matrix as an upper triangle with the same cross-products: all that least squares needs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mvgen.algorithms.blas import serial_blas
from mvgen.algorithms.checks import Array
from mvgen.algorithms.rows import LARGE_CELLS
from mvgen.algorithms.spectrum import GRAM_REACH
from mvgen.algorithms.threads import map_threads, row_parts, split_evenly

ROUGH_REACH = 1e-12  # a root of such a Gram matrix still makes the columns nearly orthonormal
MOST_PARTS = 8

RowsOf = Callable[[slice], Array]


@dataclass(frozen=True)
class Triangle:
    """It merges with that of other rows. With fewer rows than columns, it is cut short."""

    matrix: Array

    @classmethod
    def of(cls, rows_of: RowsOf, n: int, p: int) -> Triangle:
        """Of the n x p matrix that `rows_of` gives in parts."""
        if n > 2 * p:
            with serial_blas(n * p > LARGE_CELLS), np.errstate(all="ignore"):
                if (root := _through_products(rows_of, n, p)) is not None:
                    return cls(root)
        blocks = split_evenly(n, n * p // max(LARGE_CELLS, 4 * p * p))
        return reduce(cls.__add__, (cls._by_reflections(rows_of(rows)) for rows in blocks))

    @classmethod
    def _by_reflections(cls, rows: Array) -> Triangle:
        return cls(np.asarray(np.linalg.qr(rows, mode="r")))

    def __add__(self, other: Triangle) -> Triangle:
        return self._by_reflections(np.vstack([self.matrix, other.matrix]))


def safe_inverse(triangle: Array, most_condition: float) -> Array | None:
    """Of one with columns of unit length; None unless it is surely conditioned that well."""
    height, p = triangle.shape
    if height < p or np.abs(triangle.diagonal()).min() * most_condition <= 1:
        return None
    inverse = _inverse(triangle)
    with np.errstate(all="ignore"):
        return inverse if np.sqrt(p) * np.linalg.norm(inverse) < most_condition else None


def _through_products(rows_of: RowsOf, n: int, p: int) -> Array | None:
    """Cholesky QR, which is several times faster than reflections; None if it would lose digits."""
    gram = _products(rows_of, n, p)
    if (root := _cholesky(gram, GRAM_REACH)) is not None:
        return root
    if (rough := _cholesky(gram, ROUGH_REACH)) is None:
        return None
    inverse = _inverse(rough)
    correction = _cholesky(_products(lambda rows: rows_of(rows) @ inverse, n, p), GRAM_REACH)
    return None if correction is None else correction @ rough


def _products(rows_of: RowsOf, n: int, p: int) -> Array:
    def of_part(part: slice) -> Array:
        starts = range(part.start, part.stop, height)
        blocks = (rows_of(slice(start, min(start + height, part.stop))) for start in starts)
        with np.errstate(all="ignore"):
            return reduce(operator.iadd, (block.T @ block for block in blocks))

    height = max(LARGE_CELLS // p, 2 * p)
    return reduce(
        operator.iadd, map_threads(of_part, row_parts(n, p, min(MOST_PARTS, n // (2 * p))))
    )


def _cholesky(gram: Array, least_share: float) -> Array | None:
    """None if, with columns of one size, an eigenvalue is below that share of the largest."""
    lengths = np.sqrt(gram.diagonal())
    correlation = gram / lengths / lengths[:, None]
    if not (np.isfinite(correlation).all() and lengths.min() > 1e-140):
        return None
    least = least_share * np.linalg.norm(correlation)
    try:  # far cheaper than finding the eigenvalues
        np.linalg.cholesky(correlation - least * np.eye(len(gram)))
    except np.linalg.LinAlgError:
        return None
    return np.linalg.cholesky(correlation, upper=True) * lengths


def _inverse(triangle: Array) -> Array:
    from scipy.linalg import lapack

    with serial_blas(triangle.size > LARGE_CELLS):  # SciPy's threads would fight NumPy's
        return lapack.dtrtri(triangle)[0]
