"""Operations that take each element on its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.compiler.ir.node import Carried, Cost, Node, at_most, carries_nothing, magnitude


@dataclass(frozen=True, eq=False)
class Input(Node):
    """The caller's row."""

    rows: NDArray
    mean: NDArray

    op, cost, workspace = "input", Cost(0), 0
    carries = carries_nothing

    def evaluate(self, *rows: NDArray) -> NDArray:
        return self.rows

    def largest(self, *bounds: NDArray) -> ArrayLike:
        return -np.iinfo(self.dtype).min if self.is_integer else np.inf

    @cached_property
    def typical(self) -> NDArray:
        return self.mean


class Pointwise(Node):
    """A function of matching elements. A source of one element serves them all."""

    op, elementwise, workspace = "pointwise", True, 0
    #: In C, with a place for each source.
    expression: ClassVar[str | None] = None
    #: Whether that expression also works on vectors.
    takes_vectors: ClassVar[bool] = False
    evaluate: ClassVar[Callable[..., NDArray]]
    largest: ClassVar[Callable[..., ArrayLike]]

    def carries(self, elements: NDArray, through_zeros: bool) -> Carried:
        return [(source, elements) for source in self.sources if source.size == self.size]

    @cached_property
    def typical(self) -> NDArray:
        return self.evaluate(*(source.typical[None] for source in self.sources))[0]


@dataclass(frozen=True, eq=False)
class Constant(Pointwise):
    values: NDArray

    cost, takes_vectors = Cost(0), True

    def evaluate(self, *rows: NDArray) -> NDArray:
        return self.values[None]

    def largest(self, *bounds: NDArray) -> ArrayLike:
        return magnitude(self.values)


@dataclass(frozen=True, eq=False)
class Gather(Node):
    """Some of the source's elements."""

    columns: NDArray

    op, elementwise, cost, workspace = "gather", True, Cost(0), 0

    @property
    def is_contiguous(self) -> bool:
        return bool((np.diff(self.columns) == 1).all())

    @property
    def structure(self) -> object:
        return self.columns.tolist()

    def evaluate(self, *rows: NDArray) -> NDArray:
        return rows[0][:, self.columns]

    def largest(self, *bounds: NDArray) -> ArrayLike:
        return bounds[0][self.columns]

    def carries(self, elements: NDArray, through_zeros: bool) -> Carried:
        return [(self.source, np.isin(np.arange(self.source.size), self.columns[elements]))]

    @cached_property
    def typical(self) -> NDArray:
        return self.source.typical[self.columns]


class Concatenate(Node):
    """The sources, one after another."""

    op, cost, workspace = "concatenate", Cost(1), 0

    def evaluate(self, *rows: NDArray) -> NDArray:
        return np.hstack(rows)

    def largest(self, *bounds: NDArray) -> ArrayLike:
        return np.concatenate(bounds)

    def carries(self, elements: NDArray, through_zeros: bool) -> Carried:
        ends = np.cumsum([source.size for source in self.sources])
        return list(zip(self.sources, np.split(elements, ends[:-1]), strict=True))


class Add(Pointwise):
    expression, takes_vectors, cost = "{} + {}", True, Cost(1)
    evaluate = largest = np.add


class Subtract(Pointwise):
    expression, takes_vectors, cost = "{} - {}", True, Cost(1)
    evaluate, largest = np.subtract, np.add


class Multiply(Pointwise):
    expression, takes_vectors, cost = "{} * {}", True, Cost(1)
    evaluate = largest = np.multiply


class Square(Pointwise):
    expression, cost = "square({})", Cost(1)
    evaluate = largest = np.square


class Log10(Pointwise):
    expression, cost = "logarithm({})", Cost(20)
    evaluate, largest = np.log10, at_most(np.inf)


class LogRatio(Pointwise):
    """log10(a / b), of the sources a, b and a - b."""

    expression, cost = "log_ratio({}, {}, {})", Cost(20)
    largest = at_most(np.inf)

    def evaluate(self, *rows: NDArray) -> NDArray:
        return np.log1p(rows[2] / rows[1]) / math.log(10)
