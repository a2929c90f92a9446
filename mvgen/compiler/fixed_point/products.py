"""Rounding a dense matrix to integers, with as few bits as the probe rows allow."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.fixed_point.quantised import bits_to_spare, diffused, power_of_two
from mvgen.compiler.ir.linear import Dense, Linear, times
from mvgen.compiler.ir.node import Label, Node
from mvgen.compiler.ir.pointwise import Add
from mvgen.compiler.ir.reductions import Normalised
from mvgen.compiler.passes.accuracy import spread_of

_MARGIN = 5  # 16-bit weights must be this many times better than the tolerance on the probes
_LOW_BITS = 14
_LARGEST_RESULT = 0.9 * 2**31  # the rest is room for the rounding of the weights


@dataclass(frozen=True)
class Product:
    source: Node
    high: NDArray
    low: NDArray | None  # what rounding left over; a second 16-bit product beats a 32-bit one
    bias: NDArray  # in units of the sum, before its shift
    shift: int
    scale: NDArray  # the real value of one count of the result

    @property
    def is_precise(self) -> bool:
        return self.low is not None or self.source.dtype != np.int16

    def node(self, label: Label, biased: bool = True) -> Node:
        def part(label: Label, weights: NDArray, bias: NDArray | None, shift: int) -> Node:
            matrix = Dense(weights.astype(self.source.dtype))
            return Linear((self.source,), label, matrix, None, bias, shift)

        bias = np.rint(self.bias).astype(np.int64) if biased else None
        if self.low is None:
            return part(label, self.high, bias, self.shift)
        high = label.part("high", "{}, by the weights' upper 16 bits")
        low = label.part("low", "what the weights' lower bits add to {}")
        parts = (high, self.high, bias, self.shift), (low, self.low, None, self.shift + _LOW_BITS)
        return Add(tuple(part(*each) for each in parts), label)


def rounded_product(
    node: Linear,
    source: Node,
    scale: NDArray | float,
    offset: NDArray | float,
    tolerance: float,
    precise: bool,
    is_prediction: bool,
) -> Product:
    """`node` on the counts of `source`. Its rounding errors vanish at the typical row."""
    weights = node.weights * scale
    with np.errstate(divide="ignore", invalid="ignore"):
        typical = np.nan_to_num((node.source.typical - offset) / scale, posinf=0, neginf=0)
        deviations = np.nan_to_num((node.source.probes - node.source.typical) / scale)

    is_short = source.dtype == np.int16
    reach = times(np.abs(weights), source.bound) + np.abs(node.typical - times(weights, typical))
    largest_weight, largest_sum = (32766, 2.0**46) if is_short else (2.0**30, 2.0**60)
    finest = np.maximum(np.abs(weights).max(axis=1) / largest_weight, reach / largest_sum)
    finest = np.where(finest > 0, finest, 1.0)
    # All outputs share one shift, so a constant one takes its unit from those that need digits.
    is_constant = np.isinf(spread_of(node))
    if not is_constant.all():
        own = np.maximum(reach, reach.max() / 2**20) / (reach / finest)[~is_constant].max() * 4
        finest = np.where(is_constant, np.maximum(own, finest * (reach > 0)), finest)
    allowed = tolerance / _MARGIN * spread_of(node)
    # After SNV or MSC the weights must still sum to zero.
    keeps_sum = isinstance(node.source, Normalised)

    # A power of two is the handiest scale for a prediction, but wastes up to a bit.
    for unit in (power_of_two(finest), finest) if is_prediction else (finest,):
        exact = weights / unit[:, None]
        high, error = _rounded(exact, deviations, keeps_sum)
        suffices = not is_short or (not precise and (error * unit <= allowed).all())
        if suffices:
            break
    low = None if suffices else diffused((exact - high) * 2**_LOW_BITS)
    rounded = high if low is None else high + low / 2**_LOW_BITS
    shift = max(1, -bits_to_spare(reach / unit, _LARGEST_RESULT))
    bias = node.typical / unit - times(rounded, typical)
    return Product(source, high, low, bias, shift, unit * 2.0**shift)


def _rounded(exact: NDArray, deviations: NDArray, keeps_sum: bool) -> tuple[NDArray, NDArray]:
    """For each output, the better of two roundings, and its largest error on the probes."""
    carried, nearest = diffused(exact), np.rint(exact)
    errors = [np.abs(times(deviations, (t - exact).T)).max(axis=0) for t in (carried, nearest)]
    carries = (errors[0] <= errors[1]) | keeps_sum
    return np.where(carries[:, None], carried, nearest), np.where(carries, *errors)
