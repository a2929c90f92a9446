"""Cross-validation of a whole chain, with every step refitted in each fold."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from mvgen.data.blocks import NEEDS_ALL_ROWS
from mvgen.data.folds import Fold, group_numbers, partitions, require_apart
from mvgen.data.inputs import as_target, training_rows
from mvgen.data.sources import as_blocks
from mvgen.errors import InputError, distinct_warnings
from mvgen.linalg.floats import Array
from mvgen.model.base import BaseModel, Model
from mvgen.model.fit import aligned
from mvgen.model.functions import REGRESS
from mvgen.model.metrics import CROSS_VALIDATION, Metrics, metrics_of
from mvgen.model.pipeline import Pipeline


@distinct_warnings()
def cross_validate(
    model: BaseModel,
    X: Any,
    y: Any,
    cv: Any = 10,
    groups: Any = None,
    seed: int | None = 0,
    progress: Callable[[Sequence[Fold]], Iterable[Fold]] = iter,
) -> Metrics:
    """Predict each row with a copy of the model that was fitted without it.

    `cv` is a number of shuffled folds, `mvgen.holdout(...)`, a scikit-learn splitter or (train,
    test) pairs. Rows with the same value in `groups`, such as replicates of one sample, stay
    together, in the inner folds of `PLS("cv")` too. A classifier's folds are stratified. The
    result's `predictions` are those of the tested rows, in the order of X. `progress` may wrap the
    folds, to show a bar.
    """
    template = _template(model)
    X, y, groups = aligned(X, y, groups)
    if (blocks := as_blocks(X)) is not None and blocks.whole is None:
        raise InputError(f"cross-validation {NEEDS_ALL_ROWS}")
    rows, names = training_rows(X)
    target = as_target(y, len(rows), template.heads.classifies)
    truth = target.truth
    groups = group_numbers(groups, len(rows))
    if not (repeats := partitions(cv, rows, truth, 1, seed, groups)):
        raise InputError(f"cv={cv!r} holds no rows out: give a number of folds")
    require_apart(repeats, np.arange(len(rows)), "row")
    (folds,) = repeats
    table = getattr(X, "iloc", X) if names else rows  # a step may choose its columns by name
    answers = []
    for number, fold in enumerate(progress(folds), start=1):
        train = fold.training_rows(len(rows))
        inner_groups = None if groups is None else groups[train]
        try:
            fitted = template.unfitted().fit(table[train], truth[train], groups=inner_groups)
        except InputError as error:
            template.unfitted().fit(X, y)  # a fault in the data is then named by its own row
            raise InputError(f"in fold {number} of {len(folds)}, {error}") from None
        answers.append(_answers(fitted, rows[fold.test]))
    tested = np.concatenate([fold.test for fold in folds])
    order = np.argsort(tested, kind="stable")
    return metrics_of(CROSS_VALIDATION, np.concatenate(answers)[order], target.pick(tested[order]))


def _template(model: BaseModel) -> Model:
    if not isinstance(model, BaseModel):
        raise InputError(f"cross_validate takes an mvgen model, not {type(model).__name__}")
    for chain in model.heads.chains.values():
        if chain.predictor is None:
            raise InputError(
                f"{model.describe()} predicts nothing, so it cannot be cross-validated"
            )
        if chain.predictor.frozen:
            raise InputError(
                f"{chain.predictor.describe()} was fitted elsewhere, so it cannot be refitted in "
                "each fold: use evaluate on a test set"
            )
    whole = model.unfitted() if isinstance(model, Model) else Pipeline(*model.chain.steps)
    # No fold is asked for an alarm, so none keeps rows for its limits.
    return whole.set_params(missing=model.missing, limits="classical")


def _answers(fitted: Model, rows: Array) -> Array:
    """Values; or class numbers, of which this fold's model may have seen only some."""
    if fitted.classes_ is None:
        return fitted.heads.run(REGRESS.formula, rows)
    return np.append(fitted.classes_, -1)[fitted.chain.class_indices(rows)]
