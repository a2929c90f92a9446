"""Each column's mean and deviation over its observed cells, in a form that merges."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from mvgen.data.inputs import row_blocks
from mvgen.data.training import SMALL_CELLS, ColumnSummary, Training
from mvgen.linalg.floats import TINY, Array
from mvgen.linalg.moments import Moments
from mvgen.linalg.passes import read_once
from mvgen.linalg.threads import map_threads


@dataclass(frozen=True)
class Deviations:
    """As in `Moments`, the mean is an origin near the data plus a small offset."""

    count: Array
    origin: Array
    offset: Array
    rms: Array
    """The root mean square distance from the mean."""

    @classmethod
    def of(cls, data: Training) -> Deviations:
        """NaN is skipped, and infinity refused."""
        return (cls._in_one_pass(data) if data.X.size > SMALL_CELLS else None) or cls.of_any(data)

    @classmethod
    def _in_one_pass(cls, data: Training) -> Deviations | None:
        n, p = data.X.shape
        with np.errstate(all="ignore"):
            reading = read_once(data.X, np.empty((n, 0)))
            rms = np.sqrt(reading.squares.clip(0) / n)
        columns = cls(np.full(p, float(n)), reading.origin, reading.offset, rms)
        if not columns.can_be_squared:
            return None
        data.summary = ColumnSummary(reading.mean, *reading.bounds)
        return columns

    @classmethod
    def of_any(cls, data: Training) -> Deviations:
        """By the corrected two-pass formula, which copes with gaps and extreme sizes."""
        data.require_finite(allow_nan=True)
        mean, low, high, gaps = data.summarised()
        # Working in units of the range keeps the squares from overflowing or vanishing.
        unit = np.where(high > low, high / 2 - low / 2, 1.0)
        parts = (data.X[rows] for rows in row_blocks(*data.X.shape, cells=2**20))
        sums = map_threads(partial(_centred_sums, mean, unit, gaps is None), parts)
        count, total, squares = np.sum(sums, axis=0)
        offset = total / count.clip(1)
        rms = np.sqrt((squares - total * offset).clip(0) / count.clip(1))
        return cls(count, mean, unit * offset, unit * rms)

    @classmethod
    def of_moments(cls, moments: Moments, p: int) -> Deviations:
        """Of the first p columns."""
        count = np.full(p, float(moments.count))
        rms = np.sqrt(moments.scatter.diagonal()[:p].clip(0) / count)
        return cls(count, moments.origin[:p], moments.offset[:p], rms)

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @property
    def deviation(self) -> Array:
        """Over n - 1."""
        return self.rms * np.sqrt(self.count / (self.count - 1).clip(1))

    @property
    def can_be_squared(self) -> bool:
        """Whether the columns are finite, and none so small that its squares may vanish."""
        sizes = np.abs(self.origin) + np.abs(self.offset) + self.rms
        return bool(((sizes == 0) | ((sizes > TINY) & (sizes < np.inf))).all())

    def standardized(self, mean: Array, scale: Array) -> Deviations:
        origin = (self.origin - mean) / scale
        return Deviations(self.count, origin, self.offset / scale, self.rms / scale)

    def __add__(self, other: Deviations) -> Deviations:
        count = self.count + other.count
        mine, theirs = self.count / count.clip(1), other.count / count.clip(1)
        origin = np.where(self.count > 0, self.origin, other.origin)
        step = (other.origin - origin) + (other.offset - self.offset)
        parts = np.sqrt([mine, theirs, mine * theirs]) * [self.rms, other.rms, step]
        return Deviations(count, origin, self.offset + theirs * step, np.hypot.reduce(parts))


def _centred_sums(mean: Array, unit: Array, complete: bool, X: Array) -> Array:
    count, total, squares = sums = np.zeros((3, X.shape[1]))
    for rows in row_blocks(*X.shape):
        centred = X[rows] - mean
        centred /= unit
        count += len(centred)
        if not complete:
            gaps = np.isnan(centred)
            count -= gaps.sum(axis=0)
            centred[gaps] = 0
        total += np.einsum("ij->j", centred)
        squares += np.einsum("ij,ij->j", centred, centred)
    return sums
