"""What a step learns from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mvgen.data.checks import column_label, require_finite
from mvgen.data.frames import Names
from mvgen.data.inputs import Target
from mvgen.data.summary import Summary, summarise, summarise_with_deviations, with_deviations
from mvgen.errors import InputError, LocatedError
from mvgen.linalg.floats import EPS, Array, too_large
from mvgen.linalg.moments import Moments
from mvgen.linalg.passes import Rows, Source

NOISE = 1e-10
"""A computed column that varies by less than this share of the largest one is rounding noise."""
SMALL_CELLS = 2**18


class TrainingRows:
    """The rows that reach one step, whether they are in memory or read a block at a time.

    Each method but the last is one pass, and gives what `Training` finds in a block, merged.
    """

    names: Names | None
    raw: bool
    input_columns: Array | None

    def total(self, work: Callable[["Training"], Any]) -> Any:
        """The sum of `work` on each block. Tuples add item by item.

        `work` may run in another process, so it must change nothing that it is not given.
        """
        raise NotImplementedError

    def summarised(self) -> Summary:
        """With the bounds."""
        return self.total(Training.summarised)

    def deviations(self) -> Summary:
        """With the deviations. NaN is skipped, and infinity refused."""
        return self.total(Training.deviations)

    def moments(self, with_y: bool, gap_refusal: str | None = None) -> Summary:
        """With the moments too. `gap_refusal` is what an error calls X, if NaN is refused."""
        return self.total(partial(Training.moments, with_y=with_y, gap_refusal=gap_refusal))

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
    target: Target | None = None
    raw: bool = True
    """No earlier step has done arithmetic on X."""
    groups: Array | None = None
    """Each row's group, counted from 0, if a step that makes folds must keep some rows together."""
    input_columns: Array | None = None
    """The user's columns that these are, if an earlier step chose among them."""
    first_row: int = 0
    """In the whole table, if these rows are one block of it."""
    output_wanted: bool = False
    """The step's output on these rows is needed next, so `learn` may as well return it."""
    summary: Summary | None = None
    """A step that passes over X anyway sets this, and so spares the profile its own pass."""

    @property
    def Y(self) -> Array:
        """The responses, or one-hot labels: n x m, finite float64."""
        assert self.target is not None
        return self.target.Y

    @property
    def truth(self) -> Any:
        """The responses, or the rows' class numbers; None if no step needs them."""
        return None if self.target is None else self.target.truth

    def total(self, work: Callable[["Training"], Any]) -> Any:
        return work(self)

    def summarised(self) -> Summary:
        if self.summary is None:
            self.summary = summarise(self.X)
        return self.summary

    def deviations(self) -> Summary:
        if self.X.size > SMALL_CELLS and (summary := summarise_with_deviations(self.X)):
            self.summary = summary
            return summary
        self.require_finite(allow_nan=True)
        return with_deviations(self.summarised(), self.X)

    def moments(self, with_y: bool, gap_refusal: str | None = None) -> Summary:
        rows = self.rows(with_y)
        if (moments := rows.moments()).finite:
            summary = Summary.of_moments(moments, self.X.shape[1])
            self.summary = None if summary.bounds is None else summary
            return replace(summary, moments=moments, precision=rows.precision)
        if gap_refusal:
            require_finite(self.X, gap_refusal, self.names)
        summary, rows = self.deviations(), self.rows(with_y, complete_only=True)
        complete = rows.moments() if len(rows) else None
        return replace(summary, moments=complete, precision=rows.precision)

    def rows(self, with_y: bool, complete_only: bool = False) -> Rows:
        """As the solvers take them."""
        index = np.flatnonzero(~np.isnan(self.X).any(axis=1)) if complete_only else None
        return Rows(self.X, np.ascontiguousarray(self.Y) if with_y else None, index=index)

    def require_finite(self, allow_nan: bool = False) -> None:
        """Refuse infinity, and NaN unless it is allowed, naming the first such cell."""
        X = self.X
        if np.isfinite(X).all() if X.size <= SMALL_CELLS else not self.summarised().has_gaps:
            return
        try:
            require_finite(X, "X" if self.raw else "its input", self.names, allow_nan)
        except LocatedError as error:
            if self.raw:
                raise
            causes = "a missing value, a flat spectrum or a reading at or below dark"
            rest = f"{error.after}: earlier steps give that for {causes}"
            raise LocatedError(error.before, error.row, rest) from None


def complete_rows(data: TrainingRows, summary: Summary, with_y: bool) -> tuple[Moments, Source]:
    """For a solver: their moments, out of `data.moments`, and the way to visit them again."""
    if not summary.count.all():
        empty = column_label(int(summary.count.argmin()), data.names)
        raise InputError(f"X has no value in {empty}")
    if summary.moments is None:
        raise InputError("X has too few complete rows for PCA: 0")
    if not summary.moments.finite:
        raise too_large("X or Y" if with_y else "X")
    has_gaps = summary.has_gaps
    return summary.moments, lambda work: data.total(partial(_on_rows, work, with_y, has_gaps))


def _on_rows(work: Callable[[Rows], Any], with_y: bool, complete_only: bool, data: Training) -> Any:
    rows = data.rows(with_y, complete_only)
    return work(rows) if len(rows) else None
