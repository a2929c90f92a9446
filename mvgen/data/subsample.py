"""A private copy of some of a table's rows, or of all the rows of a small one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from mvgen.data.training import SMALL_CELLS
from mvgen.linalg.floats import Array

GOLDEN = np.uint32(2654435769)  # 2**32 over the golden ratio
THINNING = 64  # of a large table, one row in so many keeps the work a small part of the fit's
MOST_ROWS, MOST_CELLS = 2**13, 2**22

Size = Callable[[int, int], float]
"""The rows to keep of a table of this length and width. As a share of the table they never grow
with it, so that no row that was dropped is wanted later."""


class Chosen(NamedTuple):
    places: Array
    """The rows' numbers in the table."""
    X: Array
    y: Array | None


@dataclass(frozen=True)
class Subsample:
    """Rows chosen by their places alone, so the same ones however the table was cut into blocks."""

    parts: tuple[Chosen, ...]
    n_rows: int
    """Of the table, as far as it has been read."""
    size: Size

    @classmethod
    def of(cls, X: Array, y: Array | None, size: Size, first_row: int = 0) -> "Subsample":
        n_rows = first_row + len(X)
        if (share := size(n_rows, X.shape[1]) / n_rows) >= 1:
            whole = Chosen(np.arange(first_row, n_rows), X.copy(), None if y is None else y.copy())
            return cls((whole,), n_rows, size)
        places = np.arange(len(X), dtype=np.uint32)
        places += np.uint32(first_row % 2**32)
        kept = _kept(places, share)
        chosen = Chosen(kept + first_row, X[kept], None if y is None else y[kept])
        return cls((chosen,), n_rows, size)

    def __add__(self, later: "Subsample") -> "Subsample":
        both = replace(later, parts=self.parts + later.parts)
        if sum(len(part.X) for part in both.parts) < 1.25 * both.share * both.n_rows:
            return both  # each thinning is a copy
        return replace(both, parts=(both.rows(),))

    @property
    def share(self) -> float:
        return min(1, self.size(self.n_rows, self.parts[0].X.shape[1]) / self.n_rows)

    def rows(self) -> Chosen:
        if len(self.parts) == 1:
            return self.parts[0]
        kept = [_kept(part.places.astype(np.uint32), self.share) for part in self.parts]

        def joined(arrays: tuple[Any, ...]) -> Any:
            return None if arrays[0] is None else np.concatenate(list(map(getitem, arrays, kept)))

        return Chosen(*map(joined, zip(*self.parts, strict=True)))


def _kept(places: Array, share: float) -> Array:
    """Multiples of the golden ratio spread the rows evenly, in step with no period of the table.

    `places` is uint32, and is used up.
    """
    places *= GOLDEN
    return np.flatnonzero(places <= int((2**32 - 1) * share))


def for_profile(n_rows: int, width: int) -> float:
    few = min(MOST_ROWS, max(64, SMALL_CELLS // width))
    return n_rows if n_rows * width <= SMALL_CELLS else few


def for_limits(components: int) -> Size:
    """`components` is the most that a fit to the rows may need."""
    return partial(_for_limits, components)


def _for_limits(components: int, n_rows: int, width: int) -> float:
    # Enough to show a tail of 1%; more of short rows, which are cheap, and fewer of long ones.
    fewest = min(MOST_ROWS, max(2**17 // width, min(2048, 2**20 // width), 256))
    most = min(MOST_ROWS, MOST_CELLS // width)
    return max(fewest, 3 * min(components, width), min(n_rows / THINNING, most))
