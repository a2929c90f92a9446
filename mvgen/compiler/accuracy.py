"""Rounding error, estimated on the probe rows, and a pass that lowers it where it is too high."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.matrices import Dense
from mvgen.compiler.operations import Elementwise, Gather, Input, Linear, Normalised
from mvgen.compiler.options import NumberFormat
from mvgen.compiler.program import Node, Program

# An estimate is not a bound. Once rows are centred, errors also grow with a row's distance, and
# real rows reach further than probes.
_MARGINS = {False: 8, True: 20}


def rounding_error(node: Linear, dtype: np.dtype, centred: bool = True) -> NDArray:
    """For each output of a dense map done as one running sum, in the output's own units."""
    assert isinstance(node.matrix, Dense)
    rows = node.source.probes.astype(float)
    origin = node.centre if centred and node.centre is not None else np.zeros(node.source.size)
    # A computed row was itself rounded, at its full size.
    inherited = 0 if _is_raw(node.source) else np.square(rows) @ np.square(node.matrix.weights.T)
    variances = np.empty((len(rows), node.size))
    for variance, weights in zip(variances.T, node.matrix.weights, strict=True):
        terms = (rows - origin) * weights
        variance[:] = (np.square(np.cumsum(terms, axis=1)) + np.square(terms)).sum(axis=1)
    spread = np.sqrt(variances + inherited).max(axis=0) + np.abs(node.at(origin))
    return np.finfo(dtype).eps / 4 * spread


def is_accurate(node: Linear, number_format: NumberFormat, centred: bool = True) -> bool:
    error = rounding_error(node, number_format.input, centred)
    spread = node.probes.astype(float).std(axis=0)
    return bool((error * _MARGINS[centred] <= number_format.value_tolerance * spread).all())


def difference_smooth_rows(program: Program, number_format: NumberFormat) -> Program:
    """Let a dense map read the steps between neighbouring channels, if that is much more accurate.

    Late components of spectra have large weights that nearly cancel. A smooth row's steps are
    exact and small, so with the weights summed to match, there is little left to cancel.
    """
    steps_of = cache(_steps)

    def rule(node: Node) -> Node:
        if not (isinstance(node, Linear) and isinstance(node.matrix, Dense)):
            return node
        if node.source.size < 16 or (steps := steps_of(node.source)) is None:
            return node
        with np.errstate(over="ignore", invalid="ignore"):
            if is_accurate(node, number_format):
                return node
            error = rounding_error(node, number_format.input)
            tails = np.cumsum(node.matrix.weights[:, ::-1], axis=1)[:, ::-1]
            stepped = replace(
                node,
                sources=(steps,),
                matrix=Dense(tails[:, 1:]),
                centre=np.diff(node.source.typical),
                bias=node.typical,
            )
            spread = node.probes.std(axis=0)
            gain = (error / spread).max() / (
                rounding_error(stepped, number_format.input) / spread
            ).max()
        if not gain > 2:
            return node
        if isinstance(node.source, Normalised):
            return stepped  # its weights sum to zero, so the row's level does not matter
        first = Gather((node.source,), "first_channel", np.array([0]))
        level = Linear((first,), f"{node.label}_from_level", Dense(tails[:, :1]), first.typical)
        parts = replace(stepped, label=f"{node.label}_from_steps"), level
        return Elementwise(parts, node.label, "add")

    return program.rewrite(rule)


def _is_raw(node: Node) -> bool:
    return isinstance(node, Input) or (isinstance(node, Gather) and _is_raw(node.source))


def _steps(row: Node) -> Node | None:
    """None for a computed row: its rounding errors are not smooth."""
    if isinstance(row, Normalised) and row.scale.centres and (steps := _steps(row.source)):
        gain = Gather((row.scale,), "gain", np.array([1]))
        return Elementwise((steps, gain), f"{row.scale.label}_steps", "multiply")
    if not _is_raw(row):
        return None
    later, earlier = (Gather((row,), "shifted", np.arange(row.size - 1) + i) for i in (1, 0))
    return Elementwise((later, earlier), "steps", "subtract")
