"""Operations that only integer code has."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.compiler.ir.linear import Dense, Linear, times
from mvgen.compiler.ir.node import (
    INT32_LIMIT,
    INT64_LIMIT,
    Cost,
    Node,
    carries_nothing,
    magnitude,
    narrowed,
)
from mvgen.compiler.ir.pointwise import Add, Constant, Gather, Pointwise
from mvgen.compiler.ir.reductions import GAIN, MEAN, Reduction

_ROOT_ROUNDING = 1 + 1e-6  # integer_inverse_root is right to about 29 bits


@dataclass(frozen=True, eq=False)
class Rescale(Pointwise):
    """(a * b + c) / 2**shift, in 64 bits, then rounded. The source c is optional."""

    shift: int
    limit: int | None = None  # results are clamped to this magnitude
    reports: bool = False  # whether reaching the limit gives a status

    op, cost = "rescale", Cost(1)

    @property
    def saturates_at(self) -> int | None:
        return self.limit if self.reports else None

    def evaluate(self, *rows: NDArray) -> NDArray:
        return narrowed(rows[0].astype(np.int64) * rows[1] + sum(rows[2:]), self.shift, self.limit)

    def largest(self, *bounds: NDArray) -> ArrayLike:
        total = product_bound(*self.sources[:2]) + sum(bounds[2:])
        return np.minimum(self.shifted_bound(total, self.shift), self.limit or np.inf)


@dataclass(frozen=True, eq=False)
class IntegerRowScale(Reduction):
    """Minus the row's sum, and a gain of 2**exponent over its divisor, at most 2**30.

    The divisor is sqrt(n * sum of squares - sum**2), or else the row's product with `weights`,
    shifted right.
    """

    exponent: int
    weights: NDArray | None = None
    shift: int = 0
    least: int = 1  # a row is flat if its divisor is less
    floor: float = 0.0  # the same for the real divisor, as in RowScale

    op, can_refuse, workspace = "integer_row_scale", True, 0
    carries = carries_nothing

    def evaluate(self, *rows: NDArray) -> NDArray:
        (row,) = rows
        if self.weights is None:
            divisors = row.shape[1] * row.std(axis=1)
        else:
            divisors = times(row.astype(float), self.weights) / 2**self.shift
        gain = 2.0**self.exponent / np.copysign(np.maximum(np.abs(divisors), self.least), divisors)
        return np.column_stack([-row.sum(axis=1), gain]).astype(np.int32)

    def largest(self, *bounds: NDArray) -> ArrayLike:
        (row,) = bounds
        if self.weights is None:
            self.require_within(len(row) * np.square(row).sum(), INT64_LIMIT)
        else:
            slope = self.shifted_bound(times(magnitude(self.weights), row), self.shift)
            self.require_within(slope, INT32_LIMIT)
        gain = self.require_within(np.array(2.0**self.exponent / self.least), 2**30)
        return np.array([row.sum(), gain * _ROOT_ROUNDING])


def product_bound(count: Node, factor: Node) -> NDArray:
    """Of their product. SNV's gain is large only when the row is weak, and so the count small."""
    plain, scale = count.bound * factor.bound, _picked_from(factor, GAIN)
    if not (isinstance(scale, IntegerRowScale) and scale.weights is None):
        return plain
    # The gain times the length of the centred row is 2**exponent / sqrt(n), or a little less.
    length = 2.0**scale.exponent / np.sqrt(scale.source.size) * _ROOT_ROUNDING
    slope, rounding = _per_length(count, scale)
    return np.minimum(plain, slope * length + rounding * factor.bound)


def _picked_from(node: Node, element: int) -> Node | None:
    return node.source if isinstance(node, Gather) and node.structure == [element] else None


def _per_length(node: Node, scale: IntegerRowScale) -> tuple[NDArray, int]:
    """The node is at most the first times the length of the centred row, plus the second."""
    row = scale.source
    match node:
        case Linear(sources=(source,), matrix=Dense(weights=weights), bias=None) if source is row:
            if not weights.sum(axis=1, dtype=np.int64).any():  # the mean drops out: Cauchy-Schwarz
                return np.linalg.norm(weights.astype(float), axis=1) / 2.0**node.shift, 1
        case Add():
            left, right = (_per_length(term, scale) for term in node.sources)
            return left[0] + right[0], left[1] + right[1]
        case Rescale(sources=(source, Constant() as n, total), shift=0) if source is row:
            if _picked_from(total, MEAN) is scale and (n.values == row.size).all():
                return magnitude(n.values), 0
    return np.array(np.inf), 0
