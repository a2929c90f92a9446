"""The rounding error of a dense map in floating point, estimated on the probe rows."""

from collections import Counter
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.linear import Linear, is_product
from mvgen.compiler.ir.node import Node
from mvgen.compiler.ir.pointwise import Gather, Input
from mvgen.compiler.ir.reductions import GAIN, Normalised
from mvgen.compiler.options import NumberFormat

# An estimate is not a bound. Once rows are centred, errors also grow with a row's distance, and
# real rows reach further than probes.
_MARGINS = {False: 8, True: 20}
_FEWEST_CHANNELS = 16
_LEAST_GAIN = 1.5


class Forms:
    """The dearer forms that a program takes. They shape its code, so a refit is given the same."""

    def __init__(self, given: tuple[str, ...] | None) -> None:
        self.given = given
        self.taken: list[str] = []
        self._asked: Counter[str] = Counter()

    def takes(self, form: str, node: Node, is_needed: Callable[[], bool]) -> bool:
        self._asked[key := f"{form} for {node.label.name}"] += 1
        key = f"{key} {self._asked[key]}"
        if is_taken := is_needed() if self.given is None else key in self.given:
            self.taken.append(key)
        return is_taken


def rounding_error(node: Linear, dtype: np.dtype, centred: bool = True) -> NDArray:
    """For each output of a dense map done as one running sum, in the output's own units."""
    rows = node.source.probes.astype(float)
    origin = node.centre if centred and node.centre is not None else np.zeros(node.source.size)
    variances = np.empty((len(rows), node.size))
    for variance, weights in zip(variances.T, node.weights, strict=True):
        terms = (rows - origin) * weights
        variance[:] = (np.square(np.cumsum(terms, axis=1)) + np.square(terms)).sum(axis=1)
    size = np.sqrt(variances.max(axis=0)) + np.abs(node.at(origin))
    own = np.finfo(dtype).eps / 4 * size
    return np.hypot(own, inherited_error(node.source, node.weights, dtype))


def inherited_error(row: Node, weights: NDArray, dtype: np.dtype) -> NDArray:
    """A computed row was itself rounded, at its full size."""
    if isinstance(row, Gather) and row.size == row.source.size:  # merely in another order
        return inherited_error(row.source, weights[:, np.argsort(row.columns)], dtype)
    if is_raw(row):
        return np.zeros(len(weights))
    variances = np.square(row.probes.astype(float)) @ np.square(weights.T)
    own = np.finfo(dtype).eps / 4 * np.sqrt(variances.max(axis=0))
    if not isinstance(row, Normalised):
        return own
    gain = np.abs(row.scale.probes[:, GAIN]).max()
    return np.hypot(own, gain * inherited_error(row.source, weights, dtype))


def is_accurate(node: Linear, limits: NumberFormat, centred: bool = True, margin: int = 0) -> bool:
    error = rounding_error(node, limits.input, centred)
    return is_tolerable(error * (margin or _MARGINS[centred]), node, limits)


def is_long_product(node: Node) -> TypeGuard[Linear]:
    return is_product(node) and node.source.size >= _FEWEST_CHANNELS


def is_better(terms: list[Linear], node: Linear, dtype: np.dtype, inherited: Any = 0.0) -> bool:
    """Whether the sum of the terms, which is the node, rounds enough less to pay for itself."""
    error = reduce(np.hypot, (rounding_error(term, dtype) for term in terms), inherited)
    before, after = (
        (each / spread_of(node)).max() for each in (rounding_error(node, dtype), error)
    )
    return bool(before > _LEAST_GAIN * after)


def spread_of(node: Node) -> NDArray:
    """Of each element on the probes. It is infinite for a constant, which has no digits to lose."""
    spread = node.probes.astype(float).std(axis=0)
    return np.where(spread > 1e-14 * np.abs(node.typical), spread, np.inf)


def is_tolerable(error: NDArray, node: Node, number_format: NumberFormat) -> bool:
    return bool((error <= number_format.value_tolerance * spread_of(node)).all())


def is_raw(node: Node) -> bool:
    return isinstance(node, Input) or (isinstance(node, Gather) and is_raw(node.source))
