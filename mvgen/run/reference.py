"""Python's side of a verification: its answers, and how far rounding may excuse others."""

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.selftest import reference_answers
from mvgen.model.chain import Chain
from mvgen.model.channelwise import Select, Standardize
from mvgen.model.pipeline import Pipeline
from mvgen.model.tree import TreeModel

_NEIGHBOURS = 64
_VOTE_ROUNDING = 1e-6
_MOST_EXCUSED = 2000  # so many disagreements are no matter of rounding


def expected_answers(model: Pipeline, function: str, X: NDArray) -> tuple[list[NDArray], NDArray]:
    """A matrix for each output, and a mask of the rows that have an answer.

    For a converted model, they are the original object's wherever it gives any.
    """
    answers = reference_answers(model, function, X)
    answered = _is_answer(answers[0])
    if model.original is not None:
        theirs = model.original_answers(function, X)
        if theirs is not None:
            theirs = np.reshape(theirs, answers[0].shape)
            answers = [np.where((answered & _is_answer(theirs))[:, None], theirs, answers[0])]
    return answers, answered


def _is_answer(first_output: NDArray) -> NDArray:
    column = first_output[:, 0]
    return column >= 0 if column.dtype.kind == "i" else ~np.isnan(column)


def remoteness(model: Pipeline, X: NDArray) -> NDArray:
    """How many times further out than a typical row each one is, at any stage; at least 1.

    Rounding errors grow in proportion. Only what follows the last normalisation counts, since that
    brings a row back to the usual size; one that is still far out had a tiny divisor, whose own
    error then counts too.
    """
    rows, probes, far = X, model.profile_.probes, np.ones(len(X))
    power = 1
    with np.errstate(all="ignore"):
        for step in model.steps:
            scatter = probes.std(axis=0)
            scatter = np.where(scatter > 1e-9 * scatter.max(), scatter, scatter.max() or 1)
            distance = np.nan_to_num((rows - probes.mean(axis=0)) / scatter, posinf=0, neginf=0)
            far = np.maximum(far, (np.abs(distance).max(axis=1) / 4) ** power)
            if step is model.steps[-1] and step.predicts:
                break
            if hasattr(step, "floor_"):
                far, power = np.ones(len(X)), 2
            rows, probes = step.apply(rows), step.apply(probes)
    return far


def nearby_values(model: Pipeline, X: NDArray, reach: NDArray) -> NDArray:
    """(row, neighbour, value): the last step's values where rounding could have taken its input.

    `reach` is that distance for each row, in spreads.
    """
    *before, last = model.steps
    exact = all(isinstance(step, Select | Standardize) for step in before)
    if exact or not isinstance(last, TreeModel) or len(X) > _MOST_EXCUSED:
        return model.chain.values(X)[:, None]
    chain = Chain(tuple(before), model.missing)
    rows, spread = chain.transform(X), chain.transform(model.profile_.probes).std(axis=0)
    signs = np.random.default_rng(0).integers(-1, 2, (_NEIGHBOURS, len(spread)))
    signs[:3] = [[0], [-1], [1]]
    return np.array(
        [last.values(row + signs * spread * r) for row, r in zip(rows, reach, strict=True)]
    )


def is_near_boundary(model: Pipeline, X: NDArray, labels: NDArray, reach: NDArray) -> NDArray:
    """Whether each row is within rounding of having that label."""
    values = nearby_values(model, X, reach)
    margin: NDArray | float = _VOTE_ROUNDING
    if not isinstance(model.steps[-1], TreeModel):
        margin = reach[:, None] * model.chain.values(model.profile_.probes).std(axis=0).max()
    known = (labels >= 0) & (labels < values.shape[2])
    own = values[np.arange(len(X)), :, np.where(known, labels, 0)]
    return known & (values.max(axis=2) - own <= margin).any(axis=1)
