"""The floating-point pass: round every table, and centre only where accuracy needs it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.decisions import Trees
from mvgen.compiler.ir.linear import IDENTITY, NEGATION, Banded, Dense, Diagonal, Linear, totals
from mvgen.compiler.ir.node import Label, Node, in_order
from mvgen.compiler.ir.pointwise import Add, Constant, Input, Log10, Multiply, Subtract
from mvgen.compiler.ir.program import Program
from mvgen.compiler.ir.reductions import GapSolve, RowScale
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import is_accurate, is_raw
from mvgen.errors import InputError, option

_NOISE = 1e-20  # of the terms of a sum: far below even float64's rounding of them
_UNSEEN = 1 / 8  # of the rounding of a typical result: a bias below this changes nothing


def to_floats(program: Program, options: Options) -> Program:
    return program.rewrite(_Rounding(program, options).rounded)


class _Rounding:
    def __init__(self, program: Program, options: Options) -> None:
        self.options = options
        self.dtype = options.format.input
        self.centred: dict[tuple[Node, int, str], tuple[Node, NDArray]] = {}
        # What feeds a decision or a residual gets every digit that can be had.
        results = {result.node for result in program.results}
        feeding = {s for n in in_order(results) for s in n.sources}
        self.final = {n.matrix for n in results - feeding if isinstance(n, Linear)}
        # A row's gain, or a logarithm, magnifies the errors of all that comes before it.
        before = in_order(node for node in program.nodes if isinstance(node, RowScale | Log10))
        self.magnified = {node.matrix for node in before if isinstance(node, Linear)}

    def rounded(self, node: Node) -> Node:
        match node:
            case Input():
                self.cast(node.mean, node)  # probes may reach further than any real row
                largest = float(np.finfo(self.dtype).max)
                return replace(node, rows=node.rows.clip(-largest, largest).astype(self.dtype))
            case Constant():
                return replace(node, values=self.cast(node.values, node))
            case Linear():
                return self.linear(node)
            case GapSolve():
                return replace(node, loadings=self.cast(node.loadings, node))
            case RowScale():
                # Below this, squares lose digits to underflow.
                floor = max(node.floor, 1e3 * float(np.finfo(self.dtype).tiny) ** 0.5)
                weights = None if node.weights is None else self.cast(node.weights, node)
                return replace(node, floor=floor, weights=weights)
            case Trees():
                forest = node.forest.with_float_cuts(self.dtype)
                if forest.values is not None:
                    forest = replace(forest, values=self.cast(forest.values, node))
                return replace(node, forest=forest)
        return node  # it has no table; if it had, its type would fail the validation

    def cast(self, values: NDArray, node: Node) -> NDArray:
        with np.errstate(over="ignore"):
            rounded = values.astype(self.dtype)
        if (np.isfinite(values) & ~np.isfinite(rounded)).any():
            raise InputError(
                f"the numbers for {node.label.noun} reach {np.abs(values).max():.3g}, beyond "
                f"{self.dtype}; use {option('dtype', 'float64')}, or other units"
            )
        return np.clip(rounded, np.finfo(self.dtype).min, np.finfo(self.dtype).max)

    def linear(self, node: Linear) -> Node:
        source, bias = node.source, node.bias
        if node.centre is not None:
            centre = np.zeros(source.size)
            if self.options.updatable or not self.is_accurate_uncentred(node):
                source, centre = self.centre(source, node.centre, node.op)
            # What rounding took from the centre goes into the bias, which is small.
            bias = node.at(centre)
        if bias is not None:
            bias = self.cast(np.where(np.abs(bias) <= self.unseen(node), 0, bias), node)
            bias = bias if bias.any() or self.options.updatable else None
        if isinstance(node.matrix, Diagonal):
            return self.pointwise(node, source, bias)
        matrix = replace(node.matrix, weights=self.cast(node.weights, node))
        cancels = node.matrix in self.magnified and node.weights.min() < 0
        if isinstance(matrix, Banded) and cancels:
            matrix = replace(matrix, sums=self.cast(totals(node.weights), node))
        return replace(node, sources=(source,), matrix=matrix, centre=None, bias=bias)

    def unseen(self, node: Linear) -> NDArray:
        """For each output, the bias that would be lost in its rounding."""
        eps = float(np.finfo(self.dtype).eps)
        size = _UNSEEN * node.probes.std(axis=0)
        if node.matrix is IDENTITY and not is_raw(node.source):  # which is as coarse already
            size = np.maximum(size, np.abs(node.source.typical) / 2)
        terms = node.sizes.apply(np.abs(node.source.probes).mean(axis=0))
        return size * (eps**2 if node.matrix in self.magnified else eps) + _NOISE * terms

    def pointwise(self, node: Linear, source: Node, bias: NDArray | None) -> Node:
        """A diagonal map of `source`, which is the node's own, or that less its centre."""
        label = node.label
        if node.matrix is NEGATION and source is not node.source:
            source = Subtract(source.sources[::-1], label)
        elif node.matrix is NEGATION and bias is not None:
            return Subtract((_bias(label, bias), source), label)
        elif node.matrix is not IDENTITY and (self.options.updatable or (node.weights != 1).any()):
            scale = label.part("scale", "the factors that give {}")
            source = Multiply((source, Constant((), scale, self.cast(node.weights, node))), label)
        return source if bias is None else Add((source, _bias(label, bias)), label)

    def centre(self, source: Node, centre: NDArray, reader: str) -> tuple[Node, NDArray]:
        """The centred source, which readers of one kind share, and the centre as rounded."""
        # By identity, since equal values must not shape updatable code.
        key = source, id(centre), reader
        if key not in self.centred:
            label = source.label.part("centre", "the typical value of {}")
            table = Constant((), label, self.cast(centre, source))
            centred = Subtract((source, table), source.label.part("centred", "{}, centred"))
            self.centred[key] = centred, table.values.astype(float)
        return self.centred[key]

    def is_accurate_uncentred(self, node: Linear) -> bool:
        assert node.centre is not None
        if (np.abs(node.centre) <= node.source.probes.std(axis=0) / 100).all():
            return True
        if node.matrix not in self.final or not isinstance(node.matrix, Dense):
            return False
        return is_accurate(node, self.options.format, centred=False)


def _bias(label: Label, values: NDArray) -> Constant:
    return Constant((), label.part("bias", "the constant term of {}"), values)
