"""The passes that a fit makes over its rows. None of them copies more than a block.

A small matrix goes through NumPy, so that a small job never waits for Numba.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvgen.linalg.floats import EPS, Array
from mvgen.linalg.moments import Moments, merge, moments_of

LARGE_CELLS = 2**16  # beyond this, a compiled pass is worth loading
BLOCK_CELLS = 2**18
LEAST_PIVOT = 1e-8  # of the largest squared length among the rows

Source = Callable[[Callable[["Rows"], Moments]], Moments]
"""Visits some rows again, wherever they are kept, and merges what the work finds in each block."""


class Projection(NamedTuple):
    """Outputs that were not asked for have no rows."""

    scores: Array
    distances: Array
    """The squared length of each residual."""
    residuals: Array


@dataclass(frozen=True)
class Rows:
    """Rows in memory, or those of them that `index` picks. X is float32 or float64."""

    X: Array
    Y: Array | None = None
    weights: Array | None = None
    index: Array | None = None

    def __len__(self) -> int:
        return len(self.X if self.index is None else self.index)

    @property
    def large(self) -> bool:
        return len(self) * self.X.shape[1] > LARGE_CELLS

    @property
    def precision(self) -> float:
        """The relative spacing of the numbers that X is stored in."""
        return EPS if self.X.itemsize == 8 else 2.0**-23

    def total(self, work: Callable[["Rows"], Moments]) -> Moments:
        """These rows as a `Source`."""
        return work(self)

    def pick(self, part: slice | Array) -> "Rows":
        """Some of the rows; copied, unless they are a plain slice."""
        chosen = part if self.index is None else self.index[part]
        Y, weights = (None if array is None else array[chosen] for array in (self.Y, self.weights))
        return Rows(self.X[chosen], Y, weights)

    def blocks(self, cells: int = BLOCK_CELLS) -> Iterator["Rows"]:
        p = self.X.shape[1]
        step = max(cells // p, min(p, 1024))
        return (self.pick(slice(start, start + step)) for start in range(0, len(self), step))

    def joined(self) -> Array:
        """[X Y] in float64."""
        rows = self if self.index is None else self.pick(slice(None))
        return np.asarray(rows.X, np.float64) if rows.Y is None else np.hstack([rows.X, rows.Y])

    def origin(self) -> Array:
        """A point near the mean of [X Y], which is exact for a constant column."""
        size = min(256, 4 + len(self) // 64)
        cells = self.pick(slice(None, None, max(1, len(self) // size))).joined()
        return cells[0] + (cells - cells[0]).mean(axis=0)

    def moments(self) -> Moments:
        """Not finite if a cell is not."""
        with np.errstate(all="ignore"):
            if not self.large:
                rows = self if self.index is None else self.pick(slice(None))
                return moments_of(rows.joined(), rows.weights)
            if self.weights is not None:
                return merge(moments_of(block.joined(), block.weights) for block in self.blocks())
            from mvgen.linalg.gemm import cross_products

            n, origin = len(self), self.origin()
            Y = self.X[:, :0] if self.Y is None else self.Y
            Y = np.ascontiguousarray(Y, np.float64)
            scatter, totals = cross_products(self.X, Y, self.index, origin)
            drift = totals[0] / np.sqrt(n)
            for start in range(0, len(drift), 64):
                scatter[start : start + 64] -= drift[start : start + 64, None] * drift
            return Moments(n, n, origin, totals[0] / n, scatter, origin + totals[2:])

    def project(
        self,
        mean: Array,
        projection: Array,
        reconstruction: Array | None = None,
        scores: bool = True,
        residuals: bool = False,
        known: Array | None = None,
    ) -> Projection:
        """`(X - mean) @ projection`, unless that is known, and what a reconstruction leaves."""
        n, (p, k) = len(self), projection.shape
        if not (self.large and k):
            centred = (self.X if self.index is None else self.X[self.index]) - mean
            values = centred.dot(projection)
            if reconstruction is None:
                return Projection(values, np.empty(0), centred[:0])
            centred -= values.dot(reconstruction)
            return Projection(values, np.vecdot(centred, centred), centred)
        from mvgen.linalg.gemm import project

        result = Projection(
            np.empty((n * scores, k)) if known is None else known,
            np.zeros(0 if reconstruction is None else n),
            np.empty((n * residuals, p), self.X.dtype),
        )
        project(
            result, self.X, self.index, mean, projection if known is None else None, reconstruction
        )
        return result


class ColumnSums(NamedTuple):
    """What one pass finds of each column. Not finite if a cell is not."""

    products: Array
    """With each of the other columns that were given."""
    origin: Array
    offset: Array
    """From the origin to the mean."""
    squares: Array
    bounds: Array

    @property
    def mean(self) -> Array:
        return self.origin + self.offset


def read_once(X: Array, others: Array, centred: bool = True) -> ColumnSums:
    """Products and squares are about the mean of X, or else about zero. `others` are as given."""
    from mvgen.linalg.gemm import response_products

    n, origin = len(X), Rows(X).origin()
    products, totals = response_products(X, origin, others)
    offset = totals[0] / n
    products += np.outer(others.sum(axis=0), -offset if centred else origin)
    squares = totals[1] - n * offset**2
    if not centred:
        squares += n * (origin + offset) ** 2
    return ColumnSums(products, origin, offset, squares, origin + totals[2:])


def row_products(matrix: Array) -> Array:
    """`matrix @ matrix.T`."""
    if matrix.size <= LARGE_CELLS:
        return matrix @ matrix.T
    from mvgen.linalg.gemm import cross_products

    return cross_products(matrix.T, np.empty((matrix.shape[1], 0)), None, np.zeros(len(matrix)))[0]


def in_row_space(rows: Rows, intercept: bool) -> Array | None:
    """Short rows at the same distances from each other; None if they are nearly dependent."""
    X = rows.X
    products = row_products(np.subtract(X[1:], X[0], dtype=float) if intercept else X.astype(float))
    try:
        root = np.linalg.cholesky(products)
    except np.linalg.LinAlgError:
        return None
    rounding = rows.precision**2 * np.square(X[0], dtype=float).sum()
    if root.diagonal().min() ** 2 <= LEAST_PIVOT * products.diagonal().max() + rounding:
        return None
    return np.vstack([np.zeros(len(root)), root]) if intercept else root


def accurate_root(source: Source, moments: Moments, centre: Array | None) -> Array:
    """A small matrix with the rows' cross-products, and as well conditioned as the rows themselves.

    Forming cross-products squares the condition number. One more pass, in the basis that they
    suggest, meets columns that are nearly orthogonal, and so loses nothing. It rotates where
    `tsqr` takes Cholesky factors, which are cheaper, because these columns may be dependent.
    """
    mean, lengths = moments.mean, _lengths(moments.scatter)
    basis = np.linalg.eigh(moments.scatter / np.outer(lengths, lengths))[1]
    rotation = basis / lengths[:, None]

    def rotated(rows: Rows) -> Moments:
        return merge(
            Rows(Rows(block.joined()).project(mean, rotation).scores, None, block.weights).moments()
            for block in rows.blocks(8 * BLOCK_CELLS)
        )

    scatter = source(rotated).scatter
    sizes = _lengths(scatter)
    values, vectors = np.linalg.eigh(scatter / np.outer(sizes, sizes))
    sizes = sizes * (scatter.diagonal() > 0)
    root = (np.sqrt(values.clip(0))[:, None] * vectors.T * sizes) @ basis.T * lengths
    root *= moments.scatter.diagonal() > 0
    return root if centre is None else np.vstack([root, moments.displacement(centre)])


def _lengths(scatter: Array) -> Array:
    squares = scatter.diagonal()
    return np.sqrt(np.where(squares > 0, squares, 1.0))
