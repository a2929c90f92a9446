"""From a fitted pipeline to a program, step by step and with no thought for speed."""

from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.fixed_point.inputs import float_offsets
from mvgen.compiler.ir.forest import pruned_forest
from mvgen.compiler.ir.matrices import Dense, Diagonal
from mvgen.compiler.ir.operations import (
    Alarm,
    ArgMax,
    Constant,
    Elementwise,
    Filled,
    GapSolve,
    Gather,
    Guard,
    Input,
    Linear,
    Softmax,
    SumSquares,
    Trees,
    Vote,
)
from mvgen.compiler.ir.program import Function, Node, Output, Program, Scaling
from mvgen.compiler.lowering.steps import linear, lower_step
from mvgen.compiler.options import Options
from mvgen.errors import InputError
from mvgen.model.pipeline import Pipeline
from mvgen.steps.base import LinearPredictor, Step
from mvgen.steps.channelwise import Absorbance, Select, Standardize
from mvgen.steps.latent import Latent
from mvgen.steps.scatter import MSC, SNV
from mvgen.steps.trees import TreeModel


def lower(model: Pipeline, options: Options) -> Program:
    lowering = _Lowering(model, options)
    functions = {}
    for name in model.functions:
        if name == "predict_proba" and options.format.is_fixed and not lowering.ends_in_trees:
            continue  # the exponential has no integer form
        outputs, decisive = getattr(lowering, name)()
        functions[name] = Function(name, tuple(outputs), lowering.guards(decisive))
    return Program(lowering.input, functions, lowering.scaling)


# A function's outputs, and the values that must be finite for them to mean anything.
Lowered = tuple[list[Output], list[Node]]


class _Lowering:
    def __init__(self, model: Pipeline, options: Options) -> None:
        self.model, self.options = model, options
        offset = float_offsets(model, options)
        self.scaling = None if offset is None else Scaling(np.ones(len(offset)), offset)
        taken = 0 if offset is None else offset
        self.input = Input((), "x", model.profile_.probes - taken, model.profile_.mean - taken)
        self.last = model.steps[-1]
        self.ends_in_trees = isinstance(self.last, TreeModel)
        self.gaps: GapSolve | None = None
        self.guard = cache(lambda node, allows_nan: Guard((node,), node.label, allows_nan))

        self.leading = list(takewhile(lambda step: step.channelwise, model.steps))
        self.selected, self.leading_steps = self.select_first()
        self.leading_steps = [*self.offset_returned(), *self.leading_steps]
        row: Node = self.selected
        for step in self.leading_steps:
            row = lower_step(step, row)

        #: The row as each later step receives it, and under None, as `transform` returns it.
        self.rows: dict[Step | None, Node] = {}
        self.channels = row
        for step in model.steps[len(self.leading) :]:
            if step is model.latent and model.missing == "project" and not options.format.is_fixed:
                row = self.with_gaps_filled(row)
            self.rows[step] = row
            if step in model.transformers:
                row = lower_step(step, row)
        self.rows[None] = row

    def select_first(self) -> tuple[Node, list[Step]]:
        """Move leading selections to the very front, so that a dropped column is never read."""
        if not any(isinstance(step, Select) for step in self.leading):
            return self.input, self.leading
        kept = np.arange(self.leading[-1].n_features_out_)
        steps: list[Step] = []
        for step in reversed(self.leading):
            if isinstance(step, Select):
                kept = step.indices_[kept]
            else:
                steps.insert(0, _for_channels(step, kept))
        return Gather((self.input,), "selected", kept), steps

    def offset_returned(self) -> list[Step]:
        """A step that adds `input_offset` again, unless SNV or MSC would only remove it."""
        if self.scaling is None:
            return []
        offset, following = self.scaling.offset, self.model.steps[len(self.leading) :][:1]
        offset = offset[self.selected.columns] if isinstance(self.selected, Gather) else offset
        centres = not self.leading_steps and any(isinstance(step, SNV | MSC) for step in following)
        if centres and not np.ptp(offset):
            return []
        return [Standardize().with_arrays(len(offset), mean_=-offset, scale_=np.ones(len(offset)))]

    def with_gaps_filled(self, row: Node) -> Node:
        loadings, weights, min_observed = self.latent.gap_model()
        mean = self.latent.mean_
        whitened = linear(row, "whitened", Diagonal(weights), mean)
        self.gaps = GapSolve((whitened,), "gaps", loadings * weights[:, None], min_observed)
        self.channels = Filled((whitened, self.gaps), "filled")
        return linear(self.channels, "complete", Diagonal(1 / weights), bias=mean)

    def guards(self, decisive: list[Node]) -> tuple[Node, ...]:
        if self.options.format.is_fixed:
            return ()
        if self.tree_reads_channels:
            return (self.guard(decisive[0], True),)
        first = self.channels
        if isinstance(first, Linear) and not any(isinstance(s, Absorbance) for s in self.leading):
            first = self.selected
        return tuple(self.guard(node, False) for node in dict.fromkeys([first, *decisive]))

    @property
    def latent(self) -> Latent:
        assert isinstance(self.model.latent, Latent)
        return self.model.latent

    @property
    def tree_reads_channels(self) -> bool:
        return self.ends_in_trees and len(self.leading) == len(self.model.steps) - 1

    def transform(self) -> Lowered:
        scores = self.rows[None]
        return [Output("scores", scores, _usable(self.model, "transform", scores))], [scores]

    def predict(self) -> Lowered:
        if self.model.classes_ is None:
            y = self.mean_of_trees("response") if self.ends_in_trees else self.values
            decisive = [self.tree_source if self.ends_in_trees else y]
            return [Output("y", y, _usable(self.model, "predict", y))], decisive
        if not isinstance(self.last, TreeModel):
            return [Output("class_index", ArgMax((self.values,), "best_class"))], [self.values]
        if len(self.last.nodes_.roots) == 1:
            label: Node = self.trees("class_index", None)
        else:
            label = self.winner()
        return [Output("class_index", label)], [self.tree_source]

    def predict_proba(self) -> Lowered:
        if self.ends_in_trees:
            shares, decisive = self.mean_of_trees("class_shares"), self.tree_source
        else:
            shares, decisive = Softmax((self.values,), "probabilities"), self.values
        # The deviation of a yes or no for one of several equally common classes.
        spread = np.sqrt(max(shares.size - 1, 1)) / shares.size
        return [Output("p", shares, np.full(shares.size, spread))], [decisive]

    def diagnose(self) -> Lowered:
        deviations = Constant((), "inverse_deviation", self.inverse_variances**0.5)
        t2 = SumSquares((_times(self.scores, deviations, "unit_scores"),), "t2")
        q: Node = Constant((), "no_residual", np.zeros(1))
        if self.latent.has_residual_:
            q = self.scaled_for_gaps(SumSquares((self.residual,), "q"))
        limits = Constant((), "limits", np.array(self.model.limits_))
        # A parameter block may bring a limit that this model lacks.
        t2_on, q_on = (self.options.updatable or limit < np.inf for limit in self.model.limits_)
        watches = t2_on, q_on and self.latent.has_residual_
        alarm = Output("outlier", Alarm((t2, q, limits), "outlier", watches))
        return [*self.statistics(t2, q), alarm], [t2, q]

    def contributions(self) -> Lowered:
        back = Dense(self.latent.projection_ * self.inverse_variances)
        t2 = _times(self.deviation, linear(self.scores, "t2_direction", back), "t2_parts")
        q: Node = Constant((), "no_residuals", np.zeros(t2.size))
        if self.latent.has_residual_:
            q = self.scaled_for_gaps(_times(self.residual, self.residual, "q_parts"))
        return self.statistics(t2, q), [t2, q]

    def statistics(self, t2: Node, q: Node) -> list[Output]:
        outputs = []
        for name, node, limit in zip(("t2", "q"), (t2, q), self.model.limits_, strict=True):
            yardstick = limit if np.isfinite(limit) else node.probes.sum(axis=1).max() or 1.0
            outputs.append(Output(name, node, np.full(node.size, yardstick)))
        return outputs

    def scaled_for_gaps(self, q: Node) -> Node:
        if self.gaps is None:
            return q
        share = Gather((self.gaps,), "gap_scale", np.array([self.gaps.size - 1]))
        return _times(replace(q, label=f"observed_{q.label}"), share, q.label)

    @property
    def inverse_variances(self) -> NDArray:
        assert self.latent.score_variance_ is not None
        return 1 / self.latent.score_variance_

    @cached_property
    def scores(self) -> Node:
        after = self.model.steps[self.model.steps.index(self.latent) + 1 :]
        return self.rows[after[0] if after else None]

    @cached_property
    def deviation(self) -> Node:
        return linear(self.rows[self.latent], "deviation", Diagonal(), self.latent.mean_)

    @cached_property
    def residual(self) -> Node:
        """Explicit, because the difference of two sums of squares would lose all its digits."""
        rebuilt = linear(self.scores, "rebuilt", Dense(self.latent.reconstruction_.T))
        residual: Node = Elementwise((self.deviation, rebuilt), "residual", "subtract")
        if self.latent.residual_scale_ is not None:
            weights = Constant((), "residual_scale", self.latent.residual_scale_)
            residual = _times(residual, weights, "weighted_residual")
        return residual

    @cached_property
    def values(self) -> Node:
        step = self.last
        assert isinstance(step, LinearPredictor)
        label = "response" if self.model.classes_ is None else "class_values"
        return linear(self.rows[step], label, Dense(step.weights_.T), step.mean_, step.bias_, step)

    @property
    def standardizers(self) -> list[Standardize] | None:
        """The steps before a tree, if its cuts can absorb them all and so stay exact."""
        steps = [step for step in self.leading_steps if isinstance(step, Standardize)]
        return steps if self.tree_reads_channels and steps == self.leading_steps else None

    @property
    def tree_source(self) -> Node:
        return self.rows[self.last] if self.standardizers is None else self.selected

    def trees(self, label: str, values: NDArray | None) -> Trees:
        assert isinstance(self.last, TreeModel)
        takes_nan = self.tree_reads_channels and not self.options.format.is_fixed
        forest = pruned_forest(self.last.nodes_, values, takes_nan)
        if self.options.tree_capacity is not None:
            forest = forest.padded(self.options.tree_capacity)
        standardizers = tuple((step.mean_, step.scale_) for step in self.standardizers or ())
        return Trees((self.tree_source,), label, replace(forest, standardizers=standardizers))

    @cached_property
    def votes(self) -> Trees:
        assert isinstance(self.last, TreeModel)
        return self.trees("votes", self.last.nodes_.value)

    def winner(self) -> Node:
        shares = self.votes.forest.values
        assert shares is not None
        if not self.options.updatable and not (shares * 16 % 1).any():
            return ArgMax((self.votes,), "best_class")  # such votes add up exactly
        if not ((shares == 0) | ((shares > 1e-290) & (shares <= 1))).all():
            raise InputError(f"{self.last.describe()} has leaves that are not shares of classes")
        return Vote((self.votes, self.tree_source), "best_class", shares)

    def mean_of_trees(self, label: str) -> Node:
        assert isinstance(self.last, TreeModel)
        values, roots = self.last.nodes_.value, self.last.nodes_.roots
        if len(roots) == 1:
            return self.trees(label, values)
        share = Diagonal(np.full(values.shape[1], 1 / len(roots)))
        if self.model.classes_ is not None:
            return linear(self.votes, label, share)
        # Summing deviations keeps the digits that summing a large mean many times would lose.
        mean = values[roots].mean(axis=0)
        return linear(self.trees("tree_sum", values - mean), label, share, bias=mean)


def _times(left: Node, right: Node, label: str) -> Node:
    return Elementwise((left, right), label, "multiply")


def _for_channels(step: Step, kept: NDArray) -> Step:
    """A channelwise step, cut down to some of its channels."""
    arrays = {name: getattr(step, name)[kept] for name, axes in step.saved.items() if axes == "p"}
    return copy(step).with_arrays(len(kept), **arrays)


def _usable(model: Pipeline, function: str, node: Node) -> NDArray:
    """Each output's spread. One with none but rounding borrows the largest, or its own size."""
    spread, size = model.spread(function), np.abs(node.typical)
    has_spread = spread > np.maximum(1e-12 * spread.max(), 1e-14 * size)
    stand_in = np.maximum(spread.max(), size)
    return np.where(has_spread, spread, np.where(stand_in > 0, stand_in, 1.0))
