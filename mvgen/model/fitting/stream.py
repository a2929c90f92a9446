"""Rows that are read a block at a time. A pass adds up what each block gives as an `InMemory`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mvgen.data.blocks import NEEDS_ALL_ROWS, Block, Blocks, map_blocks
from mvgen.data.frames import Names
from mvgen.data.inputs import Target, as_target, factorize, require_classes, stack_y
from mvgen.data.subsample import Size, Subsample
from mvgen.data.summary import Summary
from mvgen.data.training import Training, TrainingRows
from mvgen.errors import InputError
from mvgen.limits import MAX_STREAMED_CHANNELS
from mvgen.linalg.floats import Array
from mvgen.linalg.threads import serial_blas
from mvgen.model.fitting.memory import InMemory
from mvgen.model.fitting.passes import is_square, is_tall, shares_pass, suits_blocks
from mvgen.model.heads import Heads
from mvgen.steps.base import Step


@dataclass
class Stream(TrainingRows):
    """The rows that reach one step. Each pass computes them afresh, through the earlier steps."""

    blocks: Blocks
    route: _Route
    whole: Callable[[], InMemory]
    """`blocks.whole` with its target and groups."""
    survey: list[Any] = field(default_factory=list)
    """Of the table itself, from the first pass: its summary, and a subsample of each size."""
    screened: bool = True
    """No step waits for a pass to show that its input is finite."""
    partner: Step | None = None
    """The next step, if the pass for this one's deviations is to find its moments too."""
    known: Summary | None = None
    """What such a pass found."""

    @classmethod
    def of(
        cls, blocks: Blocks, heads: Heads, sizes: list[Size], whole: Callable[[], InMemory]
    ) -> Stream:
        """`blocks` are open. The subsamples take no pass of their own: an iterator has no other."""
        classes = _classes(blocks) if heads.classifies and blocks.y_ndim is not None else None
        end = InMemory(np.empty((0, blocks.width)), blocks.names)
        route = _Route(blocks.names, classes, blocks.classes is not None, sizes, end)
        return cls(blocks, route, whole)

    def __post_init__(self) -> None:
        end, self.classes = self.route.end, self.route.classes
        self.width, self.names, self.raw = end.width, end.names, end.raw
        self.input_columns = end.input_columns

    def for_response(self, column: int, n_heads: int) -> Stream:
        return replace(self, route=replace(self.route, response=(column, n_heads)))

    def for_step(self, step: Step, following: Step | None) -> Stream | InMemory:
        """A step that needs all the rows of an array gets them from the steps before it."""
        whole, route = self.blocks.whole, replace(self.route, steps=(*self.route.steps, step))
        n_rows = np.inf if whole is None else len(whole)
        shares = shares_pass(step, following) and is_tall(n_rows, self.width)
        screened = self.screened and (step.screens_input or step.frozen)
        partner = following if shares else None
        stream = replace(self, route=route, screened=screened, partner=partner)
        if whole is None or self.known or not self.route.steps:
            return stream
        large = n_rows * self.width > self.blocks.spare_cells
        stays = large and suits_blocks(step, len(whole), self.width)
        return stream if stays else stream._gathered()

    def teach(self, step: Any, output_wanted: bool) -> None:
        if is_square(step) and self.width > MAX_STREAMED_CHANNELS:
            raise InputError(
                f"with {self.width:,} columns, over {MAX_STREAMED_CHANNELS:,}, it {NEEDS_ALL_ROWS}"
            )
        with serial_blas(self.width < 1200):  # as in memory: only a large decomposition gains
            step.learn(self)

    def after(self, step: Step, output: Array | None, fillers: tuple[Step, ...]) -> Stream:
        route = replace(self.route, end=self.route.end.after(step, None, fillers), fillers=fillers)
        known = step.summary_out(self.known) if self.partner and self.known else None
        return replace(self, route=route, known=known)

    def finish(self) -> None:
        if not (self.survey and self.screened):
            self.total(lambda data: None)

    def deviations(self) -> Summary:
        if self.partner and (found := self.moments(self.partner.supervised)).can_be_squared:
            self.known = found
        return self.known or super().deviations()

    def moments(self, with_y: bool, gap_refusal: str | None = None) -> Summary:
        if self.known and not (gap_refusal and self.known.has_gaps):  # else a pass names the cell
            return self.known
        return super().moments(with_y, gap_refusal)

    def total(self, work: Callable[[Training], Any]) -> Any:
        result, survey = self.blocks.total(partial(self.route.visit, work, not self.survey))
        self.survey += survey
        self.screened = True
        return result

    def _gathered(self) -> InMemory:
        whole, X = self.whole(), np.empty((len(self.blocks.whole), self.width))
        self.total(lambda data: np.copyto(X[data.first_row :][: len(data.X)], data.X))
        return self.route.arrived(X, whole)


@dataclass(frozen=True)
class _Route:
    """The way from a block of the table to one step's input: all that a worker process is sent."""

    names: Names | None
    classes: Array | None
    coded: bool
    """A block's y holds places in `classes`, and not labels."""
    sizes: list[Size]
    end: InMemory
    """That input, without any row."""
    steps: tuple[Step, ...] = ()
    """Those that are fitted, and then that step."""
    fillers: tuple[Step, ...] = ()
    response: tuple[int, int] | None = None

    def visit(self, work: Callable[[Training], Any], surveys: bool, block: Block) -> Any:
        data = InMemory(block.X, self.names, self._target(block), first_row=block.first_row)
        result = work(self._prepared(data))
        if not surveys:
            return result, ()
        subsamples = (Subsample.of(data.X, data.truth, s, block.first_row) for s in self.sizes)
        return result, (data.summarised(), *subsamples)

    def arrived(self, Z: Array, data: InMemory) -> InMemory:
        """Z is what the steps make of `data`."""
        if Z is not data.X:  # otherwise the survey gets any summary that the step finds
            target, groups, first_row = data.target, data.groups, data.first_row
            data = replace(self.end, X=Z, target=target, groups=groups, first_row=first_row)
        return data.for_response(*self.response) if self.response else data

    def _target(self, block: Block) -> Target | None:
        if block.y is None or self.classes is None:
            return None if block.y is None else as_target(block.y, len(block.X), False)
        if self.coded:
            return Target(self.classes, block.y)
        target: Any = Target(*factorize(block.y.ravel(), "y")).among(self.classes)
        if unknown := target.classes[len(self.classes) :].tolist():
            raise InputError(f"the label {unknown[0]!r} was not there when y was first read")
        return target

    def _prepared(self, data: InMemory) -> InMemory:
        if len(self.steps) == 1:
            return self.arrived(self._through(data), data)
        try:  # through all the steps while each small part is in cache
            return self.arrived(map_blocks(lambda Z: self._through(InMemory(Z)), data.X), data)
        except InputError:
            self._through(data)  # for the right row and column
            raise

    def _through(self, data: InMemory) -> Array:
        *fitted, last = self.steps
        for step in fitted:
            data = data.for_step(step, None).after(step, None, self.fillers)
        return data.for_step(last, None).X


def _classes(blocks: Blocks) -> Array:
    if blocks.classes is not None:
        return blocks.classes
    parts, n_rows = blocks.total_of_y(_distinct_labels)
    require_classes(classes := factorize(stack_y(parts), "y")[0], n_rows)
    return classes


def _distinct_labels(y: Array) -> tuple[list[Array], int]:
    if y.size != len(y):
        raise InputError(f"y must hold one label for each row, not {y.shape[1]}")
    require_classes(labels := factorize(y.ravel(), "y")[0])  # measured values stop the pass here
    return [labels], len(y)
