"""Integer values with their meaning, and the arithmetic of moving between formats."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.compiler.ir.integers import Rescale
from mvgen.compiler.ir.node import Label, Node, fraction_bits
from mvgen.compiler.ir.pointwise import Constant, Gather
from mvgen.compiler.ir.program import Scaling
from mvgen.compiler.ir.reductions import SumSquares

WIDE = 2.0**29  # the largest count of an intermediate value, so that sums of two still fit


@dataclass(frozen=True, eq=False)
class Quantised(Scaling):
    """An integer node, and the real values that it stands for."""

    node: Node

    @classmethod
    def of(cls, node: Node, scale: ArrayLike, offset: ArrayLike = 0.0) -> "Quantised":
        """For a new node. Its label is told the format."""
        scales = np.broadcast_to(scale, node.size)
        node = replace(node, label=replace(node.label, unit=_unit(scales)))
        return cls(scales, np.broadcast_to(offset, node.size), node)

    @property
    def swing(self) -> NDArray:
        """How far from its offset each real value can be."""
        return np.abs(self.scale) * self.node.bound

    @property
    def reach(self) -> NDArray:
        """How far from zero each real value can be."""
        return self.swing + np.abs(self.offset)

    @property
    def is_uniform(self) -> bool:
        return bool(np.ptp(self.scale) == 0 and np.ptp(self.offset) == 0 and self.scale[0] > 0)

    @property
    def differs_by_whole_counts(self) -> bool:
        """Whether adding integers would give all the elements one format."""
        gaps = self.to_counts(self.offset[0])
        is_whole = np.allclose(gaps, np.rint(gaps), 0, 1e-6) and np.ptp(gaps) < WIDE
        return bool(np.ptp(self.scale) == 0 and is_whole)

    def gathered(self, columns: NDArray, label: Label) -> "Quantised":
        return Quantised(
            self.scale[columns], self.offset[columns], Gather((self.node,), label, columns)
        )

    def converted(
        self, scale: ArrayLike, offset: ArrayLike = 0.0, limit: int | None = None
    ) -> "Quantised":
        """The same real values in another format."""
        scale, offset = (np.broadcast_to(each, self.node.size) for each in (scale, offset))
        factor, addend = self.scale / scale, (self.offset - offset) / scale
        if limit is None and (factor == 1).all() and not addend.any():
            return Quantised(scale, offset, self.node)
        shift = min(bits_to_spare(factor, 2**30), bits_to_spare(addend, 2**61), 62)
        label = self.node.label.part("rescaled", "{}")
        if shift < 0:
            raise OverflowError(label.noun)
        sources = [self.node, constant(label, "factor", factor * 2.0**shift, np.int32, shift)]
        if addend.any():
            sources.append(constant(label, "addend", addend * 2.0**shift, np.int64, shift))
        return Quantised.of(clamped(Rescale(tuple(sources), label, shift), limit), scale, offset)

    def on_one_scale(self) -> "Quantised":
        """With no offset, and one scale for all elements."""
        if self.is_uniform and not self.offset.any() and self.node.bound.max() <= WIDE + 2:
            return self
        return self.converted(power_of_two(self.reach.max() / WIDE))


def _unit(scales: NDArray) -> str:
    if np.ptp(scales):
        return (
            f"in steps that differ, from {np.abs(scales).min():.3g} to {np.abs(scales).max():.3g}"
        )
    fraction, exponent = np.frexp(scales[0])
    return f"in steps of {f'2^{exponent - 1}' if fraction == 0.5 else format(scales[0], '.3g')}"


def constant(owner: Label, role: str, values: ArrayLike, dtype: type, shift: int) -> Constant:
    """Rounded, for a sum that is then shifted right."""
    label = replace(owner.part(role, f"the {role} for {{}}"), unit=fraction_bits(shift))
    return Constant((), label, np.atleast_1d(np.rint(values)).astype(dtype))


def clamped(node: Rescale | SumSquares, limit: int | None) -> Node:
    """Only if some input can take it as far as the limit. Otherwise it needs no status either."""
    if limit is None:
        return node
    limited = replace(node, limit=limit)
    return limited if limited.bound.max() >= limit else node


def power_of_two(at_least: ArrayLike) -> NDArray:
    fraction, exponent = np.frexp(np.maximum(at_least, 1e-290))
    return np.ldexp(1.0, exponent - (fraction == 0.5))


def bits_to_spare(values: ArrayLike, limit: NDArray | float) -> int:
    """How often the values can be doubled and stay within the limit; negative if they exceed it."""
    return -int(np.log2(power_of_two(np.abs(values).max() / limit)))


def diffused(weights: NDArray) -> NDArray:
    """Rounded, each error carried into the next: on a smooth spectrum the errors then cancel."""
    return np.diff(np.rint(np.cumsum(weights, axis=-1)), axis=-1, prepend=0)
