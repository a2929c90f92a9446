"""The sphere pass: a dense map that magnifies the rounding of a row's gain is rid of that part.

After SNV or an l2 norm, every row z has one length R. A wrong gain moves it along the typical row
c, where late components have large weights. But `c.z = (R² + c.c - |z - c|²) / 2`, and that
distance is small and hardly feels the gain. So it stands in for the weights' share along c.
"""

from functools import cache

import numpy as np

from mvgen.compiler.ir.matrices import Dense, times
from mvgen.compiler.ir.operations import Constant, Elementwise, Linear, Normalised, SumSquares
from mvgen.compiler.ir.program import Node, Program
from mvgen.compiler.options import NumberFormat
from mvgen.compiler.passes.accuracy import Forms, bears_gain_error


def steady_gains(program: Program, number_format: NumberFormat, forms: Forms) -> Program:
    @cache
    def distance(row: Normalised) -> tuple[Constant, SumSquares]:
        rounded = row.typical.astype(number_format.input).astype(float)
        typical = Constant((), f"{row.label}_typical", rounded)
        away = Elementwise((row, typical), f"{row.label}_away", "subtract")
        return typical, SumSquares((away,), "distance")

    def rule(node: Node) -> Node:
        if not (isinstance(node, Linear) and isinstance(node.matrix, Dense)) or node.elementwise:
            return node
        row = node.source
        if not (isinstance(row, Normalised) and row.scale.kind in ("snv", "l2")):
            return node
        if not forms.takes("distance", node, lambda: not bears_gain_error(node, number_format)):
            return node
        return _through_distance(node, row, *distance(row))

    return program.rewrite(rule)


def _through_distance(node: Linear, row: Normalised, typical: Constant, distance: Node) -> Node:
    assert isinstance(node.matrix, Dense)
    c = typical.values
    share = times(node.matrix.weights, c) / times(c, c)
    across = node.matrix.weights - np.outer(share, c)
    if row.scale.centres:
        across -= across.mean(axis=1, keepdims=True)
    # The distance that would go with the typical row itself, were that on the sphere.
    usual = 1 / row.scale.factor + times(c, c - 2 * row.typical)
    rest = Linear(
        (row,), f"{node.label}_across", Dense(across), row.typical, node.typical, steps=node.steps
    )
    along = Linear(
        (distance,), f"{node.label}_along", Dense(-share[:, None] / 2), np.array([usual])
    )
    return Elementwise((rest, along), node.label, "add")
