"""The guard pass: drop each check for NaN and infinity that a later check implies.

Arithmetic carries NaN and infinity along, so checking one prediction covers every channel that
went into it. And what follows from a normalised row needs no check, as it cannot overflow.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.operations import (
    Constant,
    Elementwise,
    Gather,
    Guard,
    Linear,
    Normalised,
    RowScale,
    SumSquares,
)
from mvgen.compiler.ir.program import Function, Node, Program, in_order

_FAR_FROM_OVERFLOW = 1e30


def drop_implied_guards(program: Program, updatable: bool) -> Program:
    """Updatable code may get any weights, but no compiler can skip a product with their zeros."""
    largest = cache(lambda node: _largest(node, [largest(source) for source in node.sources]))
    functions = {}
    for name, function in program.functions.items():
        needed = (g for g in function.guards if updatable or largest(g.source) > _FAR_FROM_OVERFLOW)
        functions[name] = _trimmed(replace(function, guards=tuple(needed)), trust_zeros=updatable)
    return replace(program, functions=functions)


def _largest(node: Node, sources: list[float]) -> float:
    """A bound on every element for the rows that get so far; infinite if NaN may be among them."""
    match node:
        case Normalised() if node.scale.kind in ("snv", "l1", "l2"):
            return node.size**0.5
        case Constant():
            return float(np.abs(node.values).max())
        case _ if np.inf in sources:
            return np.inf
        case Linear(matrix=matrix):
            if matrix.weights is not None:
                matrix = replace(matrix, weights=np.abs(matrix.weights))
            centre, bias = (
                0 if each is None else np.abs(each) for each in (node.centre, node.bias)
            )
            return float(
                (matrix.apply(np.full(node.source.size, sources[0]) + centre) + bias).max()
            )
        case Gather() | Elementwise(function="add" | "subtract"):
            return sum(sources)
        case Elementwise(function="multiply"):
            return sources[0] * sources[1]
        case SumSquares():
            return node.source.size * sources[0] * sources[0]
    return np.inf


def _trimmed(function: Function, trust_zeros: bool) -> Function:
    guards = {guard.source: guard for guard in function.guards if isinstance(guard, Guard)}
    nodes = in_order([*(output.node for output in function.outputs), *guards])
    checked = {node: np.zeros(node.size, bool) for node in nodes}
    needed = []
    for node in reversed(nodes):
        if node in guards and not checked[node].all():
            needed.append(guards[node])
            checked[node][:] = not guards[node].allows_nan
        for source, reached in _carried_from(node, checked[node], trust_zeros):
            checked[source] |= reached
    return replace(function, guards=tuple(reversed(needed)))


def _carried_from(node: Node, checked: NDArray, trust_zeros: bool) -> list[tuple[Node, NDArray]]:
    """The elements of the sources whose trouble shows in the checked elements of this node."""
    match node:
        case Linear(matrix=matrix):
            if matrix.weights is not None:
                links = (matrix.weights != 0) | trust_zeros
                matrix = replace(matrix, weights=links.astype(float))
            return [(node.source, matrix.absorbed_by(checked[None] * 1.0)[0] > 0)]
        case Gather():
            return [(node.source, np.isin(np.arange(node.source.size), node.columns[checked]))]
        case Elementwise():
            return [(source, checked) for source in node.sources if source.size == node.size]
        case Normalised() | SumSquares():
            return [(node.source, checked)]
        case RowScale():
            # It checks its own sums; a running maximum, though, passes over NaN.
            return [(node.source, np.array(node.kind != "max"))]
    return []
