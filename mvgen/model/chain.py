"""A run of steps: which make sense together, fitting them, and the reference forward pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mvgen.data.inputs import row_blocks
from mvgen.data.training import Training
from mvgen.errors import InputError
from mvgen.linalg.blas import serial_blas
from mvgen.linalg.floats import Array
from mvgen.linalg.threads import map_threads

if TYPE_CHECKING:
    from mvgen.steps.base import Predictor, Projector, Step


class Chain:
    """Steps in order, with the rule for missing channels. Rows are plain matrices here."""

    def __init__(self, steps: tuple[Step, ...], missing: str) -> None:
        self.steps = steps
        self.missing = missing
        last = steps[-1]
        self.predictor = cast("Predictor", last) if last.predicts else None
        self.transformers = steps[:-1] if last.predicts and not last.projects else steps
        self.latent = cast("Projector | None", next((s for s in steps if s.projects), None))

    @property
    def functions(self) -> tuple[str, ...]:
        predictor, latent = self.predictor, self.latent
        monitors = latent is not None and latent.score_variance_ is not None
        meaningful = {
            "predict": predictor is not None,
            "predict_proba": predictor is not None and predictor.has_probabilities,
            "transform": latent is not None or predictor is None,
            "diagnose": monitors,
            "contributions": monitors,
        }
        return tuple(name for name, exists in meaningful.items() if exists)

    @property
    def before_latent(self) -> tuple[Step, ...]:
        return self.steps[: self.steps.index(cast("Step", self.latent))]

    @property
    def before_predictor(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step is not self.predictor)

    @property
    def leading(self) -> tuple[Step, ...]:
        """The steps before the first that mixes the channels."""
        return tuple(takewhile(lambda step: step.channelwise, self.steps))

    def check(self) -> None:
        """Refuse options and orders that make no sense, whatever the data."""
        last = self.steps[-1]
        for position, step in enumerate(self.steps, start=1):
            in_step(step, step.check_options)
            ends_chain = step.predicts and not step.projects
            if position < len(self.steps) and (ends_chain or step.classifies > last.classifies):
                raise InputError(
                    f"{self.steps[position].describe()} cannot follow {step.describe()}, "
                    "which gives the final answer"
                )
        if self.missing == "project":
            self.require_projection('missing="project"')

    def require_projection(self, purpose: str) -> None:
        if self.latent is None:
            raise InputError(f"{purpose} needs a PCA, PPCA or PLS step")
        for step in self.before_latent:
            if not step.channelwise:
                raise InputError(
                    f"{purpose} cannot work after {step.describe()}, "
                    "which spreads a missing channel over the others"
                )

    def fit(self, data: Training, output_wanted: bool, start: int = 0) -> Array | None:
        """Fit each step to the output of the one before. Returns the last output, if to hand."""
        for step in self.steps[start:-1]:
            data.output_wanted = True
            data = self._after(step, data, self._fit_step(step, data))
        data.output_wanted = output_wanted
        return self._fit_step(self.steps[-1], data)

    def introduce(self, step: Step, width: int, classes: Array | None) -> bool:
        """Tell a step what it will be given. False if it has nothing to learn."""
        if step.frozen:
            require_width(step, width)
            return False
        step.n_features_in_, step.input_columns = width, None
        for earlier in self.steps[: self.steps.index(step)]:
            step.input_columns = earlier.columns_out(step.input_columns)
        if step.classifies:
            step.classes_ = classes
        return True

    def _fit_step(self, step: Step, data: Training) -> Array | None:
        if not self.introduce(step, data.X.shape[1], getattr(data.target, "classes", None)):
            return None
        return in_step(step, step.learn, _screened(step, data))

    def last_input(self, data: Training) -> Training:
        """What `fit` would give the last step, with the same refusals; the others are fitted."""
        for step in self.steps[:-1]:
            data = self._after(step, _screened(step, data), None)
        return _screened(self.steps[-1], data)

    def _after(self, step: Step, data: Training, output: Array | None) -> Training:
        if output is None:
            output = map_blocks(step.apply, data.X)
        if self.missing == "project" and step is self.latent:
            output = _project_left_out_rows(step, data.X, output)
        raw = data.raw and not step.computes
        return Training(output, step.names_out(data.names), data.target, raw, data.groups)

    def values(self, X: Array) -> Array:
        """Responses, or the value of each class."""
        assert self.predictor is not None
        return self._run(X, self.steps[:-1], self.predictor, self.predictor.values)

    def probabilities(self, X: Array) -> Array:
        predictor = self.predictor
        assert predictor is not None

        def finish(Z: Array) -> Array:
            values = predictor.values(Z)
            return predictor.probabilities(_blank(values, _non_finite_rows(values)))

        return self._run(X, self.steps[:-1], predictor, finish)

    def class_indices(self, X: Array) -> Array:
        predictor = self.predictor
        assert predictor is not None

        def finish(Z: Array) -> Array:
            values = predictor.values(Z)
            return _blank(values.argmax(axis=1)[:, None], _non_finite_rows(values))

        indices = self._run(X, self.steps[:-1], predictor, finish)[:, 0]
        return np.fmax(indices, -1).astype(np.int32)  # fmax passes over NaN

    def transform(self, X: Array) -> Array:
        *steps, last = self.transformers
        return self._run(X, tuple(steps), last, last.apply)

    def inputs_of_steps(self, X: Array) -> Iterator[tuple[Step, Array]]:
        """Each step, with complete rows as it receives them."""
        for step in self.steps[:-1]:
            yield step, X
            X = map_blocks(step.apply, X)
        yield self.steps[-1], X

    def monitor(self, X: Array, by_channel: bool = False) -> Array:
        """T² and Q, or their contributions, side by side."""
        assert self.latent is not None
        formula = self.latent.channel_contributions if by_channel else self.latent.statistics
        return self._run(X, self.before_latent, self.latent, formula, scale_q=True)

    def inverse_transform(self, scores: Array) -> Array:
        return map_blocks(lambda Z: _invert(self.transformers, Z), scores)

    def impute(self, X: Array) -> Array:
        """X with its gaps filled; they stay in a row that cannot be answered."""
        steps, latent = self.before_latent, self.latent
        assert latent is not None

        def impute_block(block: Array) -> Array:
            Z = block
            for step in steps:
                Z = step.apply(Z)
            return np.where(np.isnan(block), _invert(steps, _fill(latent, Z)), block)

        return map_blocks(impute_block, X)

    def _run(
        self,
        X: Array,
        steps: tuple[Step, ...],
        last: Step,
        finish: Callable[[Array], Any],
        scale_q: bool = False,
    ) -> Array:
        """`finish`, a formula of `last`, on the output of `steps`; NaN in unanswered rows."""

        def run_block(Z: Array) -> Array:
            passage = _Passage(self.latent if self.missing == "project" else None)
            for step in steps:
                Z = step.apply(passage.admit(step, Z))
            result = finish(passage.admit(last, Z))
            if scale_q:
                t2, q = (part.reshape(len(Z), *part.shape[1:] or (1,)) for part in result)
                result = np.hstack([t2, q * passage.q_scale])
            passage.drop(_non_finite_rows(result))
            return _blank(result, passage.unanswered)

        return map_blocks(run_block, X, len(last.classes_) if last.classifies else 0)


class _Passage:
    """What happens to one block of rows on its way down a chain."""

    def __init__(self, filler: Projector | None) -> None:
        self.filler = filler
        self.mixed = False
        self.unanswered: Array | None = None
        self.q_scale: Array | float = 1.0

    def admit(self, step: Step, Z: Array) -> Array:
        """The step's input, after noting the rows that are lost here and filling any gaps."""
        first_to_mix = not self.mixed
        if first_to_mix and step.channelwise:
            return Z
        self.mixed = True
        lost = _non_finite_rows(Z)
        if lost is not None and first_to_mix:
            if step is self.filler:
                self.q_scale = Z.shape[1] / (~np.isnan(Z)).sum(axis=1, keepdims=True)
                Z = _fill(self.filler, Z)
                lost = _non_finite_rows(Z)
            elif getattr(step, "takes_nan", False):
                lost = np.asarray(np.isinf(Z).any(axis=1) | np.isnan(Z).all(axis=1))
        self.drop(lost)
        return Z

    def drop(self, rows: Array | None) -> None:
        if rows is not None:
            self.unanswered = rows if self.unanswered is None else self.unanswered | rows


def _non_finite_rows(Z: Array) -> Array | None:
    """A mask of the rows, or None in the usual case that there are none."""
    cells = Z.ravel()
    if math.isfinite(cells.dot(cells)):  # quicker than a test of each cell
        return None
    finite = np.isfinite(Z)
    return None if finite.all() else np.asarray(~finite.all(axis=1))


def _blank(result: Array, rows: Array | None) -> Array:
    return result if rows is None else np.where(rows[:, None], np.nan, result)


def _fill(latent: Projector, Z: Array) -> Array:
    gappy = np.isnan(Z).any(axis=1) & ~np.isinf(Z).any(axis=1)
    if gappy.any():
        Z = Z.copy()
        Z[gappy] = latent.fill(Z[gappy])
    return Z


def _invert(steps: tuple[Step, ...], Z: Array) -> Array:
    for step in reversed(steps):
        Z = step.invert(Z)
    return Z


def halves(both: Any) -> list[Any]:
    """The left and right of an array, which may be a lazy one."""
    middle = both.shape[-1] // 2
    return [both[..., :middle].copy(), both[..., middle:].copy()]


def map_blocks(formula: Callable[[Array], Array], X: Array, width: int = 0) -> Array:
    """A row-wise formula over X in float64, a block at a time so that each stays in cache."""

    def answer(rows: slice) -> Array:
        with np.errstate(all="ignore"):
            return formula(np.ascontiguousarray(X[rows], np.float64))

    first, *others = row_blocks(len(X), max(X.shape[1], width))
    head = answer(first)
    if not others:
        return head
    result = np.empty((len(X), head.shape[1]))
    result[first] = head
    with serial_blas(len(others) > 1):
        map_threads(lambda rows: np.copyto(result[rows], answer(rows)), others)
    return result


def in_step(step: Step, hook: Callable[..., Any], *arguments: Any) -> Any:
    """Call one of a step's hooks, and name the step in any complaint."""
    try:
        return hook(*arguments)
    except InputError as error:
        if hasattr(error, "step"):  # a pass over blocks runs the earlier steps too
            raise
        named = InputError(f"{step.describe()}: {error}")
        vars(named)["step"] = step.describe()
        raise named from None


def _screened(step: Step, data: Training) -> Training:
    if not (step.screens_input or step.frozen):
        in_step(step, data.require_finite)
    return data


def _project_left_out_rows(latent: Step, X: Array, scores: Array) -> Array:
    """Rows with gaps may have had no part in the latent fit, but later steps can use them."""
    if (left_out := _non_finite_rows(scores)) is not None:
        scores[left_out] = Chain((latent,), "project").transform(X[left_out])
    return scores


def require_width(step: Step, width: int) -> None:
    if step.n_features_in_ != width:
        raise InputError(
            f"{step.describe()} takes {step.n_features_in_} columns, but is given {width}"
        )
