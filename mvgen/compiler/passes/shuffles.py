"""The shuffle pass: a dense map that still rounds too much adds up its channels in another order.

In the row's own order, a running sum grows through one band and shrinks through the next, and each
addition rounds at that size. Taken evenly from all over the row, the terms cancel as they come.
"""

from dataclasses import replace

import numpy as np

from mvgen.compiler.ir.matrices import Dense
from mvgen.compiler.ir.operations import Gather, Linear
from mvgen.compiler.ir.program import Node, Program
from mvgen.compiler.options import NumberFormat
from mvgen.compiler.passes.accuracy import Forms, is_better, is_long_product, needs_last_resort

_GOLDEN = (5**0.5 - 1) / 2


def shuffle_long_sums(program: Program, number_format: NumberFormat, forms: Forms) -> Program:
    def rule(node: Node) -> Node:
        if not (isinstance(node, Linear) and is_long_product(node)):
            return node

        def is_needed() -> bool:
            dtype = number_format.input
            return needs_last_resort(node, number_format) and is_better(
                [_shuffled(node)], node, dtype
            )

        return _shuffled(node) if forms.takes("shuffle", node, is_needed) else node

    return program.rewrite(rule)


def _shuffled(node: Linear) -> Linear:
    assert isinstance(node.matrix, Dense)
    order = np.argsort(np.arange(node.source.size) * _GOLDEN % 1)
    return replace(
        node,
        sources=(Gather((node.source,), "shuffled", order),),
        matrix=Dense(node.matrix.weights[:, order]),
        centre=None if node.centre is None else node.centre[order],
    )
