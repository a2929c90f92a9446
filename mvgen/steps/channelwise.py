"""Steps in which each output depends on one input, so that a missing channel stays one channel."""

from typing import Any, ClassVar

import numpy as np

from mvgen.data.checks import column_label, require_choice
from mvgen.data.frames import Names
from mvgen.data.inputs import per_channel
from mvgen.data.names import resolve_columns
from mvgen.data.summary import Summary
from mvgen.data.training import TrainingRows
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.steps.base import Pass, Step


class Select(Step):
    """Keep some columns, in the order given.

    `columns` is an index, a slice or range, a name, a range "a..b" that includes both ends, a list
    of any of those, or a boolean mask. The other columns may hold NaN or infinity.
    """

    example = "select(ch1..ch8, ch13..ch24)"
    columns_option = "columns"
    channelwise = True
    computes = False
    screens_input = True
    positional_options = ("columns",)
    saved: ClassVar = {"indices_": "k:int64"}

    def __init__(self, columns: Any) -> None:
        self.columns = columns

    def passes(self, raw: bool) -> tuple[Pass, ...]:
        return ()

    def learn(self, data: TrainingRows) -> None:
        self.indices_ = resolve_columns(self.columns, self.n_features_in_, data.names)
        self.check_arrays()

    def check_arrays(self) -> None:
        indices = self.indices_
        if not len(indices):
            raise InputError("no column is selected")
        if indices.min() < 0 or indices.max() >= self.n_features_in_:
            raise InputError("a selected column does not exist")
        if (counts := np.bincount(indices)).max() > 1:
            raise InputError(f"column {counts.argmax()} is selected more than once")

    def apply(self, Z: Array) -> Array:
        return Z.take(self.indices_, axis=1)

    def invert(self, Z: Array) -> Array:
        """The columns that were dropped come back as NaN."""
        rows = np.full((len(Z), self.n_features_in_), np.nan)
        rows[:, self.indices_] = Z
        return rows

    @property
    def n_features_out_(self) -> int:
        return len(self.indices_)

    def columns_out(self, columns: Array | None) -> Array | None:
        return self.indices_ if columns is None else columns[self.indices_]

    def names_out(self, names: Names | None) -> Names | None:
        return names and tuple(names[column] for column in self.indices_)


class Standardize(Step):
    """Subtract each column's mean and divide by its deviation (over n - 1), skipping NaN.

    A column that is constant, or constant but for rounding, is divided by 1.
    """

    example = "standardize"
    channelwise = True
    screens_input = True
    saved: ClassVar = {"mean_": "p", "scale_": "p"}

    def __init__(self, center: bool = True, scale: bool = True) -> None:
        self.center = center
        self.scale = scale

    def check_options(self) -> None:
        require_choice("center", self.center, (True, False))
        require_choice("scale", self.scale, (True, False))

    def passes(self, raw: bool) -> tuple[Pass, ...]:
        return (Pass.DEVIATIONS,)

    def learn(self, data: TrainingRows) -> None:
        columns = data.deviations()
        if not columns.count.all():
            empty = column_label(int(columns.count.argmin()), data.names)
            raise InputError(f"{empty} holds only NaN")
        mean, deviation = columns.mean, columns.deviation
        constant = data.constant_columns(mean, deviation)
        self.mean_ = mean if self.center else np.zeros_like(mean)
        self.scale_ = np.where(constant | (not self.scale), 1.0, deviation)
        self.check_arrays()

    def check_arrays(self) -> None:
        if not (np.isfinite([self.mean_, self.scale_]).all() and (self.scale_ > 0).all()):
            raise InputError("the means must be finite, and the scales finite and positive")

    def apply(self, Z: Array) -> Array:
        centred = Z - self.mean_
        centred /= self.scale_
        return centred

    def invert(self, Z: Array) -> Array:
        return Z * self.scale_ + self.mean_

    def summary_out(self, summary: Summary) -> Summary:
        return summary.standardized(self.mean_, self.scale_)


class Absorbance(Step):
    """Intensities as absorbances: `-log10((x - dark) / (reference - dark))`.

    Each option is a number or a spectrum. A reading at or below `dark` has no answer.
    """

    example = "absorbance(4000, dark=0.5)"
    spectrum_options = ("reference", "dark")
    learns_from_rows = False
    channelwise = True
    screens_input = True
    saved: ClassVar = {"reference_": "p", "dark_": "p"}

    def __init__(self, reference: Any = 1, dark: Any = 0) -> None:
        self.reference = reference
        self.dark = dark

    def learn(self, data: TrainingRows) -> None:
        self.reference_ = per_channel(self.reference, self.n_features_in_, data.names, "reference")
        self.dark_ = per_channel(self.dark, self.n_features_in_, data.names, "dark")
        self.check_arrays()

    def check_arrays(self) -> None:
        if not (lit := self.reference_ > self.dark_).all():
            raise InputError(f"reference must be above dark, but is not in column {lit.argmin()}")

    def apply(self, Z: Array) -> Array:
        return -np.log10(np.maximum((Z - self.dark_) / (self.reference_ - self.dark_), 0))

    def invert(self, Z: Array) -> Array:
        return self.dark_ + (self.reference_ - self.dark_) * 10.0**-Z
