"""What a pass over some rows finds of their columns, in a form that merges with other rows'."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mvgen.data.blocks import add
from mvgen.data.inputs import row_blocks
from mvgen.linalg.floats import EPS, TINY, Array
from mvgen.linalg.moments import Moments
from mvgen.linalg.passes import read_once
from mvgen.linalg.threads import map_threads

LONG_ROW = 1024  # NumPy reduces down the columns at full speed only when rows are this long


@dataclass(frozen=True)
class Summary:
    """Of each column's finite cells, in float64; zeros if it has none. None was not measured.

    As in `Moments`, the mean is an origin near the data plus a small offset.
    """

    n_rows: int
    count: Array
    origin: Array
    offset: Array
    bounds: Array | None = None
    """Two rows: the least and the greatest."""
    rms: Array | None = None
    """The root mean square distance from the mean."""
    moments: Moments | None = None
    """Of the complete rows of [X Y], if there are any."""
    precision: float = EPS
    """The relative spacing of the numbers that X is stored in."""

    @classmethod
    def of_moments(cls, moments: Moments, p: int) -> "Summary":
        """Of the first p columns."""
        count = np.full(p, float(moments.count))
        rms = np.sqrt(moments.scatter.diagonal()[:p].clip(0) / count)
        bounds = None if moments.bounds is None else moments.bounds[:, :p]
        return cls(moments.count, count, moments.origin[:p], moments.offset[:p], bounds, rms)

    @classmethod
    def of_extent(cls, n_rows: int, mean: Array, bounds: Array) -> "Summary":
        """Of rows without gaps."""
        return cls(n_rows, np.full(len(mean), float(n_rows)), mean, np.zeros(len(mean)), bounds)

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @property
    def extent(self) -> tuple[Array, Array, Array]:
        """The mean, the least and the greatest."""
        assert self.bounds is not None
        return self.mean, self.bounds[0], self.bounds[1]

    @property
    def deviation(self) -> Array:
        """Over n - 1."""
        return self.rms * np.sqrt(self.count / (self.count - 1).clip(1))

    @property
    def has_gaps(self) -> bool:
        return bool(self.count.min() < self.n_rows)

    @property
    def can_be_squared(self) -> bool:
        """Whether no square has overflowed or vanished, as none would in standardized rows."""
        sizes = np.abs(self.origin) + np.abs(self.offset) + self.rms
        sound = ((sizes == 0) | ((sizes > TINY) & (sizes < np.inf))).all()
        return bool(sound) and (self.moments is None or self.moments.finite)

    def standardized(self, mean: Array, scale: Array) -> "Summary":
        """The summary that the rows `(X - mean) / scale` would have."""
        origin, offset, rms = np.array([self.origin - mean, self.offset, self.rms]) / scale
        moments = self.moments and self.moments.standardized(mean, scale)
        return Summary(self.n_rows, self.count, origin, offset, None, rms, moments)

    def __add__(self, other: "Summary") -> "Summary":
        count, bounds, rms = self.count + other.count, None, None
        mine, theirs = self.count / count.clip(1), other.count / count.clip(1)
        origin = np.where(self.count > 0, self.origin, other.origin)
        step = (other.origin - origin) + (other.offset - self.offset)
        if self.bounds is not None and other.bounds is not None:
            ours = np.where(self.count > 0, self.bounds, other.bounds)
            both = np.vstack([ours, np.where(other.count > 0, other.bounds, ours)])
            bounds = np.array([both.min(axis=0), both.max(axis=0)])
        if self.rms is not None and other.rms is not None:
            parts = np.sqrt([mine, theirs, mine * theirs]) * [self.rms, other.rms, step]
            rms = np.hypot.reduce(parts)
        n_rows, offset = self.n_rows + other.n_rows, self.offset + theirs * step
        moments, precision = add(self.moments, other.moments), max(self.precision, other.precision)
        return Summary(n_rows, count, origin, offset, bounds, rms, moments, precision)


def summarise(X: Array) -> Summary:
    """The means and bounds: one threaded pass over X, in blocks that stay in cache."""
    parts = row_blocks(*X.shape, cells=max(2**20, 64 * X.shape[1]))
    total, low, high, count = _merge(map_threads(partial(_tally_part, X), parts))
    figures = np.where(count > 0, [total / np.maximum(count, 1), low, high], 0.0)
    mean, bounds = figures[0], figures[1:]
    return Summary(len(X), count, mean.clip(*bounds), np.zeros(len(mean)), bounds)


def summarise_with_deviations(X: Array) -> Summary | None:
    """In one compiled pass. None if there are gaps or extreme sizes."""
    n, p = X.shape
    with np.errstate(all="ignore"):
        _, origin, offset, squares, bounds = read_once(X, np.empty((n, 0)))
        rms = np.sqrt(squares.clip(0) / n)
    summary = Summary(n, np.full(p, float(n)), origin, offset, bounds, rms)
    return summary if summary.can_be_squared else None


def with_deviations(summary: Summary, X: Array) -> Summary:
    """By the corrected two-pass formula, which copes with gaps and extreme sizes."""
    mean, low, high = summary.extent
    # Working in units of the range keeps the squares from overflowing or vanishing.
    unit = np.where(high > low, high / 2 - low / 2, 1.0)
    parts = (X[rows] for rows in row_blocks(*X.shape, cells=2**20))
    sums = map_threads(partial(_centred_sums, mean, unit, summary.has_gaps), parts)
    (total, squares), count = np.sum(sums, axis=0), np.maximum(summary.count, 1)
    offset = total / count
    rms = np.sqrt((squares - total * offset).clip(0) / count)
    return replace(summary, origin=mean, offset=unit * offset, rms=unit * rms)


def _centred_sums(mean: Array, unit: Array, has_gaps: bool, X: Array) -> Array:
    total, squares = sums = np.zeros((2, X.shape[1]))
    for rows in row_blocks(*X.shape):
        centred = X[rows] - mean
        centred /= unit
        if has_gaps:
            centred[np.isnan(centred)] = 0
        total += np.einsum("ij->j", centred)
        squares += np.einsum("ij,ij->j", centred, centred)
    return sums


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
