"""Cross-validation of a whole chain, with every step refitted in each fold."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mvgen.algorithms.checks import require_whole
from mvgen.algorithms.partitions import Fold, Holdout, partitions
from mvgen.errors import InputError
from mvgen.model.base import Model
from mvgen.model.blocks import NEEDS_ALL_ROWS, as_blocks
from mvgen.model.inputs import Array, Labels, as_labels, as_responses, factorize, training_rows
from mvgen.model.pipeline import Pipeline
from mvgen.model.scores import CROSS_VALIDATION, Scores, classification_scores, regression_scores


def cross_validate(
    model: Model,
    X: Any,
    y: Any,
    cv: Any = 10,
    groups: Any = None,
    seed: int | None = 0,
    progress: Callable[[Sequence[Fold]], Iterable[Fold]] = iter,
) -> Scores:
    """Predict each row with a copy of the model that was fitted without it.

    `cv` is a number of shuffled folds, `mvgen.holdout(...)`, a scikit-learn splitter or (train,
    test) pairs. Rows with the same value in `groups`, such as replicates of one sample, stay
    together. A classifier's folds are stratified. The result's `predictions` are those of the
    tested rows, in the order of X. `progress` may wrap the folds, to show a bar.
    """
    template = _template(model)
    if (blocks := as_blocks(X)) is not None and blocks.whole is None:
        raise InputError(f"cross-validation {NEEDS_ALL_ROWS}")
    rows, names = training_rows(X)
    read = as_labels if template.steps[-1].classifies else as_responses
    target: Any = read(y, len(rows))
    truth = target.codes if isinstance(target, Labels) else target.Y
    folds = _folds(cv, rows, truth, _group_numbers(groups, len(rows)), seed)
    table = getattr(X, "iloc", X) if names else rows  # a step may choose its columns by name
    answers = []
    for number, fold in enumerate(progress(folds), start=1):
        train = fold.training_rows(len(rows))
        try:
            fitted = template.unfitted().fit(table[train], truth[train])
        except InputError as error:
            template.unfitted().fit(X, y)  # a fault in the data is then named by its own row
            raise InputError(f"in fold {number} of {len(folds)}, {error}") from None
        answers.append(_answers(fitted, rows[fold.test]))
    tested = np.concatenate([fold.test for fold in folds])
    order = np.argsort(tested, kind="stable")
    predicted, truth = np.concatenate(answers)[order], truth[tested[order]]
    if isinstance(target, Labels):
        return classification_scores(CROSS_VALIDATION, predicted, truth, target.classes)
    return regression_scores(CROSS_VALIDATION, predicted, truth, target.names, target.is_vector)


def _template(model: Model) -> Pipeline:
    if not isinstance(model, Model):
        raise InputError(f"cross_validate takes an mvgen model, not {type(model).__name__}")
    predictor = model.chain.predictor
    if predictor is None:
        raise InputError(f"{model.describe()} predicts nothing, so it cannot be cross-validated")
    if predictor.given:
        raise InputError(
            f"{predictor.describe()} was fitted elsewhere, so it cannot be refitted in each fold: "
            "use evaluate on a test set"
        )
    return Pipeline(*model.chain.steps, confidence=model.confidence, missing=model.missing)


def _answers(fitted: Pipeline, rows: Array) -> Array:
    """Values; or class numbers, of which this fold's model may have seen only some."""
    if fitted.classes_ is None:
        return fitted.chain.values(rows)
    return np.append(fitted.classes_, -1)[fitted.chain.class_indices(rows)]


def _group_numbers(groups: Any, n_rows: int) -> Array | None:
    if groups is None:
        return None
    groups = np.asarray(groups)
    if groups.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"X has {n_rows} rows, but groups has shape {groups.shape}")
    if groups.dtype.kind == "M":  # batches are often known by their day
        groups = groups.astype(str)
    return factorize(groups.ravel(), "groups")[1]


def _folds(cv: Any, X: Array, truth: Array, groups: Array | None, seed: int | None) -> list[Fold]:
    if seed is not None:
        require_whole("seed", seed, 0)
    if isinstance(cv, Integral | Holdout):
        return _random_folds(cv, truth, groups, np.random.default_rng(seed))
    if groups is not None and hasattr(cv, "split") and not isinstance(cv, str):
        try:
            cv = list(cv.split(X, truth, groups))
        except ValueError as error:
            raise InputError(f"cv could not split the rows: {error}") from None
    repeats = partitions(cv, X, truth.reshape(len(X), -1), 1, seed)
    if not repeats:
        raise InputError(f"cv={cv!r} holds no rows out: give a number of folds")
    units = np.arange(len(X)) if groups is None else groups
    for fold in repeats[0]:
        if np.isin(units[fold.test], units[fold.training_rows(len(X))]).any():
            unit = "row" if groups is None else "group"
            raise InputError(f"cv puts the same {unit} on both sides of a split")
    return repeats[0]


def _random_folds(cv: Any, truth: Array, groups: Array | None, random: Any) -> list[Fold]:
    """Groups are shuffled, sorted by class if there are classes, and dealt out in turn."""
    unit_of_row = np.arange(len(truth)) if groups is None else groups
    n_units, noun = int(unit_of_row.max()) + 1, "rows" if groups is None else "groups"
    order = random.permutation(n_units)
    if truth.ndim == 1:
        first_rows = np.unique(unit_of_row, return_index=True)[1]
        order = order[np.argsort(truth[first_rows][order], kind="stable")]
    place = np.argsort(order)[unit_of_row]
    if isinstance(cv, Holdout):
        size = int(cv.size if cv.size >= 1 else cv.size * n_units + 1e-9)
        if not 1 <= size < n_units:
            raise InputError(f"a holdout of {cv.size} leaves none of {n_units} {noun} on one side")
        return [Fold(np.flatnonzero(place * size % n_units < size))]
    require_whole(f"cv, with {n_units} {noun},", cv, 2, n_units)
    return [Fold(np.flatnonzero(place % cv == fold)) for fold in range(cv)]
