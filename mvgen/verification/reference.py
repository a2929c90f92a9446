"""Python's side of a verification: its answers, and how far rounding may excuse others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.inputs import has_exact_cuts, trees_of
from mvgen.compiler.ir.program import Scaling
from mvgen.model.base import Model
from mvgen.model.chain import Chain
from mvgen.model.foreign import can_be_asked, original_answers
from mvgen.model.functions import Function
from mvgen.steps.scatter import RowScaler

_NEIGHBOURS = 64
_MOST_EXCUSED = 2000  # so many disagreements are no matter of rounding


def expected_answers(model: Model, function: Function, X: NDArray) -> tuple[list[NDArray], NDArray]:
    """A matrix for each output, and a mask of the rows that have an answer.

    For a converted model, they are the original object's wherever it gives any.
    """
    answers = model.answers(function, X)
    answered = _is_answer(answers[0])
    if model.original is not None and can_be_asked(function):
        theirs = original_answers(model.original, model.chain, function, X).reshape(len(X), -1)
        answers = [np.where((answered & _is_answer(theirs))[:, None], theirs, answers[0])]
    return answers, answered


def _is_answer(first_output: NDArray) -> NDArray:
    column = first_output[:, 0]
    return column >= 0 if column.dtype.kind == "i" else ~np.isnan(column)


def scaling_of(interface: dict[str, Any]) -> Scaling:
    scale, offset = interface["input_scale"] or [1.0], interface["input_offset"] or [0.0]
    return Scaling(np.array(scale), np.array(offset))


def row_sizes(model: Model, X: NDArray) -> Iterator[tuple[RowScaler, NDArray]]:
    """Each step that can find a row flat, and the size that it finds for each."""
    if not any(isinstance(step, RowScaler) for step in model.heads.steps):
        return
    for step, Z in model.heads.inputs_of_steps(_filled(model, X)):
        if isinstance(step, RowScaler):
            with np.errstate(all="ignore"):
                sizes = step.measure(Z)[2][:, 0]
            yield step, sizes


def _filled(model: Model, X: NDArray) -> NDArray:
    return model.chain.impute(X) if model.missing == "project" else X


def remoteness(model: Model, X: NDArray) -> NDArray:
    """How many times further out than a typical row each one is, at any stage; at least 1.

    Rounding errors grow in proportion. Only what follows the last normalisation counts, since that
    brings a row back to the usual size; one that is still far out had a tiny divisor, whose own
    error then counts too. A weak row's rounding is magnified with it.
    """
    rows, chains = _filled(model, X), model.heads.chains.values()
    return np.max([_remoteness(chain, rows, model.profile_.probes) for chain in chains], axis=0)


def _remoteness(chain: Chain, rows: NDArray, probes: NDArray) -> NDArray:
    power, (far, weakness) = 1, np.ones((2, len(rows)))
    with np.errstate(all="ignore"):
        for step in chain.transformers:
            far = np.maximum(far, _distance(rows, probes) ** power)
            if isinstance(step, RowScaler):
                weakness *= np.fmax(step.measure(probes)[2].min() / step.measure(rows)[2][:, 0], 1)
                far, power = np.ones(len(rows)), 2
            rows, probes = step.apply(rows), step.apply(probes)
        return np.maximum(far, _distance(rows, probes) ** power) * weakness


def _distance(rows: NDArray, probes: NDArray) -> NDArray:
    scatter = probes.std(axis=0)
    scatter = np.where(scatter > 1e-9 * scatter.max(), scatter, scatter.max() or 1)
    distance = np.nan_to_num((rows - probes.mean(axis=0)) / scatter, posinf=0, neginf=0)
    return np.abs(distance).max(axis=1) / 4


def nearby_values(model: Model, X: NDArray, reach: NDArray) -> NDArray:
    """(row, neighbour, value): the last step's values where rounding could have taken its input.

    `reach` is that distance for each row, in spreads.
    """
    if (last := trees_of(model)) is None or has_exact_cuts(model) or len(X) > _MOST_EXCUSED:
        return model.chain.values(X)[:, None]
    chain = Chain(model.chain.before_predictor, model.missing)
    rows, spread = chain.transform(X), chain.transform(model.profile_.probes).std(axis=0)
    signs = np.random.default_rng(0).integers(-1, 2, (_NEIGHBOURS, len(spread)))
    signs[:3] = [[0], [-1], [1]]
    return np.array(
        [last.values(row + signs * spread * r) for row, r in zip(rows, reach, strict=True)]
    )


def is_near_boundary(model: Model, X: NDArray, labels: NDArray, reach: NDArray) -> NDArray:
    """Whether each row is within rounding of having that label."""
    values = nearby_values(model, X, reach)
    margin: NDArray | float = 0.0
    if trees_of(model) is None:
        margin = reach[:, None] * model.chain.values(model.profile_.probes).std(axis=0).max()
    known = (labels >= 0) & (labels < values.shape[2])
    own = values[np.arange(len(X)), :, np.where(known, labels, 0)]
    is_near = values.max(axis=2) - own < margin
    return known & (is_near | (values.argmax(axis=2) == labels[:, None])).any(axis=1)
