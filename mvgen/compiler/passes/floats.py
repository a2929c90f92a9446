"""The floating-point pass: round every table, and centre only where accuracy needs it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.matrices import Dense, Diagonal, Filter
from mvgen.compiler.ir.operations import (
    Constant,
    Elementwise,
    GapSolve,
    Input,
    Linear,
    RowScale,
    Trees,
)
from mvgen.compiler.ir.program import Node, Program, in_order
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import is_accurate
from mvgen.errors import InputError


def to_floats(program: Program, options: Options) -> Program:
    return program.rewrite(_Rounding(program, options).rounded)


class _Rounding:
    def __init__(self, program: Program, options: Options) -> None:
        self.options = options
        self.dtype = options.format.input
        self.centred: dict[tuple[Node, int, str], tuple[Node, NDArray]] = {}
        # What feeds a decision or a residual gets every digit that can be had.
        results = {o.node for f in program.functions.values() for o in f.outputs}
        feeding = {s for n in in_order(results) for s in n.sources}
        self.final = {n.matrix for n in results - feeding if isinstance(n, Linear)}
        # The error in a row's gain reaches every output, magnified.
        scaled = in_order(node for node in program.nodes if isinstance(node, RowScale))
        self.normalised_later = {node.matrix for node in scaled if isinstance(node, Linear)}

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
        return node

    def cast(self, values: NDArray, node: Node) -> NDArray:
        with np.errstate(over="ignore"):
            rounded = values.astype(self.dtype)
        if (np.isfinite(values) & ~np.isfinite(rounded)).any():
            raise InputError(
                f"the numbers for {node.label!r} reach {np.abs(values).max():.3g}, beyond "
                f'{self.dtype}; use dtype "float64", or other units'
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
            bias = self.cast(bias, node) if bias.any() or self.options.updatable else None

        if not isinstance(node.matrix, Diagonal):
            matrix = replace(node.matrix, weights=self.cast(node.matrix.weights, node))
            if isinstance(matrix, Filter) and node.matrix in self.normalised_later:
                matrix = replace(matrix, sums=self.cast(node.matrix.weights.sum(axis=1), node))
            return replace(node, sources=(source,), matrix=matrix, centre=None, bias=bias)
        if node.matrix.weights is not None:
            scale = Constant((), f"{node.label}_scale", self.cast(node.matrix.weights, node))
            source = Elementwise((source, scale), node.label, "multiply")
        if bias is not None:
            offset = Constant((), f"{node.label}_bias", bias)
            source = Elementwise((source, offset), node.label, "add")
        return source

    def centre(self, source: Node, centre: NDArray, reader: str) -> tuple[Node, NDArray]:
        """The centred source, which readers of one kind share, and the centre as rounded."""
        # By identity, since equal values must not shape updatable code.
        key = source, id(centre), reader
        if key not in self.centred:
            table = Constant((), f"{source.label}_centre", self.cast(centre, source))
            centred = Elementwise((source, table), f"{source.label}_centred", "subtract")
            self.centred[key] = centred, table.values.astype(float)
        return self.centred[key]

    def is_accurate_uncentred(self, node: Linear) -> bool:
        if (
            node.centre is None
            or (np.abs(node.centre) <= node.source.probes.std(axis=0) / 100).all()
        ):
            return True
        if node.matrix not in self.final or not isinstance(node.matrix, Dense):
            return False
        return is_accurate(node, self.options.format, centred=False)
