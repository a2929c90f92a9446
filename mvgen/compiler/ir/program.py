"""A program: a graph of operations on one row, and the procedures that read results from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

from numpy.typing import NDArray

from mvgen.compiler.ir.node import Node, in_order
from mvgen.compiler.ir.pointwise import Gather
from mvgen.model.functions import Function, Output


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
class Result:
    """The node that gives one of a function's outputs."""

    output: Output
    node: Node
    error_scale: NDArray  # what each element's error is measured against; 0 if it must be exact
    scaling: Scaling | None = None  # in integer code


@dataclass(frozen=True, eq=False)
class Procedure:
    """How one of the model's functions is computed, and the guards that a row must pass."""

    function: Function
    results: tuple[Result, ...]
    guards: tuple[Node, ...] = ()

    @property
    def nodes(self) -> list[Node]:
        return in_order([*(result.node for result in self.results), *self.guards])


@dataclass(frozen=True, eq=False)
class Program:
    """All of a model's procedures. They share the nodes that they have in common."""

    input: Node
    procedures: tuple[Procedure, ...]
    input_scaling: Scaling | None = None  # None if the inputs are the readings themselves

    @cached_property
    def nodes(self) -> list[Node]:
        return in_order(node for procedure in self.procedures for node in procedure.nodes)

    @property
    def results(self) -> list[Result]:
        return [result for procedure in self.procedures for result in procedure.results]

    def readers(self, node: Node) -> list[Node]:
        return [reader for reader in self.nodes if node in reader.sources]

    @property
    def selection(self) -> Node:
        """The inputs that are read at all: the row itself, or a gather that is its one reader."""
        only, *others = self.readers(self.input)
        return only if isinstance(only, Gather) and not others else self.input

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
        procedures = tuple(
            Procedure(
                each.function,
                tuple(replace(result, node=visit(result.node)) for result in each.results),
                tuple(map(visit, each.guards)),
            )
            for each in self.procedures
        )
        return replace(self, input=visit(self.input), procedures=procedures)
