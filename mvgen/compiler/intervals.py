"""Interval analysis: the largest magnitude that each integer can have, over all inputs."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.operations import (
    INT32_LIMIT,
    Constant,
    Elementwise,
    Gather,
    Input,
    IntegerRowScale,
    Linear,
    Rescale,
    SumSquares,
    Trees,
)
from mvgen.compiler.program import Node, Program

# Bounds are reckoned in floats, so the limits stay clear of the true ones by more than rounding.
_INT64_LIMIT = 2.0**63 * (1 - 1e-9)
_PAIR_WEIGHT_LIMIT = 32767  # -32768 * -32768, twice, would overflow a pair's 32-bit sum

_bounds: WeakKeyDictionary[Node, NDArray] = WeakKeyDictionary()


def prove_no_overflow(program: Program) -> None:
    """Reads nothing but the finished program, so it also checks the pass that chose the formats."""
    for node in program.nodes:
        bound(node)


def bound(node: Node) -> NDArray:
    """For each element. Raises OverflowError if it, or a sum on the way, might not fit its type."""
    if node not in _bounds:
        limit = INT32_LIMIT if not isinstance(node, Constant) else _INT64_LIMIT
        _bounds[node] = np.broadcast_to(_within(_largest(node), limit, node), node.size)
    return _bounds[node]


def _largest(node: Node) -> NDArray:
    sources = [bound(source) for source in node.sources]
    match node:
        case Input():
            return np.array(32768.0)
        case Constant():
            return _magnitude(node.values)
        case Gather():
            return sources[0][node.columns]
        case Elementwise(function="add" | "subtract"):
            return sources[0] + sources[1]
        case Linear(matrix=matrix) if matrix.weights is not None:
            if matrix.weights.dtype == np.int16:
                _within(_magnitude(matrix.weights), _PAIR_WEIGHT_LIMIT, node)
            total = type(matrix)(_magnitude(matrix.weights)).apply(sources[0])
            return _shifted(total + (0 if node.bias is None else _magnitude(node.bias)), node)
        case Rescale():
            shifted = _shifted(sources[0] * sources[1] + sum(sources[2:]), node)
            return shifted if node.limit is None else np.minimum(shifted, node.limit)
        case SumSquares():
            return np.minimum(_shifted(np.square(sources[0]).sum(), node), INT32_LIMIT)
        case IntegerRowScale():
            if node.weights is None:
                _within(node.source.size * np.square(sources[0]).sum(), _INT64_LIMIT, node)
            else:
                _within(_shifted(_magnitude(node.weights) @ sources[0], node), INT32_LIMIT, node)
            return np.array([sources[0].sum(), 2.0**30])
        case Trees(forest=forest) if forest.values is not None:
            return len(forest.roots) * _magnitude(forest.values).max(axis=0)
    return np.array(INT32_LIMIT)  # a class or a flag


def _shifted(total: NDArray, node: Linear | Rescale | SumSquares | IntegerRowScale) -> NDArray:
    if not 0 <= node.shift <= 62:
        raise OverflowError(node.label)
    return np.ceil(_within(total + 2.0**node.shift / 2, _INT64_LIMIT, node) / 2.0**node.shift)


def _magnitude(table: NDArray) -> NDArray:
    return np.abs(table.astype(float))


def _within(magnitudes: NDArray, limit: float, node: Node) -> NDArray:
    if not np.all(magnitudes <= limit):
        raise OverflowError(node.label)
    return magnitudes
