"""A run of steps: the role of each, which make sense together, and the reference forward pass."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import takewhile
from typing import Any

import numpy as np

from mvgen.data.blocks import map_blocks
from mvgen.errors import InputError, option
from mvgen.linalg.floats import Array
from mvgen.steps.base import Predictor, Step, in_step
from mvgen.steps.latent import Latent


class Chain:
    """Steps in order, with the rule for missing channels. Rows are plain matrices here."""

    def __init__(self, steps: tuple[Step, ...], missing: str) -> None:
        self.steps, self.missing = steps, missing
        self.before_last, self.last = steps[:-1], steps[-1]
        self.predictor = self.last if isinstance(self.last, Predictor) else None
        self.transformers = self.before_last if _only_predicts(self.last) else steps
        """The steps that `transform` runs."""
        self.latent = next((step for step in steps if isinstance(step, Latent)), None)
        """The step that `monitor` is about."""
        self.fillers = (self.latent,) if self.latent and missing == "project" else ()
        """The step that fills gaps, if any does."""

    @property
    def before_latent(self) -> tuple[Step, ...]:
        return tuple(takewhile(lambda step: step is not self.latent, self.steps))

    @property
    def before_predictor(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step is not self.predictor)

    @property
    def leading(self) -> tuple[Step, ...]:
        """The steps before the first that mixes the channels."""
        return tuple(takewhile(lambda step: step.channelwise, self.steps))

    def check(self) -> None:
        """Refuse options and orders that make no sense, whatever the data."""
        for position, step in enumerate(self.steps, start=1):
            in_step(step, step.check_options)
            ends_chain = _only_predicts(step) or step.classifies > self.last.classifies
            if ends_chain and position < len(self.steps):
                raise InputError(
                    f"{self.steps[position].describe()} cannot follow {step.describe()}, "
                    "which gives the final answer"
                )
        if self.missing == "project":
            self.require_projection(option("missing", "project"))

    def require_projection(self, purpose: str) -> None:
        if self.latent is None:
            raise InputError(f"{purpose} needs a PCA, PPCA or PLS step")
        for step in self.before_latent:
            if not step.channelwise:
                raise InputError(
                    f"{purpose} cannot work after {step.describe()}, "
                    "which spreads a missing channel over the others"
                )

    def values(self, X: Array) -> Array:
        """Responses, or the value of each class."""
        return self._predict(X, lambda predictor, values: values)

    def probabilities(self, X: Array) -> Array:
        return self._predict(X, lambda predictor, values: predictor.probabilities(_sound(values)))

    def class_indices(self, X: Array) -> Array:
        def greatest(predictor: Predictor, values: Array) -> Array:
            return _blank(values.argmax(axis=1)[:, None], _non_finite_rows(values))

        return np.fmax(self._predict(X, greatest)[:, 0], -1).astype(np.int32)  # fmax skips NaN

    def _predict(self, X: Array, finish: Callable[[Predictor, Array], Array]) -> Array:
        last = self.predictor
        assert last is not None
        return self._run(X, last, lambda Z: finish(last, last.values(Z)))

    def transform(self, X: Array) -> Array:
        last = self.transformers[-1]
        return self._run(X, last, last.apply)

    def inputs_of_steps(self, X: Array) -> Iterator[tuple[Step, Array]]:
        """Each step, with complete rows as it receives them."""
        for step in self.before_last:
            yield step, X
            X = map_blocks(step.apply, X)
        yield self.last, X

    def monitor(self, X: Array, by_channel: bool = False) -> Array:
        """T² and Q, or their contributions, side by side."""
        assert self.latent is not None
        formula = self.latent.channel_contributions if by_channel else self.latent.statistics
        return self._run(X, self.latent, formula, scale_q=True)

    def inverse_transform(self, scores: Array) -> Array:
        return map_blocks(lambda Z: invert_steps(self.transformers, Z), scores)

    def impute(self, X: Array) -> Array:
        """X with its gaps filled; they stay in a row that cannot be answered."""
        steps, latent = self.before_latent, self.latent
        assert latent is not None

        def impute_block(block: Array) -> Array:
            filled = invert_steps(steps, _fill(latent, apply_steps(steps, block)))
            return np.where(np.isnan(block), filled, block)

        return map_blocks(impute_block, X)

    def _run(
        self, X: Array, last: Step, finish: Callable[[Array], Any], scale_q: bool = False
    ) -> Array:
        """`finish`, a formula of `last`, on that step's input; NaN in unanswered rows."""
        steps = self.steps[: self.steps.index(last)]

        def run_block(Z: Array) -> Array:
            passage = Passage(self.fillers)
            result = finish(passage.to(last, steps, Z))
            if scale_q:
                t2, q = (part.reshape(len(Z), *part.shape[1:] or (1,)) for part in result)
                result = np.hstack([t2, q * passage.q_scale])
            return passage.finished(result)

        return map_blocks(run_block, X, len(last.classes_) if last.classifies else 0)


class Passage:
    """What happens to one block of rows on its way down a chain."""

    def __init__(self, fillers: tuple[Latent, ...]) -> None:
        self.fillers = fillers
        self.mixed = False
        self.unanswered: Array | None = None
        self.q_scale: Array | float = 1.0

    def through(self, steps: tuple[Step, ...], Z: Array) -> Array:
        for step in steps:
            Z = step.apply(self._admit(step, Z))
        return Z

    def to(self, last: Step, steps: tuple[Step, ...], Z: Array) -> Array:
        """The input of `last`, which follows `steps`."""
        return self._admit(last, self.through(steps, Z))

    def finished(self, result: Array) -> Array:
        """With NaN in all of each row that was lost, on the way or in the result itself."""
        self._drop(_non_finite_rows(result))
        return _blank(result, self.unanswered)

    def _admit(self, step: Step, Z: Array) -> Array:
        """The step's input, after noting the rows that are lost here and filling any gaps."""
        first_to_mix = not self.mixed
        if first_to_mix and step.channelwise:
            return Z
        self.mixed = True
        lost = _non_finite_rows(Z)
        if lost is not None and first_to_mix:
            if isinstance(step, Latent) and step in self.fillers:
                self.q_scale = Z.shape[1] / (~np.isnan(Z)).sum(axis=1, keepdims=True)
                Z = _fill(step, Z)
                lost = _non_finite_rows(Z)
            elif step.takes_nan:
                lost = np.asarray(np.isinf(Z).any(axis=1) | np.isnan(Z).all(axis=1))
        self._drop(lost)
        return Z

    def _drop(self, rows: Array | None) -> None:
        if rows is not None:
            self.unanswered = rows if self.unanswered is None else self.unanswered | rows


def _only_predicts(step: Step) -> bool:
    return step.predicts and not step.projects


def _non_finite_rows(Z: Array) -> Array | None:
    """A mask of the rows, or None in the usual case that there are none."""
    cells = Z.ravel()
    if math.isfinite(cells.dot(cells)):  # quicker than a test of each cell
        return None
    finite = np.isfinite(Z)
    return None if finite.all() else np.asarray(~finite.all(axis=1))


def _blank(result: Array, rows: Array | None) -> Array:
    return result if rows is None else np.where(rows[:, None], np.nan, result)


def _sound(values: Array) -> Array:
    return _blank(values, _non_finite_rows(values))


def _fill(latent: Latent, Z: Array) -> Array:
    gappy = np.isnan(Z).any(axis=1) & ~np.isinf(Z).any(axis=1)
    if gappy.any():
        Z = Z.copy()
        Z[gappy] = latent.fill(Z[gappy])
    return Z


def apply_steps(steps: tuple[Step, ...], Z: Array) -> Array:
    return reduce(lambda rows, step: step.apply(rows), steps, Z)


def invert_steps(steps: tuple[Step, ...], Z: Array) -> Array:
    for step in reversed(steps):
        Z = step.invert(Z)
    return Z


def require_width(step: Step, width: int) -> None:
    if step.n_features_in_ != width:
        raise InputError(
            f"{step.describe()} takes {step.n_features_in_} columns, but is given {width}"
        )
