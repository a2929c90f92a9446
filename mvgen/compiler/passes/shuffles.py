"""The shuffle pass: a dense map that still rounds too much adds up its channels in another order.

In the row's own order, a running sum grows through one band and shrinks through the next, and each
addition rounds at that size. Taken evenly from all over the row, the terms cancel as they come.
"""

from dataclasses import replace

import numpy as np

from mvgen.compiler.ir.linear import Dense, Linear
from mvgen.compiler.ir.node import Node
from mvgen.compiler.ir.pointwise import Gather
from mvgen.compiler.ir.program import Program
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import Forms, is_accurate, is_better, is_long_product

_MARGIN = 6  # less than the other forms ask for, since it is the last resort
_GOLDEN = (5**0.5 - 1) / 2


def shuffle_long_sums(program: Program, options: Options, forms: Forms) -> Program:
    def rule(node: Node) -> Node:
        if not is_long_product(node):
            return node
        shuffled, limits = _shuffled(node), options.format

        def is_needed() -> bool:
            suffices = is_accurate(node, limits, margin=_MARGIN)
            return not suffices and is_better([shuffled], node, limits.input)

        return shuffled if forms.takes("shuffle", node, is_needed) else node

    return program.rewrite(rule)


def _shuffled(node: Linear) -> Linear:
    order = np.argsort(np.arange(node.source.size) * _GOLDEN % 1)
    label = node.source.label.part("shuffled", "{}, in an order that makes the terms cancel early")
    return replace(
        node,
        sources=(Gather((node.source,), label, order),),
        matrix=Dense(node.weights[:, order]),
        centre=None if node.centre is None else node.centre[order],
    )
