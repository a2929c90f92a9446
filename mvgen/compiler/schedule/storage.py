"""The storage pass: which values get an array, and which are computed where they are read.

A row's worth of floats can be all the RAM that a chip has, so in `predict` and `transform` a
preprocessed row exists only one element at a time.
"""

from collections import Counter
from collections.abc import Iterable
from math import ceil

from mvgen.compiler.ir.decisions import Trees
from mvgen.compiler.ir.linear import Linear, is_product
from mvgen.compiler.ir.node import Node
from mvgen.compiler.ir.program import Procedure, Program
from mvgen.compiler.options import Options
from mvgen.compiler.schedule.loops import dense_loop, takes_vectors, tree_form, vector_lanes
from mvgen.model.functions import Kind

_PREDICTION_BUFFER_BYTES = 512
_CHEAP = 2  # operations for an element, up to which loading it is no quicker
_DEAR = 400  # operations for all readings of an element, from which it is stored whatever its size


def stored_nodes(program: Program, options: Options) -> set[Node]:
    stored = {node for node in program.nodes if not node.elementwise or node.has_status}
    stored |= {result.node for result in program.results}
    if vector_lanes(options) > 1:
        stored |= _stored_for_vectors(program, options)
    plain = [p for p in program.procedures if not p.function.has(Kind.STATISTIC)]
    lean = _readings(plain, options)
    readings = _readings(program.procedures, options) | lean
    roomy = options.target.buffer_bytes
    spare = {True: min(_PREDICTION_BUFFER_BYTES, roomy), False: roomy}
    for node in program.nodes:
        work, size = _work(node, stored), node.size * node.dtype.itemsize
        if node in stored or readings[node] <= 1 or work < _CHEAP:
            continue
        if size <= spare[node in lean]:
            spare[node in lean] -= size
            stored.add(node)
        elif work * readings[node] >= _DEAR:
            stored.add(node)
    return stored


def _readings(procedures: Iterable[Procedure], options: Options) -> dict[Node, int]:
    """How often each element of a node is read, in the procedure that reads it most."""
    most: Counter[Node] = Counter()
    for procedure in procedures:
        readings: Counter[Node] = Counter()
        for node in procedure.nodes:
            for source in set(node.sources):
                readings[source] += _passes(node, source, options)
        most |= readings
    return dict(most)


def _passes(node: Node, source: Node, options: Options) -> int:
    if is_product(node):
        return ceil(node.size / dense_loop(node, options).sums)
    if isinstance(node, Trees):
        return 1 if tree_form(node, options) == "branches" else 2 * len(node.forest.roots)
    return max(1, node.size * node.cost.operands // source.size) if node.elementwise else 1


def _work(node: Node, stored: set[Node]) -> int:
    """About how many operations one element takes."""
    if node in stored:
        return 0
    operands = sum(_work(source, stored) for source in node.sources)
    return node.cost.operations + node.cost.operands * operands


def _stored_for_vectors(program: Program, options: Options) -> set[Node]:
    """All that a vector cannot compute at once, and all that is read other than in one sweep."""
    stored = {node for node in program.nodes if not takes_vectors(node)}
    for node in program.nodes:
        sweeps = is_product(node) and not dense_loop(node, options).across_outputs
        if isinstance(node, Linear | Trees) and not sweeps:
            stored.add(node.source)
    return stored
