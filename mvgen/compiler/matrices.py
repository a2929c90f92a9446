"""The three shapes that a linear map takes. Only a dense one is ever stored in full."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray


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
    """A sliding window that stops at the ends of the row.

    `weights` is square: row i holds the taps for an output at place i of the window. The middle
    row therefore serves every output but those near the ends.
    """

    op: ClassVar[str] = "filter"
    weights: NDArray
    #: Each row's sum. If given, the taps see only how inputs differ from the one in the output's
    #: place, which on a smooth row leaves far less to round.
    sums: NDArray | None = None

    @property
    def width(self) -> int:
        return len(self.weights)

    def _windows(self, size: int) -> tuple[NDArray, NDArray]:
        """For each output, its first input and its taps."""
        first = np.clip(np.arange(size) - self.width // 2, 0, size - self.width)
        return first, self.weights[np.arange(size) - first]

    def apply(self, rows: NDArray) -> NDArray:
        first, taps = self._windows(rows.shape[-1])
        return np.sum([rows[..., first + i] * taps[:, i] for i in range(self.width)], axis=0)

    def absorbed_by(self, outer: NDArray) -> NDArray:
        first, taps = self._windows(outer.shape[1])
        product = np.zeros(outer.shape)
        for i in range(self.width):
            np.add.at(product.T, first + i, (outer * taps[:, i]).T)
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
        return rows @ self.weights.T

    def absorbed_by(self, outer: NDArray) -> NDArray:
        return outer @ self.weights


Matrix = Diagonal | Filter | Dense
