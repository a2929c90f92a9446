"""Linear maps, and the three shapes that their matrices take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.compiler.ir.node import Carried, Cost, Node, magnitude, narrowed

_NEGLIGIBLE = 1e-14  # of the terms that a sum came from
_PAIR_WEIGHT_LIMIT = 32767  # -32768 * -32768, twice, would overflow a pair's 32-bit sum


def times(left: NDArray, right: NDArray) -> NDArray:
    """`left @ right` without BLAS, whose last digits vary with the processor."""
    return np.einsum("...j,j->..." if right.ndim == 1 else "...j,jk->...k", left, right)


def totals(terms: NDArray) -> NDArray:
    """Of each row; 0 where only the rounding of the sum is left."""
    total = terms.sum(axis=1)
    return np.where(np.abs(total) > _NEGLIGIBLE * np.abs(terms).sum(axis=1), total, 0)


@dataclass(frozen=True, eq=False)
class Diagonal:
    """Each output is one input times its weight. A single weight serves them all."""

    weights: NDArray

    def apply(self, rows: NDArray) -> NDArray:
        return rows * self.weights

    def absorbed_by(self, outer: NDArray) -> NDArray:
        """The product `outer @ self`."""
        return self.apply(outer)


IDENTITY, NEGATION = Diagonal(np.ones(1)), Diagonal(-np.ones(1))


@dataclass(frozen=True, eq=False)
class Banded:
    """Each output is a window of neighbouring inputs, times one of a few rows of taps."""

    weights: NDArray
    first: NDArray  # for each output, where its window starts
    pattern: NDArray  # and which row of the weights it takes
    n_inputs: int
    #: Each row's sum. If given, the taps see only how inputs differ from the window's middle one,
    #: which on a smooth row leaves far less to round.
    sums: NDArray | None = None

    @classmethod
    def sliding(cls, taps: NDArray, size: int, breaks: Sequence[int] | NDArray = ()) -> Self:
        """A filter whose window stops at the ends of the row, and before each of its breaks.

        `taps` is square: row i is for an output at place i of the window.
        """
        edges, outputs, width = np.array([0, *breaks, size]), np.arange(size), len(taps)
        run = edges.searchsorted(outputs, "right")
        first = np.clip(outputs - width // 2, edges[run - 1], edges[run] - width)
        return cls(taps, first, outputs - first, size)

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    @property
    def slides(self) -> bool:
        """Whether each output takes the taps for its own place in its window, as in a filter."""
        return np.array_equal(self.first + self.pattern, np.arange(len(self.first)))

    @property
    def shortens(self) -> bool:
        """By enough to make all that follows it cheaper."""
        return 4 * len(self.first) <= 3 * self.n_inputs

    def _windows(self) -> Iterator[tuple[NDArray, NDArray]]:
        """For each place in the window: each output's input there, and its tap."""
        return ((self.first + i, self.weights[self.pattern, i]) for i in range(self.width))

    def apply(self, rows: NDArray) -> NDArray:
        return reduce(np.add, (rows[..., inputs] * taps for inputs, taps in self._windows()))

    def absorbed_by(self, outer: NDArray) -> NDArray:
        product = np.zeros((len(outer), self.n_inputs))
        for inputs, taps in self._windows():
            np.add.at(product.T, inputs, (outer * taps).T)
        return product


@dataclass(frozen=True, eq=False)
class Dense:
    """A full matrix, one row for each output."""

    weights: NDArray

    @property
    def expands(self) -> bool:
        """Whether there are more outputs than inputs, as when scores are turned back into a row."""
        return self.weights.shape[0] > self.weights.shape[1]

    def apply(self, rows: NDArray) -> NDArray:
        return times(rows, self.weights.T)

    def absorbed_by(self, outer: NDArray) -> NDArray:
        return times(outer, self.weights)


Matrix = Diagonal | Banded | Dense


@dataclass(frozen=True, eq=False)
class Linear(Node):
    """matrix (source - centre) + bias. In integers, the sum is then shifted right."""

    matrix: Matrix
    centre: NDArray | None = None
    bias: NDArray | None = None
    shift: int = 0

    workspace = 0

    @property
    def op(self) -> str:
        return type(self.matrix).__name__.lower()

    @property
    def elementwise(self) -> bool:  # type: ignore[override]
        return not isinstance(self.matrix, Dense) or self.matrix.expands

    @property
    def weights(self) -> NDArray:
        return self.matrix.weights

    @property
    def sizes(self) -> Matrix:
        return replace(self.matrix, weights=magnitude(self.weights))

    @property
    def cost(self) -> Cost:
        terms = 1 if isinstance(self.matrix, Diagonal) else self.weights.shape[1]
        return Cost(terms, terms)

    @property
    def structure(self) -> object:
        band = self.matrix
        return isinstance(band, Banded) and (band.first.tolist(), band.pattern.tolist())

    def at(self, rows: NDArray) -> NDArray:
        product = self.matrix.apply(rows if self.centre is None else rows - self.centre)
        return product if self.bias is None else product + self.bias

    def evaluate(self, *rows: NDArray) -> NDArray:
        if self.source.is_integer:
            return narrowed(self.at(rows[0].astype(np.int64)), self.shift)
        return self.at(rows[0])

    def largest(self, *bounds: NDArray) -> ArrayLike:
        if self.weights.dtype == np.int16:
            self.require_within(magnitude(self.weights), _PAIR_WEIGHT_LIMIT)
        total = self.sizes.apply(bounds[0] + magnitude(self.centre)) + magnitude(self.bias)
        return self.shifted_bound(total, self.shift) if self.is_integer else total

    def carries(self, elements: NDArray, through_zeros: bool) -> Carried:
        links = replace(self.matrix, weights=1.0 * ((self.weights != 0) | through_zeros))
        return [(self.source, links.absorbed_by(1.0 * elements[None])[0] > 0)]

    @cached_property
    def typical(self) -> NDArray:
        return self.at(self.source.typical)


def is_product(node: Node) -> TypeGuard[Linear]:
    """Whether it is a dense map that needs all its inputs before it has any output."""
    return isinstance(node, Linear) and not node.elementwise
