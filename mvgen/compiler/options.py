"""What can be asked of the compiler: number types, targets and the rest."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mvgen.errors import InputError

Choice = TypeVar("Choice")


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


FORMATS = {
    number_format.name: number_format
    for number_format in (
        NumberFormat("float32", np.dtype("f4"), np.dtype("f4"), 1e-4, 1e-3, 0.999),
        NumberFormat("float64", np.dtype("f8"), np.dtype("f8"), 1e-9, 1e-8, 1.0),
        NumberFormat("fixed", np.dtype("i2"), np.dtype("i4"), 1e-3, 1e-2, 0.99),
    )
}


@dataclass(frozen=True)
class Target:
    """What loops are shaped for."""

    name: str
    float_sums: int = 16  # running sums that a matrix product keeps at once
    integer_sums: int = 2
    products_per_turn: int = 8  # loops are unrolled to about this many multiplications
    buffer_bytes: int = 4096  # stack that diagnostics may use to avoid computing a value twice
    vector_bytes: int = 0
    nests_trees: bool = True  # a single tree becomes branches, not a table
    has_dual_multiply: bool = False
    reads_flash: bool = False  # constants need their own instructions to be read
    has_float64: bool = True


TARGETS = {
    target.name: target
    for target in (
        Target("portable"),
        Target("native", nests_trees=False),
        Target("cortex-m0", buffer_bytes=2048),
        Target("cortex-m4", integer_sums=3, has_dual_multiply=True),
        Target("rv32imc", integer_sums=4),
        Target(
            "avr",
            float_sums=6,
            products_per_turn=1,
            buffer_bytes=256,
            nests_trees=False,
            reads_flash=True,
            has_float64=False,
        ),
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
        options = cls(_chosen(FORMATS, dtype, "dtype"), _chosen(TARGETS, target, "target"), **rest)
        options._check()
        if target == "native" and not options.format.is_fixed:
            return replace(options, target=_this_computer())
        return options

    def _check(self) -> None:
        if self.format.name == "float64" and not self.target.has_float64:
            raise InputError(
                f"float64 is not possible for {self.target.name}, where double has only 32 bits; "
                'use dtype "float32" or "fixed"'
            )
        if self.format.is_fixed and self.updatable:
            raise InputError(
                "integer code cannot be updatable, because its shifts and its proof against "
                'overflow hold for one set of weights; use dtype "float32"'
            )
        for option in ("input_range", "input_scale"):
            if getattr(self, option) is not None and not self.format.is_fixed:
                raise InputError(f'{option} describes integer inputs, so it needs dtype "fixed"')


def _chosen(choices: dict[str, Choice], name: str, option: str) -> Choice:
    if name not in choices:
        raise InputError(f"{option} must be one of {', '.join(choices)}, not {name!r}")
    return choices[name]


@cache
def _this_computer() -> Target:
    from llvmlite import binding

    has = binding.get_host_cpu_features().get
    vector_bytes = 64 if has("avx512f") else 32 if has("avx") else 16
    # Of 32 or 16 vector registers, a quarter are left for weights and inputs.
    sums = 24 if has("avx512f") or has("neon") else 12
    return replace(TARGETS["native"], vector_bytes=vector_bytes, float_sums=sums)
