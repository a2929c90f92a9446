"""Checks that the parts of a loaded model fit together, before anything computes with them."""

from typing import Any

import numpy as np

from mvgen.data.checks import require_whole
from mvgen.data.inputs import factorize
from mvgen.errors import InputError
from mvgen.limits import MAX_CHANNELS, MAX_CLASSES
from mvgen.model.chain import in_step
from mvgen.model.pipeline import Pipeline
from mvgen.model.probes import N_PROBES, answerable
from mvgen.model.profile import Profile, Record
from mvgen.steps.base import Predictor, Step


def saved_attributes(step: Step) -> dict[str, Any]:
    """`saved`, gathered over the step's classes."""
    saved = {"classes_": np.ndarray} if step.classifies else {}
    for kind in reversed(type(step).__mro__):
        saved |= vars(kind).get("saved", {})
    return saved


def check_step(step: Step) -> None:
    in_step(step, _check_attributes, step)


def _check_attributes(step: Step) -> None:
    step.check_options()
    require_whole("the number of inputs", step.n_features_in_, 1, MAX_CHANNELS)
    sizes = {"p": step.n_features_in_}
    for name, form in saved_attributes(step).items():
        _require_form(name, getattr(step, name), form, sizes)
    with np.errstate(all="ignore"):
        step.check_arrays()
    if step.classifies and isinstance(step, Predictor):
        classes = step.classes_
        _require(classes.shape == (step.n_values_,) and len(classes) <= MAX_CLASSES, "classes_")
        _require(len(factorize(classes, "classes_")[0]) == len(classes), "classes_")


def check_model(model: Pipeline) -> None:
    record, chain = model.record, model.chain
    _require(isinstance(record, Record) and record.original is None, "the record")
    n_values = chain.predictor.n_values_ if chain.predictor else None
    n_responses = n_values if model.classes_ is None else 1
    _require_names("feature_names", record.feature_names, model.n_features_in_)
    _require_names("response_names", record.response_names, n_responses)
    _require(record.y_is_vector is False or (record.y_is_vector, n_responses) == (True, 1), "y")
    limits = record.limits
    _require(len(limits) == 2 and all(x is None or 0 < x <= np.inf for x in limits), "limits")
    for scores in record.validation:
        scores.require_match(model)
    _check_profile(model, n_values)
    with np.errstate(all="ignore"):
        _require(all(limit >= 0 for limit in model.limits_), "limits")


def _check_profile(model: Pipeline, n_values: int | None) -> None:
    profile, chain = model.record.profile, model.chain
    if not isinstance(profile, Profile):
        raise InputError("the profile is missing")
    sizes = {"p": model.n_features_in_, "predict": n_values or 0}
    if "transform" in chain.functions:
        sizes["transform"] = chain.transformers[-1].n_features_out_
    _require_form("training_rmse", profile.training_rmse, "predict?", sizes)
    for name, axes in {"probes": "n p", "mean": "p", "low": "p", "high": "p"}.items():
        _require_form(name, getattr(profile, name), axes, sizes)
        _require(np.isfinite(getattr(profile, name)).all(), name)
    for function in {"predict", "transform"}.intersection(chain.functions):
        _require_form("a spread", profile.spreads[function], function, sizes)
        _require((profile.spreads[function] >= 0).all(), "a spread")
    _require(len(profile.margins) in (0, len(model.steps)), "the margins")
    for (step, Z), margins in zip(
        chain.inputs_of_steps(profile.probes), profile.margins, strict=False
    ):
        with np.errstate(all="ignore"):
            alike = step.margins(Z)
        _require_form(
            "a margin",
            margins,
            type(None) if alike is None else "m",
            {"m": 0 if alike is None else len(alike)},
        )
    _require((profile.low <= profile.high).all(), "the range of the inputs")
    if len(profile.probes) > N_PROBES or not answerable(chain, profile.probes).all():
        raise InputError("the model cannot answer its own probe rows")


def _require_form(name: str, value: Any, form: Any, sizes: dict[str, int]) -> None:
    """See `Step.saved` for the forms. An axis met for the first time is added to `sizes`."""
    if not isinstance(form, str):
        _require(isinstance(value, form), name)
    elif value is not None or not form.endswith("?"):
        axes, _, dtype = form.rstrip("?").partition(":")
        _require(isinstance(value, np.ndarray) and value.dtype == (dtype or "float64"), name)
        _require(value.ndim == len(axes.split()), name)
        for axis, size in zip(axes.split(), value.shape, strict=True):
            _require(size == sizes.setdefault(axis, size) and (size or axis not in "nkm"), name)


def _require_names(what: str, names: Any, count: int | None) -> None:
    if names is not None:
        _require(isinstance(names, tuple) and all(isinstance(name, str) for name in names), what)
        _require(len(names) == count, what)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise InputError(f"{what} does not fit the rest of the model")
