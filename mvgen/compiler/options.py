"""What can be asked of the compiler: a number type, a target and the rest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mvgen.data.checks import require_choice
from mvgen.errors import InputError, option
from mvgen.model.functions import Kind
from mvgen.targets.catalogue import TARGETS, this_computer
from mvgen.targets.records import Target


@dataclass(frozen=True)
class NumberFormat:
    """A number type, with the accuracy that verification demands of it."""

    name: str
    input: np.dtype
    output: np.dtype
    value_tolerance: float  # of an output's spread
    statistic_tolerance: float  # of the larger of T² or Q and its limit
    label_share: float  # of labels that must equal the reference's
    # Those three judge the arithmetic alone. These two include the rounding of the readings.
    end_to_end_tolerance: float = 1e-2  # of the main result's spread
    changed_share: float = 0.01  # of labels, or of alarms

    @property
    def is_fixed(self) -> bool:
        return self.input.kind == "i"

    def tolerance(self, kind: Kind) -> float:
        measured = {Kind.VALUE: self.value_tolerance, Kind.STATISTIC: self.statistic_tolerance}
        return (measured | {Kind.LABEL: 0, Kind.FLAGS: 0})[kind]


FORMATS = {
    number_format.name: number_format
    for number_format in (
        NumberFormat("float32", np.dtype("f4"), np.dtype("f4"), 1e-4, 1e-3, 0.999),
        NumberFormat("float64", np.dtype("f8"), np.dtype("f8"), 1e-9, 1e-8, 1.0),
        NumberFormat("fixed", np.dtype("i2"), np.dtype("i4"), 1e-3, 1e-2, 0.99),
    )
}


@dataclass(frozen=True)
class Options:
    format: NumberFormat
    target: Target
    updatable: bool = False
    tree_capacity: int | None = None  # splits that an updatable model's tables hold
    forms: tuple[str, ...] | None = None  # those that a refit must keep: see `accuracy.Forms`
    input_range: tuple[ArrayLike, ArrayLike] | None = None
    input_scale: ArrayLike | None = None
    input_offset: ArrayLike | str | None = None

    @classmethod
    def named(cls, dtype: Any = "float32", target: str = "portable", **rest: Any) -> "Options":
        """Checked options, from the names that users give."""
        dtype = getattr(dtype, "__name__", str(dtype))  # np.float32 is as good as "float32"
        require_choice(option("dtype"), dtype, tuple(FORMATS))
        require_choice(option("target"), target, tuple(TARGETS))
        options = cls(FORMATS[dtype], TARGETS[target], **rest)
        options._check()
        if target == "native" and not options.format.is_fixed:
            return replace(options, target=this_computer())
        return options

    def _check(self) -> None:
        if self.format.name == "float64" and not self.target.isa.has_float64:
            raise InputError(
                f"float64 is not possible for {self.target.name}, where double has only 32 bits; "
                f"use {option('dtype', 'float32')} or {option('dtype', 'fixed')}"
            )
        if self.format.is_fixed and self.updatable:
            raise InputError(
                "integer code cannot be updatable, because its shifts and its proof against "
                f"overflow hold for one set of weights; use {option('dtype', 'float32')}"
            )
        for name in ("input_range", "input_scale"):
            if getattr(self, name) is not None and not self.format.is_fixed:
                needed = option("dtype", "fixed")
                raise InputError(f"{option(name)} describes integer inputs, so it needs {needed}")
