"""A program: a graph of operations on one row, and the functions that read results from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Node:
    """One operation, standing for the vector that it yields.

    Every node knows its value on the model's probe rows, in its own number type. Sizes, types
    and the measurements that passes decide by all come from there.
    """

    sources: tuple[Node, ...]
    label: str  # a noun for the result, from which its names in C are made

    #: Whether any one element can be had without computing the others.
    elementwise: ClassVar[bool] = False
    can_refuse: ClassVar[bool] = False

    def evaluate(self, *rows: NDArray) -> NDArray:
        raise NotImplementedError

    @property
    def op(self) -> str:
        raise NotImplementedError

    @property
    def has_status(self) -> bool:
        """Whether the operation can refuse a row, or answer it with a caveat."""
        return self.can_refuse

    @cached_property
    def probes(self) -> NDArray:
        with np.errstate(all="ignore"):
            return self.evaluate(*(source.probes for source in self.sources))

    @cached_property
    def typical(self) -> NDArray:
        """A central value. Linear maps work on the deviation from it, so that nothing cancels."""
        return self.probes.mean(axis=0)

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

    def reading(self, *sources: Node) -> Node:
        """The same operation on other sources."""
        return self if sources == self.sources else replace(self, sources=sources)


@dataclass(frozen=True, eq=False)
class Scaling:
    """What inputs or integers stand for: real value = offset + scale * count."""

    scale: NDArray
    offset: NDArray

    def to_real(self, counts: NDArray) -> NDArray:
        return self.offset + self.scale * counts

    def to_counts(self, values: NDArray) -> NDArray:
        """Not yet rounded."""
        return (values - self.offset) / self.scale


@dataclass(frozen=True, eq=False)
class Output:
    """One result of a function."""

    name: str
    node: Node
    yardstick: NDArray | None = None  # what its error is measured against; None for a label or flag
    scaling: Scaling | None = None  # in integer code


@dataclass(frozen=True, eq=False)
class Function:
    """An entry point: its results, and the guards that a row must pass."""

    name: str
    outputs: tuple[Output, ...]
    guards: tuple[Node, ...] = ()

    @property
    def roots(self) -> list[Node]:
        return [*(output.node for output in self.outputs), *self.guards]


@dataclass(frozen=True, eq=False)
class Program:
    """All of a model's functions. They share the nodes that they have in common."""

    input: Node
    functions: Mapping[str, Function]
    input_scaling: Scaling | None = None  # None if the inputs are the readings themselves

    @property
    def nodes(self) -> list[Node]:
        return in_order(root for function in self.functions.values() for root in function.roots)

    @property
    def selection(self) -> Node:
        """The inputs that are read at all: the row itself, or a gather that is its one reader."""
        readers = {node for node in self.nodes if self.input in node.sources}
        only = readers.pop() if len(readers) == 1 else self.input
        return only if only.op == "gather" else self.input

    def rewrite(self, rule: Callable[[Node], Node]) -> Program:
        """Apply a rule to every node, after its sources."""

        @cache
        def visit(node: Node) -> Node:
            return rule(node.reading(*map(visit, node.sources)))

        return self._mapped(visit)

    def replacing(self, replacements: Mapping[Node, Node]) -> Program:
        """Put other nodes in the place of some. They may read any node but the one they replace."""

        @cache
        def visit(node: Node) -> Node:
            node = replacements.get(node, node)
            return node.reading(*map(visit, node.sources))

        return self._mapped(visit)

    def _mapped(self, visit: Callable[[Node], Node]) -> Program:
        functions = {
            name: Function(
                name,
                tuple(replace(output, node=visit(output.node)) for output in function.outputs),
                tuple(map(visit, function.guards)),
            )
            for name, function in self.functions.items()
        }
        return replace(self, input=visit(self.input), functions=functions)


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
