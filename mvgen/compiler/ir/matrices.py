"""The three shapes that a linear map takes. Only a dense one is ever stored in full."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray


def times(left: NDArray, right: NDArray) -> NDArray:
    """`left @ right` without BLAS, whose last digits vary with the processor."""
    return np.einsum("...j,j->..." if right.ndim == 1 else "...j,jk->...k", left, right)


@dataclass(frozen=True, eq=False)
class Diagonal:
    """Each output is one input times its scale. No scale means the identity."""

    op: ClassVar[str] = "diagonal"
    weights: NDArray | None = None

    def apply(self, rows: NDArray) -> NDArray:
        return rows if self.weights is None else rows * self.weights

    def absorbed_by(self, outer: NDArray) -> NDArray:
        """The product `outer @ self`."""
        return self.apply(outer)


@dataclass(frozen=True, eq=False)
class Filter:
    """A sliding window that stops at the ends of the row, and of each run of channels in it.

    `weights` is square: row i holds the taps for an output at place i of the window. The middle
    row therefore serves every output but those near the ends.
    """

    op: ClassVar[str] = "filter"
    weights: NDArray
    #: Each row's sum. If given, the taps see only how inputs differ from the one in the output's
    #: place, which on a smooth row leaves far less to round.
    sums: NDArray | None = None
    breaks: tuple[int, ...] = ()  # the first channel of each run but the first

    @property
    def width(self) -> int:
        return len(self.weights)

    def _windows(self, size: int) -> Iterator[tuple[NDArray, NDArray]]:
        """For each place in the window: each output's input there, and its tap."""
        edges, outputs = np.array([0, *self.breaks, size]), np.arange(size)
        run = edges.searchsorted(outputs, "right")
        first = np.clip(outputs - self.width // 2, edges[run - 1], edges[run] - self.width)
        return ((first + i, self.weights[outputs - first, i]) for i in range(self.width))

    def apply(self, rows: NDArray) -> NDArray:
        terms = (rows[..., inputs] * taps for inputs, taps in self._windows(rows.shape[-1]))
        return reduce(np.add, terms)

    def absorbed_by(self, outer: NDArray) -> NDArray:
        product = np.zeros(outer.shape)
        for inputs, taps in self._windows(outer.shape[1]):
            np.add.at(product.T, inputs, (outer * taps).T)
        return product


@dataclass(frozen=True, eq=False)
class Dense:
    """A full matrix, one row for each output."""

    op: ClassVar[str] = "dense"
    weights: NDArray

    @property
    def expands(self) -> bool:
        """Whether there are more outputs than inputs, as when scores are turned back into a row."""
        return self.weights.shape[0] > self.weights.shape[1]

    def apply(self, rows: NDArray) -> NDArray:
        return times(rows, self.weights.T)

    def absorbed_by(self, outer: NDArray) -> NDArray:
        return times(outer, self.weights)


Matrix = Diagonal | Filter | Dense
