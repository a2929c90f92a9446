"""The object that a converted model came from, asked for its own answers."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from mvgen.data.inputs import query_rows
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.base import Model
from mvgen.model.profile import invented_sample

if TYPE_CHECKING:
    from mvgen.model.pipeline import Pipeline

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_ROWS_COMPARED = 64
_OF_SPREAD, _OF_SIZE = 1e-4, 1e-6  # what an original that was fitted in float32 may differ by


def identity(estimator: Any) -> tuple[str, str]:
    """The package and the exact class: a user's subclass may compute something else."""
    kind = type(estimator)
    return kind.__module__.partition(".")[0], kind.__name__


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


def original_answers(model: Pipeline, function: str, X: Any) -> Array | None:
    if model.original is None or function not in ("predict", "predict_proba", "transform"):
        return None
    rows, single = query_rows(X, model.n_features_in_, model.feature_names_in_)
    gives_labels = function == "predict" and model.classes_ is not None
    ours = model.class_indices(rows) if gives_labels else getattr(model, function)(rows)
    answered = ours >= 0 if gives_labels else ~np.isnan(ours if ours.ndim == 1 else ours[:, 0])
    # One row that it cannot answer makes scikit-learn refuse the whole table.
    asked = answered & np.isfinite(rows).all(axis=1)
    answers = np.full_like(ours, -1 if gives_labels else np.nan)
    if asked.any():
        theirs = _ask(model, function, rows[asked].astype(np.float64))
        if gives_labels:
            place = {label: index for index, label in enumerate(model.classes_.tolist())}
            theirs = np.array([place.get(label, -1) for label in theirs.ravel().tolist()])
        answers[asked] = theirs.reshape(-1, *ours.shape[1:])
    return answers[0] if single else answers


def require_same_answers(model: Pipeline, sample: Array | None) -> None:
    """Another version of a library may keep something else under the same names."""
    rows = invented_sample(model.chain).rows if sample is None else sample
    rows = rows[:: max(1, len(rows) // _ROWS_COMPARED)]
    for function in ("transform", "predict", "predict_proba"):
        if function in model.functions and (difference := _difference(model, function, rows)):
            foreign = [stage for stage in stages(model.original) if not isinstance(stage, Model)]
            packages = dict.fromkeys(identity(stage)[0] for stage in foreign)
            versions = ", ".join(f"{name} {import_module(name).__version__}" for name in packages)
            raise InputError(
                f"cannot convert {', '.join(type(stage).__name__ for stage in foreign)}: its "
                f"{function} {difference}. The object was changed after its fit, or has an option "
                f"or a version ({versions}) that mvgen does not know"
            )


def _difference(model: Pipeline, function: str, rows: Array) -> str | None:
    try:
        theirs: Any = original_answers(model, function, rows)
    except (AttributeError, TypeError, ValueError) as error:
        return f"fails with {error!r:.200}"
    if function == "predict" and model.classes_ is not None:
        return _label_difference(model, rows, theirs)
    ours = getattr(model, function)(rows).reshape(len(rows), -1)
    theirs = theirs.reshape(ours.shape)
    wrong = np.argwhere(np.abs(ours - theirs) > _allowance(ours, function != "predict"))
    if not len(wrong):
        return None
    at = tuple(wrong[0])
    return f"gives {theirs[at]:.7g} where the converted model gives {ours[at]:.7g}"


def _label_difference(model: Pipeline, rows: Array, theirs: Array) -> str | None:
    """At a tie, either class will do."""
    values, ours = model.chain.values(rows), model.class_indices(rows)
    margin = values.max(axis=1) - values[np.arange(len(rows)), theirs]
    wrong = np.flatnonzero((theirs >= 0) & (margin > _allowance(values, True)))
    if not len(wrong):
        return None
    their_label, our_label = model.classes_[[theirs[wrong[0]], ours[wrong[0]]]].tolist()
    return f"gives {their_label!r} where the converted model gives {our_label!r}"


def _allowance(values: Array, one_unit: bool) -> Any:
    """Columns in one unit share it, because a late component may hold only rounding noise."""
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        return np.inf
    each = _OF_SPREAD * np.ptp(values, axis=0) + _OF_SIZE * np.abs(values).max(axis=0)
    return each.max() if one_unit else each


def _ask(model: Pipeline, function: str, Z: Array) -> Array:
    *earlier, last = stages(model.original)
    with np.errstate(all="ignore"):
        for stage in earlier:
            Z = _call(stage, "transform", Z)
        last_transforms = model.transformers == model.steps or (
            isinstance(last, Model) and len(last.chain.steps) > 1
        )
        if function != "transform" or last_transforms:
            Z = _call(last, function, Z)
    return Z


def _call(stage: Any, method: str, Z: Array) -> Array:
    if isinstance(stage, Model):
        chain = stage.chain  # which has a transform also for mere preprocessing before a tree
        return chain.transform(Z) if method == "transform" else getattr(stage, method)(Z)
    if hasattr(stage, "tree_") or hasattr(stage, "estimators_"):
        Z = Z.clip(-_FLOAT32_MAX, _FLOAT32_MAX)  # its trees refuse what float32 cannot hold
    table: Any = Z
    if hasattr(stage, "feature_names_in_"):
        import pandas as pd

        table = pd.DataFrame(Z, columns=stage.feature_names_in_)
    return np.asarray(getattr(stage, method)(table))
