"""The fold pass: a run of linear maps becomes one matrix."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.linear import IDENTITY, Banded, Dense, Diagonal, Linear, Matrix, is_product
from mvgen.compiler.ir.node import Node, in_order
from mvgen.compiler.ir.pointwise import Add, Gather, Subtract
from mvgen.compiler.ir.program import Program
from mvgen.compiler.ir.reductions import Normalised
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import Forms, is_accurate


def fold(program: Program) -> Program:
    """Decides by shapes alone, so that a refitted model folds in the same way."""
    deviation = cache(_deviation)

    def keep_deviations(node: Node) -> Node:
        """Between two maps that stay apart, pass small numbers: a mean would cost digits."""
        if not isinstance(node, Linear) or root_of(node.source) is node.source:
            return node
        source = deviation(node.source)
        bias = node.typical - node.matrix.apply(source.typical)
        return replace(node, sources=(source,), centre=None, bias=bias)

    return program.rewrite(_merged).rewrite(keep_deviations)


def fold_bins(program: Program, options: Options, forms: Forms) -> Program:
    """A product that cannot bear the rounding of a shortened row reads the whole one after all."""

    def rule(node: Node) -> Node:
        if not (is_product(node) and _stays_apart(node.source)):
            return node
        if not forms.takes("whole row", node, lambda: not is_accurate(node, options.format)):
            return node
        band = node.source
        assert isinstance(band, Linear)
        whole = Dense(band.matrix.absorbed_by(node.weights))
        return _merged(_replacing(node, [band], band.source, whole))

    return program.rewrite(rule)


def root_of(node: Node) -> Node:
    """The one value of which the node is a linear map; the node itself if there is none."""
    if isinstance(node, Linear) and not _stays_apart(node):
        return root_of(node.source)
    if isinstance(node, Add | Subtract) and node.sources[0].size == node.sources[1].size:
        left, right = map(root_of, node.sources)
        return left if left is right else node
    # Columns picked from the raw row stay a gather, since those left out may hold anything.
    if isinstance(node, Gather) and (root := root_of(node.source)) is not node.source:
        return root
    return node


def pulled_back(weights: NDArray, node: Node) -> NDArray:
    """Weights on the node, as weights on its root."""
    if root_of(node) is node:
        return weights
    match node:
        case Linear():
            return pulled_back(node.matrix.absorbed_by(weights), node.source)
        case Add() | Subtract():
            return node.evaluate(*(pulled_back(weights, term) for term in node.sources))
        case Gather():
            scattered = np.zeros((len(weights), node.source.size))
            np.add.at(scattered.T, node.columns, weights.T)
            return pulled_back(scattered, node.source)
    raise node.unstated("linear map")


def _stays_apart(node: Node) -> bool:
    """Bins make every later table smaller. But each of their inputs must be cheap to come by."""
    if not (isinstance(node, Linear) and isinstance(node.matrix, Banded) and node.matrix.shortens):
        return False
    row = node.source
    while isinstance(row, Gather) or (isinstance(row, Linear) and isinstance(row.matrix, Diagonal)):
        row = row.source
    return root_of(row) is row and not isinstance(row, Normalised)


def _merged(node: Node) -> Node:
    if not isinstance(node, Linear):
        return node
    outer, inner = node.matrix, node.source
    if is_product(node):
        root, weights = root_of(inner), pulled_back(outer.weights, inner)
        if isinstance(root, Normalised) and root.scale.centres:
            # Such rows sum to zero, so this changes nothing but to cancel any error in their mean.
            weights = weights - weights[:, :1]  # which leaves exactly nothing of a level row
            weights -= weights.mean(axis=1, keepdims=True)
        if root is inner:
            return replace(node, matrix=Dense(weights))
        between = [n for n in in_order([inner]) if n not in in_order([root])]
        return _replacing(node, between, root, Dense(weights))
    if not isinstance(inner, Linear) or _stays_apart(inner):
        return node
    match outer, inner.matrix:
        case Diagonal(), matrix if outer is IDENTITY:
            pass
        case Dense(), Diagonal():
            matrix = Dense(inner.matrix.absorbed_by(outer.weights))
        case Diagonal(), Diagonal():
            matrix = Diagonal(outer.weights * inner.weights)
        case Diagonal(), Dense():
            matrix = Dense(outer.weights[:, None] * inner.weights)
        case _:
            return node
    return _replacing(node, [inner], inner.source, matrix)


def _replacing(node: Linear, between: list[Node], source: Node, matrix: Matrix) -> Linear:
    steps = (step for each in (*between, node) for step in each.label.steps)
    label = replace(node.label, steps=tuple(dict.fromkeys(steps)))
    return Linear((source,), label, matrix, source.typical, node.typical)


def _deviation(node: Node) -> Node:
    """The node without its typical value. Scores are small already, and have other readers."""
    if root_of(node) is node or is_product(node):
        return node
    if isinstance(node, Linear):
        return replace(node, bias=None)
    return node.reading(*map(_deviation, node.sources))
