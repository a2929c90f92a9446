"""The integer pass: the same program in 16-bit inputs, 32-bit values and exact 64-bit sums.

Sums are exact, so every target gives the same bits however it groups them. Formats are chosen to
hold the worst input. Only T² and Q would lose needed digits to that, so they saturate, and say so.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from mvgen.compiler.fixed_point.clamps import drop_unreachable_clamps
from mvgen.compiler.fixed_point.inputs import choose_input_scaling
from mvgen.compiler.fixed_point.overflow import bound, product_bound, prove_no_overflow
from mvgen.compiler.fixed_point.products import rounded_product
from mvgen.compiler.fixed_point.quantised import (
    WIDE,
    Counts,
    bits_to_spare,
    constant,
    diffused,
    power_of_two,
)
from mvgen.compiler.ir.matrices import Diagonal, Filter, times
from mvgen.compiler.ir.operations import (
    INT32_LIMIT,
    Alarm,
    ArgMax,
    Constant,
    Elementwise,
    Gather,
    Input,
    IntegerRowScale,
    Linear,
    Normalised,
    Rails,
    Rescale,
    RowScale,
    SumSquares,
    Trees,
    Vote,
)
from mvgen.compiler.ir.program import Function, Node, Output, Program
from mvgen.compiler.options import Options
from mvgen.errors import InputError
from mvgen.model.pipeline import Pipeline
from mvgen.steps.channelwise import Absorbance
from mvgen.steps.scatter import Normalize, RowScaler

_WEAKEST_ROW = 1 / 4  # of the weakest training row; in one below it, SNV or MSC magnifies rounding
_COUNTS_PER_LIMIT = 2**15  # T² and Q then saturate at 65,536 times their limits or more


def to_integers(program: Program, model: Pipeline, options: Options) -> Program:
    _require_integer_forms(model)
    try:
        result = drop_unreachable_clamps(_Quantiser(program, model, options).quantised())
        prove_no_overflow(result)
    except OverflowError as error:
        raise InputError(
            f"{model.describe()} has no integer form: {error} spans too many orders of "
            'magnitude; narrow input_range, or use dtype "float32"'
        ) from None
    return result


def _require_integer_forms(model: Pipeline) -> None:
    lacking = [step.describe() for step in model.steps if isinstance(step, Absorbance | Normalize)]
    # A lone PPCA fills gaps unasked, and integers simply have none.
    if model.missing == "project" and not (len(model.steps) == 1 and model.steps[0].fits_gaps):
        lacking.append('missing="project"')
    if lacking:
        raise InputError(f'{lacking[0]} has no integer form; use dtype "float32"')


class _Quantiser:
    """`precise` asks for 32-bit weights: a decision or a residual magnifies their errors."""

    def __init__(self, program: Program, model: Pipeline, options: Options) -> None:
        self.program, self.tolerance = program, options.format.value_tolerance
        self.counts, self.row_scale = cache(self._counts), cache(self._row_scale)
        self.statistic = cache(self._statistic)

        scaling = choose_input_scaling(model, options)
        rows = np.clip(np.rint(scaling.to_counts(program.input.probes)), -32766, 32766)
        node = Input((), "x", rows.astype(np.int16), scaling.to_counts(program.input.typical))
        self.input = Counts(scaling.scale, scaling.offset, node)
        # A clipped reading gives a plausible answer, so no function may pass over it.
        self.clipped = Rails((self.counts(program.selection, True).node,), "clipped")
        steps = zip(model.steps, model.profile_.margins, strict=False)
        margins = [margin for step, margin in steps if isinstance(step, RowScaler)]
        scales = [node for node in program.nodes if isinstance(node, RowScale)]
        self.margins = dict(zip(scales, margins, strict=False))

    def quantised(self) -> Program:
        functions = {name: self.function(f) for name, f in self.program.functions.items()}
        return Program(self.input.node, functions, self.input)

    def function(self, function: Function) -> Function:
        outputs: list[Output] = []
        for output in function.outputs:
            node, counts = output.node, None
            if isinstance(node, Alarm):
                node = self.alarm(node, outputs)
            elif output.yardstick is None:
                node = self.counts(node, True).node
            elif function.name in ("diagnose", "contributions"):
                counts = self.statistic(node, output.yardstick[0])
            else:
                counts = _without_offset(self.counts(node, False))
            node = node if counts is None else counts.node
            outputs.append(replace(output, node=node, scaling=counts))
        return Function(function.name, tuple(outputs), (self.clipped,))

    def alarm(self, node: Alarm, statistics: list[Output]) -> Node:
        scales = [output.scaling.scale[0] for output in statistics if output.scaling]
        limits = np.minimum(np.floor(node.sources[2].probes[0] / scales), INT32_LIMIT)
        table = Constant((), "limits", limits.astype(np.int32))
        return node.reading(*(output.node for output in statistics), table, self.clipped)

    def _statistic(self, node: Node, limit: float) -> Counts:
        """T², Q or their contributions, with a resolution to suit the limit."""
        step = power_of_two(limit / _COUNTS_PER_LIMIT / 2)
        if isinstance(node, Constant):
            return Counts.of(replace(node, values=node.values.astype(np.int32)), step)
        if isinstance(node, SumSquares):
            # A term that reaches this clamp makes the sum saturate, which is then reported.
            fine, clamp = (
                power_of_two(np.sqrt(step) / 2**7),
                int(INT32_LIMIT / np.sqrt(node.source.size)),
            )
            terms = self.counts(node.source, True).converted(fine, limit=clamp)
            shift = bits_to_spare(fine**2, step)
            total = SumSquares((terms.node,), node.label, shift, INT32_LIMIT)
            return Counts.of(total, fine**2 * 2.0**shift)
        factors = {source: self.counts(source, True).on_one_scale() for source in node.sources}
        left, right = (factors[source] for source in node.sources)
        unit = left.scale[0] * right.scale[0]
        shift = int(np.clip(bits_to_spare(unit, step / 16), 1, 62))
        product = Rescale((left.node, right.node), node.label, shift, INT32_LIMIT, reports=True)
        return Counts.of(product, unit * 2.0**shift)

    def _counts(self, node: Node, precise: bool) -> Counts:
        match node:
            case Input():
                return self.input
            case Gather(sources=(Input(),)) if not precise:
                return self.counts(node, True)  # one selection, which `Program.selection` finds
            case Gather():
                return self.counts(node.source, precise).gathered(node.columns, node.label)
            case Linear(matrix=Diagonal(weights=weights)):
                source = self.counts(node.source, precise)
                scale = source.scale * (1 if weights is None else weights)
                return Counts(scale, node.at(source.offset), source.node)
            case Linear(matrix=Filter()):
                return _filtered(node, self.counts(node.source, True))
            case Linear(sources=(Normalised() as row,)) if not node.elementwise:
                return self.product_then_gain(node, row, precise)
            case Linear():
                source = self.counts(node.source, True)
                product = rounded_product(
                    node, source.node, source.scale, source.offset, self.tolerance, precise
                )
                if product.is_precise and not precise:
                    return self.counts(node, True)  # so that the two share their code
                return Counts.of(product.node(node.label), product.scale)
            case Elementwise(function="multiply"):
                source, factor = self.counts(node.source, precise), node.sources[1].probes[0]
                return Counts(source.scale * factor, source.offset * factor, source.node)
            case Elementwise():
                return _combined(node, *(self.counts(source, True) for source in node.sources))
            case Normalised():
                return self.normalised(node)
            case ArgMax():
                return Counts.of(
                    node.reading(self.counts(node.source, True).on_one_scale().node), 1
                )
            case Vote():
                votes = self.counts(node.source, True).node
                return Counts.of(node.reading(votes, votes.source), 1)
            case Trees():
                return _trees(node, self.counts(node.source, True))
        raise TypeError(f"{node.op} was not refused, yet has no integer form")

    def _row_scale(self, node: RowScale) -> tuple[Counts, IntegerRowScale, float]:
        """The row's counts, their scale, and the real result of (n * count - sum) * gain = 1."""
        row = self.counts(node.source, True)
        size = node.source.size
        largest = INT32_LIMIT / (2 * size) - 2  # so that n * count - sum fits
        if row.differs_by_whole_counts:
            row = row.converted(row.scale, row.offset[0])
        if not (row.is_uniform and bound(row.node).max() <= largest):
            row = row.converted(row.reach.max() / largest)
        if node.weights is None:
            scale, unit = IntegerRowScale((row.node,), node.label, 0), (size * node.factor) ** -0.5
        else:
            step = float(np.abs(node.weights).max()) / 32766
            weights = diffused(node.weights / step).astype(np.int16)
            shift = max(1, -bits_to_spare(times(np.abs(weights), bound(row.node)), 2**30))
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

    def normalised(self, node: Normalised) -> Counts:
        counts, scale, unit = self.row_scale(node.scale)
        row = counts.node
        minus_sum, gain = (Gather((scale,), "part", np.array([i])) for i in range(2))
        size = constant("size", row.size, np.int32)
        centred = Rescale((row, size, minus_sum), f"{node.label}_centred", 0)
        shift = max(1, -bits_to_spare(product_bound(centred, gain), WIDE))
        return Counts.of(Rescale((centred, gain), node.label, shift), unit * 2.0**shift)

    def product_then_gain(self, node: Linear, normalised: Normalised, precise: bool) -> Counts:
        """A dense map of a normalised row, with the gain applied to its few results instead.

        The weights sum to zero, so the row's mean drops out too, and 16-bit counts go straight in.
        """
        row, scale, unit = self.row_scale(normalised.scale)
        gain = Gather((scale,), "gain", np.array([1]))
        typical_gain = float(power_of_two(np.median(np.abs(gain.probes))))
        per_count = unit * row.node.size * typical_gain
        if (source := self.counts(normalised.source, True)).node.dtype != np.int16:
            # The sums of squares had no room for all the digits of a computed row, but this has.
            fine = source.on_one_scale()
            row, per_count = fine, per_count * fine.scale[0] / row.scale[0]
        product = rounded_product(node, row.node, per_count, 0.0, self.tolerance, precise)
        if product.is_precise and not precise:
            return self.counts(node, True)
        raw = product.node(f"{node.label}_raw", biased=False)
        addend = product.bias / 2.0**product.shift * typical_gain
        reach = product_bound(raw, gain) + np.abs(addend)
        shift = max(-bits_to_spare(typical_gain, 1), -bits_to_spare(reach, 0.99 * INT32_LIMIT), 1)
        sources = raw, gain, constant(f"{node.label}_bias", addend, np.int64)
        result = Rescale(sources, node.label, shift)
        return Counts.of(result, product.scale / typical_gain * 2.0**shift)


def _filtered(node: Linear, source: Counts) -> Counts:
    if np.ptp(source.scale):
        source = source.converted(power_of_two(source.swing.max() / WIDE), source.offset)
    taps = node.matrix.weights * source.scale[0]
    gain = np.abs(taps).sum(axis=1).max()
    unit = power_of_two(gain / 2.0**30)
    shift = max(1, -bits_to_spare(gain / unit * bound(source.node), WIDE))
    window = replace(node.matrix, weights=np.rint(taps / unit).astype(np.int32))
    result = Linear((source.node,), node.label, window, shift=shift, steps=node.steps)
    return Counts.of(result, unit * 2.0**shift, node.at(source.offset))


def _combined(node: Elementwise, left: Counts, right: Counts) -> Counts:
    scale = power_of_two(np.maximum(left.swing, right.swing) / (WIDE / 2))
    terms = (term.converted(scale, term.offset).node for term in (left, right))
    return Counts.of(node.reading(*terms), scale, node.evaluate(left.offset, right.offset))


def _trees(node: Trees, source: Counts) -> Counts:
    if not (source.scale > 0).all():
        source = source.on_one_scale()
    forest = node.forest.with_integer_cuts(source.scale, source.offset, source.node.dtype)
    scale = np.array(1.0)
    if forest.values is not None:
        scale = power_of_two(len(forest.roots) * np.abs(forest.values).max(axis=0) / WIDE)
        scale = scale.max() if forest.values.min() >= 0 and forest.values.max() <= 1 else scale
        forest = replace(forest, values=np.rint(forest.values / scale).astype(np.int32))
    return Counts.of(Trees((source.node,), node.label, forest), scale)


def _without_offset(counts: Counts) -> Counts:
    """An output is a 32-bit count times a positive scale."""
    if counts.node.dtype == np.int32 and not counts.offset.any() and (counts.scale > 0).all():
        return counts
    return counts.converted(power_of_two(counts.reach / WIDE))
