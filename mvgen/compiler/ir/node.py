"""What every operation must say of itself. Passes ask these questions, and know no others."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.errors import CompilerError

INT32_LIMIT = 2**31 - 1
# Bounds are reckoned in floats, so this stays clear of the true limit by more than rounding.
INT64_LIMIT = 2.0**63 * (1 - 1e-9)
_INTEGER_LIMITS = {2: 32768, 4: INT32_LIMIT, 8: INT64_LIMIT}

Carried = list[tuple["Node", NDArray]]


@dataclass(frozen=True)
class Label:
    """What the C calls a value: in its identifiers, and in its comments."""

    name: str
    noun: str
    steps: tuple[str, ...] = ()  # those of the model that it stands for
    unit: str = ""  # of an integer: what one count is worth

    def part(self, suffix: str, noun: str) -> Label:
        """For a value that is made from this one, whose noun takes the place of {}."""
        return Label(f"{self.name}_{suffix}", noun.format(self.noun), self.steps)


class Cost(NamedTuple):
    """Of one element of a result."""

    operations: int
    operands: int = 1  # the elements of each source that it reads


@dataclass(frozen=True, eq=False)
class Node:
    """One operation, standing for the vector that it yields.

    Every node knows its value on the model's probe rows, in its own number type. Sizes, types
    and the measurements that passes decide by all come from there.
    """

    sources: tuple[Node, ...]
    label: Label

    #: Whether any one element can be had without computing the others.
    elementwise: ClassVar[bool] = False
    can_refuse: ClassVar[bool] = False

    def evaluate(self, *rows: NDArray) -> NDArray:
        raise self.unstated("value")

    def largest(self, *bounds: NDArray) -> ArrayLike:
        """Each element's greatest magnitude, from the sources'. Infinity stands for NaN too."""
        raise self.unstated("bound")

    def carries(self, elements: NDArray, through_zeros: bool) -> Carried:
        """The elements of each source in which NaN or infinity would spoil one of these."""
        raise self.unstated("rule for NaN")

    @property
    def cost(self) -> Cost:
        raise self.unstated("cost")

    @property
    def workspace(self) -> int:
        """The bytes of stack that its kernel needs for arrays of its own."""
        raise self.unstated("workspace")

    @property
    def op(self) -> str:
        """The name of its templates."""
        raise self.unstated("kernel")

    def unstated(self, what: str) -> CompilerError:
        return CompilerError(f"{type(self).__name__}, for {self.label.noun}, states no {what}")

    @property
    def saturates_at(self) -> int | None:
        """The magnitude at which the row gets the status SATURATED."""
        return None

    @property
    def has_status(self) -> bool:
        """Whether the operation can refuse a row, or answer it with a caveat."""
        return self.can_refuse or self.saturates_at is not None

    @property
    def structure(self) -> object:
        """What shapes its code besides its kind and size, and so must not change in a refit."""
        return None

    @cached_property
    def probes(self) -> NDArray:
        with np.errstate(all="ignore"):
            return self.evaluate(*(source.probes for source in self.sources))

    @cached_property
    def typical(self) -> NDArray:
        """A central value. Linear maps work on the deviation from it, so that nothing cancels."""
        return self.probes.mean(axis=0)

    @cached_property
    def bound(self) -> NDArray:
        """Over all inputs. Raises OverflowError if an integer, or a sum on its way, may not fit."""
        with np.errstate(all="ignore"):
            largest = np.asarray(self.largest(*(source.bound for source in self.sources)), float)
        if self.is_integer:
            self.require_within(largest, _INTEGER_LIMITS[self.dtype.itemsize])
        return np.broadcast_to(np.where(np.isnan(largest), np.inf, largest), self.size)

    def require_within(self, magnitudes: NDArray, limit: float) -> NDArray:
        if not np.all(magnitudes <= limit):
            raise OverflowError(self.label.noun)
        return magnitudes

    def shifted_bound(self, total: NDArray, shift: int) -> NDArray:
        """Of a 64-bit sum that is rounded and shifted right."""
        self.require_within(np.abs(np.array(shift) - 31), 31)
        return np.ceil(self.require_within(total + 2.0**shift / 2, INT64_LIMIT) / 2.0**shift)

    @property
    def source(self) -> Node:
        return self.sources[0]

    @property
    def size(self) -> int:
        return self.probes.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.probes.dtype

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind == "i"

    def reading(self, *sources: Node) -> Self:
        """The same operation on other sources."""
        return self if sources == self.sources else replace(self, sources=sources)


def at_most(limit: float) -> Callable[..., float]:
    """A rule for `largest` that holds whatever the sources are."""
    return lambda node, *bounds: limit


def carries_nothing(node: Node, elements: NDArray, through_zeros: bool) -> Carried:
    return []


def carries_first(node: Node, elements: NDArray, through_zeros: bool) -> Carried:
    return [(node.source, elements)]


def in_order(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they depend on, each after its sources."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in found:
            for source in node.sources:
                visit(source)
            found[node] = None

    for root in roots:
        visit(root)
    return list(found)


def magnitude(table: NDArray | None) -> NDArray:
    return np.zeros(1) if table is None else np.abs(table.astype(float))


def narrowed(wide: NDArray, shift: int, limit: int | None = None) -> NDArray:
    """A 64-bit integer as the C rounds it to 32 bits."""
    limit = limit or INT32_LIMIT
    return np.clip((wide + (1 << shift >> 1)) >> shift, -limit, limit).astype(np.int32)


def fraction_bits(count: int) -> str:
    """The format of a term of a sum that is then shifted right by so many."""
    return f"with {count} fraction bit{'s' * (count != 1)}"
