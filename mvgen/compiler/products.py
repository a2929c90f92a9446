"""Rounding a dense matrix to integers, with as few bits as the probe rows allow."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.counts import WIDE, bits_to_spare, diffused, power_of_two
from mvgen.compiler.intervals import bound
from mvgen.compiler.matrices import Dense
from mvgen.compiler.operations import Elementwise, Linear, Normalised
from mvgen.compiler.program import Node

_MARGIN = 8  # 16-bit weights must be this many times better than the tolerance on the probes
_LOW_BITS = 14


@dataclass(frozen=True)
class Product:
    source: Node
    high: NDArray
    low: NDArray | None  # what rounding left over; a second 16-bit product beats a 32-bit one
    bias: NDArray  # in units of the sum, before its shift
    shift: int
    scale: NDArray  # the real value of one count of the result
    steps: tuple[str, ...]

    def node(self, label: str, biased: bool = True) -> Node:
        def part(label: str, weights: NDArray, bias: NDArray | None, shift: int) -> Node:
            matrix = Dense(weights.astype(self.source.dtype))
            return Linear((self.source,), label, matrix, None, bias, shift, self.steps)

        bias = np.rint(self.bias).astype(np.int64) if biased else None
        if self.low is None:
            return part(label, self.high, bias, self.shift)
        high = part(f"{label}_high", self.high, bias, self.shift)
        low = part(f"{label}_low", self.low, None, self.shift + _LOW_BITS)
        return Elementwise((high, low), label, "add")


def rounded_product(
    node: Linear,
    source: Node,
    scale: NDArray | float,
    offset: NDArray | float,
    tolerance: float,
    precise: bool,
) -> Product:
    """`node` on the counts of `source`. Its rounding errors vanish at the typical row."""
    assert node.matrix.weights is not None
    weights = node.matrix.weights * scale
    with np.errstate(divide="ignore", invalid="ignore"):
        typical = np.nan_to_num((node.source.typical - offset) / scale, posinf=0, neginf=0)
        deviations = np.nan_to_num((node.source.probes - node.source.typical) / scale)

    is_short = source.dtype == np.int16
    reach = np.abs(weights) @ bound(source) + np.abs(node.typical - weights @ typical)
    largest_weight, largest_sum = (32766, 2.0**46) if is_short else (2.0**30, 2.0**60)
    unit = np.maximum(np.abs(weights).max(axis=1) / largest_weight, reach / largest_sum)
    unit = power_of_two(unit)
    exact = weights / unit[:, None]

    def error(rounded: NDArray) -> NDArray:
        return np.abs(deviations @ (rounded - exact).T).max(axis=0)

    # After SNV or MSC the weights must still sum to zero, and only diffusion makes sure of that.
    carried, nearest = diffused(exact), np.rint(exact)
    carries = (error(carried) <= error(nearest)) | isinstance(node.source, Normalised)
    high = np.where(carries[:, None], carried, nearest)

    low, rounded = None, high
    allowed = tolerance / _MARGIN * node.probes.std(axis=0) / unit
    if is_short and (precise or (error(high) > allowed).any()):
        low = diffused((exact - high) * 2**_LOW_BITS)
        rounded = high + low / 2**_LOW_BITS
    shift = max(1, -bits_to_spare(reach / unit, WIDE))
    bias = node.typical / unit - rounded @ typical
    return Product(source, high, low, bias, shift, unit * 2.0**shift, node.steps)
