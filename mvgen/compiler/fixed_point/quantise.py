"""The integer pass: the same program in 16-bit inputs, 32-bit values and exact 64-bit sums.

Sums are exact, so every target gives the same bits however it groups them. Formats are chosen to
hold the worst input. Only T² and Q would lose needed digits to that, so they saturate, and say so.
"""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.fixed_point.products import Product, rounded_product
from mvgen.compiler.fixed_point.quantised import (
    WIDE,
    Quantised,
    bits_to_spare,
    clamped,
    constant,
    diffused,
    power_of_two,
)
from mvgen.compiler.inputs import choose_input_scaling
from mvgen.compiler.ir.decisions import Alarm, ArgMax, Rails, Trees, Vote
from mvgen.compiler.ir.integers import IntegerRowScale, Rescale, product_bound
from mvgen.compiler.ir.linear import Banded, Diagonal, Linear, times
from mvgen.compiler.ir.node import INT32_LIMIT, Label, Node
from mvgen.compiler.ir.pointwise import (
    Add,
    Concatenate,
    Constant,
    Gather,
    Input,
    Multiply,
    Square,
    Subtract,
)
from mvgen.compiler.ir.program import Procedure, Program, Result
from mvgen.compiler.ir.reductions import GAIN, MEAN, Normalised, RowScale, Softmax, SumSquares
from mvgen.compiler.ir.validation import validate
from mvgen.compiler.options import Options
from mvgen.errors import InputError, option
from mvgen.model.base import Model
from mvgen.model.functions import REGRESS, Kind
from mvgen.steps.scatter import RowScaler

_WEAKEST_ROW = 1 / 4  # of the weakest training row; in one below it, SNV or MSC magnifies rounding
_GAIN = Label("gain", "the row's gain")
_COUNTS_PER_LIMIT = 2**15  # T² and Q then saturate at 65,536 times their limits or more


def to_integers(program: Program, model: Model, options: Options) -> Program:
    try:
        return validate(_Quantiser(program, model, options).quantised())
    except OverflowError as error:
        raise InputError(
            f"{model.describe()} has no integer form: {error} spans too many orders of "
            f"magnitude; narrow {option('input_range')}, or use {option('dtype', 'float32')}"
        ) from None


def _no_integer_form(node: Node) -> InputError:
    culprit = node.label.steps[0] if node.label.steps else node.label.noun
    return InputError(f"{culprit} has no integer form; use {option('dtype', 'float32')}")


class _Quantiser:
    """`precise` asks for 32-bit weights: a decision or a residual magnifies their errors."""

    def __init__(self, program: Program, model: Model, options: Options) -> None:
        self.program, self.model, self.options = program, model, options
        self.counts, self.row_scale = cache(self._counts), cache(self._row_scale)
        self.statistic = cache(self._statistic)
        results = [r.node for p in program.procedures if p.function is REGRESS for r in p.results]
        joined = (node.sources for node in results if isinstance(node, Concatenate))
        self.predictions = set(results).union(*joined)
        steps = zip(model.heads.steps, model.profile_.margins, strict=False)
        margins = [margin for step, margin in steps if isinstance(step, RowScaler)]
        scales = [node for node in program.nodes if isinstance(node, RowScale)]
        self.margins = dict(zip(scales, margins, strict=bool(margins)))

    @cached_property
    def input(self) -> Quantised:
        real = self.program.input
        scaling = choose_input_scaling(self.program, self.model, self.options)
        rows = np.clip(np.rint(scaling.to_counts(real.probes)), -32766, 32766).astype(np.int16)
        node = Input((), real.label, rows, scaling.to_counts(real.typical))
        return Quantised(scaling.scale, scaling.offset, node)

    @cached_property
    def clipped(self) -> Node:
        """A clipped reading gives a plausible answer, so no function may pass over it."""
        label = Label("input_status", "the status of the inputs")
        return Rails((self.counts(self.program.selection, True).node,), label)

    def quantised(self) -> Program:
        # The exponential has no integer form, and a label needs none.
        kept = [p for p in self.program.procedures if not isinstance(p.results[0].node, Softmax)]
        procedures = tuple(map(self.procedure, kept))
        return Program(self.input.node, procedures, self.input)

    def procedure(self, procedure: Procedure) -> Procedure:
        results: list[Result] = []
        for result in procedure.results:
            node, counts = result.node, None
            match result.output.kind:
                case Kind.VALUE:
                    counts = self.value(node)
                case Kind.STATISTIC:
                    counts = self.statistic(node, result.error_scale[0])
                case Kind.LABEL:
                    node = self.counts(node, True).node
                case Kind.FLAGS:
                    node = self.alarm(node, results)
            results.append(replace(result, node=counts.node if counts else node, scaling=counts))
        return Procedure(procedure.function, tuple(results), (self.clipped,))

    def value(self, node: Node) -> Quantised:
        """An output is a 32-bit count times a positive scale."""
        if isinstance(node, Concatenate):
            parts = list(map(self.value, node.sources))
            scales = np.concatenate([part.scale for part in parts])
            return Quantised.of(node.reading(*(part.node for part in parts)), scales)
        counts = self.counts(node, False)
        if counts.node.dtype == np.int32 and not counts.offset.any() and (counts.scale > 0).all():
            return counts
        return counts.converted(power_of_two(counts.reach / WIDE))

    def alarm(self, node: Node, statistics: list[Result]) -> Node:
        if not isinstance(node, Alarm):
            raise _no_integer_form(node)
        scales = [result.scaling.scale[0] for result in statistics if result.scaling]
        limits = np.minimum(np.floor(node.limits / scales), INT32_LIMIT).astype(np.int32)
        table = Constant((), node.sources[2].label, limits)
        return node.reading(*(result.node for result in statistics), table, self.clipped)

    def _statistic(self, node: Node, limit: float) -> Quantised:
        """T², Q or their contributions, with a resolution to suit the limit."""
        step = power_of_two(limit / _COUNTS_PER_LIMIT / 2)
        match node:
            case Constant():
                return Quantised.of(replace(node, values=node.values.astype(np.int32)), step)
            case SumSquares():
                # A term that reaches this clamp makes the sum saturate, which is then reported.
                clamp = int(INT32_LIMIT / np.sqrt(node.source.size))
                fine = power_of_two(np.sqrt(step) / 2**7)
                terms = self.counts(node.source, True).converted(fine, limit=clamp)
                shift = bits_to_spare(fine**2, step)
                total = clamped(SumSquares((terms.node,), node.label, shift), INT32_LIMIT)
                return Quantised.of(total, fine**2 * 2.0**shift)
            case Multiply() | Square():
                factors = [self.counts(source, True).on_one_scale() for source in node.sources]
                left, right = factors[0], factors[-1]
                unit = left.scale[0] * right.scale[0]
                shift = int(np.clip(bits_to_spare(unit, step / 16), 1, 62))
                product = Rescale((left.node, right.node), node.label, shift, reports=True)
                return Quantised.of(clamped(product, INT32_LIMIT), unit * 2.0**shift)
        raise _no_integer_form(node)

    def _counts(self, node: Node, precise: bool) -> Quantised:
        match node:
            case Input():
                return self.input
            case Gather(sources=(Input(),)) if not precise:
                return self.counts(node, True)  # one selection, which `Program.selection` finds
            case Gather():
                return self.counts(node.source, precise).gathered(node.columns, node.label)
            case Linear(matrix=Diagonal()):
                source = self.counts(node.source, precise)
                return Quantised(source.scale * node.weights, node.at(source.offset), source.node)
            case Multiply(sources=(row, Constant(values=factor))):
                source = self.counts(row, precise)
                return Quantised(source.scale * factor, source.offset * factor, source.node)
            case Linear(matrix=Banded()):
                return _filtered(node, self.counts(node.source, True))
            case Linear(sources=(Normalised() as row,)) if not node.elementwise:
                return self.product_then_gain(node, row, precise)
            case Linear():
                source = self.counts(node.source, True)
                product = self.product(node, source.node, source.scale, source.offset, precise)
                if product.is_precise and not precise:
                    return self.counts(node, True)  # so that the two share their code
                return Quantised.of(product.node(node.label), product.scale)
            case Add() | Subtract():
                return _combined(node, *(self.counts(source, True) for source in node.sources))
            case Normalised():
                return self.normalised(node)
            case Vote():
                votes = self.counts(node.source, True).node
                return _whole(node.reading(votes, votes.source))
            case ArgMax():
                return _whole(node.reading(self.counts(node.source, True).on_one_scale().node))
            case Trees():
                return _trees(node, self.counts(node.source, True))
        raise _no_integer_form(node)

    def product(
        self,
        node: Linear,
        source: Node,
        scale: NDArray | float,
        offset: NDArray | float,
        precise: bool,
    ) -> Product:
        tolerance = self.options.format.value_tolerance
        return rounded_product(
            node, source, scale, offset, tolerance, precise, node in self.predictions
        )

    def _row_scale(self, node: RowScale) -> tuple[Quantised, IntegerRowScale, float]:
        """The row's counts, their scale, and the real result of (n * count - sum) * gain = 1."""
        row = self.counts(node.source, True)
        if not node.centres:
            raise _no_integer_form(node)
        size = node.source.size
        largest = INT32_LIMIT / (2 * size) - 2  # so that n * count - sum fits
        if row.differs_by_whole_counts:
            row = row.converted(row.scale, row.offset[0])
        if not (row.is_uniform and row.node.bound.max() <= largest):
            row = row.converted(row.reach.max() / largest)
        if node.weights is None:
            scale, unit = IntegerRowScale((row.node,), node.label, 0), (size * node.factor) ** -0.5
        else:
            step = float(np.abs(node.weights).max()) / 32766
            weights = diffused(node.weights / step).astype(np.int16)
            shift = max(1, -bits_to_spare(times(np.abs(weights), row.node.bound), 2**30))
            scale = IntegerRowScale((row.node,), node.label, 0, weights, shift)
            # The rounded weights, not the exact ones, must give a typical row its true slope.
            typical = row.to_counts(node.source.typical)
            unit = times(typical, weights) / times(typical, node.weights) / (size * 2.0**shift)
        divisors = 1 / np.abs(node.probes[:, 1])
        margin = self.margins.get(node)
        weakest = divisors.min() if margin is None else min(divisors.min(), margin.item())
        # A real divisor of 1 is this many counts.
        counts = abs(unit) * size / row.scale[0]
        least = int(max(node.floor, weakest * _WEAKEST_ROW) * counts) + 1
        exponent = 30 + least.bit_length() - 1
        scale = replace(scale, exponent=exponent, least=least, floor=least / counts)
        return row, scale, unit / 2.0**exponent

    def normalised(self, node: Normalised) -> Quantised:
        counts, scale, unit = self.row_scale(node.scale)
        row = counts.node
        minus_sum = Gather((scale,), Label("minus_sum", "minus the row's sum"), np.array([MEAN]))
        gain = Gather((scale,), _GAIN, np.array([GAIN]))
        size = Constant(
            (), Label("n_channels", "the number of channels"), np.array([row.size], "i4")
        )
        label = Label(f"{node.label.name}_centred", "the row less its mean, times its length")
        centred = Rescale((row, size, minus_sum), label, 0)
        shift = max(1, -bits_to_spare(product_bound(centred, gain), WIDE))
        return Quantised.of(Rescale((centred, gain), node.label, shift), unit * 2.0**shift)

    def product_then_gain(self, node: Linear, normalised: Normalised, precise: bool) -> Quantised:
        """A dense map of a normalised row, with the gain applied to its few results instead.

        The weights sum to zero, so the row's mean drops out too, and 16-bit counts go straight in.
        """
        row, scale, unit = self.row_scale(normalised.scale)
        gain = Gather((scale,), _GAIN, np.array([GAIN]))
        typical_gain = float(power_of_two(np.median(np.abs(gain.probes))))
        per_count = unit * row.node.size * typical_gain
        if (source := self.counts(normalised.source, True)).node.dtype != np.int16:
            # The sums of squares had no room for all the digits of a computed row, but this has.
            fine = source.on_one_scale()
            row, per_count = fine, per_count * fine.scale[0] / row.scale[0]
        product = self.product(node, row.node, per_count, 0.0, precise)
        if product.is_precise and not precise:
            return self.counts(node, True)
        raw = product.node(node.label.part("raw", "{} before the row's gain"), biased=False)
        addend = product.bias / 2.0**product.shift * typical_gain
        reach = product_bound(raw, gain) + np.abs(addend)
        shift = max(-bits_to_spare(typical_gain, 1), -bits_to_spare(reach, 0.99 * INT32_LIMIT), 1)
        sources = raw, gain, constant(node.label, "bias", addend, np.int64, shift)
        result = Rescale(sources, node.label, shift)
        return Quantised.of(result, product.scale / typical_gain * 2.0**shift)


def _filtered(node: Linear, source: Quantised) -> Quantised:
    if np.ptp(source.scale):
        source = source.converted(power_of_two(source.swing.max() / WIDE), source.offset)
    taps, shift = node.weights * source.scale[0], 0
    gain, unit = np.abs(taps).sum(axis=1).max(), source.scale[0]
    # Whole taps, as those of a plain sum, need no rounding while that sum fits.
    if (node.weights % 1).any() or gain / abs(unit) * source.node.bound.max() > WIDE:
        unit = power_of_two(gain / 2.0**30)
        shift = max(1, -bits_to_spare(gain / unit * source.node.bound, WIDE))
    window = replace(node.matrix, weights=np.rint(taps / unit).astype(np.int32))
    result = Linear((source.node,), node.label, window, shift=shift)
    return Quantised.of(result, unit * 2.0**shift, node.at(source.offset))


def _whole(node: Node) -> Quantised:
    """A class, which has no format."""
    return Quantised(np.ones(1), np.zeros(1), node)


def _combined(node: Node, left: Quantised, right: Quantised) -> Quantised:
    scale = power_of_two(np.maximum(left.swing, right.swing) / (WIDE / 2))
    terms = (term.converted(scale, term.offset).node for term in (left, right))
    return Quantised.of(node.reading(*terms), scale, node.evaluate(left.offset, right.offset))


def _trees(node: Trees, source: Quantised) -> Quantised:
    if not (source.scale > 0).all():
        source = source.on_one_scale()
    forest = node.forest.with_integer_cuts(source.scale, source.offset, source.node.dtype)
    if forest.values is None:
        return _whole(Trees((source.node,), node.label, forest))
    scale = power_of_two(len(forest.roots) * np.abs(forest.values).max(axis=0) / WIDE)
    scale = scale.max() if forest.values.min() >= 0 and forest.values.max() <= 1 else scale
    forest = replace(forest, values=np.rint(forest.values / scale).astype(np.int32))
    return Quantised.of(Trees((source.node,), node.label, forest), scale)
