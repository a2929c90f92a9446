"""The operations that programs are made of."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.forest import Forest
from mvgen.compiler.ir.matrices import Dense, Matrix, times
from mvgen.compiler.ir.program import Node

INT32_LIMIT = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Input(Node):
    """The caller's row."""

    op: ClassVar[str] = "input"
    rows: NDArray
    mean: NDArray

    def evaluate(self, *rows: NDArray) -> NDArray:
        return self.rows

    @cached_property
    def typical(self) -> NDArray:
        return self.mean


@dataclass(frozen=True, eq=False)
class Constant(Node):
    op: ClassVar[str] = "constant"
    elementwise = True
    values: NDArray

    def evaluate(self, *rows: NDArray) -> NDArray:
        return self.values[None]


@dataclass(frozen=True, eq=False)
class Gather(Node):
    """Some of the source's elements."""

    op: ClassVar[str] = "gather"
    elementwise = True
    columns: NDArray

    @property
    def is_contiguous(self) -> bool:
        return bool((np.diff(self.columns) == 1).all())

    def evaluate(self, *rows: NDArray) -> NDArray:
        return rows[0][:, self.columns]

    @cached_property
    def typical(self) -> NDArray:
        return self.source.typical[self.columns]


@dataclass(frozen=True, eq=False)
class Linear(Node):
    """matrix (source - centre) + bias. In integers, the sum is then shifted right."""

    matrix: Matrix
    centre: NDArray | None = None
    bias: NDArray | None = None
    shift: int = 0
    steps: tuple[str, ...] = ()  # the model's steps that it stands for

    @property
    def op(self) -> str:
        return self.matrix.op

    @property
    def elementwise(self) -> bool:  # type: ignore[override]
        return not isinstance(self.matrix, Dense) or self.matrix.expands

    def at(self, rows: NDArray) -> NDArray:
        product = self.matrix.apply(rows if self.centre is None else rows - self.centre)
        return product if self.bias is None else product + self.bias

    def evaluate(self, *rows: NDArray) -> NDArray:
        if self.source.is_integer:
            return _narrowed(self.at(rows[0].astype(np.int64)), self.shift)
        return self.at(rows[0])

    @cached_property
    def typical(self) -> NDArray:
        return self.at(self.source.typical)


@dataclass(frozen=True, eq=False)
class Elementwise(Node):
    """A function of matching elements. A source of one element serves them all.

    "log_ratio" is log10(a / b), of the sources a, b and a - b.
    """

    op: ClassVar[str] = "elementwise"
    elementwise = True
    function: Literal["add", "subtract", "multiply", "log10", "log_ratio"]

    @property
    def is_logarithm(self) -> bool:
        return self.function in ("log10", "log_ratio")

    def evaluate(self, *rows: NDArray) -> NDArray:
        if self.function == "log_ratio":
            return np.log1p(rows[2] / rows[1]) / math.log(10)
        return getattr(np, self.function)(*rows)

    @cached_property
    def typical(self) -> NDArray:
        return self.evaluate(*(source.typical for source in self.sources))


@dataclass(frozen=True, eq=False)
class RowScale(Node):
    """The mean to take from a row, and the gain to apply then: one over its divisor.

    The divisor is sqrt(factor * sum of squares) for "snv" and "l2", the product with `weights`
    for "msc", and a norm otherwise. A row is flat, and refused, unless its divisor exceeds
    floor + flatness * |mean|.
    """

    op: ClassVar[str] = "row_scale"
    can_refuse = True
    kind: str  # "snv", "msc", or the norm: "l1", "l2", "max"
    floor: float
    flatness: float = 0.0
    factor: float = 1.0
    weights: NDArray | None = None

    @property
    def centres(self) -> bool:
        return self.kind in ("snv", "msc")

    def evaluate(self, *rows: NDArray) -> NDArray:
        mean = rows[0].mean(axis=1) * self.centres
        centred = rows[0] - mean[:, None]
        if self.weights is not None:
            divisor = times(centred, self.weights.astype(centred.dtype))
        else:
            order = {"l1": 1, "max": np.inf}.get(self.kind, 2)
            divisor = np.linalg.norm(centred, order, axis=1) * self.factor**0.5
        return np.column_stack([mean, 1 / divisor])


@dataclass(frozen=True, eq=False)
class Normalised(Node):
    """A row with its RowScale, the second source, applied."""

    op: ClassVar[str] = "normalised"
    elementwise = True

    @property
    def scale(self) -> RowScale:
        assert isinstance(self.sources[1], RowScale)
        return self.sources[1]

    def evaluate(self, *rows: NDArray) -> NDArray:
        row, scale = rows
        return (row - scale[:, :1]) * scale[:, 1:]


@dataclass(frozen=True, eq=False)
class SumSquares(Node):
    """In integers, the sum is shifted right, and gives a status if it is clamped to its limit."""

    op: ClassVar[str] = "sum_squares"
    shift: int = 0
    limit: int | None = None

    @property
    def has_status(self) -> bool:
        return self.limit is not None

    def evaluate(self, *rows: NDArray) -> NDArray:
        if self.source.is_integer:
            squares = np.square(rows[0], dtype=np.int64)
            return _narrowed(squares.sum(axis=1, keepdims=True), self.shift)
        return np.square(rows[0]).sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Alarm(Node):
    """1 if either of the first two sources exceeds its limit in the third, or a fourth is 1."""

    op: ClassVar[str] = "alarm"

    watches: tuple[bool, bool]  # whether each of the two can exceed its limit at all

    def evaluate(self, *rows: NDArray) -> NDArray:
        t2, q, limits, *clipped = rows
        reasons = np.broadcast_arrays(t2 > limits[:, :1], q > limits[:, 1:], *clipped)
        return np.array(np.any(reasons, axis=0), np.int32)


@dataclass(frozen=True, eq=False)
class Rails(Node):
    """Integers: 1, and a status, if any element is at an end of the 16-bit range."""

    op: ClassVar[str] = "rails"
    has_status: ClassVar[bool] = True

    def evaluate(self, *rows: NDArray) -> NDArray:
        return np.array(np.isin(rows[0], (-32768, 32767)).any(axis=1, keepdims=True), np.int32)


@dataclass(frozen=True, eq=False)
class Guard(Node):
    """Refuses a row if the source is not finite. If NaN is allowed, it gives a status instead."""

    op: ClassVar[str] = "guard"
    can_refuse = True
    allows_nan: bool = False

    def evaluate(self, *rows: NDArray) -> NDArray:
        return rows[0][:, :0]


@dataclass(frozen=True, eq=False)
class Trees(Node):
    """One tree's class, or the sum of the values in the leaves that the row reaches."""

    op: ClassVar[str] = "trees"
    forest: Forest

    def evaluate(self, *rows: NDArray) -> NDArray:
        return self.forest.evaluate(rows[0])


@dataclass(frozen=True, eq=False)
class ArgMax(Node):
    op: ClassVar[str] = "arg_max"

    def evaluate(self, *rows: NDArray) -> NDArray:
        return rows[0].argmax(axis=1, keepdims=True).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Vote(Node):
    """The ArgMax of a forest's votes, with near ties counted again as float64 counts them.

    The sources are the Trees, and the row that those read.
    """

    op: ClassVar[str] = "vote"

    shares: NDArray  # the leaves' values, not rounded

    @property
    def slack(self) -> float:
        """The most that rounding can add to one class's lead over another."""
        assert isinstance(self.source, Trees)
        n_trees = len(self.source.forest.roots)
        if self.source.is_integer:
            return n_trees + 1
        return float(np.finfo(self.source.dtype).eps) * n_trees * (n_trees + 1)

    @property
    def distinct_shares(self) -> tuple[NDArray, NDArray]:
        """Each once, and the place of each of `shares` among them."""
        return np.unique(self.shares, return_inverse=True)

    def evaluate(self, *rows: NDArray) -> NDArray:
        return rows[0].argmax(axis=1, keepdims=True).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Softmax(Node):
    op: ClassVar[str] = "softmax"

    def evaluate(self, *rows: NDArray) -> NDArray:
        odds = np.exp(rows[0] - rows[0].max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class GapSolve(Node):
    """The latent position that best explains the channels that are not NaN.

    One more element follows it: the number of channels over the number observed. A complete row
    needs no position, and gets zeros.
    """

    op: ClassVar[str] = "gap_solve"
    can_refuse = True
    loadings: NDArray
    min_observed: int

    def evaluate(self, *rows: NDArray) -> NDArray:
        # Probe rows are complete.
        solution = np.zeros((len(rows[0]), self.loadings.shape[1] + 1), rows[0].dtype)
        solution[:, -1] = 1
        return solution


@dataclass(frozen=True, eq=False)
class Filled(Node):
    """A row with each NaN replaced from its GapSolve, the second source."""

    op: ClassVar[str] = "filled"
    elementwise = True

    def evaluate(self, *rows: NDArray) -> NDArray:
        return rows[0]

    @cached_property
    def typical(self) -> NDArray:
        return self.source.typical


@dataclass(frozen=True, eq=False)
class Rescale(Node):
    """Integers: (a * b + c) / 2**shift, in 64 bits, then rounded. The source c is optional."""

    op: ClassVar[str] = "rescale"
    elementwise = True
    shift: int
    limit: int | None = None  # results are clamped to this magnitude
    reports: bool = False  # whether reaching the limit gives a status

    @property
    def has_status(self) -> bool:
        return self.reports and self.limit is not None

    def evaluate(self, *rows: NDArray) -> NDArray:
        wide = rows[0].astype(np.int64) * rows[1] + sum(rows[2:])
        return _narrowed(wide, self.shift, self.limit or INT32_LIMIT)


@dataclass(frozen=True, eq=False)
class IntegerRowScale(Node):
    """Integers: minus the row's sum, and a gain of 2**exponent over its divisor, at most 2**30.

    The divisor is sqrt(n * sum of squares - sum**2), or else the row's product with `weights`,
    shifted right.
    """

    op: ClassVar[str] = "integer_row_scale"
    can_refuse = True
    exponent: int
    weights: NDArray | None = None
    shift: int = 0
    least: int = 1  # a row is flat if its divisor is less
    floor: float = 0.0  # the same for the real divisor, as in RowScale

    def divisors(self, rows: NDArray) -> NDArray:
        if self.weights is None:
            return rows.shape[1] * rows.std(axis=1)
        return times(rows.astype(float), self.weights) / 2**self.shift

    def evaluate(self, *rows: NDArray) -> NDArray:
        gain = np.clip(2.0**self.exponent / self.divisors(rows[0]), -(2**30), 2**30)
        return np.column_stack([-rows[0].sum(axis=1), gain]).astype(np.int32)


def _narrowed(wide: NDArray, shift: int, limit: int = INT32_LIMIT) -> NDArray:
    return np.clip((wide + (1 << shift >> 1)) >> shift, -limit, limit).astype(np.int32)
