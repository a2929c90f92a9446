"""The difference pass: a dense map that rounds too much reads the steps between channels instead.

Late components of spectra have large weights that nearly cancel. A smooth row's steps are exact
and small, so with the weights summed to match, there is little left to cancel.
"""

from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.accuracy import inherited_error, is_accurate, rounding_error
from mvgen.compiler.fold import nonlinear_source, pulled_back
from mvgen.compiler.matrices import Dense
from mvgen.compiler.operations import Elementwise, Gather, Linear, Normalised
from mvgen.compiler.options import NumberFormat
from mvgen.compiler.program import Node, Program

_FEWEST_CHANNELS = 16
_LEAST_GAIN = 1.5
_NEGLIGIBLE = 1e-14  # of the terms that a sum came from: only the rounding of that sum


def difference_smooth_rows(program: Program, number_format: NumberFormat) -> Program:
    dtype = number_format.input

    def rule(node: Node) -> Node:
        if not (isinstance(node, Linear) and isinstance(node.matrix, Dense)):
            return node
        is_long = not node.elementwise and node.source.size >= _FEWEST_CHANNELS
        if not is_long or is_accurate(node, number_format):
            return node
        terms, inherited = _terms(node, node.matrix.weights, dtype)
        error = reduce(np.hypot, (rounding_error(term, dtype) for term in terms), inherited)
        spread = node.probes.std(axis=0)
        spread[spread == 0] = np.inf
        if not (rounding_error(node, dtype) / spread).max() > _LEAST_GAIN * (error / spread).max():
            return node
        total: Node = terms[0]
        for term in terms[1:]:
            total = Elementwise((total, term), node.label, "add")
        return replace(total, label=node.label)

    with np.errstate(over="ignore", invalid="ignore"):
        return program.rewrite(rule)


def _terms(node: Linear, weights: NDArray, dtype: np.dtype) -> tuple[list[Linear], NDArray]:
    """Maps whose sum is the node; and the error that they inherit from the row they step along."""
    row, gain, constant = node.source, None, np.zeros(node.size)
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

    later, earlier = (Gather((row,), "shifted", np.arange(row.size - 1) + i) for i in (1, 0))
    tails = np.cumsum(weights[:, :0:-1], axis=1)[:, ::-1]
    steps = term(Elementwise((later, earlier), "steps", "subtract"), tails, "steps")
    terms = [replace(steps, bias=node.probes.mean(axis=0))]
    if (level := _sum(weights)).any():
        terms.append(term(Gather((row,), "level", np.array([0])), level[:, None], "level"))
    if gain is not None and constant.any():
        terms.append(term(gain, constant[:, None], "offset"))
    typical_gain = 1 if gain is None else np.abs(gain.probes).max()
    return terms, typical_gain * inherited_error(row, weights, dtype)


def _sum(terms: NDArray) -> NDArray:
    total = terms.sum(axis=1)
    return np.where(np.abs(total) > _NEGLIGIBLE * np.abs(terms).sum(axis=1), total, 0)
