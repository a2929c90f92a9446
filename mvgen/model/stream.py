"""What a step learns from when the rows do not fit in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mvgen.data.blocks import Block, Blocks, stack_y
from mvgen.data.frames import Names
from mvgen.data.inputs import Labels, Responses, as_responses, factorize, require_classes
from mvgen.data.training import ColumnSummary, Tally, Training, TrainingRows
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain, map_blocks
from mvgen.model.profile import Excerpt, Sample


class Stream(TrainingRows):
    """The rows that reach one step. Each pass computes them afresh, through the earlier steps."""

    def __init__(self, blocks: Blocks, chain: Chain, classifies: bool) -> None:
        self.blocks, self.chain = blocks, chain
        self.position, self.width = 0, blocks.width
        self.names, self.raw = blocks.names, True
        self.classes = _classes(blocks) if classifies else None
        self.screened = -1
        """The last step whose input has been seen."""
        self._survey: tuple[Tally, Excerpt] | None = None

    def advance(self) -> None:
        """Move on from a step that is now fitted."""
        step = self.chain.steps[self.position]
        self.position, self.width = self.position + 1, step.n_features_out_
        self.names, self.raw = step.names_out(self.names), self.raw and not step.computes

    def total(self, work: Callable[[Training], Any]) -> Any:
        return self._total(partial(_without_place, work))

    def _total(self, work: Callable[[Training, int], Any]) -> Any:
        blocks, surveys = self.blocks, self._survey is None
        steps = self.chain.steps[: self.position + 1]
        chain, coded = Chain(steps, self.chain.missing), blocks.classes is not None
        route = _Route(chain, blocks.names, self.classes, coded, surveys, self.names, self.raw)
        result, survey = blocks.total(partial(route.visit, work))
        self._survey, self.screened = self._survey or survey, self.position
        return result

    def summarised(self) -> ColumnSummary:
        return self.total(Tally.of).summary

    def sample(self) -> Sample:
        """For the profile. The first pass has gathered it, if there was one."""
        unseen = self.chain.steps[self.screened + 1 : self.position + 1]
        if self._survey is None or not all(step.screens_input for step in unseen):
            self.total(_nothing)
        assert self._survey is not None
        tally, excerpt = self._survey
        return excerpt.sample(tally.summary)

    def gathered(self, whole: Training) -> Training:
        """All the rows of a mapped array that reach this step, in memory."""
        X = np.empty((len(self.blocks.whole), self.width))
        self._total(lambda data, first_row: np.copyto(X[first_row:][: len(data.X)], data.X))
        return Training(X, self.names, whole.target, self.raw, whole.groups)


@dataclass(frozen=True)
class _Route:
    """The way from a block of the table to the input of the chain's last step.

    This is all that a worker process is sent.
    """

    chain: Chain
    names: Names | None
    classes: Array | None
    coded: bool
    """A block's y holds places in `classes`, and not labels."""
    surveys: bool
    last_names: Names | None
    raw: bool
    """These two describe the last step's input."""

    def visit(self, work: Callable[[Training, int], Any], block: Block) -> Any:
        data = Training(block.X, self.names, self._target(block))
        result = work(self._prepared(data), block.first_row)
        return result, (Tally.of(data), Excerpt.of(data, block.first_row)) if self.surveys else None

    def _target(self, block: Block) -> Responses | Labels | None:
        if block.y is None or self.classes is None:
            return None if block.y is None else as_responses(block.y, len(block.X))
        if self.coded:
            return Labels(self.classes, block.y, None)
        found, codes = factorize(block.y.ravel(), "y")
        place = {label: code for code, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in found.tolist() if label not in place]:
            raise InputError(f"the label {unknown[0]!r} was not there when y was first read")
        return Labels(self.classes, np.array([place[c] for c in found.tolist()])[codes], None)

    def _prepared(self, data: Training) -> Training:
        chain, steps = self.chain, self.chain.steps[:-1]
        if not steps:
            return chain.last_input(data)
        try:  # through all the steps while each small part is in cache
            Z = map_blocks(lambda part: chain.last_input(Training(part)).X, data.X)
        except InputError:
            chain.last_input(data)  # for the right row and column
            raise
        return Training(Z, self.last_names, data.target, self.raw)


def _without_place(work: Callable[[Training], Any], data: Training, first_row: int) -> Any:
    return work(data)


def _nothing(data: Training) -> None:
    return None


@dataclass(frozen=True)
class _Classes:
    labels: Array
    n_rows: int

    @classmethod
    def of(cls, y: Array) -> _Classes:
        if y.size != len(y):
            raise InputError(f"y must hold one label for each row, not {y.shape[1]}")
        return cls(factorize(y.ravel(), "y")[0], len(y))

    def __add__(self, other: _Classes) -> _Classes:
        labels = factorize(stack_y([self.labels, other.labels]), "y")[0]
        require_classes(labels)
        return _Classes(labels, self.n_rows + other.n_rows)


def _classes(blocks: Blocks) -> Array:
    if blocks.classes is not None:
        return blocks.classes
    found = blocks.total_of_y(_Classes.of)
    require_classes(found.labels, found.n_rows)
    return found.labels
