"""What a step learns from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mvgen.data.checks import require_finite
from mvgen.data.frames import Names
from mvgen.data.inputs import Labels, Responses, row_blocks
from mvgen.data.partitions import Fold, partitions
from mvgen.errors import InputError
from mvgen.linalg.floats import EPS, Array
from mvgen.linalg.threads import map_threads

NOISE = 1e-10
"""A computed column that varies by less than this share of the largest one is rounding noise."""
SMALL_CELLS = 2**18
LONG_ROW = 1024  # NumPy reduces down the columns at full speed only when rows are this long


class ColumnSummary(NamedTuple):
    """Each column's mean and range over its finite cells, in float64; zeros if it has none."""

    mean: Array
    low: Array
    high: Array
    gaps: Array | None = None
    """How many cells of each column are not finite; None if all are."""


class TrainingRows:
    """The rows that reach one step, whether they are in memory or read a block at a time."""

    names: Names | None
    raw: bool

    def total(self, work: Callable[[Training], Any]) -> Any:
        """One pass: the sum of `work` on each block. Tuples add item by item.

        `work` may run in another process, so it must change nothing that it is not given.
        """
        raise NotImplementedError

    def summarised(self) -> ColumnSummary:
        raise NotImplementedError

    def constant_columns(self, mean: Array, deviation: Array) -> Array:
        """A mask of those that vary by rounding alone.

        Raw columns each have their own unit. A computed one, such as a derivative that is 0 by
        symmetry, carries the rounding of the larger numbers that it came from.
        """
        if self.raw:
            return deviation <= 4 * EPS * np.abs(mean)
        return deviation <= np.maximum(NOISE * deviation.max(), 100 * EPS * np.abs(mean).max())


@dataclass
class Training(TrainingRows):
    """The rows that reach one step, with the responses or labels of the whole chain."""

    X: Array
    """n x p, float32 or float64, in any layout. It may be the user's memory: never write to it."""
    names: Names | None = None
    """The columns' names, for as long as the columns are still the user's."""
    target: Responses | Labels | None = None
    raw: bool = True
    """No earlier step has done arithmetic on X."""
    groups: Array | None = None
    """Each row's group, counted from 0, if a step that makes folds must keep some rows together."""
    output_wanted: bool = False
    """The step's output on these rows is needed next, so `learn` may as well return it."""
    summary: ColumnSummary | None = None
    """A step that passes over X anyway sets this, and so spares the profile its own pass."""

    @property
    def Y(self) -> Array:
        """The responses, or one-hot labels: n x m, finite float64."""
        assert self.target is not None
        return self.target.Y

    @property
    def labels(self) -> Labels:
        assert isinstance(self.target, Labels)
        return self.target

    @property
    def n_groups(self) -> int:
        """The most folds that the rows allow."""
        return len(self.X) if self.groups is None else int(self.groups.max()) + 1

    def partitions(self, cv: Any, mcreps: int, seed: int | None) -> list[list[Fold]]:
        """The folds of each repeat of a step's own cross-validation."""
        truth = self.target.codes if isinstance(self.target, Labels) else self.Y
        return partitions(cv, self.X, truth, mcreps, seed, self.groups)

    def total(self, work: Callable[[Training], Any]) -> Any:
        return work(self)

    def summarised(self) -> ColumnSummary:
        if self.summary is None:
            self.summary = summarise(self.X)
        return self.summary

    def require_finite(self, allow_nan: bool = False) -> None:
        """Refuse infinity, and NaN unless it is allowed, naming the first such cell."""
        X = self.X
        if np.isfinite(X).all() if X.size <= SMALL_CELLS else self.summarised().gaps is None:
            return
        try:
            require_finite(X, "X" if self.raw else "its input", self.names, allow_nan)
        except InputError as error:
            if self.raw:
                raise
            raise InputError(
                f"{error}: earlier steps give that for a missing value, a flat spectrum or a "
                "reading at or below dark"
            ) from None


@dataclass(frozen=True)
class Tally:
    """A `ColumnSummary` in a form that merges with that of other rows."""

    n_rows: int
    figures: Array
    """As `_tally` gives them."""

    @classmethod
    def of(cls, data: Training) -> Tally:
        mean, low, high, gaps = data.summarised()
        count = len(data.X) - (np.zeros_like(mean) if gaps is None else gaps)
        low, high = np.where(count > 0, low, np.inf), np.where(count > 0, high, -np.inf)
        return cls(len(data.X), np.array([mean * count, low, high, count]))

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.n_rows + other.n_rows, _merge([self.figures, other.figures]))

    @property
    def summary(self) -> ColumnSummary:
        total, low, high, count = self.figures
        mean, low, high = np.where(count > 0, [total / np.maximum(count, 1), low, high], 0.0)
        gaps = self.n_rows - count
        return ColumnSummary(mean.clip(low, high), low, high, gaps if gaps.any() else None)


def summarise(X: Array) -> ColumnSummary:
    """One threaded pass over X, in blocks that stay in cache."""
    parts = row_blocks(*X.shape, cells=max(2**20, 64 * X.shape[1]))
    return Tally(len(X), _merge(map_threads(partial(_tally_part, X), parts))).summary


def _tally_part(X: Array, rows: slice) -> Array:
    part = X[rows]
    with np.errstate(all="ignore"):
        if abs(part.strides[0]) < abs(part.strides[1]):
            bands = row_blocks(*part.T.shape, cells=2**17)
            return np.hstack([_tally(part[:, band]) for band in bands])
        return _merge([_tally(part[block]) for block in row_blocks(*part.shape, cells=2**17)])


def _tally(block: Array) -> Array:
    """Four rows: the sum, least, greatest and number of each column's finite cells."""
    n, p = block.shape
    fold = LONG_ROW // p
    if block.flags.c_contiguous and fold > 1 and n >= 4 * fold:
        whole = n - n % fold
        folded = _tally(block[:whole].reshape(-1, fold * p)).reshape(4, fold, p).swapaxes(0, 1)
        return _merge(folded if whole == n else np.vstack([folded, [_tally(block[whole:])]]))
    total = block.sum(0, np.float64)
    if np.isfinite(total).all():
        return np.array([total, block.min(0), block.max(0), np.full(p, n)])
    finite = np.isfinite(block)
    low, high = np.where(finite, block, np.inf).min(0), np.where(finite, block, -np.inf).max(0)
    return np.array([np.where(finite, block, 0).sum(0, np.float64), low, high, finite.sum(0)])


def _merge(tallies: list[Array] | Array) -> Array:
    total, low, high, count = np.asarray(tallies).swapaxes(0, 1)
    return np.array([total.sum(0), low.min(0), high.max(0), count.sum(0)])
