"""The rounding error of a dense map in floating point, estimated on the probe rows."""

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.matrices import Dense
from mvgen.compiler.operations import Gather, Input, Linear
from mvgen.compiler.options import NumberFormat
from mvgen.compiler.program import Node

# An estimate is not a bound. Once rows are centred, errors also grow with a row's distance, and
# real rows reach further than probes.
_MARGINS = {False: 8, True: 20}
_GAIN_MARGIN = 4


def rounding_error(node: Linear, dtype: np.dtype, centred: bool = True) -> NDArray:
    """For each output of a dense map done as one running sum, in the output's own units."""
    assert isinstance(node.matrix, Dense)
    rows = node.source.probes.astype(float)
    origin = node.centre if centred and node.centre is not None else np.zeros(node.source.size)
    variances = np.empty((len(rows), node.size))
    for variance, weights in zip(variances.T, node.matrix.weights, strict=True):
        terms = (rows - origin) * weights
        variance[:] = (np.square(np.cumsum(terms, axis=1)) + np.square(terms)).sum(axis=1)
    size = np.sqrt(variances.max(axis=0)) + np.abs(node.at(origin))
    own = np.finfo(dtype).eps / 4 * size
    return np.hypot(own, inherited_error(node.source, node.matrix.weights, dtype))


def inherited_error(row: Node, weights: NDArray, dtype: np.dtype) -> NDArray:
    """A computed row was itself rounded, at its full size."""
    if _is_raw(row):
        return np.zeros(len(weights))
    variances = np.square(row.probes.astype(float)) @ np.square(weights.T)
    return np.finfo(dtype).eps / 4 * np.sqrt(variances.max(axis=0))


def is_accurate(node: Linear, number_format: NumberFormat, centred: bool = True) -> bool:
    error = rounding_error(node, number_format.input, centred)
    return _is_tolerable(error * _MARGINS[centred], node, number_format)


def bears_gain_error(node: Linear, number_format: NumberFormat) -> bool:
    """Whether the outputs stay accurate when the whole row is scaled by a rounding error."""
    error = np.finfo(number_format.input).eps * np.abs(node.matrix.apply(node.source.typical))
    return _is_tolerable(error * _GAIN_MARGIN, node, number_format)


def _is_tolerable(error: NDArray, node: Node, number_format: NumberFormat) -> bool:
    spread = node.probes.astype(float).std(axis=0)
    return bool((error <= number_format.value_tolerance * spread).all())


def _is_raw(node: Node) -> bool:
    return isinstance(node, Input) or (isinstance(node, Gather) and _is_raw(node.source))
