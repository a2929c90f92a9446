"""Checks that the parts of a loaded model fit together, before anything computes with them."""

from typing import Any

import numpy as np

from mvgen.data.checks import require_whole
from mvgen.data.inputs import factorize
from mvgen.errors import InputError
from mvgen.limits import MAX_CHANNELS, MAX_CLASSES
from mvgen.model.base import Model
from mvgen.model.heads import Heads
from mvgen.model.probes import N_PROBES, answerable, profiled
from mvgen.model.profile import Profile, Record
from mvgen.steps.base import Predictor, Step, in_step


def check_step(step: Step) -> None:
    in_step(step, _check_attributes, step)


def _check_attributes(step: Step) -> None:
    step.check_options()
    require_whole("the number of inputs", step.n_features_in_, 1, MAX_CHANNELS)
    sizes = {"p": step.n_features_in_}
    for name, form in step.saved_attributes().items():
        _require_form(name, getattr(step, name), form, sizes)
    with np.errstate(all="ignore"):
        step.check_arrays()
    if step.classifies and isinstance(step, Predictor):
        classes = step.classes_
        _require(classes.shape == (step.n_values_,) and len(classes) <= MAX_CLASSES, "classes_")
        _require(len(factorize(classes, "classes_")[0]) == len(classes), "classes_")


def check_model(model: Model) -> None:
    record, heads = model.record, model.heads
    _require(isinstance(record, Record) and record.original is None, "the record")
    n_responses = 1 if heads.classifies else heads.n_values_ or None
    _require_names("feature_names", record.feature_names, model.n_features_in_)
    _require_names("response_names", record.response_names, n_responses)
    _require(record.y_is_vector is False or (record.y_is_vector, n_responses) == (True, 1), "y")
    limits = record.limits
    _require(len(limits) == 2 and all(x is None or 0 < x <= np.inf for x in limits), "limits")
    for metrics in record.validation:
        metrics.require_match(heads)
    _check_profile(heads, record.profile)
    with np.errstate(all="ignore"):
        _require(all(limit >= 0 for limit in model.limits_), "limits")


def _check_profile(heads: Heads, profile: Any) -> None:
    if not isinstance(profile, Profile):
        raise InputError("the profile is missing")
    sizes = {"p": heads.steps[0].n_features_in_, "values": heads.n_values_}
    _require_form("training_rmse", profile.training_rmse, "values?", sizes)
    for name, axes in {"probes": "n p", "mean": "p", "low": "p", "high": "p"}.items():
        _require_form(name, getattr(profile, name), axes, sizes)
        _require(np.isfinite(getattr(profile, name)).all(), name)
    _require((profile.low <= profile.high).all(), "the range of the inputs")
    if len(profile.probes) > N_PROBES or not answerable(heads, profile.probes).all():
        raise InputError("the model cannot answer its own probe rows")
    for name, outputs in profiled(heads, profile.probes[:1]).items():
        _require_form("a spread", profile.spreads[name], "m", {"m": outputs.shape[1]})
        _require((profile.spreads[name] >= 0).all(), "a spread")
    _require(len(profile.margins) in (0, len(heads.steps)), "the margins")
    inputs = heads.inputs_of_steps(profile.probes)
    for (step, Z), margins in zip(inputs, profile.margins, strict=False):
        with np.errstate(all="ignore"):
            alike = step.margins(Z)
        if alike is None:
            _require(margins is None, "a margin")
        else:
            _require_form("a margin", margins, "m", {"m": len(alike)})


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
