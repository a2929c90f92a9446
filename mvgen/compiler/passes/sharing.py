"""The sharing pass: a matrix that is another but for scales uses that one's table.

The scores of standardized rows take the loadings over each channel's scale, and the residual takes
them as they are. One more product a channel then saves a whole table.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.linear import Dense, Linear, is_product
from mvgen.compiler.ir.node import Label, Node
from mvgen.compiler.ir.pointwise import Constant, Multiply
from mvgen.compiler.ir.program import Program
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import Forms
from mvgen.compiler.schedule.loops import reads_plain_table
from mvgen.errors import InputError

_SAME = 1e-12  # of a row's largest weight
_FEWEST_OUTPUTS = 3  # of the product; below that, the scales take as much room as they save


def share_matrices(program: Program, options: Options, forms: Forms) -> Program:
    products = [n for n in program.nodes if is_product(n) and reads_plain_table(n, options)]

    def shared(node: Node) -> Node:
        if not (isinstance(node, Linear) and isinstance(node.matrix, Dense) and node.elementwise):
            return node
        for product in products:
            suits = (
                node.weights.shape == product.weights.T.shape and product.size >= _FEWEST_OUTPUTS
            )
            if suits and forms.takes("shared table", node, partial(_is_multiple, node, product)):
                return _through(node, product, options)
        return node

    return program.replacing({node: shared(node) for node in program.nodes})


def _scales(node: Linear, product: Linear) -> tuple[NDArray, NDArray]:
    """The factors of the rows and of the columns that best make the one matrix of the other."""
    own, other = node.weights, product.weights.T
    clearest = np.abs(own).min(axis=1).argmax()
    with np.errstate(all="ignore"):
        columns = _usable(own[clearest] / other[clearest] * other[clearest, 0] / own[clearest, 0])
        other = other * columns
        return _usable((own * other).sum(axis=1) / np.square(other).sum(axis=1)), columns


def _usable(factors: NDArray) -> NDArray:
    return np.where(np.isfinite(factors) & (factors != 0), factors, 1.0)


def _is_multiple(node: Linear, product: Linear) -> bool:
    error = np.abs(node.weights - np.outer(*_scales(node, product)) * product.weights.T)
    return bool((error <= _SAME * np.abs(node.weights).max(axis=1, keepdims=True)).all())


def _through(node: Linear, product: Linear, options: Options) -> Node:
    if not _is_multiple(node, product):  # a refit must take the forms of the first fit
        raise InputError("this code has one table for the weights and loadings, but these differ")

    def scaled(source: Node, factors: NDArray, label: Label) -> Node:
        if not options.updatable and np.allclose(factors, 1, _SAME, 0):
            return source
        table = Constant((), label.part("scale", "the factors that give {}"), factors)
        return Multiply((source, table), label)

    rows, columns = _scales(node, product)
    source = scaled(node.source, columns, node.source.label.part("weighted", "{}, weighted"))
    centre = None if node.centre is None else node.centre * columns
    bias = None if node.bias is None else node.bias / rows
    label = node.label.part("unscaled", "{}, but for each channel's scale")
    result = Linear((source,), label, Dense(product.weights.T), centre, bias)
    return replace(scaled(result, rows, node.label), label=node.label)
