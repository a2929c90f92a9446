"""The gain pass: a dense map that magnifies the rounding of a row's gain is rid of that part.

After SNV or an l2 norm, every row z has one length R. A wrong gain moves it along the typical row
c, where late components have large weights. But `c.z = (R² + c.c - |z - c|²) / 2`, and that
distance is small and hardly feels the gain. So it stands in for the weights' share along c.
"""

from functools import cache

import numpy as np

from mvgen.compiler.ir.linear import Dense, Linear, is_product, times
from mvgen.compiler.ir.node import Label, Node
from mvgen.compiler.ir.pointwise import Add, Constant, Subtract
from mvgen.compiler.ir.program import Program
from mvgen.compiler.ir.reductions import Normalised, SumSquares
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import Forms, is_tolerable

_MARGIN = 4


def steady_gains(program: Program, options: Options, forms: Forms) -> Program:
    limits = options.format

    @cache
    def distance(row: Normalised) -> tuple[Constant, SumSquares]:
        rounded = row.typical.astype(limits.input).astype(float)
        typical = Constant((), Label("typical_row", "the typical normalised row"), rounded)
        away = Subtract((row, typical), row.label.part("away", "{}, less the typical one"))
        label = Label("distance", "the squared distance from the typical row")
        return typical, SumSquares((away,), label)

    def rule(node: Node) -> Node:
        if not is_product(node):
            return node
        row = node.source
        if not (isinstance(row, Normalised) and row.scale.kind in ("snv", "l2")):
            return node
        error = _MARGIN * np.finfo(limits.input).eps * np.abs(node.matrix.apply(row.typical))
        if not forms.takes("distance", node, lambda: not is_tolerable(error, node, limits)):
            return node
        return _through_distance(node, row, *distance(row))

    return program.rewrite(rule)


def _through_distance(node: Linear, row: Normalised, typical: Constant, distance: Node) -> Node:
    c = typical.values
    share = times(node.weights, c) / times(c, c)
    across = node.weights - np.outer(share, c)
    if row.scale.centres:
        across -= across.mean(axis=1, keepdims=True)
    # The distance that would go with the typical row itself, were that on the sphere.
    usual = 1 / row.scale.factor + times(c, c - 2 * row.typical)
    label = node.label.part("across", "the part of {} across the typical row")
    rest = Linear((row,), label, Dense(across), row.typical, node.typical)
    label = node.label.part("along", "the part of {} along the typical row")
    along = Linear((distance,), label, Dense(-share[:, None] / 2), np.array([usual]))
    return Add((rest, along), node.label)
