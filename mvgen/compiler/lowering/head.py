"""One head's chain of steps, and each function of it, in operations."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.decisions import Alarm, ArgMax, Trees, Vote
from mvgen.compiler.ir.forest import pruned_forest
from mvgen.compiler.ir.linear import IDENTITY, Dense, Diagonal, Linear
from mvgen.compiler.ir.node import Label, Node
from mvgen.compiler.ir.pointwise import Constant, Gather, Multiply, Square, Subtract
from mvgen.compiler.ir.reductions import Filled, GapSolve, Softmax, SumSquares
from mvgen.compiler.lowering.steps import label_of
from mvgen.compiler.options import Options
from mvgen.errors import InputError
from mvgen.model.chain import Chain
from mvgen.steps.base import LinearPredictor, Step
from mvgen.steps.channelwise import Standardize
from mvgen.steps.latent import Latent
from mvgen.steps.trees import TreeModel

_CLASS = Label("best_class", "the row's class")
_SHARES = Label("class_shares", "each class's share of the vote")
_RESPONSE = Label("response", "the prediction")

# The outputs, and the values that must be finite for them to mean anything.
Lowered = tuple[list[Node], list[Node]]


class Head:
    """`selected` holds the inputs that the chain reads, and `leading` are its channelwise steps,
    cut down to those. `lower` gives heads one node for a step that they share."""

    def __init__(
        self,
        chain: Chain,
        selected: Node,
        leading: tuple[Step, ...],
        lower: Callable[[Step, Node], Node],
        limits: tuple[float, float],
        options: Options,
    ) -> None:
        self.chain, self.selected, self.leading = chain, selected, leading
        self.limits, self.options = limits, options
        self.gaps: GapSolve | None = None
        row = selected
        for step in leading:
            row = lower(step, row)
        self.channels = row
        self.input_of: dict[Step, Node] = {}
        self.output_of: dict[Step, Node] = {}
        for step in chain.steps[len(chain.leading) :]:
            if step is chain.latent and self.fills_gaps:
                row = self.with_gaps_filled(row)
            self.input_of[step] = row
            if step in chain.transformers:
                self.output_of[step] = row = lower(step, row)
        self.transformed = row

    @property
    def fills_gaps(self) -> bool:
        """A lone PPCA fills gaps unasked, and integers simply have none."""
        unasked = len(self.chain.steps) == 1 and self.chain.steps[0].fits_gaps
        return self.chain.missing == "project" and not (unasked and self.options.format.is_fixed)

    def with_gaps_filled(self, row: Node) -> Node:
        (loadings, weights, min_observed), mean = self.latent.gap_model(), self.latent.mean_
        label = Label("whitened", "the centred row, in units of its noise")
        whitened = Linear((row,), label, Diagonal(weights), mean)
        label = Label("gaps", "the row's most likely latent position", ('missing="project"',))
        self.gaps = GapSolve((whitened,), label, loadings * weights[:, None], min_observed)
        label = replace(label, name="filled", noun="the row with its gaps filled")
        self.channels = Filled((whitened, self.gaps), label)
        label = Label("complete", "the filled row in its own units")
        return Linear((self.channels,), label, Diagonal(1 / weights), bias=mean)

    @property
    def readings(self) -> Node:
        """The first value that shows any bad reading. A linear map neither adds nor hides one."""
        node = self.channels
        while isinstance(node, Linear):
            node = node.source
        return node

    def transform(self) -> Lowered:
        return [self.transformed], [self.transformed]

    def regress(self) -> Lowered:
        if self.trees is None:
            return [self.values], [self.values]
        return [self.mean_of_trees(_RESPONSE)], [self.tree_source]

    def classify(self) -> Lowered:
        if self.trees is None:
            return [ArgMax((self.values,), _CLASS)], [self.values]
        label = self.descent(_CLASS, None) if len(self.trees.nodes_.roots) == 1 else self.winner()
        return [label], [self.tree_source]

    def probabilities(self) -> Lowered:
        if self.trees is not None:
            return [self.mean_of_trees(_SHARES)], [self.tree_source]
        label = Label("probabilities", "each class's probability")
        return [Softmax((self.values,), label)], [self.values]

    def diagnose(self) -> Lowered:
        units = self.scaled_scores(0.5, Label("unit_scores", "the scores over their deviations"))
        t2 = SumSquares((units,), Label("t2", "T2"))
        q: Node = Constant((), Label("no_q", "Q, as every component is kept"), np.zeros(1))
        if self.latent.has_residual_:
            q = self.scaled_for_gaps(SumSquares((self.residual,), Label("q", "Q")))
        limits = Constant((), Label("limits", "the limits of T2 and Q"), np.array(self.limits))
        # A parameter block may bring a limit that this model lacks.
        t2_on, q_on = (self.options.updatable or limit < np.inf for limit in self.limits)
        watches = t2_on, q_on and self.latent.has_residual_
        alarm = Alarm((t2, q, limits), Label("outlier", "the alarm"), watches)
        return [t2, q, alarm], [t2, q]

    def contributions(self) -> Lowered:
        # Scaling the few scores leaves the matrix as it is, so its table can be shared.
        scores = self.scaled_scores(1, Label("t2_scores", "the scores over their variances"))
        label = Label("t2_slope", "each channel's weight in this row's T2")
        slopes = Linear((scores,), label, Dense(self.latent.projection_))
        t2 = Multiply((self.deviation, slopes), Label("t2_parts", "the channels' parts of T2"))
        label = Label("q_parts", "the channels' parts of Q")
        q: Node = Constant((), label, np.zeros(t2.size))
        if self.latent.has_residual_:
            q = self.scaled_for_gaps(Square((self.residual,), label))
        return [t2, q], [t2, q]

    @property
    def latent(self) -> Latent:
        assert isinstance(self.chain.latent, Latent)
        return self.chain.latent

    def scaled_scores(self, power: float, label: Label) -> Node:
        """The scores over this power of their variances."""
        assert self.latent.score_variance_ is not None
        weights = (1 / self.latent.score_variance_) ** power
        factor = Constant((), label.part("factor", "the factors that give {}"), weights)
        return Multiply((self.output_of[self.latent], factor), label)

    def scaled_for_gaps(self, q: Node) -> Node:
        if self.gaps is None:
            return q
        label = Label("gap_scale", "the number of channels over the number observed")
        share = Gather((self.gaps,), label, np.array([self.gaps.size - 1]))
        observed = replace(q, label=q.label.part("observed", "{} over the observed channels"))
        return Multiply((observed, share), q.label)

    @cached_property
    def deviation(self) -> Node:
        label = Label("deviation", "the preprocessed row less its mean")
        return Linear((self.input_of[self.latent],), label, IDENTITY, self.latent.mean_)

    @cached_property
    def residual(self) -> Node:
        """Explicit, because the difference of two sums of squares would lose all its digits."""
        latent, label = self.latent, Label("rebuilt", "the row that the scores stand for")
        rebuilt = Linear((self.output_of[latent],), label, Dense(latent.reconstruction_.T))
        label = Label("residual", "the residual")
        residual = Subtract((self.deviation, rebuilt), label)
        if latent.residual_scale_ is None:
            return residual
        scale = Constant((), label.part("scale", "the scales of {}"), latent.residual_scale_)
        return Multiply((residual, scale), label.part("scaled", "{}, scaled"))

    @cached_property
    def values(self) -> Node:
        step = self.chain.predictor
        if not isinstance(step, LinearPredictor):
            raise InputError(f"{step and step.describe()} has no form in C")
        label = label_of(step, _RESPONSE.name, _RESPONSE.noun)
        if step.classifies:
            label = label_of(step, "class_values", "each class's value")
        return Linear((self.input_of[step],), label, Dense(step.weights_.T), step.mean_, step.bias_)

    @property
    def trees(self) -> TreeModel | None:
        return self.chain.predictor if isinstance(self.chain.predictor, TreeModel) else None

    @property
    def trees_read_channels(self) -> bool:
        return self.trees is not None and self.chain.before_predictor == self.chain.leading

    @property
    def standardizers(self) -> list[Standardize] | None:
        """The steps before the trees, if their cuts can absorb them all and so stay exact."""
        steps = [step for step in self.leading if isinstance(step, Standardize)]
        return steps if self.trees_read_channels and len(steps) == len(self.leading) else None

    @property
    def tree_source(self) -> Node:
        assert self.trees is not None
        return self.input_of[self.trees] if self.standardizers is None else self.selected

    def descent(self, label: Label, values: NDArray | None) -> Trees:
        assert self.trees is not None
        takes_nan = self.trees_read_channels and not self.options.format.is_fixed
        forest = pruned_forest(self.trees.nodes_, values, takes_nan)
        if self.options.tree_capacity is not None:
            forest = forest.padded(self.options.tree_capacity)
        standardizers = tuple((step.mean_, step.scale_) for step in self.standardizers or ())
        return Trees((self.tree_source,), label, replace(forest, standardizers=standardizers))

    @cached_property
    def votes(self) -> Trees:
        assert self.trees is not None
        return self.descent(Label("votes", "each class's votes"), self.trees.nodes_.value)

    def winner(self) -> Node:
        shares = self.votes.forest.values
        assert shares is not None and self.trees is not None
        if not self.options.updatable and not (shares * 16 % 1).any():
            return ArgMax((self.votes,), _CLASS)  # such votes add up exactly
        if not ((shares == 0) | ((shares > 1e-290) & (shares <= 1))).all():
            raise InputError(f"{self.trees.describe()} has leaves that are not shares of classes")
        return Vote((self.votes, self.tree_source), _CLASS, shares)

    def mean_of_trees(self, label: Label) -> Node:
        assert self.trees is not None
        values, roots = self.trees.nodes_.value, self.trees.nodes_.roots
        if len(roots) == 1:
            return self.descent(label, values)
        share = Diagonal(np.array([1 / len(roots)]))
        if self.trees.classifies:
            return Linear((self.votes,), label, share)
        # Summing deviations keeps the digits that summing a large mean many times would lose.
        mean = values[roots].mean(axis=0)
        total = self.descent(Label("tree_sum", "the trees' total, less its mean"), values - mean)
        return Linear((total,), label, share, bias=mean)
