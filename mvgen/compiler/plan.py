"""The compiler from end to end: a fitted model in, a plan for its C out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from mvgen.compiler.fixed_point.quantise import to_integers
from mvgen.compiler.inputs import trees_of
from mvgen.compiler.ir.node import Node
from mvgen.compiler.ir.program import Procedure, Program
from mvgen.compiler.ir.validation import validate
from mvgen.compiler.lowering.model import lower
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import Forms
from mvgen.compiler.passes.differences import difference_smooth_rows
from mvgen.compiler.passes.floats import to_floats
from mvgen.compiler.passes.fold import fold, fold_bins
from mvgen.compiler.passes.gain_error import steady_gains
from mvgen.compiler.passes.guards import drop_implied_guards
from mvgen.compiler.passes.sharing import share_matrices
from mvgen.compiler.passes.shuffles import shuffle_long_sums
from mvgen.compiler.schedule.storage import stored_nodes
from mvgen.model.base import Model

_REFIT_MARGIN = 4
_BATCH_BYTES = 32768  # the arrays of rows that go together should stay in the first-level cache


@dataclass(frozen=True)
class Plan:
    model: Model
    options: Options
    program: Program
    stored: set[Node]

    def schedule(self, procedure: Procedure) -> list[Node]:
        """The stored nodes in the order of computing. A guard that can refuse comes at once."""
        early = [guard for guard in procedure.guards if guard.can_refuse]
        nodes = [node for node in procedure.nodes if node not in early]
        for guard in early:
            nodes.insert(nodes.index(guard.source) + 1, guard)
        return [node for node in nodes if node in self.stored and node is not self.program.input]

    def scratch(self, procedure: Procedure) -> list[Node]:
        """The values that the procedure keeps on the stack."""
        results = [result.node for result in procedure.results]
        return [node for node in self.schedule(procedure) if node.size and node not in results]

    def scratch_bytes(self, procedure: Procedure) -> int:
        kept = sum(node.size * node.dtype.itemsize for node in self.scratch(procedure))
        return kept + sum(node.workspace for node in self.schedule(procedure))

    def batch_rows(self, procedure: Procedure) -> int:
        """How many rows a batch takes through each operation together."""
        wanted = self.options.target.batch_rows
        fitting = _BATCH_BYTES // max(self.scratch_bytes(procedure), 1)
        return wanted if fitting >= wanted else max(1, wanted // 2) if fitting else 1


def passes(model: Model, options: Options, forms: Forms) -> list[Callable[[Program], Program]]:
    """In order. All but the last keep the program's values; that one rounds them."""
    if options.format.is_fixed:
        return [fold, partial(to_integers, model=model, options=options)]
    # A refit keeps its forms, and may well need more digits than the first fit does.
    tolerance = options.format.value_tolerance / (_REFIT_MARGIN if options.updatable else 1)
    strict = replace(options, format=replace(options.format, value_tolerance=tolerance))
    choices = fold_bins, steady_gains, difference_smooth_rows, shuffle_long_sums, share_matrices
    return [
        fold,
        *(partial(choice, options=strict, forms=forms) for choice in choices),
        partial(drop_implied_guards, updatable=options.updatable),  # a dearer form may overflow
        partial(to_floats, options=options),
    ]


def plan(model: Model, options: Options) -> Plan:
    if options.updatable and options.tree_capacity is None and (trees := trees_of(model)):
        # Room for a refitted tree of at least twice the size.
        splits = max(int((trees.nodes_.feature >= 0).sum()), 16)
        options = replace(options, tree_capacity=1 << (2 * splits - 1).bit_length())
    forms, program = Forms(options.forms), validate(lower(model, options))
    for each in passes(model, options, forms):
        program = validate(each(program))
    options = replace(options, forms=tuple(forms.taken))
    return Plan(model, options, program, stored_nodes(program, options))
