"""Integer values with their meaning, and the arithmetic of moving between formats."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.compiler.fixed_point.overflow import bound
from mvgen.compiler.ir.operations import Constant, Gather, Rescale
from mvgen.compiler.ir.program import Node, Scaling

WIDE = 2.0**29  # the largest count of an intermediate value, so that sums of two still fit


@dataclass(frozen=True, eq=False)
class Counts(Scaling):
    """An integer node, and the real values that it stands for."""

    node: Node

    @classmethod
    def of(cls, node: Node, scale: ArrayLike, offset: ArrayLike = 0.0) -> "Counts":
        return cls(np.broadcast_to(scale, node.size), np.broadcast_to(offset, node.size), node)

    @property
    def swing(self) -> NDArray:
        """How far from its offset each real value can be."""
        return np.abs(self.scale) * bound(self.node)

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

    def gathered(self, columns: NDArray, label: str) -> "Counts":
        return Counts(
            self.scale[columns], self.offset[columns], Gather((self.node,), label, columns)
        )

    def converted(
        self, scale: ArrayLike, offset: ArrayLike = 0.0, limit: int | None = None
    ) -> "Counts":
        """The same real values in another format."""
        wanted = Counts.of(self.node, scale, offset)
        factor, addend = self.scale / wanted.scale, wanted.to_counts(self.offset)
        if limit is None and (factor == 1).all() and not addend.any():
            return wanted
        shift = min(bits_to_spare(factor, 2**30), bits_to_spare(addend, 2**61), 62)
        label = self.node.label
        if shift < 0:
            raise OverflowError(label)
        sources = [self.node, constant(f"{label}_factor", factor * 2.0**shift, np.int32)]
        if addend.any():
            sources.append(constant(f"{label}_addend", addend * 2.0**shift, np.int64))
        return Counts.of(Rescale(tuple(sources), f"{label}_rescaled", shift, limit), scale, offset)

    def on_one_scale(self) -> "Counts":
        """With no offset, and one scale for all elements."""
        if self.is_uniform and not self.offset.any() and bound(self.node).max() <= WIDE + 2:
            return self
        return self.converted(power_of_two(self.reach.max() / WIDE))


def constant(label: str, values: ArrayLike, dtype: type) -> Constant:
    """Rounded. A table of equal values shrinks to one, which serves every element."""
    rounded = np.atleast_1d(np.rint(values))
    return Constant((), label, (rounded[:1] if np.ptp(rounded) == 0 else rounded).astype(dtype))


def power_of_two(at_least: ArrayLike) -> NDArray:
    fraction, exponent = np.frexp(np.maximum(at_least, 1e-290))
    return np.ldexp(1.0, exponent - (fraction == 0.5))


def bits_to_spare(values: ArrayLike, limit: NDArray | float) -> int:
    """How often the values can be doubled and stay within the limit; negative if they exceed it."""
    return -int(np.log2(power_of_two(np.abs(values).max() / limit)))


def diffused(weights: NDArray) -> NDArray:
    """Rounded, each error carried into the next: on a smooth spectrum the errors then cancel."""
    return np.diff(np.rint(np.cumsum(weights, axis=-1)), axis=-1, prepend=0)
