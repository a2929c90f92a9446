"""Interval analysis: the largest magnitude that each integer can have, over all inputs."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.matrices import Dense, times
from mvgen.compiler.ir.operations import (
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
from mvgen.compiler.ir.program import Node, Program

# Bounds are reckoned in floats, so the limits stay clear of the true ones by more than rounding.
_INT64_LIMIT = 2.0**63 * (1 - 1e-9)
_PAIR_WEIGHT_LIMIT = 32767  # -32768 * -32768, twice, would overflow a pair's 32-bit sum

_ROOT_ROUNDING = 1 + 1e-6  # integer_inverse_root is right to about 29 bits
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
            total = replace(matrix, weights=_magnitude(matrix.weights)).apply(sources[0])
            return _shifted(total + (0 if node.bias is None else _magnitude(node.bias)), node)
        case Rescale() | SumSquares():
            return np.minimum(unclamped_bound(node), node.limit or np.inf)
        case IntegerRowScale():
            if node.weights is None:
                _within(node.source.size * np.square(sources[0]).sum(), _INT64_LIMIT, node)
            else:
                total = times(_magnitude(node.weights), sources[0])
                _within(_shifted(total, node), INT32_LIMIT, node)
            return np.array([sources[0].sum(), _gain(node)])
        case Trees(forest=forest) if forest.values is not None:
            return len(forest.roots) * _magnitude(forest.values).max(axis=0)
    return np.array(INT32_LIMIT)  # a class or a flag


def unclamped_bound(node: Rescale | SumSquares) -> NDArray:
    if isinstance(node, SumSquares):
        return _shifted(np.square(bound(node.source)).sum(), node)
    count, factor, *addend = node.sources
    return _shifted(product_bound(count, factor) + sum(map(bound, addend)), node)


def product_bound(count: Node, factor: Node) -> NDArray:
    """Of their product. SNV's gain is large only when the row is weak, and so the count small."""
    plain = bound(count) * bound(factor)
    scale = factor.source if isinstance(factor, Gather) and factor.columns.tolist() == [1] else None
    if not (isinstance(scale, IntegerRowScale) and scale.weights is None):
        return plain
    # The gain times the length of the centred row is 2**exponent / sqrt(n), or a little less.
    length = 2.0**scale.exponent / np.sqrt(scale.source.size) * _ROOT_ROUNDING
    slope, rounding = _per_length(count, scale)
    return np.minimum(plain, slope * length + rounding * _gain(scale))


def _per_length(node: Node, scale: IntegerRowScale) -> tuple[NDArray, int]:
    """The node is at most the first times the length of the centred row, plus the second."""
    row = scale.source
    match node:
        case Linear(sources=(source,), matrix=Dense(weights=weights), bias=None) if source is row:
            if not weights.sum(axis=1, dtype=np.int64).any():  # the mean drops out: Cauchy-Schwarz
                return np.linalg.norm(weights.astype(float), axis=1) / 2.0**node.shift, 1
        case Elementwise(function="add"):
            left, right = (_per_length(term, scale) for term in node.sources)
            return left[0] + right[0], left[1] + right[1]
        case Rescale(sources=(source, Constant() as n, Gather() as total), shift=0):
            is_sum = total.source is scale and total.columns.tolist() == [0]
            if source is row and is_sum and (n.values == row.size).all():
                return _magnitude(n.values), 0
    return np.array(np.inf), 0


def _gain(scale: IntegerRowScale) -> float:
    return (
        float(_within(np.array(2.0**scale.exponent / scale.least), 2**30, scale)) * _ROOT_ROUNDING
    )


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
