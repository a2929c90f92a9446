"""All that PCA, PLS and Standardize need from one pass over the rows, in a form that merges."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mvgen.data.blocks import add
from mvgen.data.deviations import Deviations
from mvgen.data.training import ColumnSummary, Training
from mvgen.linalg.floats import EPS, Array
from mvgen.linalg.moments import Moments
from mvgen.linalg.passes import Rows


@dataclass(frozen=True)
class Summary:
    moments: Moments | None
    """Of the complete rows of [X Y], if there are any."""
    columns: Deviations
    """Of X, over all its observed cells."""
    n_rows: int
    precision: float
    """The relative spacing of the numbers that X is stored in."""

    @classmethod
    def of_finite(cls, data: Training, with_y: bool) -> Summary | None:
        """None if a cell, or the sum of their squares, is not finite."""
        rows, p = all_rows(data, with_y), data.X.shape[1]
        if not (moments := rows.moments()).finite:
            return None
        if moments.bounds is not None:
            data.summary = ColumnSummary(moments.mean[:p], *moments.bounds[:, :p])
        return cls(moments, Deviations.of_moments(moments, p), len(rows), rows.precision)

    @classmethod
    def with_gaps(cls, data: Training, with_y: bool) -> Summary:
        """NaN is skipped, and infinity refused."""
        columns, rows = Deviations.of_any(data), complete_rows(data, with_y)
        return cls(rows.moments() if len(rows) else None, columns, len(data.X), rows.precision)

    @property
    def has_gaps(self) -> bool:
        return self.moments is None or self.moments.count < self.n_rows

    @property
    def is_scalable(self) -> bool:
        """Whether no square has overflowed or vanished, as none would in standardized rows."""
        return self.columns.can_be_squared and (self.moments is None or self.moments.finite)

    def standardized(self, mean: Array, scale: Array) -> Summary:
        """The summary that the rows `(X - mean) / scale` would have."""
        moments = self.moments and self.moments.standardized(mean, scale)
        return Summary(moments, self.columns.standardized(mean, scale), self.n_rows, EPS)

    def __add__(self, other: Summary) -> Summary:
        return Summary(
            add(self.moments, other.moments),
            self.columns + other.columns,
            self.n_rows + other.n_rows,
            max(self.precision, other.precision),
        )


def all_rows(data: Training, with_y: bool) -> Rows:
    return Rows(data.X, np.ascontiguousarray(data.Y) if with_y else None)


def complete_rows(data: Training, with_y: bool) -> Rows:
    return replace(all_rows(data, with_y), index=np.flatnonzero(~np.isnan(data.X).any(axis=1)))
