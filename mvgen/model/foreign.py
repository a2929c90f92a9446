"""The object that a converted model came from, asked for its own answers."""

from typing import Any

import numpy as np

from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain
from mvgen.model.functions import TRANSFORM, Function, Kind
from mvgen.steps.estimator import Estimator

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def identity(estimator: Any) -> tuple[str, str]:
    """The package and the exact class: a user's subclass may compute something else."""
    kind = type(estimator)
    return kind.__module__.partition(".")[0], kind.__name__


def is_ours(stage: Any) -> bool:
    return isinstance(stage, Estimator)


def stages(estimator: Any) -> list[Any]:
    """The estimators that do the work, in order, out of any scikit-learn wrappers."""
    package, name = identity(estimator)
    if (package, name) == ("sklearn", "Pipeline"):
        parts = [part for _, part in estimator.steps if not isinstance(part, str | None)]
        return [stage for part in parts for stage in stages(part)]
    if package == "sklearn" and name in _SEARCHES and hasattr(estimator, "best_estimator_"):
        return stages(estimator.best_estimator_)
    if (package, name) == ("sklearn", "FrozenEstimator"):
        return stages(estimator.estimator)
    return [estimator]


def can_be_asked(function: Function) -> bool:
    """No other library has our statistics."""
    return all(output.kind in (Kind.VALUE, Kind.LABEL) for output in function.outputs)


def original_answers(original: Any, chain: Chain, function: Function, rows: Array) -> Array:
    """Shaped as the function's formula gives them."""
    (output,), ours = function.outputs, function.formula(chain, rows)
    answered = ours >= 0 if output.kind is Kind.LABEL else ~np.isnan(ours[:, 0])
    # One row that it cannot answer makes scikit-learn refuse the whole table.
    asked = answered & np.isfinite(rows).all(axis=1)
    answers = np.full_like(ours, output.refusal)
    if asked.any():
        theirs = _ask(original, chain, function, rows[asked].astype(np.float64))
        if output.kind is Kind.LABEL:
            place = {label: index for index, label in enumerate(chain.last.classes_.tolist())}
            theirs = np.array([place.get(label, -1) for label in theirs.ravel().tolist()])
        answers[asked] = theirs.reshape(-1, *ours.shape[1:])
    return answers


def _ask(original: Any, chain: Chain, function: Function, Z: Array) -> Array:
    *earlier, last = stages(original)
    with np.errstate(all="ignore"):
        for stage in earlier:
            Z = _call(stage, TRANSFORM, Z)
        last_transforms = chain.transformers == chain.steps or (
            is_ours(last) and len(last.chain.steps) > 1
        )
        return _call(last, function, Z) if function is not TRANSFORM or last_transforms else Z


def _call(stage: Any, function: Function, Z: Array) -> Array:
    if is_ours(stage) and function is TRANSFORM:
        return stage.chain.transform(Z)  # which serves also for mere preprocessing before a tree
    if hasattr(stage, "tree_") or hasattr(stage, "estimators_"):
        Z = Z.clip(-_FLOAT32_MAX, _FLOAT32_MAX)  # its trees refuse what float32 cannot hold
    table: Any = Z
    if hasattr(stage, "feature_names_in_") and not is_ours(stage):
        import pandas as pd

        table = pd.DataFrame(Z, columns=stage.feature_names_in_)
    return np.asarray(getattr(stage, function.name)(table))
