"""The compiler from end to end: a fitted pipeline in, a plan for its C out."""

from dataclasses import dataclass, replace

from mvgen.compiler.fixed_point.quantise import to_integers
from mvgen.compiler.ir.operations import GapSolve, Input
from mvgen.compiler.ir.program import Function, Node, Program, in_order
from mvgen.compiler.lowering.functions import lower
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import Forms
from mvgen.compiler.passes.differences import difference_smooth_rows
from mvgen.compiler.passes.floats import to_floats
from mvgen.compiler.passes.fold import fold
from mvgen.compiler.passes.gain_error import steady_gains
from mvgen.compiler.passes.guards import drop_implied_guards
from mvgen.compiler.passes.shuffles import shuffle_long_sums
from mvgen.compiler.schedule.storage import stored_nodes
from mvgen.model.pipeline import Pipeline
from mvgen.steps.trees import TreeModel

_REFIT_MARGIN = 4
_BLOCK_ROWS = 16
_BLOCK_BYTES = 32768  # a block's arrays should stay in the first-level cache


@dataclass(frozen=True)
class Plan:
    model: Pipeline
    options: Options
    program: Program
    stored: set[Node]

    def schedule(self, function: Function) -> list[Node]:
        """The stored nodes in the order of computing, each guard as early as it can come."""
        nodes = [node for node in in_order(function.roots) if node not in function.guards]
        for guard in function.guards:
            nodes.insert(nodes.index(guard.source) + 1, guard)
        return [node for node in nodes if node in self.stored and not isinstance(node, Input)]

    def scratch(self, function: Function) -> list[Node]:
        """The arrays that the function keeps on the stack."""
        results = [output.node for output in function.outputs]
        return [node for node in self.schedule(function) if node.size and node not in results]

    def scratch_bytes(self, function: Function) -> int:
        arrays = sum(node.size * node.dtype.itemsize for node in self.scratch(function))
        solves = (node for node in self.schedule(function) if isinstance(node, GapSolve))
        return arrays + sum(n.size * (n.size - 1) // 2 * n.dtype.itemsize for n in solves)

    def block_rows(self, function: Function) -> int:
        """How many rows a batch takes through each operation together."""
        if not self.options.target.vector_bytes:
            return 1
        fitting = _BLOCK_BYTES // max(self.scratch_bytes(function), 1)
        return _BLOCK_ROWS if fitting >= _BLOCK_ROWS else 8 if fitting >= 1 else 1


def plan(model: Pipeline, options: Options) -> Plan:
    last = model.steps[-1]
    if options.updatable and options.tree_capacity is None and isinstance(last, TreeModel):
        # Room for a refitted tree of at least twice the size.
        splits = max(int((last.nodes_.feature >= 0).sum()), 16)
        options = replace(options, tree_capacity=1 << (2 * splits - 1).bit_length())

    program = fold(lower(model, options))
    if options.format.is_fixed:
        program = to_integers(program, model, options)
    else:
        program = drop_implied_guards(program, options.updatable)
        # A refit keeps these forms, and may well need more digits than the first fit does.
        tolerance = options.format.value_tolerance / (_REFIT_MARGIN if options.updatable else 1)
        strict = replace(options, format=replace(options.format, value_tolerance=tolerance))
        forms = Forms(options.forms)
        program = steady_gains(program, strict.format, forms)
        program = difference_smooth_rows(program, strict, forms)
        program = shuffle_long_sums(program, strict.format, forms)
        options = replace(options, forms=tuple(forms.taken))
        program = to_floats(program, options)
    return Plan(model, options, program, stored_nodes(program, options))
