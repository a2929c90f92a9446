"""A whole model as a program: what its heads read, and their results side by side."""

from collections.abc import Callable
from copy import copy
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.inputs import float_offsets, levelled_columns
from mvgen.compiler.ir.decisions import Guard
from mvgen.compiler.ir.node import Label, Node
from mvgen.compiler.ir.pointwise import Concatenate, Gather, Input
from mvgen.compiler.ir.program import Procedure, Program, Result, Scaling
from mvgen.compiler.lowering.head import Head, Lowered
from mvgen.compiler.lowering.steps import lower_step
from mvgen.compiler.options import Options
from mvgen.errors import InputError
from mvgen.model import functions
from mvgen.model.base import Model
from mvgen.model.functions import Function, Kind, Output
from mvgen.steps.base import Step
from mvgen.steps.channelwise import Select, Standardize

_LOWERINGS: dict[Function, Callable[[Head], Lowered]] = {
    functions.REGRESS: Head.regress,
    functions.CLASSIFY: Head.classify,
    functions.PROBABILITIES: Head.probabilities,
    functions.TRANSFORM: Head.transform,
    functions.DIAGNOSE: Head.diagnose,
    functions.CONTRIBUTIONS: Head.contributions,
}
_SELECTED = Label("selected", "the selected channels")


def lower(model: Model, options: Options) -> Program:
    program = _Lowering(model, options).program()
    if options.input_offset is None or options.format.is_fixed:
        return program
    levelled = levelled_columns(program)
    offset = float_offsets(model, options, levelled)
    # SNV or MSC would only remove an even offset again.
    returns = not len(levelled) or bool(np.ptp(offset[levelled]))
    return _Lowering(model, options, offset, returns).program()


class _Lowering:
    """`offset` is what the caller takes from the readings. If it `returns`, a step adds it."""

    def __init__(
        self, model: Model, options: Options, offset: NDArray | None = None, returns: bool = False
    ) -> None:
        self.model, self.options = model, options
        self.scaling = None if offset is None else Scaling(np.ones(len(offset)), offset)
        taken, profile = 0 if offset is None else offset, model.profile_
        self.input = Input((), Label("x", "the row"), profile.probes - taken, profile.mean - taken)
        self.guard = cache(lambda node, allows_nan: Guard((node,), node.label, allows_nan))
        chains, lower_once = model.heads.chains.values(), cache(lower_step)
        fronts = self.fronts([chain.leading for chain in chains], offset if returns else None)
        self.heads = [
            Head(chain, *fronts[chain.leading], lower_once, model.limits_, options)
            for chain in chains
        ]
        if self.heads[1:] and any(head.trees or head.gaps for head in self.heads):
            raise InputError("trees and missing channels have no form in C beside another head")

    def fronts(
        self, runs: list[tuple[Step, ...]], offset: NDArray | None
    ) -> dict[tuple[Step, ...], tuple[Node, tuple[Step, ...]]]:
        """For each run of leading steps: the inputs that it reads, and its steps on those alone.

        Selections move to the very front, so that a dropped column is never read.
        """
        every = np.arange(self.input.size)
        cut = {run: _selection_first(run, every) for run in runs}
        used = np.array(list(dict.fromkeys(j for kept, _ in cut.values() for j in kept.tolist())))
        selected, place = _gathered(self.input, used), np.zeros_like(every)
        place[used] = np.arange(len(used))
        fronts = {}
        for run, (kept, steps) in cut.items():
            if offset is not None:
                arrays = {"mean_": -offset[kept], "scale_": np.ones(len(kept))}
                steps = (Standardize().with_arrays(len(kept), **arrays), *steps)
            fronts[run] = _gathered(selected, place[kept]), steps
        return fronts

    def program(self) -> Program:
        procedures = tuple(map(self.procedure, self.model.heads.functions.values()))
        return Program(self.input, procedures, self.scaling)

    def procedure(self, function: Function) -> Procedure:
        outputs, decisive = zip(*map(_LOWERINGS[function], self.heads), strict=True)
        results = []
        for output, node, *others in zip(function.outputs, *outputs, strict=True):
            if others:
                node = Concatenate((node, *others), Label("heads", "the heads' results"))
            results.append(Result(output, node, self.error_scale(function, output, node)))
        guards = (g for pair in zip(self.heads, decisive, strict=True) for g in self.guards(*pair))
        return Procedure(function, tuple(results), tuple(dict.fromkeys(guards)))

    def guards(self, head: Head, decisive: list[Node]) -> list[Node]:
        if self.options.format.is_fixed:
            return []
        if head.trees_read_channels:
            return [self.guard(head.tree_source, True)]
        return [self.guard(node, False) for node in (head.readings, *decisive)]

    def error_scale(self, function: Function, output: Output, node: Node) -> NDArray:
        if not output.is_measured:
            return np.zeros(node.size)
        if output.kind is Kind.STATISTIC:
            limit = self.model.limits_[function.outputs.index(output)]
            size = limit if np.isfinite(limit) else node.probes.sum(axis=1).max() or 1.0
            return np.full(node.size, size)
        if output.size == "classes":  # the deviation of a yes or no, if they are equally common
            return np.full(node.size, np.sqrt(max(node.size - 1, 1)) / node.size)
        # An output with no spread but rounding borrows the largest, or its own size.
        spread, size = self.model.profile_.spreads[function.name], np.abs(node.typical)
        has_spread = spread > np.maximum(1e-12 * spread.max(), 1e-14 * size)
        stand_in = np.maximum(spread.max(), size)
        return np.where(has_spread, spread, np.where(stand_in > 0, stand_in, 1.0))


def _gathered(row: Node, columns: NDArray) -> Node:
    is_whole = np.array_equal(columns, np.arange(row.size))
    return row if is_whole else Gather((row,), _SELECTED, columns)


def _selection_first(leading: tuple[Step, ...], every: NDArray) -> tuple[NDArray, tuple[Step, ...]]:
    """The columns that these steps keep, and the other steps for those alone."""
    kept = np.arange(leading[-1].n_features_out_) if leading else every
    steps: list[Step] = []
    for step in reversed(leading):
        if isinstance(step, Select):
            kept = step.indices_[kept]
        else:
            own = {name: getattr(step, name)[kept] for name, a in step.saved.items() if a == "p"}
            steps.insert(0, copy(step).with_arrays(len(kept), **own))
    return kept, tuple(steps)
