"""Operations that compare: checks of a row, its class and its alarm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.compiler.ir.forest import Forest
from mvgen.compiler.ir.node import at_most, carries_nothing, magnitude
from mvgen.compiler.ir.reductions import Reduction

_SATURATED = 2


class Decision(Reduction):
    """A comparison with NaN is merely false, so nothing after it can tell that there was one."""

    workspace = 0
    carries = carries_nothing


@dataclass(frozen=True, eq=False)
class Guard(Decision):
    """Refuses a row if the source is not finite. If NaN is allowed, it gives a status instead."""

    allows_nan: bool = False

    op, can_refuse = "guard", True
    largest = at_most(0)

    def evaluate(self, *rows: NDArray) -> NDArray:
        return rows[0][:, :0]


class Rails(Decision):
    """Integers: the status SATURATED if any element is at an end of the 16-bit range."""

    op, saturates_at = "rails", _SATURATED
    largest = at_most(_SATURATED)

    def evaluate(self, *rows: NDArray) -> NDArray:
        is_clipped = np.isin(rows[0], (-32768, 32767)).any(axis=1, keepdims=True)
        return np.array(_SATURATED * is_clipped, np.int32)


@dataclass(frozen=True, eq=False)
class Alarm(Decision):
    """1 if either of the first two sources exceeds its limit in the third, or a fourth is not 0."""

    watches: tuple[bool, bool]  # whether each of the two can exceed its limit at all

    op = "alarm"
    largest = at_most(1)

    @property
    def limits(self) -> NDArray:
        return self.sources[2].probes[0]

    @property
    def structure(self) -> object:
        return self.watches

    def evaluate(self, *rows: NDArray) -> NDArray:
        t2, q, limits, *clipped = rows
        reasons = np.broadcast_arrays(t2 > limits[:, :1], q > limits[:, 1:], *clipped)
        return np.array(np.any(reasons, axis=0), np.int32)


@dataclass(frozen=True, eq=False)
class Trees(Decision):
    """One tree's class, or the sum of the values in the leaves that the row reaches."""

    forest: Forest

    op = "trees"

    def evaluate(self, *rows: NDArray) -> NDArray:
        return self.forest.evaluate(rows[0])

    def largest(self, *bounds: NDArray) -> ArrayLike:
        if self.forest.values is None:
            return self.forest.n_leaves
        return len(self.forest.roots) * magnitude(self.forest.values).max(axis=0)


class ArgMax(Decision):
    op = "arg_max"

    def evaluate(self, *rows: NDArray) -> NDArray:
        return rows[0].argmax(axis=1, keepdims=True).astype(np.int32)

    def largest(self, *bounds: NDArray) -> ArrayLike:
        return self.source.size


@dataclass(frozen=True, eq=False)
class Vote(ArgMax):
    """The ArgMax of a forest's votes, with near ties counted again as float64 counts them.

    The sources are the Trees, and the row that those read.
    """

    shares: NDArray  # the leaves' values, not rounded

    op = "vote"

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
