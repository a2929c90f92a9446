"""The difference pass: a dense map that rounds too much reads the steps between channels instead.

Late components of spectra have large weights that nearly cancel. A smooth row's steps are exact
and small, so with the weights summed to match, there is little left to cancel.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.matrices import Dense, Diagonal, times
from mvgen.compiler.ir.operations import Constant, Elementwise, Gather, Linear, Normalised
from mvgen.compiler.ir.program import Node, Program
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import (
    Forms,
    inherited_error,
    is_accurate,
    is_better,
    is_long_product,
)
from mvgen.compiler.passes.fold import nonlinear_source, pulled_back

_NEGLIGIBLE = 1e-14  # of the terms that a sum came from: only the rounding of that sum


def difference_smooth_rows(program: Program, options: Options, forms: Forms) -> Program:
    def is_needed(node: Linear) -> bool:
        if is_accurate(node, options.format):
            return False
        terms, inherited = _terms(node, options)
        return is_better(terms, node, options.format.input, inherited)

    def rule(node: Node) -> Node:
        if not (isinstance(node, Linear) and is_long_product(node)):
            return node
        if not forms.takes("steps", node, partial(is_needed, node)):
            return node
        terms, _ = _terms(node, options)
        total: Node = terms[0]
        for term in terms[1:]:
            total = Elementwise((total, term), node.label, "add")
        return replace(total, label=node.label)

    with np.errstate(over="ignore", invalid="ignore"):
        return program.replacing({node: rule(node) for node in program.nodes})


def _terms(node: Linear, options: Options) -> tuple[list[Linear], NDArray]:
    """Maps whose sum is the node; and the error that they inherit from the row they step along."""
    assert isinstance(node.matrix, Dense)
    row, weights, gain, constant = node.source, node.matrix.weights, None, np.zeros(node.size)
    if isinstance(row, Normalised):
        # Its mean drops out, as the weights sum to zero. What came before it is folded in too.
        gain, before = Gather((row.scale,), "gain", np.array([1])), row.source
        row, folded = nonlinear_source(before), pulled_back(weights, before)
        constant = _sum(np.hstack([weights * before.typical, -folded * row.typical]))
        weights = folded

    def term(source: Node, table: NDArray, suffix: str) -> Linear:
        if gain is not None and source is not gain:
            source = Elementwise((source, gain), f"scaled_{source.label}", "multiply")
        label, centre = f"{node.label}_{suffix}", source.probes.mean(axis=0)
        return Linear((source,), label, Dense(table), centre, steps=node.steps)

    tails = np.cumsum(weights[:, :0:-1], axis=1)[:, ::-1]
    inherited = np.zeros(node.size)
    if logarithms := _logarithms_of_ratios(row, options):
        steps, lacking = logarithms
        constant = constant + times(tails, lacking)
    else:
        steps = Elementwise(_neighbours(row), "steps", "subtract")
        inherited = inherited_error(row, weights, options.format.input)
    terms = [replace(term(steps, tails, "steps"), bias=node.probes.mean(axis=0))]
    # A term that is zero here need not be in a refit.
    if (level := _sum(weights)).any() or options.updatable:
        terms.append(term(Gather((row,), "level", np.array([0])), level[:, None], "level"))
    if gain is not None and (constant.any() or options.updatable):
        terms.append(term(gain, constant[:, None], "offset"))
    return terms, inherited * (1 if gain is None else np.abs(gain.probes).max())


def _neighbours(row: Node) -> tuple[Node, Node]:
    """Each element but the first, and the one before it."""
    later, earlier = (Gather((row,), "shifted", np.arange(row.size - 1) + i) for i in (1, 0))
    return later, earlier


def _logarithms_of_ratios(row: Node, options: Options) -> tuple[Node, NDArray] | None:
    """The steps of a row of logarithms, from those of the readings; and the constants they lack.

    Logarithms are rounded, so their differences are not exact. Those of the readings are.
    """
    if not (isinstance(row, Elementwise) and row.function == "log10"):
        return None
    ratio = row.source
    if not (isinstance(ratio, Linear) and isinstance(ratio.matrix, Diagonal)):
        return None
    readings, gains = ratio.source, ratio.matrix.apply(np.ones(row.size))
    exact = -ratio.at(np.zeros(row.size)) / gains
    dark = exact.astype(options.format.input).astype(float)
    rise: Node = Elementwise(_neighbours(readings), "rise", "subtract")
    light = readings
    if np.ptp(dark) or options.updatable:
        rise = Elementwise((rise, Constant((), "dark_rise", np.diff(exact))), "rise", "subtract")
    if dark.any() or options.updatable:
        light = Elementwise((readings, Constant((), "dark", dark)), "light", "subtract")
    steps = Elementwise((*_neighbours(light), rise), "steps", "log_ratio")
    return steps, np.diff(np.log10(gains))


def _sum(terms: NDArray) -> NDArray:
    total = terms.sum(axis=1)
    return np.where(np.abs(total) > _NEGLIGIBLE * np.abs(terms).sum(axis=1), total, 0)
