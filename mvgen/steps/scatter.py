"""Scatter corrections: steps that divide each row by a measure of its size."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from mvgen.data.blocks import map_blocks
from mvgen.data.checks import require_choice, require_whole
from mvgen.data.inputs import per_channel
from mvgen.data.training import Training, TrainingRows
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.steps.base import Pass, Step

FLAT = 1e-12
"""A row whose variation is below this share of its mean is flat but for rounding."""


class RowScaler(Step):
    """A step that divides each row by a measure of its size, and cannot answer a flat one."""

    learns_from_rows = False
    saved: ClassVar = {"floor_": float}

    floor_: float
    """0 on raw readings. After other steps a flat row arrives as rounding noise around zero, which
    only the sizes of the training rows can tell from a signal."""

    def measure(self, Z: Array) -> tuple[Array, Array, Array, Array | float]:
        """The numerators; and as columns the divisors, their sizes and the rows' means."""
        raise NotImplementedError

    def passes(self, raw: bool) -> tuple[Pass, ...]:
        return (Pass.SUMS,) * (self.learns_from_rows + (not raw))

    def learn(self, data: TrainingRows) -> None:
        self.floor_ = 0.0
        self.check_arrays()
        self.learn_floor(data)

    def learn_floor(self, data: TrainingRows) -> None:
        if not data.raw:
            self.floor_ = 1e-3 * data.total(self._sizes).least_real()

    def _sizes(self, data: Training) -> "_Sizes":
        sizes = map_blocks(lambda Z: self.measure(Z)[2], data.X)
        sizes = sizes[(sizes > 0) & (sizes < np.inf)]
        exponents, least = sizes.view(np.int64) >> 52, np.full(2**11, np.inf)
        np.minimum.at(least, exponents, sizes)
        return _Sizes(np.bincount(exponents, minlength=len(least)), least)

    def margins(self, Z: Array) -> Array:
        """The size of the weakest row."""
        return self.measure(Z)[2].min(axis=0)

    def check_arrays(self) -> None:
        if not 0 <= self.floor_ < np.inf:
            raise InputError("the floor must be finite and not negative")

    def apply(self, Z: Array) -> Array:
        numerator, divisor, size, mean = self.measure(Z)
        answered = (size > self.floor_ + FLAT * np.abs(mean)) & (size < np.inf)
        return numerator / np.where(answered, divisor, np.nan)


@dataclass(frozen=True)
class _Sizes:
    """The number and the least of the rows' sizes within each power of two."""

    counts: Array
    least: Array

    def __add__(self, other: Self) -> "_Sizes":
        return _Sizes(self.counts + other.counts, np.minimum(self.least, other.least))

    def least_real(self) -> float:
        """A flat training row is noise itself, a billion times below the median: skip such."""
        reached = self.counts.cumsum()
        median = int(reached.searchsorted(reached[-1] // 2, side="right"))
        return float(self.least[max(0, median - 30) :].min()) if reached[-1] else 0.0


def _centre_rows(Z: Array) -> tuple[Array, Array]:
    mean = Z.sum(axis=1, keepdims=True) / Z.shape[1]
    return Z - mean, mean


def _row_lengths(Z: Array) -> Array:
    return np.sqrt(np.vecdot(Z, Z))[:, None]


class SNV(RowScaler):
    """Standard normal variate: each row less its mean, over its deviation (divisor p - ddof)."""

    example = "snv"

    def __init__(self, ddof: int = 1) -> None:
        self.ddof = ddof

    def check_options(self) -> None:
        require_whole("ddof", self.ddof, 0, 1)

    def check_arrays(self) -> None:
        super().check_arrays()
        if self.n_features_in_ < 2:
            raise InputError("a row needs at least 2 channels")

    def measure(self, Z: Array) -> tuple[Array, Array, Array, Array]:
        centred, mean = _centre_rows(Z)
        deviation = _row_lengths(centred) / np.sqrt(Z.shape[1] - self.ddof)
        return centred, deviation, deviation, mean


class MSC(RowScaler):
    """Multiplicative scatter correction: fit `x = a + b * reference`, and give `(x - a) / b`.

    The reference is the mean training row unless one is given.
    """

    example = "msc"
    spectrum_options = ("reference",)
    saved: ClassVar = {"reference_": "p"}

    def __init__(self, reference: Any = None) -> None:
        self.reference = reference

    @property
    def learns_from_rows(self) -> bool:  # type: ignore[override]
        return self.reference is None

    def learn(self, data: TrainingRows) -> None:
        reference = self.reference
        if reference is None:
            reference, low, high = data.summarised().extent
            if not reference.std() > FLAT * max(high.max(), -low.min()):
                raise InputError("the mean training row is flat, so it cannot be the reference")
        self.reference_ = per_channel(reference, self.n_features_in_, data.names, "reference")
        super().learn(data)

    def check_arrays(self) -> None:
        super().check_arrays()
        if not self.reference_.std() > FLAT * abs(self.reference_.mean()):
            raise InputError("the reference is flat")

    def measure(self, Z: Array) -> tuple[Array, Array, Array, Array]:
        centred, mean = _centre_rows(Z)
        shape, level = _centre_rows(self.reference_[None, :])
        energy = np.vecdot(shape, shape)
        slope = centred @ shape.T / energy
        centred += slope * level  # x - a, with a = mean - slope * level
        return centred, slope, np.abs(slope) * np.sqrt(energy / Z.shape[1]), mean


class Normalize(RowScaler):
    """Each row over its length ("l2"), its sum of magnitudes ("l1") or the greatest ("max")."""

    example = "normalize(l1)"

    def __init__(self, norm: str = "l2") -> None:
        self.norm = norm

    def check_options(self) -> None:
        require_choice("norm", self.norm, ("l2", "l1", "max"))

    def measure(self, Z: Array) -> tuple[Array, Array, Array, float]:
        if self.norm == "l2":
            norm = _row_lengths(Z)
        else:
            reduction = np.add if self.norm == "l1" else np.maximum
            norm = reduction.reduce(np.abs(Z), axis=1, keepdims=True)
        return Z, norm, norm, 0.0
