"""The guard pass: drop each check for NaN and infinity that a later check implies.

Arithmetic carries NaN and infinity along, so checking one prediction covers every channel that
went into it.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.operations import (
    Elementwise,
    Gather,
    Guard,
    Linear,
    Normalised,
    RowScale,
    SumSquares,
)
from mvgen.compiler.program import Function, Node, Program, in_order


def drop_implied_guards(program: Program, trust_zeros: bool) -> Program:
    """`trust_zeros`: no compiler can see the weights, and so none can skip a product with 0."""
    functions = {name: _trimmed(f, trust_zeros) for name, f in program.functions.items()}
    return replace(program, functions=functions)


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
