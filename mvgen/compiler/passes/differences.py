"""The difference pass: a dense map that rounds too much reads the steps between channels instead.

Late components of spectra have large weights that nearly cancel. A smooth row's steps are exact
and small, so with the weights summed to match, there is little left to cancel.
"""

from dataclasses import replace
from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.linear import Dense, Diagonal, Linear, times, totals
from mvgen.compiler.ir.node import Label, Node
from mvgen.compiler.ir.pointwise import Add, Constant, Gather, Log10, LogRatio, Multiply, Subtract
from mvgen.compiler.ir.program import Program
from mvgen.compiler.ir.reductions import GAIN, Normalised
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import (
    Forms,
    inherited_error,
    is_accurate,
    is_better,
    is_long_product,
)
from mvgen.compiler.passes.fold import pulled_back, root_of


def difference_smooth_rows(program: Program, options: Options, forms: Forms) -> Program:
    def rule(node: Node) -> Node:
        if not is_long_product(node):
            return node
        terms = cache(lambda: _terms(node, options))

        def is_needed() -> bool:
            if is_accurate(node, options.format):
                return False
            return is_better(terms()[0], node, options.format.input, terms()[1])

        if not forms.takes("steps", node, is_needed):
            return node
        parts: list[Node] = [*terms()[0]]
        return replace(reduce(lambda a, b: Add((a, b), node.label), parts), label=node.label)

    with np.errstate(over="ignore", invalid="ignore"):
        return program.replacing({node: rule(node) for node in program.nodes})


def _terms(node: Linear, options: Options) -> tuple[list[Linear], NDArray]:
    """Maps whose sum is the node; and the error that they inherit from the row they step along."""
    row, weights, gain, constant = node.source, node.weights, None, np.zeros(node.size)
    if isinstance(row, Normalised):
        # Its mean drops out, as the weights sum to zero. What came before it is folded in too.
        gain = Gather((row.scale,), Label("gain", "the row's gain"), np.array([GAIN]))
        before = row.source
        row, folded = root_of(before), pulled_back(weights, before)
        constant = totals(np.hstack([weights * before.typical, -folded * row.typical]))
        weights = folded

    def term(source: Node, table: NDArray) -> Linear:
        label = node.label.part(f"from_{source.label.name}", "a part of {}")
        if gain is not None and source is not gain:
            source = Multiply((source, gain), source.label.part("scaled", "{}, times the gain"))
        return Linear((source,), label, Dense(table), source.probes.mean(axis=0))

    tails = np.cumsum(weights[:, :0:-1], axis=1)[:, ::-1]
    inherited = np.zeros(node.size)
    label = Label("steps", f"the steps between neighbouring channels of {row.label.noun}")
    if logarithms := _logarithms_of_ratios(row, label, options):
        steps, lacking = logarithms
        constant = constant + times(tails, lacking)
    else:
        steps = Subtract(_neighbours(row), label)
        inherited = inherited_error(row, weights, options.format.input)
    terms = [replace(term(steps, tails), bias=node.probes.mean(axis=0))]
    # A term that is zero here need not be in a refit.
    if (level := totals(weights)).any() or options.updatable:
        label = Label("level", f"the first channel of {row.label.noun}")
        terms.append(term(Gather((row,), label, np.array([0])), level[:, None]))
    if gain is not None and (constant.any() or options.updatable):
        terms.append(term(gain, constant[:, None]))
    return terms, inherited * (1 if gain is None else np.abs(gain.probes).max())


def _neighbours(row: Node) -> tuple[Node, Node]:
    """Each element but the first, and the one before it."""
    later, earlier = (Gather((row,), row.label, np.arange(row.size - 1) + i) for i in (1, 0))
    return later, earlier


def _logarithms_of_ratios(row: Node, label: Label, options: Options) -> tuple[Node, NDArray] | None:
    """The steps of a row of logarithms, from those of the readings; and the constants they lack.

    Logarithms are rounded, so their differences are not exact. Those of the readings are.
    """
    ratio = row.source if isinstance(row, Log10) else None
    if not (isinstance(ratio, Linear) and isinstance(ratio.matrix, Diagonal)):
        return None
    readings, gains = ratio.source, ratio.matrix.apply(np.ones(row.size))
    exact = -ratio.at(np.zeros(row.size)) / gains
    dark = exact.astype(options.format.input).astype(float)
    rise: Node = Subtract(_neighbours(readings), Label("rise", "the steps between readings"))
    light = readings
    if np.ptp(dark) or options.updatable:
        of_dark = Constant((), Label("dark_rise", "the steps of the dark spectrum"), np.diff(exact))
        rise = Subtract((rise, of_dark), rise.label)
    if dark.any() or options.updatable:
        level = Constant((), Label("dark", "the dark spectrum"), dark)
        light = Subtract((readings, level), Label("above_dark", "the readings less the dark"))
    return LogRatio((*_neighbours(light), rise), label), np.diff(np.log10(gains))
