"""The storage pass: which values get an array, and which are computed where they are read.

A row's worth of floats can be all the RAM that a chip has, so in `predict` and `transform` a
preprocessed row exists only one element at a time.
"""

from collections import Counter
from math import ceil

from mvgen.compiler.ir.matrices import Dense, Filter
from mvgen.compiler.ir.operations import (
    Constant,
    Elementwise,
    Filled,
    Gather,
    Linear,
    Normalised,
    Trees,
)
from mvgen.compiler.ir.program import Function, Node, Program, in_order
from mvgen.compiler.options import Options
from mvgen.compiler.schedule.loops import dense_loop, is_plain_arithmetic, tree_form

_PREDICTION_BUFFER_BYTES = 512
_CHEAP = 2  # operations for an element, up to which loading it is no quicker
_DEAR = 400  # operations for all readings of an element, from which it is stored whatever its size


def stored_nodes(program: Program, options: Options) -> set[Node]:
    stored = {node for node in program.nodes if not node.elementwise or node.has_status}
    stored |= {output.node for f in program.functions.values() for output in f.outputs}
    if options.target.vector_bytes:
        return stored | _stored_for_vectors(program, options)

    functions = list(program.functions.values())
    lean = _readings([f for f in functions if f.name not in ("diagnose", "contributions")], options)
    readings = _readings(functions, options) | lean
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


def _readings(functions: list[Function], options: Options) -> dict[Node, int]:
    """How often each element of a node is read, in the function that reads it most."""
    most: Counter[Node] = Counter()
    for function in functions:
        readings: Counter[Node] = Counter()
        for node in in_order(function.roots):
            for source in set(node.sources):
                readings[source] += _passes(node, options)
        most |= readings
    return dict(most)


def _passes(node: Node, options: Options) -> int:
    match node:
        case Linear(matrix=Filter(width=width)):
            return width
        case Linear() if node.elementwise:
            return node.size
        case Linear():
            return ceil(node.size / dense_loop(node, options).sums)
        case Trees():
            return 1 if tree_form(node, options) == "branches" else 2 * len(node.forest.roots)
    return 1


def _work(node: Node, stored: set[Node]) -> int:
    """About how many operations one element takes."""
    if node in stored or isinstance(node, Constant):
        return 0
    work = sum(_work(source, stored) for source in node.sources)
    match node:
        case Gather():
            return work
        case Linear(matrix=matrix) if matrix.weights is not None:
            return matrix.weights.shape[1] * (work + 1)
        case Elementwise(is_logarithm=True):
            return work + 20
        case Normalised() | Filled():
            return work + 2
    return work + 1


def _stored_for_vectors(program: Program, options: Options) -> set[Node]:
    """A computer has stack to spare, so it stores all that a vector cannot compute at once."""
    stored = {node for node in program.nodes if not is_plain_arithmetic(node)}
    for node in program.nodes:
        scans_once = not isinstance(node, Linear | Trees) or (
            isinstance(node, Linear)
            and isinstance(node.matrix, Dense)
            and not dense_loop(node, options).across_outputs
        )
        if not scans_once:
            stored.add(node.source)
    return stored
