"""Operations that sum over a row, and those that apply what such a sum has found."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.compiler.ir.linear import times
from mvgen.compiler.ir.node import (
    Carried,
    Cost,
    Node,
    at_most,
    carries_first,
    carries_nothing,
    narrowed,
)
from mvgen.compiler.ir.pointwise import Pointwise

MEAN, GAIN = range(2)  # the elements of a row's scale


class Reduction(Node):
    """It reads the whole row for each element."""

    @property
    def cost(self) -> Cost:
        return Cost(self.source.size, self.source.size)


@dataclass(frozen=True, eq=False)
class RowScale(Reduction):
    """The mean to take from a row, and the gain to apply then: one over its divisor.

    The divisor is sqrt(factor * sum of squares) for "snv" and "l2", the product with `weights`
    for "msc", and a norm otherwise. A row is flat, and refused, unless its divisor exceeds
    floor + flatness * |mean|.
    """

    kind: str  # "snv", "msc", or the norm: "l1", "l2", "max"
    floor: float
    flatness: float = 0.0
    factor: float = 1.0
    weights: NDArray | None = None

    op, can_refuse, workspace = "row_scale", True, 0
    largest = at_most(np.inf)

    @property
    def centres(self) -> bool:
        return self.kind in ("snv", "msc")

    @property
    def structure(self) -> object:
        return self.kind, self.factor

    def evaluate(self, *rows: NDArray) -> NDArray:
        mean = rows[0].mean(axis=1) * self.centres
        centred = rows[0] - mean[:, None]
        if self.weights is not None:
            divisor = times(centred, self.weights)
        else:
            order = {"snv": 2, "l1": 1, "l2": 2, "max": np.inf}[self.kind]
            divisor = np.linalg.norm(centred, order, axis=1) * self.factor**0.5
        return np.column_stack([mean, 1 / divisor])

    def carries(self, elements: NDArray, through_zeros: bool) -> Carried:
        # It checks its own sums; a running maximum, though, passes over NaN.
        return [(self.source, np.array(self.kind != "max"))]


class Normalised(Pointwise):
    """A row with its RowScale, the second source, applied."""

    takes_vectors, cost = True, Cost(2)
    carries = carries_first
    typical = Node.typical

    @property
    def scale(self) -> RowScale:
        assert isinstance(self.sources[1], RowScale)
        return self.sources[1]

    def evaluate(self, *rows: NDArray) -> NDArray:
        row, scale = rows
        return (row - scale[:, MEAN, None]) * scale[:, GAIN, None]

    def largest(self, *bounds: NDArray) -> ArrayLike:
        return self.size**0.5 if self.scale.kind in ("snv", "l1", "l2") else np.inf


@dataclass(frozen=True, eq=False)
class SumSquares(Reduction):
    """In integers, the sum is shifted right, and may be clamped."""

    shift: int = 0
    limit: int | None = None

    op, workspace = "sum_squares", 0
    carries = carries_first

    @property
    def saturates_at(self) -> int | None:
        return self.limit

    def evaluate(self, *rows: NDArray) -> NDArray:
        if self.source.is_integer:
            squares = np.square(rows[0], dtype=np.int64)
            return narrowed(squares.sum(axis=1, keepdims=True), self.shift, self.limit)
        return np.square(rows[0]).sum(axis=1, keepdims=True)

    def largest(self, *bounds: NDArray) -> ArrayLike:
        total = np.square(bounds[0]).sum()
        if not self.is_integer:
            return total
        return np.minimum(self.shifted_bound(total, self.shift), self.limit or np.inf)


class Softmax(Reduction):
    op, workspace = "softmax", 0
    carries = carries_nothing  # minus infinity gives a probability of 0

    def evaluate(self, *rows: NDArray) -> NDArray:
        odds = np.exp(rows[0] - rows[0].max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def largest(self, *bounds: NDArray) -> ArrayLike:
        return 1 + 0 * bounds[0].max()


@dataclass(frozen=True, eq=False)
class GapSolve(Reduction):
    """The latent position that best explains the channels that are not NaN.

    One more element follows it: the number of channels over the number observed. A complete row
    needs no position, and gets zeros.
    """

    loadings: NDArray
    min_observed: int

    op, can_refuse = "gap_solve", True
    largest = at_most(np.inf)
    carries = carries_nothing

    @property
    def workspace(self) -> int:
        return self.size * (self.size - 1) // 2 * self.dtype.itemsize

    def evaluate(self, *rows: NDArray) -> NDArray:
        # Probe rows are complete.
        solution = np.zeros((len(rows[0]), self.loadings.shape[1] + 1), self.loadings.dtype)
        solution[:, -1] = 1
        return solution


class Filled(Pointwise):
    """A row with each NaN replaced from its GapSolve, the second source."""

    op, cost = "filled", Cost(2)
    largest = at_most(np.inf)
    carries = carries_nothing

    def evaluate(self, *rows: NDArray) -> NDArray:
        return rows[0]
