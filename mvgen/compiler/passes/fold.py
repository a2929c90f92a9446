"""The fold pass: a run of linear steps becomes one matrix."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.matrices import Dense, Diagonal, Filter
from mvgen.compiler.ir.operations import Elementwise, Gather, Linear, Normalised
from mvgen.compiler.ir.program import Node, Program, in_order


def fold(program: Program) -> Program:
    """Decides by shapes alone, so that a refitted model folds in the same way."""
    deviation = cache(_deviation)

    def keep_deviations(node: Node) -> Node:
        """Between two maps that stay apart, pass small numbers: a mean would cost digits."""
        if not isinstance(node, Linear) or not _is_linear(node.source):
            return node
        source = deviation(node.source)
        bias = node.typical - node.matrix.apply(source.typical)
        return replace(node, sources=(source,), centre=None, bias=bias)

    return program.rewrite(_merged).rewrite(keep_deviations)


def _merged(node: Node) -> Node:
    if not isinstance(node, Linear):
        return node
    outer, inner = node.matrix, node.source
    if isinstance(outer, Dense) and not outer.expands:
        source = nonlinear_source(inner)
        weights = pulled_back(outer.weights, inner)
        if isinstance(source, Normalised) and source.scale.centres:
            # Such rows sum to zero, so this changes nothing but to cancel any error in their mean.
            weights = weights - weights.mean(axis=1, keepdims=True)
        between = [n for n in in_order([inner]) if n not in in_order([source])]
        return _replacing(node, between, source, Dense(weights))
    if not isinstance(inner, Linear):
        return node
    if isinstance(outer, Dense) and isinstance(inner.matrix, Diagonal):
        matrix = Dense(inner.matrix.absorbed_by(outer.weights))
        return _replacing(node, [inner], inner.source, matrix)
    if isinstance(outer, Diagonal):
        if outer.weights is None:
            return _replacing(node, [inner], inner.source, inner.matrix)
        if isinstance(inner.matrix, Diagonal):
            scales = Diagonal(inner.matrix.apply(outer.weights))
            return _replacing(node, [inner], inner.source, scales)
        if isinstance(inner.matrix, Dense):
            rows = Dense(outer.weights[:, None] * inner.matrix.weights)
            return _replacing(node, [inner], inner.source, rows)
    return node


def _replacing(
    node: Linear, between: list[Node], source: Node, matrix: Dense | Diagonal | Filter
) -> Linear:
    steps = [step for n in (*between, node) if isinstance(n, Linear) for step in n.steps]
    unique_steps = tuple(dict.fromkeys(steps))
    return Linear((source,), node.label, matrix, source.typical, node.typical, steps=unique_steps)


def _is_sum(node: Node) -> bool:
    """Lowering adds only two linear maps of one row."""
    return isinstance(node, Elementwise) and node.function == "add"


def _is_linear(node: Node) -> bool:
    # Columns picked from the raw row stay a gather, since those left out may hold anything.
    if isinstance(node, Gather):
        return _is_linear(node.source)
    return isinstance(node, Linear) or _is_sum(node)


def nonlinear_source(node: Node) -> Node:
    return nonlinear_source(node.source) if _is_linear(node) else node


def pulled_back(weights: NDArray, node: Node) -> NDArray:
    """Weights on `node`, as weights on its nonlinear source."""
    if isinstance(node, Linear):
        return pulled_back(node.matrix.absorbed_by(weights), node.source)
    if _is_sum(node):
        return np.add(*(pulled_back(weights, term) for term in node.sources))
    if isinstance(node, Gather) and _is_linear(node):
        scattered = np.zeros((len(weights), node.source.size))
        np.add.at(scattered.T, node.columns, weights.T)
        return pulled_back(scattered, node.source)
    return weights


def _deviation(node: Node) -> Node:
    """The node without its typical value. Scores are small already, and have other readers."""
    if not isinstance(node, Linear):
        return node.reading(*map(_deviation, node.sources))
    if not node.elementwise:
        return node
    return replace(node, bias=None)
