"""The shapes of loops, and tables laid out in the order that those loops read them."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.decisions import Trees
from mvgen.compiler.ir.linear import Banded, Linear, is_product
from mvgen.compiler.ir.node import Node
from mvgen.compiler.ir.pointwise import Gather, Input, Pointwise
from mvgen.compiler.options import Options

# C99 promises 127 levels of nested blocks, and compile time grows faster than a function does.
_MOST_NESTED_LEVELS = 60
_MOST_NESTED_SPLITS = 4096
_PARTIAL_SUMS = 4
_LEAST_LANES = 4


@dataclass(frozen=True)
class Sweep:
    """A loop over a row, `lanes` elements at a time. A last, short step overlaps the one before."""

    size: int
    lanes: int
    unroll: int

    @property
    def whole_steps(self) -> int:
        return self.size // self.lanes

    @property
    def steps(self) -> int:
        return ceil(self.size / self.lanes)

    @property
    def looped_steps(self) -> int:
        """The steps that the loop itself makes. The rest are written out beside it."""
        turns = self.whole_steps // self.unroll
        return turns * self.unroll if turns > 1 else 0

    def in_steps(self, table: NDArray) -> NDArray:
        """A table's last axis as (step, lane), with zeros for the elements that are met twice."""
        whole = self.whole_steps * self.lanes
        repeated = self.steps * self.lanes - self.size
        spaced = np.insert(table, [whole] * repeated, 0, axis=-1)
        return spaced.reshape(*table.shape[:-1], self.steps, self.lanes)

    def in_reading_order(self, passes: NDArray) -> NDArray:
        """(pass, output, input) as (pass, step, output, lane)."""
        return self.in_steps(passes).swapaxes(1, 2)


def takes_vectors(node: Node) -> bool:
    """Whether a vector can compute several neighbouring elements at once."""
    if isinstance(node, Gather):
        return node.is_contiguous
    return isinstance(node, Pointwise) and node.takes_vectors


def vector_lanes(options: Options) -> int:
    """Of the widest vector. Integer sums are 64 bits wide, and gain nothing from one."""
    if options.format.is_fixed:
        return 1
    return max(1, options.target.isa.vector_bytes // options.format.input.itemsize)


def lanes_for(size: int, options: Options) -> int:
    """The widest vector that so many elements fill at least once; 1 if there is none."""
    widest = vector_lanes(options)
    lanes = min(widest, 1 << (size.bit_length() - 1))
    return lanes if lanes >= min(_LEAST_LANES, widest) else 1


def sweep_over(node: Node, options: Options, products: float = 1, lanes: int = 0) -> Sweep:
    """A loop that does `products` multiplications at each step."""
    lanes = lanes or lanes_for(node.size, options)
    return Sweep(node.size, lanes, max(1, ceil(options.target.products_per_turn / products)))


def partial_sums(sweep: Sweep, node: Node) -> int:
    """Several short sums round less than one long one, and can run side by side."""
    return (
        1 if node.is_integer else max(1, min(_PARTIAL_SUMS, sweep.unroll, sweep.whole_steps // 2))
    )


def pair_lanes(source: Node, options: Options) -> int:
    """2 where 16-bit elements lie side by side in memory, to be multiplied two at a time."""
    in_place = isinstance(source, Input) or (
        isinstance(source, Gather) and source.is_contiguous and isinstance(source.source, Input)
    )
    pairs = in_place and source.dtype == np.int16 and source.size > 1
    return 2 if pairs and not options.target.isa.reads_flash else 1


@dataclass(frozen=True)
class DenseLoop:
    """A matrix product, as passes over the input that each keep some outputs in registers."""

    sums: int  # outputs in a pass; vectors of outputs, if across_outputs
    lanes: int
    across_outputs: bool = False  # a vector holds several outputs, not several inputs
    rows: int = 1  # rows that share each load of the weights, in a batch

    def passes(self, weights: NDArray) -> list[tuple[int, NDArray]]:
        """The whole passes and then a narrower one: first output, and (pass, output, input)."""
        whole = len(weights) // self.sums * self.sums
        parts = [(0, weights[:whole].reshape(-1, self.sums, weights.shape[1]))]
        return parts + ([(whole, weights[None, whole:])] if whole < len(weights) else [])

    def across(self, table: NDArray) -> NDArray:
        """A table's last axis, of outputs, as (pass, vector, lane). Last vectors overlap."""
        size = table.shape[-1]
        vectors = ceil(size / (self.lanes * self.sums)) * self.sums
        starts = np.minimum(np.arange(vectors) * self.lanes, max(size - self.lanes, 0))
        padded = np.pad(table, [(0, 0)] * (table.ndim - 1) + [(0, self.lanes)])
        columns = (starts[:, None] + np.arange(self.lanes)).reshape(-1, self.sums, self.lanes)
        return padded[..., columns]


def is_swept(node: Node, options: Options) -> TypeGuard[Linear]:
    """Whether it gets a `DenseLoop`. With vectors, even a map that expands gains from one."""
    return is_product(node) or (node.op == "dense" and vector_lanes(options) > 1)


def dense_loop(node: Linear, options: Options) -> DenseLoop:
    target, outputs, inputs = options.target, node.size, node.source.size
    if node.is_integer:
        return DenseLoop(_evenly(outputs, target.integer_sums), pair_lanes(node.source, options))
    if (widest := vector_lanes(options)) == 1:
        return DenseLoop(_evenly(outputs, target.float_sums), 1)
    along = lanes_for(inputs, options)
    across = min(widest, max(min(_LEAST_LANES, widest), 1 << (outputs - 1).bit_length()))
    vectors = ceil(outputs / across)
    # Along the inputs, each output also needs its lanes added up, and each product its own load.
    if outputs == 1 or (
        along > 1 and outputs * (1.3 * ceil(inputs / along) + 6) < inputs * vectors
    ):
        return DenseLoop(_evenly(outputs, target.float_sums // 2), along)
    sums = _evenly(vectors, target.float_sums // 6)
    return DenseLoop(sums, across, True, rows=8 if 8 * sums <= target.float_sums else 4)


def dense_sweep(node: Linear, outputs: int, options: Options) -> Sweep:
    """The loop of one pass, which has so many outputs."""
    shape = dense_loop(node, options)
    if node.is_integer and shape.lanes == 2 and not options.target.isa.multiplies_pairs:
        # Measured on the Cortex-M0, where any more makes GCC run out of registers.
        return Sweep(node.source.size, 2, 3 if outputs == 2 else 2)
    return sweep_over(node.source, options, outputs, shape.lanes)


def reads_plain_table(node: Linear, options: Options) -> bool:
    """Whether the product's table is simply (input, output), as that of an expanding map is."""
    return dense_loop(node, options) == DenseLoop(node.size, 1)


def starts_at_bias(node: Linear, outputs: int, options: Options) -> bool:
    """A float's running sum may only if the bias is small, or every addition would lose digits."""
    if node.is_integer:  # only a sum that is a plain 64-bit number can
        return sum_kind(node) == "wide" or options.target.isa.multiplies_pairs
    is_small = node.bias is not None and (abs(node.bias) <= node.probes.std(axis=0)).all()
    is_scalar = outputs > 1 and dense_loop(node, options).lanes == 1
    return bool(is_small) and is_scalar and not options.updatable


def sum_kind(node: Node) -> str:
    """Which of templates/sums keeps the running sums of its source's products."""
    if not node.is_integer:
        return "real"
    return "short" if node.source.dtype == np.int16 and node.source.size < 2**16 else "wide"


def stretches(band: Banded, options: Options) -> list[tuple[int, Sweep]]:
    """The runs of outputs whose window only slides on: the first of each, and a loop of vectors."""
    slides = (np.diff(band.first) == 1) & (np.diff(band.pattern) == 0)
    edges = [0, *(np.flatnonzero(~slides) + 1).tolist(), len(band.first)]
    sweeps = [
        (a, Sweep(b - a, lanes_for(b - a, options), _PARTIAL_SUMS)) for a, b in pairwise(edges)
    ]
    return [(start, sweep) for start, sweep in sweeps if sweep.lanes > 1]


def _evenly(count: int, most: int) -> int:
    """The size of the fewest groups, as equal as can be, that hold `count` with `most` in each."""
    return ceil(count / ceil(count / most))


def tree_form(node: Trees, options: Options) -> str:
    """One of those that `Target.trees` can name."""
    forest, wanted = node.forest, options.target.trees
    if len(forest.roots) == 1 and not forest.n_splits:
        return "branches"
    is_small = forest.n_splits <= _MOST_NESTED_SPLITS and forest.depth <= _MOST_NESTED_LEVELS
    can_nest = len(forest.roots) == 1 and not options.updatable and is_small
    return "table" if wanted == "branches" and not can_nest else wanted
